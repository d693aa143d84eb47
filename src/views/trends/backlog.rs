//! Follows each queue's publishes minus its first deliveries.
//!
//! That is the change in its backlog since the capture began, and not its length. A publish counts
//! for a queue that its route names, and for each queue from which a delivery came by that route.
//!
//! Where the capture does not name a delivery's queue, the route stands for the queue behind it.
//! That holds only if one consumer takes all its deliveries, since two consumers may each have a
//! queue of their own. A queue is left out unless the capture has its publishers and a consumer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::{Selected, Steps, When, missing_bytes};
use crate::model::{
    Command, Consumer, Effect, Kind, Message, MessageId, MessageNotes, Origin, Route, Sharing, Side,
};
use crate::views::stats::{Axis, Buckets, is_first_delivery};
use crate::views::tally::{Name, capped_copy, vhost_of};
use crate::views::wire_excerpt::RouteExcerpt;

/// This many routes are followed, and as many queues.
const MAX_FOLLOWED: usize = 512;
/// A second delivery of one publish is recognised if the first is among this many before it.
const REMEMBERED_DELIVERIES: usize = 65_536;

/// The publishes and deliveries of each route and queue, over time.
#[derive(Default)]
pub struct Backlogs {
    /// The keys of both are hashes. They leave out the vhost, which a connection need not show.
    routes: HashMap<u64, RouteFlow>,
    queues: HashMap<u64, QueueFlow>,
    recent: RecentDeliveries,
}

/// What a chart calls a queue.
pub enum QueueName {
    Known(Name),
    /// The capture shows only the route that leads to it.
    Behind(RouteExcerpt),
}

/// The latest first deliveries, each as the key of its queue and the id of its publish.
#[derive(Default)]
struct RecentDeliveries {
    in_order: VecDeque<(u64, MessageId)>,
    all: HashSet<(u64, MessageId)>,
}

impl RecentDeliveries {
    /// Returns whether the delivery is new.
    fn insert(&mut self, delivery: (u64, MessageId)) -> bool {
        if self.in_order.len() == REMEMBERED_DELIVERIES
            && let Some(oldest) = self.in_order.pop_front()
        {
            self.all.remove(&oldest);
        }
        self.in_order.push_back(delivery);
        self.all.insert(delivery)
    }
}

/// How one queue has grown or shrunk, over time.
pub struct QueueTrend<'a> {
    pub queue: &'a QueueName,
    /// The publishes minus the deliveries, at the end of each step.
    pub change: Steps<i64>,
    /// Publishes or deliveries can be among the bytes that the capture lacks.
    pub lacks_bytes: bool,
}

impl QueueTrend<'_> {
    /// Returns how far the backlog ever was from where it began.
    pub fn greatest_change(&self) -> u64 {
        let changes = self.change.values.iter();
        changes.map(|it| it.unsigned_abs()).max().unwrap_or(0)
    }
}

/// The messages that were published on one route.
#[derive(Default)]
struct RouteFlow {
    published: Buckets<u64>,
    returned: Buckets<u64>,
    /// The capture has a publish on it, within the time range or not.
    has_publisher: bool,
    /// A delivery on this route came from a queue whose name is known.
    leads_to_known: bool,
    /// A delivery on this route came from a queue whose name is unknown. If both flags are set,
    /// that may be one of the known queues, so the count of neither is right.
    leads_to_unknown: bool,
    quality: Quality,
}

/// The messages that were delivered from one queue.
struct QueueFlow {
    name: QueueName,
    delivered: Buckets<u64>,
    /// The routes by which its deliveries came.
    routes: HashSet<u64>,
    /// If its name is unknown, this is a hash of the first consumer that took from it.
    consumer: Option<u64>,
    /// The capture has the broker's side of a connection that consumes from it.
    has_captured_consumer: bool,
    quality: Quality,
}

