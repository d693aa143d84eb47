//! Finds the publish that a delivery goes back to.
//!
//! A message is known by its id, or else by its content and route. Publishes that cannot be told apart
//! are twins, and each queue is taken to hand them out in the order in which they were published.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::vhost::Vhost;
use crate::analysis::names::hash;
use crate::limits;
use crate::model::{MatchedBy, Message, MessageId, Published, Stamp};

/// A hash of what a message is known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(u64);

/// A hash of the queue or subscription that a copy of a message goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueKey(u32);

/// The place of a publish among all publishes. It wraps long after the publish is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Serial(u32);

/// What a delivery knows of its past.
#[derive(Clone, Copy)]
pub struct DeliveryHistory {
    pub identity: Identity,
    pub publish: Option<Serial>,
    queue_key: QueueKey,
    /// How often it has been seen delivered from this queue.
    pub deliveries: u32,
    /// How often it had been dead-lettered for a rejection.
    rejections: u32,
    vhost: Vhost,
}

/// How a delivery left its consumer without an ack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Requeued,
    /// It can still come back, through a dead-letter exchange.
    Rejected,
}

/// What a message will look like when it comes back. After a rejection, it shows how many it has had in all.
type RequeueKey = (Identity, QueueKey, Option<u32>);

#[derive(Default)]
pub struct Journeys {
    /// The oldest first.
    publishes: VecDeque<Publish>,
    forgotten: u32,
    /// By their identity [within](Identity::within) their virtual host.
    twins: HashMap<Identity, Twins>,
    /// The known ones that have been published to.
    vhosts: BTreeSet<Vhost>,
    latest_vhost: Vhost,
    /// The twin last handed out, for queues other than the first.
    cursors: HashMap<(Identity, QueueKey), Serial>,
    requeued: HashMap<RequeueKey, VecDeque<DeliveryHistory>>,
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
    /// The first queue to take one, and the last one that it took.
    cursor: Option<(QueueKey, Serial)>,
}

impl QueueKey {
    pub const RETURNS: QueueKey = QueueKey(0);
    /// For returned messages that a queue may have taken as well.
    pub const RETURNED_COPIES: QueueKey = QueueKey(1);

    pub fn of(name: impl std::hash::Hash) -> QueueKey {
        QueueKey(hash(name) as u32)
    }
}

impl Identity {
    /// Returns `None` for a message that has no id and is not whole.
    pub fn of(message: &Message<'_>) -> Option<Identity> {
        if let Some(id @ [_, ..]) = message.message_id {
            return Some(Identity(hash(id) | 1));
        }
        let key = message
            .death
            .and_then(|death| death.route)
            .unwrap_or(message.route)
            .key;
        message
            .body
            .is_whole()
            .then(|| Identity(hash((message.body.bytes, key, message.correlation_id)) & !1))
    }

    fn within(self, vhost: Vhost) -> Identity {
        Identity(vhost.mix(self.0))
    }

    fn matched_by(self) -> MatchedBy {
        if self.0 & 1 == 1 {
            MatchedBy::MessageId
        } else {
            MatchedBy::Content
        }
    }
}

fn looks(message: &Message<'_>) -> u16 {
    hash((message.route.key, message.body.size)) as u16
}

impl Journeys {
    fn index(&self, serial: Serial) -> usize {
        serial.0.wrapping_sub(self.forgotten) as usize
    }

    fn get(&self, serial: Serial) -> Option<&Publish> {
        self.publishes.get(self.index(serial))
    }

    fn next_twin(&self, serial: Serial) -> Option<Serial> {
        self.get(serial)
            .filter(|publish| publish.next_twin > 0)
            .map(|publish| Serial(serial.0.wrapping_add(publish.next_twin)))
    }

