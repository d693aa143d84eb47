//! The statistics view: rates, latencies and sizes, and the busiest exchanges, routes, queues and
//! consumers.
//!
//! This file adds up the records. `rows` chooses what a person is shown, and `records` gives the
//! same figures to JSON output.

mod ages;
mod axis;
mod breakdown;
mod buckets;
mod destinations;
mod distribution;
mod latencies;
mod rate;
mod records;
mod rows;
mod undelivered;

use std::collections::BTreeMap;

pub use self::ages::ClockDoubt;
pub(super) use self::axis::Bucket;
pub use self::axis::{Axis, MAX_STEPS, SECOND};
pub use self::breakdown::{Breakdown, BreakdownSink, Group, GroupValue};
pub(super) use self::buckets::{Buckets, Merge};
use self::destinations::Destinations;
pub use self::destinations::{Destination, DestinationKind};
pub use self::distribution::Distribution;
pub(super) use self::latencies::is_first_delivery;
pub use self::latencies::{Latencies, Latency};

use self::rate::Rate;
pub use self::rate::Series;
pub use self::rows::{LeftOut, Ranking};
use super::tally::{Activity, Consumers, Counts, vhost_of};
use crate::model::{Record, Sink, Summary};

/// The figures of the records so far.
#[derive(Default)]
pub struct Stats {
    /// The time axis, from the first selected record to the end of the capture or the time range.
    pub axis: Option<Axis>,
    counts: Counts,
    /// The rate of each [`Activity`], such as publishing or acking.
    rates: [Rate; Activity::ALL.len()],
    pub latencies: Latencies,
    /// The sizes of bodies, in bytes.
    pub sizes: BTreeMap<Activity, Distribution>,
    /// The analysis stopped waiting for the match of some messages, so the latencies lack them.
    pub has_unmatched_messages: bool,
    /// The records are those of a time range, so a wait may end outside it.
    pub has_time_range: bool,
    consumers: Consumers,
    destinations: Destinations,
}

impl Sink for Stats {
    fn record(&mut self, record: &Record<'_>) {
        let origin = record.origin();
        let stamp = origin.map(|origin| origin.stamp);
        // Each of these three records covers a period, which can reach beyond `--since` and
        // `--until`. So they must not extend the axis.
        let is_event = !matches!(
            record,
            Record::Consumer(..) | Record::HeartbeatGap(..) | Record::Rpc(..)
        );
        let bucket = stamp.filter(|_| is_event).map(|stamp| {
            let axis = self.axis.get_or_insert(Axis::new(stamp));
            axis.extend_to(stamp.time)
        });

        let activities = Activity::of(record);
        self.counts.add(record);
        if let Some(bucket) = bucket {
            for &activity in activities {
                self.rates[activity as usize].count(bucket);
            }
        }

        let consumer = self.consumers.add(record);
        let vhost = vhost_of(origin.as_ref());
        match *record {
            Record::Message(_, message, notes) => {
                let queue = notes.subscription.or(notes.queue);
                self.destinations
                    .add_message(record, vhost, message.route, queue, bucket);
                // A redelivery counts under its first activity, which is `Delivered`.
                let sizes = self.sizes.entry(activities[0]).or_default();
                sizes.add(message.body.size, stamp);
                self.latencies.add_message(message, notes, stamp);
            }
            Record::Settlement(origin, settlement) => {
                if let Some(queue) = consumer.and_then(|consumer| consumer.queue.as_deref()) {
                    self.destinations.add_settlement(record, vhost, queue);
                }
                self.latencies.add_settlement(settlement, origin.stamp);
            }
            Record::Rpc(_, call) => self.latencies.add_call(call),
            Record::Summary(summary) => self.finish(summary),
            _ => {}
        }
    }
}

impl Stats {
    fn finish(&mut self, summary: &Summary) {
        self.has_unmatched_messages = summary.approximate;
        self.has_time_range = summary.range.is_some();
        if let Some(axis) = &mut self.axis
            && let Some((_, last_packet)) = summary.capture.period
        {
            let until = summary.range.and_then(|range| range.period.until);
            // The range is in captured time, but the axis leaves out the jumps of the clock.
            let until = until.map(|until| until - axis.start.skew);
            axis.extend_to(until.map_or(last_packet.time, |until| until.min(last_packet.time)));
        }
    }

    /// Returns whether there were too many exchanges, routes or queues to count each.
    pub fn has_evicted_destinations(&self) -> bool {
        DestinationKind::ALL
            .into_iter()
            .any(|kind| self.destinations.evicted_at_most(kind).is_some())
    }

    /// Returns a destination's messages over time, or `None` if none of them had a time.
    pub fn series_of(&self, destination: &Destination) -> Option<Series> {
        destination.rate.series(self.axis)
    }

    fn series_of_activity(&self, activity: Activity) -> Option<Series> {
        self.rates[activity as usize].series(self.axis)
    }
}
