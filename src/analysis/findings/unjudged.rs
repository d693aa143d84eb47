//! Adds up what the capture could not show, so that the lack of findings is not taken for health.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use super::phrases::{counted, destination, quoted};
use super::thresholds::{IN_FLIGHT, UNDELIVERED_PUBLISHES};
use crate::analysis::observation::{
    Held, Holder, Listing, Undelivered, UnknownConsumers, UnusedTls,
};
use crate::model::{
    Advice, Connection, HeartbeatRule, Routing, Side, Situation, Span, Stamp, Unjudged,
};

/// How many routes the item about undelivered publishes names.
const ROUTES_NAMED: usize = 2;
/// How many hosts the item about unused TLS names.
const HOSTS_NAMED: usize = 3;

/// The port of RabbitMQ's management API, from which the broker's state is fetched.
const MANAGEMENT_PORT: u16 = 15672;

/// What could not be judged, summed over all connections.
#[derive(Default)]
pub struct BlindSpots {
    /// The host of the first broker whose state would help.
    broker_host: Option<IpAddr>,
    /// Whether `--broker-state` was given, so that there is no point in suggesting it.
    has_state: bool,
    /// The connections of which only one direction was captured.
    one_sided: u64,
    /// The connections that were encrypted, or could not be read for another reason.
    unreadable: u64,
    /// The connections with a frame that looks malformed, but may only have a WebSocket header in
    /// the middle of it.
    doubtful_flaws: u64,
    /// The connections that began TLS, and ended with no data.
    unused_tls: u64,
    /// The first few hosts of those connections' clients.
    unused_tls_hosts: BTreeSet<IpAddr>,
    /// The connections whose heartbeat timeouts are unknown.
    unknown_timeouts: u64,
    /// The consumers whose prefetch windows are unknown.
    unknown_windows: u64,
    /// The connections that those consumers are on.
    with_unknown_windows: u64,
    /// The connections that were already open, and on which nothing was delivered.
    quiet: u64,
    /// The consumer that has held deliveries the longest, and the number of its connection.
    holder: Option<(Holder, u64)>,
    /// The connections that the broker's state does not list.
    unlisted: u64,
    /// The connections that the broker's state, but not the capture, shows to be blocked.
    listed_as_blocked: u64,
    /// The routes of which nothing was delivered.
    undelivered: UndeliveredRoutes,
    /// The routes of which only some messages were delivered.
    behind: UndeliveredRoutes,
    /// The longest time in which the broker sent nothing while a message waited.
    pause: Option<Span>,
    /// Whether some finding says why messages are held up.
    pub are_delays_explained: bool,
}

/// Publishes for which the capture holds no delivery, summed over their routes.
#[derive(Default)]
struct UndeliveredRoutes {
    publishes: u64,
    routes: u64,
    /// The first few routes, in words.
    named: Vec<String>,
    /// The numbers of the connections that published to the routes.
    connections: BTreeSet<u64>,
    /// The advice of the first route's protocol, if it has its own.
    advice: Option<&'static Advice>,
}

impl BlindSpots {
    /// Adds what the capture could not show of a connection that has been judged.
    pub fn add_connection(
        &mut self,
        connection: &Connection,
        consumers: UnknownConsumers,
        listing: Listing,
        is_partly_unreadable: bool,
    ) {
        let opening = &connection.opening;
        if connection.is_repeat {
            return;
        }
        self.doubtful_flaws += u64::from(connection.has_doubtful_flaw);
        self.has_state |= listing != Listing::NotAsked;
        self.unlisted += u64::from(listing == Listing::Absent);
        self.listed_as_blocked += u64::from(listing == Listing::Blocked);
        if opening.protocol.heartbeats == HeartbeatRule::Unreadable || is_partly_unreadable {
            self.unreadable += 1;
            return;
        }
        // The relay has both directions, even of a side that sends nothing.
        if opening.sees_tcp
            && Side::BOTH
                .iter()
                .any(|&side| !connection.peers[side].captured)
        {
            self.one_sided += 1;
            return;
        }
        if !opening.mid_stream {
            return;
        }

        if opening.protocol.routing == Routing::Exchanges {
            self.broker_host.get_or_insert(opening.server.ip());
        }
        let has_heartbeats = opening.protocol.heartbeats != HeartbeatRule::Never;
        self.unknown_timeouts += u64::from(has_heartbeats && connection.heartbeat().is_none());
        let is_listed = matches!(listing, Listing::Listed | Listing::Blocked);
        self.quiet += u64::from(!is_listed && connection.totals.delivered == 0);
        if consumers.without_window > 0 {
            self.unknown_windows += consumers.without_window;
            self.with_unknown_windows += 1;
        }
        if let Some(holder) = consumers.holder
            && self
                .holder
                .as_ref()
                .is_none_or(|(longest, _)| longest.length < holder.length)
        {
            self.holder = Some((holder, connection.number));
        }
    }

