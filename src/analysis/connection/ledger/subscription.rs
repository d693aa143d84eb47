//! Where deliveries come from: a consumer, or a channel's gets from one queue.

use std::cell::RefCell;

use super::Epoch;
use crate::analysis::correlate::journeys::QueueKey;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::STALL;
use crate::analysis::observation::{ConsumerRef, Ended, Fullness, Observation, Period};
use crate::model::*;

pub struct Subscription {
    /// Gets have none.
    pub tag: Option<Box<[u8]>>,
    pub queue: Fact<Box<[u8]>>,
    pub channel: Option<u16>,
    /// That of its queue, if the queue is known.
    pub shared_queue_key: Option<QueueKey>,
    pub own_queue_key: QueueKey,
    /// The packet and epoch in which it subscribed.
    pub subscribed: Option<(Stamp, Epoch)>,
    pub state: RefCell<SubscriptionState>,
}

#[derive(Default)]
pub struct SubscriptionState {
    pub acks: Fact<Acks>,
    pub prefetch: Fact<Prefetch>,
    pub sharing: Sharing,
    pub status: Status,
    pub deliveries: u64,
    pub acked: u64,
    credit: Option<u32>,
    paused: bool,
    /// Of the deliveries in `epoch`, so never more than the truth.
    unacked: u32,
    /// How many of those do not count against the prefetch.
    widened: u32,

    epoch: Epoch,
    max_unacked: u32,
    /// Since when it can be sent nothing, and has settled nothing.
    full: Option<(Stamp, Fullness)>,
    stalled: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Active,
    /// It is sent nothing more, but can still settle what it has.
    Cancelled,
    /// The broker has taken back what it had, and takes back whatever is still on its way.
    Gone,
}

impl SubscriptionState {
    /// The state of a consumer whose subscription is in the capture.
    pub fn new(sharing: Sharing, acks: Acks, prefetch: Prefetch) -> Self {
        let acks = Some(acks).filter(|&acks| acks != Acks::Unknown);
        let prefetch = Some(prefetch).filter(|&prefetch| prefetch != Prefetch::Unknown);
        SubscriptionState {
            sharing,
            acks: Fact::new(acks, Source::Wire),
            prefetch: Fact::new(prefetch, Source::Wire),
            ..SubscriptionState::default()
        }
    }

    pub fn acks(&self) -> Acks {
        self.acks.value().unwrap_or(Acks::Unknown)
    }

    pub fn prefetch(&self) -> Prefetch {
        self.prefetch.value().unwrap_or(Prefetch::Unknown)
    }

    pub fn is_active(&self) -> bool {
        self.status == Status::Active
    }

    pub fn cancel(&mut self) {
        self.status = self.status.max(Status::Cancelled);
    }

    /// Returns whether the broker keeps each delivery until it is settled.
    pub fn owes_acks(&self) -> bool {
        self.acks() == Acks::Manual && self.sharing != Sharing::Stream
    }

    /// One of its deliveries has been settled, so it does acknowledge.
    pub fn note_settlement(&mut self) {
        self.widened = self.widened.saturating_sub(1);
        self.acks.learn(Acks::Manual, Source::Inferred);
    }

    pub fn widen(&mut self, by: u32) {
        self.widened = self.widened.saturating_add(by).min(self.unacked);
    }

    fn enter(&mut self, epoch: Epoch) {
        if self.epoch != epoch {
            (self.epoch, self.unacked, self.full, self.credit) = (epoch, 0, None, None);
        }
    }

    fn fullness(&self) -> Option<Fullness> {
        match (self.credit, self.prefetch()) {
            _ if !self.is_active() || self.paused => None,
            (Some(0), _) => Some(Fullness::NoCredit),
            (_, Prefetch::Limit(limit)) if self.unacked.saturating_sub(self.widened) >= limit => {
                Some(Fullness::Prefetch(limit))
            }
            _ => None,
        }
    }
}

