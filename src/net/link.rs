//! Link layers. Each function strips one header and returns the layer that follows it, or `None` if
//! the header is cut short.

use etherparse::{EtherType, Ethernet2Slice, SingleVlanSlice};

use crate::capture::LinkType;

/// The rest of a packet, and the kind of header that it starts with.
#[derive(Clone, Copy)]
pub enum Layer<'a> {
    Ethernet(&'a [u8]),
    /// The payload of a header that named it with this EtherType.
    Typed(EtherType, &'a [u8]),
    /// IPv4 or IPv6.
    Ip(&'a [u8]),
    /// Something that cannot hold TCP, with the name under which the summary counts it.
    Other(&'static str),
}

impl<'a> Layer<'a> {
    pub fn data(self) -> Option<&'a [u8]> {
        match self {
            Layer::Ethernet(data) | Layer::Typed(_, data) | Layer::Ip(data) => Some(data),
            Layer::Other(_) => None,
        }
    }
}

/// A packet that ends inside a header, or whose header makes no sense.
pub const DAMAGED: Layer = Layer::Other("cut or damaged");
pub const NOT_IP: Layer = Layer::Other("non-IP");

pub const MPLS: EtherType = EtherType(0x8847);
pub const ERSPAN_II: EtherType = EtherType(0x88be);
const MPLS_MULTICAST: EtherType = EtherType(0x8848);
const ERSPAN_III: EtherType = EtherType(0x22eb);
const BRIDGED_ETHERNET: EtherType = EtherType(0x6558);
const PPP: EtherType = EtherType(0x880b);
const PPPOE: EtherType = EtherType(0x8864);

/// The shape of a header that names its payload with an EtherType.
pub struct TypedHeader {
    pub ether_type_at: usize,
    pub length: usize,
}

const LINUX_SLL_HEADER: TypedHeader = TypedHeader {
    ether_type_at: 14,
    length: 16,
};
const LINUX_SLL2_HEADER: TypedHeader = TypedHeader {
    ether_type_at: 0,
    length: 20,
};
const CISCO_HDLC_HEADER: TypedHeader = TypedHeader {
    ether_type_at: 2,
    length: 4,
};

const LOOPBACK_HEADER_LENGTH: usize = 4;
const ERSPAN_II_HEADER_LENGTH: usize = 8;
const PPPOE_HEADER_LENGTH: usize = 6;

/// Returns the first layer of a packet, or `None` if we do not know the link type.
pub fn outermost(link: LinkType, data: &[u8]) -> Option<Layer<'_>> {
    match link {
        LinkType::ETHERNET => Some(Layer::Ethernet(data)),
        LinkType::PKTAP | LinkType::PKTAP_ON_MACOS => match pktap(data) {
            Some((real_link, packet)) => plain_link(real_link, packet),
            None => Some(DAMAGED),
        },
        _ => plain_link(link, data),
    }
}

/// Like [`outermost`], for a link type that does not wrap another.
fn plain_link(link: LinkType, data: &[u8]) -> Option<Layer<'_>> {
    let layer = match link {
        LinkType::ETHERNET => Some(Layer::Ethernet(data)),
        // The header is an address family, whose numbers differ between systems. It is skipped,
        // since IP's version field says the same.
        LinkType::NULL | LinkType::LOOP => data.get(LOOPBACK_HEADER_LENGTH..).map(Layer::Ip),
        LinkType::RAW
        | LinkType::RAW_ON_MOST_SYSTEMS
        | LinkType::RAW_ON_OPENBSD
        | LinkType::IPV4
        | LinkType::IPV6 => Some(Layer::Ip(data)),
        LinkType::LINUX_SLL => after_header(data, LINUX_SLL_HEADER),
        LinkType::LINUX_SLL2 => after_header(data, LINUX_SLL2_HEADER),
        LinkType::NFLOG => nflog(data),
        LinkType::PFLOG => pflog(data),
        LinkType::PPP | LinkType::PPP_HDLC => Some(Layer::Typed(PPP, data)),
        LinkType::PPP_WITH_DIRECTION => data.get(1..).map(|data| Layer::Typed(PPP, data)),
        LinkType::PPP_ETHER => Some(Layer::Typed(PPPOE, data)),
        LinkType::CISCO_HDLC => after_header(data, CISCO_HDLC_HEADER),
        _ => return None,
    };
    Some(layer.unwrap_or(DAMAGED))
}

/// Reads a big-endian number.
fn u16_at(data: &[u8], at: usize) -> Option<u16> {
    let bytes = data.get(at..)?.first_chunk()?;
    Some(u16::from_be_bytes(*bytes))
}

/// Strips a header of this shape.
pub fn after_header(data: &[u8], header: TypedHeader) -> Option<Layer<'_>> {
    let ether_type = EtherType(u16_at(data, header.ether_type_at)?);
    Some(Layer::Typed(ether_type, data.get(header.length..)?))
}

/// Strips the header of the log of BSD's packet filter. Its first byte is its length, without the
/// padding.
fn pflog(data: &[u8]) -> Option<Layer<'_>> {
    let length = usize::from(*data.first()?).next_multiple_of(4);
    data.get(length..).map(Layer::Ip)
}

