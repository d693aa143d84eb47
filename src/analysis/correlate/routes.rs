//! Counts the publishes to each route, and the deliveries that came by it.
//!
//! A route is an exchange with a routing key, or an address. It is the one thing that a publish and
//! a delivery both name, so it shows how much waits in a queue even if the queue is not known.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use foldhash::HashSet;

use super::active::ActiveMap;
use super::vhost::Vhost;
use crate::analysis::findings::thresholds::{
    AHEAD_FACTOR, IN_FLIGHT, NEARLY_ALL, PUBLISHES_FOR_A_RATE, PUBLISHING_STOPPED_AFTER,
    STEADY_AFTER,
};
use crate::analysis::names::{hash, truncated};
use crate::analysis::observation::{Publishing, Undelivered};
use crate::limits;
use crate::model::{Change, Connection, DeadEnd, Route, RouteHash, Span, Stamp, Time};

/// The counts of a route are sampled at this interval.
const SAMPLE_INTERVAL: Span = Span::seconds(1);
/// This many of the latest samples are kept.
const SAMPLES_KEPT: usize = 32;

/// A route, which the consumers that it feeds share.
pub type SharedRoute = Rc<RefCell<RouteTraffic>>;

/// The traffic of each route that has been used lately.
#[derive(Default)]
pub struct Routes {
    by_hash: ActiveMap<RouteHash, SharedRoute>,
    /// The hashes of the names and keys in the capture's own declarations and bindings. The
    /// broker's state may be out of date about those.
    declared: HashSet<u64>,
}

/// The publishes to one route and the deliveries from it, over time.
pub struct RouteTraffic {
    /// The exchange and the key, as the first publish named them.
    exchange: Option<Box<[u8]>>,
    key: Box<[u8]>,
    vhost: Vhost,
    /// Whether this entry stands for several routes, because its name is unknown or several virtual
    /// hosts use it, so that its counts prove nothing.
    is_ambiguous: bool,
    pub counts: Counts,
    /// The counts after some of the latest publishes, the oldest first.
    samples: VecDeque<(Time, Counts)>,
    first_publish: Option<FirstPublish>,
    last_publish: Stamp,
}

/// A route's totals at one moment.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub published: u64,
    /// The messages that were delivered for the first time, or returned.
    pub taken: u64,
}

/// The first publish to a route, which a finding about the route points at.
pub struct FirstPublish {
    pub connection: Rc<Connection>,
    pub channel: Option<u16>,
    pub stamp: Stamp,
    pub listed: ListedRoute,
}

/// What the broker's state says of a route.
pub enum ListedRoute {
    Unknown,
    /// It leads only to streams, whose messages need not be read.
    Streams,
    Nowhere(DeadEnd),
}

impl Routes {
    pub fn get(&self, route: RouteHash) -> Option<&SharedRoute> {
        self.by_hash.get(&route)
    }

    /// Returns the traffic of a [common route](crate::model::Message::common_route), or `None` if
    /// there is no room to watch it. `hash` is that route's.
    pub fn find(
        &mut self,
        route: Route<'_>,
        hash: RouteHash,
        vhost: Vhost,
        now: Stamp,
    ) -> Option<&SharedRoute> {
        let make = || Rc::new(RefCell::new(RouteTraffic::new(route)));
        let shared = self.by_hash.get_or_add(hash, now.time, make)?;
        let mut traffic = shared.borrow_mut();
        traffic.is_ambiguous |= route == Route::default();
        if vhost != traffic.vhost && vhost != Vhost::UNKNOWN {
            traffic.is_ambiguous |= traffic.vhost != Vhost::UNKNOWN;
            traffic.vhost = vhost;
        }
        drop(traffic);
        Some(shared)
    }

    /// Remembers the names that a declaration, a binding or a deletion in the capture mentions.
    pub fn note_change(&mut self, change: &Change<'_>) {
        let names = match *change {
            Change::Queue { name, .. } | Change::Deleted(_, name) => [name, name],
            Change::Bound(binding) | Change::Unbound(binding) => {
                [binding.source, binding.routing_key]
            }
            Change::Exchange { .. } => return,
        };
        if self.declared.len() < limits::ADDRESSES {
            self.declared.extend(names.map(hash));
        }
    }

