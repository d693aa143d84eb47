//! The ledger of one connection. It opens and closes channels, and passes each message and effect
//! to the channel or transaction that it belongs to.

use super::channel::{Channel, Channels};
use super::context::{Budgets, Context};
use super::empty_queues::EmptyQueues;
use super::entry::Entry;
use super::outstanding::EVERY_TAG;
use super::results::{CommandResult, MessageFacts};
use super::subscription::{Start, Subscription};
use super::transactions::Transactions;
use crate::analysis::correlate::identity::{QueueKey, SourceQueue};
use crate::analysis::correlate::queue_start::QueueStart;
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::observation::{Awaited, Ended, Fate, Observation};

use crate::model::{
    Acks, Change, Command, Effect, Kind, Message, MessageId, Reason, RouteHash, Scope, Sharing,
    Side, Stamp, Trouble,
};

/// A check for leaked channels visits them all. So it is repeated only when their number has grown
/// by one in this many.
const LEAK_CHECK_GROWTH: usize = 8;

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
    empty_queues: EmptyQueues,
    /// How many channels there were at the last check for a leak.
    channels_at_leak_check: usize,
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

/// Returns whether the reason for a close is an error, and not that of an orderly close.
pub fn is_error(reason: &Reason<'_>) -> bool {
    reason.trouble != Trouble::None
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

    /// Follows a message on its journey, and enters it as outstanding if it has to be settled.
    #[inline]
    pub fn add_message(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        route: RouteHash,
        context: &mut Context<'_>,
    ) -> MessageFacts {
        let vhost = self.vhost;
        match message.kind {
            Kind::Publish => self.add_publish(message, id, route, context),
            Kind::Return => {
                let source = SourceQueue::Known(if message.sharing == Sharing::Copies {
                    QueueKey::RETURNED_COPIES
                } else {
                    QueueKey::RETURNS
                });
                let history = context
                    .journeys
                    .deliver(message, source, QueueStart::Oldest, vhost);
                MessageFacts::without_consumer(history, Acks::Automatic)
            }
            Kind::Deliver | Kind::Get | Kind::Stored => {
                match self.channel(message.scope, message.channel, context.budgets) {
                    Some(channel) => channel.add_delivery(message, id, vhost, context),
                    None => MessageFacts::without_consumer(None, Acks::Automatic),
                }
            }
        }
    }

    /// Applies any effect but a settlement, which goes to [`settle`](Self::settle).
    pub fn apply(
        &mut self,
        command: &Command<'_>,
        effect: &Effect<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let channels = &mut self.channels;
        match *effect {
            Effect::Committing(transaction) => self.transactions.note_commit_request(transaction),
            Effect::Committed(transaction) => {
                self.transactions.commit(transaction, channels, context)
            }
            Effect::RolledBack(transaction) => {
                self.transactions.roll_back(transaction, channels, context)
            }
            Effect::ChannelOpened => self.open_channel(command, context),
            Effect::ChannelClosed(reason) => self.close_channel(command.scope, reason, context),
            _ => {
                if let Some(channel) = self.channel(command.scope, command.channel, context.budgets)
                {
                    channel.apply(effect, result, context);
                }
                if let Effect::Subscribed {
                    consumer,
                    queue: Some(queue),
                    ..
                } = *effect
                    && let Some(subscription) = self
                        .channels
                        .get(command.scope)
                        .and_then(|channel| channel.consumers.get(consumer))
                {
                    let mut state = subscription.state.borrow_mut();
                    // What a stream's reader is sent depends on its offset.
                    if state.sharing == Sharing::Queue {
                        state.start = self.empty_queues.empty_at(queue).map(QueueStart::EmptyAt);
                    }
                    if let Some(declared) = self.declared.filter(|declared| declared.is_of(queue)) {
                        state.pace.ready = declared.ready.into();
                    }
                }
            }
        }
    }

    fn open_channel(&mut self, command: &Command<'_>, context: &mut Context<'_>) {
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
    fn close_channel(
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
