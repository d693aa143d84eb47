//! The exchanges and queues of one virtual host, and how commands and messages change them.

use std::collections::BTreeMap;

use super::budget::{ITEM_OVERHEAD, MemoryBudget, OutOfMemory, size_of_copy};
use super::resource::{BindingState, Resource, ResourceId};
use super::routing;
use crate::model::{
    Binding, Change, DIRECT_REPLY_TO, Entity, Kind, Message, Record, Route, Table, Terms,
};
use crate::views::tally::{Name, capped};

/// A binding's arguments are charged this many times over, since their fingerprint is kept too.
const ARGUMENTS_CHARGE_FACTOR: usize = 5;

#[derive(Default)]
pub(super) struct Vhost {
    pub exchanges: BTreeMap<Name, Resource>,
    /// Addresses and topics count as queues. The empty name stands for all queues whose names
    /// were not captured.
    pub queues: BTreeMap<Name, Resource>,
    /// The words for queues and consumers that fit every protocol which has used this vhost.
    pub terms: Option<&'static Terms>,
}

impl Vhost {
    /// Notes the protocol of a record that is about to change the vhost, and returns the vhost.
    pub fn used_in(&mut self, record: &Record<'_>) -> &mut Vhost {
        let origin = record.origin();
        let own = origin.map(|origin| origin.connection.opening.protocol.terms);
        self.terms = Some(Terms::shared_by(self.terms.into_iter().chain(own)));
        self
    }

    pub fn resources(&self, entity: Entity) -> &BTreeMap<Name, Resource> {
        match entity {
            Entity::Exchange => &self.exchanges,
            Entity::Queue => &self.queues,
        }
    }

    /// Returns the exchange or queue with this name, and adds it if it is new.
    pub fn resource(
        &mut self,
        entity: Entity,
        name: &[u8],
        budget: &mut MemoryBudget,
    ) -> Result<&mut Resource, OutOfMemory> {
        let resources = match entity {
            Entity::Exchange => &mut self.exchanges,
            Entity::Queue => &mut self.queues,
        };
        budget.entry(resources, name)
    }

    /// Returns whether a binding was unbound, or was deleted along with one of its ends.
    pub fn is_removed(
        &self,
        binding: &BindingState,
        source: &Resource,
        destination: ResourceId<'_>,
    ) -> bool {
        let destination = self.resources(destination.entity).get(destination.name);
        let destination_deletion = destination.map_or(0, |resource| resource.last_deletion);
        let last_deletion = source.last_deletion.max(destination_deletion);
        binding
            .bound_at
            .is_none_or(|bound_at| bound_at <= last_deletion)
    }

    /// Applies a declaration, a binding or a deletion. `number` is its place among all changes.
    pub fn apply(
        &mut self,
        change: Change<'_>,
        number: u64,
        budget: &mut MemoryBudget,
    ) -> Result<(), OutOfMemory> {
        match change {
            Change::Exchange { name, settings } => {
                let exchange = self.resource(Entity::Exchange, name, budget)?;
                exchange.declare(settings, budget)
            }
            Change::Queue {
                name,
                settings,
                ready,
            } => {
                let queue = self.resource(Entity::Queue, name, budget)?;
                queue.ready = ready;
                queue.declare(settings, budget)
            }
            Change::Bound(binding) => self.set_binding(binding, Some(number), budget),
            Change::Unbound(binding) => self.set_binding(binding, None, budget),
            Change::Deleted(entity, name) => {
                let resource = self.resource(entity, name, budget)?;
                resource.is_deleted = true;
                resource.last_deletion = number;
                Ok(())
            }
        }
    }

