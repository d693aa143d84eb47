//! What the rest of the analysis reports to the findings.
//!
//! An observation states what happened. It does not say whether that is a problem, and it holds no
//! sentence. It is plain data, so the findings need not know how the state is kept.

mod brokers;
mod ending;
mod flow;
mod path;

pub use brokers::*;
pub use ending::*;
pub use flow::*;
pub use path::*;

use std::net::SocketAddr;
use std::rc::Rc;

use crate::model::{
    Command, Connection, Death, Fault, HeartbeatGap, Hold, Message, MessageId, Outcome, Published,
    Reason, Request, Route, Settle, Side, Span, Stamp,
};

/// Something that happened on one connection.
pub enum Observation<'a> {
    /// A command or a heartbeat was decoded.
    FrameRead,
    /// Some bytes could not be decoded, or were lost.
    Unread,
    /// TCP or a decoder has found something wrong with the bytes, or a limit was reached.
    Fault(At, Fault),

    /// A side has refused something, or reported an error.
    Refusal(Refusal<'a>),
    /// The broker has sent a command that shows it to be serving the connection.
    BrokerAtWork,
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
    Path(PathObservation),
    /// The side's TCP receive window was zero.
    ZeroWindow(Side, Period),
    /// The broker has stopped reading from this publisher.
    Blocked {
        reason: &'a [u8],
        stamp: Stamp,
    },
    /// `since` is the connection's first packet, if the block can have begun before the capture.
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
    Waited(Waited),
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
    Idle(Idle<'a>),
    Starved(Starvation<'a>),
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

    /// Nothing more will happen on the connection, but its unsettled messages are still to come.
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
    /// A connection has been judged, as far as the capture allowed.
    Coverage {
        connection: &'a Connection,
        consumers: UnknownConsumers,
        listing: Listing,
    },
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

/// A packet, and the channel on which it did something. Stamps decide the order.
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

/// Whether a condition has ended, or still held at the last look.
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
    /// The oldest delivery that the client has not acknowledged, on what is refused.
    pub oldest_delivery: Option<Awaited<'a>>,
}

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

/// A heartbeat gap, and what is needed to explain it.
pub struct Silence {
    pub side: Side,
    pub gap: HeartbeatGap,
    pub until: Stamp,
    pub host: Host,
    /// The last thing that the side sent.
    pub last_sent: Option<LastSent>,
    /// Whether the other side has ended it by hanging up, with no goodbye.
    pub is_given_up: bool,
}

#[derive(Clone, Copy)]
pub enum LastSent {
    Command(&'static str),
    Heartbeat,
}

/// What TCP has shown of a side's host while that side was silent.
#[derive(Clone, Copy, Default)]
pub enum Host {
    #[default]
    Unknown,
    /// It acknowledged data `count` times, the last time in packet `last`.
    Acknowledging { last: Stamp, count: u32 },
    /// Its peer retransmitted `count` times, the first time in packet `first`.
    Unreachable { first: Stamp, count: u32 },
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

/// A consumer, or a channel's gets from one queue.
#[derive(Clone, Copy)]
pub struct ConsumerRef<'a> {
    /// Gets have no tag.
    pub tag: Option<&'a [u8]>,
    pub queue: Option<&'a [u8]>,
    pub channel: Option<u16>,
    /// The packet in which it subscribed, if that was captured.
    pub subscribed: Option<Stamp>,
}

/// Why a consumer can be sent nothing more.
#[derive(Clone, Copy)]
pub enum Fullness {
    /// It holds as many deliveries as this prefetch allows.
    Prefetch(u32),
    /// The same, where the prefetch comes from the broker's state.
    Listed(u32),
    /// This prefetch is full although it has sent acks, because those wait for a commit.
    Uncommitted(u32),
    /// Its link has used up the credit that it granted.
    NoCredit,
}

/// A message that waits to be settled.
#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    pub id: MessageId,
    pub tag: u64,
    pub sent: Stamp,
    /// The consumer to which it was delivered. A publish has none.
    pub consumer: Option<ConsumerRef<'a>>,
}

impl<'a> Awaited<'a> {
    pub fn queue(&self) -> Option<&'a [u8]> {
        self.consumer?.queue
    }
}

/// What has become of a message that was not settled in time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    ChannelClosed,
    /// Its channel was closed with an error.
    ChannelFailed,
    ConnectionEnded,
    StillWaiting,
    SettledLate,
}

/// Why a tag cannot be settled.
#[derive(Clone, Copy)]
pub enum BadTag {
    /// It was settled in this packet.
    Settled(Stamp),
    /// It is outstanding on another channel.
    Elsewhere {
        channel: u16,
        delivered: Stamp,
    },
    /// It went to a consumer that does not acknowledge, in this packet if that is known.
    NoAckOwed(Option<Stamp>),
    /// It was delivered, and then settled long ago or given back.
    NoLongerOutstanding,
    NeverDelivered,
}

/// The broker has not taken some publishes.
pub struct RefusedPublishes<'a> {
    pub settle: &'a Settle<'a>,
    /// How many of them the capture holds.
    pub count: usize,
    /// The first of those that the capture holds.
    pub first: Option<Awaited<'a>>,
    pub channel: Option<u16>,
    pub stamp: Stamp,
}

/// The broker has overruled the outcome that the client proposed for a delivery.
pub struct RefusedSettlement<'a> {
    pub message: Awaited<'a>,
    pub outcome: Outcome,
    /// The channel and the packet in which the client proposed it.
    pub proposed: Option<ChannelStamp>,
    pub reason: Reason<'a>,
    pub stamp: Stamp,
}

/// The request of an RPC call, and how long it has waited for its reply.
pub struct UnansweredCall<'a> {
    pub connection: &'a Rc<Connection>,
    pub from: Side,
    pub channel: Option<u16>,
    pub stamp: Stamp,
    pub correlation_id: Option<&'a [u8]>,
    /// Where the request went.
    pub route: Route<'a>,
    pub reply_to: &'a [u8],
    pub waited: Span,
}