    pub fn publish(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        stamp: Stamp,
        vhost: Vhost,
    ) -> Option<DeliveryHistory> {
        let identity = Identity::of(message)?.within(vhost);
        if vhost != self.latest_vhost
            && vhost != Vhost::UNKNOWN
            && self.vhosts.len() < limits::VHOSTS_SEARCHED
        {
            self.latest_vhost = vhost;
            self.vhosts.insert(vhost);
        }
        self.make_room();
        let serial = Serial(self.forgotten.wrapping_add(self.publishes.len() as u32));
        self.publishes.push_back(Publish {
            identity,
            id,
            stamp,
            next_twin: 0,
            looks: looks(message),
            state: State::Waiting,
        });
        match self.twins.entry(identity) {
            Entry::Vacant(entry) => drop(entry.insert(Twins {
                first: serial,
                last: serial,
                cursor: None,
            })),
            Entry::Occupied(mut twins) => {
                let before = std::mem::replace(&mut twins.get_mut().last, serial);
                let index = self.index(before);
                self.publishes[index].next_twin = serial.0.wrapping_sub(before.0);
            }
        }
        Some(DeliveryHistory {
            identity,
            publish: Some(serial),
            queue_key: QueueKey::RETURNS,
            deliveries: 0,
            rejections: 0,
            vhost,
        })
    }

