//! Counts messages by their exchange, their route and their queue.

use super::rate::{Bucket, Rate};
use crate::model::{Record, Route, named};
use crate::views::tally::{Busiest, Counts, Name, Ranked, capped, capped_copy};

named! {
    /// What messages are grouped by.
    Grouping {
        Exchange = "exchange",
        /// An exchange and a routing key, or else an address or a topic.
        Route = "route",
        Queue = "queue",
    }
}

impl Grouping {
    pub const ALL: [Grouping; 3] = [Grouping::Exchange, Grouping::Route, Grouping::Queue];
}

/// The messages of one exchange, route or queue.
pub struct Group {
    pub vhost: Option<Name>,
    /// The exchange of a route, if its protocol has exchanges.
    pub exchange: Option<Name>,
    /// The name of the exchange or the queue, or the route's key.
    pub name: Name,
    pub counts: Counts,
    pub(super) rate: Rate,
}

/// The fields that identify a [`Group`], borrowed from a record.
#[derive(Clone, Copy, Hash)]
struct GroupKey<'a> {
    vhost: Option<&'a [u8]>,
    exchange: Option<&'a [u8]>,
    name: &'a [u8],
}

/// The busiest groups of each grouping.
#[derive(Default)]
pub struct Groups {
    /// The index is a [`Grouping`].
    busiest: [Busiest<Group>; Grouping::ALL.len()],
}

impl Groups {
    /// Counts a message in each grouping that applies to it. A stored message has no `bucket`.
    pub fn add_message(
        &mut self,
        record: &Record<'_>,
        vhost: Option<&[u8]>,
        route: Route<'_>,
        queue: Option<&[u8]>,
        bucket: Option<Bucket>,
    ) {
        let mut add = |grouping, key| {
            let group = self.count(grouping, key, 1);
            group.counts.add(record);
            if let Some(bucket) = bucket {
                group.rate.count(bucket);
            }
        };
        if let Some(exchange) = route.exchange {
            add(Grouping::Exchange, GroupKey::new(vhost, None, exchange));
        }
        if route.exchange.is_some() || !route.key.is_empty() {
            add(
                Grouping::Route,
                GroupKey::new(vhost, route.exchange, route.key),
            );
        }
        if let Some(queue) = queue {
            add(Grouping::Queue, GroupKey::new(vhost, None, queue));
        }
    }

    /// Counts a consumer's ack or reject for its queue. It changes neither its rank nor its rate.
    pub fn add_settlement(&mut self, record: &Record<'_>, vhost: Option<&[u8]>, queue: &[u8]) {
        let group = self.count(Grouping::Queue, GroupKey::new(vhost, None, queue), 0);
        group.counts.add(record);
    }

    /// Finds or creates a group, and adds `messages` to the number by which it is ranked.
    fn count(&mut self, grouping: Grouping, key: GroupKey<'_>, messages: u64) -> &mut Group {
        self.busiest[grouping as usize].count(key, messages, || Group {
            vhost: key.vhost.map(capped_copy),
            exchange: key.exchange.map(capped_copy),
            name: capped_copy(key.name),
            counts: Counts::default(),
            rate: Rate::default(),
        })
    }

    /// Returns all groups of a grouping, the busiest first.
    pub fn ranking(&self, grouping: Grouping) -> Vec<&Ranked<Group>> {
        self.busiest[grouping as usize]
            .ranking(|group| (&group.vhost, &group.exchange, &group.name))
    }

    /// Returns the most messages that an evicted group can have had, if any was evicted.
    pub fn evicted_at_most(&self, grouping: Grouping) -> Option<u64> {
        self.busiest[grouping as usize].evicted_at_most()
    }
}

impl<'a> GroupKey<'a> {
    fn new(vhost: Option<&'a [u8]>, exchange: Option<&'a [u8]>, name: &'a [u8]) -> Self {
        GroupKey {
            vhost,
            exchange: exchange.map(capped),
            name: capped(name),
        }
    }
}
