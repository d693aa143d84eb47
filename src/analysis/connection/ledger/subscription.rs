//! One consumer: what it has subscribed to, how full its prefetch window is, and whether it stalls.
//!
//! A channel's gets from one queue are treated as a consumer without a tag. An *epoch* is a stretch
//! of the connection in which the capture has lost no bytes.

use std::cell::{OnceCell, RefCell};

use super::pace::Pace;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::correlate::identity::QueueKey;
use crate::analysis::correlate::queue_start::QueueStart;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{
    AUTOMATIC_AFTER, AUTOMATIC_DELIVERIES, CONSUMER_STALL,
};
use crate::analysis::observation::{ConsumerRef, Ended, Fullness, Observation, Period};
use crate::model::{
    Acks, Consumer, ConsumerSources, Fact, Prefetch, Sharing, Source, Span, Stamp, Window,
};

/// A consumer. Its channel and each of its unsettled deliveries share it.
pub struct Subscription {
    /// The consumer tag. Gets have none.
    pub tag: Option<Box<[u8]>>,
    pub queue: Fact<Box<[u8]>>,
    /// If `queue` is unknown, the queue that its deliveries name by their route.
    pub inferred_queue: OnceCell<Box<[u8]>>,
    pub channel: Option<u16>,
    /// The key of its queue, if the queue is known.
    pub queue_key: Option<QueueKey>,
    /// A key of its own, for when its queue is not known or each consumer gets its own copies.
    pub private_key: QueueKey,
    /// When it subscribed, if that was captured.
    pub subscribed: Option<Start>,
    pub state: RefCell<SubscriptionState>,
}

/// When a consumer subscribed or a channel opened.
#[derive(Clone, Copy)]
pub struct Start {
    pub stamp: Stamp,
    pub epoch: Epoch,
}

/// The part of a consumer that changes.
#[derive(Default)]
pub struct SubscriptionState {
    pub acks: Fact<Acks>,
    pub prefetch: Fact<Prefetch>,
    pub sharing: Sharing,
    pub status: Status,
    pub pace: Pace,
    /// What the broker's state counts for it.
    pub listed: Option<ListedCounts>,
    /// Where it starts in its queue, if a command has shown that.
    pub start: Option<QueueStart>,
    pub deliveries: u64,
    pub acked: u64,
    /// The highest value that `unacked` has had.
    pub max_unacked: u32,
    /// The total time that it has spent in stalls.
    stalled: Span,
    /// Whether it has taken back its credit on purpose, which is no stall.
    is_paused: bool,
    /// How many unacked deliveries the consumer has exempted from its prefetch.
    pub exempt: u32,

    /// The epoch to which `exempt`, `unacked`, `credit` and `full` belong. A new epoch resets them.
    pub epoch: Epoch,
    /// How many deliveries of this epoch are unsettled. The true number is never lower.
    pub unacked: u32,
    /// How many more messages it may be sent, in a protocol that counts credit.
    pub credit: Option<u32>,
    /// Whether `credit` was last set by a guess, and not by a grant on the wire.
    is_credit_inferred: bool,
    /// Its longest time from a delivery to its next grant of credit, while its credit could not be
    /// counted.
    pub slowest_grant: Span,
    /// This is set while its prefetch or its credit allows no further delivery.
    full: Option<Full>,
}

/// The counts that the broker's state gives for a consumer. The state has no timestamp, so they are
/// believed only while the consumer's channel shows no ack and no delivery.
#[derive(Clone, Copy)]
pub struct ListedCounts {
    /// How many deliveries the consumer held, as far as its channel's total shows.
    pub unacked: u32,
    /// How many messages waited in its queue.
    pub ready: u64,
    /// How many consumers its queue had.
    pub consumers: Option<u32>,
}

/// A time in which a consumer can be sent nothing and settles nothing. A long one is a stall.
#[derive(Clone, Copy)]
struct Full {
    since: Stamp,
    why: Fullness,
}

