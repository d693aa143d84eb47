//! The packets in which the relay passes its streams on, and the mark that they carry.
//!
//! The relay sees bytes and no packets. It makes packets up, so that the analysis and `-w` take its
//! streams the same way as a capture's. Each packet carries a TCP option, the *mark*, which tells a
//! reader of the saved file that the headers show nothing of the network.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use etherparse::{IpNumber, Ipv4Header, Ipv6Header, TcpHeader};

use crate::protocol::url;

/// The start of the mark: the kind of TCP option that is for experiments, its length, and a word
/// for whoever looks at the bytes. The true source and destination ports follow.
const MARK: &[u8; 8] = b"\xfd\x0cmadeup";
const HOP_LIMIT: u8 = 64;
/// The most payload in one packet. With the headers, it has to fit IP's length field.
pub(super) const MAX_PAYLOAD: usize = 60 * 1024;

/// What a saved file says about itself, where Wireshark shows the capture's comment.
pub const COMMENT: &str = "These packets are made up. A relay saw the bytes that they carry, with any \
    TLS removed, and the times at which it read them. The TCP and IP headers show nothing of the network.";

/// Returns the true source and destination ports, if these TCP options are the mark.
pub fn marked_ports(options: &[u8]) -> Option<[u16; 2]> {
    let (&[source, destination], []) = options.strip_prefix(MARK)?.as_chunks() else {
        return None;
    };
    Some([source, destination].map(u16::from_be_bytes))
}

/// The TCP flag that a segment has besides ACK and PSH.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flag {
    None,
    Syn,
    Fin,
    Reset,
}

/// A TCP segment that the relay has made up.
pub(super) struct Segment<'a> {
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub seq: u32,
    pub ack: Option<u32>,
    pub flag: Flag,
    pub window: u16,
    pub payload: &'a [u8],
}

impl Segment<'_> {
    /// Appends it as an IP packet. TCP's checksum is left at zero, as a capture on the sending host
    /// often has it wrong too.
    pub fn write(&self, packet: &mut Vec<u8>) {
        let tcp = self.tcp_header();
        let length = (tcp.header_len() + self.payload.len()) as u16;
        if let (IpAddr::V4(source), IpAddr::V4(destination)) =
            (self.source.ip(), self.destination.ip())
        {
            let mut ip = Ipv4Header {
                total_len: Ipv4Header::MIN_LEN_U16 + length,
                time_to_live: HOP_LIMIT,
                protocol: IpNumber::TCP,
                source: source.octets(),
                destination: destination.octets(),
                ..Ipv4Header::default()
            };
            ip.header_checksum = ip.calc_header_checksum();
            packet.extend_from_slice(&ip.to_bytes());
        } else {
            let ip = Ipv6Header {
                payload_length: length,
                next_header: IpNumber::TCP,
                hop_limit: HOP_LIMIT,
                source: as_ipv6(self.source.ip()).octets(),
                destination: as_ipv6(self.destination.ip()).octets(),
                ..Ipv6Header::default()
            };
            packet.extend_from_slice(&ip.to_bytes());
        }
        packet.extend_from_slice(&tcp.to_bytes());
        packet.extend_from_slice(self.payload);
    }

    fn tcp_header(&self) -> TcpHeader {
        let ports = [self.source.port(), self.destination.port()];
        // Wireshark takes whatever is on a TLS port for TLS, and would not decode the clear bytes.
        let [source, destination] = ports.map(url::port_without_tls);
        let mut tcp = TcpHeader::new(source, destination, self.seq, self.window);
        tcp.ack = self.ack.is_some();
        tcp.acknowledgment_number = self.ack.unwrap_or(0);
        tcp.syn = self.flag == Flag::Syn;
        tcp.fin = self.flag == Flag::Fin;
        tcp.rst = self.flag == Flag::Reset;
        tcp.psh = !self.payload.is_empty();

        let mut mark = [0; MARK.len() + 4];
        mark[..MARK.len()].copy_from_slice(MARK);
        mark[MARK.len()..].copy_from_slice(ports.map(u16::to_be_bytes).as_flattened());
        tcp.options = mark.into();
        tcp
    }
}

/// Maps an address to IPv6. A client may use IPv4 and the broker IPv6, or the reverse, but one
/// packet cannot.
fn as_ipv6(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    }
}
