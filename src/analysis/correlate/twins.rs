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

use foldhash::HashMap;
use hashbrown::hash_table::{Entry, HashTable};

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
    /// Each publish from `oldest` on.
    twins: VecDeque<Twin>,
    /// The latest publish of each identity. The table holds nothing else, so that it fits the
    /// processor's cache.
    latest: HashTable<Serial>,
    /// The cursors of all queues but the first to deliver each identity.
    other_cursors: HashMap<(Identity, QueueKey), Serial>,
}

/// One publish, as a member of its list. Most lists hold a single publish.
struct Twin {
    identity: Identity,
    /// How many places before it the previous twin is, or 0 if there is none.
    previous: u32,
    /// How many places after it the next twin is, or 0 if there is none.
    next: u32,
    /// The state of the whole list, which is up to date only in its latest twin.
    list: List,
}

/// What concerns a list of twins as a whole.
#[derive(Clone, Copy)]
struct List {
    first: Serial,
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
pub struct Position {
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

    /// Returns the place in `twins` of a publish, which lies beyond the end if it is forgotten.
    fn index_of(&self, serial: Serial) -> usize {
        serial.places_after(self.oldest) as usize
    }

    fn latest_of(&self, identity: Identity) -> Option<Serial> {
        let has_identity =
            |&serial: &Serial| self.twins[self.index_of(serial)].identity == identity;
        self.latest.find(identity.as_hash(), has_identity).copied()
    }

    fn list_mut(&mut self, identity: Identity) -> Option<&mut List> {
        let index = self.index_of(self.latest_of(identity)?);
        Some(&mut self.twins[index].list)
    }

    pub fn contains(&self, identity: Identity) -> bool {
        self.latest_of(identity).is_some()
    }

    /// Appends the next publish to the list of its twins.
    pub fn push(&mut self, identity: Identity) {
        let serial = self.oldest.plus(self.twins.len() as u32);
        let mut twin = Twin {
            identity,
            previous: 0,
            next: 0,
            list: List {
                first: serial,
                first_cursor: None,
            },
        };
        let identity_of =
            |serial: &Serial| self.twins[serial.places_after(self.oldest) as usize].identity;
        let entry = self.latest.entry(
            identity.as_hash(),
            |latest| identity_of(latest) == identity,
            |latest| identity_of(latest).as_hash(),
        );
        match entry {
            Entry::Vacant(entry) => drop(entry.insert(serial)),
            Entry::Occupied(mut latest) => {
                let previous = std::mem::replace(latest.get_mut(), serial);
                twin.previous = serial.places_after(previous);
                let index = self.index_of(previous);
                self.twins[index].next = twin.previous;
                twin.list = self.twins[index].list;
            }
        }
        self.twins.push_back(twin);
    }

    pub fn forget_oldest(&mut self) {
        let serial = self.oldest;
        let Some(oldest) = self.twins.pop_front() else {
            return;
        };
        self.oldest = serial.plus(1);
        if oldest.next == 0 {
            let is_oldest = |latest: &Serial| *latest == serial;
            if let Ok(entry) = self.latest.find_entry(oldest.identity.as_hash(), is_oldest) {
                entry.remove();
            }
        } else if let Some(list) = self.list_mut(oldest.identity) {
            list.first = serial.plus(oldest.next);
        }
    }

    fn is_remembered(&self, serial: Serial) -> bool {
        self.index_of(serial) < self.twins.len()
    }

    pub fn next_twin(&self, serial: Serial) -> Option<Serial> {
        let offset = self.twins.get(self.index_of(serial))?.next;
        (offset > 0).then(|| serial.plus(offset))
    }

    /// Returns the publishes with this identity, the latest first.
    pub fn latest_first(&self, identity: Identity) -> impl Iterator<Item = Serial> {
        std::iter::successors(self.latest_of(identity), |&serial| {
            let index = serial.places_after(self.oldest);
            let offset = self.twins.get(index as usize)?.previous;
            (1..=index)
                .contains(&offset)
                .then(|| self.oldest.plus(index - offset))
        })
    }

    /// Returns where a queue stands among the publishes with this identity, if there are any.
    pub fn position(&self, identity: Identity, queue: QueueKey) -> Option<Position> {
        let latest = self.latest_of(identity)?;
        let list = &self.twins[self.index_of(latest)].list;
        let last_delivered = match list.first_cursor {
            None => None,
            Some(cursor) if cursor.queue == queue => Some(cursor.last_delivered),
            Some(_) => self.other_cursors.get(&(identity, queue)).copied(),
        };
        // If that twin has been forgotten, then all that are left come after it.
        let last_delivered = last_delivered.filter(|&serial| self.is_remembered(serial));
        Some(Position {
            last_delivered,
            next: last_delivered.map_or(Some(list.first), |serial| self.next_twin(serial)),
            has_twins: list.first != latest,
        })
    }

    /// Notes that a queue has delivered this twin.
    pub fn move_cursor(&mut self, identity: Identity, queue: QueueKey, last_delivered: Serial) {
        if let Some(list) = self.list_mut(identity)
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
