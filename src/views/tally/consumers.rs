//! Counts what each consumer takes, and from which queue.

use std::collections::BTreeMap;

use super::{Activity, Busiest, Counts, Name, Ranked, capped, capped_copy, vhost_of};
use crate::model::{
    Acks, Command, Consumer, ConsumerIdentity, ConsumerSources, Effect, Kind, Message,
    MessageNotes, Origin, Outcome, Prefetch, Record, Settlement, Source, Span, Terms,
};
use crate::views::ChannelLabel;

/// One consumer's figures. They are counted from the selected deliveries, so they cover less than
/// a [`Consumer`] record does, and are known sooner.
pub struct ConsumerStats {
    pub client: ChannelLabel,
    pub terms: &'static Terms,
    pub vhost: Option<Name>,
    pub tag: Option<Name>,
    /// It asks for each message, as with `basic.get`, and has no subscription.
    pub polls: bool,
    pub queue: Option<Name>,
    acks: Acks,
    prefetch: Prefetch,
    sources: ConsumerSources,
    pub counts: Counts,
    /// The longest time from a delivery to its ack.
    pub slowest_ack: Option<Span>,
    /// The most deliveries that were unacked at once. It is known once the consumer has ended.
    pub max_unacked: Option<u32>,
    /// The time spent in prefetch stalls. It is known once the consumer has ended.
    pub stalled: Span,
}

/// What limits the deliveries that a consumer may hold without acking them.
#[derive(Clone, Copy)]
pub enum FlowControl {
    /// It sends no acks, so no prefetch limit applies. Its protocol has this name for that.
    AutoAck(&'static str),
    Prefetch(u64),
    Unlimited,
    Unknown,
}

impl ConsumerStats {
    pub fn is_queue_inferred(&self) -> bool {
        self.sources.queue == Some(Source::Inferred)
    }

    pub fn is_flow_control_inferred(&self) -> bool {
        let source = match self.flow_control() {
            FlowControl::AutoAck(_) => self.sources.acks,
            FlowControl::Prefetch(_) | FlowControl::Unlimited => self.sources.prefetch,
            FlowControl::Unknown => None,
        };
        source == Some(Source::Inferred) && !self.polls
    }

    /// Returns whether the consumer's name, its queue or its flow control was inferred.
    pub fn has_inferred(&self) -> bool {
        self.client.is_name_inferred || self.is_queue_inferred() || self.is_flow_control_inferred()
    }

    pub fn flow_control(&self) -> FlowControl {
        match (self.acks, self.prefetch) {
            (Acks::Automatic, _) => self
                .terms
                .auto_ack
                .map_or(FlowControl::Unknown, FlowControl::AutoAck),
            (_, Prefetch::Limit(limit)) => FlowControl::Prefetch(limit.into()),
            (_, Prefetch::Unlimited) => FlowControl::Unlimited,
            (_, Prefetch::Unknown) => FlowControl::Unknown,
        }
    }
}

/// The key is a vhost and a queue, each empty if it is unknown. The busiest consumers come first.
pub type ConsumersByQueue<'a> = BTreeMap<(&'a [u8], &'a [u8]), Vec<&'a Ranked<ConsumerStats>>>;

/// The busiest consumers.
#[derive(Default)]
pub struct Consumers {
    busiest: Busiest<ConsumerStats>,
}

impl Consumers {
    /// Counts a record, and returns the consumer that it is about, if any.
    pub fn add(&mut self, record: &Record<'_>) -> Option<&ConsumerStats> {
        let consumer = match *record {
            Record::Command(origin, command, _) => self.add_subscription(&origin, command)?,
            Record::Message(Some(origin), message, notes)
                if matches!(message.kind, Kind::Deliver | Kind::Get) =>
            {
                self.add_delivery(&origin, message, notes)
            }
            Record::Settlement(origin, settlement)
                if matches!(Activity::of(record), [Activity::Acked | Activity::Rejected]) =>
            {
                self.add_settlement(&origin, settlement)
            }
            Record::Consumer(origin, ended) => self.add_ended(&origin, ended),
            _ => return None,
        };
        consumer.counts.add(record);
        Some(consumer)
    }

    /// Returns `None` if the command starts no subscription.
    fn add_subscription(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
    ) -> Option<&mut ConsumerStats> {
        for effect in command.effects {
            if let Effect::Subscribed {
                consumer: tag,
                queue,
                acks,
                prefetch,
                ..
            } = *effect
            {
                let consumer = self.count(origin, Some(tag), queue, 0);
                consumer.polls = false;
                consumer.acks = acks;
                consumer.prefetch = prefetch;
                consumer.sources.acks = Some(Source::Wire);
                return Some(consumer);
            }
        }
        None
    }

