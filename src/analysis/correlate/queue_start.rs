//! Where a new consumer starts among *twins*, which are published messages that look the same.
//!
//! The bytes of a delivery cannot tell which twin it is. If the subscription does not tell
//! either, the delivery is matched with none: the oldest would give it too long a latency, and the
//! latest too short a one.

use foldhash::HashSet;

use super::identity::{Identity, QueueKey};
use crate::limits;
use crate::model::Time;

/// What is known of the first message that a consumer is sent.
#[derive(Clone, Copy)]
pub enum QueueStart {
    /// The message is the oldest that its queue has not delivered.
    Oldest,
    /// The consumer's queue was empty at this time.
    EmptyAt(Time),
    /// The consumer may or may not be sent what was published before this time.
    UnknownBefore(Time),
}

/// The queues for which it is unknown which twin they deliver next, each with the [`Identity`] that
/// those twins share. That stays unknown, because each later delivery is only known to follow the
/// one before it.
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
