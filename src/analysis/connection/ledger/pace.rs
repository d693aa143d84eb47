//! Follows the timing of one consumer's deliveries and acks.
//!
//! If the subscription was not captured, the timing still shows the consumer's prefetch window. A
//! broker answers an ack with a delivery at once (a *refill*) only if the window was full and the
//! queue had more. So a run of refills gives the window's size, and shows that messages wait.

use std::rc::Rc;

use crate::analysis::correlate::backlog::TimeInQueue;
use crate::analysis::correlate::routes::{Counts, SharedRoute};
use crate::analysis::findings::thresholds::{
    DELIVERIES_AS_PILE_UP, IN_FLIGHT, NEARLY_ALL, PILE_UP_FACTOR, REFILL_SHARE, REFILL_WITHIN,
    REFILLS_AS_PROOF, SETTLEMENTS_AS_HABIT, WAITING_MESSAGES,
};
use crate::analysis::observation::{WaitStart, Work};
use crate::model::{Span, Stamp};

/// The timing of one consumer's deliveries and settlements.
#[derive(Default)]
pub struct Pace {
    /// The packets of the consumer's first and latest delivery.
    pub deliveries: Option<(Stamp, Stamp)>,
    /// The packet of its latest delivery or settlement.
    pub last_active: Stamp,
    /// The longest time so far from `last_active` to the next settlement, not counting a stall.
    pub usual_pause: Option<Span>,
    /// Its latest settlement, unless it has had a delivery since.
    last_settlement: Option<LastSettlement>,
    /// The highest tag that it has settled, and the packet of its latest settlement.
    progress: Option<(u64, Stamp)>,
    /// Since when it has held deliveries and settled none.
    pub holding_since: Option<Stamp>,
    /// How many settlements the consumer has made.
    settlements: u64,
    /// The most deliveries that it held at any of those.
    most_held: u32,
    /// How many it held after its latest delivery.
    held: u32,
    /// Whether it has ever settled several deliveries at once.
    settles_in_batches: bool,
    refills: Refills,
    /// How many messages its queue is known to have held for it when it subscribed.
    pub ready: u64,
    /// How often it had nothing to do while a message was on the way.
    pub waits: u64,
    /// How long those waits were in all.
    pub waited: Span,
    latest_route: Option<LatestRoute>,
}

/// The latest deliveries in a row that have each promptly followed a settlement.
#[derive(Clone, Copy, Default)]
struct Refills {
    count: u32,
    /// How many deliveries the consumer held after each of them.
    level: u32,
}

/// A settlement that the next delivery may turn out to have waited for.
#[derive(Clone, Copy)]
struct LastSettlement {
    stamp: Stamp,
    /// The time since the consumer's previous delivery or settlement.
    pause: Span,
    has_emptied_window: bool,
}

/// The route of a consumer's latest delivery.
struct LatestRoute {
    route: SharedRoute,
    /// The route's counts just after that delivery.
    counts: Counts,
    /// How many deliveries in a row this consumer has had by the route.
    deliveries: u64,
    /// Whether that message had waited in its queue, so that later ones were behind it.
    had_waited: bool,
}

impl Pace {
    /// Returns since when the consumer has been free to handle a delivery that was `sent` with this
    /// tag. While it settles earlier ones, the delivery only waits for its turn.
    pub fn ready_for_delivery_since(&self, tag: u64, sent: Stamp) -> Stamp {
        match self.progress {
            Some((highest, settled)) if highest < tag => sent.max(settled),
            _ => sent,
        }
    }

    /// Returns whether the consumer has settled a later delivery than the one with this tag.
    pub fn has_settled_beyond(&self, tag: u64) -> bool {
        self.progress.is_some_and(|(highest, _)| highest > tag)
    }

    /// Notes the settlement of this tag, after which the consumer holds `unacked` deliveries.
    pub fn settle(&mut self, tag: u64, stamp: Stamp, unacked: u32) {
        self.progress = Some((
            self.progress.map_or(tag, |(highest, _)| highest.max(tag)),
            stamp,
        ));
        self.holding_since = (unacked > 0).then_some(stamp);
        self.settlements += 1;
        self.most_held = self.most_held.max(self.held);
        let pause = match self.last_settlement {
            Some(same_command) if same_command.stamp == stamp => {
                self.settles_in_batches = true;
                same_command.pause
            }
            _ => stamp.since(self.last_active),
        };
        self.last_settlement = Some(LastSettlement {
            stamp,
            pause,
            has_emptied_window: unacked == 0,
        });
        self.last_active = stamp;
    }