/// Strips the PKTAP header that macOS puts before each packet, and returns the real link type too.
fn pktap(data: &[u8]) -> Option<(LinkType, &[u8])> {
    let (words, _) = data.as_chunks();
    let [length, _record_type, link] = words.first_chunk()?.map(u32::from_le_bytes);
    Some((LinkType(link), data.get(length as usize..)?))
}

/// Finds the packet among the attributes of Linux's netfilter log. They are in the byte order of
/// the capturing host, which the first one gives away, since type numbers are small.
fn nflog(data: &[u8]) -> Option<Layer<'_>> {
    const HEADER_LENGTH: usize = 4;
    /// Each attribute starts with its length and its type, of two bytes each.
    const ATTRIBUTE_HEADER_LENGTH: usize = 4;
    const NFULA_PAYLOAD: u16 = 9;

    let mut rest = data.get(HEADER_LENGTH..)?;
    let is_little_endian = u16_at(rest, 2)? > 0xff;
    let in_host_order = |value: u16| {
        if is_little_endian {
            value.swap_bytes()
        } else {
            value
        }
    };
    loop {
        let length = usize::from(in_host_order(u16_at(rest, 0)?)).max(ATTRIBUTE_HEADER_LENGTH);
        let attribute_type = in_host_order(u16_at(rest, 2)?);
        if attribute_type == NFULA_PAYLOAD {
            let end = length.min(rest.len());
            return Some(Layer::Ip(&rest[ATTRIBUTE_HEADER_LENGTH..end]));
        }
        rest = rest.get(length.next_multiple_of(4)..)?;
    }
}

pub fn ethernet(data: &[u8]) -> Option<Layer<'_>> {
    let frame = Ethernet2Slice::from_slice_without_fcs(data).ok()?;
    Some(Layer::Typed(frame.ether_type(), frame.payload_slice()))
}

/// Strips the header that this EtherType announces.
pub fn by_ether_type(ether_type: EtherType, data: &[u8]) -> Option<Layer<'_>> {
    Some(match ether_type {
        EtherType::IPV4 | EtherType::IPV6 => Layer::Ip(data),
        EtherType::VLAN_TAGGED_FRAME
        | EtherType::PROVIDER_BRIDGING
        | EtherType::VLAN_DOUBLE_TAGGED_FRAME => {
            let tag = SingleVlanSlice::from_slice(data).ok()?;
            Layer::Typed(tag.ether_type(), tag.payload_slice())
        }
        BRIDGED_ETHERNET => Layer::Ethernet(data),
        ERSPAN_II => Layer::Ethernet(data.get(ERSPAN_II_HEADER_LENGTH..)?),
        ERSPAN_III => erspan_iii(data)?,
        MPLS | MPLS_MULTICAST => mpls(data)?,
        PPPOE => Layer::Typed(PPP, data.get(PPPOE_HEADER_LENGTH..)?),
        PPP => ppp(data),
        EtherType::ARP => Layer::Other("ARP"),
        _ => NOT_IP,
    })
}

fn erspan_iii(data: &[u8]) -> Option<Layer<'_>> {
    const HEADER_LENGTH: usize = 12;
    const PLATFORM_HEADER_LENGTH: usize = 8;
    // The header's last bit announces a platform-specific header.
    let has_platform_header = data.get(HEADER_LENGTH - 1)? & 1 == 1;
    let length = HEADER_LENGTH + PLATFORM_HEADER_LENGTH * usize::from(has_platform_header);
    data.get(length..).map(Layer::Ethernet)
}

/// Strips a stack of MPLS labels. They do not say what follows them, so that is guessed from its
/// first four bits, where IP has its version.
fn mpls(data: &[u8]) -> Option<Layer<'_>> {
    const LABEL_LENGTH: usize = 4;
    let is_bottom_of_stack = |label: &[u8; LABEL_LENGTH]| label[2] & 1 == 1;
    let (labels, _) = data.as_chunks();
    let count = 1 + labels.iter().position(is_bottom_of_stack)?;
    let inner = &data[LABEL_LENGTH * count..];
    Some(match inner.first()? >> 4 {
        4 | 6 => Layer::Ip(inner),
        // A pseudowire puts a control word of four bytes before the frame.
        0 => Layer::Ethernet(inner.get(4..)?),
        _ => Layer::Ethernet(inner),
    })
}

/// Strips a PPP header. It can leave out the address and control bytes, and the leading zero of the
/// protocol number.
fn ppp(data: &[u8]) -> Layer<'_> {
    const ADDRESS_AND_CONTROL: [u8; 2] = [0xff, 0x03];
    const IPV4: u8 = 0x21;
    const IPV6: u8 = 0x57;
    // MPLS has the protocol number 0x0281.
    match data.strip_prefix(&ADDRESS_AND_CONTROL).unwrap_or(data) {
        [0x00, IPV4 | IPV6, ip @ ..] | [IPV4 | IPV6, ip @ ..] => Layer::Ip(ip),
        [0x02, 0x81, labels @ ..] => Layer::Typed(MPLS, labels),
        _ => NOT_IP,
    }
}
