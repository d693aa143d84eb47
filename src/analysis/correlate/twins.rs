//! Lists the publishes that share an [`Identity`], and knows how far each queue has delivered them.
//!
//! Such publishes are called *twins*. They are common: a producer may send the same body many times
//! without a message id, or send a message again under the same id. The bytes of a delivery cannot
//! tell which twin it is. So each queue is taken to deliver the twins once each, in the order in
//! which they were published.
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

use super::identity::{Identity, QueueKey};
use crate::limits;

/// The number of a publish among all publishes. It wraps only long after the publish is forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Serial(u32);

impl Serial {
    pub fn plus(self, places: u32) -> Serial {
        Serial(self.0.wrapping_add(places))
    }

    /// Returns how many places after `other` it is. That is very many if it comes before `other`.
    pub fn places_after(self, other: Serial) -> u32 {
        self.0.wrapping_sub(other.0)
    }
}

/// The lists of twins among the publishes that are remembered.
#[derive(Default)]
pub struct TwinLists {
    oldest: Serial,
    /// The links of each publish from `oldest` on.
    links: VecDeque<Links>,
    /// The list for each identity. Most lists hold a single publish.
    lists: HashMap<Identity, List>,
    /// The cursors of all queues but the first to deliver each identity.
    other_cursors: HashMap<(Identity, QueueKey), Serial>,
}

/// How many places away a publish's neighbours in its list are, or 0 where it has none.
#[derive(Clone, Copy, Default)]
struct Links {
    previous: u32,
    next: u32,
}

/// The two ends of a list of twins.
struct List {
    first: Serial,
    last: Serial,
    /// The cursor of the first queue to deliver one of them. Most messages go to one queue, which
    /// then needs no entry in [`TwinLists::other_cursors`].
    first_cursor: Option<Cursor>,
}

#[derive(Clone, Copy)]
struct Cursor {
    queue: QueueKey,
    last_delivered: Serial,
}

/// Where one queue stands in a list of twins.
pub struct Turn {
    pub last_delivered: Option<Serial>,
    /// The oldest twin that the queue has not delivered.
    pub next: Option<Serial>,
    /// Whether the list holds more than one publish.
    pub has_twins: bool,
}

impl TwinLists {
    /// Makes the lists for publishes with these identities, of which the first is `oldest`.
    pub fn of(oldest: Serial, identities: impl Iterator<Item = Identity>) -> Self {
        let mut lists = TwinLists {
            oldest,
            ..TwinLists::default()
        };
        identities.for_each(|identity| lists.push(identity));
        lists
    }

    pub fn contains(&self, identity: Identity) -> bool {
        self.lists.contains_key(&identity)
    }

    /// Appends the next publish to the list of its twins.
    pub fn push(&mut self, identity: Identity) {
        let serial = self.oldest.plus(self.links.len() as u32);
        let mut links = Links::default();
        match self.lists.entry(identity) {
            Entry::Vacant(entry) => {
                entry.insert(List {
                    first: serial,
                    last: serial,
                    first_cursor: None,
                });
            }
            Entry::Occupied(mut list) => {
                let previous = std::mem::replace(&mut list.get_mut().last, serial);
                let index = previous.places_after(self.oldest) as usize;
                links.previous = serial.places_after(previous);
                self.links[index].next = links.previous;
            }
        }
        self.links.push_back(links);
    }

    /// Forgets the oldest publish, which has this identity.
    pub fn forget_oldest(&mut self, identity: Identity) {
        if let Entry::Occupied(mut list) = self.lists.entry(identity) {
            match self.links.pop_front().map(|links| links.next) {
                None | Some(0) => drop(list.remove()),
                Some(offset) => list.get_mut().first = self.oldest.plus(offset),
            }
        }
        self.oldest = self.oldest.plus(1);
    }

    fn is_remembered(&self, serial: Serial) -> bool {
        (serial.places_after(self.oldest) as usize) < self.links.len()
    }

    pub fn next_twin(&self, serial: Serial) -> Option<Serial> {
        let index = serial.places_after(self.oldest) as usize;
        let offset = self.links.get(index)?.next;
        (offset > 0).then(|| serial.plus(offset))
    }

    /// Returns the publishes with this identity, the latest first.
    pub fn latest_first(&self, identity: Identity) -> impl Iterator<Item = Serial> {
        let last = self.lists.get(&identity).map(|list| list.last);
        std::iter::successors(last, |&serial| {
            let index = serial.places_after(self.oldest);
            let offset = self.links.get(index as usize)?.previous;
            (1..=index)
                .contains(&offset)
                .then(|| self.oldest.plus(index - offset))
        })
    }

    /// Returns where a queue stands among the publishes with this identity, if there are any.
    pub fn turn(&self, identity: Identity, queue: QueueKey) -> Option<Turn> {
        let list = self.lists.get(&identity)?;
        let last_delivered = match list.first_cursor {
            None => None,
            Some(cursor) if cursor.queue == queue => Some(cursor.last_delivered),
            Some(_) => self.other_cursors.get(&(identity, queue)).copied(),
        };
        // If that twin has been forgotten, then all that are left come after it.
        let last_delivered = last_delivered.filter(|&serial| self.is_remembered(serial));
        Some(Turn {
            last_delivered,
            next: last_delivered.map_or(Some(list.first), |serial| self.next_twin(serial)),
            has_twins: list.first != list.last,
        })
    }

    /// Notes that a queue has delivered this twin.
    pub fn move_cursor(&mut self, identity: Identity, queue: QueueKey, last_delivered: Serial) {
        if let Some(list) = self.lists.get_mut(&identity)
            && list.first_cursor.is_none_or(|cursor| cursor.queue == queue)
        {
            list.first_cursor = Some(Cursor {
                queue,
                last_delivered,
            });
        } else {
            self.make_room_for_cursor();
            self.other_cursors.insert((identity, queue), last_delivered);
        }
    }

    /// Removes the cursors that point at forgotten publishes, but only when the table would have to
    /// grow. That keeps the cost for each cursor constant.
    fn make_room_for_cursor(&mut self) {
        if self.other_cursors.len() == self.other_cursors.capacity() {
            let mut cursors = std::mem::take(&mut self.other_cursors);
            cursors.retain(|_, serial| self.is_remembered(*serial));
            if cursors.len() > limits::PUBLISHES_WAITING {
                cursors.clear();
            }
            cursors.reserve(cursors.len() / 2);
            self.other_cursors = cursors;
        }
    }
}