    fn add_delivery(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) -> &mut ConsumerStats {
        let queue = notes.subscription.or(notes.queue);
        // One subscription can span several queues, so only a consumer without a tag is identified
        // by the queue of each message.
        let identifying_queue = if message.consumer.is_some() {
            notes.subscription
        } else {
            queue
        };
        let consumer = self.count(origin, message.consumer, identifying_queue, 1);
        if consumer.queue.is_none() {
            consumer.queue = queue.map(capped_copy);
        }
        consumer.acks = notes.acks;
        consumer.polls |= message.kind == Kind::Get;
        consumer
    }

    fn add_settlement(
        &mut self,
        origin: &Origin<'_>,
        settlement: &Settlement<'_>,
    ) -> &mut ConsumerStats {
        let consumer = self.count(origin, settlement.consumer, settlement.queue, 0);
        if settlement.outcome == Outcome::Ack {
            let wait = origin.stamp.since(settlement.sent);
            consumer.slowest_ack = consumer.slowest_ack.max(Some(wait));
        }
        consumer
    }

    /// Adds what the analysis knows about a consumer that has ended.
    fn add_ended(&mut self, origin: &Origin<'_>, ended: &Consumer) -> &mut ConsumerStats {
        let consumer = self.count(origin, Some(&ended.tag), ended.queue.as_deref(), 0);
        consumer.acks = ended.acks;
        consumer.prefetch = ended.prefetch;
        consumer.sources = ended.sources;
        if consumer.queue.is_none() {
            consumer.queue = ended.queue.as_deref().map(capped_copy);
        }
        if ended.acks == Acks::Manual {
            consumer.max_unacked = consumer.max_unacked.max(Some(ended.max_unacked));
        }
        consumer.stalled += ended.stalled;
        consumer
    }

    /// Finds or creates a consumer, and adds `messages` to the number by which it is ranked.
    fn count(
        &mut self,
        origin: &Origin<'_>,
        tag: Option<&[u8]>,
        queue: Option<&[u8]>,
        messages: u64,
    ) -> &mut ConsumerStats {
        // Protocols differ in what tells the consumers of one connection apart.
        let (identifying_channel, identifying_queue) =
            match (origin.connection.opening.protocol.consumer_identity, tag) {
                (ConsumerIdentity::TagAndQueue, _) => (None, queue),
                (ConsumerIdentity::Tag, Some(_)) => (None, None),
                // The queue of a consumer that began before the capture can become known at any
                // time.
                (_, Some(_)) if origin.connection.opening.mid_stream => (origin.channel, None),
                _ => (origin.channel, queue),
            };
        let identity = (
            origin.connection.number,
            identifying_channel,
            tag.map(capped),
            identifying_queue.map(capped),
        );
        let consumer = self.busiest.count(identity, messages, || ConsumerStats {
            client: ChannelLabel::of(origin),
            terms: origin.connection.opening.protocol.terms,
            vhost: vhost_of(Some(origin)).map(capped_copy),
            tag: tag.map(capped_copy),
            polls: false,
            queue: queue.map(capped_copy),
            acks: Acks::Unknown,
            prefetch: Prefetch::Unknown,
            // Mid-stream, the ack mode counts as inferred until a subscription or the consumer's
            // own record gives its source.
            sources: ConsumerSources {
                acks: origin
                    .connection
                    .opening
                    .mid_stream
                    .then_some(Source::Inferred),
                ..ConsumerSources::default()
            },
            counts: Counts::default(),
            slowest_ack: None,
            max_unacked: None,
            stalled: Span::ZERO,
        });
        consumer.client.update(origin.connection);
        consumer
    }

    /// Returns all consumers, the busiest first.
    pub fn ranking(&self) -> Vec<&Ranked<ConsumerStats>> {
        self.busiest.ranking(|consumer| &consumer.client)
    }

    /// Returns the terms that fit all consumers.
    pub fn terms(&self) -> &'static Terms {
        Terms::shared_by(self.ranking().iter().map(|ranked| ranked.item.terms))
    }

    pub fn by_queue(&self) -> ConsumersByQueue<'_> {
        let mut queues = ConsumersByQueue::new();
        for ranked in self.ranking() {
            let vhost = ranked.item.vhost.as_deref().unwrap_or_default();
            let queue = ranked.item.queue.as_deref().unwrap_or_default();
            queues.entry((vhost, queue)).or_default().push(ranked);
        }
        queues
    }

    /// Returns the most messages that an evicted consumer can have had, if any was evicted.
    pub fn evicted_at_most(&self) -> Option<u64> {
        self.busiest.evicted_at_most()
    }
}
