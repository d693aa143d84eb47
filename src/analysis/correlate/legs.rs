//! Recognises a connection that was captured on both sides of a proxy, so that its messages are
//! counted once.
//!
//! ```text
//! client ---- front leg ----> proxy ---- back leg ----> broker
//! ```
//!
//! A TCP proxy passes on the same bytes. So the client's commands show first on the front leg and
//! then on the back leg, and the broker's commands the other way round. That is found as follows:
//!
//! 1. The first commands and messages of each connection are hashed, and a table remembers the
//!    latest [`Sighting`]s of each hash.
//! 2. If a connection to another server has just carried the same, the two may be legs. The sender
//!    and the order of the two sightings say which would be the front leg.
//! 3. Clients that start together also send equal commands, so one match proves little. The two
//!    must have opened together, must match in both directions and often enough, and must never
//!    have matched with front and back exchanged.
//! 4. From then on one leg is counted, and the other is a repeat. The repeat is counted again as
//!    soon as it carries something that no other connection has carried before it.

use std::net::SocketAddr;

use foldhash::HashMap;

use crate::analysis::findings::thresholds::{
    FORWARDED_WITHIN, LEG_EVIDENCE, LEG_EVIDENCE_IF_ADJACENT,
};
use crate::analysis::names::hash;
use crate::limits;
use crate::model::{Connection, Handle, Side, Sides, Stamp, Time};

/// Finds pairs of connections that carry the same traffic. Each is a *leg*: one runs from the
/// client to the proxy, and the other from the proxy to the broker.
#[derive(Default)]
pub struct Legs {
    /// The open connections, indexed by their handles.
    legs: Vec<Option<Leg>>,
    sightings: Sightings,
    /// How many commands from each side have matched, for each pair that may be legs.
    matches: HashMap<Pair, Sides<u8>>,
    /// The server of the capture's first connection.
    first_server: Option<SocketAddr>,
    has_several_servers: bool,
    /// Whether a proxy has been found. From then on, all that any connection carries is hashed,
    /// so that it shows when a repeat stops repeating.
    has_found_proxy: bool,
}

/// A connection, which may or may not turn out to be one leg of two.
#[derive(Clone, Copy)]
struct Leg {
    number: u64,
    /// The TCP client. On a back leg that is the proxy, even if a PROXY header names another.
    client: SocketAddr,
    server: SocketAddr,
    /// When it opened, if that was captured.
    opened: Option<Time>,
    /// A hash of each side's latest command or message.
    latest_content: Sides<u64>,
    /// How many more of its commands and messages are compared in search of its other leg.
    comparisons_left: usize,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// No other leg is known.
    Alone,
    /// It is one leg of two, and its messages are counted.
    Counted,
    /// It is one leg of two, and its messages are not counted. Whatever `upstream` sends reaches
    /// this leg second, so it must already have shown on another connection.
    Repeat { upstream: Side },
}

/// The numbers of two connections, taken as the legs of one.
#[derive(PartialEq, Eq, Hash)]
struct Pair {
    front: u64,
    back: u64,
}

/// One appearance of a command or message on a connection.
#[derive(Clone, Copy)]
struct Sighting {
    handle: Handle,
    /// The connection's number, which unlike its handle is never used again.
    number: u64,
    server: SocketAddr,
    stamp: Stamp,
    /// The server of another connection that had carried the same command or message just before.
    preceded_by: Option<SocketAddr>,
}

/// The kinds of traffic by which two legs are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Carried {
    Command,
    Message,
}

/// A change in which connections are to be counted.
pub enum Discovery {
    /// The connection repeats another. The front leg of the two goes to `proxy`.
    Repeats { repeat: Handle, proxy: SocketAddr },
    /// The connection was taken for a repeat, but has carried something of its own.
    Differs(Handle),
}

