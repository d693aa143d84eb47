//! Recognises the two legs of a connection that was captured on both sides of a proxy.
//!
//! A TCP proxy passes on the same bytes. So the client's commands show first on the front leg and then on the
//! back leg, and the broker's the other way round. Once that has been seen, one leg is taken as a repeat of the
//! other and is not counted, for as long as it goes on repeating.

use std::net::SocketAddr;

use foldhash::HashMap;

use crate::limits;
use crate::model::*;

/// A proxy that is not held up passes a command on sooner than this.
const FORWARDING: Span = Span::seconds(1);
/// How many commands, in both directions, show two connections to be legs.
const EVIDENCE: u8 = 6;
/// The same, where the back leg starts at the address at which the front leg ends.
const EVIDENCE_IF_ADJACENT: u8 = 2;

#[derive(Default)]
pub struct Legs {
    /// By handle.
    legs: Vec<Option<Leg>>,
    /// The latest connections that carried each command or message, by a hash of it.
    carriers: HashMap<u64, Vec<Carrier>>,
    /// The same for the time before.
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
    handle: Handle,
    /// The proxy's own address, even if a PROXY header names the client.
    client: SocketAddr,
    server: SocketAddr,
    /// How many more of its commands and messages are compared while it has no other leg.
    chances: usize,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Alone,
    Counted,
    /// It is the second leg to carry what this side sends.
    Repeats(Side),
}

#[derive(Clone, Copy)]
struct Carrier {
    leg: Leg,
    stamp: Stamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Carried {
    Command,
    Message,
}

pub enum Discovery {
    /// That connection repeats another, which goes to the proxy at this address.
    Repeats(Handle, SocketAddr),
    /// That connection has carried something of its own.
    Differs(Handle),
}

impl Legs {
    pub fn open(&mut self, handle: Handle, Connection { number, opening, .. }: &Connection) {
        let (client, server) = (opening.proxy.unwrap_or(opening.client), opening.server);
        self.has_several_servers |= *self.first_server.get_or_insert(server) != server;
        self.legs.resize(self.legs.len().max(handle.0 + 1), None);
        // A back leg shows among the first connections, unless the capture has none.
        let chances = if self.has_several_servers || *number <= limits::LEG_EVENTS as u64 {
            limits::LEG_EVENTS
        } else {
            0
        };
        self.legs[handle.0] =
            Some(Leg { number: *number, handle, client, server, chances, role: Role::Alone });
    }

    pub fn close(&mut self, handle: Handle) {
        self.legs[handle.0] = None;
    }

    #[inline]
    pub fn watches(&self, handle: Handle) -> bool {
        self.has_found_some || self.legs[handle.0].as_ref().is_some_and(|leg| leg.chances > 0)
    }

    /// `digest` is a hash of what was carried and of the side that sent it.
    #[inline(never)]
    pub fn see(
        &mut self,
        handle: Handle,
        from: Side,
        stamp: Stamp,
        carried: Carried,
        digest: u64,
    ) -> Option<Discovery> {
        let leg = self.legs[handle.0].as_mut()?;
        leg.chances = leg.chances.saturating_sub(1);
        let leg = *leg;
        let elsewhere = || {
            let carriers =
                [&self.earlier_carriers, &self.carriers].into_iter().filter_map(|it| it.get(&digest));
            carriers.flatten().filter(|it| it.leg.server != leg.server)
        };
        let discovery = match leg.role {
            Role::Repeats(side) if side == from && elsewhere().next().is_none() => {
                self.legs[handle.0] = Some(Leg { role: Role::Alone, chances: limits::LEG_EVENTS, ..leg });
                Some(Discovery::Differs(handle))
            }
            Role::Alone if leg.chances > 0 => {
                let others: Vec<_> = elsewhere()
                    .filter(|it| stamp.time.minus(it.stamp.time).abs() < FORWARDING)
                    .copied()
                    .collect();
                others
                    .into_iter()
                    .find_map(|other| self.compare(Carrier { leg, stamp }, other, from, carried))
            }
            _ => None,
        };
        self.remember(digest, Carrier { leg, stamp });
        discovery
    }

    /// Both have carried the same from that side. `other` was decoded first, which need not mean captured first.
    fn compare(&mut self, own: Carrier, other: Carrier, from: Side, carried: Carried) -> Option<Discovery> {
        let (leg, other_leg) =
            (own.leg, self.legs[other.leg.handle.0].filter(|it| it.number == other.leg.number)?);
        let is_back = (from == Side::Client) == (own.stamp > other.stamp);
        let (front, back) = if is_back { (other_leg, leg) } else { (leg, other_leg) };
        if self.fits.len() >= limits::LEG_DIGESTS {
            self.fits.clear();
        }
        let is_contradicted = self.fits.contains_key(&(back.number, front.number));
        let fits = self.fits.entry((front.number, back.number)).or_default();
        fits[from] = fits[from].saturating_add(1);
        let is_adjacent = front.server.ip() == back.client.ip() && front.server.ip() != back.server.ip();
        let needed = if is_adjacent { EVIDENCE_IF_ADJACENT } else { EVIDENCE };
        let is_shown = !fits.0.contains(&0) && fits[from].saturating_add(fits[!from]) >= needed;
        // A message has a command of its own, which must have been the same too.
        let is_whole_message = carried == Carried::Message && fits[from] > 1;
        // The front leg has the client's address, so it is the one to count, unless the back leg has counted this message.
        let (counted, repeat) = match other_leg.role {
            _ if is_contradicted => return None,
            Role::Alone | Role::Counted if is_whole_message && (is_shown || is_adjacent) => (other_leg, leg),
            Role::Alone if is_shown && carried == Carried::Command => (front, back),
            _ => return None,
        };
        let side = if repeat.number == back.number { Side::Client } else { Side::Server };
        self.legs[counted.handle.0] = Some(Leg { role: Role::Counted, ..counted });
        self.legs[repeat.handle.0] = Some(Leg { role: Role::Repeats(side), ..repeat });
        self.has_found_some = true;
        Some(Discovery::Repeats(repeat.handle, front.server))
    }

    fn remember(&mut self, digest: u64, carrier: Carrier) {
        if self.carriers.len() >= limits::LEG_DIGESTS {
            self.earlier_carriers = std::mem::take(&mut self.carriers);
        }
        let carriers = self.carriers.entry(digest).or_insert_with(|| Vec::with_capacity(1));
        carriers.retain(|it| it.leg.number != carrier.leg.number);
        if carriers.len() == limits::LEG_CARRIERS {
            carriers.remove(0);
        }
        carriers.push(carrier);
    }
}
