//! Remembers the latest publishes, and chooses the one that a delivery goes back to.
//!
//! Publishes with the same [`Identity`] are called *twins*. They are common: a producer may send
//! the same body many times without a message id, or send a message again under the same id. The
//! bytes of a delivery cannot tell which twin it is. So each queue is taken to deliver the twins
//! once each, in the order in which they were published.
//!
//! The twins of one identity form a linked list, and each queue has a *cursor* in that list: the
//! twin that it delivered last. If a fan-out exchange copies three twins to two queues, and these
//! have delivered two and one of them, the state is:
//!
//! ```text
//! twins:    first -> second -> third
//! cursors:  queue B  queue A
//! ```
//!
//! The next delivery from A then goes back to the third, and the next from B to the second.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::identity::{Identity, QueueKey, SourceQueue};
use crate::analysis::names::hash;
use crate::limits;
use crate::model::{MatchedBy, Message, MessageId, Published, Stamp};

/// The number of a publish among all publishes. It wraps only long after the publish is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Serial(u32);

/// The latest publishes. Every identity in here is one [within](Identity::within) a virtual host.
#[derive(Default)]
pub struct Publishes {
    /// The publishes, the oldest first.
    kept: VecDeque<Publish>,
    /// How many publishes have been forgotten, which is also the serial of the oldest one kept.
    forgotten: u32,
    /// The list of twins for each identity. Most lists hold a single publish.
    twins: HashMap<Identity, Twins>,
    /// The cursors of all queues but the first to deliver each identity.
    other_cursors: HashMap<(Identity, QueueKey), Serial>,
    /// Whether a publish has been forgotten while it still waited for its first delivery.
    pub has_forgotten_undelivered: bool,
}

struct Publish {
    identity: Identity,
    matched_by: MatchedBy,
    id: MessageId,
    stamp: Stamp,
    /// How many places further on its next twin is, or 0 if it has none.
    next_twin_offset: u32,
    /// Its [`fingerprint`].
    fingerprint: u16,
    state: State,
}

// Hundreds of thousands of these are kept, so their size matters.
const _: () = assert!(size_of::<Publish>() <= 48);

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// No delivery of it has been seen.
    Waiting,
    Delivered,
    /// No queue has it, because it was rolled back, refused or returned.
    Void,
}

/// The two ends of a list of twins.
struct Twins {
    first: Serial,
    last: Serial,
    /// The cursor of the first queue to deliver one of them. Most messages go to one queue, which
    /// then needs no entry in [`Publishes::other_cursors`].
    first_cursor: Option<Cursor>,
}

#[derive(Clone, Copy)]
struct Cursor {
    queue: QueueKey,
    last_delivered: Serial,
}

/// Returns a short hash of the routing key and the size. It tells apart most twins that share no
/// more than a message id.
fn fingerprint(message: &Message<'_>) -> u16 {
    hash((message.route.key, message.body.size)) as u16
}

impl Publishes {
    /// Returns the place of a publish in `kept`. That of a forgotten one is out of range.
    fn index(&self, serial: Serial) -> usize {
        serial.0.wrapping_sub(self.forgotten) as usize
    }

    fn get(&self, serial: Serial) -> Option<&Publish> {
        self.kept.get(self.index(serial))
    }

    fn next_twin(&self, serial: Serial) -> Option<Serial> {
        let offset = self.get(serial)?.next_twin_offset;
        (offset > 0).then(|| Serial(serial.0.wrapping_add(offset)))
    }

    pub fn contains(&self, identity: Identity) -> bool {
        self.twins.contains_key(&identity)
    }

    pub fn has_undelivered(&self) -> bool {
        self.has_forgotten_undelivered
            || self
                .kept
                .iter()
                .any(|publish| publish.state == State::Waiting)
    }

    /// Returns what records say about a publish, or `None` if it has been forgotten.
    pub fn published(&self, serial: Serial) -> Option<Published> {
        let publish = self.get(serial)?;
        Some(Published {
            id: publish.id,
            stamp: publish.stamp,
            matched_by: publish.matched_by,
        })
    }

    pub fn set_state(&mut self, serial: Serial, state: State) {
        let index = self.index(serial);
        if let Some(publish) = self.kept.get_mut(index) {
            publish.state = state;
        }
    }

    /// Remembers a publish, and appends it to the list of its twins.
    pub fn add(
        &mut self,
        identity: Identity,
        matched_by: MatchedBy,
        message: &Message<'_>,
        id: MessageId,
        stamp: Stamp,
    ) -> Serial {
        self.make_room();
        let serial = Serial(self.forgotten.wrapping_add(self.kept.len() as u32));
        self.kept.push_back(Publish {
            identity,
            matched_by,
            id,
            stamp,
            next_twin_offset: 0,
            fingerprint: fingerprint(message),
            state: State::Waiting,
        });

        match self.twins.entry(identity) {
            Entry::Vacant(entry) => {
                entry.insert(Twins {
                    first: serial,
                    last: serial,
                    first_cursor: None,
                });
            }
            Entry::Occupied(mut twins) => {
                let previous = std::mem::replace(&mut twins.get_mut().last, serial);
                let index = self.index(previous);
                self.kept[index].next_twin_offset = serial.0.wrapping_sub(previous.0);
            }
        }
        serial
    }

