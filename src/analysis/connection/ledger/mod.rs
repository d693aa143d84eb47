//! The books of one connection: its channels, consumers, deliveries, confirms and transactions.
//!
//! It is written from [`Effect`]s and messages alone, and it knows what it does not know: see [`Epoch`].

mod channel;
mod consuming;
mod outstanding;
mod settling;
mod subscription;
mod transactions;

use std::rc::Rc;

use self::channel::Channel;
use self::consuming::{EVERY_TAG, abandon, consumer_effect, deliver};
use self::outstanding::Entry;
pub use self::settling::Settled;
use self::subscription::Subscription;
use self::transactions::Transactions;
use super::effects::is_error;
use crate::analysis::correlate::journeys::{DeliveryHistory, Journeys, QueueKey};
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{LEAK, OVERDUE};
use crate::analysis::observation::{At, Awaited, Ended, Fate, Observation, OpenChannels};
use crate::analysis::seed::ConsumerSeed;
use crate::limits;
use crate::model::*;
use crate::util::budget::Budget;
use crate::util::recent::RecentMap;

/// A stretch of a connection in which nothing was lost. Absence proves something only within one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(u32);

impl Epoch {
    /// Until both sides have been seen, the epoch is the first.
    pub fn is_two_sided(self) -> bool {
        self.0 > 0
    }

    pub fn both_sides_seen(&mut self) {
        self.0 = self.0.max(1);
    }

    pub fn loss(&mut self) {
        if self.is_two_sided() {
            self.0 = self.0.checked_add(1).unwrap_or(1);
        }
    }
}

/// The caps that all ledgers share.
pub struct Budgets {
    channels: Budget,
    consumers: Budget,
    outstanding: Budget,
}

impl Default for Budgets {
    fn default() -> Self {
        let [channels, consumers, outstanding] =
            [&limits::CHANNELS, &limits::CONSUMERS, &limits::OUTSTANDING].map(Budget::new);
        Budgets {
            channels,
            consumers,
            outstanding,
        }
    }
}

/// What is at hand while one event is booked.
pub struct Context<'a> {
    pub connection: &'a Connection,
    pub from: Side,
    pub stamp: Stamp,
    pub epoch: Epoch,
    pub judge: &'a mut Judge,
    pub journeys: &'a mut Journeys,
    pub budgets: &'a Budgets,
    pub sink: &'a mut dyn Sink,
    /// By the command in hand.
    pub settled: &'a mut Vec<Settled>,
}

impl Context<'_> {
    fn limit_reached(&mut self, limit: &'static limits::Limit) {
        self.judge.observe(Observation::Fault(
            At::packet(self.stamp),
            Fault::Limit(limit),
        ));
    }
}

/// What the command in hand has done, for its record.
#[derive(Default)]
pub struct CommandResult {
    pub window: Option<Window>,

    /// A settlement may have been for a message that was no longer kept.
    pub approximate: bool,
}

/// What the books say of a message.
pub struct MessageFacts {
    pub subscription: Option<Rc<Subscription>>,
    pub history: Option<DeliveryHistory>,
    pub acks: Acks,
    pub window: Option<Window>,
}

#[derive(Default)]
pub struct Ledger {
    channels: RecentMap<Scope, Channel>,
    transactions: Transactions,
    pub vhost: Vhost,
    /// The broker has closed the connection with an error, and reads nothing more but the answer.
    pub is_closed_by_error: bool,

    /// The most channels that were open at a look for a leak.
    leak_checked: usize,
}

impl Ledger {
    /// Returns `None` if there is no room for another channel. The decoder has then said so.
    fn channel(
        &mut self,
        scope: Scope,
        number: Option<u16>,
        budgets: &Budgets,
    ) -> Option<&mut Channel> {
        self.channels
            .get_or_make(scope, move || Channel::new(number, budgets))
    }

    /// Adds a consumer that subscribed before the capture began.
    pub fn seed(&mut self, seed: &ConsumerSeed, context: &mut Context<'_>) {
        if let Some(channel) = self.channel(seed.scope, seed.channel, context.budgets) {
            let subscription =
                channel.subscribe(Some(&seed.tag), seed.queue.clone(), None, context);
            let state = &mut *subscription.state.borrow_mut();
            state.acks = seed.acks;
            state.prefetch = seed.prefetch;
        }
    }

