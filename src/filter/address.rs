//! Addresses as people type them: a host, a host with its port, a port alone, or a network.

use std::cmp::Ordering;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

#[derive(Clone, Copy, Debug)]
pub enum Addresses {
    Socket(SocketAddr),
    /// With any port. A host is a network of one.
    Network(IpNet),
    Port(u16),
}

impl Addresses {
    pub fn parse(text: &str) -> Option<Addresses> {
        let host = text
            .trim_start_matches('[')
            .trim_end_matches(']')
            .parse::<IpAddr>();
        let network = host
            .map(|host| host.to_canonical().into())
            .or_else(|_| text.parse());
        (network.ok().map(Addresses::Network))
            .or_else(|| text.parse().ok().map(Addresses::Socket))
            .or_else(|| text.strip_prefix(':')?.parse().ok().map(Addresses::Port))
    }

    /// Whether that address is below these, among them or above them.
    pub fn place_of(self, address: SocketAddr) -> Ordering {
        match self {
            Addresses::Socket(own) => address.cmp(&own),
            Addresses::Network(network) if network.contains(&address.ip()) => Ordering::Equal,
            Addresses::Network(network) => address.ip().cmp(&network.network()),
            Addresses::Port(port) => address.port().cmp(&port),
        }
    }
}