/// Whether the counts of a route or a queue mean what a chart would say.
#[derive(Default)]
struct Quality {
    /// A hash of the vhost, once a connection has shown it.
    vhost: Option<u64>,
    /// Messages are copied, or cannot be told apart from those of another queue.
    is_unclear: bool,
    lacks_bytes: bool,
    is_selected: bool,
}

impl Quality {
    fn note(&mut self, origin: &Origin<'_>, selected: Selected) {
        if let Some(vhost) = vhost_of(Some(origin)).map(hash) {
            self.is_unclear |= *self.vhost.get_or_insert(vhost) != vhost;
        }
        self.lacks_bytes |= missing_bytes(origin) > 0;
        self.is_selected |= selected == Selected::Yes;
    }
}

impl Backlogs {
    pub(super) fn add_message(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        when: When,
        selected: Selected,
    ) {
        // A message outside the time range is not counted, but it still shows where its route
        // leads.
        let count_in = |counts: &mut Buckets<u64>| {
            if let When::Within(bucket) = when {
                counts.add(bucket, 1);
            }
        };
        let has_route = message.route != Route::default();
        let route = route_key(message.common_route());
        if matches!(message.kind, Kind::Publish | Kind::Return) {
            let Some(flow) = self.route(route) else {
                return;
            };
            flow.quality.note(origin, selected);
            if message.kind == Kind::Publish {
                flow.has_publisher = true;
                count_in(&mut flow.published);
            } else {
                count_in(&mut flow.returned);
            }
            return;
        }
        if !is_first_delivery(message) {
            return;
        }

        let name = notes.queue.or(notes.subscription);
        if let Some(flow) = self.route(route) {
            flow.leads_to_known |= name.is_some();
            flow.leads_to_unknown |= name.is_none();
        }
        let key = name.map_or(route, queue_key);
        let is_copy = notes
            .published
            .is_some_and(|it| !self.recent.insert((key, it.id)));
        let make_name = || match name {
            Some(name) => QueueName::Known(capped_copy(name)),
            None => QueueName::Behind(RouteExcerpt::of(message.route)),
        };
        let Some(queue) = self.queue(key, make_name) else {
            return;
        };
        queue.quality.note(origin, selected);
        queue.has_captured_consumer = true;
        count_in(&mut queue.delivered);
        queue.quality.is_unclear |=
            is_copy || message.sharing != Sharing::Queue || queue.routes.len() == MAX_FOLLOWED;
        if name.is_none() {
            let consumer = hash((origin.connection.number, origin.channel, message.consumer));
            let is_only_consumer = *queue.consumer.get_or_insert(consumer) == consumer;
            queue.quality.is_unclear |= !has_route || !is_only_consumer;
        }
        if has_route && !queue.quality.is_unclear {
            queue.routes.insert(route);
        }
    }

    /// Notes subscriptions to a source that gives every message to each of its consumers, as a
    /// topic does. Such a source has no single backlog to chart.
    pub(super) fn add_command(&mut self, origin: &Origin<'_>, command: &Command<'_>) {
        for effect in command.effects {
            if let Effect::Subscribed {
                queue: Some(name),
                sharing,
                ..
            } = *effect
                && let Some(queue) = self.known_queue(name)
            {
                queue.quality.note(origin, Selected::No);
                queue.quality.is_unclear |= sharing != Sharing::Queue;
            }
        }
    }

    /// Adds a consumer that has ended. Even if it got nothing, it shows that the capture would hold
    /// deliveries from its queue.
    pub(super) fn add_consumer(
        &mut self,
        origin: &Origin<'_>,
        consumer: &Consumer,
        selected: Selected,
    ) {
        if let Some(queue) = consumer
            .queue
            .as_deref()
            .and_then(|name| self.known_queue(name))
        {
            queue.quality.note(origin, selected);
            let shows_deliveries = origin.connection.peers[Side::Server].captured;
            queue.has_captured_consumer |= shows_deliveries;
            queue.quality.is_unclear |= !shows_deliveries;
        }
    }

