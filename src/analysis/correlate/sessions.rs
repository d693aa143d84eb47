//! Remembers which connection last claimed each session, to tell why a broker drops another.
//!
//! Some brokers keep a *session* for each client id, and let only one connection use it. When a
//! second gives the same id, they close the first, often without saying why.

use std::net::SocketAddr;

use super::active::ActiveMap;
use crate::analysis::findings::thresholds::{IN_FLIGHT, SAME_MOMENT, SLOW_RESPONSE};
use crate::analysis::names::hash;
use crate::analysis::observation::Rival;
use crate::model::{Connection, Stamp};

/// A hash of a protocol and a client id. The broker's address is no part of it, because the nodes
/// of a cluster share their sessions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SessionKey(u64);

impl SessionKey {
    pub fn of(connection: &Connection, client_id: &[u8]) -> SessionKey {
        SessionKey(hash((connection.opening.protocol.name, client_id)))
    }
}

/// The sessions that clients have claimed with their client ids.
#[derive(Default)]
pub struct Sessions {
    by_key: ActiveMap<SessionKey, Session>,
    /// The latest claim at each of the brokers' addresses.
    latest: ActiveMap<SocketAddr, SessionKey>,
}

#[derive(Default)]
struct Session {
    /// The latest claim, unless the broker has refused it.
    claim: Option<Claim>,
    takeovers: u64,
}

/// A login with a session's client id.
#[derive(Clone, Copy)]
struct Claim {
    claimant: Rival,
    server: SocketAddr,
    /// The packet in which the broker has accepted the login, if it has.
    accepted: Option<Stamp>,
}

impl Sessions {
    /// Notes that a connection has logged in with this session's client id.
    pub fn claim(&mut self, key: SessionKey, connection: &Connection, stamp: Stamp) {
        let server = connection.opening.server;
        if let Some(latest) = self.latest.get_or_add(server, stamp.time, || key) {
            *latest = key;
        }
        if let Some(session) = self.session(key, stamp) {
            let claimant = Rival {
                number: connection.number,
                client: connection.opening.client,
                claimed: stamp,
            };
            session.claim = Some(Claim {
                claimant,
                server,
                accepted: None,
            });
        }
    }

    /// Notes that the broker has accepted the login of connection `number`.
    pub fn accept(&mut self, key: SessionKey, number: u64, stamp: Stamp) {
        if let Some(session) = self.session(key, stamp)
            && let Some(claim) = &mut session.claim
            && claim.claimant.number == number
        {
            claim.accepted = Some(stamp);
        }
    }

    /// Notes that the broker has refused connection `number`, so that it takes nothing over.
    pub fn refuse(&mut self, key: SessionKey, number: u64, stamp: Stamp) {
        if let Some(session) = self.session(key, stamp) {
            session
                .claim
                .take_if(|claim| claim.claimant.number == number);
        }
    }

    /// Counts a takeover of this session, and returns how many there have been.
    pub fn count_takeover(&mut self, key: SessionKey, stamp: Stamp) -> u64 {
        self.session(key, stamp).map_or(1, |session| {
            session.takeovers += 1;
            session.takeovers
        })
    }

    fn session(&mut self, key: SessionKey, now: Stamp) -> Option<&mut Session> {
        self.by_key.get_or_add(key, now.time, Session::default)
    }

    /// Returns the other connection that had just claimed this one's session when it ended.
    pub fn rival(&self, key: SessionKey, connection: &Connection, end: Stamp) -> Option<Rival> {
        let claim = self.by_key.get(&key)?.claim?;
        let opening = &connection.opening;
        // One client may connect to two separate brokers at once, and give both the same id.
        let may_be_same_broker = claim.server.ip() == opening.server.ip()
            || claim.claimant.claimed.since(opening.started) > SLOW_RESPONSE;
        let is_prompt = match claim.accepted {
            Some(accepted) => end.since(accepted) <= IN_FLIGHT,
            None => end.since(claim.claimant.claimed) <= SLOW_RESPONSE,
        };
        (claim.claimant.number != connection.number && may_be_same_broker && is_prompt)
            .then_some(claim.claimant)
    }

    /// Returns a connection that logged in at the very moment at which this one ended. It may have
    /// had the same client id, which the capture lacks for this one.
    pub fn possible_rival(&self, connection: &Connection, end: Stamp) -> Option<Rival> {
        let key = self.latest.get(&connection.opening.server)?;
        let claimant = self.by_key.get(key)?.claim?.claimant;
        (end.since(claimant.claimed) <= SAME_MOMENT).then_some(claimant)
    }
}
