//! Handles the client's acks and rejections of deliveries, and the broker's confirms of publishes.

use super::channel::Channel;
use super::connection_ledger::Ledger;
use super::context::Context;
use super::entry::Settled;
use super::results::CommandResult;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::findings::thresholds::OVERDUE;
use crate::analysis::observation::{BadTag, ChannelStamp, Fate, Observation, RefusedPublishes};
use crate::limits;
use crate::model::{
    Command, Effect, Outcome, Scope, Settle, Side, Strictness, TakesEffect, Transaction, Window,
};

impl Ledger {
    /// Settles the messages that a command names, or reports that it names a tag which is not
    /// outstanding. The settlements that take effect at once are added to `context.settled`.
    pub fn settle(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let is_from_client = context.from == Side::Client;
        if is_from_client && self.is_discarded_by_broker(command.scope) {
            return;
        }
        let Some(channel) = self.channel(command.scope, command.channel, context.budgets) else {
            return;
        };
        result.is_approximate |= channel.has_overflowed;
        if is_from_client {
            channel.outdate_listed_counts();
            channel.consumers.has_acknowledged = true;
        } else {
            channel.has_confirms = true;
        }

        // A strict broker settles nothing unless the last tag of the range is outstanding.
        let tag = *settle.tags.end();
        if is_from_client
            && settle.strictness == Strictness::Strict
            && channel.outstanding[Side::Client].get(tag).is_none()
            && let Some(why) = self.explain_unknown_tag(command.scope, tag, context.epoch)
        {
            context.judge.observe(Observation::UnknownTag {
                command,
                tag,
                why,
                stamp: context.stamp,
            });
            return;
        }
        self.settle_entries(command, settle, result, context);
    }

    /// Returns why a tag is not outstanding, or `None` if the capture may simply lack its delivery.
    #[cold]
    fn explain_unknown_tag(&self, scope: Scope, tag: u64, epoch: Epoch) -> Option<BadTag> {
        let channel = self.channels.get(scope)?;
        if channel.is_closing() {
            return None;
        }
        if let Some(earlier) = channel.recent_settlements.find(tag, epoch) {
            return Some(BadTag::Settled(earlier));
        }

        // The other explanations rest on the absence of a delivery.
        if !channel.is_fully_known(epoch) {
            return None;
        }
        if let Some((latest_tag, delivered)) = channel.last_auto_acked
            && latest_tag >= tag
            && channel.recent_settlements.is_empty()
        {
            return Some(BadTag::NoAckOwed((latest_tag == tag).then_some(delivered)));
        }
        if (1..=channel.highest_delivery_tag).contains(&tag) {
            return Some(BadTag::NoLongerOutstanding);
        }
        Some(
            self.find_on_other_channel(tag)
                .unwrap_or(BadTag::NeverDelivered),
        )
    }

    /// Looks for a channel on which this delivery tag is outstanding, and prefers the lowest.
    fn find_on_other_channel(&self, tag: u64) -> Option<BadTag> {
        let searched = self.channels.iter().take(limits::CHANNELS_SEARCHED);
        let holders = searched.filter_map(|(scope, channel)| {
            let elsewhere = BadTag::Elsewhere {
                channel: channel.number?,
                delivered: channel.outstanding[Side::Client].get(tag)?.stamp,
            };
            Some((scope, elsewhere))
        });
        let (_, elsewhere) = holders.min_by_key(|(scope, _)| *scope)?;
        Some(elsewhere)
    }

