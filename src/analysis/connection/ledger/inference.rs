//! Infers from the timing of a consumer's deliveries and acks (its [`Pace`]) what its settings do
//! not show: its prefetch, whether it has stalled, and whether it is *starved*, which means that it
//! waits for messages that too low a prefetch keeps back.

use super::pace::Pace;
use super::subscription::{Status, Subscription, SubscriptionState};
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::correlate::backlog::TimeInQueue;
use crate::analysis::correlate::routes::SharedRoute;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{CONSUMER_STALL, UNUSUAL_FACTOR, UNUSUAL_IF_ENDED};
use crate::analysis::observation::{
    Ended, Held, Holder, Idle, Observation, Period, Starvation, UnknownConsumers, Work,
};
use crate::model::{Acks, Prefetch, Source, Stamp};

impl Subscription {
    /// Notes a delivery to this consumer, with how long it had waited and the route by which it
    /// came.
    pub fn note_delivery(
        &self,
        stamp: Stamp,
        time_in_queue: TimeInQueue,
        route: Option<&SharedRoute>,
    ) {
        let state = &mut *self.state.borrow_mut();
        state.pace.deliver(stamp, state.unacked, time_in_queue);
        if let Some(route) = route {
            state.pace.note_route(route, time_in_queue);
        }
        if let Some(window) = state.pace.refilled_window()
            && window == state.max_unacked
            && state.credit.is_none()
        {
            state
                .prefetch
                .learn(Prefetch::Limit(window), Source::Inferred);
        }
    }

    /// Notes that the consumer has settled one delivery, and reports the pause before that if it
    /// was a stall. The caller has already taken the delivery off the count of unacked ones.
    pub fn note_settlement(&self, tag: u64, stamp: Stamp, epoch: Epoch, judge: &mut Judge) {
        let state = &mut *self.state.borrow_mut();
        state.acks.learn(Acks::Manual, Source::Inferred);
        state.exempt = state.exempt.saturating_sub(1);

        let pause = stamp.since(state.pace.last_active);
        if state.pace.usual_pause.is_none_or(|usual| pause > usual) {
            // The first pause only shows what is usual for this consumer.
            let is_unusual = state
                .pace
                .usual_pause
                .is_some_and(|usual| pause > usual.times(UNUSUAL_IF_ENDED));
            let stall = self
                .pause(state, stamp, Ended::Yes, epoch)
                .filter(|idle| is_unusual && idle.work.is_some());
            match stall {
                Some(idle) => judge.observe(Observation::Idle(idle)),
                None => state.pace.usual_pause = Some(pause),
            }
        }
        state.pace.settle(tag, stamp, state.unacked);
    }

    /// Reports the consumer if it holds deliveries, and has done nothing for a while. `oldest` is
    /// the tag of its channel's oldest unsettled delivery, if that is this consumer's.
    pub fn report_idle(&self, oldest: Option<u64>, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        let state = self.state.borrow();
        let pause = self
            .pause(&state, now, Ended::No, epoch)
            .filter(|idle| idle.work.is_some());
        if let Some(mut idle) = pause.or_else(|| self.pile_up(&state, now, epoch)) {
            idle.has_skipped = oldest.is_some_and(|tag| state.pace.has_settled_beyond(tag));
            judge.observe(Observation::Idle(idle));
        }
    }

    /// Describes the time since the consumer's last delivery or settlement. Returns `None` if that
    /// is short, if the consumer holds nothing, or if the wire has shown its window, so that a
    /// stall needs no inference.
    fn pause(
        &self,
        state: &SubscriptionState,
        now: Stamp,
        ended: Ended,
        epoch: Epoch,
    ) -> Option<Idle<'_>> {
        // The delivery whose settlement ends the pause has already been taken off the count.
        let counted = state.unacked + u32::from(ended == Ended::Yes);
        let held = state.held().max(counted);
        let can_be_full = !state.is_window_on_the_wire() && state.prefetch() != Prefetch::Unlimited;
        let period = Period {
            since: state.pace.last_active,
            until: now,
            ended,
        };
        if period.length() < CONSUMER_STALL
            || held == 0
            || !can_be_full
            || !self.is_expected_to_settle(state, epoch)
        {
            return None;
        }

