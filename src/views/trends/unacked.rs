//! Follows how many deliveries each consumer holds, against its prefetch.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::{Selected, When, missing_bytes};
use crate::model::{
    Acks, Command, CommandNotes, Consumer, ConsumerIdentity, Effect, Kind, Message, MessageNotes,
    Origin, Prefetch, Side, Source, Span, Time, Window,
};
use crate::views::stats::{Buckets, Merge};
use crate::views::tally::{Name, capped_copy};
use crate::views::{Best, ChannelLabel};

/// This many consumers are followed at a time.
const MAX_FOLLOWED: usize = 512;
/// This many are kept for their charts.
const MAX_CHARTED: usize = 8;

/// The consumers whose unacked deliveries are worth a chart.
pub struct Unacked {
    /// The key is a hash of the consumer's identity.
    open: HashMap<u64, ConsumerTrend>,
    /// The consumers that stalled longest rank first, and then those that held most.
    best: Best<(Span, u32), ConsumerTrend>,
    /// How many selected consumers had deliveries to acknowledge, whether or not they were kept.
    pub total: u64,
}

/// How many deliveries one consumer has held, over time.
pub struct ConsumerTrend {
    pub client: ChannelLabel,
    pub queue: Option<Name>,
    pub is_queue_inferred: bool,
    pub coverage: Coverage,
    /// The most deliveries that it held at once within the time range.
    pub peak: u32,
    /// Its level when the time range began.
    pub initial: Option<Level>,
    /// When its channel or its connection was last seen, or the last count before lost bytes.
    pub until: Time,
    /// Its prefetch at the end.
    pub prefetch: Prefetch,
    pub is_prefetch_inferred: bool,
    pub(super) levels: Buckets<Option<Level>>,
    /// It is `None` while the capture lacks what is needed to count.
    unacked: Option<u32>,
    /// How many bytes of its connection were missing at the last count.
    missing_bytes: u64,
    is_selected: bool,
}

/// Which of a consumer's deliveries are counted.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    All,
    /// The capture lacks its subscription or some of its bytes, so it can hold other deliveries
    /// too.
    Captured,
}

/// A consumer's unacked deliveries during one step.
#[derive(Clone, Copy)]
pub struct Level {
    /// The most at any moment, or `None` if the count was unknown throughout.
    pub peak: Option<u32>,
    /// The count at the end of the step.
    pub last: Option<u32>,
    /// The prefetch limit at the end of the step, if the wire shows one.
    pub limit: Option<u32>,
}

impl Merge for Option<Level> {
    fn merge(self, later: Self) -> Self {
        let Some(later) = later else { return self };
        let peak = self.and_then(|level| level.peak).max(later.peak);
        Some(Level { peak, ..later })
    }
}

impl Default for Unacked {
    fn default() -> Self {
        Unacked {
            open: HashMap::default(),
            best: Best::new(MAX_CHARTED),
            total: 0,
        }
    }
}

