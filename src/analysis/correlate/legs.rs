//! Recognises the two legs of a connection that was captured on both sides of a proxy.
//!
//! A TCP proxy passes on the same bytes. So the client's commands show first on the front leg and then on the
//! back leg, and the broker's the other way round. Once that has been seen, one leg is taken as a repeat of the
//! other and is not counted, for as long as it goes on repeating.

use std::net::SocketAddr;

use foldhash::HashMap;

use crate::analysis::findings::thresholds::{FORWARDING, LEG_EVIDENCE, LEG_EVIDENCE_IF_ADJACENT};
use crate::analysis::names::hash;
use crate::limits;
use crate::model::*;

#[derive(Default)]
pub struct Legs {
    /// By handle.
    legs: Vec<Option<Leg>>,
    /// The latest connections that carried each command or message, by a hash of it and of the one before it.
    carriers: HashMap<u64, Vec<Carrier>>,
    /// What `carriers` held when it was last full.
    earlier_carriers: HashMap<u64, Vec<Carrier>>,
    /// How many commands from each side have fitted two connections as front leg and back leg, by their numbers.
    fits: HashMap<(u64, u64), Sides<u8>>,
    first_server: Option<SocketAddr>,
    has_several_servers: bool,
    has_found_some: bool,
}

#[derive(Clone, Copy)]
struct Leg {
    number: u64,
    /// The proxy's own address, even if a PROXY header names the client.
    client: SocketAddr,
    server: SocketAddr,
    /// When it opened, if that was captured.
    opened: Option<Time>,
    /// A hash of each side's latest command or message.
    latest: Sides<u64>,
    /// How many more of its commands and messages are compared while it has no other leg.
    chances: usize,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Alone,
    Counted,
    /// It is not counted. What the named side sends must have shown on another connection first.
    Repeats(Side),
}

/// A connection that carried some command or message.
#[derive(Clone, Copy)]
struct Carrier {
    handle: Handle,
    number: u64,
    server: SocketAddr,
    stamp: Stamp,
    /// It carried it just after a connection to that address had.
    after: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Carried {
    Command,
    Message,
}

pub enum Discovery {
    /// That connection repeats another. The front leg goes to the proxy at this address.
    Repeats(Handle, SocketAddr),
    /// That connection has carried something of its own.
    Differs(Handle),
}

impl Legs {
    pub fn open(
        &mut self,
        handle: Handle,
        Connection {
            number, opening, ..
        }: &Connection,
    ) {
        let (client, server) = (opening.proxy.unwrap_or(opening.client), opening.server);
        self.has_several_servers |= *self.first_server.get_or_insert(server) != server;
        // Two legs go to two servers. Where many connections have gone to one alone, comparing is a waste of time.
        let may_be_a_leg = self.has_several_servers || *number <= limits::LEG_EVENTS as u64;
        self.legs.resize(self.legs.len().max(handle.0 + 1), None);
        self.legs[handle.0] = Some(Leg {
            number: *number,
            client,
            server,
            opened: (!opening.mid_stream).then_some(opening.started.time),
            latest: Sides::default(),
            chances: if may_be_a_leg { limits::LEG_EVENTS } else { 0 },
            role: Role::Alone,
        });
    }

    pub fn close(&mut self, handle: Handle) {
        self.legs[handle.0] = None;
    }

    pub fn watches(&self, handle: Handle) -> bool {
        self.has_found_some
            || self.legs[handle.0]
                .as_ref()
                .is_some_and(|leg| leg.chances > 0)
    }

