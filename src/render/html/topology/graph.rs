//! Arranges one vhost's outline as boxes in four columns, with links between neighbouring columns.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::Count;
use crate::render::html::anchor::Anchor;
use crate::render::text::kit::{Ink, Text, describe, text};
use crate::render::text::topology::{Cells, consumer_line, counts, route_traffic};
use crate::views::tally::Activity;
use crate::views::topology::{Destination, Resource, RouteRow, Subtree, Tree, VhostOutline, Via};

/// A queue has boxes for this many consumers, and one for the rest.
const MOST_CONSUMERS: usize = 3;
const CELLS: Cells = Cells {
    name_room: describe::NAME_ROOM,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Publisher,
    Exchange,
    Queue,
    Consumer,
}

pub struct Node {
    pub role: Role,
    pub title: Text,
    pub details: Vec<Text>,
    pub link: Option<Anchor>,
    /// It stands for something that is drawn elsewhere, or that the capture does not show.
    pub is_stand_in: bool,
    /// The links that end at this node. Each starts in the column to its left.
    pub inputs: Vec<Link>,
}

pub struct Link {
    /// The index of the node at which it starts.
    pub from: usize,
    pub label: Text,
    pub traffic: Text,
    /// No binding in the capture stands behind it.
    pub is_dashed: bool,
}

