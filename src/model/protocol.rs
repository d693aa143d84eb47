//! What the analysis and the views need to know about a protocol, as data.
//!
//! Each folder in `protocol/` fills in one [`Protocol`]. Code elsewhere asks what a protocol does,
//! and never which one it is.

use serde::{Deserialize, Serialize};

use super::{Code, Trouble};

/// A protocol's names, and the rules by which the analysis and the views treat it.
#[derive(Debug)]
pub struct Protocol {
    /// The name in JSON and in filters.
    pub name: &'static str,
    /// The name in sentences and tables.
    pub title: &'static str,
    pub goodbye: GoodbyeRule,
    pub heartbeats: HeartbeatRule,
    pub routing: Routing,
    pub tags: Tags,
    pub consumer_identity: ConsumerIdentity,
    /// Says what a command's argument is for, so that a view can choose the ones worth showing.
    pub argument_role: fn(name: &[u8]) -> ArgumentRole,
    /// Arguments that views show under a shorter name, as `(name, short name)`.
    pub short_names: &'static [(&'static str, &'static str)],
    /// Advice that replaces a finding's general advice, where that does not fit the protocol.
    pub advice: &'static [Advice],
    pub terms: &'static Terms,
}

impl Protocol {
    /// Stands for whatever runs inside TLS on a broker's port, when we cannot decrypt it.
    pub const ENCRYPTED: &Protocol = &Protocol {
        name: "tls",
        title: "TLS",
        goodbye: GoodbyeRule::Unreadable,
        heartbeats: HeartbeatRule::Unreadable,
        routing: Routing::Addresses,
        tags: Tags::NumberedByUs,
        consumer_identity: ConsumerIdentity::ChannelTagAndQueue,
        argument_role: |_| ArgumentRole::Detail,
        short_names: &[],
        advice: &[],
        terms: &Terms::GENERAL,
    };

    /// Stands for a connection on a broker's port whose TCP is in trouble, and whose bytes have
    /// shown no protocol.
    pub const UNRECOGNISED: &Protocol = &Protocol {
        name: "tcp",
        title: "TCP",
        ..*Protocol::ENCRYPTED
    };

    /// Stands for a broker's protocol in WebSocket, when the upgrade fails or no message can be
    /// read.
    pub const WEBSOCKET: &Protocol = &Protocol {
        name: "websocket",
        title: "WebSocket",
        ..*Protocol::ENCRYPTED
    };

    /// Returns whether a decoder reads the connection's bytes.
    pub fn is_decoded(&self) -> bool {
        self.goodbye != GoodbyeRule::Unreadable
    }

    /// Returns whether only the client owes heartbeats, and the broker answers each.
    pub fn has_pings(&self) -> bool {
        self.heartbeats == HeartbeatRule::Negotiated(Cadence::ClientOnly)
    }

    pub fn advice_on(&self, situation: Situation) -> Option<&'static Advice> {
        self.advice
            .iter()
            .find(|advice| advice.situation == situation)
    }

    pub fn short_name(&self, argument: &[u8]) -> Option<&'static str> {
        let mut names = self.short_names.iter();
        let (_, short) = names.find(|(name, _)| name.as_bytes() == argument)?;
        Some(short)
    }
}

impl PartialEq for Protocol {
    fn eq(&self, other: &Protocol) -> bool {
        self.name == other.name
    }
}

/// What a protocol's users call the things that views and findings speak of. JSON and filters have
/// the same names for all protocols.
#[derive(Debug, PartialEq, Eq)]
pub struct Terms {
    /// What a consumer reads from.
    pub queue: &'static str,
    /// The same, as the title of a column.
    pub queue_column: &'static str,
    /// The heading of the table that ranks the queues.
    pub busiest_queues: &'static str,
    /// The topology's heading, if the protocol has only one kind of destination, such as topics.
    pub places: Option<&'static str>,
    /// The number that pairs a message with its settlement. Its plural takes an s.
    pub tag: &'static str,
    /// The label of a consumer's name. It is `None` if consumers are named after what they read.
    pub consumer_tag: Option<&'static str>,
    /// The mode of a consumer that sends no acks. It is `None` if no consumer ever sends any.
    pub auto_ack: Option<&'static str>,
    /// The limit on the deliveries that a consumer may hold.
    pub prefetch: &'static str,
    /// Why a consumer that is paced by credit can be sent nothing.
    pub out_of_credit: &'static str,
    /// The end of a channel, in words that follow "when the".
    pub channel_closed: &'static str,
}

impl Terms {
    /// AMQP's terms. They also serve a table that covers protocols with different terms.
    pub const GENERAL: Terms = Terms {
        queue: "queue",
        queue_column: "Queue",
        busiest_queues: "Busiest queues",
        places: None,
        tag: "tag",
        consumer_tag: Some("consumer_tag"),
        auto_ack: Some("auto-ack"),
        prefetch: "prefetch",
        out_of_credit: "it had no credit left, and it settled nothing",
        channel_closed: "channel closed",
    };

