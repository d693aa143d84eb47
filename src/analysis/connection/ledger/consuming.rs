//! Handles a channel's deliveries, and the commands that start, steer and end its consumers.

use std::ops::RangeInclusive;

use super::channel::{Channel, Expectation};
use super::consumers::queue_from_wire;
use super::context::Context;
use super::entry::Entry;
use super::outstanding::EVERY_TAG;
use super::results::{CommandResult, MessageFacts};
use super::subscription::{Start, Status, Subscription, SubscriptionState};
use crate::analysis::correlate::identity::{QueueKey, SourceQueue};
use crate::analysis::correlate::journeys::GivenBack;
use crate::analysis::correlate::queue_start::QueueStart;
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::names::truncated;
use crate::analysis::observation::{ConsumerRef, Ended, Observation};
use crate::model::{
    Acks, Effect, Message, MessageId, Outstanding, Receipt, Sharing, Side, Source,
    UNKNOWN_SUBSCRIPTION,
};

impl Channel {
    /// Handles a message that the broker has sent to a consumer, or in answer to a get.
    pub fn add_delivery(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        vhost: Vhost,
        context: &mut Context<'_>,
    ) -> MessageFacts {
        let subscription = self.consumers.receiver_of(message, context);
        self.outdate_listed_counts();
        if subscription.queue.get().is_none()
            && message.consumer != Some(UNKNOWN_SUBSCRIPTION)
            && let Some(queue) = message.route.queue()
        {
            subscription
                .inferred_queue
                .get_or_init(|| truncated(queue).into());
        }
        let mut state = subscription.state.borrow_mut();
        state.sharing = state.sharing.max(message.sharing);
        let source = source_queue(&subscription, state.sharing, message);
        let start = state
            .start
            .unwrap_or_else(|| assumed_start(&subscription, state.sharing, context));
        let is_consumer_gone = state.status == Status::Gone;
        let (tag, acks) = match message.receipt {
            _ if is_consumer_gone => (None, Acks::Automatic),
            Receipt::None => (None, Acks::Automatic),
            Receipt::Owed(tag) => {
                state.acks.learn(Acks::Manual, Source::Wire);
                (Some(tag), Acks::Manual)
            }
            Receipt::Possible(tag) => (Some(tag), state.acks()),
        };
        drop(state);

        let history = context.journeys.deliver(message, source, start, vhost);
        if let Some(history) = history {
            if history.deliveries > 1 {
                context.judge.observe(Observation::Redelivered {
                    consumer: subscription.as_consumer(),
                    message: Some(message),
                    deliveries: history.deliveries,
                    stamp: context.stamp,
                });
            }
            // The delivery was on its way when its consumer left, so the broker requeues it.
            if is_consumer_gone {
                context.journeys.give_back(history, GivenBack::Requeued);
            }
        }

        if let Some(tag) = tag {
            self.highest_delivery_tag = self.highest_delivery_tag.max(tag);
            if acks == Acks::Automatic {
                self.last_auto_acked = Some((tag, context.stamp));
            } else {
                let entry = Entry {
                    tag,
                    id,
                    stamp: context.stamp,
                    epoch: context.epoch,
                    history,
                    subscription: Some(subscription.clone()),
                };
                let expectation = if acks != Acks::Unknown && context.epoch.is_two_sided() {
                    Expectation::Expected
                } else {
                    Expectation::InDoubt
                };
                self.await_settlement(Side::Client, entry, expectation, context);
            }
        }

        let shared = self.shared_window(context.epoch);
        subscription.count_delivery(acks, shared, context.stamp, context.epoch, context.judge);
        MessageFacts {
            history,
            acks,
            window: subscription.window(shared, context.epoch),
            subscription: Some(subscription),
        }
    }

