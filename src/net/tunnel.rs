//! Tunnels over GRE and UDP: each function strips one header and says what follows it.

use etherparse::{EtherType, UdpHeaderSlice};

use super::link::{self, ERSPAN_II, Layer, MPLS, NOT_IP, typed};

const PLAIN_UDP: Layer = Layer::Other("UDP");

pub fn gre(data: &[u8]) -> Option<Layer<'_>> {
    const SEQUENCE: u8 = 0x10;
    const OPTIONAL_WORDS: u8 = 0x80 | 0x20 | SEQUENCE;
    let flags = *data.first()?;
    match typed(
        data,
        2,
        4 + 4 * (flags & OPTIONAL_WORDS).count_ones() as usize,
    )? {
        // ERSPAN I shares its type with II, but has neither a sequence number nor a header.
        Layer::Typed(ERSPAN_II, inner) if flags & SEQUENCE == 0 => Some(Layer::Ethernet(inner)),
        layer => Some(layer),
    }
}

pub fn udp(data: &[u8]) -> Option<Layer<'_>> {
    let port = UdpHeaderSlice::from_slice(data).ok()?.destination_port();
    let payload = &data[8..];
    match port {
        // VXLAN: the assigned port, and the one that Linux and flannel use.
        4789 | 8472 => payload.get(8..).map(Layer::Ethernet),
        4790 => vxlan_gpe(payload),
        // Geneve.
        6081 => typed(payload, 2, 8 + 4 * usize::from(payload.first()? & 0x3f)),
        6635 => Some(Layer::Typed(MPLS, payload)),
        2152 => gtp_u(payload),
        37008 => tzsp(payload),
        _ => Some(vxlan_elsewhere(payload).unwrap_or(PLAIN_UDP)),
    }
}

fn vxlan_gpe(data: &[u8]) -> Option<Layer<'_>> {
    let (&[_, _, _, next, ..], inner) = data.split_first_chunk::<8>()?;
    Some(match next {
        1 | 2 => Layer::Ip(inner),
        0 | 3 => Layer::Ethernet(inner),
        5 => Layer::Typed(MPLS, inner),
        _ => NOT_IP,
    })
}

/// On any other port, VXLAN must show its flag, and the start of an IP packet within.
fn vxlan_elsewhere(data: &[u8]) -> Option<Layer<'_>> {
    let [0x08 | 0x88, _, _, _, _, _, _, 0, frame @ ..] = data else {
        return None;
    };
    let mut layer = link::ethernet(frame)?;
    if let Layer::Typed(EtherType::VLAN_TAGGED_FRAME, tagged) = layer {
        layer = link::by_ether_type(EtherType::VLAN_TAGGED_FRAME, tagged)?;
    }
    let is_ip = matches!(
        layer,
        Layer::Typed(EtherType::IPV4, [0x45..=0x4f, ..])
            | Layer::Typed(EtherType::IPV6, [0x60..=0x6f, ..])
    );
    is_ip.then_some(Layer::Ethernet(frame))
}

/// The user plane of mobile networks.
fn gtp_u(data: &[u8]) -> Option<Layer<'_>> {
    const HAS_EXTENSIONS: u8 = 0x04;
    const HAS_OPTIONAL_FIELDS: u8 = 0x07;
    let &[flags @ 0x30..=0x3f, 0xff, ..] = data else {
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

/// MikroTik's routers mirror traffic with it.
fn tzsp(data: &[u8]) -> Option<Layer<'_>> {
    let [1, 0 | 1, 0, 1, tags @ ..] = data else {
        return Some(PLAIN_UDP);
    };
    let mut tags = tags;
    loop {
        tags = match tags {
            [0, rest @ ..] => rest,
            [1, frame @ ..] => return Some(Layer::Ethernet(frame)),
            [_, length, rest @ ..] => rest.get(usize::from(*length)..)?,
            _ => return None,
        };
    }
}
