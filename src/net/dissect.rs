//! Strips a packet's link, tunnel and IP headers, down to its TCP segment.

use std::net::IpAddr;

use etherparse::{IpNumber, Ipv6Header, LaxIpSlice, LenSource, TcpOptionElement, TcpSlice};

use super::copies::{Copies, IpFields};
use super::fragments::Fragments;
use super::icmp::RejectedSegment;
use super::link::{self, DAMAGED, Layer};
use super::segment::{Control, Endpoint, Header, Segment, Seq, flow_hash};
use super::tunnel;
use crate::capture::{Packet, made_up};
use crate::limits::{self, Limit};
use crate::model::{Other, Stamp};

/// Finds the segments in packets. It must be given all packets in order, since it joins IP
/// fragments and recognises copies.
#[derive(Default)]
pub struct Dissector {
    fragments: Fragments,
    copies: Copies,
    /// The TCP segment that the latest packet has rejected, if that packet is an ICMP error.
    pub(super) rejected: Option<RejectedSegment>,
}

/// The payload of an IP packet, or of several fragments that have been joined.
#[derive(Clone, Copy)]
pub struct Datagram<'a> {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: IpNumber,
    pub payload: &'a [u8],
    /// How many more bytes of payload the snap length cut off.
    pub cut: u32,
}

/// The state of one packet while its layers are stripped.
struct Descent<F> {
    stamp: Stamp,
    /// How many bytes the snap length cut off the packet.
    cut: u32,
    interface: u32,
    /// How many more layers may be stripped, which bounds the work for a crafted packet.
    layers_left: usize,
    deliver: F,
}

/// The callback that takes a packet's TCP segment. It is called at most once for each packet.
trait Deliver: FnMut(&Segment<'_>) {}
impl<F: FnMut(&Segment<'_>)> Deliver for F {}

impl Dissector {
    /// Calls `deliver` with the TCP segment that the packet holds or completes. Returns what the
    /// packet is instead, if it is not TCP. For a fragment that completes nothing, it does neither.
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

    /// Returns the limit that has made it drop fragments since the last call, if any has.
    pub fn take_limit(&mut self) -> Option<&'static Limit> {
        self.fragments.limit_reached.take()
    }

    /// Strips layers until it reaches TCP. If it reaches something else, it returns the name of
    /// that.
    fn peel(
        &mut self,
        mut layer: Layer<'_>,
        descent: &mut Descent<impl Deliver>,
    ) -> Result<(), &'static str> {
        while descent.layers_left > 0 {
            descent.layers_left -= 1;
            layer = match layer {
                Layer::Ethernet(data) => link::ethernet(data).unwrap_or(DAMAGED),
                Layer::Typed(ether_type, data) => {
                    link::by_ether_type(ether_type, data).unwrap_or(DAMAGED)
                }
                Layer::Other(name) => return Err(name),
                Layer::Ip(data) => match &LaxIpSlice::from_slice(data) {
                    Err(_) => DAMAGED,
                    Ok((ip, _)) if ip.is_fragmenting_payload() => {
                        return self.defragment(ip, descent);
                    }
                    Ok((ip, _)) => {
                        let datagram = Datagram::of(ip, data.len(), descent.cut);
                        match self.enter_datagram(ip, datagram, descent) {
                            Some(inner) => inner,
                            None => return Ok(()),
                        }
                    }
                },
            };
        }
        Err("too deeply tunnelled")
    }

    /// Stores a fragment, and goes on into its datagram if that is now complete.
    fn defragment(
        &mut self,
        ip: &LaxIpSlice<'_>,
        descent: &mut Descent<impl Deliver>,
    ) -> Result<(), &'static str> {
        let Some((protocol, payload)) = self.fragments.add(ip, descent.stamp.time) else {
            return Ok(());
        };
        let datagram = Datagram {
            source: ip.source_addr(),
            destination: ip.destination_addr(),
            protocol,
            payload: &payload,
            cut: 0,
        };
        match self.enter_datagram(ip, datagram, descent) {
            Some(inner) => self.peel(inner, descent),
            None => Ok(()),
        }
    }

    /// Delivers the datagram's segment and returns `None` if it is TCP. Otherwise returns the next
    /// layer.
    #[inline(always)]
    fn enter_datagram<'a>(
        &mut self,
        ip: &LaxIpSlice<'_>,
        datagram: Datagram<'a>,
        descent: &mut Descent<impl Deliver>,
    ) -> Option<Layer<'a>> {
        if datagram.protocol != IpNumber::TCP {
            self.rejected =
                RejectedSegment::read(datagram.source, datagram.protocol, datagram.payload);
            return Some(datagram.inner());
        }
        let Some(mut segment) = datagram.tcp(descent.stamp) else {
            return Some(DAMAGED);
        };
        let payload_length = segment.length();
        let ip_fields = match ip {
            LaxIpSlice::Ipv4(ip) => IpFields {
                hop_limit: ip.header().ttl(),
                id: ip.header().identification(),
                payload_length,
            },
            LaxIpSlice::Ipv6(ip) => IpFields {
                hop_limit: ip.header().hop_limit(),
                id: 0,
                payload_length,
            },
        };
        segment.header.interface = descent.interface;
        self.copies.identify(&mut segment.header, ip_fields);
        (descent.deliver)(&segment);
        None
    }
}

