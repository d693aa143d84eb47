//! One channel's consumers, deliveries and publishes.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;

use foldhash::HashMap;

use super::outstanding::{Entry, Outstanding};
use super::subscription::Subscription;
use super::{Budgets, Context, Epoch, Settled};
use crate::analysis::correlate::journeys::QueueKey;
use crate::analysis::names::kept;
use crate::analysis::observation::Ended;
use crate::limits;
use crate::model::*;
use crate::util::budget::Share;

pub struct Channel {
    pub number: Option<u16>,
    pub opened: Option<(Stamp, Epoch)>,
    pub closed_by: Sides<bool>,
    /// It was closed with an error.
    pub has_failed: bool,
    pub has_consumed: bool,
    /// By the side that is to settle them.
    pub outstanding: Sides<Outstanding>,
    pub highest_delivery: u64,
    /// Tags that were delivered and owe no ack: the latest one.
    pub auto_acked: Option<(u64, Stamp)>,
    pub last_publish: Option<Request>,
    pub recent_settlements: VecDeque<(RangeInclusive<u64>, Stamp, Epoch)>,
    /// The client's settlements that the broker can still refuse, the oldest first.
    pub proposals: Vec<Settled>,
    /// Entries were dropped for lack of room.
    pub overflowed: bool,
    shared_prefetch: Prefetch,
    /// Deliveries of that epoch that are unsettled.
    unacked: (u32, Epoch),
    /// In the order of their arrival.
    subscriptions: Vec<Rc<Subscription>>,
    consumers: HashMap<Box<[u8]>, Rc<Subscription>>,
    gets: HashMap<Box<[u8]>, Rc<Subscription>>,
    latest_subscription: Option<Rc<Subscription>>,
    cancelled: usize,
    subscription_count: Share,
    _room: Share,
}

impl Channel {
    /// Returns `None` if there is no room for another.
    pub fn new(number: Option<u16>, budgets: &Budgets) -> Option<Self> {
        let mut room = budgets.channels.share();
        room.grow(1).ok()?;
        Some(Channel {
            number,
            opened: None,
            closed_by: Sides::default(),
            has_failed: false,
            has_consumed: false,
            outstanding: Sides::from_fn(|_| Outstanding::new(budgets.outstanding.share())),
            highest_delivery: 0,
            auto_acked: None,
            last_publish: None,
            recent_settlements: VecDeque::new(),
            proposals: Vec::new(),
            overflowed: false,
            shared_prefetch: Prefetch::Unlimited,
            unacked: Default::default(),
            subscriptions: Vec::new(),
            consumers: HashMap::default(),
            gets: HashMap::default(),
            latest_subscription: None,
            cancelled: 0,
            subscription_count: budgets.consumers.share(),
            _room: room,
        })
    }

    pub fn is_closing(&self) -> bool {
        self.closed_by.0.contains(&true)
    }

    pub fn is_idle(&self) -> bool {
        !self.has_consumed
            && self
                .outstanding
                .0
                .iter()
                .all(|outstanding| outstanding.len() == 0)
    }

    /// Returns whether all that ever happened on it has been seen.
    pub fn is_fully_known(&self, epoch: Epoch) -> bool {
        self.opened.is_some_and(|(_, opened)| opened == epoch)
            && epoch.is_two_sided()
            && !self.overflowed
    }

    pub fn shared_window(&self, epoch: Epoch) -> Window {
        Window {
            unacked: if self.unacked.1 == epoch {
                self.unacked.0
            } else {
                0
            },
            prefetch: self.shared_prefetch,
        }
    }

    pub fn set_shared_prefetch(&mut self, prefetch: Prefetch, context: &mut Context<'_>) {
        if std::mem::replace(&mut self.shared_prefetch, prefetch) != prefetch {
            self.end_shared_stall(context);
        }
    }

    /// A full shared window is put down to the consumer that got the last delivery.
    fn end_shared_stall(&self, context: &mut Context<'_>) {
        if let Some(subscription) = self
            .latest_subscription
            .as_ref()
            .filter(|subscription| subscription.state.borrow().prefetch() == Prefetch::Unlimited)
        {
            subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
        }
    }

