//! The books of one connection: its channels, consumers, deliveries, confirms and transactions.
//!
//! It is written from [`Effect`]s and messages alone, and it knows what it does not know: see [`Epoch`].

mod channel;
mod consuming;
mod outstanding;
mod settling;
mod tap;
mod transactions;

use std::rc::Rc;

use self::channel::Channel;
use self::consuming::{EVERY_TAG, abandon, consumer_effect, deliver};
pub use self::outstanding::Entry;
pub use self::settling::Settled;
pub use self::tap::{Fullness, Tap};
use self::transactions::Transactions;
use super::findings::{self, Burst, Casebook, Over};
use super::journeys::{Journeys, Lane, Trail};
use super::vhost::Vhost;
use crate::limits;
use crate::model::*;
use crate::util::budget::Budget;
use crate::util::recent::RecentMap;

const LEAK: usize = 100;

/// A stretch of a connection in which nothing was lost. Absence proves something only within one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(u32);

impl Epoch {
    /// Until both sides have been seen, the epoch is the first.
    #[inline]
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
pub struct Allowances {
    channels: Budget,
    consumers: Budget,
    outstanding: Budget,
}

impl Default for Allowances {
    fn default() -> Self {
        let [channels, consumers, outstanding] =
            [&limits::CHANNELS, &limits::CONSUMERS, &limits::OUTSTANDING].map(Budget::new);
        Allowances { channels, consumers, outstanding }
    }
}

/// What is at hand while one event is booked.
pub struct Desk<'a> {
    pub connection: &'a Connection,
    pub from: Side,
    pub stamp: Stamp,
    pub epoch: Epoch,
    pub cases: &'a mut Casebook,
    pub journeys: &'a mut Journeys,
    pub allowances: &'a Allowances,
    pub sink: &'a mut dyn Sink,
    /// By the command in hand.
    pub settled: &'a mut Vec<Settled>,
}

/// What the command in hand has done, for its record.
#[derive(Default)]
pub struct Upshot {
    pub window: Option<Window>,
    pub alarm: Option<(Code, String)>,
    /// A settlement may have been for a message that was no longer kept.
    pub approximate: bool,
}

/// What the books say of a message.
pub struct Booking {
    pub tap: Option<Rc<Tap>>,
    pub trail: Option<Trail>,
    pub acks: Acks,
    pub window: Option<Window>,
}

#[derive(Default)]
pub struct Ledger {
    channels: RecentMap<Scope, Channel>,
    transactions: Transactions,
    pub vhost: Vhost,
    /// The broker has closed the connection with an error, and reads nothing more but the answer.
    pub is_dismissed: bool,
    short_lived: Burst,
    /// The most channels that were open at a look for a leak.
    leak_checked: usize,
}

impl Ledger {
    /// Nothing if there is no room for another channel. The decoder has then said so.
    #[inline(always)]
    fn channel(
        &mut self,
        scope: Scope,
        number: Option<u16>,
        allowances: &Allowances,
    ) -> Option<&mut Channel> {
        self.channels.get_or_make(scope, move || Channel::new(number, allowances))
    }

    /// Drops the books, without a finding or a record.
    pub fn forget(&mut self) {
        *self = Ledger { vhost: self.vhost, ..Ledger::default() };
    }

    /// A broker drops whatever crosses the error with which it closes a channel or the connection.
    #[inline]
    fn is_ignored(&mut self, scope: Scope) -> bool {
        self.is_dismissed
            || self
                .channels
                .get_mut(scope)
                .is_some_and(|it| it.closed_by[Side::Server] && it.failure.is_some())
    }

    pub fn last_publish(&self, scope: Option<Scope>) -> Option<Request> {
        match scope {
            Some(scope) => self.channels.get(scope)?.last_publish,
            None => {
                self.channels.values().filter_map(|channel| channel.last_publish).max_by_key(|it| it.stamp)
            }
        }
    }

