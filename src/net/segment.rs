//! A TCP segment, and its sequence numbers.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;

use foldhash::fast::RandomState;

use crate::model::Stamp;

/// A sequence number. It wraps, so two can be subtracted but not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seq(pub u32);

impl Seq {
    /// Negative if `other` comes later.
    pub fn after(self, other: Seq) -> i64 {
        (self.0.wrapping_sub(other.0) as i32).into()
    }

    pub fn plus(self, count: u64) -> Seq {
        Seq(self.0.wrapping_add(count as u32))
    }
}

/// An IPv4 address is held mapped into IPv6, so that both hash and compare as plain numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub port: u16,
    pub address: [u64; 2],
}

impl Endpoint {
    pub fn new(address: IpAddr, port: u16) -> Self {
        let bits = match address {
            IpAddr::V4(address) => 0xffff << 32 | u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        };
        Endpoint {
            port,
            address: [(bits >> 64) as u64, bits as u64],
        }
    }

    /// It differs from run to run, so that no sender can make connections collide.
    pub fn digest(&self) -> u64 {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        HASHER.hash_one((self.address[0], self.address[1], self.port))
    }
}

impl From<Endpoint> for SocketAddr {
    fn from(
        Endpoint {
            port,
            address: [high, low],
        }: Endpoint,
    ) -> SocketAddr {
        SocketAddr::new(
            Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low)).to_canonical(),
            port,
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub stamp: Stamp,
    pub source: Endpoint,
    pub destination: Endpoint,
    /// A hash of both, the same in either direction.
    pub flow: u64,
    /// Of the payload's first byte, so one more than a SYN's own.
    pub seq: Seq,
    pub ack: Option<Seq>,
    pub control: Control,
    pub window: u16,
    /// Payload bytes that the snap length cut off.
    pub cut: u32,
    /// The sender's own clock, from TCP's timestamp option.
    pub clock: Option<u32>,
    /// Where it was captured. Each file has numbers of its own.
    pub interface: u32,
    /// The capture has held the very same packet before.
    pub is_copy: bool,
    /// It was captured under other addresses than these.
    pub is_translated: bool,
}

impl Header {
    pub fn translate(&mut self, source: Endpoint, destination: Endpoint) {
        (self.source, self.destination, self.is_translated) = (source, destination, true);
        self.flow = flow_hash(source, destination);
    }
}

pub fn flow_hash(one: Endpoint, other: Endpoint) -> u64 {
    one.digest().wrapping_add(other.digest())
}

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
    pub payload: &'a [u8],
}

impl Segment<'_> {
    /// The payload's length on the wire.
    pub fn length(&self) -> u64 {
        self.payload.len() as u64 + u64::from(self.header.cut)
    }
}
