//! Who takes messages, and from which queue.

use std::collections::BTreeMap;

use super::top::{Ranked, Top};
use super::{Activity, Counts, Name, kept, own, vhost_of};
use crate::model::*;

/// Counted from the selected deliveries, so it is narrower, and known sooner, than a [`Consumer`] record.
pub struct ConsumerStats {
    pub client: Client,
    pub vhost: Option<Name>,
    pub tag: Option<Name>,
    pub mode: ConsumeMode,
    pub queue: Option<Name>,
    pub acks: Acks,
    pub prefetch: Prefetch,
    pub counts: Counts,
    pub slowest_ack: Option<Span>,
    /// These two are known once it has ended.
    pub max_unacked: Option<u32>,
    pub stalled: Span,
}

/// How a consumer comes by its messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConsumeMode {
    Subscribed,
    Polls,
    Unknown,
}

/// One channel of one connection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Client {
    pub conn: u64,
    pub channel: Option<u16>,
    pub name: Option<Name>,
}

impl Client {
    pub fn of(origin: &Origin<'_>) -> Client {
        let name = origin.connection.name().map(|name| own(name.as_bytes()));
        Client {
            conn: origin.connection.number,
            channel: origin.channel,
            name,
        }
    }
}

/// By vhost and queue, each empty if unknown. The busiest come first.
pub type ByQueue<'a> = BTreeMap<(&'a [u8], &'a [u8]), Vec<&'a Ranked<ConsumerStats>>>;

#[derive(Default)]
pub struct Consumers(Top<ConsumerStats>);

impl Consumers {
    /// Returns the consumer that the record is about, if any.
    pub fn add(&mut self, record: &Record<'_>) -> Option<&ConsumerStats> {
        let consumer_stats = match *record {
            Record::Command(origin, command, _) => {
                let (tag, queue, acks, prefetch) =
                    command.effects.iter().find_map(|effect| match *effect {
                        Effect::Subscribed {
                            consumer,
                            queue,
                            acks,
                            prefetch,
                            ..
                        } => Some((consumer, queue, acks, prefetch)),
                        _ => None,
                    })?;
                let consumer_stats = self.consumer_stats(&origin, Some(tag), queue, 0);
                (
                    consumer_stats.mode,
                    consumer_stats.acks,
                    consumer_stats.prefetch,
                ) = (ConsumeMode::Subscribed, acks, prefetch);
                consumer_stats
            }
            Record::Message(Some(origin), message, notes)
                if matches!(message.kind, Kind::Deliver | Kind::Get) =>
            {
                let queue = notes.subscription.or(notes.queue);
                let known_by = if message.consumer.is_some() {
                    notes.subscription
                } else {
                    queue
                };
                let consumer_stats = self.consumer_stats(&origin, message.consumer, known_by, 1);
                consumer_stats.queue = consumer_stats.queue.take().or_else(|| queue.map(own));
                consumer_stats.acks = notes.acks;
                if message.kind == Kind::Get {
                    consumer_stats.mode = ConsumeMode::Polls;
                }
                consumer_stats
            }
            Record::Settlement(origin, it)
                if matches!(Activity::of(record), [Activity::Acked | Activity::Rejected]) =>
            {
                let consumer_stats = self.consumer_stats(&origin, it.consumer, it.queue, 0);
                if it.outcome == Outcome::Ack {
                    consumer_stats.slowest_ack = consumer_stats
                        .slowest_ack
                        .max(Some(origin.stamp.since(it.sent)));
                }
                consumer_stats
            }
            Record::Consumer(origin, it) => {
                let consumer_stats =
                    self.consumer_stats(&origin, Some(&it.tag), it.queue.as_deref(), 0);
                consumer_stats.prefetch = it.prefetch;
                consumer_stats.max_unacked = consumer_stats
                    .max_unacked
                    .max((it.acks == Acks::Manual).then_some(it.max_unacked));
                consumer_stats.stalled += it.stalled;
                consumer_stats
            }
            _ => return None,
        };
        consumer_stats.counts.add(record);
        Some(consumer_stats)
    }

    fn consumer_stats(
        &mut self,
        origin: &Origin<'_>,
        tag: Option<&[u8]>,
        queue: Option<&[u8]>,
        messages: u64,
    ) -> &mut ConsumerStats {
        let (channel, named_queue) =
            match (origin.connection.opening.protocol.consumer_identity, tag) {
                (ConsumerIdentity::TagAndQueue, _) => (None, queue),
                (ConsumerIdentity::Tag, Some(_)) => (None, None),
                _ => (origin.channel, queue),
            };
        let identity = (
            origin.connection.number,
            channel,
            tag.map(kept),
            named_queue.map(kept),
        );
        self.0.count(identity, messages, || ConsumerStats {
            client: Client::of(origin),
            vhost: vhost_of(Some(origin)).map(own),
            tag: tag.map(own),
            mode: ConsumeMode::Unknown,
            queue: queue.map(own),
            acks: Acks::Unknown,
            prefetch: Prefetch::Unknown,
            counts: Counts::default(),
            slowest_ack: None,
            max_unacked: None,
            stalled: Span::ZERO,
        })
    }

    pub fn ranking(&self) -> Vec<&Ranked<ConsumerStats>> {
        self.0.ranking(|consumer_stats| &consumer_stats.client)
    }

    pub fn by_queue(&self) -> ByQueue<'_> {
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        for consumer_stats in self.ranking() {
            let [vhost, queue] = [&consumer_stats.item.vhost, &consumer_stats.item.queue]
                .map(|it| it.as_deref().unwrap_or_default());
            queues
                .entry((vhost, queue))
                .or_default()
                .push(consumer_stats);
        }
        queues
    }

    pub fn floor(&self) -> Option<u64> {
        self.0.floor()
    }
}
