//! Adds a connection's messages to the figures that all connections share: each route's counts, and
//! the time that messages wait in each queue.

use super::ledger::MessageFacts;
use super::shared::Shared;
use super::tracker::{Tracker, snapshot};
use crate::analysis::correlate::backlog::{Arrival, TimeInQueue};
use crate::analysis::correlate::routes::{FirstPublish, ListedRoute};
use crate::analysis::findings::thresholds::{
    CONNECTIONS_AS_PAUSED_BROKER, IN_FLIGHT, SLOW_RESPONSE,
};
use crate::analysis::names::text;
use crate::analysis::observation::{CaptureObservation, Meanwhile, Wait, WaitStart};
use crate::model::{
    BrokerState, Connection, Kind, Message, Published, RouteHash, Routed, Sharing, Side, Source,
    Stamp, can_vanish,
};

impl Tracker {
    /// Counts a publish for its route, unless the broker has closed its channel.
    #[inline]
    pub(super) fn count_publish(
        &mut self,
        message: &Message<'_>,
        route_hash: RouteHash,
        stamp: Stamp,
        shared: &mut Shared<'_>,
    ) {
        self.last_publish = Some(stamp);
        if let Some(publisher) = message.publisher
            && self.connection.name().is_none()
        {
            self.connection.peers[Side::Client]
                .name
                .learn(text(publisher), Source::Inferred);
            self.snapshot = None;
        }
        if self.ledger.is_closed_by_broker(message.scope) {
            return;
        }

        let Some(route) =
            shared
                .routes
                .find(message.common_route(), route_hash, self.ledger.vhost, stamp)
        else {
            return;
        };
        route.borrow_mut().publish(message.route, stamp, || {
            let state = shared
                .broker_state
                .as_deref()
                .filter(|_| self.broker.borrow().is_listed);
            FirstPublish {
                listed: match state {
                    _ if message.sharing == Sharing::Stream => ListedRoute::Streams,
                    Some(state) => look_up(message, &self.connection, state),
                    None => ListedRoute::Unknown,
                },
                connection: snapshot(&mut self.snapshot, &self.connection),
                channel: message.channel,
                stamp,
            }
        });
    }

    /// Counts a delivery or a return. `published` is the publish that it goes back to.
    #[inline]
    pub(super) fn count_delivery(
        &mut self,
        message: &Message<'_>,
        route_hash: RouteHash,
        facts: &MessageFacts,
        published: Option<Published>,
        stamp: Stamp,
        shared: &mut Shared<'_>,
    ) {
        let vhost = self.ledger.vhost;
        // A dead-lettered message was published by another route than the one that it now names.
        if let Some(first_route) = message.death.and_then(|death| death.route)
            && first_route != message.common_route()
            && let Some(route) =
                shared
                    .routes
                    .find(first_route, RouteHash::of(first_route), vhost, stamp)
        {
            route.borrow_mut().counts.taken += 1;
        }

        let is_retained = published.is_some_and(|published| published.was_retained);
        let is_first_delivery = !message.redelivered && message.death.is_none() && !is_retained;
        let mut route = shared
            .routes
            .find(message.common_route(), route_hash, vhost, stamp);
        // In another protocol, a delivery can name its route in a way that no publish does.
        if message.death.is_none()
            && route.is_some_and(|route| route.borrow().counts.published == 0)
            && let Some(history) = &facts.history
            && let Some(published_route) = shared.journeys.published_route(history)
        {
            route = shared.routes.get(published_route);
        }
        let mut has_earlier_publishes = false;
        if let Some(route) = route {
            let mut traffic = route.borrow_mut();
            traffic.counts.taken += u64::from(!message.redelivered || traffic.counts.taken == 0);
            // Another broker may have a route of the same name.
            has_earlier_publishes = published.is_none()
                && traffic.is_published_to(self.connection.opening.server)
                && traffic.published_by(stamp.time - IN_FLIGHT) > 0;
        }
        let Some(subscription) = facts
            .subscription
            .as_ref()
            .filter(|_| message.kind != Kind::Return)
        else {
            return;
        };

        let wait = |length, measured_from| {
            TimeInQueue::Waited(Wait {
                delivered: stamp,
                length,
                measured_from,
            })
        };
        let time_in_queue = match (published, message.created) {
            _ if !is_first_delivery => TimeInQueue::Unknown,
            (Some(published), _) => wait(stamp.since(published.stamp), WaitStart::Publish),
            (None, Some(created)) => wait(stamp.captured().minus(created), WaitStart::Timestamp),
            (None, None)
                if has_earlier_publishes
                    && facts
                        .history
                        .is_some_and(|history| shared.journeys.lacks_publish(&history)) =>
            {
                TimeInQueue::PublishNotSeen
            }
            (None, None) => TimeInQueue::Unknown,
        };
        subscription.note_delivery(stamp, time_in_queue, route);
        if let Some(published) = published
            && is_first_delivery
            && message.sharing != Sharing::Stream
            && stamp.since(published.stamp) >= SLOW_RESPONSE
            && let Meanwhile::Silent {
                length,
                connections: CONNECTIONS_AS_PAUSED_BROKER..,
            } = self.broker.borrow().meanwhile(published.stamp, stamp)
        {
            shared
                .judge
                .observe(CaptureObservation::BrokerPaused(length));
        }

        // A stream's reader chooses where it starts, so the age of what it reads says little.
        if let Some(route) = route
            && subscription.state.borrow().sharing != Sharing::Stream
        {
            let queue = subscription.queue.as_deref().or(message.route.queue());
            let arrival = Arrival {
                source: facts
                    .history
                    .map_or(subscription.private_key, |history| history.queue),
                queue,
                consumer: subscription.private_key,
                listed_consumers: subscription
                    .state
                    .borrow()
                    .listed
                    .and_then(|listed| listed.consumers),
                channel: message.channel,
                stamp,
                route,
                time_in_queue,
            };
            let snapshot = || snapshot(&mut self.snapshot, &self.connection);
            shared
                .backlogs
                .deliver(&arrival, snapshot, &mut shared.judge);
        }
    }
}

/// Returns what the broker's state says of a publish's route.
fn look_up(message: &Message<'_>, connection: &Connection, state: &BrokerState) -> ListedRoute {
    let Some(exchange) = message.route.exchange else {
        return ListedRoute::Unknown;
    };
    match state.route(connection.vhost.as_deref(), exchange, message.route.key) {
        Routed::Queues(queues) if queues.iter().all(|queue| queue.is_stream) => {
            ListedRoute::Streams
        }
        Routed::Nowhere(dead_end) if can_vanish(message) => ListedRoute::Nowhere(dead_end),
        Routed::Nowhere(_) | Routed::Queues(_) | Routed::Unknown => ListedRoute::Unknown,
    }
}