    pub fn add_unused_tls(&mut self, connection: &Connection, unused: UnusedTls) {
        let hosts = &mut self.unused_tls_hosts;
        if unused == UnusedTls::Unexplained {
            self.unused_tls += 1;
            // One host more than are named shows that there are others.
            if hosts.len() <= HOSTS_NAMED {
                hosts.insert(connection.opening.client.ip());
            }
        }
    }

    /// Adds publishes that have had no delivery by the `end` of the capture.
    pub fn add_undelivered(&mut self, publishes: &Undelivered<'_>, end: Stamp) {
        if end.since(publishes.first) < IN_FLIGHT {
            return;
        }
        // The broker lists a relayed connection under the relay's address, so its state would not
        // help.
        let opening = &publishes.connection.opening;
        if opening.protocol.routing == Routing::Exchanges && opening.sees_tcp {
            self.broker_host.get_or_insert(opening.server.ip());
        }
        let undelivered = if publishes.is_partial {
            &mut self.behind
        } else {
            &mut self.undelivered
        };
        if undelivered.routes == 0 {
            undelivered.advice = opening.protocol.advice_on(Situation::Undelivered);
        }
        undelivered.publishes += publishes.count;
        undelivered.routes += 1;
        undelivered.connections.insert(publishes.connection.number);
        if undelivered.named.len() < ROUTES_NAMED {
            undelivered.named.push(destination(publishes.route));
        }
    }

    pub fn add_pause(&mut self, length: Span) {
        self.pause = self.pause.max(Some(length));
    }

    /// Returns the items for the summary, the most important first.
    pub fn into_list(self) -> Vec<Unjudged> {
        let connections = |count| counted(count, "connection", "connections");
        let mut list = Vec::new();

        list.extend(self.unused_tls_item());
        if let Some((holder, number)) = &self.holder {
            let sign = match holder.held {
                Held::Deliveries(count) => format!(
                    "is stuck, as it has held {}",
                    counted(count.into(), "delivery", "deliveries")
                ),
                Held::Credit => "ran out of credit, as it granted none after a delivery".into(),
            };
            let what = format!(
                "whether consumer {} on connection {number} {sign} for {}",
                quoted(&holder.tag),
                holder.length
            );
            list.push(self.needs_state(what, 1));
        }
        if self.listed_as_blocked > 0 {
            let what = format!(
                "whether an alarm still blocks {}, as the broker's state says",
                connections(self.listed_as_blocked)
            );
            list.push(item(
                what,
                self.listed_as_blocked,
                "Check the broker's alarms: rabbitmq-diagnostics alarms.",
            ));
        }
        if self.undelivered.publishes >= UNDELIVERED_PUBLISHES {
            list.push(
                self.undelivered_item(&self.undelivered, "of which the capture holds no delivery"),
            );
        }
        if self.behind.publishes >= UNDELIVERED_PUBLISHES && !self.are_delays_explained {
            list.push(self.undelivered_item(&self.behind, "beyond those that were delivered"));
        }
        if let Some(length) = self.pause.filter(|_| !self.are_delays_explained) {
            let what = format!(
                "why the broker sent nothing on any connection for {length}, while a message waited"
            );
            let advice = "Check the broker's host for a pause at that time, unless the message was delayed on purpose.";
            list.push(item(what, 1, advice));
        }
        if self.unlisted > 0 {
            let what = format!(
                "the settings of {} that the broker's state does not list",
                connections(self.unlisted)
            );
            let advice = "The state has other addresses than the capture. A proxy or an address translation is the usual reason: capture where the broker sees those addresses, and take the state at the same time.";
            list.push(item(what, self.unlisted, advice));
        }
        if self.quiet > 0 {
            let what = format!(
                "whether a consumer is stuck on {} with no delivery",
                connections(self.quiet)
            );
            list.push(self.needs_state(what, self.quiet));
        }
        if self.unknown_windows > 0 {
            let what = format!(
                "the prefetch windows of {}",
                counted(self.unknown_windows, "consumer", "consumers")
            );
            list.push(self.needs_state(what, self.with_unknown_windows));
        }
        if self.unknown_timeouts > 0 {
            let what = format!("the heartbeats of {}", connections(self.unknown_timeouts));
            let advice = "Give the timeout with --heartbeat, or capture until they have been idle for longer than it.";
            list.push(match self.state_host() {
                Some(_) => self.needs_state(what, self.unknown_timeouts),
                None => item(what, self.unknown_timeouts, advice),
            });
        }
        if self.doubtful_flaws > 0 {
            list.push(item(
                format!("whether the broker sent a malformed frame on {}, or the capture began inside a WebSocket message", connections(self.doubtful_flaws)),
                self.doubtful_flaws,
                "Capture from before the clients connect.",
            ));
        }
        if self.one_sided > 0 {
            let what = format!(
                "the replies, acks and silences of {}, of which only one direction was captured",
                connections(self.one_sided)
            );
            let advice =
                "Capture both directions: filter by port, and not by source or destination.";
            list.push(item(what, self.one_sided, advice));
        }
        if self.unreadable > 0 {
            list.push(item(
                format!(
                    "the commands and messages of {} that could not be read",
                    connections(self.unreadable)
                ),
                self.unreadable,
                "Capture from before the client connects. For TLS, pass its key log with --keylog.",
            ));
        }
        list
    }

