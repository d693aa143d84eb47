//! One channel's unsettled deliveries and publishes, and the window that its consumers share.
//!
//! A channel is whatever numbers its deliveries on its own: a 0-9-1 channel, a 1.0 session, or the
//! whole connection in a protocol that has neither. The *settler* of a message is the side that has
//! to settle it, which is the client for a delivery and the broker for a publish. An *epoch* is a
//! stretch of the connection in which the capture has lost no bytes.

use std::ops::RangeInclusive;

use super::consumers::Consumers;
use super::context::{Budgets, Context};
use super::entry::{Entry, Settled};
use super::outstanding::{EVERY_TAG, Outstanding};
use super::recent_settlements::RecentSettlements;
use super::subscription::Start;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::names::truncated;
use crate::analysis::observation::{Ended, Fate, Observation};
use crate::limits;
use crate::model::{Prefetch, Request, Scope, Side, Sides, Stamp, Time, Window};
use crate::util::budget::Share;
use crate::util::recent::RecentMap;

/// The channels of one connection.
pub type Channels = RecentMap<Scope, Channel>;

/// A channel, or whatever else a protocol numbers its messages within, such as a link.
pub struct Channel {
    pub number: Option<u16>,
    /// When it opened, if that was captured.
    pub opened: Option<Start>,
    /// Which sides have sent a close, or the answer to one.
    pub closed_by: Sides<bool>,
    /// Whether it was closed with an error.
    pub has_failed: bool,
    /// The epoch in which it was last closed. In a later one, it may have been opened again unseen.
    pub closed_in: Epoch,
    /// Whether the broker is known to confirm its publishes.
    pub has_confirms: bool,
    /// Whether its consumers have counts from the broker's state, which nothing has contradicted.
    pub has_listed_counts: bool,
    pub consumers: Consumers,
    /// The unsettled messages, by their settler.
    pub outstanding: Sides<Outstanding>,
    /// The client's settlements that the broker can still refuse, the oldest first.
    pub proposals: Vec<Settled>,
    /// Whether unsettled messages have been forgotten for lack of room.
    pub has_overflowed: bool,
    pub first_publish: Option<Time>,
    /// The latest publish command, which an error from the broker may blame.
    pub last_publish: Option<Request>,

    // The next three serve to explain an ack for a tag that is not outstanding.
    pub highest_delivery_tag: u64,
    /// The tag and the packet of the latest delivery that needed no ack.
    pub last_auto_acked: Option<(u64, Stamp)>,
    pub recent_settlements: RecentSettlements,

    /// How many deliveries of `unacked_epoch` count against the shared prefetch.
    unacked: u32,
    /// The epoch in which `unacked` was counted. In any other, the count is zero.
    unacked_epoch: Epoch,
    /// The channel's place in a budget for all connections, which is freed when it is dropped.
    _budget_share: Share,
}

/// Whether the capture is likely to show a message's settlement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expectation {
    Expected,
    /// The message may need no settlement, or the capture may lack the settler's direction.
    InDoubt,
}

impl Channel {
    /// Returns `None` if there is no room for another channel.
    pub fn new(number: Option<u16>, budgets: &Budgets) -> Option<Self> {
        let mut budget_share = budgets.channels.share();
        budget_share.grow(1).ok()?;
        Some(Channel {
            number,
            opened: None,
            closed_by: Sides::default(),
            has_failed: false,
            closed_in: Epoch::ONE_SIDED,
            has_confirms: false,
            has_listed_counts: false,
            consumers: Consumers::new(number, budgets),
            outstanding: Sides::from_fn(|_| Outstanding::new(budgets.outstanding.share())),
            proposals: Vec::new(),
            has_overflowed: false,
            first_publish: None,
            last_publish: None,
            highest_delivery_tag: 0,
            last_auto_acked: None,
            recent_settlements: RecentSettlements::new(budgets.settlements.share()),
            unacked: 0,
            unacked_epoch: Epoch::ONE_SIDED,
            _budget_share: budget_share,
        })
    }

    /// Forgets the counts from the broker's state, because the channel has moved on since.
    pub fn outdate_listed_counts(&mut self) {
        if std::mem::take(&mut self.has_listed_counts) {
            for subscription in self.consumers.all() {
                if let Some(listed) = &mut subscription.state.borrow_mut().listed {
                    listed.unacked = 0;
                }
            }
        }
    }

    pub fn is_closing(&self) -> bool {
        self.closed_by[Side::Client] || self.closed_by[Side::Server]
    }

    /// Returns whether the channel's opening was captured, and neither side has closed it since.
    pub fn is_known_to_be_open(&self) -> bool {
        self.opened.is_some() && !self.is_closing()
    }

    /// Returns whether the channel has never had a consumer, and has nothing outstanding.
    pub fn is_idle(&self) -> bool {
        !self.consumers.has_had_any
            && self.outstanding[Side::Client].len() == 0
            && self.outstanding[Side::Server].len() == 0
    }

    /// Returns whether everything that has happened on the channel has been captured and kept.
    pub fn is_fully_known(&self, epoch: Epoch) -> bool {
        !self.has_overflowed
            && self
                .opened
                .is_some_and(|opened| epoch.has_seen_all_since(opened.epoch))
    }

