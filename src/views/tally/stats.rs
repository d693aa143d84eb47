//! Rates, sizes, latencies, and the busiest exchanges, routes, queues and consumers.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

use super::rate::Slot;
use super::undelivered::Undelivered;
use super::{Activity, Axis, Consumers, Counts, Name, Ranked, Rate, Top, kept, own, vhost_of};
use crate::model::*;

named! {
    Latency {
        /// From a publish to its confirm.
        Confirm = "confirm",
        /// From a publish to its first delivery from each queue.
        Delivery = "delivery",
        Ack = "ack",
        Reject = "reject",
        Rpc = "rpc",
    }
}

named! {
    /// What messages are grouped by.
    Grouping {
        Exchange = "exchange",
        Route = "route",
        Queue = "queue",
    }
}

impl Grouping {
    pub const ALL: [Grouping; 3] = [Grouping::Exchange, Grouping::Route, Grouping::Queue];
}

#[derive(Default)]
pub struct Stats {
    /// From the first selected record to the end of the capture.
    pub axis: Option<Axis>,
    pub counts: Counts,
    pub rates: [Rate; Activity::ALL.len()],
    /// In nanoseconds.
    pub latencies: BTreeMap<Latency, Spread>,
    /// Of bodies, in bytes.
    pub sizes: BTreeMap<Activity, Spread>,
    pub unanswered_calls: u64,
    /// First deliveries whose publishes the capture does not hold.
    pub unmatched_deliveries: u64,
    pub undelivered: Undelivered,
    /// The publishes that await a confirm, and the deliveries that await an ack, whether or not they have had it.
    owed_confirms: u64,
    owed_acks: u64,
    pub consumers: Consumers,
    groups: [Top<Group>; Grouping::ALL.len()],
}

/// The messages of one exchange, route or queue.
#[derive(Default)]
pub struct Group {
    pub vhost: Option<Name>,
    /// Of a route.
    pub exchange: Option<Name>,
    pub name: Name,
    pub counts: Counts,
    pub rate: Rate,
}

impl Stats {
    pub fn add(&mut self, record: &Record<'_>) {
        let origin = record.origin();
        let slot = origin.map(|Origin { stamp, .. }| {
            self.axis.get_or_insert(Axis::new(stamp)).reach(stamp.time)
        });
        let activities = Activity::of(record);
        self.counts.add(record);
        if let Some(slot) = slot {
            activities
                .iter()
                .for_each(|&activity| self.rates[activity as usize].count(slot));
        }
        let consumer_stats = self.consumers.add(record);
        let [exchanges, routes, queues] = &mut self.groups;
        let vhost = vhost_of(origin.as_ref());
        match *record {
            Record::Message(_, message, notes) => {
                let Route { exchange, key } = message.route;
                if let Some(name) = exchange {
                    group(exchanges, (vhost, None, name), record, slot);
                }
                if exchange.is_some() || !key.is_empty() {
                    group(routes, (vhost, exchange, key), record, slot);
                }
                if let Some(name) = notes.subscription.or(notes.queue) {
                    group(queues, (vhost, None, name), record, slot);
                }
                let stamp = origin.map(|origin| origin.stamp);
                self.sizes
                    .entry(activities[0])
                    .or_default()
                    .add(message.body.size, stamp);
                let is_first_delivery =
                    activities == [Activity::Delivered] && message.death.is_none();
                match notes.published.zip(stamp) {
                    Some((publish, stamp)) if is_first_delivery => {
                        self.time(Latency::Delivery, publish.stamp, stamp)
                    }
                    Some(_) => {}
                    None => self.unmatched_deliveries += u64::from(is_first_delivery),
                }
                let is_owed = u64::from(notes.acks == Acks::Manual);
                if let (Kind::Publish, Some(stamp)) = (message.kind, stamp) {
                    self.undelivered.add(notes.id, stamp.time);
                    self.owed_confirms += is_owed;
                } else {
                    notes
                        .published
                        .into_iter()
                        .for_each(|publish| self.undelivered.remove(publish.id));
                    self.owed_acks += is_owed;
                }
            }
            Record::Settlement(origin, settlement) => {
                if let Some(name) =
                    consumer_stats.and_then(|consumer_stats| consumer_stats.queue.as_deref())
                {
                    group(queues, (vhost, None, name), record, None);
                }
                if matches!(
                    settlement.outcome,
                    Outcome::ConfirmNack | Outcome::ConfirmUnroutable
                ) {
                    self.undelivered.remove(settlement.message);
                    self.owed_confirms = self.owed_confirms.saturating_sub(1);
                }
                let latency = match activities {
                    [Activity::Confirmed] => Latency::Confirm,
                    [Activity::Acked] => Latency::Ack,
                    [Activity::Rejected] => Latency::Reject,
                    _ => return,
                };
                self.time(latency, settlement.sent, origin.stamp);
            }
            Record::Rpc(
                _,
                &Rpc {
                    request,
                    reply: Some(reply),
                    ..
                },
            ) => self.time(Latency::Rpc, request.1, reply.1),
            Record::Rpc(..) => self.unanswered_calls += 1,
            Record::Summary(summary) => {
                if let Some((axis, (_, end))) = self.axis.as_mut().zip(summary.capture.period) {
                    axis.reach(end.time);
                }
            }
            _ => {}
        }
    }

