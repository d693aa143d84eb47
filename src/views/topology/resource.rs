//! The parts of the topology's graph: exchanges and queues, and the edges between them.

use std::collections::BTreeMap;

use super::budget::{MemoryBudget, OutOfMemory, size_of_copy};
use crate::model::{Entity, Fields, Node, Origin, Table};
use crate::views::ChannelLabel;
use crate::views::tally::{Counts, Name, capped};

/// How many different publishers or routing keys are kept as examples.
const MAX_EXAMPLES: usize = 3;

/// An exchange or a queue.
#[derive(Default)]
pub struct Resource {
    /// The settings of its latest declaration that was not passive.
    pub(super) settings: Option<Table>,
    /// How many messages its latest declaration found in it.
    pub ready: Option<u32>,
    pub is_deleted: bool,
    /// The number of the change that last deleted it, and its bindings with it.
    pub(super) last_deletion: u64,
    /// It is an address or a topic, in a protocol that has no exchanges.
    pub(super) is_address: bool,
    pub counts: Counts,
    pub publishers: Examples<ChannelLabel>,
    /// The routing keys of what was published to it.
    pub(super) keys: Examples<Name>,
    /// The edges that lead from it, by the name of their destination.
    pub(super) to_exchanges: BTreeMap<Name, Edge>,
    pub(super) to_queues: BTreeMap<Name, Edge>,
}

/// Names an exchange or a queue within its vhost.
#[derive(Clone, Copy)]
pub(super) struct ResourceId<'a> {
    pub entity: Entity,
    pub name: &'a [u8],
}

/// All that leads from one resource to another: the bindings, and the messages that went that way.
#[derive(Default)]
pub(super) struct Edge {
    /// The outer key is the routing key, and the inner one a fingerprint of the arguments.
    pub bindings: BTreeMap<Name, BTreeMap<String, BindingState>>,
    /// The publishes whose routing key names the destination, which need not exist. They are
    /// counted only for the default exchange.
    pub published: u64,
    /// The deliveries that the bindings account for.
    pub delivered: u64,
    /// The deliveries that no captured binding accounts for.
    pub observed: u64,
    /// The routing keys of those deliveries.
    pub observed_keys: Examples<Name>,
}

pub(super) struct BindingState {
    pub arguments: Table,
    /// The number of the change that last made the binding, or `None` if it was unbound since.
    pub bound_at: Option<u64>,
}

/// A part of a declaration that is worth showing.
pub enum Setting<'a> {
    /// The name of a flag that is set, such as `durable`.
    Flag(&'a [u8]),
    /// A value that needs no name, such as an exchange's type.
    Word(&'a [u8]),
    /// One of the optional arguments, such as `x-message-ttl`.
    Argument { name: &'a [u8], value: &'a Node },
}

/// The first few different items out of any number.
pub struct Examples<T> {
    pub first: Vec<T>,
    pub has_more: bool,
}

impl Resource {
    /// Returns its settings, without the flags that are off.
    pub fn notable_settings(&self) -> Vec<Setting<'_>> {
        let mut notable = Vec::new();
        for entry in self.settings.iter().flat_map(|Table(entries)| entries) {
            match &entry.node {
                Node::Bool(true) => notable.push(Setting::Flag(&entry.name)),
                Node::Text(word) => notable.push(Setting::Word(word)),
                Node::Map(Table(arguments)) => {
                    notable.extend(arguments.iter().map(|argument| Setting::Argument {
                        name: &argument.name,
                        value: &argument.node,
                    }));
                }
                _ => {}
            }
        }
        notable
    }

    /// Returns whether any binding or message leads from it to another resource.
    pub fn has_edges(&self) -> bool {
        self.edges().next().is_some()
    }

    /// Returns the routing keys that were published to it, unless it has edges, which say more.
    pub fn keys_without_edges(&self) -> Option<&Examples<Name>> {
        (!self.has_edges() && !self.keys.first.is_empty()).then_some(&self.keys)
    }

    /// Returns the edges that lead from it, each with its destination. Those to queues come first.
    pub(super) fn edges(&self) -> impl Iterator<Item = (ResourceId<'_>, &Edge)> {
        let by_entity = [
            (Entity::Queue, &self.to_queues),
            (Entity::Exchange, &self.to_exchanges),
        ];
        by_entity.into_iter().flat_map(|(entity, edges)| {
            edges
                .iter()
                .map(move |(name, edge)| (ResourceId { entity, name }, edge))
        })
    }

    /// Returns an exchange's type, if its declaration was captured.
    pub(super) fn exchange_type(&self) -> Option<&[u8]> {
        let Table(settings) = self.settings.as_ref()?;
        let entry = settings.iter().find(|entry| *entry.name == *b"type")?;
        entry.node.value().as_text()
    }

    /// Applies a declaration. A passive one has no `settings`. It leaves the earlier ones in place,
    /// unless the resource has been deleted since.
    pub(super) fn declare(
        &mut self,
        settings: Option<&dyn Fields>,
        budget: &mut MemoryBudget,
    ) -> Result<(), OutOfMemory> {
        if (self.is_deleted || settings.is_some())
            && let Some(outdated) = self.settings.take()
        {
            budget.refund(size_of_copy(&outdated));
        }
        self.is_deleted = false;

        if let Some(settings) = settings {
            budget.charge(size_of_copy(settings))?;
            self.settings = Some(Table::copy_of(settings));
        }
        Ok(())
    }

    pub(super) fn add_publisher(&mut self, origin: &Origin<'_>, budget: &mut MemoryBudget) {
        let name = origin.connection.name().map(|name| capped(name.as_bytes()));
        // Connections with the same name belong to one application, and count as one publisher.
        let is_same = |known: &ChannelLabel| {
            known.connection == origin.connection.number
                || (name.is_some() && known.name.as_deref() == name)
        };
        self.publishers.add(is_same, || {
            budget.charge(name.map_or(0, <[u8]>::len))?;
            Ok(ChannelLabel::of(origin))
        });
    }
}

impl Edge {
    /// Returns each binding with its routing key.
    pub fn each_binding(&self) -> impl Iterator<Item = (&[u8], &BindingState)> {
        self.bindings.iter().flat_map(|(key, by_arguments)| {
            by_arguments.values().map(move |binding| (&**key, binding))
        })
    }
}

impl<T> Default for Examples<T> {
    fn default() -> Self {
        Examples {
            first: Vec::new(),
            has_more: false,
        }
    }
}

impl<T> Examples<T> {
    /// Adds an item unless `is_same` finds it among the examples. `copy` is called only if the
    /// item is to be kept.
    fn add(&mut self, is_same: impl Fn(&T) -> bool, copy: impl FnOnce() -> Result<T, OutOfMemory>) {
        if self.has_more || self.first.iter().any(is_same) {
            return;
        }
        if self.first.len() < MAX_EXAMPLES
            && let Ok(example) = copy()
        {
            self.first.push(example);
        } else {
            self.has_more = true;
        }
    }
}

impl Examples<Name> {
    pub(super) fn add_key(&mut self, key: &[u8], budget: &mut MemoryBudget) {
        self.add(|known| **known == *capped(key), || budget.copy_name(key));
    }
}