impl Legs {
    pub fn open(&mut self, handle: Handle, connection: &Connection) {
        let opening = &connection.opening;
        let first_server = *self.first_server.get_or_insert(opening.server);
        self.has_several_servers |= opening.server != first_server;
        // Two legs go to two servers. So once many connections have all gone to the same one,
        // comparing them is a waste of time.
        let may_be_a_leg =
            self.has_several_servers || connection.number <= limits::LEG_EVENTS as u64;

        if self.legs.len() <= handle.0 {
            self.legs.resize(handle.0 + 1, None);
        }
        self.legs[handle.0] = Some(Leg {
            number: connection.number,
            client: opening.proxy.unwrap_or(opening.client),
            server: opening.server,
            opened: (!opening.mid_stream).then_some(opening.started.time),
            latest_content: Sides::default(),
            comparisons_left: if may_be_a_leg { limits::LEG_EVENTS } else { 0 },
            role: Role::Alone,
        });
    }

    pub fn close(&mut self, handle: Handle) {
        self.legs[handle.0] = None;
    }

    /// Returns whether what this connection carries has to be hashed and passed to
    /// [`observe`](Self::observe).
    pub fn watches(&self, handle: Handle) -> bool {
        self.has_found_proxy
            || self.legs[handle.0]
                .as_ref()
                .is_some_and(|leg| leg.comparisons_left > 0)
    }

    /// Compares a command or message with what other connections have carried. `content` is a hash
    /// of it.
    pub fn observe(
        &mut self,
        handle: Handle,
        from: Side,
        stamp: Stamp,
        carried: Carried,
        content: u64,
    ) -> Option<Discovery> {
        let leg = self.legs[handle.0].as_mut()?;
        // Many commands are equal. Together with the one before it, each is nearly unique.
        let previous_content = std::mem::replace(&mut leg.latest_content[from], content);
        let digest = hash((from as u8, previous_content, content));
        leg.comparisons_left = leg.comparisons_left.saturating_sub(1);

        let server = leg.server;
        let mut own = Sighting {
            handle,
            number: leg.number,
            server,
            stamp,
            preceded_by: None,
        };
        let discovery = match leg.role {
            Role::Repeat { upstream }
                if upstream == from
                    && self.sightings.elsewhere(digest, server).next().is_none() =>
            {
                leg.role = Role::Alone;
                leg.comparisons_left = limits::LEG_EVENTS;
                Some(Discovery::Differs(handle))
            }
            Role::Alone if leg.comparisons_left > 0 => {
                let candidates: Vec<Sighting> = self
                    .sightings
                    .elsewhere(digest, server)
                    .filter(|other| own.may_repeat(other))
                    .copied()
                    .collect();
                own.preceded_by = candidates.first().map(|other| other.server);
                candidates
                    .into_iter()
                    .find_map(|other| self.weigh_match(own, other, from, carried))
            }
            _ => None,
        };
        self.sightings.add(digest, own);
        discovery
    }

    /// Counts a match between two connections, and makes one of them a repeat if the evidence is
    /// enough. `other` was decoded before `own`, which need not mean that it was captured first.
    fn weigh_match(
        &mut self,
        own: Sighting,
        other: Sighting,
        from: Side,
        carried: Carried,
    ) -> Option<Discovery> {
        let is_own_later = own.stamp > other.stamp;
        let is_own_back = match from {
            Side::Client => is_own_later,
            Side::Server => !is_own_later,
        };
        let (front, back) = if is_own_back {
            (other, own)
        } else {
            (own, other)
        };
        let front_leg = self.leg(front)?;
        let back_leg = self.leg(back)?;
        if !front_leg.opened_with(&back_leg) {
            return None;
        }
        let matches = self.count_match(front, back, from, carried)?;

        // If the back leg starts on the host where the front leg ends, less evidence is needed.
        let proxy = front.server;
        let is_adjacent = proxy.ip() == back_leg.client.ip() && proxy.ip() != back.server.ip();
        let needed = if is_adjacent {
            LEG_EVIDENCE_IF_ADJACENT
        } else {
            LEG_EVIDENCE
        };
        let is_proven = matches[from] > 0
            && matches[!from] > 0
            && matches[from].saturating_add(matches[!from]) >= needed;

        let (counted, repeat) = match (carried, self.leg(other)?.role) {
            (_, Role::Repeat { .. }) => return None,
            // The other leg has already counted this message, so it has to go on counting. A
            // message comes with a command of its own, which must have matched too.
            (Carried::Message, _) if matches[from] > 0 && (is_proven || is_adjacent) => {
                (other, own)
            }
            // Given the choice, the front leg is counted, because it has the client's address.
            (Carried::Command, Role::Alone) if is_proven => (front, back),
            _ => return None,
        };

        let upstream = if repeat.number == back.number {
            Side::Client
        } else {
            Side::Server
        };
        self.legs[counted.handle.0].as_mut()?.role = Role::Counted;
        self.legs[repeat.handle.0].as_mut()?.role = Role::Repeat { upstream };
        self.has_found_proxy = true;
        Some(Discovery::Repeats {
            repeat: repeat.handle,
            proxy,
        })
    }

