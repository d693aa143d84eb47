//! The consumers of one channel, and how a delivery finds the one that it belongs to.

use std::cell::OnceCell;
use std::rc::Rc;

use super::by_name::{ByName, Name};
use super::context::{Budgets, Context};
use super::subscription::{Start, Subscription};
use crate::analysis::correlate::identity::QueueKey;
use crate::analysis::names::truncated;
use crate::analysis::observation::Ended;
use crate::limits;
use crate::model::{Fact, Message, Origin, Prefetch, Record, Side, Source, Stamp};
use crate::util::budget::Share;

/// The subscriptions of one channel.
pub struct Consumers {
    channel: Option<u16>,
    /// Every subscription whose record has not been written, in the order of their arrival.
    all: Vec<Rc<Subscription>>,
    /// The length of `all`, which is charged to a budget for all connections.
    count: Share,
    by_name: ByName,
    /// The subscription that had the latest delivery.
    pub latest: Option<Rc<Subscription>>,
    /// How many consumers have been cancelled since the last call of `retire_cancelled`.
    cancelled: usize,
    /// Whether the channel has ever had a consumer. Gets do not count.
    pub has_had_any: bool,
    /// Whether the client has settled anything on the channel, even a delivery from before the
    /// capture.
    pub has_acknowledged: bool,
    /// The limit that all of them share, as set by `basic.qos` with its global flag.
    pub shared_prefetch: Prefetch,
}

impl Consumers {
    pub fn new(channel: Option<u16>, budgets: &Budgets) -> Self {
        Consumers {
            channel,
            all: Vec::new(),
            count: budgets.consumers.share(),
            by_name: ByName::default(),
            latest: None,
            cancelled: 0,
            has_had_any: false,
            has_acknowledged: false,
            shared_prefetch: Prefetch::Unlimited,
        }
    }

    pub fn get(&self, tag: &[u8]) -> Option<&Rc<Subscription>> {
        self.by_name.get(Name::Tag(truncated(tag)))
    }

    pub fn all(&self) -> &[Rc<Subscription>] {
        &self.all
    }

    /// Adds a consumer, or without a `tag` the gets from a queue. It replaces and cancels one with
    /// the same name. If there is no room for it, it is returned but not kept.
    pub fn subscribe(
        &mut self,
        tag: Option<&[u8]>,
        queue: Fact<Box<[u8]>>,
        subscribed: Option<Start>,
        context: &mut Context<'_>,
    ) -> Rc<Subscription> {
        let subscription = Rc::new(Subscription {
            tag: tag.map(|tag| truncated(tag).into()),
            channel: self.channel,
            queue_key: queue.as_deref().map(QueueKey::of_queue),
            queue,
            inferred_queue: OnceCell::new(),
            // A persistent session is one queue for all of a client's subscriptions and
            // connections.
            private_key: match context.persistent_session {
                Some(session) => QueueKey::of(session),
                None => QueueKey::of((context.connection.number, self.channel, tag)),
            },
            subscribed,
            state: Default::default(),
        });
        self.has_had_any |= tag.is_some();
        if let Err(limit) = self.count.grow(1) {
            context.report_limit(limit);
            return subscription;
        }

        if let Some(replaced) = self.by_name.insert(subscription.clone()) {
            replaced.cancel();
        }
        self.all.push(subscription.clone());
        subscription
    }

    /// Notes that the client has settled a delivery which the capture lacks. The delivery may have
    /// been any consumer's, so all of them count as active.
    pub fn note_settlement_of_unseen(&self, tag: u64, stamp: Stamp) {
        for subscription in self.all.iter().take(limits::CONSUMERS_SEARCHED) {
            let state = &mut *subscription.state.borrow_mut();
            state.pace.settle(tag, stamp, state.unacked);
        }
    }

    /// Returns the subscription that a delivery belongs to.
    pub fn receiver_of(
        &mut self,
        message: &Message<'_>,
        context: &mut Context<'_>,
    ) -> Rc<Subscription> {
        let subscription = self.find_or_add(message, context);
        self.latest = Some(subscription.clone());
        subscription
    }

    /// Looks up the subscription that a delivery names. One is added for the first get from a
    /// queue, and for a consumer whose subscription was not captured.
    fn find_or_add(
        &mut self,
        message: &Message<'_>,
        context: &mut Context<'_>,
    ) -> Rc<Subscription> {
        let known = match message.consumer {
            Some(tag) => self.get(tag),
            None => self
                .by_name
                .get(Name::GetsFrom(truncated(message.queue.unwrap_or_default()))),
        };
        match known {
            Some(subscription) => subscription.clone(),
            None => self.subscribe(
                message.consumer,
                queue_from_wire(message.queue),
                None,
                context,
            ),
        }
    }

    /// Cancels a consumer. Deliveries can cross a cancel, so it is kept until many others have
    /// been cancelled too.
    pub fn cancel(&mut self, subscription: &Subscription, context: &mut Context<'_>) {
        subscription.cancel();
        subscription.end_stall(context.stamp, context.epoch, Ended::No, context.judge);
        self.cancelled += 1;
        if self.cancelled > limits::CANCELLED_KEPT.max(self.all.len() / 2) {
            self.retire_cancelled(context);
        }
    }

    /// Writes the records of the cancelled consumers that have no unsettled deliveries, and forgets
    /// them.
    fn retire_cancelled(&mut self, context: &mut Context<'_>) {
        self.cancelled = 0;
        self.latest = None;
        self.by_name.forget_cancelled();
        // Each unsettled delivery holds a reference, so an unused consumer has only that in `all`.
        let is_unused = |subscription: &Rc<Subscription>| {
            !subscription.is_active() && Rc::strong_count(subscription) == 1
        };
        self.retire(is_unused, context);
    }

    /// Writes the records of all consumers, because their channel has ended.
    pub fn retire_all(&mut self, context: &mut Context<'_>) {
        self.retire(|_| true, context);
    }

    /// Writes the records of the consumers that `is_done` accepts, and forgets them.
    fn retire(&mut self, is_done: impl Fn(&Rc<Subscription>) -> bool, context: &mut Context<'_>) {
        for subscription in self
            .all
            .extract_if(.., |subscription| is_done(subscription))
        {
            self.count.shrink(1);
            subscription.report_starvation(context.judge);
            if let Some(consumer) =
                subscription.to_record(self.shared_prefetch, self.has_acknowledged)
            {
                let origin = Origin {
                    connection: context.connection,
                    from: Side::Client,
                    channel: subscription.channel,
                    stamp: context.stamp,
                };
                context.sink.record(&Record::Consumer(origin, &consumer));
            }
        }
    }

    pub fn set_shared_prefetch(&mut self, prefetch: Prefetch, context: &mut Context<'_>) {
        if self.shared_prefetch != prefetch {
            self.shared_prefetch = prefetch;
            self.end_shared_stall(context);
        }
    }

    /// Ends a stall that the shared window has caused. Such a stall is put down to the consumer
    /// that had the latest delivery, unless that one has a prefetch of its own.
    pub fn end_shared_stall(&self, context: &mut Context<'_>) {
        if let Some(latest) = &self.latest
            && latest.state.borrow().prefetch() == Prefetch::Unlimited
        {
            latest.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
        }
    }
}

/// Returns the name of a queue as a fact that the capture has shown.
pub fn queue_from_wire(name: Option<&[u8]>) -> Fact<Box<[u8]>> {
    Fact::new(name.map(|name| truncated(name).into()), Source::Wire)
}
