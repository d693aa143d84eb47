//! The series that charts draw: rates, waits, unacked deliveries and backlogs, on one time axis.
//!
//! Rates and waits are those of the selected records. A level, such as a backlog, would be wrong if
//! it missed a rise or a fall. So levels count every record, and the selection only says which
//! consumers and queues are shown.

mod backlog;
mod unacked;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::backlog::{Backlogs, QueueName, QueueTrend};
pub use self::unacked::{ConsumerTrend, Coverage, Level, Unacked};
use super::stats::{Axis, Bucket, Buckets, Latency, Merge, is_first_delivery};
use super::tally::Activity;
use crate::filter::TimeRange;
use crate::model::{Kind, Origin, Record, Sink, Span, Stamp, Time};

/// A level has at most this many points.
const MAX_BUCKETS: usize = 600;
/// Rates and waits have at most this many bars.
const MAX_BARS: i64 = 130;

pub struct Trends {
    range: Option<Arc<TimeRange>>,
    /// It is `None` until something has happened in the range.
    axis: Option<Axis>,
    /// The index is an [`Activity`].
    counts: [Buckets<u64>; Activity::ALL.len()],
    waits: BTreeMap<Latency, Buckets<Waits>>,
    pub unacked: Unacked,
    pub backlogs: Backlogs,
}

/// One value for each of some equal steps of time.
pub struct Steps<T> {
    pub start: Time,
    pub width: Span,
    pub values: Vec<T>,
}

impl<T: Copy> Steps<T> {
    /// Returns the start time and the value of each step.
    pub fn iter(&self) -> impl Iterator<Item = (Time, T)> {
        let start_of = |index: usize| self.start + Span(self.width.0.saturating_mul(index as i64));
        self.values
            .iter()
            .enumerate()
            .map(move |(index, &value)| (start_of(index), value))
    }
}

/// The waits that ended in one step.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    count: u64,
    total: Span,
    pub longest: Span,
}

impl Waits {
    pub fn mean(&self) -> Span {
        Span(self.total.0 / self.count.max(1) as i64)
    }
}

impl Merge for Waits {
    fn merge(self, later: Waits) -> Waits {
        Waits {
            count: self.count + later.count,
            total: self.total + later.total,
            longest: self.longest.max(later.longest),
        }
    }
}

/// Where an event lies, compared with the time range.
#[derive(Clone, Copy)]
enum When {
    Before,
    Within(Bucket),
    After,
}

/// Whether the filter selected a record.
#[derive(Clone, Copy, PartialEq)]
enum Selected {
    Yes,
    No,
}

impl Trends {
    pub fn new(range: Option<Arc<TimeRange>>) -> Self {
        Trends {
            range,
            axis: None,
            counts: Default::default(),
            waits: BTreeMap::new(),
            unacked: Unacked::default(),
            backlogs: Backlogs::default(),
        }
    }

    /// Returns how often something happened in each step, or `None` if it never did.
    pub fn counts(&self, activity: Activity) -> Option<Steps<u64>> {
        self.bars(&self.counts[activity as usize])
    }

    pub fn has_messages(&self) -> bool {
        self.counts.iter().any(|counts| !counts.is_empty())
    }

    /// Returns each kind of wait that was measured, by the time at which the waits ended.
    pub fn waits(&self) -> impl Iterator<Item = (Latency, Steps<Waits>)> {
        self.waits
            .iter()
            .filter_map(|(&latency, waits)| Some((latency, self.bars(waits)?)))
    }

    /// Returns a consumer's unacked deliveries. A step in which they did not change has `None`.
    pub fn levels(&self, consumer: &ConsumerTrend) -> Option<Steps<Option<Level>>> {
        let axis = self.axis?;
        Some(steps(axis, axis.bucket_width, &consumer.levels))
    }

