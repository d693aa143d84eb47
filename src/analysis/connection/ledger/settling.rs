//! Acks and confirms.

use std::ops::RangeInclusive;

use super::channel::Channel;
use super::{CommandResult, Context, Entry, Epoch, Ledger};
use crate::analysis::correlate::journeys::{Exit, Journeys};
use crate::analysis::findings::thresholds::OVERDUE;
use crate::analysis::observation::{
    BadTag, Fate, Observation, RefusedPublishes, RefusedSettlement,
};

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
    pub(super) fn take_effect(&self, journeys: &mut Journeys) {
        match (&self.entry.subscription, self.outcome) {
            (Some(subscription), Outcome::Ack) => subscription.state.borrow_mut().acked += 1,
            // One that is not requeued can still come back, through a dead-letter exchange.
            (Some(_), _) if self.requeue == Some(false) => {
                self.entry.leave(Exit::Rejected, journeys)
            }
            (Some(_), _) => self.entry.requeue(journeys),
            (None, _) => {}
        }
    }

    pub fn record(&self) -> Settlement<'_> {
        let Settled {
            entry,
            outcome,
            requeue,
            ..
        } = self;
        let (queue, consumer) = entry
            .subscription
            .as_ref()
            .map_or((None, None), |subscription| {
                (subscription.queue.as_deref(), subscription.tag.as_deref())
            });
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
    pub fn settle(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let (scope, settler, last) = (command.scope, context.from, *settle.tags.end());
        if settler == Side::Client && self.is_ignored(scope) {
            return;
        }
        let Some(channel) = self.channel(scope, command.channel, context.budgets) else {
            return;
        };
        result.approximate |= channel.overflowed;
        if settler == Side::Client
            && settle.strictness == Strictness::Strict
            && channel.outstanding[settler].get(last).is_none()
        {
            return self.settle_unknown(command, settle, result, context);
        }
        self.settle_known(command, settle, result, context);
    }

    fn settle_unknown(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let tag = *settle.tags.end();
        let Some(why) = self.explain_unknown(command.scope, tag, context.epoch) else {
            return self.settle_known(command, settle, result, context);
        };
        context.judge.observe(Observation::UnknownTag {
            command,
            tag,
            why,
            stamp: context.stamp,
        });
    }

    /// Returns `None` where the capture may simply lack the delivery.
    fn explain_unknown(&self, scope: Scope, tag: u64, epoch: Epoch) -> Option<BadTag> {
        let channel = self
            .channels
            .get(scope)
            .filter(|channel| !channel.is_closing())?;
        let earlier = channel
            .recent_settlements
            .iter()
            .rev()
            .find(|(tags, _, then)| tags.contains(&tag) && *then == epoch);
        if let Some((_, stamp, _)) = earlier {
            return Some(BadTag::Settled(*stamp));
        }
        let elsewhere = || {
            let holders = self
                .channels
                .iter()
                .take(limits::CHANNELS_SEARCHED)
                .filter_map(|(scope, other)| {
                    Some((
                        scope,
                        other.number?,
                        other.outstanding[Side::Client].get(tag)?.stamp,
                    ))
                });
            holders
                .min()
                .map(|(_, number, stamp)| BadTag::Elsewhere(number, stamp))
        };
        channel
            .is_fully_known(epoch)
            .then(|| match channel.auto_acked {
                Some((latest, stamp)) if latest >= tag && channel.recent_settlements.is_empty() => {
                    BadTag::NoAckOwed((latest == tag).then_some(stamp))
                }
                _ if (1..=channel.highest_delivery).contains(&tag) => BadTag::Spent,
                _ => elsewhere().unwrap_or(BadTag::NeverDelivered),
            })
    }

    fn settle_known(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let Some(channel) = self.channels.get_mut(command.scope) else {
            return;
        };
        if !channel.proposals.is_empty() && context.from == Side::Client {
            channel.accept_proposals(&settle.tags, context);
        }
        let (start, mut all) = (context.settled.len(), std::mem::take(context.settled));
        channel.take(
            context.from,
            &settle.tags,
            settle.consumer,
            context.epoch,
            |entry| {
                all.push(Settled {
                    entry,
                    outcome: settle.outcome,
                    requeue: settle.requeue,
                    proposed: None,
                })
            },
        );
        let settled = &all[start..];
        if context.from == Side::Client {
            channel.note_settled(settled, context);
            match settle.takes_effect {
                TakesEffect::AtCommit(Transaction::OfChannel(_)) => settled
                    .iter()
                    .for_each(|it| channel.count_uncommitted(&it.entry, 1, context.epoch)),
                _ => channel.make_room(settled, context),
            }
            let subscription = settled.last().and_then(|it| it.entry.subscription.as_ref());
            result.window = subscription.and_then(|subscription| {
                subscription.window(channel.shared_window(context.epoch), context.epoch)
            });
        } else if settle.outcome != Outcome::Confirm {
            refuse(command, settle, settled, context);
        }
        for Settled { entry, .. } in settled {
            if context.stamp.since(entry.stamp) >= OVERDUE
                && entry.epoch == context.epoch
                && entry.is_owed()
            {
                context.judge.observe(Observation::Unsettled {
                    message: entry.awaited(),
                    channel: command.channel,
                    now: context.stamp,
                    fate: Fate::SettledLate,
                });
            }
        }
        match settle.takes_effect {
            TakesEffect::AtCommit(transaction) => all.drain(start..).for_each(|it| {
                self.transactions
                    .settle(transaction, command.scope, it, context)
            }),
            TakesEffect::WhenConcluded => {
                let proposed = Some((command.channel, context.stamp));
                channel
                    .proposals
                    .extend(all.drain(start..).map(|it| Settled { proposed, ..it }));
            }
            TakesEffect::AtOnce => settled
                .iter()
                .for_each(|it| it.take_effect(context.journeys)),
        }
        *context.settled = all;
        channel.limit_proposals(context);
    }
}

