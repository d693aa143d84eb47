//! What the connections to one broker, and the attempts to make them, show when taken together.

use std::net::{IpAddr, SocketAddr};

use crate::model::{Protocol, Rejection, Span, Stamp};

/// Attempts to connect that have all failed in the same way.
#[derive(Clone, Copy)]
pub struct Failures {
    pub how: Failure,
    pub count: u64,
    /// The host that made the first of them.
    pub client: IpAddr,
    pub has_several_clients: bool,
    pub first: Stamp,
    pub last: Stamp,
}

/// How an attempt to connect has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// A reset answered the SYN.
    Refused,
    /// An ICMP error answered the SYN. For several attempts, this is the first one's.
    Rejected(Rejection),
    /// The SYN was repeated, and never answered.
    TimedOut,
    /// TCP connected, and then the server hung up without sending anything.
    HungUp,
}

impl Failures {
    pub fn one(how: Failure, client: IpAddr, first: Stamp, last: Stamp) -> Failures {
        Failures {
            how,
            count: 1,
            client,
            has_several_clients: false,
            first,
            last,
        }
    }

    /// Adds these to the `earlier` ones, if there are any.
    pub fn add_to(self, earlier: &mut Option<Failures>) {
        let Some(total) = earlier else {
            *earlier = Some(self);
            return;
        };
        total.count += self.count;
        total.has_several_clients |= self.has_several_clients || self.client != total.client;
        total.first = total.first.min(self.first);
        total.last = total.last.max(self.last);
    }
}

/// The failed attempts to connect to one address, and what else was seen of it.
pub struct FailedAttempts {
    pub server: SocketAddr,
    pub failures: Failures,
    pub service: Service,
    /// The outage during which some of them were made.
    pub outage: Option<Outage>,
}

/// What shows that a broker runs at an address to which attempts have failed.
#[derive(Clone, Copy)]
pub enum Service {
    NotSeen,
    /// In this packet, after the first failure, it served a connection that was already open.
    OpenConnection(Stamp),
    /// In this packet, after the last failure, it served a new connection.
    NewConnection(Stamp),
    /// Its host serves a broker's clients on this other port.
    OtherPort(u16),
}

/// Connections that ended together from the broker's side. Afterwards the broker served none of the
/// other connections that had been open.
#[derive(Clone, Copy)]
pub struct Outage {
    pub server: SocketAddr,
    /// The protocol of the first of them.
    pub protocol: &'static Protocol,
    pub first_end: Stamp,
    pub last_end: Stamp,
    pub connections: u64,
    /// How many of them the broker closed with a goodbye.
    pub orderly: u64,
    /// How many of them were cut while in use.
    pub in_use: u64,
    /// How many of them were cut while idle.
    pub idle: u64,
    /// How many of them ended in bytes that went unread. Those that are in none of these four
    /// counts were cut after their clients had fallen silent.
    pub unread: u64,
    /// How many connections to the broker were open when the first of them ended.
    pub open_before: u64,
    /// The client's host of the first of them.
    pub client: IpAddr,
    pub has_several_clients: bool,
    /// The attempts to connect again that have failed.
    pub failures: Option<Failures>,
    /// The packet in which the broker first served a new connection.
    pub back: Option<Stamp>,
}

/// What happened on the other connections to a broker around the time that one of them was lost.
#[derive(Clone, Copy, Default)]
pub struct Aftermath {
    /// The outage that the loss belongs to.
    pub outage: Option<Outage>,
    /// A later packet in which the broker served a connection that had been open at the time.
    pub survivor: Option<Stamp>,
    /// How many others the same host ended at the same moment.
    pub ended_together: u64,
    /// How many others ended at other moments, after just as long an idle time.
    pub same_idle: u64,
}

/// What the broker did while a client waited for it.
#[derive(Clone, Copy)]
pub enum Meanwhile {
    /// It sent nothing for this long, on any of this many open connections.
    Silent { length: Span, connections: u64 },
    /// It went on sending, on this connection or on others.
    Active,
}
