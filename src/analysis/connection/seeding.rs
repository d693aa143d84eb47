//! Gives a connection that was already open the facts that the user and the broker's state supply.

use super::shared::Shared;
use super::tracker::Tracker;
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::observation::{Listing, Observation};

use crate::model::{
    BrokerState, Cadence, Fact, HeartbeatRule, ListedConnection, PackedTable, Side, Source, Span,
};

impl Tracker {
    /// Takes in what is known before the first command. `timeout` comes from `--heartbeat`.
    pub fn seed(&mut self, timeout: Option<Span>, shared: &mut Shared<'_>) {
        let connection = &mut self.connection;
        let protocol = connection.opening.protocol;
        if protocol.has_pings() {
            connection.peers[Side::Client].timeout = Fact::new(timeout, Source::Flag);
        } else if protocol.heartbeats != HeartbeatRule::Never {
            for peer in &mut connection.peers.0 {
                peer.timeout = Fact::new(timeout, Source::Flag);
            }
        }

        let Some(state) = shared.broker_state.clone() else {
            return;
        };
        let opening = &connection.opening;
        match state.connection(opening.client, opening.server) {
            Some(listed) if opening.mid_stream => {
                self.seed_facts(listed);
                self.seed_state(listed, &state, shared);
            }
            // A connection that opens during the capture states its own facts. It may be a new one
            // that only reuses the port of the listed one.
            Some(_) => self.broker.borrow_mut().is_listed = true,
            None if opening.mid_stream => self.listing = Listing::Absent,
            None => {}
        }
    }

    /// Takes in the connection's names, limits and timeouts from the broker's state.
    fn seed_facts(&mut self, listed: &ListedConnection) {
        let connection = &mut self.connection;
        let fact = |text: &Option<String>| Fact::new(text.clone(), Source::BrokerState);
        connection.user = fact(&listed.user);
        connection.vhost = fact(&listed.vhost);
        connection.frame_max = Fact::new(listed.frame_max, Source::BrokerState);
        let client = &mut connection.peers[Side::Client];
        client.name = fact(&listed.name);
        client.product = fact(&listed.product);
        client.properties = listed.client_properties.as_ref().map(PackedTable::of);

        // Where each side has a timeout of its own, the broker lists the one that it enforces.
        let bound_sides: &[Side] = match connection.opening.protocol.heartbeats {
            HeartbeatRule::Negotiated(Cadence::PerSide { .. } | Cadence::ClientOnly) => {
                &[Side::Client]
            }
            HeartbeatRule::Negotiated(Cadence::Shared { .. }) | HeartbeatRule::Unreadable => {
                &Side::BOTH
            }
            HeartbeatRule::Never => &[],
        };
        if let Some(timeout) = listed.timeout {
            for &side in bound_sides {
                connection.peers[side]
                    .timeout
                    .learn(timeout, Source::BrokerState);
            }
        }
    }

    /// Takes in the connection's channels and consumers, and whether an alarm blocks it.
    fn seed_state(
        &mut self,
        listed: &ListedConnection,
        state: &BrokerState,
        shared: &mut Shared<'_>,
    ) {
        self.broker.borrow_mut().is_listed = true;
        self.listing = Listing::Listed;
        if listed.is_blocked {
            self.listing = Listing::Blocked;
            self.judge.observe(Observation::ListedAsBlocked {
                alarms: &state.alarms,
            });
        }
        // The deliveries and acks of a connection that cannot be read would never be counted.
        if self.connection.opening.protocol.heartbeats == HeartbeatRule::Unreadable {
            return;
        }

        let vhost = listed.vhost.as_deref();
        let started = self.connection.opening.started;
        let (ledger, mut context) = self.ledger_and_context(Side::Client, started, shared);
        if let Some(vhost) = vhost {
            ledger.vhost = Vhost::named(vhost.as_bytes());
        }
        for channel in &listed.channels {
            let find_queue = |queue: &str| state.queue(vhost, queue.as_bytes());
            ledger.seed(channel, find_queue, &mut context);
        }
    }
}
