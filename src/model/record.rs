//! The records that the analysis hands to filters and renderers.

use serde::{Deserialize, Serialize};

use super::{
    Acks, Code, Command, Connection, Fields, Finding, Frame, Message, Outcome, Prefetch, Protocol,
    Route, RouteHash, Side, Source, Span, Stamp, Summary, named,
};

/// One line of `--json`. docs/json.md describes each type.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    Frame(Origin<'a>, &'a Frame<'a>),
    Command(Origin<'a>, &'a Command<'a>, &'a CommandNotes<'a>),
    /// A stored message has no origin.
    Message(Option<Origin<'a>>, &'a Message<'a>, &'a MessageNotes<'a>),
    Settlement(Origin<'a>, &'a Settlement<'a>),
    /// Its origin is the caller's side of the request.
    Rpc(Origin<'a>, &'a Rpc<'a>),
    /// Its origin is the silent side, and the packet that ended the silence or the capture.
    HeartbeatGap(Origin<'a>, &'a HeartbeatGap),
    /// Written when the consumer's channel or connection ends.
    Consumer(Origin<'a>, &'a Consumer),
    Finding(Option<&'a Connection>, &'a Finding),
    /// Written after its other records. Only RPC calls, which can outlive it, may follow.
    Connection(&'a Connection),
    /// A row of statistics or topology, which is added up after the filter.
    Tally(TallyType, &'a dyn Fields),
    Summary(&'a Summary),
}

named! {
    /// What a row of statistics or topology describes. Its name is the `type` of its JSON.
    TallyType {
        Stat = "stat",
        Exchange = "exchange",
        Queue = "queue",
        Binding = "binding",
    }
}

impl<'a> Record<'a> {
    /// Returns the `type` of its JSON.
    pub fn type_name(&self) -> &'static str {
        match self {
            Record::Frame(..) => "frame",
            Record::Command(..) => "command",
            Record::Message(..) => "message",
            Record::Settlement(..) => "settlement",
            Record::Rpc(..) => "rpc",
            Record::HeartbeatGap(..) => "heartbeat_gap",
            Record::Consumer(..) => "consumer",
            Record::Finding(..) => "finding",
            Record::Connection(_) => "connection",
            Record::Tally(tally, _) => tally.name(),
            Record::Summary(_) => "summary",
        }
    }

    /// Returns `None` for a record that is not about one packet of one connection.
    pub fn origin(&self) -> Option<Origin<'a>> {
        match *self {
            Record::Frame(origin, _)
            | Record::Command(origin, ..)
            | Record::Settlement(origin, _)
            | Record::Rpc(origin, _)
            | Record::HeartbeatGap(origin, _)
            | Record::Consumer(origin, _) => Some(origin),
            Record::Message(origin, ..) => origin,
            Record::Finding(..)
            | Record::Connection(_)
            | Record::Tally(..)
            | Record::Summary(_) => None,
        }
    }

    pub fn connection(&self) -> Option<&'a Connection> {
        match *self {
            Record::Finding(connection, _) => connection,
            Record::Connection(connection) => Some(connection),
            _ => self.origin().map(|origin| origin.connection),
        }
    }

    pub fn channel(&self) -> Option<u16> {
        match self {
            Record::Finding(_, finding) => finding.channel,
            _ => self.origin()?.channel,
        }
    }
}

/// Where and when a record arose.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub connection: &'a Connection,
    pub from: Side,
    pub channel: Option<u16>,
    pub stamp: Stamp,
}

/// What the analysis adds to a command.
#[derive(Default)]
pub struct CommandNotes<'a> {
    /// The request that it answers.
    pub request: Option<Request>,
    /// The messages that it settles. Each also follows as a record.
    pub settled: &'a [Settlement<'a>],
    /// The state of the prefetch window after the command.
    pub window: Option<Window>,
    /// A finding that points at it, and a few words on why.
    pub alarm: Option<(Code, &'a str)>,
}

/// A command that expects a reply.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub method: &'static str,
    pub stamp: Stamp,
}

