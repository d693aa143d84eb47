//! Where in a packet its TCP segment lies, for those who want to change it.

use std::net::IpAddr;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;

use etherparse::checksum::Sum16BitWords;
use etherparse::{IpNumber, LaxIpSlice};

use super::dissect::Datagram;
use super::fragments;
use super::link::{self, CUT, Layer};
use super::segment::Header;
use crate::capture::LinkType;
use crate::limits;
use crate::model::Stamp;

pub enum Located {
    Tcp(Site),
    Fragment(Fragment),
    /// It holds no TCP.
    Nothing,
    /// It might, within a layer that we cannot open.
    Unknown,
}

pub struct Site {
    pub header: Header,
    pub payload: Range<usize>,
    start: usize,
    addresses: (IpAddr, IpAddr),
    /// Where the layers around it have their checksums.
    outer_checksums: Vec<usize>,
}

#[derive(Clone)]
pub struct Fragment {
    /// The same for all fragments of a datagram.
    pub key: (IpAddr, IpAddr, u32),
    pub protocol: IpNumber,
    /// In the datagram.
    pub offset: usize,
    pub is_last: bool,
    pub payload: Range<usize>,
}

impl Located {
    /// `length` is the packet's on the wire.
    pub fn in_packet(link: LinkType, packet: &[u8], length: u32) -> Located {
        let search =
            Search { bytes: packet, cut: length.saturating_sub(packet.len() as u32), checksums: Vec::new() };
        link::outermost(link, packet).map_or(Located::Unknown, |layer| search.run(Continue(layer)))
    }

    /// `payload` has been put together from this fragment and others.
    pub fn in_datagram(Fragment { key, protocol, .. }: &Fragment, payload: &[u8]) -> Located {
        let datagram = Datagram { addresses: (key.0, key.1), protocol: *protocol, payload, cut: 0 };
        let mut search = Search { bytes: payload, cut: 0, checksums: Vec::new() };
        let step = search.open(datagram);
        search.run(step)
    }
}

struct Search<'a> {
    bytes: &'a [u8],
    cut: u32,
    checksums: Vec<usize>,
}

/// The next layer, or the end of the search.
type Step<'a> = ControlFlow<Located, Layer<'a>>;

impl<'a> Search<'a> {
    fn run(mut self, mut step: Step<'a>) -> Located {
        for _ in 0..=5 * limits::TUNNEL_DEPTH {
            step = match step {
                Break(located) => return located,
                Continue(Layer::Ethernet(data)) => Continue(link::ethernet(data).unwrap_or(CUT)),
                Continue(Layer::Typed(ether_type, data)) => {
                    Continue(link::by_ether_type(ether_type, data).unwrap_or(CUT))
                }
                Continue(Layer::Ip(data)) => self.ip(data),
                Continue(Layer::Other(link::NON_IP)) => break,
                Continue(Layer::Other(_)) => return Located::Nothing,
            };
        }
        Located::Unknown
    }

    fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.first().and_then(|first| self.bytes.element_offset(first)).unwrap_or(0);
        start..start + part.len()
    }

    fn ip(&mut self, data: &'a [u8]) -> Step<'a> {
        let Ok((ip, _)) = LaxIpSlice::from_slice(data) else { return Continue(CUT) };
        let datagram = Datagram::of(&ip, data.len(), self.cut);
        match fragments::position(&ip).filter(|_| ip.is_fragmenting_payload()) {
            None => self.open(datagram),
            Some((id, offset, more)) => Break(Located::Fragment(Fragment {
                key: (datagram.addresses.0, datagram.addresses.1, id),
                protocol: datagram.protocol,
                offset: offset.byte_offset().into(),
                is_last: !more,
                payload: self.range_of(datagram.payload),
            })),
        }
    }

    fn open(&mut self, datagram: Datagram<'a>) -> Step<'a> {
        let Range { start, end } = self.range_of(datagram.payload);
        match (datagram.protocol, datagram.payload) {
            (IpNumber::TCP, _) => {
                let Some(segment) = datagram.tcp(Stamp::default()) else { return Break(Located::Nothing) };
                let (payload, outer_checksums) =
                    (end - segment.payload.len()..end, std::mem::take(&mut self.checksums));
                let (header, addresses) = (segment.header, datagram.addresses);
                return Break(Located::Tcp(Site { header, payload, start, addresses, outer_checksums }));
            }
            // An ICMP error quotes the packet that caused it.
            (IpNumber::ICMP, [3..=5 | 11 | 12, _, _, _, _, _, _, _, quote @ ..])
            | (IpNumber::IPV6_ICMP, [1..=4, _, _, _, _, _, _, _, quote @ ..]) => {
                self.checksums.push(start + 2);
                return Continue(Layer::Ip(quote));
            }
            (IpNumber::UDP, _) => self.checksums.push(start + 6),
            (IpNumber::GRE, [0x80..=0xff, ..]) => self.checksums.push(start + 4),
            _ => {}
        }
        Continue(datagram.inner())
    }
}

impl Site {
    /// After a change to the payload, leaves no checksum that tells of the old bytes: one would let
    /// a reader test guesses at them. TCP's is made right where the segment is whole.
    pub fn renew_checksums(&self, packet: &mut [u8]) {
        let checksum = self.start + 16;
        for &at in self.outer_checksums.iter().chain([&checksum]) {
            packet[at..at + 2].fill(0);
        }
        // Ethernet's frame check sequence, if it was captured.
        packet[self.payload.end..].fill(0);
        if self.header.cut == 0 {
            let segment = &packet[self.start..self.payload.end];
            let sum =
                [self.addresses.0, self.addresses.1].iter().fold(Sum16BitWords::new(), |mut sum, address| {
                    match address {
                        IpAddr::V4(address) => sum.add_4bytes(address.octets()),
                        IpAddr::V6(address) => sum.add_16bytes(address.octets()),
                    }
                });
            let length = (segment.len() as u32).to_be_bytes();
            let sum = sum.add_2bytes([0, IpNumber::TCP.0]).add_4bytes(length).add_slice(segment);
            packet[checksum..checksum + 2].copy_from_slice(&sum.ones_complement().to_ne_bytes());
        }
    }
}
