//! Finds the publish that a delivery goes back to.
//!
//! A message is known by its id, or else by its content and route. Publishes that cannot be told apart
//! are twins, and each queue is taken to hand them out in the order in which they were published.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::hash;
use crate::limits;
use crate::model::{MatchedBy, Message, MessageId, Published, Stamp};

/// How many twins are looked at for one with the same route and size.
const TWINS_COMPARED: usize = 16;

/// A hash of what a message is known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(u64);

/// A hash of the queue or subscription that a copy of a message goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane(u32);

/// The place of a publish among all publishes. It wraps long after the publish is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Serial(u32);

/// What a delivery knows of its past.
#[derive(Clone, Copy)]
pub struct Trail {
    pub identity: Identity,
    pub publish: Option<Serial>,
    lane: Lane,
    /// How often it has been seen delivered from this queue.
    pub deliveries: u32,
}

#[derive(Default)]
pub struct Journeys {
    /// The oldest first.
    publishes: VecDeque<Publish>,
    forgotten: u32,
    twins: HashMap<Identity, Twins>,
    /// The twin last handed out, for lanes other than the first.
    cursors: HashMap<(Identity, Lane), Serial>,
    requeued: HashMap<(Identity, Lane), VecDeque<Trail>>,
    requeued_count: usize,
    /// A publish was forgotten before any delivery, and a later delivery went unmatched.
    pub forgot_some: bool,
    forgot_undelivered: bool,
}

struct Publish {
    identity: Identity,
    id: MessageId,
    stamp: Stamp,
    /// How many places on the next twin is, or 0.
    next_twin: u32,
    /// A hash of its route and size.
    looks: u16,
    /// A hash of its virtual host, or 0.
    vhost: u8,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Delivered,
    /// It was rolled back, refused or returned.
    Void,
}

struct Twins {
    first: Serial,
    last: Serial,
    /// The first lane to take one, and the last one that it took.
    cursor: Option<(Lane, Serial)>,
}

impl Lane {
    pub const RETURNS: Lane = Lane(0);

    pub fn of(name: impl std::hash::Hash) -> Lane {
        Lane(hash(name) as u32)
    }
}

impl Identity {
    /// Nothing for a message that has no id and is not whole.
    #[inline]
    pub fn of(message: &Message<'_>) -> Option<Identity> {
        if let Some(id @ [_, ..]) = message.message_id {
            return Some(Identity(hash(id) | 1));
        }
        let key = message.death.and_then(|death| death.route).unwrap_or(message.route).key;
        message
            .body
            .is_whole()
            .then(|| Identity(hash((message.body.bytes, key, message.correlation_id)) & !1))
    }

    fn matched_by(self) -> MatchedBy {
        if self.0 & 1 == 1 { MatchedBy::MessageId } else { MatchedBy::Content }
    }
}

#[inline]
fn looks(message: &Message<'_>) -> u16 {
    hash((message.route.key, message.body.size)) as u16
}

/// Virtual hosts keep messages apart, where they are known.
pub fn vhost_mark(vhost: &[u8]) -> u8 {
    (hash(vhost) as u8).max(1)
}

impl Journeys {
    #[inline]
    fn index(&self, serial: Serial) -> usize {
        serial.0.wrapping_sub(self.forgotten) as usize
    }

    #[inline]
    fn get(&self, serial: Serial) -> Option<&Publish> {
        self.publishes.get(self.index(serial))
    }

    fn next_twin(&self, serial: Serial) -> Option<Serial> {
        self.get(serial)
            .filter(|publish| publish.next_twin > 0)
            .map(|publish| Serial(serial.0.wrapping_add(publish.next_twin)))
    }

    #[inline]
    pub fn publish(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        stamp: Stamp,
        vhost: u8,
    ) -> Option<Trail> {
        let identity = Identity::of(message)?;
        self.make_room();
        let serial = Serial(self.forgotten.wrapping_add(self.publishes.len() as u32));
        self.publishes.push_back(Publish {
            identity,
            id,
            stamp,
            next_twin: 0,
            looks: looks(message),
            vhost,
            state: State::Waiting,
        });
        match self.twins.entry(identity) {
            Entry::Vacant(entry) => drop(entry.insert(Twins { first: serial, last: serial, cursor: None })),
            Entry::Occupied(mut twins) => {
                let before = std::mem::replace(&mut twins.get_mut().last, serial);
                let index = self.index(before);
                self.publishes[index].next_twin = serial.0.wrapping_sub(before.0);
            }
        }
        Some(Trail { identity, publish: Some(serial), lane: Lane::RETURNS, deliveries: 0 })
    }

    #[inline]
    fn make_room(&mut self) {
        while self.publishes.len() >= limits::PUBLISHES_KEPT {
            let full = self.publishes.len() >= limits::PUBLISHES_WAITING;
            let Some(oldest) = self.publishes.pop_front_if(|oldest| full || oldest.state != State::Waiting)
            else {
                return;
            };
            self.forgot_undelivered |= oldest.state == State::Waiting;
            if let Entry::Occupied(mut twins) = self.twins.entry(oldest.identity) {
                match oldest.next_twin {
                    0 => drop(twins.remove()),
                    ahead => twins.get_mut().first = Serial(self.forgotten.wrapping_add(ahead)),
                }
            }
            self.forgotten = self.forgotten.wrapping_add(1);
        }
    }