impl Unacked {
    /// Returns the consumers that matter most. It is complete once the capture has ended.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = &ConsumerTrend> {
        self.best.iter()
    }

    pub(super) fn add_message(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        when: When,
        selected: Selected,
    ) {
        let (Kind::Deliver, Some(tag)) = (message.kind, message.consumer) else {
            return;
        };
        let key = identity(origin, tag);
        let has_room = self.open.len() < MAX_FOLLOWED;
        if notes.acks == Acks::Automatic || !(has_room || self.open.contains_key(&key)) {
            return;
        }
        let consumer = self
            .open
            .entry(key)
            .or_insert_with(|| ConsumerTrend::new(origin, notes));
        consumer.is_selected |= selected == Selected::Yes;
        consumer.unacked = consumer.unacked.map(|count| count.saturating_add(1));
        consumer.note(origin, notes.window, when);
    }

    pub(super) fn add_command(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        when: When,
    ) {
        if origin.from != Side::Client {
            return;
        }
        let mut runs = (notes.settled.chunk_by(|a, b| a.consumer == b.consumer)).peekable();
        while let Some(run) = runs.next() {
            let key = run[0].consumer.map(|tag| identity(origin, tag));
            if let Some(consumer) = key.and_then(|key| self.open.get_mut(&key)) {
                let settled = run.len() as u32;
                consumer.unacked = consumer.unacked.map(|count| count.saturating_sub(settled));
                // A command's window is that of the last delivery's consumer.
                consumer.note(origin, notes.window.filter(|_| runs.peek().is_none()), when);
            }
        }

        if command
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Recovered))
        {
            for consumer in self.open.values_mut() {
                let client = &consumer.client;
                if (client.connection, client.channel) == (origin.connection.number, origin.channel)
                {
                    consumer.unacked = Some(0);
                    consumer.note(origin, None, when);
                }
            }
        }
    }

    pub(super) fn end_consumer(
        &mut self,
        origin: &Origin<'_>,
        ended: &Consumer,
        selected: Selected,
    ) {
        let trend = self.open.remove(&identity(origin, &ended.tag));
        let is_selected = selected == Selected::Yes || trend.iter().any(|trend| trend.is_selected);
        let acknowledges = matches!(ended.acks, Acks::Manual | Acks::Batched) || ended.acked > 0;
        let shows_acks = origin.connection.peers[Side::Client].captured;
        if !is_selected || !acknowledges || !shows_acks || ended.deliveries == 0 {
            return;
        }
        self.total += 1;
        let Some(mut trend) = trend.filter(|trend| trend.peak > 0 || trend.initial.is_some())
        else {
            return;
        };
        trend.client.update(origin.connection);
        trend.queue = ended.queue.as_deref().map(capped_copy).or(trend.queue);
        if missing_bytes(origin) == trend.missing_bytes {
            trend.until = origin.stamp.time;
        } else {
            trend.coverage = Coverage::Captured;
        }
        trend.is_queue_inferred = ended.sources.queue == Some(Source::Inferred);
        trend.prefetch = ended.prefetch;
        trend.is_prefetch_inferred = ended.sources.prefetch == Some(Source::Inferred);
        self.best.offer((ended.stalled, trend.peak), || trend);
    }
}

impl ConsumerTrend {
    fn new(origin: &Origin<'_>, notes: &MessageNotes<'_>) -> Self {
        ConsumerTrend {
            client: ChannelLabel::of(origin),
            queue: notes.subscription.or(notes.queue).map(capped_copy),
            is_queue_inferred: false,
            coverage: match notes.window {
                Some(_) => Coverage::All,
                None => Coverage::Captured,
            },
            peak: 0,
            initial: None,
            until: origin.stamp.time,
            prefetch: Prefetch::Unknown,
            is_prefetch_inferred: false,
            levels: Buckets::default(),
            unacked: Some(0),
            missing_bytes: 0,
            is_selected: false,
        }
    }

    /// Records the present count. `window` is the analysis's count and prefetch, if it knows them,
    /// and overrules our own.
    fn note(&mut self, origin: &Origin<'_>, window: Option<Window>, when: When) {
        self.until = origin.stamp.time;
        self.missing_bytes = missing_bytes(origin);
        if let Some(window) = window {
            self.unacked = Some(window.unacked);
            self.prefetch = window.prefetch;
        } else if self.missing_bytes > 0 {
            self.unacked = None;
            self.coverage = Coverage::Captured;
        }

        let level = Level {
            peak: self.unacked,
            last: self.unacked,
            limit: match self.prefetch {
                Prefetch::Limit(limit) => Some(limit),
                Prefetch::Unlimited | Prefetch::Unknown => None,
            },
        };
        match when {
            When::Before => {
                self.initial = Some(level);
                self.peak = self.unacked.unwrap_or(0);
            }
            When::Within(bucket) => {
                self.levels.add(bucket, Some(level));
                self.peak = self.peak.max(self.unacked.unwrap_or(0));
            }
            When::After => {}
        }
    }
}

fn identity(origin: &Origin<'_>, tag: &[u8]) -> u64 {
    let channel = match origin.connection.opening.protocol.consumer_identity {
        ConsumerIdentity::ChannelTagAndQueue => origin.channel,
        ConsumerIdentity::TagAndQueue | ConsumerIdentity::Tag => None,
    };
    FixedState::default().hash_one((origin.connection.number, channel, tag))
}
