//! Joins IP fragments. etherparse has a pool for this, but it has no bound.

use std::collections::VecDeque;
use std::net::IpAddr;

use etherparse::defrag::IpDefragBuf;
use etherparse::{IpFragOffset, IpNumber, Ipv6ExtensionSlice, LaxIpSlice};

use crate::limits::{self, Limit};
use crate::model::{Span, Time};

/// How long a datagram waits for its fragments. They travel together, and a busy sender reuses an
/// identification within seconds.
pub const FRAGMENT_LIFETIME: Span = Span::seconds(2);

/// Keeps fragments until their datagrams are complete.
#[derive(Default)]
pub struct Fragments {
    /// The datagrams that lack a fragment, the oldest first.
    waiting: VecDeque<Partial>,
    /// Set when a datagram has been dropped for lack of room.
    pub limit_reached: Option<&'static Limit>,
}

/// A datagram of which some fragments have come.
struct Partial {
    key: DatagramKey,
    /// When its first fragment was captured.
    started: Time,
    buffer: IpDefragBuf,
}

/// What all fragments of one datagram have in common.
#[derive(Clone, Copy, PartialEq)]
pub struct DatagramKey {
    pub source: IpAddr,
    pub destination: IpAddr,
    identification: u32,
}

/// What IP says of a fragment.
pub struct FragmentHeader {
    pub key: DatagramKey,
    /// Where the fragment lies in its datagram.
    pub offset: IpFragOffset,
    pub more_fragments: bool,
}

impl FragmentHeader {
    /// Returns `None` for an IPv6 packet without a fragment header.
    pub fn of(ip: &LaxIpSlice<'_>) -> Option<FragmentHeader> {
        let key = |identification| DatagramKey {
            source: ip.source_addr(),
            destination: ip.destination_addr(),
            identification,
        };
        match ip {
            LaxIpSlice::Ipv4(ipv4) => Some(FragmentHeader {
                key: key(ipv4.header().identification().into()),
                offset: ipv4.header().fragments_offset(),
                more_fragments: ipv4.header().more_fragments(),
            }),
            LaxIpSlice::Ipv6(ipv6) => {
                let mut extensions = ipv6.extensions().clone().into_iter();
                extensions.find_map(|extension| match extension {
                    Ipv6ExtensionSlice::Fragment(header) => Some(FragmentHeader {
                        key: key(header.identification()),
                        offset: header.fragment_offset(),
                        more_fragments: header.more_fragments(),
                    }),
                    _ => None,
                })
            }
        }
    }
}

impl Fragments {
    /// Adds a fragment. If that completes its datagram, this returns the datagram's protocol and
    /// payload. A fragment that the snap length has cut short is ignored.
    pub fn add(&mut self, ip: &LaxIpSlice<'_>, now: Time) -> Option<(IpNumber, Vec<u8>)> {
        if ip.payload().incomplete {
            return None;
        }
        let header = FragmentHeader::of(ip)?;
        self.drop_expired(now);

        let index = match self
            .waiting
            .iter()
            .rposition(|partial| partial.key == header.key)
        {
            Some(index) => index,
            None => self.begin(header.key, ip.payload_ip_number(), now),
        };
        let buffer = &mut self.waiting[index].buffer;
        buffer
            .add(header.offset, header.more_fragments, ip.payload().payload)
            .ok()?;
        if !buffer.is_complete() {
            return None;
        }

        let whole = self.waiting.remove(index)?.buffer;
        let protocol = whole.ip_number();
        let (payload, _) = whole.take_bufs();
        Some((protocol, payload))
    }

    fn drop_expired(&mut self, now: Time) {
        while let Some(oldest) = self.waiting.front()
            && now.since(oldest.started) > FRAGMENT_LIFETIME
        {
            self.waiting.pop_front();
        }
    }

    /// Begins a datagram, and returns its index. If there is no room, the oldest is dropped.
    fn begin(&mut self, key: DatagramKey, protocol: IpNumber, now: Time) -> usize {
        if self.waiting.len() == limits::FRAGMENTED_DATAGRAMS.max {
            self.waiting.pop_front();
            self.limit_reached = Some(&limits::FRAGMENTED_DATAGRAMS);
        }
        self.waiting.push_back(Partial {
            key,
            started: now,
            buffer: IpDefragBuf::new(protocol, Vec::new(), Vec::new()),
        });
        self.waiting.len() - 1
    }
}
