//! Finds where a packet's headers end and its payload lies, so that `-w` can overwrite the payload.

use std::net::IpAddr;
use std::ops::Range;

use etherparse::checksum::Sum16BitWords;
use etherparse::{EtherType, IpNumber, LaxIpSlice};

use super::dissect::Datagram;
use super::fragments::{DatagramKey, FragmentHeader};
use super::link::{self, Layer};
use super::segment::Header;
use crate::capture::LinkType;
use crate::limits;
use crate::model::Stamp;

/// The parts of a packet, as offsets from its first byte.
#[derive(Clone)]
pub struct Layout {
    pub content: Content,
    /// All that follows the last header that we can read.
    pub payload: Range<usize>,
    /// Padding, a frame check sequence, or whatever else a device has put behind the payload.
    trailer: Range<usize>,
    /// The offsets of the checksums that cover the payload. Each tunnel can add one.
    checksums: Vec<usize>,
}

/// What a packet's innermost header is.
#[derive(Clone)]
pub enum Content {
    Tcp(Tcp),
    /// An ICMP error, which quotes the start of a TCP segment.
    Quote(Header),
    Fragment(Fragment),
    Other,
}

/// What is needed to compute a TCP segment's checksum again.
#[derive(Clone)]
pub struct Tcp {
    /// The offset of the TCP header in the packet.
    start: usize,
    source: IpAddr,
    destination: IpAddr,
    /// Whether the snap length has cut nothing off, so that the checksum can be computed.
    is_whole: bool,
}

/// An IP fragment that was captured whole.
#[derive(Clone)]
pub struct Fragment {
    /// The key is the same for all fragments of a datagram.
    pub key: DatagramKey,
    protocol: IpNumber,
    /// Where the fragment's payload lies in the datagram.
    pub offset: usize,
    pub is_last: bool,
}

// Where each header has its checksum.
const TCP_CHECKSUM_AT: usize = 16;
const UDP_CHECKSUM_AT: usize = 6;
const GRE_CHECKSUM_AT: usize = 4;
const ICMP_CHECKSUM_AT: usize = 2;

// The lengths of headers.
const TCP_WITHOUT_OPTIONS: usize = 20;
const UDP_HEADER: usize = 8;
const GRE_HEADER: usize = 4;
const GRE_HEADER_WITH_CHECKSUM: usize = 8;
const ICMP_HEADER: usize = 8;
const ESP_HEADER: usize = 8;
const ARP_PACKET: usize = 28;
const FRAME_CHECK_SEQUENCE: usize = 4;

const GRE_HAS_CHECKSUM: u8 = 0x80;

impl Layout {
    /// Finds the layout of a captured packet. `length` is its length on the wire.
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

    /// Finds the layout of a datagram's `payload`, which was joined from this fragment and others.
    pub fn of_datagram(Fragment { key, protocol, .. }: &Fragment, payload: &[u8]) -> Layout {
        let mut search = Search::new(payload, 0);
        let datagram = Datagram {
            source: key.source,
            destination: key.destination,
            protocol: *protocol,
            payload,
            cut: 0,
        };
        if let Some(layer) = search.enter_datagram(datagram) {
            search.descend(layer);
        }
        search.finish()
    }

    /// Zeroes a trailer that is longer than a frame check sequence. It can hold old memory, or a
    /// load balancer's TLS keys.
    pub fn clear_trailer(&self, packet: &mut [u8]) {
        if self.trailer.len() > FRAME_CHECK_SEQUENCE {
            packet[self.trailer.clone()].fill(0);
        }
    }

    /// Call this after a change to the payload. It zeroes every checksum of the old bytes, since
    /// one would let a reader test guesses at them. TCP's is computed anew if the segment is whole.
    pub fn renew_checksums(&self, packet: &mut [u8]) {
        for &at in &self.checksums {
            // The packet may be cut short inside the checksum.
            for byte in packet.iter_mut().skip(at).take(2) {
                *byte = 0;
            }
        }
        packet[self.trailer.clone()].fill(0);
        if let Content::Tcp(tcp) = &self.content
            && tcp.is_whole
        {
            let segment = &mut packet[tcp.start..self.payload.end];
            let checksum = tcp.checksum(segment);
            segment[TCP_CHECKSUM_AT..][..2].copy_from_slice(&checksum);
        }
    }
}

impl Tcp {
    /// Computes the checksum of a segment whose checksum field is zero, with IP's pseudo-header.
    fn checksum(&self, segment: &[u8]) -> [u8; 2] {
        let mut sum = Sum16BitWords::new();
        for address in [self.source, self.destination] {
            sum = match address {
                IpAddr::V4(address) => sum.add_4bytes(address.octets()),
                IpAddr::V6(address) => sum.add_16bytes(address.octets()),
            };
        }
        sum.add_2bytes([0, IpNumber::TCP.0])
            .add_4bytes((segment.len() as u32).to_be_bytes())
            .add_slice(segment)
            .ones_complement()
            .to_ne_bytes()
    }
}