    /// No queue has this publish.
    pub fn void(&mut self, serial: Serial) {
        self.set_state(serial, State::Void);
    }

    /// The broker nacked this publish. One of several queues may still have it, but no twin's does.
    pub fn doubt(&mut self, serial: Serial) {
        if self.get(serial).is_some_and(|publish| publish.identity.matched_by() == MatchedBy::Content) {
            self.void(serial);
        }
    }

    #[inline]
    fn set_state(&mut self, serial: Serial, state: State) {
        let index = self.index(serial);
        if let Some(publish) = self.publishes.get_mut(index) {
            publish.state = state;
        }
    }

    /// A delivery went back to the broker, and may be seen again.
    pub fn requeue(&mut self, trail: Trail) {
        if self.requeued_count == limits::PUBLISHES_WAITING {
            (self.requeued, self.requeued_count) = Default::default();
        }
        self.requeued_count += 1;
        self.requeued
            .entry((trail.identity, trail.lane))
            .or_insert_with(|| VecDeque::with_capacity(1))
            .push_back(trail);
    }

    /// `lane_is_certain` is unset where several lanes may really be one queue.
    #[inline]
    pub fn deliver(
        &mut self,
        message: &Message<'_>,
        lane: Lane,
        lane_is_certain: bool,
        vhost: u8,
    ) -> Option<Trail> {
        let identity = Identity::of(message)?;
        if (message.redelivered || message.death.is_some())
            && let Some(earlier) = self.take_requeued(identity, lane)
        {
            return Some(Trail { deliveries: earlier.deliveries.saturating_add(1), ..earlier });
        }
        let publish = self.claim(identity, message, lane, lane_is_certain, vhost);
        match publish {
            Some(serial) => {
                self.set_state(serial, if lane == Lane::RETURNS { State::Void } else { State::Delivered })
            }
            None => self.forgot_some |= self.forgot_undelivered,
        }
        Some(Trail { identity, publish, lane, deliveries: 1 })
    }

    fn take_requeued(&mut self, identity: Identity, lane: Lane) -> Option<Trail> {
        let Entry::Occupied(mut waiting) = self.requeued.entry((identity, lane)) else { return None };
        self.requeued_count -= 1;
        if waiting.get().len() == 1 { waiting.remove().pop_front() } else { waiting.get_mut().pop_front() }
    }

    /// The oldest twin that this lane has not had.
    #[inline]
    fn claim(
        &mut self,
        identity: Identity,
        message: &Message<'_>,
        lane: Lane,
        lane_is_certain: bool,
        vhost: u8,
    ) -> Option<Serial> {
        let twins = self.twins.get(&identity)?;
        let by_id = identity.matched_by() == MatchedBy::MessageId;
        if !by_id && !lane_is_certain && twins.first != twins.last {
            return None;
        }
        let is_first_lane = twins.cursor.is_none_or(|(first, _)| first == lane);
        let cursor = if is_first_lane {
            twins.cursor.map(|(_, serial)| serial)
        } else {
            self.cursors.get(&(identity, lane)).copied()
        };
        let cursor = cursor.filter(|&serial| self.get(serial).is_some());
        let start = cursor.map_or(Some(twins.first), |serial| self.next_twin(serial));

        let eligible = |&serial: &Serial| {
            self.get(serial).is_some_and(|publish| {
                let routed = if lane == Lane::RETURNS {
                    publish.state != State::Delivered
                } else {
                    publish.state != State::Void
                };
                routed && (publish.vhost == vhost || publish.vhost == 0 || vhost == 0)
            })
        };
        let candidates =
            || std::iter::successors(start, |&serial| self.next_twin(serial)).take(256).filter(eligible);
        let mut chosen = candidates().next();
        if chosen.is_some_and(|serial| serial != twins.last) {
            let looks = looks(message);
            let alike = |&serial: &Serial| self.get(serial).is_some_and(|publish| publish.looks == looks);
            chosen = candidates().take(TWINS_COMPARED).find(alike).or(chosen);
        }
        // With none left, it is a copy of the last only if its id or its flag says so.
        let Some(chosen) = chosen else { return cursor.filter(|_| by_id || message.redelivered) };

        if is_first_lane {
            self.twins.get_mut(&identity)?.cursor = Some((lane, chosen));
        } else {
            self.remember_cursor(identity, lane, chosen);
        }
        Some(chosen)
    }

    fn remember_cursor(&mut self, identity: Identity, lane: Lane, serial: Serial) {
        // Sweeping only when the table would grow keeps the cost for each cursor constant.
        if self.cursors.len() == self.cursors.capacity() {
            let (forgotten, kept) = (self.forgotten, self.publishes.len().min(limits::PUBLISHES_WAITING));
            self.cursors.retain(|_, serial| (serial.0.wrapping_sub(forgotten) as usize) < kept);
            if self.cursors.len() > limits::PUBLISHES_WAITING {
                self.cursors.clear();
            }
            self.cursors.reserve(self.cursors.len() / 2);
        }
        self.cursors.insert((identity, lane), serial);
    }

    #[inline]
    pub fn published(&self, trail: &Trail) -> Option<Published> {
        let publish = self.get(trail.publish?)?;
        Some(Published { id: publish.id, stamp: publish.stamp, matched_by: trail.identity.matched_by() })
    }
}
