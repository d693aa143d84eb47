//! Where in a packet its headers end and its payload lies, for those who want to overwrite the payload.

use std::net::IpAddr;
use std::ops::Range;

use etherparse::checksum::Sum16BitWords;
use etherparse::{EtherType, IpNumber, LaxIpSlice};

use super::dissect::Datagram;
use super::fragments;
use super::link::{self, Layer};
use super::segment::Header;
use crate::capture::LinkType;
use crate::limits;
use crate::model::Stamp;

#[derive(Clone)]
pub struct Layout {
    pub content: Content,
    /// All that follows the last header that we can read.
    pub payload: Range<usize>,
    /// Padding, a frame check sequence, or whatever else a device has put behind the payload.
    trailer: Range<usize>,
    /// Where the checksums lie that cover the payload.
    checksums: Vec<usize>,
}

#[derive(Clone)]
pub enum Content {
    Tcp(Tcp),
    /// An ICMP error, which quotes the start of a TCP segment.
    Quote(Header),
    Fragment(Fragment),
    Other,
}

#[derive(Clone)]
pub struct Tcp {
    /// Where its header starts.
    start: usize,
    addresses: (IpAddr, IpAddr),
    /// The snap length has cut nothing off.
    is_whole: bool,
}

#[derive(Clone)]
pub struct Fragment {
    /// The same for all fragments of a datagram.
    pub key: (IpAddr, IpAddr, u32),
    protocol: IpNumber,
    /// In the datagram.
    pub offset: usize,
    pub is_last: bool,
}

const TCP_CHECKSUM: usize = 16;

impl Layout {
    /// `length` is the packet's on the wire.
    pub fn of_packet(link: LinkType, packet: &[u8], length: u32) -> Layout {
        let mut search = Search::new(packet, length.saturating_sub(packet.len() as u32));
        if let Some(layer) = link::outermost(link, packet) {
            if let Some(data) = layer.data() {
                search.layout.payload = search.range_of(data);
                search.layout.trailer.end = search.layout.payload.end;
            }
            search.descend(layer);
        }
        search.finish()
    }

    /// `payload` has been put together from this fragment and others.
    pub fn of_datagram(Fragment { key, protocol, .. }: &Fragment, payload: &[u8]) -> Layout {
        let mut search = Search::new(payload, 0);
        let datagram = Datagram {
            addresses: (key.0, key.1),
            protocol: *protocol,
            payload,
            cut: 0,
        };
        if let Some(layer) = search.open(datagram) {
            search.descend(layer);
        }
        search.finish()
    }

    /// Zeroes a trailer that is longer than a frame check sequence. It can hold old memory, or a load balancer's TLS keys.
    pub fn clear_trailer(&self, packet: &mut [u8]) {
        if self.trailer.len() > 4 {
            packet[self.trailer.clone()].fill(0);
        }
    }

    /// After a change to the payload, leaves no checksum that tells of the old bytes: one would let
    /// a reader test guesses at them. TCP's is made right where the segment is whole.
    pub fn renew_checksums(&self, packet: &mut [u8]) {
        for &at in &self.checksums {
            packet
                .iter_mut()
                .skip(at)
                .take(2)
                .for_each(|byte| *byte = 0);
        }
        packet[self.trailer.clone()].fill(0);
        let Content::Tcp(Tcp {
            start,
            addresses,
            is_whole: true,
        }) = self.content
        else {
            return;
        };
        let segment = &packet[start..self.payload.end];
        let sum =
            [addresses.0, addresses.1]
                .iter()
                .fold(Sum16BitWords::new(), |mut sum, address| match address {
                    IpAddr::V4(address) => sum.add_4bytes(address.octets()),
                    IpAddr::V6(address) => sum.add_16bytes(address.octets()),
                });
        let length = (segment.len() as u32).to_be_bytes();
        let sum = sum
            .add_2bytes([0, IpNumber::TCP.0])
            .add_4bytes(length)
            .add_slice(segment);
        packet[start + TCP_CHECKSUM..][..2].copy_from_slice(&sum.ones_complement().to_ne_bytes());
    }
}

/// Goes down through the layers. A tunnel's headers count as read only when an IP header follows them,
/// since any payload on a tunnel's port would pass for them.
struct Search<'a> {
    bytes: &'a [u8],
    cut: u32,
    layout: Layout,
    is_inside_ip: bool,
    is_quoted: bool,
}

