//! Subscriptions, their deliveries, and deliveries that go back unsettled.

use std::ops::RangeInclusive;

use super::channel::{Channel, queue_on_the_wire};
use super::subscription::{Status, SubscriptionState};
use super::{CommandResult, Context, Entry, MessageFacts};
use crate::analysis::correlate::journeys::{Exit, QueueKey};
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::observation::{ConsumerRef, Ended, Fate, Observation};
use crate::model::*;

pub(super) const EVERY_TAG: RangeInclusive<u64> = 0..=u64::MAX;

pub(super) fn deliver(
    channel: &mut Channel,
    message: &Message<'_>,
    id: MessageId,
    vhost: Vhost,
    facts: &mut MessageFacts,
    context: &mut Context<'_>,
) {
    let subscription = channel.subscription_of(message, context);
    let (sharing, status) = {
        let state = &mut *subscription.state.borrow_mut();
        state.sharing = state.sharing.max(message.sharing);
        (state.sharing, state.status)
    };
    let (queue_key, queue_key_is_certain) = match (
        sharing,
        subscription.shared_queue_key,
        message.route.exchange,
    ) {
        (Sharing::Queue, Some(queue_key), _) => (queue_key, true),
        // The default exchange names the queue, even where the subscription was not seen.
        (Sharing::Queue, None, Some([])) => (QueueKey::of(message.route.key), true),
        (Sharing::Queue, ..) => (subscription.own_queue_key, false),
        // Each subscriber has a copy of its own, as if it had a queue.
        (Sharing::Copies | Sharing::Stream, ..) => (subscription.own_queue_key, true),
    };
    facts.history = context
        .journeys
        .deliver(message, queue_key, queue_key_is_certain, vhost);
    if let Some(history) = facts.history.filter(|history| history.deliveries > 1) {
        context.judge.observe(Observation::Redelivered {
            consumer: subscription.as_consumer(),
            message,
            deliveries: history.deliveries,
            stamp: context.stamp,
        });
    }
    let (tag, acks) = match message.receipt {
        _ if status == Status::Gone => {
            facts
                .history
                .into_iter()
                .for_each(|history| context.journeys.give_back(history, Exit::Requeued));
            (None, Acks::Automatic)
        }
        Receipt::None => (None, Acks::Automatic),
        Receipt::Owed(tag) => {
            subscription
                .state
                .borrow_mut()
                .acks
                .learn(Acks::Manual, Source::Wire);
            (Some(tag), Acks::Manual)
        }
        Receipt::Possible(tag) => (Some(tag), subscription.state.borrow().acks()),
    };
    channel.highest_delivery = channel.highest_delivery.max(tag.unwrap_or(0));
    match tag {
        Some(tag) if acks == Acks::Automatic => channel.auto_acked = Some((tag, context.stamp)),
        Some(tag) => {
            let history = facts.history;
            let entry = Entry {
                tag,
                id,
                stamp: context.stamp,
                epoch: context.epoch,
                history,
                subscription: Some(subscription.clone()),
            };
            channel.await_settlement(
                Side::Client,
                entry,
                matches!(acks, Acks::Manual | Acks::Batched) && context.epoch.is_two_sided(),
                context,
            );
        }
        None => {}
    }
    let shared = channel.shared_window(context.epoch);
    subscription.deliver(
        acks != Acks::Automatic,
        shared,
        context.stamp,
        context.epoch,
        context.judge,
    );
    (facts.acks, facts.window) = (acks, subscription.window(shared, context.epoch));
    facts.subscription = Some(subscription);
}

pub(super) fn consumer_effect(
    channel: &mut Channel,
    effect: &Effect<'_>,
    result: &mut CommandResult,
    context: &mut Context<'_>,
) {
    match *effect {
        Effect::SharedPrefetch(prefetch) => channel.set_shared_prefetch(prefetch, context),
        Effect::Subscribed {
            consumer,
            queue,
            sharing,
            acks,
            prefetch,
        } => {
            let subscription = channel.subscribe(
                Some(consumer),
                queue_on_the_wire(queue),
                Some((context.stamp, context.epoch)),
                context,
            );
            subscription
                .state
                .replace(SubscriptionState::new(sharing, acks, prefetch));
            result.window =
                subscription.window(channel.shared_window(context.epoch), context.epoch);
        }
        Effect::Unsubscribed {
            consumer,
            outstanding,
        } => {
            let subscription = channel.consumer(consumer).cloned();
            if context.from == Side::Server
                && subscription
                    .as_ref()
                    .is_none_or(|subscription| subscription.state.borrow().is_active())
            {
                let known = subscription
                    .as_deref()
                    .map(|subscription| subscription.as_consumer());
                let unknown = ConsumerRef {
                    tag: Some(consumer),
                    queue: None,
                    channel: channel.number,
                    subscribed: None,
                };
                context.judge.observe(Observation::Cancelled(
                    known.unwrap_or(unknown),
                    context.stamp,
                ));
            }
            let Some(subscription) = subscription else {
                return;
            };
            channel.cancel(&subscription, context);
            if outstanding == Outstanding::Requeued {
                subscription.state.borrow_mut().status = Status::Gone;
                channel.give_back(Side::Client, &EVERY_TAG, Some(consumer), context);
            }
        }
        Effect::Credit { consumer, credit } => {
            if let Some(subscription) = channel.consumer(consumer) {
                subscription.grant(credit, context.stamp, context.epoch, context.judge);
            }
        }
        Effect::Resized { consumer, prefetch }
            if let Some(subscription) = channel.consumer(consumer) =>
        {
            subscription
                .state
                .borrow_mut()
                .prefetch
                .learn(prefetch, Source::Wire);
            subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
        }
        Effect::Widened { consumer, by } if let Some(subscription) = channel.consumer(consumer) => {
            subscription.state.borrow_mut().widen(by);
            subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
        }
        Effect::Recovered => channel.give_back(Side::Client, &EVERY_TAG, None, context),
        Effect::Concluded {
            ref tags,
            receiver,
            refusal,
        } => channel.conclude(tags, receiver, refusal, context),
        _ => {}
    }
}

/// `settler` will never settle what it owes. With no `fate`, that is not worth a finding.
pub(super) fn abandon(
    channel: &mut Channel,
    settler: Side,
    fate: Option<Fate>,
    context: &mut Context<'_>,
) {
    if settler == Side::Client {
        for subscription in channel.subscriptions() {
            subscription.state.borrow_mut().cancel();
            subscription.end_stall(context.stamp, context.epoch, Ended::No, context.judge);
        }
    }
    let mut entries = Vec::new();
    channel.take(settler, &EVERY_TAG, None, context.epoch, |entry| {
        entries.push(entry)
    });
    for entry in &entries {
        entry.requeue(context.journeys);
        if let Some(fate) = fate.filter(|_| entry.is_certain(context.epoch)) {
            context.judge.observe(Observation::Unsettled {
                message: entry.awaited(),
                channel: channel.number,
                now: context.stamp,
                fate,
            });
        }
    }
}
