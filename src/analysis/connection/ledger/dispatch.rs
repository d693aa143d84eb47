//! Passes each message, and each effect of a command, to the channel or the transaction that it
//! belongs to.

use super::connection_ledger::Ledger;
use super::context::Context;
use super::results::{CommandResult, MessageFacts};
use crate::analysis::correlate::identity::{QueueKey, SourceQueue};
use crate::analysis::correlate::queue_start::QueueStart;
use crate::model::{Acks, Command, Effect, Kind, Message, MessageId, RouteHash, Scope, Sharing};

impl Ledger {
    /// Remembers a publish, or matches a delivery or a return with its publish. A message that has
    /// to be settled is entered as outstanding.
    #[inline]
    pub fn add_message(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        common_route: RouteHash,
        context: &mut Context<'_>,
    ) -> MessageFacts {
        let vhost = self.vhost;
        match message.kind {
            Kind::Publish => self.add_publish(message, id, common_route, context),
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
                {
                    self.note_queue_depth(command.scope, consumer, queue);
                }
            }
        }
    }

    /// Gives a new consumer what the broker has said about the number of messages in its queue.
    fn note_queue_depth(&self, scope: Scope, consumer: &[u8], queue: &[u8]) {
        let channel = self.channels.get(scope);
        let Some(subscription) = channel.and_then(|channel| channel.consumers.get(consumer)) else {
            return;
        };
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
