//! Follows how long each queue's messages have waited when they are delivered.
//!
//! A queue delivers in order, so a wait that keeps rising means that the queue grows. Unlike a
//! comparison of rates, that holds whether or not the capture has all of the queue's consumers.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::active::ActiveMap;
use super::identity::QueueKey;
use super::routes::SharedRoute;
use crate::analysis::findings::CaptureJudge;
use crate::analysis::findings::thresholds::{LEVELLED_AFTER, SAME_CLOCK, STEADY_AFTER};
use crate::analysis::names::truncated;
use crate::analysis::observation::{
    Backlog, CaptureObservation, Ended, Period, Wait, WaitStart, Waits,
};
use crate::model::{Connection, Span, Stamp};

/// The shortest wait in each interval of this length stands for the queue. That leaves out the
/// messages that a priority or a delay has held back.
const INTERVAL: Span = Span::seconds(2);

/// A wait that is measured from the publish has changed only if it differs by more than this.
const PUBLISH_PRECISION: Span = Span::millis(100);
/// The same for a wait that is measured from a message's timestamp, which may be in whole seconds.
const TIMESTAMP_PRECISION: Span = Span::seconds(1);

/// The trend of the waits in each queue.
#[derive(Default)]
pub struct Backlogs {
    queues: ActiveMap<QueueKey, Box<Queue>>,
}

/// A delivery, and what is known of the time that its message spent in the queue.
pub struct Arrival<'a> {
    /// The queue, or the consumer if its queue is not known.
    pub source: QueueKey,
    /// The name of the queue, if it is known.
    pub queue: Option<&'a [u8]>,
    pub consumer: QueueKey,
    /// How many consumers the broker's state lists for the queue.
    pub listed_consumers: Option<u32>,
    pub channel: Option<u16>,
    pub stamp: Stamp,
    pub route: &'a SharedRoute,
    pub time_in_queue: TimeInQueue,
}

/// What the capture shows of a message's time in its queue, before it was delivered.
#[derive(Clone, Copy)]
pub enum TimeInQueue {
    Waited(Wait),
    /// The capture holds publishes to its route, but not its own.
    PublishNotSeen,
    Unknown,
}

/// The latest waits in one queue, and what a finding about it has to name.
struct Queue {
    name: Option<Box<[u8]>>,
    connection: Rc<Connection>,
    channel: Option<u16>,
    /// The route of the latest delivery.
    route: SharedRoute,
    /// The packet of the latest delivery.
    latest: Stamp,
    listed_consumers: Option<u32>,
    /// The consumers that have had deliveries, until there are as many as are listed.
    consumers: BTreeSet<QueueKey>,
    /// The start of the current interval, and the shortest wait in it so far.
    interval: Option<(Stamp, Wait)>,
    rise: Option<Rise>,
    /// The latest deliveries in a row whose publishes were not seen, and the time that they span.
    unmatched: Option<(u64, Period)>,
}

/// A stretch of time in which the wait has not fallen.
#[derive(Clone, Copy)]
struct Rise {
    first: Wait,
    /// The wait at the latest rise, which is the longest so far.
    last: Wait,
    /// In how many intervals the wait has risen.
    rises: u32,
    /// The wait in the latest interval.
    latest: Wait,
}

impl Rise {
    /// Describes the stretch for the findings, unless the wait has only been level.
    fn as_waits(self) -> Option<Waits> {
        (self.rises > 0).then_some(Waits::Rising {
            first: self.first,
            last: self.last,
            rises: self.rises,
        })
    }
}

