//! Where deliveries come from: a consumer, or a channel's gets from one queue.

use std::cell::RefCell;

use super::Epoch;
use crate::analysis::findings::{self, Casebook, Over};
use crate::analysis::journeys::Lane;
use crate::model::*;

const STALL: Span = Span::seconds(5);
const FLOOD: u32 = 100;

pub struct Tap {
    /// Gets have none.
    pub tag: Option<Box<[u8]>>,
    pub queue: Option<Box<[u8]>>,
    pub channel: Option<u16>,
    /// That of its queue, if the queue is known.
    pub shared_lane: Option<Lane>,
    pub own_lane: Lane,
    /// The packet and epoch in which it subscribed.
    pub subscribed: Option<(Stamp, Epoch)>,
    pub flow: RefCell<Flow>,
}

#[derive(Default)]
pub struct Flow {
    pub acks: Acks,
    pub prefetch: Prefetch,
    pub sharing: Sharing,
    pub standing: Standing,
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
pub enum Standing {
    #[default]
    Active,
    /// It is sent nothing more, but can still settle what it has.
    Cancelled,
    /// The broker has taken back what it had, and takes back whatever is still on its way.
    Gone,
}

#[derive(Clone, Copy)]
pub enum Fullness {
    Prefetch(u32),
    /// The same, with acks that wait for a commit.
    Uncommitted(u32),
    NoCredit,
}

impl Flow {
    pub fn new(sharing: Sharing, acks: Acks, prefetch: Prefetch) -> Self {
        Flow { sharing, acks, prefetch, ..Flow::default() }
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        self.standing == Standing::Active
    }

    pub fn cancel(&mut self) {
        self.standing = self.standing.max(Standing::Cancelled);
    }

    /// Whether the broker keeps each delivery until it is settled.
    pub fn owes_acks(&self) -> bool {
        self.acks == Acks::Manual && self.sharing != Sharing::Stream
    }

    /// One of its deliveries has been settled, so it does acknowledge.
    #[inline]
    pub fn note_settlement(&mut self) {
        self.widened = self.widened.saturating_sub(1);
        if self.acks != Acks::Batched {
            self.acks = Acks::Manual;
        }
    }

    pub fn widen(&mut self, by: u32) {
        self.widened = self.widened.saturating_add(by).min(self.unacked);
    }

    #[inline]
    fn enter(&mut self, epoch: Epoch) {
        if self.epoch != epoch {
            (self.epoch, self.unacked, self.full, self.credit) = (epoch, 0, None, None);
        }
    }

    #[inline]
    fn fullness(&self) -> Option<Fullness> {
        match (self.credit, self.prefetch) {
            _ if !self.is_active() || self.paused => None,
            (Some(0), _) => Some(Fullness::NoCredit),
            (_, Prefetch::Limit(limit)) if self.unacked.saturating_sub(self.widened) >= limit => {
                Some(Fullness::Prefetch(limit))
            }
            _ => None,
        }
    }
}

impl Tap {
    /// `shared` is the channel's own limit, and how many of its deliveries are unsettled.
    #[inline]
    pub fn deliver(&self, awaited: bool, shared: Window, stamp: Stamp, epoch: Epoch, cases: &mut Casebook) {
        let flow = &mut *self.flow.borrow_mut();
        flow.enter(epoch);
        flow.deliveries += 1;
        flow.credit = flow.credit.map(|credit| credit.saturating_sub(1));
        if awaited {
            flow.unacked += 1;
            flow.max_unacked = flow.max_unacked.max(flow.unacked);
        }
        let shared_limit = match shared.prefetch {
            Prefetch::Limit(limit) if awaited && self.tag.is_some() && shared.unacked >= limit => {
                Some(Fullness::Prefetch(limit))
            }
            _ => None,
        };
        flow.full = flow.fullness().or(shared_limit).map(|fullness| (stamp, fullness));
        let unlimited = flow.prefetch == Prefetch::Unlimited && shared.prefetch == Prefetch::Unlimited;
        if awaited && unlimited && flow.unacked >= FLOOD && flow.unacked == flow.max_unacked {
            findings::delivery::unlimited_prefetch(cases, self, stamp, flow.unacked);
        }
    }

