//! Remembers the clients that lost a connection on which they consumed, to see whether they consume
//! again when they come back.
//!
//! Nothing on the wire says that two connections are from one client. So a client is known by its
//! host and the name that it gives its connections, or else by its host alone.

use super::active::ActiveMap;
use crate::analysis::findings::thresholds::RECONNECT_WITHIN;
use crate::analysis::names::hash;
use crate::model::{Connection, Side, Source, Stamp};

/// The clients that are expected to reconnect and consume again.
#[derive(Default)]
pub struct Clients {
    /// The latest lost consumer of each client that has not subscribed since.
    lost: ActiveMap<u64, LostConsumer>,
}

/// A consumer that was active when its connection was lost.
pub struct LostConsumer {
    /// The number of its connection.
    pub number: u64,
    /// The packet that ended the connection.
    pub stamp: Stamp,
    pub queue: Option<Box<[u8]>>,
    /// The port that it had connected to.
    pub port: u16,
    /// Whether the client had given the connection a name.
    pub is_named: bool,
}

impl Clients {
    /// Notes that a connection with an active consumer has been lost.
    pub fn lose(&mut self, connection: &Connection, queue: Option<&[u8]>, stamp: Stamp) {
        let name = given_name(connection);
        let key = key(connection, name);
        self.lost.remove(&key);
        self.lost.get_or_add(key, stamp.time, || LostConsumer {
            number: connection.number,
            stamp,
            queue: queue.map(Box::from),
            port: connection.opening.server.port(),
            is_named: name.is_some(),
        });
    }

    /// Notes that a connection consumes, so that its client is no longer waited for.
    pub fn note_consumer(&mut self, connection: &Connection) {
        self.lost.remove(&key(connection, given_name(connection)));
        self.lost.remove(&key(connection, None));
    }

    /// Returns the lost consumer of the client that may have made this connection.
    pub fn lost_by(&self, connection: &Connection) -> Option<&LostConsumer> {
        let by_name = self.lost.get(&key(connection, given_name(connection)));
        // If the lost connection was open before the capture, its name is not known, so it is kept
        // under its host alone.
        let lost = by_name.or_else(|| self.lost.get(&key(connection, None)))?;
        let opening = &connection.opening;
        let is_soon = opening.started.since(lost.stamp) <= RECONNECT_WITHIN;
        (opening.started > lost.stamp
            && (is_soon || lost.is_named)
            && opening.server.port() == lost.port)
            .then_some(lost)
    }
}

/// Returns the name that the client itself gave the connection.
fn given_name(connection: &Connection) -> Option<&str> {
    let name = &connection.peers[Side::Client].name;
    name.as_deref()
        .filter(|_| name.source() != Some(Source::Inferred))
}

/// Returns the hash by which a client is known.
fn key(connection: &Connection, name: Option<&str>) -> u64 {
    hash((connection.opening.client.ip(), name))
}