    /// Drops the books, without a finding or a record.
    pub fn forget(&mut self) {
        *self = Ledger {
            vhost: self.vhost,
            ..Ledger::default()
        };
    }

    /// A broker drops whatever crosses the error with which it closes a channel or the connection.
    fn is_ignored(&mut self, scope: Scope) -> bool {
        self.is_closed_by_error
            || self
                .channels
                .get_mut(scope)
                .is_some_and(|it| it.closed_by[Side::Server] && it.has_failed)
    }

    pub fn last_publish(&self, scope: Option<Scope>) -> Option<Request> {
        match scope {
            Some(scope) => self.channels.get(scope)?.last_publish,
            None => self
                .channels
                .values()
                .filter_map(|channel| channel.last_publish)
                .max_by_key(|it| it.stamp),
        }
    }

    pub fn oldest_delivery(&self) -> Option<Awaited<'_>> {
        let oldest = self
            .channels
            .sorted()
            .filter_map(|channel| channel.outstanding[Side::Client].iter().next());
        oldest
            .filter(|entry| entry.is_owed())
            .min_by_key(|entry| entry.stamp)
            .map(Entry::awaited)
    }

    pub fn publish_command(&mut self, command: &Command<'_>, stamp: Stamp, budgets: &Budgets) {
        if let Some(channel) = self.channel(command.scope, command.channel, budgets) {
            channel.last_publish = Some(Request {
                method: command.method,
                stamp,
            });
        }
    }

    pub fn message(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        context: &mut Context<'_>,
    ) -> MessageFacts {
        let mut facts = MessageFacts {
            subscription: None,
            history: None,
            acks: Acks::Automatic,
            window: None,
        };
        let vhost = self.vhost;
        match message.kind {
            Kind::Publish => {
                facts.history = context.journeys.publish(message, id, context.stamp, vhost);
                match (
                    facts.history.and_then(|history| history.publish),
                    message.transaction,
                ) {
                    (Some(serial), _) if self.is_ignored(message.scope) => {
                        context.journeys.void(serial)
                    }
                    (Some(serial), Some(transaction)) => {
                        self.transactions.publish(transaction, serial, context)
                    }
                    _ => {}
                }
                if let Receipt::Owed(tag) | Receipt::Possible(tag) = message.receipt
                    && let Some(channel) =
                        self.channel(message.scope, message.channel, context.budgets)
                {
                    let entry = Entry {
                        tag,
                        id,
                        stamp: context.stamp,
                        epoch: context.epoch,
                        history: facts.history,
                        subscription: None,
                    };
                    channel.await_settlement(
                        Side::Server,
                        entry,
                        context.epoch.is_two_sided(),
                        context,
                    );
                    facts.acks = Acks::Manual;
                }
            }
            Kind::Return => {
                let queue_key = if message.sharing == Sharing::Copies {
                    QueueKey::RETURNED_COPIES
                } else {
                    QueueKey::RETURNS
                };
                facts.history = context.journeys.deliver(message, queue_key, true, vhost);
            }
            Kind::Deliver | Kind::Get | Kind::Stored => {
                if let Some(channel) = self.channel(message.scope, message.channel, context.budgets)
                {
                    deliver(channel, message, id, vhost, &mut facts, context);
                }
            }
        }
        facts
    }

    /// Any effect but a settlement.
    pub fn apply(
        &mut self,
        command: &Command<'_>,
        effect: &Effect<'_>,
        result: &mut CommandResult,
        context: &mut Context<'_>,
    ) {
        let scope = command.scope;
        match effect {
            Effect::Committing(transaction) => self.transactions.await_commit(*transaction),
            Effect::Committed(transaction) => self.commit(*transaction, context),
            Effect::RolledBack(transaction) => self.roll_back(*transaction, context),
            Effect::ChannelOpened => self.open(command, context),
            Effect::ChannelClosed(reason) => self.close(scope, *reason, context),
            _ => {
                let Some(channel) = self.channel(scope, command.channel, context.budgets) else {
                    return;
                };
                consumer_effect(channel, effect, result, context);
            }
        }
    }

    fn open(&mut self, command: &Command<'_>, context: &mut Context<'_>) {
        // Where both sides announce it, the second is the answer.
        let known = self.channels.get(command.scope);
        if context.from == Side::Server
            && known.is_some_and(|channel| channel.opened.is_some() && !channel.is_closing())
        {
            return;
        }
        self.remove(command.scope, context);
        if let Some(channel) = self.channel(command.scope, command.channel, context.budgets) {
            channel.opened = Some((context.stamp, context.epoch));
        }
    }

    /// A side that closes will settle nothing more, but the other may until it answers.
    fn close(&mut self, scope: Scope, reason: Option<Reason<'_>>, context: &mut Context<'_>) {
        let is_failure = reason.as_ref().is_some_and(is_error);
        if self.channels.len() > self.leak_checked + self.leak_checked / 8 {
            self.leak_checked = self.channels.len();
            self.suspect_leak(context.stamp, context.judge);
        }
        let Some(channel) = self.channels.get_mut(scope) else {
            return;
        };
        if !channel.is_closing()
            && let Some((opened, _)) = channel.opened
        {
            context.judge.observe(Observation::ChannelClosed {
                opened,
                closed: context.stamp,
            });
        }
        channel.has_failed |= is_failure;
        channel.closed_by[context.from] = true;
        if context.from == Side::Server && is_failure {
            // The broker has failed before it could take them.
            channel
                .proposals
                .drain(..)
                .for_each(|proposal| proposal.entry.requeue(context.journeys));
        }
        let fate = Some(if channel.has_failed {
            Fate::ChannelFailed
        } else {
            Fate::ChannelClosed
        });
        abandon(channel, context.from, fate, context);
        if channel.closed_by[!context.from] {
            // This takes in the publishes that crossed the broker's close.
            abandon(channel, Side::Server, fate, context);
            self.transactions.abandon(scope, fate, context);
            self.remove(scope, context);
        }
    }

    fn remove(&mut self, scope: Scope, context: &mut Context<'_>) {
        if let Some(mut channel) = self.channels.remove(scope) {
            self.transactions.abandon(scope, None, context);
            channel.accept_proposals(&EVERY_TAG, context);
            abandon(&mut channel, Side::Client, None, context);
            channel.retire(|_| true, context);
        }
    }

    /// The connection has ended in `fate`. With none, the input has.
    pub fn end(mut self, fate: Option<Fate>, context: &mut Context<'_>) {
        match fate {
            Some(_) => self.suspect_leak(context.stamp, context.judge),
            None => self.suspect_waiting(context.stamp, context.epoch, context.judge),
        }
        let mut channels = self.channels.into_entries();
        channels.sort_unstable_by_key(|(scope, _)| *scope);
        for (scope, channel) in &mut channels {
            channel.accept_proposals(&EVERY_TAG, context);
            for subscription in channel.subscriptions() {
                subscription.end_stall(context.stamp, context.epoch, Ended::No, context.judge);
            }
            for settler in Side::BOTH.into_iter().filter(|_| fate.is_some()) {
                abandon(channel, settler, fate, context);
            }
            if fate.is_some() {
                self.transactions.abandon(*scope, fate, context);
            }
            channel.retire(|_| true, context);
        }
    }

    /// Files all that would be found if the input ended now.
    pub fn review(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        self.suspect_waiting(now, epoch, judge);
        for subscription in self.channels.sorted().flat_map(Channel::subscriptions) {
            subscription.suspect_stall(now, epoch, Ended::No, judge);
        }
    }

    fn suspect_waiting(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        self.suspect_leak(now, judge);
        self.transactions.suspect(now, epoch, judge);
        for channel in self
            .channels
            .sorted()
            .filter(|channel| !channel.is_closing())
        {
            for outstanding in &channel.outstanding.0 {
                let overdue = outstanding
                    .iter()
                    .take_while(|entry| now.since(entry.stamp) >= OVERDUE);
                for entry in overdue.filter(|entry| entry.is_certain(epoch)) {
                    judge.observe(Observation::Unsettled {
                        message: entry.awaited(),
                        channel: channel.number,
                        now,
                        fate: Fate::StillWaiting,
                    });
                }
            }
        }
    }

    fn suspect_leak(&self, now: Stamp, judge: &mut Judge) {
        if self.channels.len() < LEAK {
            return;
        }
        let open = || {
            self.channels
                .values()
                .filter(|channel| channel.opened.is_some() && !channel.is_closing())
        };
        let openings = || open().filter_map(|channel| Some((channel.opened?.0, channel.number)));
        judge.observe(Observation::OpenChannels(OpenChannels {
            count: open().count(),
            idle: open().filter(|channel| channel.is_idle()).count(),
            first_and_last: [openings().min(), openings().max()],
            now,
        }));
    }
}
