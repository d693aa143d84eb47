//! Opens and closes a connection's channels, and winds up the ledger when the connection ends.

use super::channel::Channel;
use super::connection_ledger::Ledger;
use super::context::Context;
use super::outstanding::EVERY_TAG;
use super::subscription::Start;
use crate::analysis::observation::{Ended, Fate, Observation};
use crate::model::{Command, Reason, Scope, Side, Trouble};

/// A check for leaked channels visits them all. So it is repeated only when their number has grown
/// by more than its last value divided by this.
const LEAK_CHECK_GROWTH: usize = 8;

/// Returns whether the reason for a close is an error, and not that of an orderly close.
pub fn is_error(reason: &Reason<'_>) -> bool {
    reason.trouble != Trouble::None
}

impl Ledger {
    pub(super) fn open_channel(&mut self, command: &Command<'_>, context: &mut Context<'_>) {
        // In a protocol where both sides open a channel, the broker only answers the client.
        let known = self.channels.get(command.scope);
        if context.from == Side::Server && known.is_some_and(Channel::is_known_to_be_open) {
            return;
        }
        // An earlier channel is still here if the capture lacks its close.
        self.remove_channel(command.scope, context);
        if let Some(channel) = self.channel(command.scope, command.channel, context.budgets) {
            channel.opened = Some(Start {
                stamp: context.stamp,
                epoch: context.epoch,
            });
        }
    }

    /// Handles a close, or the answer to one. The side that sends it will settle nothing more, but
    /// the other side may until it answers.
    pub(super) fn close_channel(
        &mut self,
        scope: Scope,
        reason: Option<Reason<'_>>,
        context: &mut Context<'_>,
    ) {
        // The number of open channels is at a peak just before one of them closes.
        let checked = self.channels_at_leak_check;
        if self.channels.len() > checked + checked / LEAK_CHECK_GROWTH {
            self.channels_at_leak_check = self.channels.len();
            self.report_open_channels(context.stamp, context.judge);
        }

        let Some(channel) = self.channels.get_mut(scope) else {
            return;
        };
        if !channel.is_closing()
            && let Some(opened) = channel.opened
        {
            context.judge.observe(Observation::ChannelClosed {
                opened: opened.stamp,
                closed: context.stamp,
            });
        }

        let is_failure = reason.as_ref().is_some_and(is_error);
        channel.has_failed |= is_failure;
        channel.closed_by[context.from] = true;
        channel.closed_in = context.epoch;
        if context.from == Side::Server && is_failure {
            // The broker has failed before it could accept the client's proposed outcomes.
            for proposal in channel.proposals.drain(..) {
                proposal.entry.requeue(context.journeys);
            }
        }

        let fate = if channel.has_failed {
            Fate::ChannelFailed
        } else {
            Fate::ChannelClosed
        };
        channel.abandon(context.from, Some(fate), context);
        if channel.closed_by[!context.from] {
            // Publishes may have crossed the broker's close, and those will not be confirmed.
            channel.abandon(Side::Server, Some(fate), context);
            self.transactions.abandon(scope, Some(fate), context);
            self.remove_channel(scope, context);
        }
    }

    /// Forgets a channel, and writes the records of its consumers. Whatever is still unsettled on
    /// it is not reported to the judge.
    fn remove_channel(&mut self, scope: Scope, context: &mut Context<'_>) {
        if let Some(mut channel) = self.channels.remove(scope) {
            self.transactions.abandon(scope, None, context);
            channel.accept_proposals(&EVERY_TAG, context);
            channel.abandon(Side::Client, None, context);
            channel.consumers.retire_all(context);
        }
    }

    /// Reports what is left, and writes the records of all consumers.
    ///
    /// If the connection has `ended`, its unsettled messages will never be settled. If only the
    /// input has, they may just be in flight, so only the overdue ones are reported.
    pub fn finish(&mut self, ended: Ended, context: &mut Context<'_>) {
        self.report_open_channels(context.stamp, context.judge);

        if ended == Ended::No {
            self.report_overdue(context.stamp, context.epoch, context.judge);
        }

        let mut channels = std::mem::take(&mut self.channels).into_entries();
        channels.sort_unstable_by_key(|(scope, _)| *scope);
        for (scope, channel) in &mut channels {
            channel.accept_proposals(&EVERY_TAG, context);
            for subscription in channel.consumers.all() {
                subscription.end_stall(context.stamp, context.epoch, Ended::No, context.judge);
            }
            if ended == Ended::Yes {
                let fate = Some(Fate::ConnectionEnded);
                channel.abandon(Side::Client, fate, context);
                channel.abandon(Side::Server, fate, context);
                self.transactions.abandon(*scope, fate, context);
            }
            channel.consumers.retire_all(context);
        }
    }
}