    fn make_room(&mut self) {
        while self.publishes.len() >= limits::PUBLISHES_KEPT {
            let full = self.publishes.len() >= limits::PUBLISHES_WAITING;
            let Some(oldest) = self
                .publishes
                .pop_front_if(|oldest| full || oldest.state != State::Waiting)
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
        if self
            .get(serial)
            .is_some_and(|publish| publish.identity.matched_by() == MatchedBy::Content)
        {
            self.void(serial);
        }
    }

    fn set_state(&mut self, serial: Serial, state: State) {
        let index = self.index(serial);
        if let Some(publish) = self.publishes.get_mut(index) {
            publish.state = state;
        }
    }

    /// A delivery went back to the broker, and may be seen again.
    pub fn give_back(&mut self, history: DeliveryHistory, exit: Exit) {
        if self.requeued_count == limits::PUBLISHES_WAITING {
            (self.requeued, self.requeued_count) = Default::default();
        }
        self.requeued_count += 1;
        self.requeued
            .entry((
                history.identity,
                history.queue_key,
                (exit == Exit::Rejected).then(|| history.rejections.saturating_add(1)),
            ))
            .or_insert_with(|| VecDeque::with_capacity(1))
            .push_back(history);
    }

    /// `queue_key_is_certain` is unset where several queues may really be one queue.
    pub fn deliver(
        &mut self,
        message: &Message<'_>,
        queue_key: QueueKey,
        queue_key_is_certain: bool,
        vhost: Vhost,
    ) -> Option<DeliveryHistory> {
        let identity = Identity::of(message)?;
        let rejections = message.death.map(|death| death.rejections);
        let earlier = (message
            .redelivered
            .then(|| self.take_back((identity, queue_key, None), vhost))
            .flatten())
        .or_else(|| self.take_back((identity, queue_key, Some(rejections?)), vhost));
        let rejections = rejections.unwrap_or(0);
        if let Some(earlier) = earlier {
            return Some(DeliveryHistory {
                deliveries: earlier.deliveries.saturating_add(1),
                rejections,
                ..earlier
            });
        }
        let publish = self
            .claim(
                identity.within(vhost),
                message,
                queue_key,
                queue_key_is_certain,
            )
            .or_else(|| {
                let elsewhere = self.other_vhost(identity, vhost)?;
                self.claim(
                    identity.within(elsewhere),
                    message,
                    queue_key,
                    queue_key_is_certain,
                )
            });
        match publish {
            Some(serial) => self.set_state(
                serial,
                if queue_key == QueueKey::RETURNS {
                    State::Void
                } else {
                    State::Delivered
                },
            ),
            None => self.forgot_some |= self.forgot_undelivered,
        }
        Some(DeliveryHistory {
            identity,
            publish,
            queue_key,
            deliveries: 1,
            rejections,
            vhost,
        })
    }

    /// Where else a message may have been published, because one of the two virtual hosts was not captured.
    /// Returns `None` if several have such a message.
    fn other_vhost(&self, identity: Identity, own: Vhost) -> Option<Vhost> {
        if own != Vhost::UNKNOWN {
            return Some(Vhost::UNKNOWN);
        }
        let mut holders = self
            .vhosts
            .iter()
            .filter(|&&vhost| self.twins.contains_key(&identity.within(vhost)));
        holders.next().filter(|_| holders.next().is_none()).copied()
    }

    fn take_back(&mut self, comeback: RequeueKey, vhost: Vhost) -> Option<DeliveryHistory> {
        let Entry::Occupied(mut waiting) = self.requeued.entry(comeback) else {
            return None;
        };
        let position = waiting
            .get()
            .iter()
            .take(limits::TWINS_SEARCHED)
            .position(|it| it.vhost.may_be(vhost))?;
        self.requeued_count -= 1;
        if waiting.get().len() == 1 {
            waiting.remove().pop_front()
        } else {
            waiting.get_mut().remove(position)
        }
    }

    /// The oldest twin that this queue has not had.
    fn claim(
        &mut self,
        identity: Identity,
        message: &Message<'_>,
        queue_key: QueueKey,
        queue_key_is_certain: bool,
    ) -> Option<Serial> {
        let twins = self.twins.get(&identity)?;
        let by_id = identity.matched_by() == MatchedBy::MessageId;
        if !by_id && !queue_key_is_certain && twins.first != twins.last {
            return None;
        }
        let is_first_queue_key = twins.cursor.is_none_or(|(first, _)| first == queue_key);
        let cursor = if is_first_queue_key {
            twins.cursor.map(|(_, serial)| serial)
        } else {
            self.cursors.get(&(identity, queue_key)).copied()
        };
        let cursor = cursor.filter(|&serial| self.get(serial).is_some());
        let start = cursor.map_or(Some(twins.first), |serial| self.next_twin(serial));

        let elsewhere = if queue_key == QueueKey::RETURNS {
            State::Delivered
        } else {
            State::Void
        };
        let eligible = |&serial: &Serial| {
            self.get(serial)
                .is_some_and(|publish| publish.state != elsewhere)
        };
        let candidates = || {
            std::iter::successors(start, |&serial| self.next_twin(serial))
                .take(limits::TWINS_SEARCHED)
                .filter(eligible)
        };
        let mut chosen = candidates().next();
        if chosen.is_some_and(|serial| serial != twins.last) {
            let looks = looks(message);
            let alike = |&serial: &Serial| {
                self.get(serial)
                    .is_some_and(|publish| publish.looks == looks)
            };
            chosen = candidates()
                .take(limits::TWINS_COMPARED)
                .find(alike)
                .or(chosen);
        }
        // With none left, it is a copy of the last only if its id or its flag says so.
        let Some(chosen) = chosen else {
            return cursor.filter(|_| by_id || message.redelivered);
        };

        if is_first_queue_key {
            self.twins.get_mut(&identity)?.cursor = Some((queue_key, chosen));
        } else {
            self.remember_cursor(identity, queue_key, chosen);
        }
        Some(chosen)
    }

    fn remember_cursor(&mut self, identity: Identity, queue_key: QueueKey, serial: Serial) {
        // Sweeping only when the table would grow keeps the cost for each cursor constant.
        if self.cursors.len() == self.cursors.capacity() {
            let (forgotten, kept) = (
                self.forgotten,
                self.publishes.len().min(limits::PUBLISHES_WAITING),
            );
            self.cursors
                .retain(|_, serial| (serial.0.wrapping_sub(forgotten) as usize) < kept);
            if self.cursors.len() > limits::PUBLISHES_WAITING {
                self.cursors.clear();
            }
            self.cursors.reserve(self.cursors.len() / 2);
        }
        self.cursors.insert((identity, queue_key), serial);
    }

    pub fn published(&self, history: &DeliveryHistory) -> Option<Published> {
        let publish = self.get(history.publish?)?;
        Some(Published {
            id: publish.id,
            stamp: publish.stamp,
            matched_by: history.identity.matched_by(),
        })
    }
}