    /// Forgets the oldest publishes. One that still waits for its first delivery stays, and keeps
    /// those behind it, until a higher limit is reached.
    fn make_room(&mut self) {
        while self.kept.len() >= limits::PUBLISHES_KEPT {
            let is_full = self.kept.len() >= limits::PUBLISHES_WAITING;
            let can_go = |oldest: &mut Publish| is_full || oldest.state != State::Waiting;
            let Some(oldest) = self.kept.pop_front_if(can_go) else {
                return;
            };
            self.has_forgotten_undelivered |= oldest.state == State::Waiting;

            if let Entry::Occupied(mut twins) = self.twins.entry(oldest.identity) {
                if oldest.next_twin_offset == 0 {
                    twins.remove();
                } else {
                    let next_twin = self.forgotten.wrapping_add(oldest.next_twin_offset);
                    twins.get_mut().first = Serial(next_twin);
                }
            }
            self.forgotten = self.forgotten.wrapping_add(1);
        }
    }

    /// Returns the publish that a delivery goes back to, and moves the queue's cursor to it. That
    /// is usually the oldest twin that this queue has not delivered.
    pub fn claim(
        &mut self,
        identity: Identity,
        matched_by: MatchedBy,
        message: &Message<'_>,
        source: SourceQueue,
    ) -> Option<Serial> {
        let twins = self.twins.get(&identity)?;
        let has_id = matched_by == MatchedBy::MessageId;
        // Without the queue there is no telling whose turn it is, since other consumers may have
        // taken some of the twins. No match is better than a wrong one.
        if !has_id && matches!(source, SourceQueue::Unknown(_)) && twins.first != twins.last {
            return None;
        }

        let queue = source.key();
        let is_first_queue = twins
            .first_cursor
            .is_none_or(|cursor| cursor.queue == queue);
        let last_delivered = if is_first_queue {
            twins.first_cursor.map(|cursor| cursor.last_delivered)
        } else {
            self.other_cursors.get(&(identity, queue)).copied()
        };
        // If that twin has been forgotten, then all that are left come after it.
        let last_delivered = last_delivered.filter(|&serial| self.get(serial).is_some());
        let next_in_turn = match last_delivered {
            Some(serial) => self.next_twin(serial),
            None => Some(twins.first),
        };

        let Some(chosen) = self.choose_twin(next_in_turn, twins.last, message, queue) else {
            // The queue has delivered every twin. This is the last one again only if its id or its
            // redelivered flag says so. Otherwise the capture lacks its publish.
            return last_delivered.filter(|_| has_id || message.redelivered);
        };

        if is_first_queue {
            self.twins.get_mut(&identity)?.first_cursor = Some(Cursor {
                queue,
                last_delivered: chosen,
            });
        } else {
            self.set_other_cursor(identity, queue, chosen);
        }
        Some(chosen)
    }

    /// Returns the oldest twin from `start` to `last` that can have come from this queue. One with
    /// the message's own fingerprint is preferred, if it is among the next few.
    fn choose_twin(
        &self,
        start: Option<Serial>,
        last: Serial,
        message: &Message<'_>,
        queue: QueueKey,
    ) -> Option<Serial> {
        // A publish is either returned or delivered, and never both.
        let ruled_out = if queue == QueueKey::RETURNS {
            State::Delivered
        } else {
            State::Void
        };
        let is_eligible = |&serial: &Serial| {
            self.get(serial)
                .is_some_and(|publish| publish.state != ruled_out)
        };
        let candidates = || {
            std::iter::successors(start, |&serial| self.next_twin(serial))
                .take(limits::TWINS_SEARCHED)
                .filter(is_eligible)
        };

        let oldest = candidates().next()?;
        if oldest == last {
            return Some(oldest);
        }
        let wanted = fingerprint(message);
        let is_alike = |&serial: &Serial| {
            self.get(serial)
                .is_some_and(|publish| publish.fingerprint == wanted)
        };
        let alike = candidates().take(limits::TWINS_COMPARED).find(is_alike);
        Some(alike.unwrap_or(oldest))
    }

    fn set_other_cursor(&mut self, identity: Identity, queue: QueueKey, serial: Serial) {
        // The cursors that point at forgotten publishes are removed only when the table would have
        // to grow. That keeps the cost for each cursor constant.
        if self.other_cursors.len() == self.other_cursors.capacity() {
            let forgotten = self.forgotten;
            let kept = self.kept.len().min(limits::PUBLISHES_WAITING);
            self.other_cursors
                .retain(|_, serial| (serial.0.wrapping_sub(forgotten) as usize) < kept);
            if self.other_cursors.len() > limits::PUBLISHES_WAITING {
                self.other_cursors.clear();
            }
            self.other_cursors.reserve(self.other_cursors.len() / 2);
        }
        self.other_cursors.insert((identity, queue), serial);
    }
}