    /// Settles those of the named messages that are outstanding.
    fn settle_entries(
        &mut self,
        command: &Command<'_>,
        settle: &Settle<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let Some(channel) = self.channels.get_mut(command.scope) else {
            return;
        };
        let settler = context.from;
        if !channel.proposals.is_empty() && settler == Side::Client {
            channel.accept_proposals(&settle.tags, context);
        }

        // The list is moved out of the context for a while, so that both can be borrowed at once.
        // It may already hold settlements from other effects of the same command.
        let mut list = std::mem::take(context.settled);
        let first_new = list.len();
        channel.remove_entries(
            settler,
            &settle.tags,
            settle.consumer,
            context.epoch,
            |entry| {
                list.push(Settled {
                    entry,
                    outcome: settle.outcome,
                    requeue: settle.requeue,
                    pairing: settle.pairing,
                    proposed: None,
                })
            },
        );
        let settled = &list[first_new..];

        report_late(settled, command.channel, context);
        if settler == Side::Client {
            if settled.is_empty() {
                channel
                    .consumers
                    .note_settlement_of_unseen(*settle.tags.end(), context.stamp);
            }
            channel
                .recent_settlements
                .add(settled, context.stamp, context.epoch);
            result.window = update_windows(channel, settled, settle.takes_effect, context);
        } else if settle.outcome != Outcome::Confirm {
            report_refused_publishes(command, settle, settled, result, context);
        }
        // A settlement that takes effect only later leaves the list, and waits elsewhere.
        match settle.takes_effect {
            TakesEffect::AtOnce => {
                for settled in settled {
                    settled.take_effect(context.journeys);
                }
            }
            TakesEffect::AtCommit(transaction) => {
                for settled in list.drain(first_new..) {
                    self.transactions
                        .add_settlement(transaction, command.scope, settled, context);
                }
            }
            TakesEffect::WhenConcluded => {
                for mut proposal in list.drain(first_new..) {
                    proposal.proposed = Some(ChannelStamp {
                        stamp: context.stamp,
                        channel: command.channel,
                    });
                    channel.proposals.push(proposal);
                }
            }
        }
        *context.settled = list;
        channel.limit_proposals(context);
    }
}

/// Updates the prefetch windows after the client has settled these deliveries. Returns the window
/// of the last one's consumer, if that is known exactly.
#[inline]
fn update_windows(
    channel: &mut Channel,
    settled: &[Settled],
    takes_effect: TakesEffect,
    context: &mut Context<'_>,
) -> Option<Window> {
    if let TakesEffect::AtCommit(Transaction::OfChannel(_)) = takes_effect {
        // An ack in a channel's transaction makes no room until the commit.
        for Settled { entry, .. } in settled {
            channel.adjust_uncommitted(entry, 1, context.epoch);
        }
    } else {
        channel.make_room(settled, context);
    }
    let subscription = settled.last()?.entry.subscription.as_ref()?;
    subscription.window(channel.shared_window(context.epoch), context.epoch)
}

/// Reports the messages that had waited too long for this settlement.
#[inline]
fn report_late(settled: &[Settled], channel: Option<u16>, context: &mut Context<'_>) {
    for Settled { entry, .. } in settled {
        if context.stamp.since(entry.stamp) >= OVERDUE
            && entry.epoch == context.epoch
            && entry.needs_settlement()
            && entry.neglected_for(context.stamp) >= OVERDUE
        {
            context.judge.observe(Observation::Unsettled {
                message: entry.as_awaited(),
                channel,
                now: context.stamp,
                fate: Fate::SettledLate,
            });
        }
    }
}

/// Reports that the broker has refused these publishes: to the matching of deliveries with
/// publishes, which may then skip them, and to the judge.
#[cold]
fn report_refused_publishes(
    command: &Command<'_>,
    settle: &Settle<'_>,
    publishes: &[Settled],
    result: &mut CommandResult,
    context: &mut Context<'_>,
) {
    for Settled { entry, .. } in publishes {
        if let Some(serial) = entry.history.and_then(|history| history.publish) {
            context.journeys.nack(serial);
        }
    }

    // A command that is a refusal in itself already has a finding.
    let is_refusal = *result.is_refusal.get_or_insert_with(|| {
        let mut effects = command.effects.iter();
        effects.any(|effect| {
            matches!(
                effect,
                Effect::Refused(_) | Effect::ErrorReported(_) | Effect::Goodbye(Some(_))
            )
        })
    });
    if !is_refusal {
        let refused = RefusedPublishes {
            settle,
            count: publishes.len(),
            first: publishes.first().map(|publish| publish.entry.as_awaited()),
            channel: command.channel,
            stamp: context.stamp,
        };
        context
            .judge
            .observe(Observation::PublishesRefused(refused));
    }
}