        let listed_prefetch = match (state.prefetch(), state.prefetch.source()) {
            (Prefetch::Limit(limit), Some(Source::BrokerState)) => Some(limit),
            _ => None,
        };
        let is_seen_full = listed_prefetch.is_some_and(|limit| limit > 1 && counted >= limit);
        Some(Idle {
            consumer: self.as_consumer(),
            period,
            held,
            listed_prefetch,
            usual_pause: state.pace.usual_pause,
            has_skipped: false,
            work: state
                .pace
                .work(now)
                .or(is_seen_full.then_some(Work::InItsWindow))
                .or(state.listed_work()),
        })
    }

    /// Describes a consumer that has stopped settling, but whose window is so large that deliveries
    /// go on. Returns `None` for any other.
    fn pile_up(&self, state: &SubscriptionState, now: Stamp, epoch: Epoch) -> Option<Idle<'_>> {
        let since = state.pace.piling_up_since(state.unacked)?;
        (now.since(since) >= CONSUMER_STALL && self.is_expected_to_settle(state, epoch)).then(
            || Idle {
                consumer: self.as_consumer(),
                period: Period {
                    since,
                    until: now,
                    ended: Ended::No,
                },
                held: state.unacked,
                listed_prefetch: None,
                usual_pause: state.pace.usual_pause,
                has_skipped: false,
                work: Some(Work::PilingUp),
            },
        )
    }

    /// Returns whether the consumer owes acks, and the capture would show them.
    fn is_expected_to_settle(&self, state: &SubscriptionState, epoch: Epoch) -> bool {
        self.tag.is_some()
            && state.status == Status::Active
            && state.owes_acks()
            && epoch.has_seen_all_since(state.epoch.or_first())
    }

    /// Reports how long the consumer has waited for deliveries that its prefetch kept back.
    pub fn report_starvation(&self, judge: &mut Judge) {
        let state = self.state.borrow();
        let Pace { waits, waited, .. } = state.pace;
        if let Prefetch::Limit(prefetch) = state.prefetch()
            && let Some((since, until)) = state.pace.deliveries
            && waits > 0
        {
            judge.observe(Observation::Starved(Starvation {
                consumer: self.as_consumer(),
                prefetch,
                waits,
                waited,
                period: Period {
                    since,
                    until,
                    ended: Ended::No,
                },
            }));
        }
    }

    /// Adds to `unknown` what cannot be judged about a consumer that subscribed before the capture.
    pub fn add_unknowns(&self, now: Stamp, epoch: Epoch, unknown: &mut UnknownConsumers) {
        let state = self.state.borrow();
        let is_listed = state.prefetch.source() == Some(Source::BrokerState);
        let is_window_known =
            is_listed || state.is_window_on_the_wire() || state.acks() == Acks::Automatic;
        let Some(tag) = &self.tag else { return };
        // A prefetch can be set before the subscription, so the capture may hold the subscription
        // and still lack the prefetch.
        let predates_capture = self.subscribed.is_none();
        if !predates_capture && is_window_known {
            return;
        }
        unknown.without_window += u64::from(predates_capture && !is_window_known);

        // Only the consumer that has held its deliveries or its credit for longest is kept.
        let mut add_holder = |held, length| {
            let longest = unknown.holder.as_ref().map(|other| other.length);
            if length >= CONSUMER_STALL && longest < Some(length) {
                let tag = tag.clone();
                unknown.holder = Some(Holder { tag, held, length });
            }
        };
        let still_waiting = state.awaits_grant_for(now).unwrap_or_default();
        add_holder(Held::Credit, state.slowest_grant.max(still_waiting));

        let length = now.since(state.pace.holding_since.unwrap_or(state.pace.last_active));
        // One long task with nothing behind it holds nobody up.
        let is_harmless = state.held() == 1 && state.pace.has_no_work();
        if state.held() > 0
            && !is_harmless
            && self.is_expected_to_settle(&state, epoch)
            && state
                .pace
                .usual_pause
                .is_none_or(|usual| length > usual.times(UNUSUAL_FACTOR))
        {
            add_holder(Held::Deliveries(state.held()), length);
        }
    }
}

impl SubscriptionState {
    /// Returns how many deliveries the consumer holds at the least.
    fn held(&self) -> u32 {
        self.listed
            .map_or(self.unacked, |listed| listed.unacked.max(self.unacked))
    }

    /// Returns whether the capture holds the command that set the consumer's prefetch or credit.
    fn is_window_on_the_wire(&self) -> bool {
        self.credit.is_some() || self.prefetch.source() == Some(Source::Wire)
    }

    /// Returns the messages that wait in the consumer's queue, according to the broker's state.
    fn listed_work(&self) -> Option<Work> {
        self.listed
            .filter(|listed| listed.ready > 0)
            .map(|listed| Work::Listed(listed.ready))
    }
}