impl Subscription {
    pub fn as_consumer(&self) -> ConsumerRef<'_> {
        ConsumerRef {
            tag: self.tag.as_deref(),
            queue: self.queue.as_deref(),
            channel: self.channel,
            subscribed: self.subscribed.map(|(stamp, _)| stamp),
        }
    }
    /// `shared` is the channel's own limit, and how many of its deliveries are unsettled.
    pub fn deliver(
        &self,
        awaited: bool,
        shared: Window,
        stamp: Stamp,
        epoch: Epoch,
        judge: &mut Judge,
    ) {
        let state = &mut *self.state.borrow_mut();
        state.enter(epoch);
        state.deliveries += 1;
        state.credit = state.credit.map(|credit| credit.saturating_sub(1));
        if awaited {
            state.unacked += 1;
            state.max_unacked = state.max_unacked.max(state.unacked);
        }
        let shared_limit = match shared.prefetch {
            Prefetch::Limit(limit) if awaited && self.tag.is_some() && shared.unacked >= limit => {
                Some(Fullness::Prefetch(limit))
            }
            _ => None,
        };
        state.full = state
            .fullness()
            .or(shared_limit)
            .map(|fullness| (stamp, fullness));
        let unlimited =
            state.prefetch() == Prefetch::Unlimited && shared.prefetch == Prefetch::Unlimited;
        if awaited && unlimited && state.unacked == state.max_unacked {
            judge.observe(Observation::UnlimitedPeak {
                consumer: self.as_consumer(),
                unacked: state.unacked,
                stamp,
            });
        }
    }

    /// A delivery of the current epoch is outstanding no more, or again.
    pub fn count(&self, change: i32, epoch: Epoch) {
        let state = &mut *self.state.borrow_mut();
        state.enter(epoch);
        state.unacked = state.unacked.saturating_add_signed(change);
    }

    /// The same for a delivery whose ack waits for a commit.
    pub fn count_uncommitted(&self, change: i32, epoch: Epoch) {
        self.count(change, epoch);
        let state = &mut *self.state.borrow_mut();
        if let Some((since, Fullness::Prefetch(limit))) = state.full {
            state.full = Some((since, Fullness::Uncommitted(limit)));
        }
    }

    pub fn grant(&self, credit: u32, stamp: Stamp, epoch: Epoch, judge: &mut Judge) {
        let mut state = self.state.borrow_mut();
        state.enter(epoch);
        // A consumer that takes back the credit that it has left is paused, and not stalled.
        state.paused = credit == 0 && (state.paused || state.credit > Some(0));
        let is_changed = state.credit.replace(credit) != Some(credit);
        drop(state);
        if is_changed {
            self.end_stall(stamp, epoch, Ended::Yes, judge);
        }
    }

    /// The consumer has done something, or ended, and so has any stall.
    pub fn end_stall(&self, stamp: Stamp, epoch: Epoch, ended: Ended, judge: &mut Judge) {
        let stalled = self.suspect_stall(stamp, epoch, ended, judge);
        let state = &mut *self.state.borrow_mut();
        state.enter(epoch);
        state.stalled += stalled;
        state.full = state.fullness().map(|fullness| (stamp, fullness));
    }

    /// Files a stall if there is one, and returns its length.
    pub fn suspect_stall(&self, now: Stamp, epoch: Epoch, ended: Ended, judge: &mut Judge) -> Span {
        let state = self.state.borrow();
        match state.full {
            Some((since, fullness))
                if now.since(since) >= STALL && state.epoch == epoch && epoch.is_two_sided() =>
            {
                let period = Period {
                    since,
                    until: now,
                    ended,
                };
                judge.observe(Observation::Stall(self.as_consumer(), fullness, period));
                now.since(since)
            }
            _ => Span::ZERO,
        }
    }

    /// Only where every delivery and settlement of the consumer has been seen.
    pub fn window(&self, shared: Window, epoch: Epoch) -> Option<Window> {
        let state = self.state.borrow();
        let exact = self
            .subscribed
            .is_some_and(|(_, subscribed)| subscribed == epoch)
            && epoch.is_two_sided();
        (exact && state.acks() != Acks::Automatic).then(|| {
            match (state.prefetch(), shared.prefetch) {
                (Prefetch::Unlimited, Prefetch::Limit(_)) => shared,
                (prefetch, _) => Window {
                    unacked: state.unacked,
                    prefetch,
                },
            }
        })
    }

    /// Returns `None` for gets.
    pub fn report(&self, shared: Prefetch) -> Option<Consumer> {
        let state = self.state.borrow();
        let limited_by_channel =
            state.prefetch() == Prefetch::Unlimited && state.acks() != Acks::Automatic;
        Some(Consumer {
            tag: self.tag.clone()?,
            queue: self.queue.get().cloned(),
            acks: state.acks(),
            prefetch: if limited_by_channel && matches!(shared, Prefetch::Limit(_)) {
                shared
            } else {
                state.prefetch()
            },
            deliveries: state.deliveries,
            acked: state.acked,
            // A consumer that is not known to acknowledge may owe nothing.
            max_unacked: if state.acks() == Acks::Unknown {
                0
            } else {
                state.max_unacked
            },
            stalled: state.stalled,
        })
    }
}