    fn route(&mut self, key: u64) -> Option<&mut RouteFlow> {
        let is_followed = self.routes.len() < MAX_FOLLOWED || self.routes.contains_key(&key);
        is_followed.then(|| self.routes.entry(key).or_default())
    }

    fn known_queue(&mut self, name: &[u8]) -> Option<&mut QueueFlow> {
        self.queue(queue_key(name), || QueueName::Known(capped_copy(name)))
    }

    fn queue(&mut self, key: u64, name: impl FnOnce() -> QueueName) -> Option<&mut QueueFlow> {
        let is_followed = self.queues.len() < MAX_FOLLOWED || self.queues.contains_key(&key);
        is_followed.then(|| {
            self.queues.entry(key).or_insert_with(|| QueueFlow {
                name: name(),
                delivered: Buckets::default(),
                routes: HashSet::default(),
                consumer: None,
                has_captured_consumer: false,
                quality: Quality::default(),
            })
        })
    }

    pub(super) fn trends(&self, axis: Axis) -> Vec<QueueTrend<'_>> {
        // The order of a hash map would differ from run to run.
        let queues = BTreeMap::from_iter(&self.queues);
        let mut trends: Vec<_> = queues
            .into_iter()
            .filter_map(|(&key, queue)| self.trend(key, queue, axis))
            .collect();
        trends.sort_by_cached_key(|trend| Reverse(trend.greatest_change()));
        trends
    }

    /// Returns `None` if the capture does not show what goes into the queue.
    fn trend<'a>(&self, key: u64, queue: &'a QueueFlow, axis: Axis) -> Option<QueueTrend<'a>> {
        // The route that names a queue has the queue's own key.
        let by_name = self
            .routes
            .get(&key)
            .filter(|_| !queue.routes.contains(&key));
        // If deliveries came by that route, they were counted under another name for the queue.
        if by_name.is_some_and(|route| route.leads_to_known || route.leads_to_unknown) {
            return None;
        }
        let taken = queue.routes.iter().map(|route| self.routes.get(route));
        let routes: Vec<_> = taken.chain(by_name.map(Some)).collect::<Option<_>>()?;

        let is_clear = |route: &&RouteFlow| {
            let vhosts = route.quality.vhost.zip(queue.quality.vhost);
            let is_ambiguous = route.leads_to_known && route.leads_to_unknown;
            !route.quality.is_unclear
                && !is_ambiguous
                && route.has_publisher
                && vhosts.is_none_or(|(one, other)| one == other)
        };
        let is_selected =
            queue.quality.is_selected || routes.iter().any(|route| route.quality.is_selected);
        if routes.is_empty()
            || !queue.has_captured_consumer
            || queue.quality.is_unclear
            || !routes.iter().all(is_clear)
            || !is_selected
        {
            return None;
        }

        let lacks_bytes =
            queue.quality.lacks_bytes || routes.iter().any(|route| route.quality.lacks_bytes);
        let width = axis.bucket_width;
        let mut values = vec![0; (axis.length.0 / width.0) as usize + 1];
        let mut add = |counts: &Buckets<u64>, sign: i64| {
            for (value, count) in values.iter_mut().zip(counts.merged_to(width)) {
                *value += sign * count as i64;
            }
        };
        add(&queue.delivered, -1);
        for route in routes {
            add(&route.published, 1);
            add(&route.returned, -1);
        }
        for index in 1..values.len() {
            values[index] += values[index - 1];
        }
        Some(QueueTrend {
            queue: &queue.name,
            lacks_bytes,
            change: Steps {
                start: axis.start.time,
                width,
                values,
            },
        })
    }
}

fn route_key(route: Route<'_>) -> u64 {
    match route.queue() {
        Some(queue) => queue_key(queue),
        None => hash((route.exchange, route.key)),
    }
}

fn queue_key(name: &[u8]) -> u64 {
    hash(Route::bare_queue(name))
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
