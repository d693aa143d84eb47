//! Publishes and settlements that wait for a commit.

use std::collections::BTreeMap;

use super::{Context, Epoch, Ledger, Settled};
use crate::analysis::correlate::journeys::Serial;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::OVERDUE;
use crate::analysis::observation::{Fate, Observation};
use crate::model::*;
use crate::util::budget::Share;

#[derive(Default)]
pub struct Transactions(BTreeMap<Transaction, Open>);

struct Open {
    settlements: Vec<(Scope, Settled)>,
    publishes: Vec<Serial>,
    /// While this is the current epoch, the transaction is known to have had no commit.
    uncommitted_in: Option<Epoch>,
    size: Share,
}

impl Open {
    fn is_uncommitted(&self, epoch: Epoch) -> bool {
        self.uncommitted_in == Some(epoch) && epoch.is_two_sided()
    }
}

impl Transactions {
    /// Returns `None` if there is no room for one more thing in it.
    fn grow(&mut self, transaction: Transaction, context: &mut Context<'_>) -> Option<&mut Open> {
        let mut open = self.0.remove(&transaction).unwrap_or_else(|| Open {
            settlements: Vec::new(),
            publishes: Vec::new(),
            uncommitted_in: Some(context.epoch),
            size: context.budgets.outstanding.share(),
        });
        // One that is too large, or whose end was lost, is dropped whole.
        open.size
            .grow(1)
            .map_err(|limit| context.limit_reached(limit))
            .ok()?;
        Some(self.0.entry(transaction).or_insert(open))
    }

    pub fn publish(&mut self, transaction: Transaction, serial: Serial, context: &mut Context<'_>) {
        self.grow(transaction, context)
            .into_iter()
            .for_each(|open| open.publishes.push(serial));
    }

    pub fn settle(
        &mut self,
        transaction: Transaction,
        scope: Scope,
        settled: Settled,
        context: &mut Context<'_>,
    ) {
        if let Some(open) = self.grow(transaction, context) {
            open.settlements.push((scope, settled));
        }
    }

    /// Without the broker's answer, nobody can tell any more whether it was committed.
    pub fn await_commit(&mut self, transaction: Transaction) {
        self.0
            .entry(transaction)
            .and_modify(|open| open.uncommitted_in = None);
    }

    /// A transaction dies with the channel whose deliveries it settles. With no `fate`, that is not worth a finding.
    pub fn abandon(&mut self, scope: Scope, fate: Option<Fate>, context: &mut Context<'_>) {
        if let Some(open) = self
            .0
            .remove(&Transaction::OfChannel(scope))
            .filter(|it| it.is_uncommitted(context.epoch))
        {
            open.publishes
                .iter()
                .for_each(|&serial| context.journeys.void(serial));
            for (_, Settled { entry, .. }) in &open.settlements {
                entry.requeue(context.journeys);
                if let Some(fate) = fate {
                    context.judge.observe(Observation::Uncommitted {
                        message: entry.awaited(),
                        now: context.stamp,
                        fate,
                    });
                }
            }
        }
        self.0.retain(|_, open| {
            open.settlements
                .first()
                .is_none_or(|(within, _)| *within != scope)
        });
    }

    /// Files the deliveries whose acks have waited too long for their commit.
    pub fn suspect(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        let settlements = self
            .0
            .values()
            .filter(|open| open.is_uncommitted(epoch))
            .flat_map(|open| &open.settlements);
        for (_, Settled { entry, .. }) in
            settlements.filter(|(_, it)| now.since(it.entry.stamp) >= OVERDUE)
        {
            judge.observe(Observation::Uncommitted {
                message: entry.awaited(),
                now,
                fate: Fate::StillWaiting,
            });
        }
    }
}

impl Ledger {
    pub(super) fn commit(&mut self, transaction: Transaction, context: &mut Context<'_>) {
        let Some(open) = self.transactions.0.remove(&transaction) else {
            return;
        };
        let start = context.settled.len();
        for (_, settled) in open.settlements {
            settled.take_effect(context.journeys);
            context.settled.push(settled);
        }
        if let Transaction::OfChannel(scope) = transaction
            && let Some(channel) = self.channels.get_mut(scope)
        {
            let settled = std::mem::take(context.settled);
            settled[start..]
                .iter()
                .for_each(|it| channel.count_uncommitted(&it.entry, -1, context.epoch));
            channel.make_room(&settled[start..], context);
            *context.settled = settled;
        }
    }

    pub(super) fn roll_back(&mut self, transaction: Transaction, context: &mut Context<'_>) {
        let Some(Open {
            settlements,
            publishes,
            size,
            ..
        }) = self.transactions.0.remove(&transaction)
        else {
            return;
        };
        drop(size);
        publishes
            .into_iter()
            .for_each(|serial| context.journeys.void(serial));
        let is_owed_again = matches!(transaction, Transaction::OfChannel(_));
        for (scope, Settled { mut entry, .. }) in settlements.into_iter().rev() {
            let Some(channel) = self.channels.get_mut(scope) else {
                continue;
            };
            channel.recent_settlements.clear();
            if is_owed_again {
                channel.count_uncommitted(&entry, -1, context.epoch);
            } else {
                // Such a broker may send it again instead of waiting for another ack.
                entry.requeue(context.journeys);
                entry.epoch = Epoch::default();
            }
            entry
                .subscription
                .iter()
                .filter(|_| entry.epoch == context.epoch)
                .for_each(|subscription| subscription.count(1, context.epoch));
            channel.await_settlement(Side::Client, entry, is_owed_again, context);
        }
    }
}