#[derive(Default)]
pub struct Graph<'a> {
    /// Within a column, they are in order from the top.
    pub nodes: Vec<Node>,
    /// How many routes and unconnected resources there was no room for.
    pub left_out: usize,
    /// The vhost has no exchanges, and its queues are really addresses or topics.
    pub has_only_addresses: bool,
    indexes: BTreeMap<Key<'a>, usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Publisher(u64),
    Exchange(&'a [u8]),
    /// An exchange at the end of a route. Its own routes start at its box among the exchanges.
    BoundExchange(&'a [u8]),
    Queue(&'a [u8]),
    /// The way from publishers to addresses, in a vhost that has exchanges too.
    Direct,
}

/// What takes up a row of the diagram.
enum Row<'t, 'a> {
    Route(&'t Tree<'a>, &'t RouteRow<'a>),
    Exchange(&'t Tree<'a>),
    Queue(&'t Tree<'a>),
}

impl Row<'_, '_> {
    fn messages(&self) -> u64 {
        match self {
            Row::Route(_, route) => match route.via {
                Via::QueueName { published, .. } => published.max(route.delivered),
                Via::Bindings(_) | Via::Observed(_) => route.delivered,
            },
            Row::Exchange(tree) | Row::Queue(tree) => {
                let counts = tree.resource.counts;
                counts[Activity::Published].max(counts[Activity::Delivered])
            }
        }
    }
}

/// Adds a row for each route of a tree and of those below it.
fn add_routes<'t, 'a>(tree: &'t Tree<'a>, rows: &mut Vec<Row<'t, 'a>>) {
    if tree.routes.is_empty() {
        rows.push(Row::Exchange(tree));
    }
    rows.extend(tree.routes.iter().map(|route| Row::Route(tree, route)));
    for route in &tree.routes {
        if let Destination::Exchange {
            subtree: Subtree::Here(below),
            ..
        } = &route.destination
        {
            add_routes(below, rows);
        }
    }
}

impl<'a> Graph<'a> {
    /// Takes the `room` busiest routes and unconnected resources.
    pub fn of(vhost: &VhostOutline<'a>, room: usize) -> Self {
        let mut rows = Vec::new();
        for exchange in &vhost.exchanges {
            add_routes(exchange, &mut rows);
        }
        let queues: BTreeMap<_, _> = vhost.queues.iter().map(|it| (it.name, it)).collect();
        let mut unconnected = queues.clone();
        for row in &rows {
            if let Row::Route(_, route) = row
                && let Destination::Queue { name, .. } = route.destination
                && queues
                    .get(name)
                    .is_some_and(|it| it.resource.publishers.first.is_empty())
            {
                unconnected.remove(name);
            }
        }
        rows.extend(unconnected.into_values().map(Row::Queue));

        let mut chosen: Vec<_> = rows.iter().enumerate().collect();
        chosen.sort_by_key(|(_, row)| Reverse(row.messages()));
        chosen.truncate(room);
        chosen.sort_by_key(|&(index, _)| index);

        let mut graph = Graph {
            left_out: rows.len() - chosen.len(),
            has_only_addresses: vhost.has_only_addresses,
            ..Graph::default()
        };
        for (_, row) in chosen {
            match row {
                Row::Route(source, route) => graph.add_route(source, route, &queues),
                Row::Exchange(exchange) => _ = graph.exchange(exchange),
                Row::Queue(queue) => graph.add_queue(queue, vhost.exchanges.is_empty()),
            }
        }
        graph
    }

    fn add_route(
        &mut self,
        source: &Tree<'a>,
        route: &RouteRow<'a>,
        queues: &BTreeMap<&[u8], &Tree<'a>>,
    ) {
        let from = self.exchange(source);
        let to = match route.destination {
            Destination::Exchange { name, .. } => {
                self.find_or_add(Key::BoundExchange(name), |graph| {
                    graph.stand_in(Role::Queue, CELLS.name_or(name, "(default)"), "an exchange")
                })
            }
            Destination::Queue { name, .. } => match queues.get(name) {
                Some(queue) => self.queue(queue),
                None => self.find_or_add(Key::Queue(name), |graph| {
                    graph.stand_in(Role::Queue, CELLS.queue_name(name), "queue not seen")
                }),
            },
        };
        self.nodes[to].inputs.push(Link {
            from,
            label: CELLS.via(&route.via),
            traffic: route_traffic(route),
            is_dashed: matches!(route.via, Via::Observed(_)),
        });
    }

    /// Adds a queue or an address, with those who publish straight to it.
    fn add_queue(&mut self, queue: &Tree<'a>, vhost_has_no_exchanges: bool) {
        let index = self.queue(queue);
        if vhost_has_no_exchanges {
            self.add_publishers(queue.resource, index);
        } else if !queue.resource.publishers.first.is_empty() {
            let direct = self.find_or_add(Key::Direct, |graph| {
                graph.stand_in(Role::Exchange, "(by address)".into(), "no exchange")
            });
            self.add_publishers(queue.resource, direct);
            self.link(direct, index);
        }
    }

    fn exchange(&mut self, exchange: &Tree<'a>) -> usize {
        self.find_or_add(Key::Exchange(exchange.name), |graph| {
            let title = CELLS.name_or(exchange.name, "(default)");
            let shown = [Activity::Published, Activity::Returned];
            let index = graph.resource(Role::Exchange, title, exchange.resource, &shown);
            graph.add_publishers(exchange.resource, index);
            index
        })
    }

    fn queue(&mut self, queue: &Tree<'a>) -> usize {
        self.find_or_add(Key::Queue(queue.name), |graph| {
            let shown = [Activity::Published, Activity::Delivered, Activity::Stored];
            let title = CELLS.queue_name(queue.name);
            let index = graph.resource(Role::Queue, title, queue.resource, &shown);
            graph.add_consumers(queue, index);
            index
        })
    }

    fn add_publishers(&mut self, resource: &Resource, to: usize) {
        for client in &resource.publishers.first {
            let from = self.find_or_add(Key::Publisher(client.connection), |graph| {
                let index = graph.add(Role::Publisher, describe::channel_as_client(client), []);
                graph.nodes[index].link = Some(Anchor::Connection(client.connection));
                index
            });
            self.link(from, to);
        }
        if resource.publishers.has_more {
            let others = self.stand_in(Role::Publisher, "and others".into(), "");
            self.link(others, to);
        }
    }

    fn add_consumers(&mut self, queue: &Tree<'a>, from: usize) {
        let shown = queue.consumers.first.iter().take(MOST_CONSUMERS);
        for consumer in shown.clone() {
            let mut line = consumer_line(consumer).into_iter();
            let index = self.add(Role::Consumer, line.next().unwrap_or_default(), line);
            self.nodes[index].link = Some(Anchor::Connection(consumer.item.client.connection));
            self.link(from, index);
        }
        if let more @ 1.. = queue.consumers.total - shown.len() {
            let others =
                self.stand_in(Role::Consumer, text!("and {} more", Count(more as u64)), "");
            self.link(from, others);
        }
    }

    fn resource(
        &mut self,
        role: Role,
        title: Text,
        resource: &Resource,
        shown: &[Activity],
    ) -> usize {
        let deleted = resource
            .is_deleted
            .then(|| Text::of(Ink::Warning, "deleted"));
        let details = [
            CELLS.settings(resource),
            counts(resource.counts.nonzero(shown), ""),
        ];
        self.add(role, title, details.into_iter().chain(deleted))
    }

    fn stand_in(&mut self, role: Role, title: Text, remark: &'static str) -> usize {
        let index = self.add(role, title, [remark.into()]);
        self.nodes[index].is_stand_in = true;
        index
    }

    fn add(&mut self, role: Role, title: Text, details: impl IntoIterator<Item = Text>) -> usize {
        self.nodes.push(Node {
            role,
            title,
            details: details.into_iter().filter(|it| !it.is_empty()).collect(),
            link: None,
            is_stand_in: false,
            inputs: Vec::new(),
        });
        self.nodes.len() - 1
    }

    fn link(&mut self, from: usize, to: usize) {
        let inputs = &mut self.nodes[to].inputs;
        if inputs.iter().all(|link| link.from != from) {
            inputs.push(Link {
                from,
                label: Text::default(),
                traffic: Text::default(),
                is_dashed: false,
            });
        }
    }

    fn find_or_add(&mut self, key: Key<'a>, add: impl FnOnce(&mut Self) -> usize) -> usize {
        if let Some(&index) = self.indexes.get(&key) {
            return index;
        }
        let index = add(self);
        self.indexes.insert(key, index);
        index
    }
}
