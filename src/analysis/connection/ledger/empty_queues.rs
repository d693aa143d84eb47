//! Remembers when the broker told a client that a queue was empty.
//!
//! A consumer of that queue is sent nothing that was published earlier. That matters for a new
//! queue on an exchange to which equal messages have been published before.

use foldhash::HashMap;

use crate::analysis::correlate::identity::QueueKey;
use crate::analysis::findings::thresholds::IN_FLIGHT;
use crate::model::{Change, Entity, Time};

/// A client consumes from a queue soon after it has declared it, so only the latest are needed.
const QUEUES_KEPT: usize = 256;

/// The time at which each queue was last known to be empty.
#[derive(Default)]
pub struct EmptyQueues {
    times: HashMap<QueueKey, Time>,
}

impl EmptyQueues {
    pub fn note_change(&mut self, change: &Change<'_>, now: Time) {
        match *change {
            Change::Queue {
                name,
                ready: Some(0),
                ..
            } => {
                if self.times.len() == QUEUES_KEPT {
                    self.times.clear();
                }
                self.times.insert(QueueKey::of_queue(name), now);
            }
            // A new queue stays empty until it is bound.
            Change::Bound(binding) => {
                if let (Entity::Queue, name) = binding.destination
                    && let Some(time) = self.times.get_mut(&QueueKey::of_queue(name))
                    && now.since(*time) < IN_FLIGHT
                {
                    *time = now;
                }
            }
            _ => {}
        }
    }

    pub fn empty_at(&self, queue: &[u8]) -> Option<Time> {
        self.times.get(&QueueKey::of_queue(queue)).copied()
    }
}
