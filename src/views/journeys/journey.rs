//! One message's way from its publisher to its consumers.
//!
//! Message ids and the names of queues are cut to about [`name_room`](super::name_room) bytes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::body::{KeptBody, PREVIEW_ROOM};
use super::name_excerpt;
use crate::model::{
    Acks, Bodies, MatchedBy, Message, MessageId, MessageNotes, Node, Origin, Outcome, Record,
    Settlement, Source, Span, Stamp, Value,
};
use crate::views::ChannelLabel;
use crate::views::tally::Activity;
use crate::views::wire_excerpt::{self, RouteExcerpt};
use crate::views::{Extent, arguments};

#[derive(Clone, Serialize, Deserialize)]
pub struct Journey {
    /// Our id for the message that it starts with.
    pub id: MessageId,
    /// When that message was sent.
    pub started: Stamp,
    pub start: Start,
    /// It is `None` if the journey starts at a settlement.
    pub message: Option<MessageSummary>,
    pub steps: Vec<Step>,
    /// How its first delivery or return was matched with the publish.
    pub matched_by: Option<MatchedBy>,
    /// The publisher expects a confirm, and none has come.
    pub awaits_confirm: bool,
    /// The journey was moved out of memory before the capture ended. Any later steps of its message
    /// are in another journey, which starts as [`Start::Continued`].
    pub may_continue: bool,
}

/// Who published a journey's message, or else why the journey starts later than that.
#[derive(Clone, Serialize, Deserialize)]
pub enum Start {
    PublishedBy(ChannelLabel),
    /// The capture does not hold the publish.
    PublishNotSeen,
    /// It continues a journey that was moved out of memory, or whose start the display skipped.
    Continued,
}

/// Enough of a message to say which one it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct MessageSummary {
    /// The sender's id for it, unless that is missing or empty.
    pub message_id: Option<Box<[u8]>>,
    pub route: RouteExcerpt,
    /// The size of its body.
    pub size: u64,
    /// The start of its headers and of its body, in [`PREVIEW_ROOM`] each. They are kept only if it
    /// has no id to be known by, or if the extent is full.
    pub headers: Option<Node>,
    pub body: Option<KeptBody>,
}

/// Something that happened to the message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub stamp: Stamp,
    pub event: Event,
    /// How a delivery was settled, once it has been.
    pub settled: Option<Settled>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    Delivery {
        id: MessageId,
        queue: Option<Box<[u8]>>,
        consumer: ChannelLabel,
        dead_lettering: Option<Box<DeadLettering>>,
        redelivered: bool,
        /// Whether a settlement is to be expected.
        acks: Acks,
        /// The protocol's name for consuming without acks, or `None` if it never has acks.
        auto_ack: Option<Cow<'static, str>>,
    },
    /// The broker sent it back to its publisher.
    Return {
        /// The broker's words, cut to about [`wire_excerpt::NAME_ROOM`] bytes.
        reason: Option<Box<[u8]>>,
    },
    /// The broker answered the publish, or a consumer settled a delivery that has no step here.
    Settlement {
        outcome: Outcome,
        requeue: Option<bool>,
        /// It is `None` if the settlement names neither a consumer nor a queue, as with a confirm.
        consumer: Option<ChannelLabel>,
        /// The broker did not take the message.
        is_refusal: bool,
        /// How it was paired with this message.
        pairing: Source,
    },
}

/// The latest time that the broker dead-lettered a message before delivering it.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeadLettering {
    /// The queue that it left.
    pub queue: Box<[u8]>,
    pub reason: Box<[u8]>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settled {
    pub outcome: Outcome,
    pub requeue: Option<bool>,
    /// The time since the delivery.
    pub took: Span,
    pub packet: u64,
}

/// What can happen to a journey once it has begun.
#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    /// The message was delivered or returned, and was matched with its publish in this way.
    Arrived(Step, Option<MatchedBy>),
    /// The broker answered the publish, or a consumer settled a delivery that has no step here.
    Answered(Step),
    /// The delivery in the step with this index was settled.
    Settled { step: u32, settled: Settled },
    /// The journey is no longer among the latest, so it can get no further step.
    LeftWindow,
}

impl Journey {
    pub(super) fn new(
        id: MessageId,
        started: Stamp,
        start: Start,
        message: Option<MessageSummary>,
    ) -> Self {
        Journey {
            id,
            started,
            start,
            message,
            steps: Vec::new(),
            matched_by: None,
            awaits_confirm: false,
            may_continue: false,
        }
    }

    pub(super) fn from_publish(
        origin: &Origin<'_>,
        message: MessageSummary,
        notes: &MessageNotes<'_>,
    ) -> Self {
        let start = Start::PublishedBy(ChannelLabel::of(origin));
        Journey {
            awaits_confirm: notes.acks == Acks::Manual,
            ..Journey::new(notes.id, origin.stamp, start, Some(message))
        }
    }

