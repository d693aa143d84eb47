//! Consumers, the messages that wait to be settled, and calls that wait for a reply.

use super::ChannelStamp;
use crate::model::{Connection, MessageId, Outcome, Reason, Route, Settle, Side, Span, Stamp};
use std::rc::Rc;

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
    /// It holds as many as this prefetch allows, and the prefetch comes from the broker's state.
    Listed(u32),
    /// Like `Listed`, but only the broker's state shows that messages wait for the consumer.
    OnlyListed(u32),
    /// This prefetch is full although it has sent acks, because those wait for a commit.
    Uncommitted(u32),
    /// It has used up the credit that it granted.
    NoCredit,
    /// It seems to have used up its credit, but the capture does not show how much it had.
    InferredNoCredit,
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