/// A consumer's status only ever moves down this list.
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
    /// Returns the state of a consumer whose subscription is in the capture.
    pub fn new(sharing: Sharing, acks: Acks, prefetch: Prefetch) -> Self {
        let acks = (acks != Acks::Unknown).then_some(acks);
        let prefetch = (prefetch != Prefetch::Unknown).then_some(prefetch);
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

    /// Returns whether the broker keeps each delivery until it is settled.
    pub fn owes_acks(&self) -> bool {
        self.acks() == Acks::Manual && self.sharing != Sharing::Stream
    }

    /// Lets this many more deliveries stay unsettled without counting against the prefetch.
    pub fn exempt_from_prefetch(&mut self, deliveries: u32) {
        self.exempt = self.exempt.saturating_add(deliveries).min(self.unacked);
    }

    /// Returns the time since the consumer's latest delivery, if its credit cannot be counted and
    /// it has granted no more since. Such a consumer may have run out of credit.
    pub fn awaits_grant_for(&self, now: Stamp) -> Option<Span> {
        let (_, latest) = self.pace.deliveries?;
        (self.is_credit_inferred && self.credit.is_none() && self.status == Status::Active)
            .then(|| now.since(latest))
    }

    /// Returns whether the consumer has taken so many deliveries for so long without an ack that it
    /// most likely needs none.
    fn seems_automatic(&self) -> bool {
        let lasted = self.pace.deliveries.map(|(first, last)| last.since(first));
        self.acks() == Acks::Unknown
            && self.deliveries >= AUTOMATIC_DELIVERIES
            && lasted >= Some(AUTOMATIC_AFTER)
    }

    /// Forgets what was counted in an earlier epoch, since lost bytes may have changed it.
    fn enter_epoch(&mut self, epoch: Epoch) {
        if self.epoch != epoch {
            self.epoch = epoch;
            self.unacked = 0;
            self.exempt = 0;
            self.credit = None;
            self.full = None;
        }
    }

    /// Returns why its own credit or prefetch allows no further delivery, or `None` if it has room
    /// or wants no messages.
    fn fullness(&self) -> Option<Fullness> {
        if self.status != Status::Active || self.is_paused {
            return None;
        }
        match self.credit {
            Some(0) if self.is_credit_inferred => return Some(Fullness::InferredNoCredit),
            Some(0) => return Some(Fullness::NoCredit),
            _ => {}
        }
        // A prefetch that the wire has not stated may be wrong. So a stall of such a consumer is
        // inferred from the timing of its acks instead.
        if self.prefetch.source() != Some(Source::Wire) {
            return None;
        }
        match self.prefetch() {
            Prefetch::Limit(limit) if self.unacked.saturating_sub(self.exempt) >= limit => {
                Some(Fullness::Prefetch(limit))
            }
            _ => None,
        }
    }
}

impl Subscription {
    /// Returns its queue, whether that is known or inferred.
    pub fn queue(&self) -> Option<&[u8]> {
        self.queue
            .as_deref()
            .or(self.inferred_queue.get().map(Box::as_ref))
    }