/// Works out a layout by going down through a packet's layers. A tunnel's headers count as read
/// only when an IP header follows them, since any payload on a tunnel's port would pass for them.
struct Search<'a> {
    bytes: &'a [u8],
    /// How many bytes the snap length cut off the packet.
    cut: u32,
    layout: Layout,
    /// Whether an IP header has been passed, so that further link headers are a tunnel's.
    is_inside_ip: bool,
    /// Whether the search has entered the packet that an ICMP error quotes.
    is_quoted: bool,
}

impl<'a> Search<'a> {
    fn new(bytes: &'a [u8], cut: u32) -> Self {
        let layout = Layout {
            content: Content::Other,
            payload: 0..bytes.len(),
            trailer: bytes.len()..bytes.len(),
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

    /// Returns where `part` lies in the packet. It must be a slice of the packet, and may be empty.
    fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        start..start + part.len()
    }

    fn descend(&mut self, mut layer: Layer<'a>) {
        for _ in 0..limits::LAYERS {
            if !self.is_inside_ip
                && let Some(data) = layer.data()
            {
                self.layout.payload = self.range_of(data);
            }
            let inner = match layer {
                Layer::Typed(EtherType::ARP, data) if !self.is_inside_ip => {
                    // ARP is all header, and whatever follows it is a trailer.
                    let end = self.range_of(data).start + data.len().min(ARP_PACKET);
                    self.layout.payload = end..end;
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

    /// Reads an IP header and the one after it. Returns the layer within those, if there is one.
    fn ip(&mut self, data: &'a [u8]) -> Option<Layer<'a>> {
        let (ip, _) = LaxIpSlice::from_slice(data).ok()?;

        let datagram = Datagram::of(&ip, data.len(), self.cut);
        let header = match FragmentHeader::of(&ip) {
            Some(header) if ip.is_fragmenting_payload() => header,
            _ => return self.enter_datagram(datagram),
        };

        // A fragment cannot be read on its own, so all that follows its IP header is payload.
        self.layout.payload = self.range_of(datagram.payload);
        if !self.is_quoted && !ip.payload().incomplete {
            self.layout.content = Content::Fragment(Fragment {
                key: header.key,
                protocol: datagram.protocol,
                offset: header.offset.byte_offset().into(),
                is_last: !header.more_fragments,
            });
        }
        None
    }

    /// Reads the header that starts a datagram. Returns the layer within it, if there is one.
    fn enter_datagram(&mut self, datagram: Datagram<'a>) -> Option<Layer<'a>> {
        self.is_inside_ip = true;
        let Range { start, end } = self.range_of(datagram.payload);
        let (header_length, checksum_at) = match (datagram.protocol, datagram.payload) {
            (IpNumber::TCP, _) => (self.tcp(datagram, start), Some(TCP_CHECKSUM_AT)),
            (IpNumber::ICMP | IpNumber::IPV6_ICMP, _) => (ICMP_HEADER, Some(ICMP_CHECKSUM_AT)),
            (IpNumber::UDP, _) => (UDP_HEADER, Some(UDP_CHECKSUM_AT)),
            (IpNumber::GRE, [flags, ..]) if flags & GRE_HAS_CHECKSUM != 0 => {
                (GRE_HEADER_WITH_CHECKSUM, Some(GRE_CHECKSUM_AT))
            }
            (IpNumber::GRE, _) => (GRE_HEADER, None),
            (IpNumber::ENCAPSULATING_SECURITY_PAYLOAD, _) => (ESP_HEADER, None),
            _ => (0, None),
        };
        self.layout.payload = end.min(start + header_length)..end;
        if let Some(at) = checksum_at {
            self.layout.checksums.push(start + at);
        }

        if let Some(quoted) = quoted_packet(datagram) {
            self.is_quoted = true;
            Some(Layer::Ip(quoted))
        } else if datagram.protocol == IpNumber::TCP {
            None
        } else {
            Some(datagram.inner())
        }
    }

    /// Records the segment that starts at the offset `start`, and returns the length of its header.
    fn tcp(&mut self, datagram: Datagram<'a>, start: usize) -> usize {
        let Some(segment) = datagram.tcp(Stamp::default()) else {
            return TCP_WITHOUT_OPTIONS;
        };
        self.layout.content = if self.is_quoted {
            Content::Quote(segment.header)
        } else {
            Content::Tcp(Tcp {
                start,
                source: datagram.source,
                destination: datagram.destination,
                is_whole: datagram.cut == 0,
            })
        };
        datagram.payload.len() - segment.payload.len()
    }
}

/// If the datagram is an ICMP error, returns the start of the packet that caused it.
fn quoted_packet(datagram: Datagram<'_>) -> Option<&[u8]> {
    let (&[icmp_type, ..], quoted) = datagram.payload.split_first_chunk::<ICMP_HEADER>()?;
    let is_error = match datagram.protocol {
        // Destination unreachable, source quench, redirect, time exceeded and parameter problem.
        IpNumber::ICMP => matches!(icmp_type, 3..=5 | 11 | 12),
        // Destination unreachable, packet too big, time exceeded and parameter problem.
        IpNumber::IPV6_ICMP => matches!(icmp_type, 1..=4),
        _ => false,
    };
    is_error.then_some(quoted)
}