    /// Begins a journey at a delivery or a return. It dates from the publish, if that is known.
    pub(super) fn from_arrival(
        origin: &Origin<'_>,
        message: MessageSummary,
        notes: &MessageNotes<'_>,
        start: Start,
    ) -> Self {
        match notes.published {
            Some(published) => Journey::new(published.id, published.stamp, start, Some(message)),
            None => Journey::new(notes.id, origin.stamp, start, Some(message)),
        }
    }

    pub(super) fn from_settlement(settlement: &Settlement<'_>, start: Start) -> Self {
        Journey::new(settlement.message, settlement.sent, start, None)
    }

    pub(super) fn apply(&mut self, change: Change) {
        match change {
            Change::Arrived(step, matched_by) => {
                self.steps.push(step);
                self.matched_by = self.matched_by.or(matched_by);
            }
            Change::Answered(step) => {
                self.steps.push(step);
                self.awaits_confirm = false;
            }
            Change::Settled { step, settled } => {
                if let Some(step) = self.steps.get_mut(step as usize) {
                    step.settled = Some(settled);
                }
            }
            Change::LeftWindow => self.may_continue = true,
        }
    }

    /// Returns our ids for the message that it starts with, and for each delivery.
    pub(super) fn messages(&self) -> impl Iterator<Item = MessageId> {
        let deliveries = self.steps.iter().filter_map(|step| match step.event {
            Event::Delivery { id, .. } => Some(id),
            _ => None,
        });
        [self.id].into_iter().chain(deliveries)
    }

    /// Returns whether a confirm, a delivery or a settlement is still to be expected.
    pub(super) fn is_unfinished(&self) -> bool {
        let is_unsettled = |step: &Step| {
            matches!(step.event, Event::Delivery { acks, .. } if acks != Acks::Automatic)
                && step.settled.is_none()
        };
        self.awaits_confirm || self.awaits_delivery() || self.steps.iter().any(is_unsettled)
    }

    /// Returns whether the message was published, and then neither delivered, returned nor refused.
    pub fn awaits_delivery(&self) -> bool {
        let is_acceptance =
            |step: &Step| matches!(step.event, Event::Settlement { is_refusal, .. } if !is_refusal);
        matches!(self.start, Start::PublishedBy(_)) && self.steps.iter().all(is_acceptance)
    }
}

impl MessageSummary {
    pub(super) fn of(message: &Message<'_>, extent: Extent, bodies: Bodies) -> Self {
        let message_id = message.message_id.filter(|id| !id.is_empty());
        let mut summary = MessageSummary {
            message_id: message_id.map(|id| name_excerpt(id, extent)),
            route: RouteExcerpt::of(message.route),
            size: message.body.size,
            headers: None,
            body: None,
        };
        if message.message_id.is_none() || extent == Extent::Full {
            summary.headers = headers_preview(message);
            if bodies == Bodies::Shown {
                summary.body = KeptBody::of(&message.body);
            }
        }
        summary
    }
}

fn headers_preview(message: &Message<'_>) -> Option<Node> {
    message.properties.get("headers", |headers| {
        let has_entries = matches!(headers, Value::Map(fields) if !arguments::is_empty(fields));
        has_entries.then(|| wire_excerpt::value(headers, PREVIEW_ROOM))
    })?
}

impl Step {
    fn new(origin: &Origin<'_>, event: Event) -> Step {
        Step {
            stamp: origin.stamp,
            event,
            settled: None,
        }
    }

    pub(super) fn of_delivery(
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        extent: Extent,
    ) -> Step {
        let dead_lettering = message.death.map(|death| DeadLettering {
            queue: name_excerpt(death.queue, extent),
            reason: name_excerpt(death.reason, extent),
        });
        let event = Event::Delivery {
            id: notes.id,
            queue: notes.queue.map(|queue| name_excerpt(queue, extent)),
            consumer: ChannelLabel::of(origin),
            dead_lettering: dead_lettering.map(Box::new),
            redelivered: message.redelivered,
            acks: notes.acks,
            auto_ack: origin
                .connection
                .opening
                .protocol
                .terms
                .auto_ack
                .map(Cow::Borrowed),
        };
        Step::new(origin, event)
    }

    pub(super) fn of_return(origin: &Origin<'_>, reason: Option<Box<[u8]>>) -> Step {
        Step::new(origin, Event::Return { reason })
    }

    pub(super) fn of_settlement(origin: &Origin<'_>, settlement: &Settlement<'_>) -> Step {
        let is_from_consumer = settlement.consumer.is_some() || settlement.queue.is_some();
        let record = Record::Settlement(*origin, settlement);
        let event = Event::Settlement {
            outcome: settlement.outcome,
            requeue: settlement.requeue,
            consumer: is_from_consumer.then(|| ChannelLabel::of(origin)),
            is_refusal: Activity::of(&record) == [Activity::Refused],
            pairing: settlement.pairing,
        };
        Step::new(origin, event)
    }
}

impl Settled {
    pub(super) fn of(origin: &Origin<'_>, settlement: &Settlement<'_>) -> Settled {
        Settled {
            outcome: settlement.outcome,
            requeue: settlement.requeue,
            took: origin.stamp.since(settlement.sent),
            packet: origin.stamp.packet,
        }
    }
}
