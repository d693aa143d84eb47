//! What each connection does: where it publishes to, and what it consumes from.

use serde::{Deserialize, Serialize};

use super::tally::{Name, capped, capped_copy};
use crate::model::{Consumer, Kind, Message, MessageNotes, Record, Route, Sink, Source};
use crate::util::recent::RecentMap;

/// A list names this many places, and then only says that there are more.
const NAMED_PLACES: usize = 2;

/// The workload of each connection, until it is taken.
#[derive(Default)]
pub struct Workloads {
    by_connection: RecentMap<u64, Workload>,
}

/// Where one connection publishes to and consumes from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Workload {
    /// The exchanges, queues or addresses that it publishes to.
    pub targets: Places,
    /// The queues that it consumes from.
    pub queues: Places,
    /// The exchanges through which deliveries came whose queue is unknown.
    pub exchanges: Places,
    pub has_consumers: bool,
    /// How many deliveries the consumers of the queues in `queues.named` had in all.
    consumed_from_named: u64,
}

/// The first few of the places that some messages went to or came from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Places {
    /// The places whose names were kept.
    pub named: Vec<Place>,
    /// How many of the messages belong to the named places.
    messages: u64,
    /// There were further places, whose names were not kept.
    has_more: bool,
}

/// An exchange, a queue or an address.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub name: Name,
    pub is_inferred: bool,
}

impl Workloads {
    /// Adds a message. The report calls this directly, and others through [`Sink::record`].
    #[inline]
    pub fn message(&mut self, connection: u64, message: &Message<'_>, notes: &MessageNotes<'_>) {
        let Some(workload) = self.entry(connection) else {
            return;
        };
        let (places, name) = match (message.kind, notes.subscription.or(notes.queue)) {
            (Kind::Publish, _) => (&mut workload.targets, first_stop(message.route)),
            (Kind::Deliver | Kind::Get, Some(queue)) => (&mut workload.queues, queue),
            (Kind::Deliver | Kind::Get, None) => {
                (&mut workload.exchanges, first_stop(message.route))
            }
            (Kind::Return | Kind::Stored, _) => return,
        };
        places.add(name, 1);
    }

    /// Adds a consumer. One that got nothing still shows what its connection is for.
    fn consumer(&mut self, connection: u64, consumer: &Consumer) {
        let Some(workload) = self.entry(connection) else {
            return;
        };
        workload.has_consumers = true;
        if let Some(queue) = &consumer.queue
            && let Some(place) = workload.queues.add(queue, 0)
        {
            place.is_inferred |= consumer.sources.queue == Some(Source::Inferred);
            // A consumer's queue can become known after its first deliveries.
            workload.consumed_from_named += consumer.deliveries;
            workload.queues.messages = workload.queues.messages.max(workload.consumed_from_named);
        }
    }

    fn entry(&mut self, connection: u64) -> Option<&mut Workload> {
        self.by_connection
            .get_or_make(connection, || Some(Workload::default()))
    }

    /// Returns a connection's workload, and forgets it.
    pub fn take(&mut self, connection: u64) -> Workload {
        self.by_connection.remove(connection).unwrap_or_default()
    }
}

impl Sink for Workloads {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Message(Some(origin), message, notes) => {
                self.message(origin.connection.number, message, notes)
            }
            Record::Consumer(origin, consumer) => self.consumer(origin.connection.number, consumer),
            _ => {}
        }
    }
}

impl Clone for Workloads {
    fn clone(&self) -> Self {
        let mut copy = Workloads::default();
        for (connection, workload) in self.by_connection.iter() {
            copy.by_connection
                .get_or_make(connection, || Some(workload.clone()));
        }
        copy
    }
}

impl Places {
    /// Counts messages for a place, and returns that place if its name is kept. An empty name
    /// means that the place is unknown.
    #[inline]
    pub fn add(&mut self, name: &[u8], messages: u64) -> Option<&mut Place> {
        let name = capped(name);
        let index = match self.named.iter().position(|place| *place.name == *name) {
            Some(index) => index,
            None if name.is_empty() => return None,
            None if self.named.len() == NAMED_PLACES => {
                self.has_more = true;
                return None;
            }
            None => {
                self.named.reserve_exact(1);
                self.named.push(Place {
                    name: capped_copy(name),
                    is_inferred: false,
                });
                self.named.len() - 1
            }
        };
        self.messages += messages;
        Some(&mut self.named[index])
    }

    /// Returns whether the named places account for all of this many messages.
    pub fn cover(&self, messages: u64) -> bool {
        !self.has_more && self.messages >= messages
    }
}

/// Returns a route's exchange, or its key if that names the queue or the address itself.
fn first_stop(route: Route<'_>) -> &[u8] {
    route
        .exchange
        .filter(|name| !name.is_empty())
        .unwrap_or(route.key)
}
