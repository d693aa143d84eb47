//! Arranges the topology's graph in trees: exchanges with their routes, and queues with their
//! consumers. Each exchange's routes are listed once, even where bindings form a loop.

use std::collections::BTreeSet;

use super::Topology;
use super::resource::{Edge, Examples, Resource, ResourceId};
use super::vhost::Vhost;
use crate::model::{Entity, Table, Terms};
use crate::views::tally::{ConsumerStats, ConsumersByQueue, Name, Ranked};
use crate::views::{ChannelLabel, Extent};

/// An exchange that lies more bindings than this below a root starts a tree of its own.
const MAX_DEPTH: usize = 6;
/// Unless the extent is full, this many are listed of the bindings between the same two
/// resources, and of the consumers of one queue.
const MAX_LISTED: usize = 12;

/// The trees of one virtual host.
pub struct VhostOutline<'a> {
    /// It is empty where the capture lacks the name or the protocol has none.
    pub name: &'a [u8],
    pub exchanges: Vec<Tree<'a>>,
    pub queues: Vec<Tree<'a>>,
    /// It has no exchanges, and all of its queues are really addresses or topics.
    pub has_only_addresses: bool,
    pub terms: &'static Terms,
}

/// An exchange or a queue, and where its messages go.
pub struct Tree<'a> {
    /// It is empty for the default exchange, and for the queues whose names were not captured.
    pub name: &'a [u8],
    pub resource: &'a Resource,
    pub routes: Vec<RouteRow<'a>>,
    /// The busiest come first. An exchange has none.
    pub consumers: Listed<&'a Ranked<ConsumerStats>>,
}

/// The first items of a list.
pub struct Listed<T> {
    pub first: Vec<T>,
    /// The length of the whole list.
    pub total: usize,
}

/// One way from an exchange or an address to another resource.
pub struct RouteRow<'a> {
    pub via: Via<'a>,
    pub destination: Destination<'a>,
    /// How many deliveries came this way.
    pub delivered: u64,
}

/// What makes messages take a route.
pub enum Via<'a> {
    Bindings(Listed<BindingRow<'a>>),
    /// The default exchange routes to the queue that the routing key names.
    QueueName {
        published: u64,
        /// The capture shows that a queue with that name exists.
        is_queue_seen: bool,
    },
    /// Deliveries with these routing keys took the route, but the capture has no binding for it.
    Observed(&'a Examples<Name>),
}

pub struct BindingRow<'a> {
    pub key: BindingKey<'a>,
    pub arguments: Option<&'a Table>,
    /// It was unbound, or was deleted along with one of its ends.
    pub is_removed: bool,
}

/// How a binding's routing key is shown.
pub enum BindingKey<'a> {
    /// The key is empty, and the exchange is a fanout, which routes everything.
    MatchesAll,
    /// The key is empty, and the binding matches by its arguments.
    Unused,
    Key(&'a [u8]),
}

/// Where a branch of an exchange's tree leads.
pub enum Destination<'a> {
    Queue {
        name: &'a [u8],
        consumers: QueueConsumers<'a>,
    },
    Exchange {
        name: &'a [u8],
        subtree: Subtree<'a>,
    },
}

/// Who consumes from the queue at the end of a route.
pub enum QueueConsumers<'a> {
    NoneKnown,
    One(&'a ChannelLabel),
    Several(usize),
}

/// Where the routes of an exchange are listed, when another route leads to it.
pub enum Subtree<'a> {
    Here(Tree<'a>),
    /// The exchange is bound to itself.
    Itself,
    /// They are listed further up.
    Earlier,
    /// The exchange lies too deep, so it gets a tree of its own further down.
    Later,
}

impl Topology {
    /// Returns the trees of each vhost, in the order of their names.
    pub fn outline(&self, extent: Extent) -> Vec<VhostOutline<'_>> {
        let consumers_by_queue = self.consumers.by_queue();
        let mut outlines = Vec::new();
        for (vhost_name, vhost) in &self.vhosts {
            let mut builder = TreeBuilder {
                vhost_name,
                vhost,
                consumers_by_queue: &consumers_by_queue,
                max_listed: extent.room(MAX_LISTED),
                listed_exchanges: BTreeSet::new(),
            };
            outlines.push(VhostOutline {
                name: vhost_name,
                exchanges: builder.exchange_trees(),
                queues: builder.queue_trees(),
                terms: Terms::shared_by(vhost.terms),
                has_only_addresses: vhost.exchanges.is_empty()
                    && vhost.queues.values().all(|queue| queue.is_address),
            });
        }
        outlines
    }
}

/// Builds the trees of one vhost.
struct TreeBuilder<'a, 'c> {
    vhost_name: &'a [u8],
    vhost: &'a Vhost,
    consumers_by_queue: &'c ConsumersByQueue<'a>,
    max_listed: usize,
    /// The exchanges that already have their place in a tree.
    listed_exchanges: BTreeSet<&'a [u8]>,
}

