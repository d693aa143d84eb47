//! Link layers and tunnels: each function strips one header and says what follows it.

use etherparse::{EtherType, Ethernet2Slice, SingleVlanSlice, UdpHeaderSlice};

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

/// Nothing if we do not know the link type.
#[inline(always)]
pub fn outermost(link: LinkType, data: &[u8]) -> Option<Layer<'_>> {
    let layer = match link.0 {
        1 => return Some(Layer::Ethernet(data)),
        // BSD loopback. Its address family differs between systems, and IP's version says the same.
        0 | 108 => data.get(4..).map(Layer::Ip),
        12 | 14 | 101 | 228 | 229 => Some(Layer::Ip(data)),
        113 => typed(data, 14, 16),
        276 => typed(data, 0, 20),
        239 => nflog(data),
        _ => return None,
    };
    Some(layer.unwrap_or(CUT))
}

fn word(data: &[u8], at: usize) -> Option<u16> {
    data.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}

/// A header of `length` bytes with an EtherType at `at`.
fn typed(data: &[u8], at: usize, length: usize) -> Option<Layer<'_>> {
    Some(Layer::Typed(EtherType(word(data, at)?), data.get(length..)?))
}

/// NFLOG's attributes are in the capturing host's byte order, which a small type number gives away.
fn nflog(data: &[u8]) -> Option<Layer<'_>> {
    const PAYLOAD: u16 = 9;
    let mut rest = data.get(4..)?;
    let little_endian = word(rest, 2)? > 0xff;
    let host = |word: u16| if little_endian { word.swap_bytes() } else { word };
    loop {
        let length = usize::from(host(word(rest, 0)?)).max(4);
        if host(word(rest, 2)?) == PAYLOAD {
            return Some(Layer::Ip(&rest[4..length.min(rest.len())]));
        }
        rest = rest.get(length.next_multiple_of(4)..)?;
    }
}

#[inline]
pub fn ethernet(data: &[u8]) -> Option<Layer<'_>> {
    let frame = Ethernet2Slice::from_slice_without_fcs(data).ok()?;
    Some(Layer::Typed(frame.ether_type(), frame.payload_slice()))
}

#[inline]
pub fn by_ether_type(ether_type: EtherType, data: &[u8]) -> Option<Layer<'_>> {
    Some(match ether_type {
        EtherType::IPV4 | EtherType::IPV6 => Layer::Ip(data),
        EtherType::VLAN_TAGGED_FRAME | EtherType::PROVIDER_BRIDGING | EtherType::VLAN_DOUBLE_TAGGED_FRAME => {
            let tag = SingleVlanSlice::from_slice(data).ok()?;
            Layer::Typed(tag.ether_type(), tag.payload_slice())
        }
        EtherType(0x6558) => Layer::Ethernet(data),
        // ERSPAN II, and III with its optional platform header.
        EtherType(0x88be) => Layer::Ethernet(data.get(8..)?),
        EtherType(0x22eb) => Layer::Ethernet(data.get(12 + 8 * usize::from(data.get(11)? & 1)..)?),
        EtherType::ARP => Layer::Other("ARP"),
        _ => Layer::Other("non-IP"),
    })
}

pub fn gre(data: &[u8]) -> Option<Layer<'_>> {
    const SEQUENCE: u8 = 0x10;
    const OPTIONAL_WORDS: u8 = 0x80 | 0x20 | SEQUENCE;
    let flags = *data.first()?;
    match typed(data, 2, 4 + 4 * (flags & OPTIONAL_WORDS).count_ones() as usize)? {
        // ERSPAN I shares its type with II, but has neither a sequence number nor a header.
        Layer::Typed(EtherType(0x88be), inner) if flags & SEQUENCE == 0 => Some(Layer::Ethernet(inner)),
        layer => Some(layer),
    }
}

pub fn udp(data: &[u8]) -> Option<Layer<'_>> {
    let port = UdpHeaderSlice::from_slice(data).ok()?.destination_port();
    let payload = &data[8..];
    match port {
        // VXLAN: the assigned port, and the one that Linux and flannel use.
        4789 | 8472 => payload.get(8..).map(Layer::Ethernet),
        6081 => typed(payload, 2, 8 + 4 * usize::from(payload.first()? & 0x3f)),
        _ => Some(Layer::Other("UDP")),
    }
}
