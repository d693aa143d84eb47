//! Handles a connection's publishes, which wait for their confirms or may have been lost.

use super::channel::{Channel, Expectation};
use super::connection_ledger::Ledger;
use super::context::{Budgets, Context};
use super::entry::Entry;
use super::results::MessageFacts;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::findings::thresholds::IN_FLIGHT;
use crate::analysis::observation::{At, Closed, Observation};
use crate::model::{
    Acks, Command, Message, MessageId, Receipt, Request, RouteHash, Scope, Side, Stamp,
};

impl Ledger {
    pub(super) fn add_publish(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        common_route: RouteHash,
        context: &mut Context<'_>,
    ) -> MessageFacts {
        let history =
            context
                .journeys
                .publish(message, id, common_route, context.stamp, self.vhost);
        let is_discarded = self.is_discarded_by_broker(message.scope);
        if is_discarded || context.connection.ending.is_some() {
            self.report_if_lost(message, context);
        }
        if let Some(serial) = history.and_then(|history| history.publish) {
            if is_discarded {
                context.journeys.void(serial);
            } else if let Some(transaction) = message.transaction {
                self.transactions.add_publish(transaction, serial, context);
            }
        }

        let mut acks = Acks::Automatic;
        if let Receipt::Owed(tag) | Receipt::Possible(tag) = message.receipt
            && let Some(channel) = self.channel(message.scope, message.channel, context.budgets)
        {
            // Until the broker is seen to confirm, the lack of a confirm proves nothing.
            acks = Acks::Unknown;
            if channel.has_confirms || matches!(message.receipt, Receipt::Owed(_)) {
                let entry = Entry {
                    tag,
                    id,
                    stamp: context.stamp,
                    epoch: context.epoch,
                    history,
                    subscription: None,
                };
                let expectation = if context.epoch.is_two_sided() {
                    Expectation::Expected
                } else {
                    Expectation::InDoubt
                };
                channel.await_settlement(Side::Server, entry, expectation, context);
                acks = Acks::Manual;
            }
        }
        MessageFacts::without_consumer(history, acks)
    }

    /// Reports a publish to a channel or connection that the broker has closed, unless the client
    /// will learn of the loss from a missing confirm or a failed commit.
    fn report_if_lost(&self, message: &Message<'_>, context: &mut Context<'_>) {
        let channel = self.channels.get(message.scope);
        let has_confirms = matches!(message.receipt, Receipt::Owed(_))
            || channel.is_some_and(|channel| channel.has_confirms);
        if has_confirms || message.transaction.is_some() {
            return;
        }
        let closed = if self.is_closed_by_error || context.connection.has_broker_hung_up() {
            Closed::Connection
        } else if channel
            .is_some_and(|channel| channel.has_failed && channel.closed_in == context.epoch)
        {
            Closed::Channel
        } else {
            return;
        };
        // A channel that was already open may have confirms, of which none has come yet.
        let first_publish = channel.and_then(|channel| channel.first_publish);
        let may_have_confirms = message.receipt != Receipt::None
            && first_publish.is_none_or(|first| context.stamp.time.since(first) < IN_FLIGHT);
        let at = At::channel(Side::Client, message.channel, context.stamp);
        context.judge.observe(Observation::PublishDiscarded {
            route: message.route,
            closed,
            may_have_confirms,
            at,
        });
    }

    /// Remembers a publish command, in case an error from the broker blames it.
    pub fn note_publish_command(&mut self, command: &Command<'_>, stamp: Stamp, budgets: &Budgets) {
        if let Some(channel) = self.channel(command.scope, command.channel, budgets) {
            channel.first_publish.get_or_insert(stamp.time);
            channel.last_publish = Some(Request {
                method: command.method,
                stamp,
            });
        }
    }

    /// Returns the latest publish command in this scope, or on any channel if none is given.
    pub fn last_publish(&self, scope: Option<Scope>) -> Option<Request> {
        match scope {
            Some(scope) => self.channels.get(scope)?.last_publish,
            None => self
                .channels
                .values()
                .filter_map(|channel| channel.last_publish)
                .max_by_key(|publish| publish.stamp),
        }
    }

    /// Returns the packet of the oldest publish that certainly waits for its confirm.
    pub fn oldest_unconfirmed(&self, epoch: Epoch) -> Option<Stamp> {
        let oldest_of = |channel: &Channel| {
            let mut publishes = channel.outstanding[Side::Server].iter();
            publishes
                .find(|entry| entry.is_certainly_unsettled(epoch))
                .map(|entry| entry.stamp)
        };
        self.channels.values().filter_map(oldest_of).min()
    }
}