    /// `content` is a hash of what that side has sent.
    pub fn see(
        &mut self,
        handle: Handle,
        from: Side,
        stamp: Stamp,
        carried: Carried,
        content: u64,
    ) -> Option<Discovery> {
        let leg = self.legs[handle.0].as_mut()?;
        // Many commands are alike. With the one before it, each has its own place in the conversation.
        let digest = hash((
            from as u8,
            std::mem::replace(&mut leg.latest[from], content),
            content,
        ));
        leg.chances = leg.chances.saturating_sub(1);
        let mut own = Carrier {
            handle,
            number: leg.number,
            server: leg.server,
            stamp,
            after: None,
        };
        let [latest, earlier] = [&self.carriers, &self.earlier_carriers]
            .map(|it| it.get(&digest).map_or(&[][..], Vec::as_slice));
        let mut others = earlier
            .iter()
            .chain(latest)
            .rev()
            .filter(|it| it.server != own.server);
        let discovery = match leg.role {
            Role::Repeats(side) if side == from && others.next().is_none() => {
                (leg.role, leg.chances) = (Role::Alone, limits::LEG_EVENTS);
                Some(Discovery::Differs(handle))
            }
            Role::Alone if leg.chances > 0 => {
                // One that itself repeated an earlier command from this server is not repeated by this one.
                let is_near = |it: &&Carrier| {
                    stamp.time.minus(it.stamp.time).abs() < FORWARDING
                        && it.after != Some(own.server)
                };
                let others: Vec<_> = others.filter(is_near).copied().collect();
                own.after = others.first().map(|other| other.server);
                others
                    .into_iter()
                    .find_map(|other| self.compare(own, other, from, carried))
            }
            _ => None,
        };
        self.remember(digest, own);
        discovery
    }

    /// Both have carried the same from that side. `other` was decoded first, which need not mean captured first.
    fn compare(
        &mut self,
        own: Carrier,
        other: Carrier,
        from: Side,
        carried: Carried,
    ) -> Option<Discovery> {
        let is_back = (from == Side::Client) == (own.stamp > other.stamp);
        let (front, back) = if is_back { (other, own) } else { (own, other) };
        let (front_leg, back_leg) = (self.leg(front)?, self.leg(back)?);
        if !front_leg.opened_with(&back_leg) {
            return None;
        }
        if self.fits.len() >= limits::LEG_DIGESTS {
            self.fits.clear();
        }
        let is_contradicted = self.fits.contains_key(&(back.number, front.number));
        let fits = self.fits.entry((front.number, back.number)).or_default();
        fits[from] = fits[from].saturating_add((carried == Carried::Command).into());
        let is_adjacent =
            front.server.ip() == back_leg.client.ip() && front.server.ip() != back.server.ip();
        let needed = if is_adjacent {
            LEG_EVIDENCE_IF_ADJACENT
        } else {
            LEG_EVIDENCE
        };
        let is_shown = !fits.0.contains(&0) && fits[from].saturating_add(fits[!from]) >= needed;
        // A message has a command of its own, which must have been the same too.
        let is_whole_message = carried == Carried::Message && fits[from] > 0;
        // The front leg has the client's address, so it is the one to count, unless the back leg has counted this message.
        let (counted, repeat) = match self.leg(other)?.role {
            _ if is_contradicted => return None,
            Role::Repeats(_) => return None,
            _ if is_whole_message && (is_shown || is_adjacent) => (other, own),
            Role::Alone if is_shown && carried == Carried::Command => (front, back),
            _ => return None,
        };
        let side = if repeat.number == back.number {
            Side::Client
        } else {
            Side::Server
        };
        self.legs[counted.handle.0].as_mut()?.role = Role::Counted;
        self.legs[repeat.handle.0].as_mut()?.role = Role::Repeats(side);
        self.has_found_some = true;
        Some(Discovery::Repeats(repeat.handle, front.server))
    }

    /// Returns `None` once the connection has ended.
    fn leg(&self, carrier: Carrier) -> Option<Leg> {
        self.legs[carrier.handle.0].filter(|leg| leg.number == carrier.number)
    }

    fn remember(&mut self, digest: u64, carrier: Carrier) {
        if self.carriers.len() >= limits::LEG_DIGESTS {
            self.earlier_carriers = std::mem::take(&mut self.carriers);
        }
        let carriers = self
            .carriers
            .entry(digest)
            .or_insert_with(|| Vec::with_capacity(1));
        carriers.retain(|it| it.number != carrier.number);
        if carriers.len() == limits::LEG_CARRIERS {
            carriers.remove(0);
        }
        carriers.push(carrier);
    }
}

impl Leg {
    /// Returns whether both opened together, or both before the capture began.
    fn opened_with(&self, other: &Leg) -> bool {
        match (self.opened, other.opened) {
            (Some(own), Some(other)) => own.minus(other).abs() < FORWARDING,
            (own, other) => own == other,
        }
    }
}
