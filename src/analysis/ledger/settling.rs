//! Acks, confirms and transactions.

use foldhash::HashMap;

use super::{Desk, Entry, Epoch, Ledger, Upshot};
use crate::analysis::findings::{self, At, BadTag, Loss};
use crate::analysis::journeys::{Journeys, Serial};
use crate::budget::Share;
use crate::model::*;

pub struct Settled {
    pub entry: Entry,
    pub outcome: Outcome,
    pub requeue: Option<bool>,
}

impl Settled {
    #[inline]
    fn take_effect(&self, journeys: &mut Journeys) {
        match (&self.entry.tap, self.outcome) {
            (Some(tap), Outcome::Ack) => tap.flow.borrow_mut().acked += 1,
            // One that is not requeued can still come back, through a dead-letter exchange.
            (Some(_), _) => self.entry.requeue(journeys),
            (None, _) => {}
        }
    }

    #[inline]
    pub fn record(&self) -> Settlement<'_> {
        let Settled { entry, outcome, requeue } = self;
        let (queue, consumer) =
            entry.tap.as_ref().map_or((None, None), |tap| (tap.queue.as_deref(), tap.tag.as_deref()));
        Settlement {
            message: entry.id,
            sent: entry.stamp,
            tag: entry.tag,
            outcome: *outcome,
            requeue: *requeue,
            queue,
            consumer,
        }
    }
}

/// What waits for a commit.
#[derive(Default)]
pub struct Transactions(HashMap<Transaction, Open>);

type Pending = (Scope, Strictness, Settled);

struct Open {
    settlements: Vec<Pending>,
    publishes: Vec<Serial>,
    size: Share,
}

impl Transactions {
    /// Nothing if there is no room for one more thing in it.
    fn grow(&mut self, transaction: Transaction, desk: &mut Desk<'_>) -> Option<&mut Open> {
        let mut open = self.0.remove(&transaction).unwrap_or_else(|| Open {
            settlements: Vec::new(),
            publishes: Vec::new(),
            size: desk.allowances.outstanding.share(),
        });
        // One that is too large, or whose end was lost, is dropped whole.
        open.size
            .grow(1)
            .map_err(|limit| findings::wire::limit(desk.cases, At::packet(desk.stamp), limit))
            .ok()?;
        Some(self.0.entry(transaction).or_insert(open))
    }

    pub fn publish(&mut self, transaction: Transaction, serial: Serial, desk: &mut Desk<'_>) {
        self.grow(transaction, desk).into_iter().for_each(|open| open.publishes.push(serial));
    }

    #[inline(never)]
    fn settle(&mut self, transaction: Transaction, pending: Pending, desk: &mut Desk<'_>) {
        if let Some(open) = self.grow(transaction, desk) {
            open.settlements.push(pending);
        }
    }

    /// A transaction dies with the channel whose deliveries it settles.
    pub fn forget_scope(&mut self, scope: Scope) {
        self.0.retain(|_, open| open.settlements.first().is_none_or(|(within, ..)| *within != scope));
    }
}

impl Ledger {
    #[inline(always)]
    pub fn settle(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        upshot: &mut Upshot,
        desk: &mut Desk<'_>,
    ) {
        let (scope, settler, last) = (command.scope, desk.from, *settle.tags.end());
        let Some(channel) = self.channel(scope, command.channel, desk.allowances) else { return };
        upshot.approximate |= channel.overflowed;
        if settler == Side::Client
            && settle.strictness == Strictness::Strict
            && channel.outstanding[settler].get(last).is_none()
        {
            return self.settle_unknown(command, settle, upshot, desk);
        }
        self.settle_known(command, settle, upshot, desk);
    }

    #[cold]
    fn settle_unknown(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        upshot: &mut Upshot,
        desk: &mut Desk<'_>,
    ) {
        let tag = *settle.tags.end();
        let Some(why) = self.explain_unknown(command.scope, tag, desk.epoch) else {
            return self.settle_known(command, settle, upshot, desk);
        };
        upshot.alarm = Some(findings::settling::unknown_tag(desk.cases, command, tag, why, desk.stamp));
    }