impl Channel {
    /// These messages need no more settling. The proposals for them stand, unless the broker refuses them.
    pub fn conclude(
        &mut self,
        tags: &RangeInclusive<u64>,
        receiver: Side,
        refusal: Option<Reason<'_>>,
        context: &mut Context<'_>,
    ) {
        if receiver == Side::Client {
            for proposal in self.take_proposals(tags) {
                // A broker may echo a rejection, which then refuses nothing.
                match refusal.filter(|it| {
                    proposal.outcome != Outcome::Reject || it.trouble == Trouble::LockLost
                }) {
                    Some(reason) => {
                        proposal.entry.requeue(context.journeys);
                        context
                            .judge
                            .observe(Observation::SettlementRefused(RefusedSettlement {
                                message: proposal.entry.awaited(),
                                outcome: proposal.outcome,
                                proposed: proposal.proposed,
                                reason,
                                stamp: context.stamp,
                            }));
                    }
                    None => accept(proposal, context),
                }
            }
        }
        self.give_back(receiver, tags, None, context);
    }

    /// Nothing has refused the proposals for these tags.
    pub fn accept_proposals(&mut self, tags: &RangeInclusive<u64>, context: &mut Context<'_>) {
        self.take_proposals(tags)
            .into_iter()
            .for_each(|proposal| accept(proposal, context));
    }

    fn take_proposals(&mut self, tags: &RangeInclusive<u64>) -> Vec<Settled> {
        self.proposals
            .extract_if(.., |proposal| tags.contains(&proposal.entry.tag))
            .collect()
    }

    /// A broker that leaves this many proposals unanswered does not answer them at all.
    fn limit_proposals(&mut self, context: &mut Context<'_>) {
        if self.proposals.len() > limits::PROPOSALS {
            self.proposals
                .drain(..self.proposals.len() - limits::PROPOSALS / 2)
                .for_each(|it| accept(it, context));
        }
    }
}

fn accept(proposal: Settled, context: &mut Context<'_>) {
    proposal.take_effect(context.journeys);
    context.settled.push(proposal);
}

/// The broker has not taken these publishes.
fn refuse(
    command: &Command<'_>,
    settle: &Settle<'_>,
    settled: &[Settled],
    context: &mut Context<'_>,
) {
    for serial in settled
        .iter()
        .filter_map(|publish| publish.entry.history?.publish)
    {
        context.journeys.doubt(serial);
    }
    // A command that is a refusal in itself has its finding.
    if !command
        .effects
        .iter()
        .any(|effect| matches!(effect, Effect::Refused(_)))
    {
        context
            .judge
            .observe(Observation::PublishesRefused(RefusedPublishes {
                settle,
                count: settled.len(),
                first: settled.first().map(|publish| publish.entry.awaited()),
                channel: command.channel,
                stamp: context.stamp,
            }));
    }
}