/// How many deliveries are unsettled, and how many may be. It is given only where the capture shows
/// them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub unacked: u32,
    pub prefetch: Prefetch,
}

/// Messages are numbered from 1 in the order of the output, before any filter.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct MessageId(pub u64);

/// What the analysis adds to a message.
pub struct MessageNotes<'a> {
    pub id: MessageId,
    pub protocol: &'static Protocol,
    /// The hash of the route that the message names.
    pub route: RouteHash,
    /// The queue that a delivery was taken from. If its subscription was not captured, this is the
    /// queue that its address or the default exchange names.
    pub queue: Option<&'a [u8]>,
    /// What its consumer reads from, if that was captured. It can span several queues.
    pub subscription: Option<&'a [u8]>,
    /// The publish that a delivery or a return goes back to.
    pub published: Option<Published>,
    /// Whether a settlement is to be expected.
    pub acks: Acks,
    /// The state of the prefetch window after the delivery.
    pub window: Option<Window>,
}

/// The publish that a message goes back to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Published {
    pub id: MessageId,
    pub stamp: Stamp,
    pub matched_by: MatchedBy,
    /// The broker kept it for a consumer that subscribed later, so the time since is no latency.
    pub was_retained: bool,
}

named! {
    /// How a delivery was matched with its publish.
    MatchedBy {
        MessageId = "message_id",
        Content = "content",
    }
}

/// The acknowledgement, rejection or confirm of one message.
#[derive(Clone, Copy)]
pub struct Settlement<'a> {
    pub message: MessageId,
    /// When the message was complete.
    pub sent: Stamp,
    pub tag: u64,
    pub outcome: Outcome,
    pub requeue: Option<bool>,
    pub queue: Option<&'a [u8]>,
    pub consumer: Option<&'a [u8]>,
    /// How it was paired with its message. That is inferred for a confirm whose numbering began
    /// before the capture.
    pub pairing: Source,
}

/// A message that asked for a reply, and the reply if one was seen.
pub struct Rpc<'a> {
    pub request: (MessageId, Stamp),
    pub reply: Option<(MessageId, Stamp)>,
    /// It is set if `reply` is.
    pub paired_by: Option<PairedBy>,
    pub correlation_id: Option<&'a [u8]>,
    /// Where the request went.
    pub route: Route<'a>,
    pub reply_to: &'a [u8],
}

impl Rpc<'_> {
    /// Returns the request, and the reply if there is one.
    pub fn messages(&self) -> impl Iterator<Item = MessageId> + Clone + use<> {
        [self.request]
            .into_iter()
            .chain(self.reply)
            .map(|(id, _)| id)
    }
}

named! {
    /// How a reply was paired with its call.
    PairedBy {
        CorrelationId = "correlation_id",
        /// The reply names no call, and is taken to answer the oldest.
        Order = "order",
    }
}

/// A time in which one side sent nothing for well over its timeout.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HeartbeatGap {
    /// The side's last sign of life.
    pub since: Stamp,
    pub length: Span,
    pub timeout: Span,
    /// Whether its host still acknowledged data. That is unknown if it was sent none.
    pub tcp_alive: Option<bool>,
    pub ended_by: SilenceEnd,
}

named! {
    /// What ended a heartbeat gap.
    SilenceEnd {
        Traffic = "traffic",
        Fin = "fin",
        Reset = "reset",
        CaptureEnd = "capture-end",
        /// The gap has not ended. A live capture or a pipe announces it early.
        Ongoing = "ongoing",
    }
}

/// One consumer's settings and totals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Consumer {
    pub tag: Box<[u8]>,
    pub queue: Option<Box<[u8]>>,
    pub acks: Acks,
    pub prefetch: Prefetch,
    pub deliveries: u64,
    pub acked: u64,
    /// The most deliveries that it held at once.
    pub max_unacked: u32,
    /// The time spent in prefetch stalls.
    pub stalled: Span,
    pub sources: ConsumerSources,
}

/// Where a consumer's settings came from. A setting that is unknown has no source.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ConsumerSources {
    pub queue: Option<Source>,
    pub acks: Option<Source>,
    pub prefetch: Option<Source>,
}