    /// Notes a match, and returns how many commands from each side have matched so far. Returns
    /// `None` if the two have also matched with front and back exchanged, which legs never do.
    fn count_match(
        &mut self,
        front: Sighting,
        back: Sighting,
        from: Side,
        carried: Carried,
    ) -> Option<Sides<u8>> {
        if self.matches.len() >= limits::LEG_DIGESTS {
            self.matches.clear();
        }
        let pair = Pair {
            front: front.number,
            back: back.number,
        };
        let exchanged = Pair {
            front: back.number,
            back: front.number,
        };
        let is_contradicted = self.matches.contains_key(&exchanged);
        let matches = self.matches.entry(pair).or_default();
        if carried == Carried::Command {
            matches[from] = matches[from].saturating_add(1);
        }
        (!is_contradicted).then_some(*matches)
    }

    /// Returns the connection of a sighting, or `None` if it has ended.
    fn leg(&self, sighting: Sighting) -> Option<Leg> {
        self.legs[sighting.handle.0].filter(|leg| leg.number == sighting.number)
    }
}

impl Leg {
    /// Returns whether both opened together, or both before the capture began.
    fn opened_with(&self, other: &Leg) -> bool {
        match (self.opened, other.opened) {
            (Some(own), Some(other)) => own.minus(other).abs() < FORWARDED_WITHIN,
            (None, None) => true,
            _ => false,
        }
    }
}

impl Sighting {
    /// Returns whether a proxy may have passed on the bytes between `other` and this sighting.
    fn may_repeat(&self, other: &Sighting) -> bool {
        let is_near = self.stamp.time.minus(other.stamp.time).abs() < FORWARDED_WITHIN;
        // If `other` itself came just after a sighting at this server, it is the second of that
        // pair, and not the first of this one.
        is_near && other.preceded_by != Some(self.server)
    }
}

/// The latest sightings of each command or message, by a hash of it and of the one before it.
///
/// When the current table is full it replaces the previous one, so that the memory is bounded and
/// the latest sightings are always there.
#[derive(Default)]
struct Sightings {
    current: HashMap<u64, Vec<Sighting>>,
    previous: HashMap<u64, Vec<Sighting>>,
}

impl Sightings {
    /// Returns the sightings on connections to servers other than this one, the latest first.
    fn elsewhere(&self, digest: u64, server: SocketAddr) -> impl Iterator<Item = &Sighting> {
        [&self.current, &self.previous]
            .into_iter()
            .filter_map(move |table| table.get(&digest))
            .flat_map(|sightings| sightings.iter().rev())
            .filter(move |sighting| sighting.server != server)
    }

    fn add(&mut self, digest: u64, sighting: Sighting) {
        if self.current.len() >= limits::LEG_DIGESTS {
            self.previous = std::mem::take(&mut self.current);
        }
        let sightings = self
            .current
            .entry(digest)
            .or_insert_with(|| Vec::with_capacity(1));
        sightings.retain(|earlier| earlier.number != sighting.number);
        if sightings.len() == limits::LEG_SIGHTINGS {
            sightings.remove(0);
        }
        sightings.push(sighting);
    }
}