    /// Describes the consumer for the findings.
    pub fn as_consumer(&self) -> ConsumerRef<'_> {
        ConsumerRef {
            tag: self.tag.as_deref(),
            queue: self.queue(),
            channel: self.channel,
            subscribed: self.subscribed.map(|start| start.stamp),
        }
    }

    /// Returns whether the consumer can have got a publish of this time only because the broker
    /// retained it for later subscribers.
    pub fn is_sent_as_retained(&self, published: Stamp) -> bool {
        let state = self.state.borrow();
        state.sharing == Sharing::Copies
            && matches!(state.start, Some(QueueStart::EmptyAt(_)))
            && self.subscribed.is_some_and(|start| published < start.stamp)
    }

    pub fn is_active(&self) -> bool {
        self.state.borrow().status == Status::Active
    }

    pub fn cancel(&self) {
        let mut state = self.state.borrow_mut();
        state.status = state.status.max(Status::Cancelled);
    }

    /// Counts a delivery, and notes whether it has filled the window.
    ///
    /// `acks` says how this delivery is settled. `shared` is the window that the channel's
    /// consumers share, with this delivery in it.
    pub fn count_delivery(
        &self,
        acks: Acks,
        shared: Window,
        stamp: Stamp,
        epoch: Epoch,
        judge: &mut Judge,
    ) {
        let mut state = self.state.borrow_mut();
        state.enter_epoch(epoch);
        state.deliveries += 1;
        state.credit = state.credit.map(|credit| credit.saturating_sub(1));
        let awaits_ack = acks != Acks::Automatic;
        if awaits_ack {
            state.unacked += 1;
            state.max_unacked = state.max_unacked.max(state.unacked);
        }
        // It holds more than a prefetch that the wire has not stated, so that prefetch is wrong.
        if let Prefetch::Limit(limit) = state.prefetch()
            && state.unacked > limit
            && state.prefetch.source() != Some(Source::Wire)
        {
            state.prefetch = Fact::default();
        }

        let shared_fullness = match shared.prefetch {
            Prefetch::Limit(limit)
                if awaits_ack && self.tag.is_some() && shared.unacked >= limit =>
            {
                Some(Fullness::Prefetch(limit))
            }
            _ => None,
        };
        let fullness = state.fullness().or(shared_fullness);
        state.full = fullness.map(|why| Full { since: stamp, why });

        let is_unlimited =
            state.prefetch() == Prefetch::Unlimited && shared.prefetch == Prefetch::Unlimited;
        if awaits_ack && is_unlimited && state.unacked == state.max_unacked {
            judge.observe(Observation::UnlimitedPeak {
                consumer: self.as_consumer(),
                unacked: state.unacked,
                stamp,
            });
        }
    }

    /// Changes the count of unacked deliveries: by -1 when one of the current epoch is no longer
    /// outstanding, and by 1 when it is outstanding again.
    pub fn adjust_unacked(&self, change: i32, epoch: Epoch) {
        let mut state = self.state.borrow_mut();
        state.enter_epoch(epoch);
        state.unacked = state.unacked.saturating_add_signed(change);
    }

    /// Changes the count of unacked deliveries for one whose ack is part of a transaction. If the
    /// prefetch is full, the missing commit is to blame from now on.
    pub fn adjust_uncommitted(&self, change: i32, epoch: Epoch) {
        self.adjust_unacked(change, epoch);
        if let Some(full) = &mut self.state.borrow_mut().full
            && let Fullness::Prefetch(limit) = full.why
        {
            full.why = Fullness::Uncommitted(limit);
        }
    }

    /// Sets how many more messages the consumer may be sent.
    pub fn set_credit(&self, credit: u32, stamp: Stamp, epoch: Epoch, judge: &mut Judge) {
        let mut state = self.state.borrow_mut();
        state.enter_epoch(epoch);
        if let Some(wait) = state.awaits_grant_for(stamp) {
            state.slowest_grant = state.slowest_grant.max(wait);
        }
        state.is_credit_inferred = false;
        let previous = state.credit.replace(credit);
        // A consumer that takes back the credit that it has left is paused, and not stalled.
        let had_credit = previous.is_some_and(|credit| credit > 0);
        state.is_paused = credit == 0 && (state.is_paused || had_credit);
        drop(state);

        if previous != Some(credit) {
            self.end_stall(stamp, epoch, Ended::Yes, judge);
        }
    }

    /// Replaces the credit with a guess, or with none. A wait that this ends was no stall.
    pub fn infer_credit(&self, credit: Option<u32>, epoch: Epoch) {
        let mut state = self.state.borrow_mut();
        state.enter_epoch(epoch);
        state.credit = credit;
        state.is_credit_inferred = true;
        state.full = None;
    }

    /// Reports the current stall, if there is one, and starts timing anew.
    ///
    /// `ended` is `Yes` if the consumer has done something, and `No` if the stall is only cut short
    /// by the end of the consumer or of the capture.
    pub fn end_stall(&self, stamp: Stamp, epoch: Epoch, ended: Ended, judge: &mut Judge) {
        let length = self.report_stall(stamp, epoch, ended, judge);
        let mut state = self.state.borrow_mut();
        state.enter_epoch(epoch);
        state.stalled += length;
        state.full = state.fullness().map(|why| Full { since: stamp, why });
    }

    /// Reports a stall if the window has been full for [`CONSUMER_STALL`] and nothing was lost
    /// meanwhile. Returns its length, or zero if there is none.
    pub fn report_stall(&self, now: Stamp, epoch: Epoch, ended: Ended, judge: &mut Judge) -> Span {
        let state = self.state.borrow();
        let Some(Full { since, why }) = state.full else {
            return Span::ZERO;
        };
        let length = now.since(since);
        if length < CONSUMER_STALL || !epoch.has_seen_all_since(state.epoch) {
            return Span::ZERO;
        }
        let period = Period {
            since,
            until: now,
            ended,
        };
        judge.observe(Observation::Stall(self.as_consumer(), why, period));
        length
    }

    /// Returns the window that limits the consumer, which is its own or the channel's `shared` one.
    /// Returns `None` if it does not acknowledge, or if the capture lacks a part of its life.
    pub fn window(&self, shared: Window, epoch: Epoch) -> Option<Window> {
        let state = self.state.borrow();
        if !epoch.has_seen_all_since(self.subscribed?.epoch) || state.acks() == Acks::Automatic {
            return None;
        }
        Some(match (state.prefetch(), shared.prefetch) {
            (Prefetch::Unlimited, Prefetch::Limit(_)) => shared,
            (prefetch, _) => Window {
                unacked: state.unacked,
                prefetch,
            },
        })
    }

    /// Returns the consumer's record, or `None` for gets. `shared` is the channel's prefetch, and
    /// `has_acks` says whether anything has been settled on that channel.
    pub fn to_record(&self, shared: Prefetch, has_acks: bool) -> Option<Consumer> {
        let state = self.state.borrow();
        let mut ack_mode = state.acks;
        if !has_acks && state.seems_automatic() {
            ack_mode.learn(Acks::Automatic, Source::Inferred);
        }
        let acks = ack_mode.value().unwrap_or_default();
        let prefetch = match (state.prefetch(), shared) {
            (Prefetch::Unlimited, Prefetch::Limit(_)) if acks != Acks::Automatic => shared,
            (own, _) => own,
        };
        // A consumer that is not known to acknowledge may never have owed anything.
        let max_unacked = if state.acks() == Acks::Unknown {
            0
        } else {
            state.max_unacked
        };
        Some(Consumer {
            tag: self.tag.clone()?,
            queue: self.queue().map(Box::from),
            acks,
            prefetch,
            deliveries: state.deliveries,
            acked: state.acked,
            max_unacked,
            stalled: state.stalled,
            sources: ConsumerSources {
                queue: self
                    .queue
                    .source()
                    .or(self.inferred_queue.get().map(|_| Source::Inferred)),
                acks: ack_mode.source(),
                prefetch: state.prefetch.source(),
            },
        })
    }
}
