//! Measures how long messages wait, and counts those whose wait the capture does not show whole.

use std::collections::BTreeMap;

use super::ages::Ages;
use super::undelivered::Undelivered;
use super::{Axis, Distribution};
use crate::model::{
    Acks, Kind, Message, MessageNotes, Outcome, Rpc, Settlement, Source, Span, Stamp, named,
};

named! {
    /// A kind of wait.
    Latency {
        /// From a publish to its confirm.
        Confirm = "confirm",
        /// From a publish to its first delivery from each queue.
        Delivery = "delivery",
        /// From a message's own timestamp to its delivery.
        Age = "age",
        /// From a delivery to its ack.
        Ack = "ack",
        /// From a delivery to any settlement other than an ack.
        Reject = "reject",
        /// From an RPC call to its reply.
        Rpc = "rpc",
    }
}

impl Latency {
    /// Returns the wait that a settlement ends, or `None` if the broker refused a publish.
    pub fn ended_by(outcome: Outcome) -> Option<Latency> {
        match outcome {
            Outcome::Confirm => Some(Latency::Confirm),
            Outcome::Ack => Some(Latency::Ack),
            Outcome::Nack | Outcome::Reject | Outcome::Release | Outcome::Modify => {
                Some(Latency::Reject)
            }
            Outcome::ConfirmNack | Outcome::ConfirmUnroutable => None,
        }
    }
}

pub fn is_first_delivery(message: &Message<'_>) -> bool {
    matches!(message.kind, Kind::Deliver | Kind::Get)
        && !message.redelivered
        && message.death.is_none()
}

#[derive(Default)]
pub struct Latencies {
    /// The waits in nanoseconds. A kind that was never measured has no entry.
    pub measured: BTreeMap<Latency, Distribution>,
    pub unanswered_calls: u64,
    /// How many of the measured confirms were paired with their publishes by inference.
    pub inferred_confirms: u64,
    pub ages: Ages,
    /// The number of first deliveries whose publishes the capture does not hold.
    unmatched_deliveries: u64,
    undelivered: Undelivered,
    /// The number of publishes for which a confirm is due, whether or not it has come.
    confirms_due: u64,
    /// The number of deliveries for which an ack or a reject is due, whether or not it has come.
    acks_due: u64,
}

/// The publishes that had no delivery by the end of the capture.
#[derive(Clone, Copy)]
pub struct StillWaiting {
    pub count: u64,
    /// How long the oldest of them had waited by then.
    pub longest: Span,
}

impl Latencies {
    /// Adds a message's waits. A stored message has no `stamp`.
    pub(super) fn add_message(
        &mut self,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        stamp: Option<Stamp>,
    ) {
        if is_first_delivery(message) {
            match notes.published.zip(stamp) {
                Some((publish, _)) if publish.was_retained => {}
                Some((publish, stamp)) => self.measure(Latency::Delivery, publish.stamp, stamp),
                None => self.unmatched_deliveries += 1,
            }
        }

        if let Some(stamp) = stamp
            && let Some(age) = self.ages.add(message, stamp)
        {
            self.add_wait(Latency::Age, age, stamp);
        }

        let settlements_due = u64::from(notes.acks == Acks::Manual);
        if message.kind == Kind::Publish
            && let Some(stamp) = stamp
        {
            self.undelivered.add(notes.id, stamp.time);
            self.confirms_due += settlements_due;
        } else {
            if let Some(publish) = notes.published {
                self.undelivered.remove(publish.id);
            }
            self.acks_due += settlements_due;
        }
    }

    pub(super) fn add_settlement(&mut self, settlement: &Settlement<'_>, stamp: Stamp) {
        let Some(latency) = Latency::ended_by(settlement.outcome) else {
            // A publish that the broker refused awaits neither a confirm nor a delivery.
            self.undelivered.remove(settlement.message);
            self.confirms_due = self.confirms_due.saturating_sub(1);
            return;
        };
        if latency == Latency::Confirm {
            self.inferred_confirms += u64::from(settlement.pairing == Source::Inferred);
        }
        self.measure(latency, settlement.sent, stamp);
    }

    pub(super) fn add_call(&mut self, call: &Rpc<'_>) {
        let (_, requested) = call.request;
        match call.reply {
            Some((_, replied)) => self.measure(Latency::Rpc, requested, replied),
            None => self.unanswered_calls += 1,
        }
    }

    fn measure(&mut self, latency: Latency, start: Stamp, end: Stamp) {
        self.add_wait(latency, end.since(start), end);
    }

    fn add_wait(&mut self, latency: Latency, Span(nanos): Span, end: Stamp) {
        let distribution = self.measured.entry(latency).or_default();
        distribution.add(nanos.unsigned_abs(), Some(end));
    }

    /// Returns how many messages a latency leaves out, because the capture lacks the start or the
    /// end of their wait.
    pub(super) fn left_out(&self, latency: Latency) -> u64 {
        let measured = |latency| self.measured.get(&latency).map_or(0, Distribution::count);
        match latency {
            Latency::Confirm => self.confirms_due.saturating_sub(measured(Latency::Confirm)),
            Latency::Delivery => self.unmatched_deliveries,
            Latency::Age => self.ages.from_the_future,
            Latency::Ack => {
                let settled = measured(Latency::Ack) + measured(Latency::Reject);
                self.acks_due.saturating_sub(settled)
            }
            // Deliveries that were never settled are counted under `Ack`.
            Latency::Reject => 0,
            Latency::Rpc => self.unanswered_calls,
        }
    }

    /// Returns the publishes that had no delivery by the end of `axis`, if there are any.
    pub(super) fn still_waiting(&self, axis: Option<Axis>) -> Option<StillWaiting> {
        let oldest = self.undelivered.oldest()?;
        Some(StillWaiting {
            count: self.undelivered.count(),
            longest: axis?.end().since(oldest),
        })
    }
}