    fn unused_tls_item(&self) -> Option<Unjudged> {
        if self.unused_tls == 0 {
            return None;
        }
        let hosts = &self.unused_tls_hosts;
        let named = Vec::from_iter(hosts.iter().take(HOSTS_NAMED).map(IpAddr::to_string));
        let others = if hosts.len() > HOSTS_NAMED {
            " and others"
        } else {
            ""
        };
        let what = format!(
            "whether {}{others} rejected the broker's certificate or only checked its health, on {} that ended with no data",
            named.join(", "),
            counted(self.unused_tls, "TLS connection", "TLS connections")
        );
        Some(item(
            what,
            self.unused_tls,
            "Unless that is a load balancer or a monitor, read the client's log, and check the dates, the host names and the chain of the broker's certificate.",
        ))
    }

    /// Returns the item about these publishes. `which` ends its sentence, and says which they are.
    fn undelivered_item(&self, undelivered: &UndeliveredRoutes, which: &str) -> Unjudged {
        let UndeliveredRoutes {
            publishes,
            routes,
            named,
            connections,
            advice,
        } = undelivered;
        let mut targets = named.join(" and ");
        if *routes > named.len() as u64 {
            targets = format!(
                "{} and {}",
                named.join(", "),
                counted(routes - named.len() as u64, "other route", "other routes")
            );
        }
        let what = format!(
            "what became of {} to {targets}, {which}",
            counted(*publishes, "publish", "publishes")
        );
        match (advice, self.state_host()) {
            (Some(advice), _) => item(what, connections.len() as u64, advice.remedy),
            (None, Some(_)) => self.needs_state(what, connections.len() as u64),
            (None, None) => item(
                what,
                connections.len() as u64,
                "See whether their queues grow, and whether their consumers are full: rabbitmqctl list_queues name messages_ready messages_unacknowledged consumers, or the broker's console.",
            ),
        }
    }

    /// Returns the host whose state is worth asking for.
    fn state_host(&self) -> Option<IpAddr> {
        self.broker_host.filter(|_| !self.has_state)
    }

    /// Returns an item that the broker's state would settle, with the commands that fetch the
    /// state.
    fn needs_state(&self, what: String, connections: u64) -> Unjudged {
        let Some(host) = self.state_host() else {
            let advice = if self.has_state {
                "Take the broker's state again and capture for longer, or from before the clients connect."
            } else {
                "Capture from before the clients connect."
            };
            return item(what, connections, advice);
        };
        let management = SocketAddr::new(host, MANAGEMENT_PORT);
        Unjudged {
            commands: vec![
                format!(
                    "curl -u USER 'http://{management}/api/{{connections,channels,consumers,queues,bindings,exchanges,nodes}}' > state.json"
                ),
                "amqp-inspect CAPTURE --broker-state state.json".into(),
            ],
            ..item(
                what,
                connections,
                "Add the broker's state, while the connections are still open.",
            )
        }
    }
}

fn item(what: String, connections: u64, advice: &str) -> Unjudged {
    Unjudged {
        what,
        connections,
        advice: advice.into(),
        commands: Vec::new(),
    }
}
