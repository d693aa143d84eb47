//! What commands do, in terms that hold for every protocol.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Fields, Reason, Side, Source, Span, Transaction, named};

/// What a command changes. The analysis knows no protocol, and works from these alone. An effect
/// has the sender and the scope of its command.
#[derive(Clone)]
pub enum Effect<'a> {
    /// The sender describes its software.
    Introduced {
        properties: &'a dyn Fields,
        product: Option<&'a [u8]>,
        version: Option<&'a [u8]>,
    },
    /// The client names the connection, or the broker names itself.
    Named(&'a [u8]),
    /// The client has sent its credentials.
    LoginOffered {
        user: Option<&'a [u8]>,
    },
    LoginAccepted,
    LoginRefused(Reason<'a>),
    /// The connection is to use the session that the broker keeps for this client id. Only one
    /// connection can, so the broker ends any other that has the same id.
    SessionClaimed {
        client_id: &'a [u8],
        lifetime: Lifetime,
    },
    /// The broker has kept the session from an earlier connection, with its subscriptions.
    SessionResumed,
    /// The broker says that it ends the connection because another has claimed its session.
    SessionTakenOver,
    VirtualHost(&'a [u8]),
    /// The peers have agreed on the size of the largest frame.
    FrameMax(u32),
    /// `side` must send something within each `timeout`. Zero means that it need not.
    HeartbeatAgreed {
        side: Side,
        timeout: Span,
    },
    /// The broker proposes this heartbeat timeout, which the client may change.
    HeartbeatOffered(Span),
    /// No heartbeat is due until this much time has passed.
    HeartbeatDeferred(Span),
    /// The broker accepted the connection.
    Established,
    /// The sender closes the connection, or answers the other side's close.
    Goodbye(Option<Reason<'a>>),
    /// The sender reports an error that answers no request. The connection may go on.
    ErrorReported(Reason<'a>),
    /// The broker has stopped reading from the client, because it is short of memory or disk.
    Blocked {
        reason: &'a [u8],
    },
    Unblocked,
    /// The broker's flow control allows the client to publish nothing more here.
    PublishingHeld(Hold<'a>),
    /// The client may publish here again, or has closed what was held.
    PublishingResumed(Hold<'a>),

    ChannelOpened,
    ChannelClosed(Option<Reason<'a>>),
    /// A request or a link was refused, and the channel lives on.
    Refused(Reason<'a>),

    /// The client has limited the unsettled deliveries of all the scope's consumers together.
    SharedPrefetch(Prefetch),
    Subscribed {
        consumer: &'a [u8],
        queue: Option<&'a [u8]>,
        sharing: Sharing,
        acks: Acks,
        prefetch: Prefetch,
    },
    /// No message waits for this consumer. It gets copies of what is published from now on, and
    /// perhaps of what the broker has retained.
    StartsEmpty {
        consumer: &'a [u8],
    },
    /// The consumer is sent all that its source has kept, the oldest first.
    StartsAtOldest {
        consumer: &'a [u8],
    },
    /// The consumer may or may not be sent what was published before now. Unless an effect says
    /// otherwise, that also holds for each one that gets copies or reads a stream.
    StartsAnywhere {
        consumer: &'a [u8],
    },
    /// The consumer has ended. If the broker sends this, it has cancelled the consumer.
    Unsubscribed {
        consumer: &'a [u8],
        outstanding: Outstanding,
    },
    /// The consumer may now be sent this many more messages.
    Credit {
        consumer: &'a [u8],
        credit: u32,
    },
    /// The capture does not show the consumer's credit, so any `credit` is an estimate. If
    /// deliveries stop after that many more messages, the credit has probably run out.
    InferredCredit {
        consumer: &'a [u8],
        credit: Option<u32>,
    },
    /// The consumer's prefetch has been changed.
    Resized {
        consumer: &'a [u8],
        prefetch: Prefetch,
    },
    /// This many more of the consumer's deliveries stay unsettled, but no longer count against its
    /// prefetch.
    Exempted {
        consumer: &'a [u8],
        by: u32,
    },
    /// The client asked for a message, and there was none.
    EmptyGet {
        queue: Option<&'a [u8]>,
    },
    /// From the client, this settles deliveries. From the broker, it settles publishes.
    Settled(Settle<'a>),
    /// No settlement of these messages is to be waited for any longer, although this command is not
    /// their receiver's ack or rejection. With a `refusal`, their sender has overruled the outcome
    /// that the receiver proposed.
    Concluded {
        tags: RangeInclusive<u64>,
        receiver: Side,
        refusal: Option<Reason<'a>>,
    },
    /// The consumer has failed on these deliveries, and its library hands them to it again without
    /// the broker.
    Retried {
        tags: RangeInclusive<u64>,
    },
    /// Every outstanding delivery goes back to its queue.
    Recovered,
    /// The client asks for a commit, which the broker is yet to answer.
    Committing(Transaction),
    Committed(Transaction),
    RolledBack(Transaction),
    /// The message that follows could not be routed.
    Returned(Reason<'a>),

    /// An exchange, a queue or a binding has been declared or removed.
    Topology(Change<'a>),
}

/// How long a broker keeps a client's session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    OneConnection,
    /// The client's next connection is sent again what this one has left unsettled.
    Persistent,
}

/// Stands for the consumer of a delivery that names none, if the capture lacks the subscription
/// that it matches. It may stand for several, so it has no one queue.
pub const UNKNOWN_SUBSCRIPTION: &[u8] = b"(unknown subscription)";

/// The part of a scope that flow control keeps from publishing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold<'a> {
    /// A sending link has no credit. `address` is where it sends to.
    Link {
        handle: u32,
        address: Option<&'a [u8]>,
    },
    /// The whole scope is held: the broker's window for an AMQP 1.0 session is zero, or it has
    /// stopped a 0-9-1 channel with `channel.flow`.
    Session,
}

/// How a consumer acknowledges its deliveries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Acks {
    /// Each delivery waits to be settled.
    Manual,
    /// Deliveries are settled when enough have come, so a few may wait for any length of time.
    Batched,
    /// A delivery is settled as soon as the broker sends it.
    Automatic,
    #[default]
    Unknown,
}

/// How many unsettled deliveries a consumer may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Prefetch {
    Limit(u32),
    Unlimited,
    /// The limit was not captured, or the protocol counts credit instead.
    #[default]
    Unknown,
}

/// How a source hands its messages to its consumers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sharing {
    /// Each message goes to one of them.
    #[default]
    Queue,
    /// Each of them gets a copy, as from a topic.
    Copies,
    /// Each of them reads all of it. An ack only gives credit, and nothing is delivered again.
    Stream,
}

/// What becomes of a departed consumer's unsettled deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outstanding {
    /// The deliveries can still be settled.
    Kept,
    Requeued,
}

/// An acknowledgement, a rejection or a confirm of a range of messages.
#[derive(Clone)]
pub struct Settle<'a> {
    pub tags: RangeInclusive<u64>,
    pub outcome: Outcome,
    /// Whether the messages go back to their queue, if the command says.
    pub requeue: Option<bool>,
    /// If set, only this consumer's deliveries are meant.
    pub consumer: Option<&'a [u8]>,
    pub takes_effect: TakesEffect,
    pub strictness: Strictness,
    /// Why a publish was not taken.
    pub reason: Option<Reason<'a>>,
    /// Whether the wire gives `tags`, or the decoder has inferred them.
    pub pairing: Source,
}

impl Settle<'_> {
    pub fn new(tags: RangeInclusive<u64>, outcome: Outcome) -> Self {
        Self {
            tags,
            outcome,
            requeue: None,
            consumer: None,
            takes_effect: TakesEffect::AtOnce,
            strictness: Strictness::Lenient,
            reason: None,
            pairing: Source::Wire,
        }
    }
}

/// When a settlement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TakesEffect {
    AtOnce,
    AtCommit(Transaction),
    /// It is a proposal, which the broker can still refuse.
    WhenConcluded,
}

impl TakesEffect {
    pub fn within(transaction: Option<Transaction>) -> Self {
        transaction.map_or(TakesEffect::AtOnce, TakesEffect::AtCommit)
    }
}

/// What a broker does when a tag is settled that is not outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// The last tag must be outstanding, or the broker closes the channel.
    Strict,
    /// The broker ignores such a tag.
    Lenient,
}

named! {
    /// How a message was settled. A consumer gives the first five, and a broker the rest.
    Outcome {
        Ack = "ack",
        Nack = "nack",
        Reject = "reject",
        Release = "release",
        Modify = "modify",
        Confirm = "confirm",
        /// The broker did not take the message.
        ConfirmNack = "confirm-nack",
        /// The broker had no queue to put the message in.
        ConfirmUnroutable = "confirm-nack",
    }
}

/// A change to exchanges, queues or bindings that the broker accepted, or was not asked to answer.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// `settings` is left out by a passive declaration, which says only that the name exists.
    Exchange {
        name: &'a [u8],
        settings: Option<&'a dyn Fields>,
    },
    /// `ready` is the number of messages in the queue, if the broker's answer gives it.
    Queue {
        name: &'a [u8],
        settings: Option<&'a dyn Fields>,
        ready: Option<u32>,
    },
    Bound(Binding<'a>),
    Unbound(Binding<'a>),
    Deleted(Entity, &'a [u8]),
}

/// A binding from an exchange to a queue, or to another exchange.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub source: &'a [u8],
    pub destination: (Entity, &'a [u8]),
    pub routing_key: &'a [u8],
    pub arguments: &'a dyn Fields,
}

named! {
    Entity {
        Exchange = "exchange",
        Queue = "queue",
    }
}