impl<'a> TreeBuilder<'a, '_> {
    fn exchange_trees(&mut self) -> Vec<Tree<'a>> {
        // The exchanges to which no other is bound go first. One of the rest becomes a root only
        // if none of those trees holds it, because it lies too deep or on a loop.
        let exchanges = &self.vhost.exchanges;
        let destinations: BTreeSet<_> = exchanges
            .values()
            .flat_map(|exchange| exchange.to_exchanges.keys())
            .collect();
        let (inner, roots): (Vec<_>, Vec<_>) = exchanges
            .iter()
            .partition(|(name, _)| destinations.contains(name));

        let mut trees = Vec::new();
        for (name, exchange) in roots.into_iter().chain(inner) {
            if self.listed_exchanges.insert(name) {
                trees.push(self.tree(name, exchange, 0));
            }
        }
        trees
    }

    fn queue_trees(&mut self) -> Vec<Tree<'a>> {
        let mut trees = Vec::new();
        for (name, queue) in &self.vhost.queues {
            let mut tree = self.tree(name, queue, 0);
            let consumers = self.consumers_of(name);
            tree.consumers = Listed {
                first: consumers.iter().copied().take(self.max_listed).collect(),
                total: consumers.len(),
            };
            trees.push(tree);
        }
        trees
    }

    /// Builds a tree without consumers. `depth` is the number of bindings above `source`.
    fn tree(&mut self, name: &'a [u8], source: &'a Resource, depth: usize) -> Tree<'a> {
        let is_default_exchange = name.is_empty();
        let mut routes = Vec::new();
        for (destination, edge) in source.edges() {
            if !edge.bindings.is_empty() {
                routes.push(RouteRow {
                    via: Via::Bindings(self.bindings(source, destination, edge)),
                    destination: self.destination(name, destination, depth),
                    delivered: edge.delivered,
                });
            }

            // What the bindings do not account for gets a row of its own.
            let via = if is_default_exchange && (edge.observed > 0 || edge.published > 0) {
                Via::QueueName {
                    published: edge.published,
                    is_queue_seen: self.vhost.queues.contains_key(destination.name),
                }
            } else if edge.observed > 0 {
                Via::Observed(&edge.observed_keys)
            } else {
                continue;
            };
            routes.push(RouteRow {
                via,
                destination: self.destination(name, destination, depth),
                delivered: edge.observed,
            });
        }
        Tree {
            name,
            resource: source,
            routes,
            consumers: Listed {
                first: Vec::new(),
                total: 0,
            },
        }
    }

    fn bindings(
        &self,
        source: &Resource,
        destination: ResourceId<'_>,
        edge: &'a Edge,
    ) -> Listed<BindingRow<'a>> {
        let is_fanout = source.exchange_type() == Some(b"fanout");
        let mut rows = Vec::new();
        for (key, binding) in edge.each_binding().take(self.max_listed) {
            let has_arguments = !binding.arguments.0.is_empty();
            rows.push(BindingRow {
                key: match key {
                    [] if is_fanout => BindingKey::MatchesAll,
                    [] if has_arguments => BindingKey::Unused,
                    _ => BindingKey::Key(key),
                },
                arguments: has_arguments.then_some(&binding.arguments),
                is_removed: self.vhost.is_removed(binding, source, destination),
            });
        }
        Listed {
            first: rows,
            total: edge.each_binding().count(),
        }
    }

    fn destination(
        &mut self,
        source_name: &[u8],
        ResourceId { entity, name }: ResourceId<'a>,
        depth: usize,
    ) -> Destination<'a> {
        match entity {
            Entity::Exchange => Destination::Exchange {
                name,
                subtree: self.subtree(source_name, name, depth),
            },
            Entity::Queue => Destination::Queue {
                name,
                consumers: match self.consumers_of(name) {
                    [] => QueueConsumers::NoneKnown,
                    &[only] => QueueConsumers::One(&only.item.client),
                    // The consumers of queues whose names were not captured need not share one.
                    _ if name.is_empty() => QueueConsumers::NoneKnown,
                    several => QueueConsumers::Several(several.len()),
                },
            },
        }
    }

    /// Lists the routes of the exchange `name` here, unless it has its place or lies too deep.
    fn subtree(&mut self, source_name: &[u8], name: &'a [u8], depth: usize) -> Subtree<'a> {
        if name == source_name {
            Subtree::Itself
        } else if self.listed_exchanges.contains(name) {
            Subtree::Earlier
        } else if depth < MAX_DEPTH
            && let Some(exchange) = self.vhost.exchanges.get(name)
        {
            self.listed_exchanges.insert(name);
            Subtree::Here(self.tree(name, exchange, depth + 1))
        } else {
            Subtree::Later
        }
    }

    fn consumers_of(&self, queue: &'a [u8]) -> &[&'a Ranked<ConsumerStats>] {
        self.consumers_by_queue
            .get(&(self.vhost_name, queue))
            .map_or(&[], Vec::as_slice)
    }
}
