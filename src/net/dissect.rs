//! Peels a packet down to its TCP segment.

use std::net::IpAddr;

use etherparse::{IpNumber, LaxIpSlice, LenSource, TcpOptionElement, TcpSlice};

use super::copies::{Copies, Traits};

use super::fragments::Fragments;
use super::link::{self, CUT, Layer};
use super::segment::{Control, Endpoint, Header, Segment, Seq, flow_hash};
use super::tunnel;
use crate::capture::Packet;
use crate::limits::{self, Limit};
use crate::model::{Other, Stamp};

#[derive(Default)]
pub struct Dissector {
    fragments: Fragments,
    copies: Copies,
}

/// What IP carried.
#[derive(Clone, Copy)]
pub struct Datagram<'a> {
    pub addresses: (IpAddr, IpAddr),
    pub protocol: IpNumber,
    pub payload: &'a [u8],
    pub cut: u32,
}

/// One packet on its way down.
struct Descent<F> {
    stamp: Stamp,
    /// Bytes that the snap length cut off.
    cut: u32,
    interface: u32,
    layers_left: usize,
    deliver: F,
}

trait Deliver: FnMut(&Segment<'_>) {}
impl<F: FnMut(&Segment<'_>)> Deliver for F {}

impl Dissector {
    /// Calls `deliver` with the TCP segment that the packet holds or completes, or says what it is instead.
    pub fn dissect(
        &mut self,
        packet: &Packet<'_>,
        deliver: &mut impl FnMut(&Segment<'_>),
    ) -> Result<(), Other> {
        let layer =
            link::outermost(packet.link, packet.data).ok_or(Other::LinkType(packet.link.0))?;
        let cut = packet.length.saturating_sub(packet.data.len() as u32);

        let mut descent = Descent {
            stamp: packet.stamp,
            cut,
            interface: packet.interface,
            layers_left: limits::LAYERS,
            deliver,
        };
        self.peel(layer, &mut descent).map_err(Other::Packets)
    }

    /// The limit that has made it drop fragments since the last call.
    pub fn take_limit(&mut self) -> Option<&'static Limit> {
        self.fragments.overflowed.take()
    }

    fn peel(
        &mut self,
        mut layer: Layer<'_>,
        descent: &mut Descent<impl Deliver>,
    ) -> Result<(), &'static str> {
        while descent.layers_left > 0 {
            descent.layers_left -= 1;
            layer = match layer {
                Layer::Ethernet(data) => link::ethernet(data).unwrap_or(CUT),
                Layer::Typed(ether_type, data) => {
                    link::by_ether_type(ether_type, data).unwrap_or(CUT)
                }
                Layer::Other(name) => return Err(name),
                Layer::Ip(data) => match &LaxIpSlice::from_slice(data) {
                    Err(_) => CUT,
                    Ok((ip, _)) if ip.is_fragmenting_payload() => {
                        return self.defragment(ip, descent);
                    }
                    Ok((ip, _)) => {
                        match self.open(ip, Datagram::of(ip, data.len(), descent.cut), descent) {
                            Some(inner) => inner,
                            None => return Ok(()),
                        }
                    }
                },
            };
        }
        Err("too deeply tunnelled")
    }

    fn defragment(
        &mut self,
        ip: &LaxIpSlice<'_>,
        descent: &mut Descent<impl Deliver>,
    ) -> Result<(), &'static str> {
        let Some((protocol, payload)) = self.fragments.add(ip, descent.stamp.time) else {
            return Ok(());
        };
        let addresses = (ip.source_addr(), ip.destination_addr());
        let inner = self.open(
            ip,
            Datagram {
                addresses,
                protocol,
                payload: &payload,
                cut: 0,
            },
            descent,
        );
        inner.map_or(Ok(()), |inner| self.peel(inner, descent))
    }

    /// Delivers TCP. Anything else is a further layer.
    fn open<'a>(
        &mut self,
        ip: &LaxIpSlice<'_>,
        datagram: Datagram<'a>,
        descent: &mut Descent<impl Deliver>,
    ) -> Option<Layer<'a>> {
        if datagram.protocol != IpNumber::TCP {
            return Some(datagram.inner());
        }
        let Some(mut segment) = datagram.tcp(descent.stamp) else {
            return Some(CUT);
        };
        let (hop_limit, ip_id) = match ip {
            LaxIpSlice::Ipv4(ip) => (ip.header().ttl(), ip.header().identification()),
            LaxIpSlice::Ipv6(ip) => (ip.header().hop_limit(), 0),
        };
        let traits = Traits {
            hop_limit,
            ip_id,
            length: segment.length(),
        };
        segment.header.interface = descent.interface;
        self.copies.identify(&mut segment.header, traits);
        (descent.deliver)(&segment);
        None
    }
}

impl<'a> Datagram<'a> {
    pub fn of(ip: &LaxIpSlice<'a>, captured: usize, packet_cut: u32) -> Self {
        let payload = ip.payload();
        let cut = match ip {
            _ if payload.len_source != LenSource::Slice => 0,
            // Segmentation offload leaves the length at zero.
            _ if !payload.incomplete => packet_cut,
            LaxIpSlice::Ipv4(ip) => u32::from(ip.header().total_len()) - captured as u32,
            LaxIpSlice::Ipv6(ip) => u32::from(ip.header().payload_length()) + 40 - captured as u32,
        };
        let addresses = (ip.source_addr(), ip.destination_addr());
        Datagram {
            addresses,
            protocol: payload.ip_number,
            payload: payload.payload,
            cut,
        }
    }

    /// What it holds, if that is not TCP.
    pub fn inner(self) -> Layer<'a> {
        let layer = match self.protocol {
            IpNumber::UDP => tunnel::udp(self.payload),
            IpNumber::GRE => tunnel::gre(self.payload),
            IpNumber::MPLS_IN_IP => Some(Layer::Typed(link::MPLS, self.payload)),
            IpNumber::IPV4 | IpNumber::IPV6 => Some(Layer::Ip(self.payload)),
            IpNumber::ICMP | IpNumber::IPV6_ICMP => Some(Layer::Other("ICMP")),
            IpNumber::ENCAPSULATING_SECURITY_PAYLOAD => Some(Layer::Other("IPsec")),
            _ => Some(Layer::Other("other IP")),
        };
        layer.unwrap_or(CUT)
    }

    pub fn tcp(&self, stamp: Stamp) -> Option<Segment<'a>> {
        let tcp = TcpSlice::from_slice(self.payload).ok()?;
        let control = match tcp {
            _ if tcp.rst() => Control::Reset,
            _ if tcp.syn() => Control::Syn,
            _ if tcp.fin() => Control::Fin,
            _ => Control::None,
        };
        let source = Endpoint::new(self.addresses.0, tcp.source_port());
        let destination = Endpoint::new(self.addresses.1, tcp.destination_port());
        let header = Header {
            stamp,
            source,
            destination,
            flow: flow_hash(source, destination),
            seq: Seq(tcp.sequence_number()).plus((control == Control::Syn).into()),
            ack: tcp.ack().then(|| Seq(tcp.acknowledgment_number())),
            control,
            window: tcp.window_size(),
            cut: self.cut,
            clock: tcp
                .options_iterator()
                .map_while(Result::ok)
                .find_map(|option| match option {
                    TcpOptionElement::Timestamp(clock, _) => Some(clock),
                    _ => None,
                }),
            interface: 0,
            is_copy: false,
            is_translated: false,
        };
        Some(Segment {
            header,
            payload: tcp.payload(),
        })
    }
}