    /// Returns the prefetch that its consumers share, and how many deliveries count against it.
    pub fn shared_window(&self, epoch: Epoch) -> Window {
        Window {
            unacked: if self.unacked_epoch == epoch {
                self.unacked
            } else {
                0
            },
            prefetch: self.consumers.shared_prefetch,
        }
    }

    fn adjust_shared_unacked(&mut self, change: i32, epoch: Epoch) {
        let unacked = self.shared_window(epoch).unacked;
        self.unacked = unacked.saturating_add_signed(change);
        self.unacked_epoch = epoch;
    }

    /// Records a message that `settler` still has to settle. If the settlement is in doubt, only
    /// the latest entries are kept.
    #[inline(always)]
    pub fn await_settlement(
        &mut self,
        settler: Side,
        entry: Entry,
        expectation: Expectation,
        context: &mut Context<'_>,
    ) {
        if expectation == Expectation::InDoubt
            && self.outstanding[settler].len() >= limits::OUTSTANDING_IN_DOUBT
        {
            self.forget_oldest(settler, context.epoch);
        }
        let fills_window = entry.fills_shared_window(context.epoch);
        match self.outstanding[settler].insert(entry) {
            Ok(replaced) => {
                let freed = replaced.map_or(0, |replaced| replaced.uncount(context.epoch));
                self.adjust_shared_unacked(i32::from(fills_window) + freed, context.epoch);
            }
            Err(limit) => {
                self.has_overflowed = true;
                context.report_limit(limit);
            }
        }
    }

    fn forget_oldest(&mut self, settler: Side, epoch: Epoch) {
        if let Some(oldest) = self.outstanding[settler].remove_oldest() {
            self.has_overflowed = true;
            self.adjust_shared_unacked(oldest.uncount(epoch), epoch);
        }
    }

    /// Removes the entries with these tags, takes them off the counts of unacked deliveries, and
    /// passes each to `receive`. If a `consumer` tag is given, only its deliveries are removed.
    pub fn remove_entries(
        &mut self,
        settler: Side,
        tags: &RangeInclusive<u64>,
        consumer: Option<&[u8]>,
        epoch: Epoch,
        mut receive: impl FnMut(Entry),
    ) {
        let is_wanted = |entry: &Entry| match (consumer, &entry.subscription) {
            (None, _) => true,
            (Some(tag), Some(subscription)) => subscription.tag.as_deref() == Some(truncated(tag)),
            (Some(_), None) => false,
        };
        let mut change = 0;
        self.outstanding[settler].remove(tags, is_wanted, |entry| {
            change += entry.uncount(epoch);
            receive(entry);
        });
        self.adjust_shared_unacked(change, epoch);
    }

    /// Removes messages that are no longer outstanding although nobody has settled them. The
    /// deliveries among them may come again.
    pub fn give_back(
        &mut self,
        settler: Side,
        tags: &RangeInclusive<u64>,
        consumer: Option<&[u8]>,
        context: &mut Context<'_>,
    ) {
        let mut entries = Vec::new();
        self.remove_entries(settler, tags, consumer, context.epoch, |entry| {
            entries.push(entry)
        });
        for entry in &entries {
            entry.requeue(context.journeys);
            if let Some(subscription) = &entry.subscription {
                subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
            }
        }
    }

    /// Removes all the messages that wait for `settler`, which will never settle them. If a `fate`
    /// is given, those that are certainly unsettled are reported to the judge with it.
    pub fn abandon(&mut self, settler: Side, fate: Option<Fate>, context: &mut Context<'_>) {
        if settler == Side::Client {
            for subscription in self.consumers.all() {
                subscription.cancel();
                subscription.end_stall(context.stamp, context.epoch, Ended::No, context.judge);
            }
        }

        let mut entries = Vec::new();
        self.remove_entries(settler, &EVERY_TAG, None, context.epoch, |entry| {
            entries.push(entry)
        });
        for entry in &entries {
            entry.requeue(context.journeys);
            if let Some(fate) = fate
                && entry.is_certainly_unsettled(context.epoch)
            {
                context.judge.observe(Observation::Unsettled {
                    message: entry.as_awaited(),
                    channel: self.number,
                    now: context.stamp,
                    fate,
                });
            }
        }
    }

    /// Changes the counts of unacked deliveries for one that is acked in a transaction. `change` is
    /// 1 when the ack is sent, because the delivery fills its windows until the commit. It is -1
    /// when the transaction ends.
    pub fn adjust_uncommitted(&mut self, entry: &Entry, change: i32, epoch: Epoch) {
        if let Some(subscription) = entry.counting_subscription(epoch) {
            subscription.adjust_uncommitted(change, epoch);
        }
        if entry.fills_shared_window(epoch) {
            self.adjust_shared_unacked(change, epoch);
        }
    }

    /// Notes that these settlements have made room in their windows, which ends any stall.
    pub fn make_room(&mut self, settled: &[Settled], context: &mut Context<'_>) {
        for Settled { entry, .. } in settled {
            if let Some(subscription) = &entry.subscription {
                subscription.note_settlement(
                    entry.tag,
                    context.stamp,
                    context.epoch,
                    context.judge,
                );
                subscription.end_stall(context.stamp, context.epoch, Ended::Yes, context.judge);
            }
        }
        if self.consumers.shared_prefetch != Prefetch::Unlimited {
            self.consumers.end_shared_stall(context);
        }
    }
}
