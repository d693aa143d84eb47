//! A TCP segment, with its endpoints and sequence numbers.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;

use foldhash::fast::RandomState;

use crate::model::Stamp;

/// `::ffff:0:0/96`, under which IPv6 embeds IPv4 addresses.
const IPV4_MAPPED_PREFIX: u128 = 0xffff << 32;

/// A sequence number. It wraps, so two can be subtracted but not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seq(pub u32);

impl Seq {
    /// Returns how far this number comes after `other`, which is negative if `other` is the later
    /// one.
    pub fn after(self, other: Seq) -> i64 {
        (self.0.wrapping_sub(other.0) as i32).into()
    }

    pub fn plus(self, count: u64) -> Seq {
        Seq(self.0.wrapping_add(count as u32))
    }
}

/// An IP address and a port. An IPv4 address is held mapped into IPv6, so that both kinds hash and
/// compare as plain numbers. Endpoints are ordered by port first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub port: u16,
    address_high: u64,
    address_low: u64,
}

impl Endpoint {
    pub fn new(address: IpAddr, port: u16) -> Self {
        let bits = match address {
            IpAddr::V4(address) => IPV4_MAPPED_PREFIX | u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        };
        Endpoint {
            port,
            address_high: (bits >> 64) as u64,
            address_low: bits as u64,
        }
    }

    /// Returns a hash that differs from run to run, so that no sender can make connections collide.
    fn digest(&self) -> u64 {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        HASHER.hash_one((self.address_high, self.address_low, self.port))
    }
}

impl From<Endpoint> for SocketAddr {
    fn from(endpoint: Endpoint) -> SocketAddr {
        let bits = u128::from(endpoint.address_high) << 64 | u128::from(endpoint.address_low);
        SocketAddr::new(Ipv6Addr::from_bits(bits).to_canonical(), endpoint.port)
    }
}

/// What a segment's headers say, and where and when it was captured.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub stamp: Stamp,
    pub source: Endpoint,
    pub destination: Endpoint,
    /// A hash of both endpoints, which is the same in either direction.
    pub flow_hash: u64,
    /// The sequence number of the payload's first byte. For a SYN, that is one more than on the
    /// wire.
    pub seq: Seq,
    /// The acknowledgement number, if the ACK flag is set.
    pub ack: Option<Seq>,
    pub control: Control,
    /// The receive window, without its scale factor.
    pub window: u16,
    /// How many bytes of payload the snap length cut off.
    pub cut: u32,
    /// The sender's own clock: the TSval of TCP's timestamp option.
    pub ts_val: Option<u32>,
    /// The interface on which it was captured. Each file has numbers of its own.
    pub interface: u32,
    /// Whether the capture has held the very same packet before.
    pub is_copy: bool,
    /// Whether it was captured under other addresses than these, because of NAT.
    pub is_translated: bool,
    /// Whether the relay has made it up, so that it shows nothing of the network.
    pub is_made_up: bool,
}

impl Header {
    /// Replaces the endpoints with those under which the connection was first seen.
    pub fn translate(&mut self, source: Endpoint, destination: Endpoint) {
        self.source = source;
        self.destination = destination;
        self.is_translated = true;
        self.flow_hash = flow_hash(source, destination);
    }
}

/// Hashes a connection's endpoints. Their order does not matter.
#[inline]
pub fn flow_hash(one: Endpoint, other: Endpoint) -> u64 {
    one.digest().wrapping_add(other.digest())
}

/// The flag with which a segment opens or closes its connection, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    None,
    Syn,
    Fin,
    Reset,
}

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    pub header: Header,
    /// The part of the payload that was captured.
    pub payload: &'a [u8],
}

impl Segment<'_> {
    /// Returns the payload's length on the wire.
    pub fn length(&self) -> u64 {
        self.payload.len() as u64 + u64::from(self.header.cut)
    }
}
