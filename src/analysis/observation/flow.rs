//! How messages flow from publishers through queues to consumers, and where they pile up.

use std::rc::Rc;

use super::{ConsumerRef, Period};
use crate::model::{Connection, DeadEnd, Route, Span, Stamp};

/// A consumer that has held deliveries without settling any. No command in the capture shows that
/// its prefetch window is full.
pub struct Idle<'a> {
    pub consumer: ConsumerRef<'a>,
    pub period: Period,
    /// How many deliveries it held at the least.
    pub held: u32,
    /// Its prefetch, if the broker's state gives one.
    pub listed_prefetch: Option<u32>,
    /// The longest earlier time in which it held deliveries without settling any.
    pub usual_pause: Option<Span>,
    /// Whether it has settled later deliveries than the oldest that it holds.
    pub has_skipped: bool,
    /// This is `None` if nothing shows that messages wait for the consumer.
    pub work: Option<Work>,
}

/// The evidence that messages wait for a consumer.
#[derive(Clone, Copy)]
pub enum Work {
    /// This many messages have been published to the consumer's route, and not delivered.
    Published { count: u64, last: Stamp },
    /// Until the consumer stopped, the broker answered each of its acks with a delivery at once.
    Refilled,
    /// The broker's state lists this many messages in the consumer's queue.
    Listed(u64),
    /// The consumer has been sent a full window of several deliveries, which wait in the client.
    InItsWindow,
    /// The broker goes on delivering, and the consumer holds far more than it used to.
    PilingUp,
}

/// A consumer that has often had nothing to do while its next message was on the way.
pub struct Starvation<'a> {
    pub consumer: ConsumerRef<'a>,
    pub prefetch: u32,
    /// How often it had settled all that it held, although its queue had more.
    pub waits: u64,
    /// The total length of those waits.
    pub waited: Span,
    /// The time from its first delivery to its last.
    pub period: Period,
}

/// Signs that the messages in a queue pile up.
pub struct Backlog<'a> {
    /// The connection of one of the queue's consumers.
    pub connection: &'a Rc<Connection>,
    pub channel: Option<u16>,
    pub queue: Option<&'a [u8]>,
    /// The route of its latest delivery.
    pub route: Route<'a>,
    pub publishing: Publishing,
    pub waits: Waits,
    /// Whether the broker's state lists more consumers of the queue than the capture shows.
    pub has_unseen_consumers: bool,
}

/// What the capture shows of the publishes to a route.
#[derive(Clone, Copy)]
pub enum Publishing {
    NotSeen,
    /// The publishes have stopped, or are no more than the consumers take.
    NotAhead,
    /// The route feeds several queues, so its deliveries say nothing of any one of them.
    FannedOut,
    /// The publishes have steadily outnumbered the deliveries, by these counts in this time.
    Ahead {
        published: u64,
        delivered: u64,
        within: Span,
    },
}

/// How long a queue's messages had waited when they were delivered.
#[derive(Clone, Copy)]
pub enum Waits {
    /// The wait has risen this many times, from the `first` delivery to the `last`.
    Rising { first: Wait, last: Wait, rises: u32 },
    /// None of this many deliveries is of a message that was published during the capture.
    BeforeTheCapture { deliveries: u64, period: Period },
}

/// How long the message that was delivered in a packet had waited.
#[derive(Clone, Copy)]
pub struct Wait {
    pub delivered: Stamp,
    pub length: Span,
    pub measured_from: WaitStart,
}

/// The moment from which a message's wait in its queue is measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitStart {
    /// The packet in which it was published.
    Publish,
    /// Its own timestamp, which may be in whole seconds and by another clock.
    Timestamp,
}

/// The publishes to a route for which the capture holds no delivery and no return.
pub struct Undelivered<'a> {
    /// The connection that made the first of them.
    pub connection: &'a Rc<Connection>,
    pub channel: Option<u16>,
    pub route: Route<'a>,
    pub count: u64,
    /// Whether other publishes to the route have been delivered.
    pub is_partial: bool,
    pub first: Stamp,
    pub last: Stamp,
    /// Why no queue takes them, if the broker's state shows that none does.
    pub dead_end: Option<&'a DeadEnd>,
}

/// A client has come back after losing a connection on which it consumed.
pub struct Comeback<'a> {
    /// The number of the lost connection.
    pub lost_number: u64,
    /// The packet that ended that connection.
    pub lost_at: Stamp,
    /// Whether the lost connection and the new one have the same name, and not only the same host.
    pub is_named: bool,
    /// A queue from which the client consumed on the lost connection.
    pub queue: Option<&'a [u8]>,
    /// The time for which the new connection has been open, with no consumer.
    pub period: Period,
    /// How many messages that queue held when the client declared it again, and in which packet.
    pub ready: Option<(u32, Stamp)>,
}