    /// Passes on the routes whose deliveries are well behind their publishes, in the order of their
    /// first use.
    pub fn each_undelivered(&self, now: Stamp, mut receive: impl FnMut(Undelivered<'_>)) {
        let routes = self.by_hash.values().map(|route| route.borrow());
        let mut routes: Vec<_> = routes
            .filter(|route| route.undelivered(now) > 0 && route.route() != Route::default())
            .collect();
        routes.sort_by_key(|route| {
            (
                route.first_publish.as_ref().map(|first| first.stamp),
                route.key.clone(),
            )
        });

        for traffic in &routes {
            let Some(first) = &traffic.first_publish else {
                continue;
            };
            let dead_end = match &first.listed {
                ListedRoute::Streams => continue,
                ListedRoute::Nowhere(dead_end)
                    if traffic.counts.taken == 0 && self.is_as_listed(traffic) =>
                {
                    Some(dead_end)
                }
                ListedRoute::Nowhere(_) | ListedRoute::Unknown => None,
            };
            receive(Undelivered {
                connection: &first.connection,
                channel: first.channel,
                route: traffic.route(),
                count: traffic.undelivered(now),
                is_partial: traffic.counts.taken > 0,
                first: first.stamp,
                last: traffic.last_publish,
                dead_end,
            });
        }
    }

    /// Returns whether nothing in the capture suggests that the route has changed.
    fn is_as_listed(&self, traffic: &RouteTraffic) -> bool {
        let Route { exchange, key } = traffic.route();
        let is_declared = |name: &[u8]| !name.is_empty() && self.declared.contains(&hash(name));
        let knows_all_changes = self.declared.len() < limits::ADDRESSES;
        knows_all_changes
            && !traffic.is_ambiguous
            && !is_declared(key)
            && !exchange.is_some_and(is_declared)
    }
}

impl RouteTraffic {
    fn new(route: Route<'_>) -> Self {
        RouteTraffic {
            exchange: route.exchange.map(|name| truncated(name).into()),
            key: truncated(route.key).into(),
            vhost: Vhost::UNKNOWN,
            is_ambiguous: false,
            counts: Counts::default(),
            samples: VecDeque::new(),
            first_publish: None,
            last_publish: Stamp::default(),
        }
    }

    pub fn route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.key,
        }
    }

    /// Counts a publish. `named` is the route as the publisher's protocol spells it. `describe` is
    /// called only for the route's first publish.
    pub fn publish(
        &mut self,
        named: Route<'_>,
        stamp: Stamp,
        describe: impl FnOnce() -> FirstPublish,
    ) {
        if self.first_publish.is_none() {
            self.first_publish = Some(describe());
            self.exchange = named.exchange.map(|name| truncated(name).into());
            self.key = truncated(named.key).into();
        }
        self.last_publish = stamp;
        self.counts.published += 1;
        if self
            .samples
            .back()
            .is_none_or(|&(time, _)| stamp.time.since(time) >= SAMPLE_INTERVAL)
        {
            if self.samples.len() == SAMPLES_KEPT {
                self.samples.pop_front();
            }
            self.samples.push_back((stamp.time, self.counts));
        }
    }

    /// Returns the packet of the latest publish, if the route has had one.
    pub fn last_publish(&self) -> Option<Stamp> {
        (self.counts.published > 0 && !self.is_ambiguous).then_some(self.last_publish)
    }

    /// Returns whether the route's first publish went to this address, as far as the capture shows.
    pub fn is_published_to(&self, server: SocketAddr) -> bool {
        self.first_publish
            .as_ref()
            .is_some_and(|first| first.connection.opening.server == server)
    }

    /// Returns by how many the deliveries are behind the publishes, unless they nearly keep up.
    fn undelivered(&self, now: Stamp) -> u64 {
        let Counts { published, taken } = self.counts;
        let due = self.published_by(now.time - IN_FLIGHT);
        match taken {
            0 => published,
            _ if taken as f64 >= due as f64 * NEARLY_ALL => 0,
            _ => due - taken,
        }
    }

    /// Returns how many publishes there had been by that time. The count is sampled, so it can be
    /// too low.
    pub fn published_by(&self, time: Time) -> u64 {
        if self.last_publish.time <= time {
            return self.counts.published;
        }
        let sample = self.samples.iter().rfind(|(sampled, _)| *sampled <= time);
        sample.map_or(0, |(_, counts)| counts.published)
    }

    /// Compares the latest publishes with the deliveries of the same time.
    pub fn publishing(&self, now: Stamp) -> Publishing {
        if self.counts.published < PUBLISHES_FOR_A_RATE || self.is_ambiguous {
            return Publishing::NotSeen;
        }
        if now.since(self.last_publish) > PUBLISHING_STOPPED_AFTER {
            return Publishing::NotAhead;
        }
        let recent_start = self.last_publish.time - STEADY_AFTER;
        let recent = self
            .samples
            .iter()
            .rposition(|(time, _)| *time <= recent_start);
        match self.ahead_since(0).or_else(|| self.ahead_since(recent?)) {
            Some(ahead) => ahead,
            None if self.counts.taken > self.counts.published => Publishing::FannedOut,
            None => Publishing::NotAhead,
        }
    }

    /// Returns the counts since this sample, if the publishes have been steadily ahead since.
    fn ahead_since(&self, sample: usize) -> Option<Publishing> {
        let (start, first) = self.samples[sample];
        let within = self.last_publish.time.since(start);
        let halfway = start + within.times(0.5);
        let &(_, middle) = self.samples.iter().rfind(|(time, _)| *time <= halfway)?;
        // A burst is ahead in only one of the two halves.
        let is_ahead = |from: Counts, to: Counts| {
            (to.published - from.published) as f64 > (to.taken - from.taken) as f64 * AHEAD_FACTOR
        };
        (within >= STEADY_AFTER && is_ahead(first, middle) && is_ahead(middle, self.counts))
            .then_some(Publishing::Ahead {
                published: self.counts.published - first.published,
                delivered: self.counts.taken - first.taken,
                within,
            })
    }
}
