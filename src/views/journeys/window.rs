//! The latest journeys, any of which can still get another step, and the index that finds them.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::journey::{Change, Journey, Settled};
use super::packed::PackedJourney;
use crate::limits;
use crate::model::MessageId;

/// The journeys that are in memory. They are numbered from 0 in the order in which they begin.
#[derive(Default)]
pub struct Window {
    /// The oldest comes first.
    journeys: VecDeque<OpenJourney>,
    /// The sum of their [`OpenJourney::lines`].
    lines: usize,
    index: HashMap<Key, Position>,
    /// How many journeys have left. This is also the number of the oldest that has not.
    pub evicted: u64,
}

pub struct OpenJourney {
    pub packed: PackedJourney,
    /// Our id for the message that it starts with.
    id: MessageId,
    steps: u32,
    /// How many settlements have been added since it was last packed.
    settlements: u32,
    /// The keys under which it was put in the index.
    keys: SmallVec<[Key; 2]>,
}

/// Our id for a message, or else a [fingerprint](Window::fingerprint), whose highest bit is set.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl From<MessageId> for Key {
    fn from(message: MessageId) -> Key {
        Key(message.0)
    }
}

#[derive(Clone, Copy)]
pub struct Position {
    /// The journey's number.
    pub journey: u64,
    /// The index of the step, if the key is that of a delivery or a return.
    pub step: Option<u32>,
}

impl OpenJourney {
    /// Returns how much it counts against the window's limit: one line, and one for each step.
    pub fn lines(&self) -> usize {
        1 + self.steps as usize
    }
}

impl Window {
    /// Returns a hash of the sender's message id and the body's size. It ties the deliveries of one
    /// message together if its publish was not captured.
    pub fn fingerprint(&self, message_id: &[u8], body_size: u64) -> Key {
        Key(self.index.hasher().hash_one((message_id, body_size)) | 1 << 63)
    }

    pub fn find(&self, key: Key) -> Option<Position> {
        self.index.get(&key).copied()
    }

    /// Returns our id for the message with which a message's journey starts.
    pub fn start_of(&self, message: MessageId) -> Option<MessageId> {
        let number = self.find(message.into())?.journey;
        Some(self.journeys[(number - self.evicted) as usize].id)
    }

    /// Returns the journeys, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &PackedJourney> {
        self.journeys.iter().map(|open| &open.packed)
    }

    /// Adds a journey that has no steps yet, and returns its number.
    pub fn begin(&mut self, journey: &Journey, key: Option<Key>) -> u64 {
        let number = self.evicted + self.journeys.len() as u64;
        self.lines += 1;
        self.journeys.push_back(OpenJourney {
            packed: PackedJourney::new(journey),
            id: journey.id,
            steps: 0,
            settlements: 0,
            keys: SmallVec::new(),
        });
        if let Some(key) = key {
            self.add_key(key, number, None);
        }
        number
    }

    /// Makes a change that adds a step. From now on, `key` finds that step.
    pub fn add_step(&mut self, number: u64, change: &Change, key: Option<Key>) {
        self.lines += 1;
        let open = self.get(number);
        let step = open.steps;
        open.steps += 1;
        open.packed.add(change);
        if let Some(key) = key {
            self.add_key(key, number, Some(step));
        }
    }

    pub fn settle(&mut self, number: u64, step: u32, settled: Settled) {
        let open = self.get(number);
        open.packed.add(&Change::Settled { step, settled });
        open.settlements += 1;
        // Only a step's last settlement is shown, so any others must not pile up.
        if open.settlements > 2 * open.steps
            && let Ok(journey) = open.packed.unpack()
        {
            open.packed = PackedJourney::new(&journey);
            open.settlements = 0;
        }
    }

    /// Takes out the oldest journey, if the window is beyond its limit.
    pub fn evict(&mut self) -> Option<OpenJourney> {
        if self.lines <= limits::JOURNEY_LINES {
            return None;
        }
        let oldest = self.journeys.pop_front()?;
        for &key in &oldest.keys {
            // A later journey with the same fingerprint may have taken over the key.
            if let Entry::Occupied(entry) = self.index.entry(key)
                && entry.get().journey == self.evicted
            {
                entry.remove();
            }
        }
        self.evicted += 1;
        self.lines -= oldest.lines();
        Some(oldest)
    }

    fn add_key(&mut self, key: Key, journey: u64, step: Option<u32>) {
        self.index.insert(key, Position { journey, step });
        self.get(journey).keys.push(key);
    }

    /// The journey must be in the window.
    fn get(&mut self, number: u64) -> &mut OpenJourney {
        &mut self.journeys[(number - self.evicted) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Outcome, Span, Stamp};
    use crate::views::journeys::{Event, Start, Step};

    #[test]
    fn a_step_that_is_settled_again_and_again_keeps_only_the_last_settlement() {
        let mut window = Window::default();
        let journey = Journey::new(MessageId(1), Stamp::default(), Start::Continued, None);
        let number = window.begin(&journey, None);
        let step = Step {
            stamp: Stamp::default(),
            event: Event::Return { reason: None },
            settled: None,
        };
        window.add_step(number, &Change::Arrived(step, None), None);
        for packet in 1..=1000 {
            let settled = Settled {
                outcome: Outcome::Ack,
                requeue: None,
                took: Span::ZERO,
                packet,
            };
            window.settle(number, 0, settled);
            let packed = window.iter().next().unwrap();
            assert!(postcard::to_stdvec(packed).unwrap().len() < 100);
            let shown = packed.unpack().unwrap().steps[0].settled;
            assert_eq!(shown.map(|it| it.packet), Some(packet));
        }
    }
}
