//! Counts messages by their exchange, their route and their queue.

use super::axis::Bucket;
use super::rate::Rate;
use crate::model::{Record, Route, named};
use crate::views::tally::{Busiest, Counts, Name, Ranked, capped, capped_copy};

named! {
    /// What messages are counted by.
    DestinationKind {
        Exchange = "exchange",
        /// An exchange and a routing key, or else an address or a topic.
        Route = "route",
        Queue = "queue",
    }
}

impl DestinationKind {
    pub const ALL: [DestinationKind; 3] = [
        DestinationKind::Exchange,
        DestinationKind::Route,
        DestinationKind::Queue,
    ];
}

/// The messages of one exchange, route or queue.
pub struct Destination {
    pub vhost: Option<Name>,
    /// The exchange of a route, if its protocol has exchanges.
    pub exchange: Option<Name>,
    /// The name of the exchange or the queue, or the route's key.
    pub name: Name,
    pub counts: Counts,
    pub(super) rate: Rate,
}

/// The fields that identify a [`Destination`], borrowed from a record.
#[derive(Clone, Copy, Hash)]
struct DestinationKey<'a> {
    vhost: Option<&'a [u8]>,
    exchange: Option<&'a [u8]>,
    name: &'a [u8],
}

/// The busiest destinations of each kind.
#[derive(Default)]
pub struct Destinations {
    /// The index is a [`DestinationKind`].
    busiest: [Busiest<Destination>; DestinationKind::ALL.len()],
}

impl Destinations {
    /// Counts a message in each kind that applies to it. A stored message has no `bucket`.
    pub fn add_message(
        &mut self,
        record: &Record<'_>,
        vhost: Option<&[u8]>,
        route: Route<'_>,
        queue: Option<&[u8]>,
        bucket: Option<Bucket>,
    ) {
        let mut add = |kind, key| {
            let destination = self.count(kind, key, 1);
            destination.counts.add(record);
            if let Some(bucket) = bucket {
                destination.rate.count(bucket);
            }
        };
        if let Some(exchange) = route.exchange {
            add(
                DestinationKind::Exchange,
                DestinationKey::new(vhost, None, exchange),
            );
        }
        if route.exchange.is_some() || !route.key.is_empty() {
            add(
                DestinationKind::Route,
                DestinationKey::new(vhost, route.exchange, route.key),
            );
        }
        if let Some(queue) = queue {
            add(
                DestinationKind::Queue,
                DestinationKey::new(vhost, None, queue),
            );
        }
    }

    /// Counts a consumer's ack or reject for its queue. It changes neither its rank nor its rate.
    pub fn add_settlement(&mut self, record: &Record<'_>, vhost: Option<&[u8]>, queue: &[u8]) {
        let destination = self.count(
            DestinationKind::Queue,
            DestinationKey::new(vhost, None, queue),
            0,
        );
        destination.counts.add(record);
    }

    /// Finds or creates a destination, and adds `messages` to the number by which it is ranked.
    fn count(
        &mut self,
        kind: DestinationKind,
        key: DestinationKey<'_>,
        messages: u64,
    ) -> &mut Destination {
        self.busiest[kind as usize].count(key, messages, || Destination {
            vhost: key.vhost.map(capped_copy),
            exchange: key.exchange.map(capped_copy),
            name: capped_copy(key.name),
            counts: Counts::default(),
            rate: Rate::default(),
        })
    }

    /// Returns all destinations of a kind, the busiest first.
    pub fn ranking(&self, kind: DestinationKind) -> Vec<&Ranked<Destination>> {
        self.busiest[kind as usize]
            .ranking(|destination| (&destination.vhost, &destination.exchange, &destination.name))
    }

    /// Returns the most messages that an evicted destination can have had, if any was evicted.
    pub fn evicted_at_most(&self, kind: DestinationKind) -> Option<u64> {
        self.busiest[kind as usize].evicted_at_most()
    }
}

impl<'a> DestinationKey<'a> {
    fn new(vhost: Option<&'a [u8]>, exchange: Option<&'a [u8]>, name: &'a [u8]) -> Self {
        DestinationKey {
            vhost,
            exchange: exchange.map(capped),
            name: capped(name),
        }
    }
}
