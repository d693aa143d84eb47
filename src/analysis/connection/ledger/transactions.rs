//! Holds the publishes and settlements that wait for a commit, and applies or undoes them when
//! their transaction ends.

use std::collections::BTreeMap;

use super::channel::{Channels, Expectation};
use super::context::Context;
use super::entry::Settled;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::correlate::twins::Serial;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::OVERDUE;
use crate::analysis::observation::{Fate, Observation};
use crate::model::{Scope, Side, Stamp, Transaction};
use crate::util::budget::Share;

/// The open transactions of one connection.
#[derive(Default)]
pub struct Transactions {
    open: BTreeMap<Transaction, OpenTransaction>,
}

struct OpenTransaction {
    /// Each settlement, with the scope of the channel that its delivery came on.
    settlements: Vec<(Scope, Settled)>,
    publishes: Vec<Serial>,
    /// The epoch in which it began, or `None` once the client has asked for a commit.
    uncommitted_since: Option<Epoch>,
    /// How many settlements and publishes it holds, which is charged to a budget.
    size: Share,
}

impl OpenTransaction {
    /// Returns whether no commit has been asked for, and the capture would have shown one.
    fn is_certainly_uncommitted(&self, epoch: Epoch) -> bool {
        self.uncommitted_since
            .is_some_and(|since| epoch.has_seen_all_since(since))
    }
}

impl Transactions {
    /// Returns the transaction with room for one more publish or settlement, and begins it if it is
    /// new. If there is no room, it is too large or its end was lost, so all of it is forgotten.
    fn reserve_one(
        &mut self,
        transaction: Transaction,
        context: &mut Context<'_>,
    ) -> Option<&mut OpenTransaction> {
        let mut open = self
            .open
            .remove(&transaction)
            .unwrap_or_else(|| OpenTransaction {
                settlements: Vec::new(),
                publishes: Vec::new(),
                uncommitted_since: Some(context.epoch),
                size: context.budgets.outstanding.share(),
            });
        if let Err(limit) = open.size.grow(1) {
            context.report_limit(limit);
            return None;
        }
        Some(self.open.entry(transaction).or_insert(open))
    }

    pub fn add_publish(
        &mut self,
        transaction: Transaction,
        serial: Serial,
        context: &mut Context<'_>,
    ) {
        if let Some(open) = self.reserve_one(transaction, context) {
            open.publishes.push(serial);
        }
    }

    pub fn add_settlement(
        &mut self,
        transaction: Transaction,
        scope: Scope,
        settled: Settled,
        context: &mut Context<'_>,
    ) {
        if let Some(open) = self.reserve_one(transaction, context) {
            open.settlements.push((scope, settled));
        }
    }

    /// Notes that the client has asked for a commit. If the broker's answer never comes, nobody can
    /// tell whether the transaction was committed.
    pub fn note_commit_request(&mut self, transaction: Transaction) {
        if let Some(open) = self.open.get_mut(&transaction) {
            open.uncommitted_since = None;
        }
    }

    /// Lets the transaction's settlements take effect, and adds them to `context.settled`.
    pub fn commit(
        &mut self,
        transaction: Transaction,
        channels: &mut Channels,
        context: &mut Context<'_>,
    ) {
        let Some(open) = self.open.remove(&transaction) else {
            return;
        };
        // The list is moved out of the context for a while, so that both can be borrowed at once.
        let mut list = std::mem::take(context.settled);
        let first_new = list.len();
        for (_, settled) in open.settlements {
            settled.take_effect(context.journeys);
            list.push(settled);
        }

        // Only in a channel's transaction have the deliveries gone on filling their windows.
        if let Transaction::OfChannel(scope) = transaction
            && let Some(channel) = channels.get_mut(scope)
        {
            let committed = &list[first_new..];
            for Settled { entry, .. } in committed {
                channel.adjust_uncommitted(entry, -1, context.epoch);
            }
            channel.make_room(committed, context);
        }
        *context.settled = list;
    }

    /// Voids the transaction's publishes, and makes the deliveries in it outstanding again.
    pub fn roll_back(
        &mut self,
        transaction: Transaction,
        channels: &mut Channels,
        context: &mut Context<'_>,
    ) {
        let Some(open) = self.open.remove(&transaction) else {
            return;
        };
        // The deliveries are about to be charged to the same budget again.
        drop(open.size);
        for serial in open.publishes {
            context.journeys.void(serial);
        }

        for (scope, Settled { mut entry, .. }) in open.settlements.into_iter().rev() {
            let Some(channel) = channels.get_mut(scope) else {
                continue;
            };
            // After a rollback, a second ack for the same tag is no mistake.
            channel.recent_settlements.clear();
            let expectation = match transaction {
                Transaction::OfChannel(_) => {
                    channel.adjust_uncommitted(&entry, -1, context.epoch);
                    Expectation::Expected
                }
                Transaction::Named(_) => {
                    // A broker with named transactions may deliver the message again instead of
                    // waiting for another ack. So the entry is moved to the one-sided epoch, in
                    // which the absence of that ack is never a finding.
                    entry.requeue(context.journeys);
                    entry.epoch = Epoch::ONE_SIDED;
                    Expectation::InDoubt
                }
            };
            if let Some(subscription) = entry.counting_subscription(context.epoch) {
                subscription.adjust_unacked(1, context.epoch);
            }
            channel.await_settlement(Side::Client, entry, expectation, context);
        }
    }

    /// Ends the transactions of a channel that has closed. If a `fate` is given, each delivery
    /// whose ack was certainly never committed is reported to the judge with it.
    pub fn abandon(&mut self, scope: Scope, fate: Option<Fate>, context: &mut Context<'_>) {
        if let Some(open) = self.open.remove(&Transaction::OfChannel(scope))
            && open.is_certainly_uncommitted(context.epoch)
        {
            for &serial in &open.publishes {
                context.journeys.void(serial);
            }
            for (_, Settled { entry, .. }) in &open.settlements {
                entry.requeue(context.journeys);
                if let Some(fate) = fate {
                    context.judge.observe(Observation::Uncommitted {
                        message: entry.as_awaited(),
                        now: context.stamp,
                        fate,
                    });
                }
            }
        }

        // A named transaction that settles this channel's deliveries may still be committed
        // elsewhere, so it is forgotten without a report.
        self.open.retain(|_, open| {
            open.settlements
                .first()
                .is_none_or(|(settled_in, _)| *settled_in != scope)
        });
    }

    /// Reports the overdue deliveries whose acks still wait for a commit.
    pub fn report_overdue(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        for open in self.open.values() {
            if !open.is_certainly_uncommitted(epoch) {
                continue;
            }
            for (_, Settled { entry, .. }) in &open.settlements {
                if now.since(entry.stamp) >= OVERDUE {
                    judge.observe(Observation::Uncommitted {
                        message: entry.as_awaited(),
                        now,
                        fate: Fate::StillWaiting,
                    });
                }
            }
        }
    }
}
