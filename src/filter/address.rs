//! Addresses as people type them: a host, a host with its port, a port alone, or a network.

use std::cmp::Ordering;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

/// The set of socket addresses that a literal in a filter stands for.
#[derive(Clone, Copy, Debug)]
pub enum AddressPattern {
    Socket(SocketAddr),
    /// Any port on any host of a network. A single host is a network of one.
    Network(IpNet),
    /// This port on any host.
    Port(u16),
}

impl AddressPattern {
    pub fn parse(text: &str) -> Option<AddressPattern> {
        let without_brackets = text.trim_start_matches('[').trim_end_matches(']');
        if let Ok(host) = without_brackets.parse::<IpAddr>() {
            Some(AddressPattern::Network(host.to_canonical().into()))
        } else if let Ok(network) = text.parse() {
            Some(AddressPattern::Network(network))
        } else if let Ok(socket) = text.parse() {
            Some(AddressPattern::Socket(socket))
        } else {
            let port = text.strip_prefix(':')?.parse().ok()?;
            Some(AddressPattern::Port(port))
        }
    }

    /// Returns whether `address` is below this set, in it (`Equal`) or above it.
    pub fn order_of(self, address: SocketAddr) -> Ordering {
        match self {
            AddressPattern::Socket(socket) => address.cmp(&socket),
            AddressPattern::Network(network) if network.contains(&address.ip()) => Ordering::Equal,
            AddressPattern::Network(network) => address.ip().cmp(&network.network()),
            AddressPattern::Port(port) => address.port().cmp(&port),
        }
    }
}
