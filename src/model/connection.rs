//! What is known about one connection.

use std::net::SocketAddr;

use super::{Kind, Opening, Side, Sides, Span, Stamp, Strip, Table, named};

#[derive(Clone, Debug)]
pub struct Connection {
    /// 1, 2, ... in the order of recognition.
    pub number: u64,
    pub opening: Opening,
    /// Its latest packet.
    pub last: Stamp,
    pub peers: Sides<Peer>,
    pub vhost: Option<String>,
    pub user: Option<String>,
    pub frame_max: Option<u32>,
    pub ending: Option<Ending>,
    /// It is one leg of a connection through a proxy, and its messages are counted on the other.
    pub is_repeat: bool,
    pub totals: Totals,
    pub strip: Strip,
}

impl Connection {
    pub fn new(number: u64, opening: Opening) -> Self {
        Connection {
            number,
            last: opening.started,
            peers: Sides::default(),
            vhost: None,
            user: None,
            frame_max: None,
            ending: None,
            is_repeat: false,
            totals: Totals::default(),
            strip: Strip::new(opening.started.time),
            opening,
        }
    }

    /// The name that the client gave it.
    pub fn name(&self) -> Option<&str> {
        self.peers[Side::Client].name.as_deref()
    }

    pub fn address(&self, side: Side) -> SocketAddr {
        match side {
            Side::Client => self.opening.client,
            Side::Server => self.opening.server,
        }
    }

    pub fn lasted(&self) -> Span {
        self.last.since(self.opening.started)
    }

    /// The shorter of the timeouts that bind its sides, or zero if neither is bound.
    pub fn heartbeat(&self) -> Option<Span> {
        let timeouts = || self.peers.0.iter().filter_map(|peer| peer.timeout);
        timeouts()
            .filter(|&timeout| timeout > Span::ZERO)
            .min()
            .or(timeouts().next())
    }
}

/// One side of a connection.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// The connection's name, or the broker's.
    pub name: Option<String>,
    /// With its version, as in "RabbitMQ 4.2.5".
    pub product: Option<String>,
    pub properties: Option<std::rc::Rc<Table>>,
    /// The capture holds packets from it.
    pub captured: bool,
    /// How soon it must show life. Zero binds it to nothing.
    pub timeout: Option<Span>,
    /// The timeout was given by the user, not seen on the wire.
    pub timeout_assumed: bool,
    pub heartbeats: u64,
    /// The shortest and longest time between two heartbeats with nothing else between them.
    pub heartbeat_interval: Option<(Span, Span)>,
    pub longest_silence: Span,
    /// How many of its silences were a `heartbeat_gap`.
    pub heartbeat_gaps: u64,
    pub retransmissions: u64,
    /// Bytes of its stream that the capture lacks.
    pub missing: u64,
}

#[derive(Clone, Debug)]
pub struct Ending {
    pub end: End,
    pub by: Side,
    pub stamp: Stamp,
    pub reply_code: Option<i64>,
    pub reply_text: Option<String>,
    /// The goodbye carried an error.
    pub failed: bool,
}

named! {
    End {
        Closed = "closed",
        Fin = "fin",
        Reset = "reset",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub commands: u64,
    pub channels: u64,
    pub published: u64,
    /// Gets too.
    pub delivered: u64,
    pub returned: u64,
    pub stored: u64,
    /// Publishes that the broker took.
    pub confirmed: u64,
    /// Deliveries that the consumer acknowledged.
    pub acked: u64,
    /// Without those that the capture lacks.
    pub body_bytes: u64,
}

impl Totals {
    pub fn messages(&self) -> u64 {
        self.published + self.delivered + self.returned + self.stored
    }

    pub fn count(&mut self, kind: Kind, size: u64) {
        *match kind {
            Kind::Publish => &mut self.published,
            Kind::Deliver | Kind::Get => &mut self.delivered,
            Kind::Return => &mut self.returned,
            Kind::Stored => &mut self.stored,
        } += 1;
        self.body_bytes = self.body_bytes.saturating_add(size);
    }

    pub fn add(&mut self, other: &Totals) {
        self.commands += other.commands;
        self.channels += other.channels;
        self.published += other.published;
        self.delivered += other.delivered;
        self.returned += other.returned;
        self.stored += other.stored;
        self.confirmed += other.confirmed;
        self.acked += other.acked;
        self.body_bytes = self.body_bytes.saturating_add(other.body_bytes);
    }
}
