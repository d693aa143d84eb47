//! What is known about one connection.

use serde::{Deserialize, Serialize};

use super::{
    Fact, GoodbyeRule, Opening, PackedTable, Side, Sides, Span, Stamp, Strip, Totals, named,
};

/// A connection between a client and a broker. The analysis updates it as its commands go by.
#[derive(Clone, Debug)]
pub struct Connection {
    /// Connections are numbered from 1, in the order in which they were recognised.
    pub number: u64,
    pub opening: Opening,
    /// Its latest packet.
    pub last: Stamp,
    pub peers: Sides<Peer>,
    pub vhost: Fact<String>,
    pub user: Fact<String>,
    pub frame_max: Fact<u32>,
    /// Whether the client has to say goodbye if it leaves now.
    pub client_goodbye: GoodbyeRule,
    /// How it ended, or `None` while it is open.
    pub ending: Option<Box<Ending>>,
    /// Whether this repeats another connection, because the capture shows both sides of a proxy.
    /// Its messages are then counted on the other one.
    pub is_repeat: bool,
    /// Whether one of the broker's frames seemed malformed, but may only have had a WebSocket
    /// header inside it. That can happen if the capture began mid-stream.
    pub has_doubtful_flaw: bool,
    pub totals: Totals,
    /// What each side did when, for the heartbeat chart.
    pub strip: Strip,
    /// The findings set this whenever the connection is about to be shown.
    pub heartbeat_verdict: HeartbeatVerdict,
}

impl Connection {
    pub fn new(number: u64, opening: Opening) -> Self {
        let peer_at = |address: std::net::SocketAddr| Peer {
            address_text: address.to_string(),
            ..Peer::default()
        };
        Connection {
            number,
            last: opening.started,
            peers: Sides([opening.client, opening.server].map(peer_at)),
            vhost: Fact::default(),
            user: Fact::default(),
            frame_max: Fact::default(),
            client_goodbye: opening.protocol.goodbye,
            ending: None,
            is_repeat: false,
            has_doubtful_flaw: false,
            totals: Totals::default(),
            strip: Strip::new(opening.started.time),
            heartbeat_verdict: HeartbeatVerdict::NotJudged,
            opening,
        }
    }

    /// The name that the client gave it.
    pub fn name(&self) -> Option<&str> {
        self.peers[Side::Client].name.as_deref()
    }

    /// Returns whether the broker's side has closed TCP, with no goodbye.
    pub fn has_broker_hung_up(&self) -> bool {
        self.ending
            .as_ref()
            .is_some_and(|ending| ending.by == Side::Server && ending.end != End::Closed)
    }

    /// Returns the rule that holds for the side which has ended the connection.
    pub fn goodbye_rule(&self) -> GoodbyeRule {
        match &self.ending {
            Some(ending) if ending.by == Side::Client => self.client_goodbye,
            _ => self.opening.protocol.goodbye,
        }
    }

    pub fn lasted(&self) -> Span {
        self.last.since(self.opening.started)
    }

    /// Returns the shorter of its sides' heartbeat timeouts, zero if both are off, or `None` if
    /// neither is known.
    pub fn heartbeat(&self) -> Option<Span> {
        let peers = self.peers.0.iter();
        let shortest = peers.clone().filter_map(Peer::binding_timeout).min();
        shortest.or_else(|| peers.clone().find_map(|peer| peer.timeout.value()))
    }
}

/// One side of a connection.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// Its address and port as text, which every record of the connection repeats.
    pub address_text: String,
    /// The name that the client gave the connection, or that the broker gave itself.
    pub name: Fact<String>,
    /// Its software and version, as in "RabbitMQ 4.2.5".
    pub product: Fact<String>,
    /// The table with which it introduced itself.
    pub properties: Option<PackedTable>,
    /// The capture holds packets from it.
    pub captured: bool,
    /// The time within which it must send something. Zero means that it need not.
    pub timeout: Fact<Span>,
    /// How many heartbeats it has sent.
    pub heartbeats: u64,
    /// The shortest and longest time between two heartbeats with nothing else between them.
    pub heartbeat_interval: Option<(Span, Span)>,
    /// The time between its heartbeats, once they have shown a regular one.
    pub regular_interval: Option<Span>,
    pub longest_silence: Span,
    /// How many of its silences were long enough for a `heartbeat_gap` record.
    pub heartbeat_gaps: u64,
    pub retransmissions: u64,
    /// How many bytes of its stream the capture lacks.
    pub missing: u64,
}

impl Peer {
    /// Returns its timeout, if that is known and not zero.
    pub fn binding_timeout(&self) -> Option<Span> {
        self.timeout.value().filter(|&timeout| timeout > Span::ZERO)
    }
}

/// Whether a connection's sides kept to their heartbeat timeouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeartbeatVerdict {
    /// The timeout is unknown, or a long silence may not have been that side's fault.
    NotJudged,
    Disabled,
    /// There was always enough traffic, so no heartbeat had to be sent.
    NoneDue,
    Kept,
    /// These sides had heartbeat gaps, but none was long enough for a finding.
    Late(LateSides),
    /// These sides had heartbeat gaps, and one gap is a `heartbeat-missed` finding.
    TimedOut(LateSides),
}

/// The sides of a connection that had heartbeat gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LateSides {
    One(Side),
    Both,
}

/// How a connection ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub end: End,
    /// The side that began to end it.
    pub by: Side,
    pub stamp: Stamp,
    pub reply_code: Option<i64>,
    pub reply_text: Option<String>,
    /// The goodbye carried an error.
    pub failed: bool,
}

named! {
    /// Whether a connection ended with a goodbye, or only with TCP's FIN or reset.
    End {
        /// It ended with the protocol's own goodbye.
        Closed = "closed",
        Fin = "fin",
        Reset = "reset",
    }
}
