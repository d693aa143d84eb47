//! Acks and confirms.

use std::ops::RangeInclusive;

use super::channel::Channel;

use super::{Desk, Entry, Epoch, Ledger, Upshot};
use crate::analysis::findings::{self, BadTag, Loss};
use crate::analysis::journeys::{Exit, Journeys};
use crate::limits;
use crate::model::*;

pub struct Settled {
    pub entry: Entry,
    pub outcome: Outcome,
    pub requeue: Option<bool>,
    /// The channel and the packet in which the client proposed it, if it took effect only later.
    pub proposed: Option<(Option<u16>, Stamp)>,
}

impl Settled {
    #[inline]
    pub(super) fn take_effect(&self, journeys: &mut Journeys) {
        match (&self.entry.tap, self.outcome) {
            (Some(tap), Outcome::Ack) => tap.flow.borrow_mut().acked += 1,
            // One that is not requeued can still come back, through a dead-letter exchange.
            (Some(_), _) if self.requeue == Some(false) => self.entry.leave(Exit::Rejected, journeys),
            (Some(_), _) => self.entry.requeue(journeys),
            (None, _) => {}
        }
    }

    #[inline]
    pub fn record(&self) -> Settlement<'_> {
        let Settled { entry, outcome, requeue, .. } = self;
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
        if settler == Side::Client && self.is_ignored(scope) {
            return;
        }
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
            let holders =
                self.channels.iter().take(limits::CHANNELS_SEARCHED).filter_map(|(scope, other)| {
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
        if !channel.proposals.is_empty() && desk.from == Side::Client {
            channel.accept_proposals(&settle.tags, desk);
        }
        let (start, mut all) = (desk.settled.len(), std::mem::take(desk.settled));
        channel.take(desk.from, &settle.tags, settle.consumer, desk.epoch, |entry| {
            all.push(Settled { entry, outcome: settle.outcome, requeue: settle.requeue, proposed: None })
        });
        let settled = &all[start..];
        if desk.from == Side::Client {
            channel.note_settled(settled, desk);
            match settle.takes_effect {
                TakesEffect::AtCommit(Transaction::OfChannel(_)) => {
                    settled.iter().for_each(|it| channel.count_uncommitted(&it.entry, 1, desk.epoch))
                }
                _ => channel.make_room(settled, desk),
            }
            let tap = settled.last().and_then(|it| it.entry.tap.as_ref());
            upshot.window = tap.and_then(|tap| tap.window(channel.shared_window(desk.epoch), desk.epoch));
        } else if settle.outcome != Outcome::Confirm {
            refuse(command, settle, settled, upshot, desk);
        }
        for Settled { entry, .. } in settled {
            if desk.stamp.since(entry.stamp) >= findings::OVERDUE
                && entry.epoch == desk.epoch
                && entry.is_owed()
            {
                findings::settling::unsettled(desk.cases, entry, command.channel, desk.stamp, Loss::Late);
            }
        }
        match settle.takes_effect {
            TakesEffect::AtCommit(transaction) => all
                .drain(start..)
                .for_each(|it| self.transactions.settle(transaction, command.scope, it, desk)),
            TakesEffect::WhenConcluded => {
                let proposed = Some((command.channel, desk.stamp));
                channel.proposals.extend(all.drain(start..).map(|it| Settled { proposed, ..it }));
            }
            TakesEffect::AtOnce => settled.iter().for_each(|it| it.take_effect(desk.journeys)),
        }
        *desk.settled = all;
        channel.limit_proposals(desk);
    }
}

impl Channel {
    /// These messages need no more settling. The proposals for them stand, unless the broker refuses them.
    pub fn conclude(
        &mut self,
        tags: &RangeInclusive<u64>,
        receiver: Side,
        refusal: Option<Reason<'_>>,
        upshot: &mut Upshot,
        desk: &mut Desk<'_>,
    ) {
        if receiver == Side::Client {
            for proposal in self.take_proposals(tags) {
                // A broker may echo a rejection, which then refuses nothing.
                match refusal
                    .filter(|it| proposal.outcome != Outcome::Reject || it.trouble == Trouble::LockLost)
                {
                    Some(reason) => {
                        proposal.entry.requeue(desk.journeys);
                        upshot.alarm = Some(findings::settling::refused_settlement(
                            desk.cases, &proposal, &reason, desk.stamp,
                        ));
                    }
                    None => accept(proposal, desk),
                }
            }
        }
        self.give_back(receiver, tags, None, desk);
    }

    /// Nothing has refused the proposals for these tags.
    pub fn accept_proposals(&mut self, tags: &RangeInclusive<u64>, desk: &mut Desk<'_>) {
        self.take_proposals(tags).into_iter().for_each(|proposal| accept(proposal, desk));
    }

    fn take_proposals(&mut self, tags: &RangeInclusive<u64>) -> Vec<Settled> {
        self.proposals.extract_if(.., |proposal| tags.contains(&proposal.entry.tag)).collect()
    }

    /// A broker that leaves this many proposals unanswered does not answer them at all.
    #[inline]
    fn limit_proposals(&mut self, desk: &mut Desk<'_>) {
        if self.proposals.len() > limits::PROPOSALS {
            self.proposals
                .drain(..self.proposals.len() - limits::PROPOSALS / 2)
                .for_each(|it| accept(it, desk));
        }
    }
}

fn accept(proposal: Settled, desk: &mut Desk<'_>) {
    proposal.take_effect(desk.journeys);
    desk.settled.push(proposal);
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