    /// Returns the queues whose backlog the capture shows, those that changed most first.
    pub fn queues(&self) -> Vec<QueueTrend<'_>> {
        self.axis
            .map_or(Vec::new(), |axis| self.backlogs.trends(axis))
    }

    /// Merges the buckets into at most [`MAX_BARS`] steps. Returns `None` if they are empty.
    fn bars<T: Merge>(&self, buckets: &Buckets<T>) -> Option<Steps<T>> {
        let axis = self.axis.filter(|_| !buckets.is_empty())?;
        let widths = [1, 2, 5].map(|factor| Span(axis.bucket_width.0.saturating_mul(factor)));
        let fits = |width: &Span| axis.length.0 / width.0 < MAX_BARS;
        Some(steps(axis, widths.into_iter().find(fits)?, buckets))
    }

    /// Returns where a packet lies, and extends the axis to it if that is within the time range.
    fn place(&mut self, stamp: Stamp) -> When {
        let period = self.range.as_ref().and_then(|range| range.period());
        let period = period.unwrap_or_default();
        if period.since.is_some_and(|since| stamp.captured() < since) {
            When::Before
        } else if period.until.is_some_and(|until| stamp.captured() > until) {
            When::After
        } else {
            let axis = self
                .axis
                .get_or_insert_with(|| Axis::with_buckets(stamp, MAX_BUCKETS));
            When::Within(axis.extend_to(stamp.time))
        }
    }

    fn add_to_levels(&mut self, record: &Record<'_>, selected: Selected) {
        match record {
            Record::Command(origin, command, notes) => {
                let when = self.place(origin.stamp);
                self.unacked.add_command(origin, command, notes, when);
                self.backlogs.add_command(origin, command);
            }
            Record::Message(Some(origin), message, notes) => {
                let when = self.place(origin.stamp);
                self.unacked
                    .add_message(origin, message, notes, when, selected);
                self.backlogs
                    .add_message(origin, message, notes, when, selected);
            }
            Record::Consumer(origin, consumer) => {
                self.unacked.end_consumer(origin, consumer, selected);
                self.backlogs.add_consumer(origin, consumer, selected);
            }
            // The axis reaches to the end, so that the bars are as wide as the chart needs them.
            Record::Summary(summary) => {
                if let Some((_, last)) = summary.capture.period {
                    self.place(last);
                }
            }
            _ => {}
        }
    }

    fn count(&mut self, record: &Record<'_>, stamp: Stamp) {
        if let When::Within(bucket) = self.place(stamp) {
            for &activity in Activity::of(record) {
                self.counts[activity as usize].add(bucket, 1);
            }
        }
    }

    fn add_wait(&mut self, latency: Latency, wait: Span, end: Stamp) {
        if let When::Within(bucket) = self.place(end) {
            let waits = Waits {
                count: 1,
                total: wait,
                longest: wait,
            };
            self.waits.entry(latency).or_default().add(bucket, waits);
        }
    }
}

/// Returns how many bytes of a connection the capture lacks so far.
fn missing_bytes(origin: &Origin<'_>) -> u64 {
    let peers = origin.connection.peers.0.iter();
    peers.map(|peer| peer.missing).sum()
}

fn steps<T: Merge>(axis: Axis, width: Span, buckets: &Buckets<T>) -> Steps<T> {
    Steps {
        start: axis.start.time,
        width,
        values: buckets.merged_to(width),
    }
}

impl Sink for Trends {
    fn record(&mut self, record: &Record<'_>) {
        self.add_to_levels(record, Selected::Yes);
        match record {
            Record::Message(Some(origin), message, notes) => {
                self.count(record, origin.stamp);
                if let Some(publish) = notes.published.filter(|_| is_first_delivery(message))
                    && !publish.was_retained
                {
                    self.add_wait(
                        Latency::Delivery,
                        origin.stamp.since(publish.stamp),
                        origin.stamp,
                    );
                }
                if let (Kind::Deliver | Kind::Get, Some(created)) = (message.kind, message.created)
                    && created <= origin.stamp.captured()
                {
                    let age = origin.stamp.captured().since(created);
                    self.add_wait(Latency::Age, age, origin.stamp);
                }
            }
            Record::Settlement(origin, settlement) => {
                self.count(record, origin.stamp);
                if let Some(latency) = Latency::ended_by(settlement.outcome) {
                    self.add_wait(latency, origin.stamp.since(settlement.sent), origin.stamp);
                }
            }
            Record::Rpc(_, call) => {
                if let ((_, requested), Some((_, replied))) = (call.request, call.reply) {
                    self.add_wait(Latency::Rpc, replied.since(requested), replied);
                }
            }
            _ => {}
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.add_to_levels(record, Selected::No);
    }
}