    /// Adds or removes a binding. `bound_at` is the number of the change that makes the binding, or
    /// `None` if it is unbound.
    fn set_binding(
        &mut self,
        binding: Binding<'_>,
        bound_at: Option<u64>,
        budget: &mut MemoryBudget,
    ) -> Result<(), OutOfMemory> {
        // Brokers accept the unbinding of what does not exist, so only a new binding proves that
        // its ends exist.
        let proves_existence = bound_at.is_some();
        let (entity, destination_name) = binding.destination;
        let destination = self.resource(entity, destination_name, budget)?;
        if proves_existence {
            destination.is_deleted = false;
        }
        let source = self.resource(Entity::Exchange, binding.source, budget)?;
        if proves_existence {
            source.is_deleted = false;
        }

        let edges = match entity {
            Entity::Exchange => &mut source.to_exchanges,
            Entity::Queue => &mut source.to_queues,
        };
        let edge = budget.entry(edges, destination_name)?;
        let by_arguments = budget.entry(&mut edge.bindings, binding.routing_key)?;

        let size = ITEM_OVERHEAD + ARGUMENTS_CHARGE_FACTOR * size_of_copy(binding.arguments);
        budget.charge(size)?;
        let arguments = Table::copy_of(binding.arguments);
        let replaced = by_arguments.insert(
            fingerprint(&arguments),
            BindingState {
                arguments,
                bound_at,
            },
        );
        if replaced.is_some() {
            budget.refund(size);
        }
        Ok(())
    }

    /// Counts a message that was published, returned or stored, at its exchange or address.
    pub fn add_arrival(
        &mut self,
        record: &Record<'_>,
        message: &Message<'_>,
        budget: &mut MemoryBudget,
    ) -> Result<(), OutOfMemory> {
        let route = message.route;
        let is_publish = message.kind == Kind::Publish;
        let resource = match route.exchange {
            Some(exchange) => self.resource(Entity::Exchange, exchange, budget)?,
            None => self.resource(Entity::Queue, route.key, budget)?,
        };
        resource.counts.add(record);
        if is_publish && let Some(origin) = record.origin() {
            resource.add_publisher(&origin, budget);
        }

        match route.exchange {
            // The default exchange routes to the queue that the key names.
            Some([]) if is_publish && !route.key.is_empty() => {
                // Each caller's direct reply-to has a suffix of its own. They count as one queue.
                let queue = if route.key.starts_with(DIRECT_REPLY_TO) {
                    DIRECT_REPLY_TO
                } else {
                    route.key
                };
                budget.entry(&mut resource.to_queues, queue)?.published += 1;
            }
            Some(_) => resource.keys.add_key(route.key, budget),
            None => resource.is_address = true,
        }
        Ok(())
    }

    /// Counts a delivery at its queue, and along the way by which it got there.
    pub fn add_delivery(
        &mut self,
        record: &Record<'_>,
        route: Route<'_>,
        queue_name: Option<&[u8]>,
        budget: &mut MemoryBudget,
    ) -> Result<(), OutOfMemory> {
        let key = capped(route.key);
        let queue_name = capped(queue_name.unwrap_or_default());
        let queue = self.resource(Entity::Queue, queue_name, budget)?;
        queue.counts.add(record);

        let Some(exchange_name) = route.exchange.map(capped) else {
            queue.is_address = true;
            // A message that was sent to another address came by a wildcard, a virtual topic or
            // dead-lettering.
            if key != queue_name && !key.is_empty() {
                let address = self.resource(Entity::Queue, key, budget)?;
                address.is_address = true;
                budget.entry(&mut address.to_queues, queue_name)?.observed += 1;
            }
            return Ok(());
        };

        let exchange = self.resource(Entity::Exchange, exchange_name, budget)?;
        exchange.counts.add(record);
        let is_accounted_for =
            routing::count_on_bindings(&mut self.exchanges, exchange_name, key, queue_name);
        if !is_accounted_for && let Some(exchange) = self.exchanges.get_mut(exchange_name) {
            let edge = budget.entry(&mut exchange.to_queues, queue_name)?;
            edge.observed += 1;
            edge.observed_keys.add_key(key, budget);
        }
        Ok(())
    }
}

/// Returns a string that is the same for equal arguments. It ignores their order, as a broker does.
fn fingerprint(Table(arguments): &Table) -> String {
    let sorted: BTreeMap<_, _> = arguments
        .iter()
        .map(|argument| (&argument.name, &argument.node))
        .collect();
    format!("{sorted:?}")
}
