//! Joins IP fragments. etherparse has a pool for this, but it has no bound.

use std::collections::VecDeque;
use std::net::IpAddr;

use etherparse::defrag::IpDefragBuf;
use etherparse::{IpFragOffset, IpNumber, Ipv6ExtensionSlice, LaxIpSlice};

use crate::limits::{self, Limit};
use crate::model::{Span, Time};

/// A busy sender reuses an identifier within seconds, and a datagram's fragments travel together.
pub const FRAGMENT_LIFETIME: Span = Span::seconds(2);

#[derive(Default)]
pub struct Fragments {
    /// The oldest first.
    waiting: VecDeque<Partial>,
    pub overflowed: Option<&'static Limit>,
}

struct Partial {
    key: (IpAddr, IpAddr, u32),
    started: Time,
    buffer: IpDefragBuf,
}

impl Fragments {
    /// The protocol and payload of the datagram that this fragment completes.
    pub fn add(&mut self, ip: &LaxIpSlice<'_>, now: Time) -> Option<(IpNumber, Vec<u8>)> {
        let (id, offset, more) = position(ip).filter(|_| !ip.payload().incomplete)?;
        while self
            .waiting
            .pop_front_if(|oldest| now.since(oldest.started) > FRAGMENT_LIFETIME)
            .is_some()
        {}

        let key = (ip.source_addr(), ip.destination_addr(), id);
        let index = self
            .waiting
            .iter()
            .rposition(|partial| partial.key == key)
            .unwrap_or_else(|| {
                if self.waiting.len() == limits::FRAGMENTED_DATAGRAMS.max {
                    self.waiting.pop_front();
                    self.overflowed = Some(&limits::FRAGMENTED_DATAGRAMS);
                }
                let buffer = IpDefragBuf::new(ip.payload_ip_number(), Vec::new(), Vec::new());
                self.waiting.push_back(Partial {
                    key,
                    started: now,
                    buffer,
                });
                self.waiting.len() - 1
            });
        let buffer = &mut self.waiting[index].buffer;
        buffer.add(offset, more, ip.payload().payload).ok()?;
        let whole = buffer
            .is_complete()
            .then(|| self.waiting.remove(index))??
            .buffer;
        Some((whole.ip_number(), whole.take_bufs().0))
    }
}

/// A fragment's datagram, its offset in that, and whether more follow it.
pub fn position(ip: &LaxIpSlice<'_>) -> Option<(u32, IpFragOffset, bool)> {
    Some(match ip {
        LaxIpSlice::Ipv4(ip) => (
            ip.header().identification().into(),
            ip.header().fragments_offset(),
            ip.header().more_fragments(),
        ),
        LaxIpSlice::Ipv6(ip) => {
            ip.extensions()
                .clone()
                .into_iter()
                .find_map(|extension| match extension {
                    Ipv6ExtensionSlice::Fragment(it) => Some((
                        it.identification(),
                        it.fragment_offset(),
                        it.more_fragments(),
                    )),
                    _ => None,
                })?
        }
    })
}