    /// Applies an effect that concerns this channel's consumers or their deliveries.
    pub fn apply(
        &mut self,
        effect: &Effect<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let Context { stamp, epoch, .. } = *context;
        match *effect {
            Effect::SharedPrefetch(prefetch) => {
                self.consumers.set_shared_prefetch(prefetch, context)
            }
            Effect::Subscribed {
                consumer,
                queue,
                sharing,
                acks,
                prefetch,
            } => {
                let queue = queue_from_wire(queue);
                let start = Some(Start { stamp, epoch });
                let subscription = self
                    .consumers
                    .subscribe(Some(consumer), queue, start, context);
                *subscription.state.borrow_mut() = SubscriptionState::new(sharing, acks, prefetch);
                result.window = subscription.window(self.shared_window(epoch), epoch);
            }
            Effect::StartsEmpty { consumer } => {
                if let Some(subscription) = self.consumers.get(consumer) {
                    let start = &mut subscription.state.borrow_mut().start;
                    start.get_or_insert(QueueStart::EmptyAt(stamp.time));
                }
                if let Some(session) = context.persistent_session {
                    context
                        .journeys
                        .start_session(QueueKey::of(session), stamp.time);
                }
            }
            Effect::StartsAtOldest { consumer } => self.set_start(consumer, QueueStart::Oldest),
            Effect::StartsAnywhere { consumer } => {
                self.set_start(consumer, QueueStart::UnknownBefore(stamp.time))
            }
            Effect::Unsubscribed {
                consumer,
                outstanding,
            } => self.unsubscribe(consumer, outstanding, context),
            Effect::Credit { consumer, credit } => {
                if let Some(subscription) = self.consumers.get(consumer) {
                    subscription.set_credit(credit, stamp, epoch, context.judge);
                }
            }
            Effect::InferredCredit { consumer, credit } => {
                if let Some(subscription) = self.consumers.get(consumer) {
                    subscription.infer_credit(credit, epoch);
                }
            }
            Effect::Resized { consumer, prefetch } => {
                if let Some(subscription) = self.consumers.get(consumer) {
                    subscription
                        .state
                        .borrow_mut()
                        .prefetch
                        .learn(prefetch, Source::Wire);
                    subscription.end_stall(stamp, epoch, Ended::Yes, context.judge);
                }
            }
            Effect::Exempted { consumer, by } => {
                if let Some(subscription) = self.consumers.get(consumer) {
                    subscription.state.borrow_mut().exempt_from_prefetch(by);
                    subscription.end_stall(stamp, epoch, Ended::Yes, context.judge);
                }
            }
            Effect::Retried { ref tags } => self.retry(tags, context),
            Effect::Recovered => self.give_back(Side::Client, &EVERY_TAG, None, context),
            Effect::Concluded {
                ref tags,
                receiver,
                refusal,
            } => self.conclude(tags, receiver, refusal, context),
            _ => {}
        }
    }

    fn set_start(&self, consumer: &[u8], start: QueueStart) {
        if let Some(subscription) = self.consumers.get(consumer) {
            subscription.state.borrow_mut().start = Some(start);
        }
    }

    /// Counts a redelivery of these messages that is not on the wire, because the client's library
    /// hands them to the application again by itself.
    fn retry(&mut self, tags: &RangeInclusive<u64>, context: &mut Context<'_>) {
        for entry in self.outstanding[Side::Client].range_mut(tags) {
            if let (Some(history), Some(subscription)) = (&mut entry.history, &entry.subscription) {
                history.deliveries = history.deliveries.saturating_add(1);
                context.judge.observe(Observation::Redelivered {
                    consumer: subscription.as_consumer(),
                    message: None,
                    deliveries: history.deliveries,
                    stamp: context.stamp,
                });
            }
        }
    }

    /// Ends the consumer with this tag. `outstanding` says what becomes of its deliveries.
    fn unsubscribe(&mut self, tag: &[u8], outstanding: Outstanding, context: &mut Context<'_>) {
        let subscription = self.consumers.get(tag).cloned();
        // If the client has ended the consumer already, the broker only answers that.
        let was_active = subscription.as_deref().is_none_or(Subscription::is_active);
        if context.from == Side::Server && was_active {
            let consumer = match &subscription {
                Some(subscription) => subscription.as_consumer(),
                None => ConsumerRef {
                    tag: Some(tag),
                    queue: None,
                    channel: self.number,
                    subscribed: None,
                },
            };
            context
                .judge
                .observe(Observation::Cancelled(consumer, context.stamp));
        }

        let Some(subscription) = subscription else {
            return;
        };
        self.consumers.cancel(&subscription, context);
        if outstanding == Outstanding::Requeued {
            subscription.state.borrow_mut().status = Status::Gone;
            self.give_back(Side::Client, &EVERY_TAG, Some(tag), context);
        }
    }
}

/// Returns where a consumer is assumed to start in its queue, if no command has shown that.
fn assumed_start(
    subscription: &Subscription,
    sharing: Sharing,
    context: &Context<'_>,
) -> QueueStart {
    if sharing == Sharing::Queue {
        return QueueStart::Oldest;
    }
    let session_start = context
        .persistent_session
        .and_then(|session| context.journeys.session_start(QueueKey::of(session)));
    let opening = &context.connection.opening;
    match (session_start, subscription.subscribed) {
        (Some(time), _) => QueueStart::EmptyAt(time),
        (None, Some(start)) => QueueStart::UnknownBefore(start.stamp.time),
        // The consumer subscribed before the first publish in the capture.
        (None, None) if opening.mid_stream => QueueStart::Oldest,
        (None, None) => QueueStart::UnknownBefore(opening.started.time),
    }
}

/// Returns the queue that a delivery comes from, which is needed to match it with its publish.
fn source_queue(
    subscription: &Subscription,
    sharing: Sharing,
    message: &Message<'_>,
) -> SourceQueue {
    let route = message.common_route();
    match (sharing, subscription.queue_key, route.exchange) {
        (Sharing::Queue, Some(queue_key), _) => SourceQueue::Known(queue_key),
        // With the default exchange, the routing key is the name of the queue.
        (Sharing::Queue, None, Some([])) => SourceQueue::Known(QueueKey::of_queue(route.key)),
        (Sharing::Queue, None, _) => SourceQueue::Unknown(subscription.private_key),
        // Each subscriber gets every message, as if it had a queue of its own.
        (Sharing::Copies | Sharing::Stream, ..) => SourceQueue::Known(subscription.private_key),
    }
}
