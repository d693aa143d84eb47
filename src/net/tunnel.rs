//! Tunnels over GRE and UDP. Each function strips one header and returns the layer that follows it,
//! or `None` if the header is cut short.

use etherparse::{EtherType, UdpHeader, UdpHeaderSlice};

use super::link::{self, ERSPAN_II, Layer, MPLS, NOT_IP, TypedHeader};

/// A UDP datagram that is not a tunnel's.
const PLAIN_UDP: Layer = Layer::Other("UDP");

const GTP_U_PORT: u16 = 2152;
const VXLAN_PORT: u16 = 4789;
const VXLAN_GPE_PORT: u16 = 4790;
const GENEVE_PORT: u16 = 6081;
const MPLS_PORT: u16 = 6635;
/// Linux and flannel use this port instead of the assigned one.
const LINUX_VXLAN_PORT: u16 = 8472;
const TZSP_PORT: u16 = 37008;

const VXLAN_HEADER_LENGTH: usize = 8;

pub fn gre(data: &[u8]) -> Option<Layer<'_>> {
    const HAS_CHECKSUM: u8 = 0x80;
    const HAS_KEY: u8 = 0x20;
    const HAS_SEQUENCE: u8 = 0x10;

    // Each of the three flags adds a word to the header.
    let flags = *data.first()?;
    let optional_words = (flags & (HAS_CHECKSUM | HAS_KEY | HAS_SEQUENCE)).count_ones() as usize;
    let header = TypedHeader {
        ether_type_at: 2,
        length: 4 + 4 * optional_words,
    };
    match link::after_header(data, header)? {
        // ERSPAN I shares its type with II, but has neither a sequence number nor a header.
        Layer::Typed(ERSPAN_II, inner) if flags & HAS_SEQUENCE == 0 => Some(Layer::Ethernet(inner)),
        layer => Some(layer),
    }
}

/// Strips a UDP header, and that of the tunnel which the destination port stands for.
pub fn udp(data: &[u8]) -> Option<Layer<'_>> {
    let port = UdpHeaderSlice::from_slice(data).ok()?.destination_port();
    let payload = &data[UdpHeader::LEN..];
    match port {
        VXLAN_PORT | LINUX_VXLAN_PORT => payload.get(VXLAN_HEADER_LENGTH..).map(Layer::Ethernet),
        VXLAN_GPE_PORT => vxlan_gpe(payload),
        GENEVE_PORT => geneve(payload),
        MPLS_PORT => Some(Layer::Typed(MPLS, payload)),
        GTP_U_PORT => gtp_u(payload),
        TZSP_PORT => tzsp(payload),
        _ => Some(vxlan_on_other_port(payload).unwrap_or(PLAIN_UDP)),
    }
}

fn geneve(data: &[u8]) -> Option<Layer<'_>> {
    let option_words = usize::from(data.first()? & 0x3f);
    let header = TypedHeader {
        ether_type_at: 2,
        length: 8 + 4 * option_words,
    };
    link::after_header(data, header)
}

fn vxlan_gpe(data: &[u8]) -> Option<Layer<'_>> {
    const UNSPECIFIED: u8 = 0;
    const IPV4: u8 = 1;
    const IPV6: u8 = 2;
    const ETHERNET: u8 = 3;
    const MPLS_LABELS: u8 = 5;

    let (header, inner) = data.split_first_chunk::<VXLAN_HEADER_LENGTH>()?;
    let next_protocol = header[3];
    Some(match next_protocol {
        IPV4 | IPV6 => Layer::Ip(inner),
        UNSPECIFIED | ETHERNET => Layer::Ethernet(inner),
        MPLS_LABELS => Layer::Typed(MPLS, inner),
        _ => NOT_IP,
    })
}

/// Recognises VXLAN by its content: it must show its flag, and the start of an IP packet within.
/// Returns `None` for anything else.
fn vxlan_on_other_port(data: &[u8]) -> Option<Layer<'_>> {
    const HAS_NETWORK_ID: u8 = 0x08;
    const HAS_GROUP_POLICY: u8 = 0x80;

    let (&[flags, .., reserved], frame) = data.split_first_chunk::<VXLAN_HEADER_LENGTH>()?;
    if flags & !HAS_GROUP_POLICY != HAS_NETWORK_ID || reserved != 0 {
        return None;
    }
    let mut layer = link::ethernet(frame)?;
    if let Layer::Typed(EtherType::VLAN_TAGGED_FRAME, tagged) = layer {
        layer = link::by_ether_type(EtherType::VLAN_TAGGED_FRAME, tagged)?;
    }
    // IP's first byte has the version, and in IPv4 a header length of at least five words.
    let is_ip = matches!(
        layer,
        Layer::Typed(EtherType::IPV4, [0x45..=0x4f, ..])
            | Layer::Typed(EtherType::IPV6, [0x60..=0x6f, ..])
    );
    is_ip.then_some(Layer::Ethernet(frame))
}

/// Strips GTP-U, the user plane of mobile networks.
fn gtp_u(data: &[u8]) -> Option<Layer<'_>> {
    const HAS_EXTENSIONS: u8 = 0x04;
    const HAS_OPTIONAL_FIELDS: u8 = 0x07;
    /// The type of the messages that carry a user's packet.
    const G_PDU: u8 = 0xff;

    // The upper four bits of the flags must say GTP, version 1.
    let &[flags @ 0x30..=0x3f, G_PDU, ..] = data else {
        return Some(PLAIN_UDP);
    };
    let mut end = if flags & HAS_OPTIONAL_FIELDS == 0 {
        8
    } else {
        12
    };
    // Each extension starts with its length in words, and ends with the type of the next.
    while flags & HAS_EXTENSIONS != 0 && *data.get(end - 1)? != 0 {
        end += 4 * usize::from(*data.get(end)?).max(1);
    }
    data.get(end..).map(Layer::Ip)
}

/// Strips TZSP, with which MikroTik's routers mirror traffic.
fn tzsp(data: &[u8]) -> Option<Layer<'_>> {
    const PADDING: u8 = 0;
    const END_OF_TAGS: u8 = 1;

    // The header must say version 1, a received or transmitted packet, and Ethernet.
    let [1, 0 | 1, 0, 1, tags @ ..] = data else {
        return Some(PLAIN_UDP);
    };
    let mut tags = tags;
    loop {
        tags = match tags {
            [PADDING, rest @ ..] => rest,
            [END_OF_TAGS, frame @ ..] => return Some(Layer::Ethernet(frame)),
            [_, length, rest @ ..] => rest.get(usize::from(*length)..)?,
            _ => return None,
        };
    }
}