    /// Nothing where the capture may simply lack the delivery.
    fn explain_unknown(&self, scope: Scope, tag: u64, epoch: Epoch) -> Option<BadTag> {
        let channel = self.channels.get(scope).filter(|channel| !channel.is_closing())?;
        let earlier = channel
            .recent_settlements
            .iter()
            .rev()
            .find(|(tags, _, then)| tags.contains(&tag) && *then == epoch);
        if let Some((_, stamp, _)) = earlier {
            return Some(BadTag::Settled(*stamp));
        }
        let elsewhere = || {
            let holders = self.channels.iter().take(1024).filter_map(|(scope, other)| {
                Some((scope, other.number?, other.outstanding[Side::Client].get(tag)?.stamp))
            });
            holders.min().map(|(_, number, stamp)| BadTag::Elsewhere(number, stamp))
        };
        channel.is_fully_known(epoch).then(|| match channel.auto_acked {
            Some((latest, stamp)) if latest >= tag && channel.recent_settlements.is_empty() => {
                BadTag::NoAckOwed((latest == tag).then_some(stamp))
            }
            _ if (1..=channel.highest_delivery).contains(&tag) => BadTag::Spent,
            _ => elsewhere().unwrap_or(BadTag::NeverDelivered),
        })
    }

    #[inline(never)]
    fn settle_known(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        upshot: &mut Upshot,
        desk: &mut Desk<'_>,
    ) {
        let Some(channel) = self.channels.get_mut(command.scope) else { return };
        let (start, mut all) = (desk.settled.len(), std::mem::take(desk.settled));
        channel.take(desk.from, &settle.tags, settle.consumer, desk.epoch, |entry| {
            all.push(Settled { entry, outcome: settle.outcome, requeue: settle.requeue })
        });
        let settled = &all[start..];
        if desk.from == Side::Client {
            channel.settled(settled, desk);
            let tap = settled.last().and_then(|it| it.entry.tap.as_ref());
            upshot.window = tap.and_then(|tap| tap.window(channel.shared_window(desk.epoch), desk.epoch));
        } else if settle.outcome != Outcome::Confirm {
            refuse(command, settle, settled, upshot, desk);
        }
        let transaction = settle.transaction.filter(|_| desk.from == Side::Client);
        for settled @ Settled { entry, .. } in settled {
            if desk.stamp.since(entry.stamp) >= findings::OVERDUE
                && entry.epoch == desk.epoch
                && entry.is_owed()
            {
                findings::settling::unsettled(desk.cases, entry, command.channel, desk.stamp, Loss::Late);
            }
            if transaction.is_none() {
                settled.take_effect(desk.journeys);
            }
        }
        if let Some(transaction) = transaction {
            for settled in all.drain(start..) {
                self.transactions.settle(transaction, (command.scope, settle.strictness, settled), desk);
            }
        }
        *desk.settled = all;
    }

    pub(super) fn commit(&mut self, transaction: Transaction, desk: &mut Desk<'_>) {
        for (.., settled) in
            self.transactions.0.remove(&transaction).into_iter().flat_map(|open| open.settlements)
        {
            settled.take_effect(desk.journeys);
            desk.settled.push(settled);
        }
    }

    pub(super) fn roll_back(&mut self, transaction: Transaction, desk: &mut Desk<'_>) {
        let Some(Open { settlements, publishes, size }) = self.transactions.0.remove(&transaction) else {
            return;
        };
        drop(size);
        publishes.into_iter().for_each(|serial| desk.journeys.void(serial));
        for (scope, strictness, Settled { mut entry, .. }) in settlements.into_iter().rev() {
            let Some(channel) = self.channels.get_mut(scope) else { continue };
            channel.recent_settlements.clear();
            if strictness == Strictness::Lenient {
                // Such a broker may send it again instead of waiting for another ack.
                entry.requeue(desk.journeys);
                entry.epoch = Epoch::default();
            }
            entry.tap.iter().filter(|_| entry.epoch == desk.epoch).for_each(|tap| tap.count(1, desk.epoch));
            channel.await_settlement(Side::Client, entry, strictness == Strictness::Strict, desk);
        }
    }
}

/// The broker has not taken these publishes.
#[cold]
fn refuse(
    command: &Command<'_>,
    settle: &Settle<'_>,
    settled: &[Settled],
    upshot: &mut Upshot,
    desk: &mut Desk<'_>,
) {
    let entries: Vec<_> = settled.iter().map(|it| it.entry.clone()).collect();
    entries.iter().filter_map(|entry| entry.trail?.publish).for_each(|serial| desk.journeys.doubt(serial));
    // A command that is a refusal in itself has its finding.
    if !command.effects.iter().any(|effect| matches!(effect, Effect::Refused(_))) {
        upshot.alarm =
            findings::settling::refused_publish(desk.cases, settle, &entries, command.channel, desk.stamp);
    }
}