impl<'a> Datagram<'a> {
    /// Returns the datagram of an IP packet that is no fragment. `captured` is how many bytes of
    /// the IP packet were captured, and `packet_cut` is how many the snap length cut off the whole
    /// packet.
    pub fn of(ip: &LaxIpSlice<'a>, captured: usize, packet_cut: u32) -> Self {
        let payload = ip.payload();
        let cut = if payload.len_source != LenSource::Slice {
            // The IP header gives the length, and that much was captured.
            0
        } else if !payload.incomplete {
            // Segmentation offload leaves the header's length at zero, so only the capture knows
            // it.
            packet_cut
        } else {
            total_length(ip) - captured as u32
        };
        Datagram {
            source: ip.source_addr(),
            destination: ip.destination_addr(),
            protocol: payload.ip_number,
            payload: payload.payload,
            cut,
        }
    }

    /// Returns the layer within a datagram that is not TCP.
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
        layer.unwrap_or(DAMAGED)
    }

    /// Reads the payload as TCP. Returns `None` if the TCP header is cut short or damaged.
    #[inline(always)]
    pub fn tcp(&self, stamp: Stamp) -> Option<Segment<'a>> {
        let tcp = TcpSlice::from_slice(self.payload).ok()?;
        let control = if tcp.rst() {
            Control::Reset
        } else if tcp.syn() {
            Control::Syn
        } else if tcp.fin() {
            Control::Fin
        } else {
            Control::None
        };
        let marked_ports = made_up::marked_ports(tcp.options());
        let [source_port, destination_port] =
            marked_ports.unwrap_or([tcp.source_port(), tcp.destination_port()]);
        let source = Endpoint::new(self.source, source_port);
        let destination = Endpoint::new(self.destination, destination_port);
        let header = Header {
            stamp,
            source,
            destination,
            flow_hash: flow_hash(source, destination),
            seq: Seq(tcp.sequence_number()).plus((control == Control::Syn).into()),
            ack: tcp.ack().then(|| Seq(tcp.acknowledgment_number())),
            control,
            window: tcp.window_size(),
            cut: self.cut,
            ts_val: ts_val(&tcp),
            interface: 0,
            is_copy: false,
            is_translated: false,
            is_made_up: marked_ports.is_some(),
        };
        Some(Segment {
            header,
            payload: tcp.payload(),
        })
    }
}

/// Returns the length of an IP packet with its header, as that header gives it.
fn total_length(ip: &LaxIpSlice<'_>) -> u32 {
    match ip {
        LaxIpSlice::Ipv4(ip) => u32::from(ip.header().total_len()),
        LaxIpSlice::Ipv6(ip) => u32::from(ip.header().payload_length()) + Ipv6Header::LEN as u32,
    }
}

/// Returns the sender's clock from the timestamp option, if the segment has one.
fn ts_val(tcp: &TcpSlice<'_>) -> Option<u32> {
    let mut options = tcp.options_iterator().map_while(Result::ok);
    options.find_map(|option| match option {
        TcpOptionElement::Timestamp(value, _echo) => Some(value),
        _ => None,
    })
}