    pub fn oldest_delivery(&self) -> Option<&Entry> {
        let oldest =
            self.channels.sorted().filter_map(|channel| channel.outstanding[Side::Client].iter().next());
        oldest.filter(|entry| entry.is_owed()).min_by_key(|entry| entry.stamp)
    }

    #[inline]
    pub fn publish_command(&mut self, command: &Command<'_>, stamp: Stamp, allowances: &Allowances) {
        if let Some(channel) = self.channel(command.scope, command.channel, allowances) {
            channel.last_publish = Some(Request { method: command.method, stamp });
        }
    }

    #[inline]
    pub fn message(&mut self, message: &Message<'_>, id: MessageId, desk: &mut Desk<'_>) -> Booking {
        let mut booking = Booking { tap: None, trail: None, acks: Acks::Automatic, window: None };
        let vhost = self.vhost;
        match message.kind {
            Kind::Publish => {
                booking.trail = desk.journeys.publish(message, id, desk.stamp, vhost);
                match (booking.trail.and_then(|trail| trail.publish), message.transaction) {
                    (Some(serial), _) if self.is_ignored(message.scope) => desk.journeys.void(serial),
                    (Some(serial), Some(transaction)) => self.transactions.publish(transaction, serial, desk),
                    _ => {}
                }
                if let Receipt::Owed(tag) | Receipt::Possible(tag) = message.receipt
                    && let Some(channel) = self.channel(message.scope, message.channel, desk.allowances)
                {
                    let entry = Entry {
                        tag,
                        id,
                        stamp: desk.stamp,
                        epoch: desk.epoch,
                        trail: booking.trail,
                        tap: None,
                    };
                    channel.await_settlement(Side::Server, entry, desk.epoch.is_two_sided(), desk);
                    booking.acks = Acks::Manual;
                }
            }
            Kind::Return => {
                let lane =
                    if message.sharing == Sharing::Copies { Lane::RETURNED_COPIES } else { Lane::RETURNS };
                booking.trail = desk.journeys.deliver(message, lane, true, vhost);
            }
            Kind::Deliver | Kind::Get | Kind::Stored => {
                if let Some(channel) = self.channel(message.scope, message.channel, desk.allowances) {
                    deliver(channel, message, id, vhost, &mut booking, desk);
                }
            }
        }
        booking
    }

    /// Any effect but a settlement.
    pub fn apply(
        &mut self,
        command: &Command<'_>,
        effect: &Effect<'_>,
        upshot: &mut Upshot,
        desk: &mut Desk<'_>,
    ) {
        let scope = command.scope;
        match effect {
            Effect::Committing(transaction) => self.transactions.await_commit(*transaction),
            Effect::Committed(transaction) => self.commit(*transaction, desk),
            Effect::RolledBack(transaction) => self.roll_back(*transaction, desk),
            Effect::ChannelOpened => self.open(command, desk),
            Effect::ChannelClosed(_) => self.close(scope, upshot.alarm.as_ref().map(|(code, _)| *code), desk),
            _ => {
                let Some(channel) = self.channel(scope, command.channel, desk.allowances) else { return };
                consumer_effect(channel, effect, upshot, desk);
            }
        }
    }

    fn open(&mut self, command: &Command<'_>, desk: &mut Desk<'_>) {
        // Where both sides announce it, the second is the answer.
        let known = self.channels.get(command.scope);
        if desk.from == Side::Server
            && known.is_some_and(|channel| channel.opened.is_some() && !channel.is_closing())
        {
            return;
        }
        self.remove(command.scope, desk);
        if let Some(channel) = self.channel(command.scope, command.channel, desk.allowances) {
            channel.opened = Some((desk.stamp, desk.epoch));
        }
    }

