//! Chooses the rows of the statistics that a person is shown, and the caveats that go with them.

use super::{Destination, DestinationKind, Latency, SECOND, Series, Stats};
use crate::model::{Span, Terms};
use crate::views::Extent;
use crate::views::tally::{Activity, ConsumerStats, Ranked};

/// A ranking lists this many, unless the extent is full.
const RANKING_ROWS: usize = 10;

/// How often one activity happened, and when.
pub struct RateRow {
    pub activity: Activity,
    pub count: u64,
    /// It is `None` for stored messages, which have no time.
    pub series: Option<Series>,
    pub mean_per_second: Option<f64>,
    pub peak_per_second: Option<f64>,
}

/// Messages that the latencies leave out, because one end of their wait is outside the capture.
/// They are worth a mention, since the slowest messages are the likeliest to be among them.
#[derive(Clone, Copy)]
pub enum LeftOut {
    UnconfirmedPublishes(u64),
    DeliveriesWithoutPublish(u64),
    UnsettledDeliveries(u64),
    UndeliveredPublishes {
        count: u64,
        /// How long the oldest had waited when the capture ended.
        longest_wait: Span,
    },
    UnansweredCalls(u64),
}

/// The first rows of a list that is sorted by the number of messages.
pub struct Ranking<'a, T> {
    pub rows: Vec<&'a Ranked<T>>,
    /// The length of the whole list, without the items that were evicted from it.
    pub known: usize,
    /// The most messages that an evicted item can have had, if any was evicted.
    pub evicted_at_most: Option<u64>,
}

/// The busiest exchanges, routes or queues.
pub struct DestinationTable<'a> {
    pub ranking: Ranking<'a, Destination>,
    /// Some route goes through an exchange. Otherwise the routes are addresses and topics.
    pub has_exchanges: bool,
    pub has_several_vhosts: bool,
}

impl Stats {
    /// Returns a row for each activity that happened at all.
    pub fn rate_rows(&self) -> Vec<RateRow> {
        let row = |(activity, count)| {
            let series = self.series_of_activity(activity);
            // A rate over less than a second would be larger than the count.
            let long_series = series
                .as_ref()
                .filter(|series| series.axis.length >= SECOND);
            RateRow {
                activity,
                count,
                mean_per_second: long_series.and_then(Series::per_second),
                peak_per_second: long_series.and_then(Series::peak_per_second),
                series,
            }
        };
        self.counts.nonzero(&Activity::ALL).map(row).collect()
    }

    /// Returns what the measured latencies leave out, and the RPC calls that had no reply.
    pub fn left_out_of_latencies(&self) -> Vec<LeftOut> {
        let latencies = &self.latencies;
        let mut left_out = Vec::new();
        for &latency in latencies.measured.keys() {
            let count = latencies.left_out(latency);
            if count == 0 {
                continue;
            }
            match latency {
                Latency::Confirm => left_out.push(LeftOut::UnconfirmedPublishes(count)),
                Latency::Delivery => left_out.push(LeftOut::DeliveriesWithoutPublish(count)),
                Latency::Ack => left_out.push(LeftOut::UnsettledDeliveries(count)),
                Latency::Age | Latency::Reject | Latency::Rpc => {}
            }
        }
        if latencies.measured.contains_key(&Latency::Delivery)
            && let Some(waiting) = latencies.still_waiting(self.axis)
        {
            left_out.push(LeftOut::UndeliveredPublishes {
                count: waiting.count,
                longest_wait: waiting.longest,
            });
        }
        if latencies.unanswered_calls > 0 {
            left_out.push(LeftOut::UnansweredCalls(latencies.unanswered_calls));
        }
        left_out
    }

    pub fn busiest_destinations(
        &self,
        kind: DestinationKind,
        extent: Extent,
    ) -> DestinationTable<'_> {
        let all = self.destinations.ranking(kind);
        let has_exchanges = all.iter().any(|ranked| ranked.item.exchange.is_some());
        let mut vhosts = all.iter().filter_map(|ranked| ranked.item.vhost.as_ref());
        let first_vhost = vhosts.next();
        let has_several_vhosts = vhosts.any(|vhost| Some(vhost) != first_vhost);
        DestinationTable {
            ranking: Ranking::new(all, self.destinations.evicted_at_most(kind), extent),
            has_exchanges,
            has_several_vhosts,
        }
    }

    /// Returns the words for queues and consumers that fit the protocols of all consumers.
    pub fn terms(&self) -> &'static Terms {
        self.consumers.terms()
    }

    pub fn busiest_consumers(&self, extent: Extent) -> Ranking<'_, ConsumerStats> {
        let consumers = &self.consumers;
        Ranking::new(consumers.ranking(), consumers.evicted_at_most(), extent)
    }
}

impl<'a, T> Ranking<'a, T> {
    fn new(mut rows: Vec<&'a Ranked<T>>, evicted_at_most: Option<u64>, extent: Extent) -> Self {
        let known = rows.len();
        rows.truncate(extent.room(RANKING_ROWS));
        Ranking {
            rows,
            known,
            evicted_at_most,
        }
    }
}
