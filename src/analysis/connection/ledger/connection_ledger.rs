//! The state that a connection's ledger holds, and the questions that it answers.

use super::channel::{Channel, Channels};
use super::context::Budgets;
use super::empty_queues::EmptyQueues;
use super::entry::Entry;
use super::subscription::Subscription;
use super::transactions::Transactions;
use crate::analysis::correlate::identity::QueueKey;
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::observation::Awaited;
use crate::model::{Change, Scope, Side, Stamp};

/// The account of which messages on a connection are unsettled, and which consumer holds each.
#[derive(Default)]
pub struct Ledger {
    pub(super) channels: Channels,
    pub(super) transactions: Transactions,
    pub vhost: Vhost,
    /// Whether the broker has closed the connection with an error. It then reads nothing more but
    /// the answer to that.
    pub is_closed_by_error: bool,
    /// The latest queue for which the broker has said how many messages it holds.
    pub declared: Option<Declared>,
    pub(super) empty_queues: EmptyQueues,
    /// How many channels there were at the last check for a leak.
    pub(super) channels_at_leak_check: usize,
}

/// A queue that the client has declared, and how many messages waited in it then.
#[derive(Clone, Copy)]
pub struct Declared {
    queue: QueueKey,
    pub ready: u32,
    pub stamp: Stamp,
}

impl Declared {
    pub fn is_of(&self, queue: &[u8]) -> bool {
        self.queue == QueueKey::of(queue)
    }
}

impl Ledger {
    /// Returns the channel of this scope, and adds it if it is new. Returns `None` if there is no
    /// room for another channel, which the decoder has then reported.
    #[inline(always)]
    pub(super) fn channel(
        &mut self,
        scope: Scope,
        number: Option<u16>,
        budgets: &Budgets,
    ) -> Option<&mut Channel> {
        self.channels
            .get_or_make(scope, move || Channel::new(number, budgets))
    }

    pub(super) fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        let channels = self.channels.sorted();
        channels
            .flat_map(|channel| channel.consumers.all())
            .map(|subscription| &**subscription)
    }

    /// Returns one of the consumers that have not been cancelled.
    pub fn active_consumer(&self) -> Option<&Subscription> {
        self.subscriptions()
            .find(|subscription| subscription.tag.is_some() && subscription.is_active())
    }

    pub fn note_change(&mut self, change: &Change<'_>, stamp: Stamp) {
        self.empty_queues.note_change(change, stamp.time);
        if let Change::Queue {
            name,
            ready: Some(ready),
            ..
        } = *change
        {
            self.declared = Some(Declared {
                queue: QueueKey::of(name),
                ready,
                stamp,
            });
        }
    }

    /// Forgets all channels and transactions, without a finding or a record.
    pub fn forget(&mut self) {
        *self = Ledger {
            vhost: self.vhost,
            ..Ledger::default()
        };
    }

    /// Returns whether the broker discards what the client sends in this scope. It does so once it
    /// has closed the channel or the connection with an error.
    #[inline]
    pub(super) fn is_discarded_by_broker(&mut self, scope: Scope) -> bool {
        // `get_mut` is the faster lookup, because it tries the latest channel first.
        self.is_closed_by_error
            || self
                .channels
                .get_mut(scope)
                .is_some_and(|channel| channel.closed_by[Side::Server] && channel.has_failed)
    }

    /// Returns whether the broker has closed this scope or the connection, with an error or not.
    pub fn is_closed_by_broker(&self, scope: Scope) -> bool {
        self.is_closed_by_error
            || self
                .channels
                .get(scope)
                .is_some_and(|channel| channel.closed_by[Side::Server])
    }

    /// Returns the oldest delivery for which the client owes an ack, in this scope if one is given.
    pub fn oldest_delivery(&self, scope: Option<Scope>) -> Option<Awaited<'_>> {
        self.channels
            .iter()
            .filter(|(own, _)| scope.is_none_or(|scope| scope == *own))
            .filter_map(|(_, channel)| channel.outstanding[Side::Client].iter().next())
            .filter(|entry| entry.needs_settlement())
            .min_by_key(|entry| (entry.stamp, entry.id))
            .map(Entry::as_awaited)
    }
}