    /// A side that closes will settle nothing more, but the other may until it answers.
    fn close(&mut self, scope: Scope, failure: Option<Code>, desk: &mut Desk<'_>) {
        if self.channels.len() > self.leak_checked + self.leak_checked / 8 {
            self.leak_checked = self.channels.len();
            self.suspect_leak(desk.stamp, desk.cases);
        }
        let Some(channel) = self.channels.get_mut(scope) else { return };
        if !channel.is_closing()
            && let Some((opened, _)) = channel.opened
        {
            findings::usage::channel_closed(desk.cases, &mut self.short_lived, opened, desk.stamp);
        }
        channel.failure = failure.or(channel.failure);
        channel.closed_by[desk.from] = true;
        if desk.from == Side::Server && failure.is_some() {
            // The broker has failed before it could take them.
            channel.proposals.drain(..).for_each(|proposal| proposal.entry.requeue(desk.journeys));
        }
        let loss = Some(findings::Loss::ChannelClosed(channel.failure));
        abandon(channel, desk.from, loss, desk);
        if channel.closed_by[!desk.from] {
            // This takes in the publishes that crossed the broker's close.
            abandon(channel, Side::Server, loss, desk);
            self.transactions.abandon(scope, loss, desk);
            self.remove(scope, desk);
        }
    }

    fn remove(&mut self, scope: Scope, desk: &mut Desk<'_>) {
        if let Some(mut channel) = self.channels.remove(scope) {
            self.transactions.abandon(scope, None, desk);
            channel.accept_proposals(&EVERY_TAG, desk);
            abandon(&mut channel, Side::Client, None, desk);
            channel.retire(|_| true, desk);
        }
    }

    /// The connection has ended in `loss`. With none, the input has.
    pub fn end(mut self, loss: Option<findings::Loss>, desk: &mut Desk<'_>) {
        match loss {
            Some(_) => self.suspect_leak(desk.stamp, desk.cases),
            None => self.suspect_waiting(desk.stamp, desk.epoch, desk.cases),
        }
        let mut channels = self.channels.into_entries();
        channels.sort_unstable_by_key(|(scope, _)| *scope);
        for (scope, channel) in &mut channels {
            channel.accept_proposals(&EVERY_TAG, desk);
            for tap in channel.taps() {
                tap.relieve(desk.stamp, desk.epoch, Over::No, desk.cases);
            }
            for settler in Side::BOTH.into_iter().filter(|_| loss.is_some()) {
                abandon(channel, settler, loss, desk);
            }
            if loss.is_some() {
                self.transactions.abandon(*scope, loss, desk);
            }
            channel.retire(|_| true, desk);
        }
    }

    /// Files all that would be found if the input ended now.
    pub fn suspect(&self, now: Stamp, epoch: Epoch, cases: &mut Casebook) {
        self.suspect_waiting(now, epoch, cases);
        for tap in self.channels.sorted().flat_map(Channel::taps) {
            tap.suspect_stall(now, epoch, Over::No, cases);
        }
    }

    fn suspect_waiting(&self, now: Stamp, epoch: Epoch, cases: &mut Casebook) {
        self.suspect_leak(now, cases);
        self.transactions.suspect(now, epoch, cases);
        for channel in self.channels.sorted().filter(|channel| !channel.is_closing()) {
            for outstanding in &channel.outstanding.0 {
                let overdue =
                    outstanding.iter().take_while(|entry| now.since(entry.stamp) >= findings::OVERDUE);
                for entry in overdue.filter(|entry| entry.is_certain(epoch)) {
                    findings::settling::unsettled(
                        cases,
                        entry,
                        channel.number,
                        now,
                        findings::Loss::StillWaiting,
                    );
                }
            }
        }
    }

    fn suspect_leak(&self, now: Stamp, cases: &mut Casebook) {
        if self.channels.len() < LEAK {
            return;
        }
        let open =
            || self.channels.values().filter(|channel| channel.opened.is_some() && !channel.is_closing());
        let (count, idle) = (open().count(), open().filter(|channel| channel.is_idle()).count());
        if count >= LEAK && idle > count / 2 {
            let opened = || open().filter_map(|channel| Some((channel.opened?.0, channel.number)));
            findings::usage::channel_leak(cases, count, idle, [opened().min(), opened().max()], now);
        }
    }
}