impl Backlogs {
    /// Notes how long a delivered message had waited. `snapshot` returns a copy of the consumer's
    /// connection, which the queue can outlive.
    pub fn deliver(
        &mut self,
        arrival: &Arrival<'_>,
        snapshot: impl FnOnce() -> Rc<Connection>,
        judge: &mut CaptureJudge,
    ) {
        let make = || {
            Box::new(Queue {
                name: arrival.queue.map(|name| truncated(name).into()),
                connection: snapshot(),
                channel: arrival.channel,
                route: arrival.route.clone(),
                latest: arrival.stamp,
                listed_consumers: arrival.listed_consumers,
                consumers: BTreeSet::new(),
                interval: None,
                rise: None,
                unmatched: None,
            })
        };
        let stamp = arrival.stamp;
        let Some(queue) = self.queues.get_or_add(arrival.source, stamp.time, make) else {
            return;
        };
        if !Rc::ptr_eq(&queue.route, arrival.route) {
            queue.route = arrival.route.clone();
        }
        queue.latest = stamp;
        if queue.has_unseen_consumers() {
            queue.consumers.insert(arrival.consumer);
        }
        match arrival.time_in_queue {
            TimeInQueue::Waited(wait) => {
                // A long wait only confirms that the queue was as deep as it seemed.
                if wait.length < STEADY_AFTER {
                    queue.unmatched = None;
                }
                queue.add_wait(wait, judge);
            }
            TimeInQueue::PublishNotSeen => {
                let just_now = Period {
                    since: stamp,
                    until: stamp,
                    ended: Ended::No,
                };
                let (deliveries, period) = queue.unmatched.get_or_insert((0, just_now));
                *deliveries += 1;
                period.until = stamp;
            }
            TimeInQueue::Unknown => {}
        }
    }

    /// Reports the queues that show signs of growing now. Nothing is changed.
    pub fn report(&self, judge: &mut CaptureJudge) {
        let mut growing: Vec<_> = self
            .queues
            .values()
            .flat_map(|queue| queue.signs().map(move |waits| (queue, waits)))
            .collect();
        growing.sort_by_key(|(queue, _)| (queue.connection.number, queue.channel, &queue.name));
        for (queue, waits) in growing {
            queue.report(waits, Ended::No, judge);
        }
    }
}

impl Queue {
    fn add_wait(&mut self, wait: Wait, judge: &mut CaptureJudge) {
        let (start, shortest) = self.interval.get_or_insert((wait.delivered, wait));
        if wait.delivered.since(*start) < INTERVAL {
            // A wait that was measured from the publish is the more exact.
            let rank = |wait: Wait| (wait.measured_from != WaitStart::Publish, wait.length);
            if rank(wait) < rank(*shortest) {
                *shortest = wait;
            }
            return;
        }
        let shortest = *shortest;
        self.interval = Some((wait.delivered, wait));
        self.end_interval(shortest, judge);
    }

    /// Continues the current rise with an interval's wait, or starts a new one.
    fn end_interval(&mut self, wait: Wait, judge: &mut CaptureJudge) {
        let fresh = Rise {
            first: wait,
            last: wait,
            rises: 0,
            latest: wait,
        };
        let rise = self.rise.get_or_insert(fresh);
        let change = wait.length - rise.last.length;
        let precision = |wait: Wait| match wait.measured_from {
            WaitStart::Publish => PUBLISH_PRECISION,
            WaitStart::Timestamp => TIMESTAMP_PRECISION,
        };
        let is_comparable =
            wait.measured_from == rise.last.measured_from || change.abs() <= SAME_CLOCK;
        let precision = precision(wait).max(precision(rise.last));
        let has_levelled = wait.delivered.since(rise.last.delivered) > LEVELLED_AFTER;

        let previous = std::mem::replace(&mut rise.latest, wait);
        if is_comparable && change > precision {
            // The time in which the wait was level is no part of the rise.
            if rise.rises == 0 {
                rise.first = previous;
            }
            rise.last = wait;
            rise.rises += 1;
        } else if !is_comparable || has_levelled || change < -precision {
            let finished = std::mem::replace(rise, fresh);
            if let Some(waits) = finished.as_waits() {
                self.report(waits, Ended::Yes, judge);
            }
        }
    }

    fn has_unseen_consumers(&self) -> bool {
        self.listed_consumers
            .is_some_and(|listed| self.consumers.len() < listed as usize)
    }

    /// Returns the signs that the queue grows, the stronger first.
    fn signs(&self) -> impl Iterator<Item = Waits> {
        let rising = self.rise.and_then(Rise::as_waits);
        let old = self
            .unmatched
            .map(|(deliveries, period)| Waits::BeforeTheCapture { deliveries, period });
        rising.into_iter().chain(old)
    }

    fn report(&self, waits: Waits, ended: Ended, judge: &mut CaptureJudge) {
        let traffic = self.route.borrow();
        let backlog = Backlog {
            connection: &self.connection,
            channel: self.channel,
            queue: self.name.as_deref(),
            route: traffic.route(),
            publishing: traffic.publishing(self.latest),
            has_unseen_consumers: self.has_unseen_consumers(),
            waits,
        };
        judge.observe(CaptureObservation::Backlog(backlog, ended));
    }
}