    /// Notes a delivery, after which the consumer holds `unacked` of them.
    pub fn deliver(&mut self, stamp: Stamp, unacked: u32, time_in_queue: TimeInQueue) {
        let first = self.deliveries.map_or(stamp, |(first, _)| first);
        self.deliveries = Some((first, stamp));
        self.last_active = stamp;
        self.holding_since.get_or_insert(stamp);
        self.held = unacked;
        let is_from_backlog = self.ready > 0;
        self.ready = self.ready.saturating_sub(1);

        let Some(settled) = self.last_settlement.take() else {
            // A window cannot be smaller than what the consumer holds.
            if unacked > self.refills.level {
                self.refills = Refills {
                    count: 0,
                    level: unacked,
                };
            }
            return;
        };
        let gap = stamp.since(settled.stamp);
        // Whether the message was already in its queue at the settlement, if that is known.
        let was_queued = match time_in_queue {
            TimeInQueue::Waited(wait) if wait.measured_from == WaitStart::Publish => {
                Some(wait.length > gap)
            }
            _ => is_from_backlog.then_some(true),
        };

        if was_queued == Some(true) && settled.has_emptied_window {
            self.waits += 1;
            self.waited += gap;
        }
        let is_prompt = gap <= REFILL_WITHIN && gap <= settled.pause.times(REFILL_SHARE);
        let earlier = if unacked == self.refills.level {
            self.refills.count
        } else {
            0
        };
        let count = if was_queued.unwrap_or(is_prompt) {
            earlier.saturating_add(1)
        } else {
            0
        };
        self.refills = Refills {
            count,
            level: unacked,
        };
    }

    /// Returns since when deliveries have piled up, if a consumer that used to settle them holds
    /// far more than it ever did.
    pub fn piling_up_since(&self, held: u32) -> Option<Stamp> {
        let is_unusual =
            held >= DELIVERIES_AS_PILE_UP.max(self.most_held.saturating_mul(PILE_UP_FACTOR));
        self.holding_since
            .filter(|_| is_unusual && self.settlements >= SETTLEMENTS_AS_HABIT)
    }

    /// Returns the size of the consumer's window, if enough refills in a row have shown it.
    pub fn refilled_window(&self) -> Option<u32> {
        let Refills { count, level } = self.refills;
        (count >= REFILLS_AS_PROOF).then_some(level)
    }

    /// Notes the route by which the consumer's latest delivery has come.
    pub fn note_route(&mut self, route: &SharedRoute, time_in_queue: TimeInQueue) {
        let counts = route.borrow().counts;
        let had_waited = match time_in_queue {
            TimeInQueue::Waited(wait) => {
                wait.measured_from == WaitStart::Publish && wait.length > IN_FLIGHT
            }
            TimeInQueue::PublishNotSeen => true,
            TimeInQueue::Unknown => false,
        };
        match &mut self.latest_route {
            Some(latest) if Rc::ptr_eq(&latest.route, route) => {
                latest.counts = counts;
                latest.deliveries += 1;
                latest.had_waited = had_waited;
            }
            _ => {
                self.latest_route = Some(LatestRoute {
                    route: route.clone(),
                    counts,
                    deliveries: 1,
                    had_waited,
                })
            }
        }
    }

    /// Returns the evidence that the consumer has work to do, in that messages have waited for it
    /// since its last activity.
    pub fn work(&self, now: Stamp) -> Option<Work> {
        let is_refilled = self.last_settlement.is_none() && self.refilled_window().is_some();
        self.published_work(now)
            .or(is_refilled.then_some(Work::Refilled))
    }

    /// Returns whether the capture shows that nothing has been published for the consumer since its
    /// latest delivery.
    pub fn has_no_work(&self) -> bool {
        self.latest_route.as_ref().is_some_and(|latest| {
            let published = latest.route.borrow().counts.published;
            // If its messages come by several routes, the latest one says nothing of the others.
            let has_one_route = latest.deliveries > 1 || self.settlements == 0;
            has_one_route
                && published > 0
                && published == latest.counts.published
                && latest.is_keeping_up()
        })
    }

    /// Returns how many messages wait for the consumer, going by the publishes to its latest route.
    fn published_work(&self, now: Stamp) -> Option<Work> {
        let latest = self.latest_route.as_ref()?;
        let route = latest.route.borrow();
        let last = route.last_publish()?;
        let published = route.published_by(now.time - IN_FLIGHT);
        let published_since = published.saturating_sub(latest.counts.published);
        let taken_since = route.counts.taken - latest.counts.taken;

        // Whether this one consumer has had nearly all that was published to the route.
        let has_had_all = latest.deliveries >= WAITING_MESSAGES
            && latest.deliveries as f64 >= latest.counts.published as f64 * NEARLY_ALL;
        let count = if has_had_all
            && latest.counts.taken > latest.counts.published + latest.deliveries / 2
        {
            // The route also feeds other queues, whose deliveries take nothing from this one.
            published_since
        } else if latest.had_waited && !self.settles_in_batches {
            // Its latest message had waited, so whatever has not been delivered is behind that.
            published
                .saturating_sub(route.counts.taken)
                .max(published_since.saturating_sub(taken_since))
        } else if latest.had_waited
            || (latest.is_keeping_up() && latest.counts.taken >= WAITING_MESSAGES)
        {
            // Only what has been published since its latest delivery is sure to be waiting.
            published_since.saturating_sub(taken_since)
        } else {
            // Consumers outside the capture have been taking a share, and may have taken these.
            0
        };
        (count >= WAITING_MESSAGES).then_some(Work::Published { count, last })
    }
}

impl LatestRoute {
    /// Returns whether the consumers in the capture had taken nearly all that was published.
    fn is_keeping_up(&self) -> bool {
        self.counts.taken as f64 >= self.counts.published as f64 * NEARLY_ALL
    }
}