impl<'a> Search<'a> {
    fn new(bytes: &'a [u8], cut: u32) -> Self {
        let (payload, trailer) = (0..bytes.len(), bytes.len()..bytes.len());
        let layout = Layout {
            content: Content::Other,
            payload,
            trailer,
            checksums: Vec::new(),
        };
        Search {
            bytes,
            cut,
            layout,
            is_inside_ip: false,
            is_quoted: false,
        }
    }

    fn finish(mut self) -> Layout {
        self.layout.trailer.start = self.layout.payload.end;
        self.layout
    }

    /// `part` is a slice of the packet, and may be empty.
    fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        start..start + part.len()
    }

    fn descend(&mut self, mut layer: Layer<'a>) {
        const ARP: usize = 28;
        for _ in 0..limits::LAYERS {
            if let Some(data) = layer.data().filter(|_| !self.is_inside_ip) {
                self.layout.payload = self.range_of(data);
            }
            let inner = match layer {
                Layer::Typed(EtherType::ARP, data) if !self.is_inside_ip => {
                    self.layout.payload = self.range_of(&data[data.len().min(ARP)..][..0]);
                    None
                }
                Layer::Ethernet(data) => link::ethernet(data),
                Layer::Typed(ether_type, data) => link::by_ether_type(ether_type, data),
                Layer::Ip(data) => self.ip(data),
                Layer::Other(_) => None,
            };
            let Some(inner) = inner else { return };
            layer = inner;
        }
    }

    fn ip(&mut self, data: &'a [u8]) -> Option<Layer<'a>> {
        let (ip, _) = LaxIpSlice::from_slice(data).ok()?;

        let datagram = Datagram::of(&ip, data.len(), self.cut);
        let Some((id, offset, more)) =
            fragments::position(&ip).filter(|_| ip.is_fragmenting_payload())
        else {
            return self.open(datagram);
        };
        self.layout.payload = self.range_of(datagram.payload);
        if !self.is_quoted && !ip.payload().incomplete {
            self.layout.content = Content::Fragment(Fragment {
                key: (datagram.addresses.0, datagram.addresses.1, id),
                protocol: datagram.protocol,
                offset: offset.byte_offset().into(),
                is_last: !more,
            });
        }
        None
    }

    /// Returns the layer within the datagram, if there is one.
    fn open(&mut self, datagram: Datagram<'a>) -> Option<Layer<'a>> {
        self.is_inside_ip = true;
        let Range { start, end } = self.range_of(datagram.payload);
        let mut inner = None;
        let (header, checksum) = match (datagram.protocol, datagram.payload) {
            (IpNumber::TCP, _) => (self.tcp(datagram, start), Some(TCP_CHECKSUM)),
            // An ICMP error quotes the packet that caused it.
            (IpNumber::ICMP, [3..=5 | 11 | 12, _, _, _, _, _, _, _, quote @ ..])
            | (IpNumber::IPV6_ICMP, [1..=4, _, _, _, _, _, _, _, quote @ ..]) => {
                self.is_quoted = true;
                inner = Some(Layer::Ip(quote));
                (8, Some(2))
            }
            (IpNumber::ICMP | IpNumber::IPV6_ICMP, _) => (8, Some(2)),
            (IpNumber::UDP, _) => (8, Some(6)),
            (IpNumber::GRE, [0x80..=0xff, ..]) => (8, Some(4)),
            (IpNumber::GRE, _) => (4, None),
            (IpNumber::ENCAPSULATING_SECURITY_PAYLOAD, _) => (8, None),
            _ => (0, None),
        };
        self.layout.payload = end.min(start + header)..end;
        self.layout.checksums.extend(checksum.map(|at| start + at));
        inner.or_else(|| (datagram.protocol != IpNumber::TCP).then(|| datagram.inner()))
    }

    /// Returns the length of the TCP header.
    fn tcp(&mut self, datagram: Datagram<'a>, start: usize) -> usize {
        const WITHOUT_OPTIONS: usize = 20;
        let Some(segment) = datagram.tcp(Stamp::default()) else {
            return WITHOUT_OPTIONS;
        };
        self.layout.content = match self.is_quoted {
            true => Content::Quote(segment.header),
            false => Content::Tcp(Tcp {
                start,
                addresses: datagram.addresses,
                is_whole: datagram.cut == 0,
            }),
        };
        datagram.payload.len() - segment.payload.len()
    }
}
