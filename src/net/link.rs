//! Link layers: each function strips one header and says what follows it.

use etherparse::{EtherType, Ethernet2Slice, SingleVlanSlice};

use crate::capture::LinkType;

#[derive(Clone, Copy)]
pub enum Layer<'a> {
    Ethernet(&'a [u8]),
    Typed(EtherType, &'a [u8]),
    Ip(&'a [u8]),
    /// The end of the way, and its name.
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

pub const CUT: Layer = Layer::Other("cut or damaged");
pub const NOT_IP: Layer = Layer::Other("non-IP");

pub const MPLS: EtherType = EtherType(0x8847);
pub const ERSPAN_II: EtherType = EtherType(0x88be);
const MPLS_MULTICAST: EtherType = EtherType(0x8848);
const ERSPAN_III: EtherType = EtherType(0x22eb);
const BRIDGED_ETHERNET: EtherType = EtherType(0x6558);
const PPP: EtherType = EtherType(0x880b);
const PPPOE: EtherType = EtherType(0x8864);

/// Returns `None` if we do not know the link type.
pub fn outermost(link: LinkType, data: &[u8]) -> Option<Layer<'_>> {
    match link {
        LinkType::ETHERNET => Some(Layer::Ethernet(data)),
        LinkType::PKTAP | LinkType::PKTAP_ON_MACOS => {
            pktap(data).map_or(Some(CUT), |(link, data)| plain_link(link, data))
        }
        _ => plain_link(link, data),
    }
}

fn plain_link(link: LinkType, data: &[u8]) -> Option<Layer<'_>> {
    let layer = match link {
        LinkType::ETHERNET => Some(Layer::Ethernet(data)),
        // Its address family differs between systems, and IP's version says the same.
        LinkType::NULL | LinkType::LOOP => data.get(4..).map(Layer::Ip),
        LinkType::RAW
        | LinkType::RAW_ON_MOST_SYSTEMS
        | LinkType::RAW_ON_OPENBSD
        | LinkType::IPV4
        | LinkType::IPV6 => Some(Layer::Ip(data)),
        LinkType::LINUX_SLL => typed(data, 14, 16),
        LinkType::LINUX_SLL2 => typed(data, 0, 20),
        LinkType::NFLOG => nflog(data),
        LinkType::PFLOG => data
            .first()
            .and_then(|&length| data.get(usize::from(length).next_multiple_of(4)..))
            .map(Layer::Ip),
        LinkType::PPP | LinkType::PPP_HDLC => Some(Layer::Typed(PPP, data)),
        LinkType::PPP_WITH_DIRECTION => data.get(1..).map(|data| Layer::Typed(PPP, data)),
        LinkType::PPP_ETHER => Some(Layer::Typed(PPPOE, data)),
        LinkType::CISCO_HDLC => typed(data, 2, 4),
        _ => return None,
    };
    Some(layer.unwrap_or(CUT))
}

pub fn word(data: &[u8], at: usize) -> Option<u16> {
    data.get(at..)?
        .first_chunk()
        .copied()
        .map(u16::from_be_bytes)
}

/// A header of `length` bytes with an EtherType at `at`.
pub fn typed(data: &[u8], at: usize, length: usize) -> Option<Layer<'_>> {
    Some(Layer::Typed(
        EtherType(word(data, at)?),
        data.get(length..)?,
    ))
}

/// macOS puts a header before each packet, with its own length and the packet's real link type.
fn pktap(data: &[u8]) -> Option<(LinkType, &[u8])> {
    let [length, _, link] = data.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
    Some((LinkType(link), data.get(length as usize..)?))
}

/// NFLOG's attributes are in the capturing host's byte order, which a small type number gives away.
fn nflog(data: &[u8]) -> Option<Layer<'_>> {
    const PAYLOAD: u16 = 9;
    let mut rest = data.get(4..)?;
    let little_endian = word(rest, 2)? > 0xff;
    let host = |word: u16| {
        if little_endian {
            word.swap_bytes()
        } else {
            word
        }
    };
    loop {
        let length = usize::from(host(word(rest, 0)?)).max(4);
        if host(word(rest, 2)?) == PAYLOAD {
            return Some(Layer::Ip(&rest[4..length.min(rest.len())]));
        }
        rest = rest.get(length.next_multiple_of(4)..)?;
    }
}

pub fn ethernet(data: &[u8]) -> Option<Layer<'_>> {
    let frame = Ethernet2Slice::from_slice_without_fcs(data).ok()?;
    Some(Layer::Typed(frame.ether_type(), frame.payload_slice()))
}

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
        ERSPAN_II => Layer::Ethernet(data.get(8..)?),
        // Its last bit announces a platform header.
        ERSPAN_III => Layer::Ethernet(data.get(12 + 8 * usize::from(data.get(11)? & 1)..)?),
        MPLS | MPLS_MULTICAST => mpls(data)?,
        PPPOE => Layer::Typed(PPP, data.get(6..)?),
        PPP => ppp(data),
        EtherType::ARP => Layer::Other("ARP"),
        _ => NOT_IP,
    })
}

/// Nothing says what follows the last label, so its first four bits must.
fn mpls(data: &[u8]) -> Option<Layer<'_>> {
    let labels = 1 + data
        .as_chunks::<4>()
        .0
        .iter()
        .position(|label| label[2] & 1 == 1)?;
    let inner = &data[4 * labels..];
    Some(match inner.first()? >> 4 {
        4 | 6 => Layer::Ip(inner),
        // The control word of a pseudowire.
        0 => Layer::Ethernet(inner.get(4..)?),
        _ => Layer::Ethernet(inner),
    })
}

/// The address and control bytes can be left out, and so can a protocol's leading zero.
fn ppp(data: &[u8]) -> Layer<'_> {
    match data.strip_prefix(&[0xff, 0x03]).unwrap_or(data) {
        [0x00, 0x21 | 0x57, ip @ ..] | [0x21 | 0x57, ip @ ..] => Layer::Ip(ip),
        [0x02, 0x81, labels @ ..] => Layer::Typed(MPLS, labels),
        _ => NOT_IP,
    }
}
