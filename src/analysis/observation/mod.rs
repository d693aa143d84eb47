//! What the rest of the analysis reports to the findings.
//!
//! An observation states what happened. It does not say whether that is a problem, and it holds no
//! sentence. It is plain data, so the findings need not know how the state is kept.

mod brokers;
mod ending;
mod flow;
mod messages;
mod path;
mod silence;

pub use brokers::*;
pub use ending::*;
pub use flow::*;
pub use messages::*;
pub use path::*;
pub use silence::*;

use std::net::SocketAddr;

use crate::model::{
    Command, Connection, Death, Fault, Hold, Message, Published, Reason, Request, Route, Side,
    Span, Stamp,
};

/// Something that happened on one connection.
pub enum Observation<'a> {
    /// Some bytes could not be decoded, or were lost.
    Unread,
    /// TCP or a decoder has found something wrong with the bytes, or a limit was reached.
    Fault(At, Fault),

    /// A side has refused something, or reported an error.
    Refusal(Refusal<'a>),
    /// The broker has ended the connection because another has claimed its session.
    TakenOver(Takeover<'a>),

    /// This command has set a side's heartbeat timeout.
    HeartbeatAgreed {
        connection: &'a Connection,
        method: &'static str,
        at: At,
    },
    /// The broker has proposed this heartbeat timeout.
    HeartbeatOffered(Span, Stamp),
    /// A side was silent for long enough to make a heartbeat gap.
    Silence {
        connection: &'a Connection,
        silence: &'a Silence,
        /// The oldest delivery that the client has not acknowledged.
        unacked: Option<Awaited<'a>>,
        /// What the broker did on all of its connections during the silence.
        meanwhile: Meanwhile,
    },
    /// TCP shows trouble with what a side sends.
    Path(PathObservation),
    /// The side's TCP receive window was zero.
    ZeroWindow(Side, Period),
    /// The broker has stopped reading from this publisher.
    Blocked {
        reason: &'a [u8],
        stamp: Stamp,
    },
    /// The broker reads from this publisher again. `since` is the connection's first packet, if the
    /// block can have begun before the capture.
    Unblocked {
        stamp: Stamp,
        since: Option<Stamp>,
    },
    /// The broker's state lists the connection as blocked.
    ListedAsBlocked {
        alarms: &'a [String],
    },
    /// The broker's flow control has kept the client from publishing.
    Held {
        hold: Hold<'a>,
        channel: Option<u16>,
        period: Period,
    },
    /// The client has waited for an answer from the broker.
    Waited(Waited),
    /// The client has not answered this request, with which the broker completes a delivery.
    DeliveryUnfinished(Request, Period),
    /// The server has sent no byte since the client's first ones, in packet `greeting`.
    GreetingUnanswered {
        connection: &'a Connection,
        greeting: Stamp,
        now: Stamp,
    },

    /// A channel whose opening was captured has been closed.
    ChannelClosed {
        opened: Stamp,
        closed: Stamp,
    },
    /// The connection has many channels open.
    OpenChannels(OpenChannels),

    /// A consumer could be sent nothing, and settled nothing.
    Stall(ConsumerRef<'a>, Fullness, Period),
    /// A consumer has held deliveries without settling any, but its window is not known to be full.
    Idle(Idle<'a>),
    /// A consumer has often had to wait for its next delivery.
    Starved(Starvation<'a>),
    /// A client has reconnected, and has not consumed again.
    Comeback(Comeback<'a>),
    /// A consumer with no prefetch limit holds more deliveries than it ever has.
    UnlimitedPeak {
        consumer: ConsumerRef<'a>,
        unacked: u32,
        stamp: Stamp,
    },
    /// The broker has cancelled a consumer.
    Cancelled(ConsumerRef<'a>, Stamp),
    /// A message has been delivered from one queue this many times, and more than once.
    Redelivered {
        consumer: ConsumerRef<'a>,
        /// It is `None` if the client's library has redelivered it without the broker.
        message: Option<&'a Message<'a>>,
        deliveries: u32,
        stamp: Stamp,
    },
    /// A delivered message had been dead-lettered.
    DeadLettered(&'a Death<'a>, At),
    /// A get has found its queue empty.
    EmptyGet {
        queue: Option<&'a [u8]>,
        channel: Option<u16>,
        stamp: Stamp,
    },

    /// The broker says why it returns the message that follows.
    ReturnReason(Reason<'a>),
    /// The broker has returned a message that no queue took.
    Returned {
        message: &'a Message<'a>,
        published: Option<Published>,
        at: At,
    },
    PublishesRefused(RefusedPublishes<'a>),
    /// The client has published, without confirms, to what the broker had closed.
    PublishDiscarded {
        route: Route<'a>,
        closed: Closed,
        /// Whether the capture is too short to show that the channel has no confirms.
        may_have_confirms: bool,
        at: At,
    },

    /// A message has waited long for its settlement, or can no longer get one.
    Unsettled {
        message: Awaited<'a>,
        channel: Option<u16>,
        now: Stamp,
        fate: Fate,
    },
    /// A delivery was settled in a transaction whose commit is overdue, or can no longer come.
    Uncommitted {
        message: Awaited<'a>,
        now: Stamp,
        fate: Fate,
    },
    /// The client has settled a tag that is not outstanding.
    UnknownTag {
        command: &'a Command<'a>,
        tag: u64,
        why: BadTag,
        stamp: Stamp,
    },
    SettlementRefused(RefusedSettlement<'a>),

    /// Nothing more will happen on the connection. The observations of its unsettled messages
    /// follow this one.
    Ended(ConnectionEnd<'a>),
}

/// Something that concerns the capture as a whole, or that outlives a connection.
pub enum CaptureObservation<'a> {
    Fault(Option<Stamp>, Fault),
    /// The capture's clock has jumped by this much at this packet.
    ClockJump(Stamp, Span),
    /// A live capture had no room for this many packets.
    Dropped(u64),
    /// The connection was also captured under other addresses.
    Translated(&'a Connection, Stamp),
    /// From this packet on, the connection repeated another on the far side of a proxy.
    Proxied {
        connection: &'a Connection,
        proxy: SocketAddr,
        since: Stamp,
    },
    ConnectionEnded(&'a Connection, Stamp),
    /// An RPC call has had no reply so far, and one would have been seen.
    Unanswered(UnansweredCall<'a>),
    /// Connections have ended together. The stamp is the present time.
    Outage(Outage, Stamp),
    FailedAttempts(FailedAttempts),
    /// `Ended` says whether the queue's wait has stopped rising.
    Backlog(Backlog<'a>, Ended),
    /// The stamp is the present time.
    Undelivered(Undelivered<'a>, Stamp),
    /// A connection has been judged. The fields say what the capture could not show of it.
    Coverage {
        connection: &'a Connection,
        consumers: UnknownConsumers,
        listing: Listing,
        /// Whether it has a finding that says why messages are held up.
        explains_delays: bool,
        /// Whether some of its messages could not be inflated.
        is_partly_unreadable: bool,
        unused_tls: Option<UnusedTls>,
    },
    /// The broker has sent nothing to anyone for this long, while a message waited for its
    /// delivery.
    BrokerPaused(Span),
}

/// Where something happened, as far as that is known.
#[derive(Clone, Copy, Default)]
pub struct At {
    pub stamp: Option<Stamp>,
    pub from: Option<Side>,
    pub channel: Option<u16>,
    /// The broker, for what belongs to no connection.
    pub server: Option<SocketAddr>,
}

impl At {
    pub fn packet(stamp: Stamp) -> At {
        At {
            stamp: Some(stamp),
            ..At::default()
        }
    }

    pub fn side(from: Side, stamp: Stamp) -> At {
        At::channel(from, None, stamp)
    }

    pub fn channel(from: Side, channel: Option<u16>, stamp: Stamp) -> At {
        At {
            stamp: Some(stamp),
            from: Some(from),
            channel,
            server: None,
        }
    }
}

/// A packet, and the channel on which it did something. These are ordered by their stamps first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelStamp {
    pub stamp: Stamp,
    pub channel: Option<u16>,
}

/// The time for which some condition held.
#[derive(Clone, Copy)]
pub struct Period {
    pub since: Stamp,
    pub until: Stamp,
    pub ended: Ended,
}

impl Period {
    pub fn length(self) -> Span {
        self.until.since(self.since)
    }

    /// Returns the packet that ended the condition, if one did.
    pub fn end(self) -> Option<Stamp> {
        (self.ended == Ended::Yes).then_some(self.until)
    }
}

/// Whether a condition has ended, or still held when it was reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ended {
    Yes,
    No,
}

/// A command with which a side refuses something or reports an error.
pub struct Refusal<'a> {
    pub connection: &'a Connection,
    pub kind: RefusalKind,
    pub from: Side,
    pub stamp: Stamp,
    /// The command that carries the refusal.
    pub command: &'a Command<'a>,
    pub reason: Reason<'a>,
    /// The command that was refused.
    pub request: Option<Request>,
    pub login: Login,
    /// The oldest delivery that the client has not acknowledged, on the channel or connection that
    /// the refusal concerns.
    pub oldest_delivery: Option<Awaited<'a>>,
}

/// What a side has refused, and how.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RefusalKind {
    /// The broker refuses the client's credentials.
    Login,
    /// The side closes the connection with an error.
    Goodbye,
    /// The side reports an error that answers no request. The connection may go on.
    Report,
    /// The side closes a channel with an error, or refuses a request on it.
    Channel,
}

/// How far a connection's login has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Login {
    NotSeen,
    /// The client has sent its credentials in this packet, and has had no answer.
    Offered(Stamp),
    Accepted,
    /// The rest of the handshake is done too.
    Established,
}

/// The client has waited for the broker.
pub struct Waited {
    pub awaiting: Awaiting,
    pub channel: Option<u16>,
    pub period: Period,
    pub meanwhile: Meanwhile,
}

/// What a side is waiting for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Awaiting {
    /// The answer to its first bytes.
    Greeting,
    /// The reply to this method.
    Reply(&'static str),
    Confirm,
}

/// What the broker has closed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closed {
    Channel,
    Connection,
}

/// The channels of a connection that are open now, and whose openings were captured.
pub struct OpenChannels {
    pub count: usize,
    /// How many of them have had no consumer, and have nothing outstanding.
    pub idle: usize,
    /// The opening of the oldest of them.
    pub first: Option<ChannelStamp>,
    /// The opening of the newest of them.
    pub last: Option<ChannelStamp>,
    pub now: Stamp,
}