    fn time(&mut self, latency: Latency, from: Stamp, to: Stamp) {
        self.latencies
            .entry(latency)
            .or_default()
            .add(to.since(from).0.unsigned_abs(), Some(to));
    }

    /// How many messages a latency leaves out, because the capture lacks the start or the end of their wait.
    pub fn left_out(&self, latency: Latency) -> u64 {
        let timed = |latency| self.latencies.get(&latency).map_or(0, Spread::count);
        match latency {
            Latency::Confirm => self.owed_confirms.saturating_sub(timed(Latency::Confirm)),
            Latency::Delivery => self.unmatched_deliveries,
            Latency::Ack => self
                .owed_acks
                .saturating_sub(timed(Latency::Ack) + timed(Latency::Reject)),
            Latency::Reject => 0,
            Latency::Rpc => self.unanswered_calls,
        }
    }

    /// How many publishes had no delivery by the end, and how long the oldest of them had waited.
    pub fn waiting(&self) -> Option<(u64, Span)> {
        let (axis, (count, oldest)) = self.axis.zip(self.undelivered.summary())?;
        Some((count, (axis.start.time + axis.length).since(oldest)))
    }

    pub fn ranking(&self, grouping: Grouping) -> Vec<&Ranked<Group>> {
        self.groups[grouping as usize].ranking(|group| (&group.vhost, &group.exchange, &group.name))
    }

    /// See [`Top::floor`].
    pub fn floor(&self, grouping: Grouping) -> Option<u64> {
        self.groups[grouping as usize].floor()
    }
}

fn group(
    groups: &mut Top<Group>,
    (vhost, exchange, name): (Option<&[u8]>, Option<&[u8]>, &[u8]),
    record: &Record<'_>,
    slot: Option<Slot>,
) {
    let new = || Group {
        vhost: vhost.map(own),
        exchange: exchange.map(own),
        name: own(name),
        ..Group::default()
    };
    let messages = matches!(record, Record::Message(..)).into();
    let group = groups.count((vhost, exchange.map(kept), kept(name)), messages, new);
    group.counts.add(record);
    slot.into_iter().for_each(|slot| group.rate.count(slot));
}

/// How a quantity is distributed. Percentiles are right to 0.1%, and the rest is exact.
pub struct Spread {
    histogram: Histogram<u64>,
    pub total: u64,
    pub max: u64,
    /// The first packet with the maximum.
    pub max_packet: Option<u64>,
}

impl Default for Spread {
    fn default() -> Self {
        let histogram = Histogram::new(3).expect("a histogram can have three significant digits");
        Spread {
            histogram,
            total: 0,
            max: 0,
            max_packet: None,
        }
    }
}

impl Spread {
    fn add(&mut self, value: u64, stamp: Option<Stamp>) {
        if value > self.max || self.histogram.is_empty() {
            (self.max, self.max_packet) = (value, stamp.map(|stamp| stamp.packet));
        }
        self.total = self.total.saturating_add(value);
        // The histogram grows to hold anything up to this.
        self.histogram.record(value.min(u64::MAX / 4)).ok();
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The least value that more than `percent` of all are at or below.
    pub fn percentile(&self, percent: u8) -> u64 {
        let rank = self.count() * u64::from(percent) / 100 + 1;
        if rank >= self.count() {
            return self.max;
        }
        let highest = self
            .histogram
            .value_at_quantile((rank as f64 - 0.5) / self.count() as f64);
        // Where all are alike, as bodies often are, this is exact.
        match highest >= self.max {
            true => self.max,
            false => self.histogram.median_equivalent(highest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_rank_and_the_maximum_is_exact() {
        let mut spread = Spread::default();
        (1..200)
            .chain([u64::MAX])
            .for_each(|value| spread.add(value, None));
        assert_eq!(
            [50, 99, 100].map(|percent| spread.percentile(percent)),
            [101, 199, u64::MAX]
        );
        assert_eq!(spread.count(), 200);
    }
}