    /// A delivery of the current epoch is outstanding no more, or again.
    #[inline]
    pub fn count(&self, change: i32, epoch: Epoch) {
        let flow = &mut *self.flow.borrow_mut();
        flow.enter(epoch);
        flow.unacked = flow.unacked.saturating_add_signed(change);
    }

    /// The same for a delivery whose ack waits for a commit.
    pub fn count_uncommitted(&self, change: i32, epoch: Epoch) {
        self.count(change, epoch);
        let flow = &mut *self.flow.borrow_mut();
        if let Some((since, Fullness::Prefetch(limit))) = flow.full {
            flow.full = Some((since, Fullness::Uncommitted(limit)));
        }
    }

    pub fn grant(&self, credit: u32, stamp: Stamp, epoch: Epoch, cases: &mut Casebook) {
        let mut flow = self.flow.borrow_mut();
        flow.enter(epoch);
        // A consumer that takes back the credit that it has left is paused, and not stalled.
        flow.paused = credit == 0 && (flow.paused || flow.credit > Some(0));
        let is_changed = flow.credit.replace(credit) != Some(credit);
        drop(flow);
        if is_changed {
            self.relieve(stamp, epoch, Over::Yes, cases);
        }
    }

    /// The consumer has done something, or ended, and so has any stall.
    #[inline]
    pub fn relieve(&self, stamp: Stamp, epoch: Epoch, over: Over, cases: &mut Casebook) {
        let stalled = self.suspect_stall(stamp, epoch, over, cases);
        let flow = &mut *self.flow.borrow_mut();
        flow.enter(epoch);
        flow.stalled += stalled;
        flow.full = flow.fullness().map(|fullness| (stamp, fullness));
    }

    /// Files a stall if there is one, and gives its length.
    #[inline]
    pub fn suspect_stall(&self, now: Stamp, epoch: Epoch, over: Over, cases: &mut Casebook) -> Span {
        let flow = self.flow.borrow();
        match flow.full {
            Some((since, fullness))
                if now.since(since) >= STALL && flow.epoch == epoch && epoch.is_two_sided() =>
            {
                findings::delivery::prefetch_stall(cases, self, fullness, since, now, over);
                now.since(since)
            }
            _ => Span::ZERO,
        }
    }

    /// Only where every delivery and settlement of the consumer has been seen.
    #[inline]
    pub fn window(&self, shared: Window, epoch: Epoch) -> Option<Window> {
        let flow = self.flow.borrow();
        let exact =
            self.subscribed.is_some_and(|(_, subscribed)| subscribed == epoch) && epoch.is_two_sided();
        (exact && flow.acks != Acks::Automatic).then(|| match (flow.prefetch, shared.prefetch) {
            (Prefetch::Unlimited, Prefetch::Limit(_)) => shared,
            (prefetch, _) => Window { unacked: flow.unacked, prefetch },
        })
    }

    /// Nothing for gets.
    pub fn report(&self, shared: Prefetch) -> Option<Consumer> {
        let flow = self.flow.borrow();
        let limited_by_channel = flow.prefetch == Prefetch::Unlimited && flow.acks != Acks::Automatic;
        Some(Consumer {
            tag: self.tag.clone()?,
            queue: self.queue.clone(),
            acks: flow.acks,
            prefetch: if limited_by_channel && matches!(shared, Prefetch::Limit(_)) {
                shared
            } else {
                flow.prefetch
            },
            deliveries: flow.deliveries,
            acked: flow.acked,
            // A consumer that is not known to acknowledge may owe nothing.
            max_unacked: if flow.acks == Acks::Unknown { 0 } else { flow.max_unacked },
            stalled: flow.stalled,
        })
    }
}