    pub fn consumer(&self, tag: &[u8]) -> Option<&Rc<Subscription>> {
        self.consumers.get(kept(tag))
    }

    pub fn subscriptions(&self) -> &[Rc<Subscription>] {
        &self.subscriptions
    }

    pub fn subscribe(
        &mut self,
        tag: Option<&[u8]>,
        queue: Fact<Box<[u8]>>,
        seen: Option<(Stamp, Epoch)>,
        context: &mut Context<'_>,
    ) -> Rc<Subscription> {
        let own = |name: &[u8]| kept(name).into();
        let subscription = Rc::new(Subscription {
            tag: tag.map(own),

            channel: self.number,
            shared_queue_key: queue.as_deref().map(QueueKey::of),
            queue,
            own_queue_key: QueueKey::of((context.connection.number, self.number, tag)),
            subscribed: seen,
            state: Default::default(),
        });
        self.has_consumed |= tag.is_some();
        match self.subscription_count.grow(1) {
            Err(limit) => context.limit_reached(limit),
            Ok(()) => {
                let (names, name) = if tag.is_some() {
                    (&mut self.consumers, tag)
                } else {
                    (&mut self.gets, subscription.queue.as_deref())
                };
                if let Some(replaced) =
                    names.insert(own(name.unwrap_or_default()), subscription.clone())
                {
                    replaced.state.borrow_mut().cancel();
                }
                self.subscriptions.push(subscription.clone());
            }
        }
        subscription
    }

    /// Where this delivery comes from.
    pub fn subscription_of(
        &mut self,
        message: &Message<'_>,
        context: &mut Context<'_>,
    ) -> Rc<Subscription> {
        let is_latest = |subscription: &&Rc<Subscription>| {
            subscription
                .tag
                .as_deref()
                .zip(message.consumer)
                .is_some_and(|(tag, named)| tag == named)
        };
        if let Some(subscription) = self
            .latest_subscription
            .as_ref()
            .filter(is_latest)
            .filter(|subscription| subscription.state.borrow().is_active())
        {
            return subscription.clone();
        }
        self.look_up_subscription(message, context)
    }

    fn look_up_subscription(
        &mut self,
        message: &Message<'_>,
        context: &mut Context<'_>,
    ) -> Rc<Subscription> {
        let known = match message.consumer {
            Some(tag) => self.consumer(tag),
            None => self.gets.get(kept(message.queue.unwrap_or_default())),
        };
        let subscription = known.cloned().unwrap_or_else(|| {
            self.subscribe(
                message.consumer,
                queue_on_the_wire(message.queue),
                None,
                context,
            )
        });
        self.latest_subscription.insert(subscription).clone()
    }

    pub fn cancel(&mut self, subscription: &Subscription, context: &mut Context<'_>) {
        subscription.state.borrow_mut().cancel();
        subscription.end_stall(context.stamp, context.epoch, Ended::No, context.judge);
        self.cancelled += 1;
        if self.cancelled > limits::CANCELLED_KEPT.max(self.subscriptions.len() / 2) {
            (self.cancelled, self.latest_subscription) = (0, None);
            self.consumers
                .retain(|_, subscription| subscription.state.borrow().is_active());
            self.retire(
                |subscription| {
                    !subscription.state.borrow().is_active() && Rc::strong_count(subscription) == 1
                },
                context,
            );
        }
    }

