//! The topology view: the exchanges, bindings and queues that the capture shows, and the messages
//! that went through them. What was deleted stays, and is marked.
//!
//! This file and `vhost` build the graph from records. `outline` arranges it in trees for a person,
//! and `records` gives it to JSON output.

mod budget;
mod outline;
mod records;
mod resource;
mod routing;
mod vhost;

use std::collections::BTreeMap;

use self::budget::{MemoryBudget, OutOfMemory};
pub use self::outline::{
    BindingKey, BindingRow, Destination, Listed, QueueConsumers, RouteRow, Subtree, Tree,
    VhostOutline, Via,
};
pub use self::resource::{Examples, Resource, Setting};
use self::vhost::Vhost;
use super::tally::{Activity, Consumers, Name, vhost_of};
use crate::model::{Effect, Entity, Kind, Record, Routing, Sink};

/// The topology view.
#[derive(Default)]
pub struct Topology {
    /// A vhost's name is empty where the capture lacks it or the protocol has none.
    vhosts: BTreeMap<Name, Vhost>,
    consumers: Consumers,
    budget: MemoryBudget,
    /// Declarations, bindings and deletions are numbered, so that their order is known later.
    latest_change: u64,
}

impl Sink for Topology {
    fn record(&mut self, record: &Record<'_>) {
        // The budget remembers that it ran out, and `is_partial` reports it.
        self.add(record).ok();
    }
}

impl Topology {
    /// Returns whether something was left out because the topology reached its memory limit.
    pub fn is_partial(&self) -> bool {
        self.budget.has_run_out()
    }

    /// Returns whether there were too many consumers to keep them all.
    pub fn has_evicted_consumers(&self) -> bool {
        self.consumers.evicted_at_most().is_some()
    }

    /// Returns whether the stand-in for all queues with unknown names has both publishes and
    /// deliveries. Without a note, that would look as if the same messages went through it.
    pub fn has_nameless_route(&self) -> bool {
        let mut nameless = self
            .vhosts
            .values()
            .filter_map(|vhost| vhost.queues.get(&b""[..]));
        nameless.any(|place| {
            place.counts[Activity::Published] > 0 && place.counts[Activity::Delivered] > 0
        })
    }

    /// Returns whether deliveries took a route from a named exchange for which the capture has no
    /// binding. The default exchange needs none.
    pub fn has_observed_routes(&self) -> bool {
        self.vhosts
            .values()
            .flat_map(|vhost| &vhost.exchanges)
            .filter(|(name, _)| !name.is_empty())
            .flat_map(|(_, exchange)| exchange.edges())
            .any(|(_, edge)| edge.observed > 0)
    }

    fn add(&mut self, record: &Record<'_>) -> Result<(), OutOfMemory> {
        let consumer = self.consumers.add(record);
        let budget = &mut self.budget;
        let origin = record.origin();
        let vhost_name = vhost_of(origin.as_ref()).unwrap_or_default();

        if let Record::Message(_, message, notes) = *record {
            let vhost = budget.entry(&mut self.vhosts, vhost_name)?.used_in(record);
            return match message.kind {
                Kind::Deliver | Kind::Get => {
                    let queue = notes.subscription.or(notes.queue);
                    vhost.add_delivery(record, message.route, queue, budget)
                }
                Kind::Publish | Kind::Return | Kind::Stored => {
                    vhost.add_arrival(record, message, budget)
                }
            };
        }

        let has_addresses = origin
            .is_some_and(|origin| origin.connection.opening.protocol.routing == Routing::Addresses);
        // A subscription, an ack or the end of a consumer shows that its queue exists.
        if let Some(consumer) = consumer {
            let vhost = budget.entry(&mut self.vhosts, vhost_name)?.used_in(record);
            let name = consumer.queue.as_deref().unwrap_or_default();
            let queue = vhost.resource(Entity::Queue, name, budget)?;
            queue.counts.add(record);
            queue.is_address |= has_addresses;
        }

        let Record::Command(_, command, _) = record else {
            return Ok(());
        };
        for effect in command.effects {
            match *effect {
                Effect::Topology(change) => {
                    self.latest_change += 1;
                    let vhost = budget.entry(&mut self.vhosts, vhost_name)?.used_in(record);
                    vhost.apply(change, self.latest_change, budget)?;
                }
                Effect::EmptyGet { queue: Some(name) } => {
                    let vhost = budget.entry(&mut self.vhosts, vhost_name)?.used_in(record);
                    let queue = vhost.resource(Entity::Queue, name, budget)?;
                    queue.is_address |= has_addresses;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