    /// Returns the terms that fit all of these.
    pub fn shared_by(all: impl IntoIterator<Item = &'static Terms>) -> &'static Terms {
        let shared = |one, other| if one == other { one } else { &Terms::GENERAL };
        all.into_iter().reduce(shared).unwrap_or(&Terms::GENERAL)
    }
}

/// How the peers end a connection when nothing is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoodbyeRule {
    /// The peers send a closing command, so a TCP close without one is abrupt.
    Expected,
    /// The peers may just hang up, so a FIN is an orderly end.
    Optional,
    /// We cannot read what they said before the end.
    Unreadable,
}

/// Whether the peers agree on a time within which each must show life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeartbeatRule {
    /// The peers agree on a timeout when the connection opens.
    Negotiated(Cadence),
    Never,
    /// The peers may have agreed on a timeout, but we cannot read their bytes.
    Unreadable,
}

/// How often an idle side sends a heartbeat. A timeout that was not captured is inferred from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cadence {
    /// Both sides have one timeout, in which the broker sends this many heartbeats. How many a
    /// client sends depends on its library.
    Shared { broker_beats: u8 },
    /// Each side has a timeout of its own, in which it sends this many. A broker may send as few as
    /// `fewest_broker_beats`.
    PerSide { beats: u8, fewest_broker_beats: u8 },
    /// Only the client has a timeout, in which it sends one. The broker answers each.
    ClientOnly,
}

/// How a message gets from its publisher to its consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// It is published to an exchange, and consumed from a queue.
    Exchanges,
    /// It is sent to an address and consumed from one. The address need not be a queue.
    Addresses,
}

/// Where the numbers come from that pair a message with its settlement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tags {
    OnTheWire,
    /// The decoder counts messages itself. The numbers mean nothing to a user, so views hide them.
    NumberedByUs,
}

/// What tells apart the consumers of one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerIdentity {
    ChannelTagAndQueue,
    /// The channel is of no use, because each side has its own number for it.
    TagAndQueue,
    /// A tag is never used twice, and its deliveries may each name another queue.
    Tag,
}

/// What an argument of a command is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentRole {
    /// It names what the command is about, such as a queue.
    Subject,
    /// It is a number that is worth showing even when it is zero.
    Quantity,
    /// It is a name or number that a program made up.
    Identifier,
    /// It is a part of the command's [`Reason`](super::Reason), which views show in its place.
    Reason,
    /// It only keeps the two sides in step.
    Bookkeeping,
    /// It numbers requests or transactions, so it differs even between commands that are alike.
    Counter,
    /// Brokers do not implement it, so it is worth showing only when it is not zero.
    Obsolete,
    /// It is none of the above.
    Detail,
}

/// What a finding is to say about one situation, in a protocol's own words.
#[derive(Debug)]
pub struct Advice {
    pub situation: Situation,
    /// The likely cause. If it is `None`, the finding keeps its own.
    pub cause: Option<&'static str>,
    /// What to change.
    pub remedy: &'static str,
}

impl Advice {
    pub const fn new(situation: Situation, remedy: &'static str) -> Advice {
        Advice {
            situation,
            cause: None,
            remedy,
        }
    }

    pub const fn because(self, cause: &'static str) -> Advice {
        Advice {
            cause: Some(cause),
            ..self
        }
    }
}

/// What a piece of advice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Situation {
    /// Any finding with this code that is none of the cases below.
    Finding(Code),
    /// A side has refused something other than a login, for this reason.
    Refusal(Trouble),
    /// Deliveries were `unacked` when their channel or connection ended.
    UnackedAtEnd,
    /// Publishes were `unconfirmed` when their channel or connection ended.
    UnconfirmedAtEnd,
    /// The client has a `zero-window`.
    ClientNotReading,
    /// The broker has a `zero-window`.
    BrokerNotReading,
    /// The client's process has missed its heartbeats, although its host was alive.
    ClientStalled,
    /// The broker was slow to answer one request, and went on with other work.
    BrokerBusy,
    /// The broker's side has hung up, and nothing shows why.
    DroppedByBroker,
    /// The broker's side has hung up on a silent client, whose timeout is not known.
    DroppedForSilence,
    /// The broker's process has gone away, and has said no goodbye.
    BrokerGone,
    /// The client has hung up on a broker that had been silent for less than two timeouts.
    BrokerGivenUpEarly,
    /// The client has hung up right after a publish.
    LeftAfterPublish,
    /// The capture holds no delivery of some publishes. That is no finding, and has no cause.
    Undelivered,
}
