//! Where a consumer starts among equal messages that were published before it came.
//!
//! The bytes of a delivery cannot tell which of them it is. If the subscription does not tell
//! either, the delivery is matched with none: the oldest would give it too long a latency, and the
//! latest too short a one.

use foldhash::HashSet;

use super::identity::{Identity, QueueKey};
use crate::limits;
use crate::model::Time;

/// What is known of the first message that a consumer is sent.
#[derive(Clone, Copy)]
pub enum QueueStart {
    /// It is the oldest that its queue has not delivered.
    Oldest,
    /// Its queue was empty at this time.
    EmptyAt(Time),
    /// It may or may not be sent what was published before this time.
    UnknownBefore(Time),
}

/// The queues whose places among the twins of an identity are unknown. They stay so, because each
/// later delivery is only known to follow the one before it.
#[derive(Default)]
pub struct UnknownPlaces(HashSet<(Identity, QueueKey)>);

impl UnknownPlaces {
    pub fn add(&mut self, identity: Identity, queue: QueueKey) {
        if self.0.len() < limits::PUBLISHES_KEPT {
            self.0.insert((identity, queue));
        }
    }

    pub fn contains(&self, identity: Identity, queue: QueueKey) -> bool {
        self.0.contains(&(identity, queue))
    }
}
