//! Reports trouble that no single command brings to light, because it consists of waiting: overdue
//! messages, stalled consumers and channels that stay open. Nothing here changes the ledger.

use std::rc::Rc;

use super::connection_ledger::Ledger;
use super::entry::Entry;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{CHANNELS_AS_LEAK, OVERDUE, SLOW_RESPONSE};
use crate::analysis::observation::{
    ChannelStamp, Ended, Fate, Observation, OpenChannels, UnknownConsumers,
};
use crate::model::{Side, Stamp};

impl Ledger {
    /// Reports all that would be found if the input ended now.
    pub fn review(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        self.report_open_channels(now, judge);
        for subscription in self.subscriptions() {
            subscription.report_stall(now, epoch, Ended::No, judge);
            subscription.report_starvation(judge);
        }
        self.report_overdue(now, epoch, judge);
    }

    /// Reports the consumers that hold deliveries and do nothing.
    pub fn report_idle(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        for channel in self.channels.sorted() {
            let oldest = channel.outstanding[Side::Client].iter().next();
            for subscription in channel.consumers.all() {
                let is_own = |entry: &&Entry| {
                    entry
                        .subscription
                        .as_ref()
                        .is_some_and(|own| Rc::ptr_eq(own, subscription))
                };
                subscription.report_idle(
                    oldest.filter(is_own).map(|entry| entry.tag),
                    now,
                    epoch,
                    judge,
                );
            }
        }
    }

    /// Returns what the capture has not shown of the consumers.
    pub fn unknown_consumers(&self, now: Stamp, epoch: Epoch) -> UnknownConsumers {
        let mut unknown = UnknownConsumers::default();
        for subscription in self.subscriptions() {
            subscription.add_unknowns(now, epoch, &mut unknown);
        }
        unknown
    }

    /// Reports the messages that have waited too long for their settlement or its commit.
    pub(super) fn report_overdue(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        self.transactions.report_overdue(now, epoch, judge);
        for channel in self.channels.sorted() {
            if channel.is_closing() {
                continue;
            }
            for settler in Side::BOTH {
                let allowed = if settler == Side::Server {
                    SLOW_RESPONSE
                } else {
                    OVERDUE
                };
                let overdue = channel.outstanding[settler]
                    .iter()
                    .take_while(|entry| now.since(entry.stamp) >= allowed)
                    .filter(|entry| {
                        entry.is_certainly_unsettled(epoch) && entry.neglected_for(now) >= allowed
                    });
                for entry in overdue {
                    judge.observe(Observation::Unsettled {
                        message: entry.as_awaited(),
                        channel: channel.number,
                        now,
                        fate: Fate::StillWaiting,
                    });
                }
            }
        }
    }

    /// Reports the open channels, if there may be enough of them for a leak.
    pub(super) fn report_open_channels(&self, now: Stamp, judge: &mut Judge) {
        if self.channels.len() < CHANNELS_AS_LEAK {
            return;
        }
        let open = || {
            self.channels
                .values()
                .filter(|channel| channel.is_known_to_be_open())
        };
        let openings = || {
            open().filter_map(|channel| {
                Some(ChannelStamp {
                    stamp: channel.opened?.stamp,
                    channel: channel.number,
                })
            })
        };
        judge.observe(Observation::OpenChannels(OpenChannels {
            count: open().count(),
            idle: open().filter(|channel| channel.is_idle()).count(),
            first: openings().min(),
            last: openings().max(),
            now,
        }));
    }
}