    /// Writes the records of these consumers, and forgets them.
    pub fn retire(
        &mut self,
        mut which: impl FnMut(&Rc<Subscription>) -> bool,
        context: &mut Context<'_>,
    ) {
        for subscription in self
            .subscriptions
            .extract_if(.., |subscription| which(subscription))
        {
            self.subscription_count.shrink(1);
            if let Some(consumer) = subscription.report(self.shared_prefetch) {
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

    /// `settler` is to settle this. Unless that is `expected` to be seen, few such entries are kept.
    pub fn await_settlement(
        &mut self,
        settler: Side,
        entry: Entry,
        expected: bool,
        context: &mut Context<'_>,
    ) {
        if !expected && self.outstanding[settler].len() >= limits::OUTSTANDING_IN_DOUBT {
            self.forget_oldest(settler, context.epoch);
        }
        let counted = entry.fills_window(context.epoch);
        match self.outstanding[settler].insert(entry) {
            Ok(()) if counted => self.count_shared(1, context.epoch),
            Ok(()) => {}
            Err(limit) => {
                self.overflowed = true;
                context.limit_reached(limit);
            }
        }
    }

    fn count_shared(&mut self, change: i32, epoch: Epoch) {
        self.unacked = (
            self.shared_window(epoch)
                .unacked
                .saturating_add_signed(change),
            epoch,
        );
    }

    fn forget_oldest(&mut self, settler: Side, epoch: Epoch) {
        if let Some(oldest) = self.outstanding[settler].remove_oldest() {
            self.overflowed = true;
            self.count_shared(oldest.uncount(epoch), epoch);
        }
    }

    /// Hands over the entries in this range, of one consumer or of all.
    pub fn take(
        &mut self,
        settler: Side,
        tags: &RangeInclusive<u64>,
        consumer: Option<&[u8]>,
        epoch: Epoch,
        mut take: impl FnMut(Entry),
    ) {
        let wanted = |entry: &Entry| {
            consumer.is_none()
                || entry
                    .subscription
                    .as_ref()
                    .is_some_and(|subscription| subscription.tag.as_deref() == consumer.map(kept))
        };
        let mut change = 0;
        self.outstanding[settler].remove(tags, wanted, |entry| {
            change += entry.uncount(epoch);
            take(entry);
        });
        self.count_shared(change, epoch);
    }

    /// These messages are outstanding no more, although nobody has settled them. Deliveries may come again.
    pub fn give_back(
        &mut self,
        settler: Side,
        tags: &RangeInclusive<u64>,
        consumer: Option<&[u8]>,
        context: &mut Context<'_>,
    ) {
        let mut entries = Vec::new();
        self.take(settler, tags, consumer, context.epoch, |entry| {
            entries.push(entry)
        });
        for entry in &entries {
            entry.requeue(context.journeys);
            entry.subscription.iter().for_each(|subscription| {
                subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge)
            });
        }
    }

    /// A delivery whose ack waits for a commit still fills the window.
    pub fn count_uncommitted(&mut self, entry: &Entry, change: i32, epoch: Epoch) {
        if let Some(subscription) = entry.subscription.as_ref().filter(|_| entry.epoch == epoch) {
            subscription.count_uncommitted(change, epoch);
            self.count_shared(change * i32::from(entry.fills_window(epoch)), epoch);
        }
    }

    /// The client has settled these deliveries.
    pub fn note_settled(&mut self, settled: &[Settled], context: &mut Context<'_>) {
        for run in settled.chunk_by(|a, b| a.entry.tag + 1 == b.entry.tag) {
            if self.recent_settlements.len() == limits::SETTLEMENTS_KEPT {
                self.recent_settlements.pop_front();
            }
            let tags = run[0].entry.tag..=run[run.len() - 1].entry.tag;
            self.recent_settlements
                .push_back((tags, context.stamp, context.epoch));
        }
    }

    /// These deliveries no longer fill their windows.
    pub fn make_room(&mut self, settled: &[Settled], context: &mut Context<'_>) {
        for subscription in settled
            .iter()
            .filter_map(|it| it.entry.subscription.as_ref())
        {
            subscription.state.borrow_mut().note_settlement();
            subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
        }
        if self.shared_prefetch != Prefetch::Unlimited {
            self.end_shared_stall(context);
        }
    }
}

pub fn queue_on_the_wire(name: Option<&[u8]>) -> Fact<Box<[u8]>> {
    Fact::new(name.map(|name| kept(name).into()), Source::Wire)
}
