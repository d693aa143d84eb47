//! Follows the publishes that have had no delivery yet.

use std::collections::VecDeque;

use crate::limits;
use crate::model::{MessageId, Time};

#[derive(Default)]
pub struct Undelivered {
    /// The oldest comes first, so the ids rise. The first is never one that has been delivered.
    publishes: VecDeque<Publish>,
    /// How many have had no delivery. Those that were dropped at the limit stay counted.
    count: u64,
    /// The time of the first publish that was dropped at the limit.
    first_dropped: Option<Time>,
}

struct Publish {
    id: MessageId,
    /// When it was published, or `None` once it has been delivered.
    waiting_since: Option<Time>,
}

impl Undelivered {
    pub fn add(&mut self, id: MessageId, time: Time) {
        if self.publishes.len() == limits::UNDELIVERED {
            self.first_dropped = self.oldest();
            self.publishes.pop_front();
            self.drop_delivered_from_front();
        }
        self.publishes.push_back(Publish {
            id,
            waiting_since: Some(time),
        });
        self.count += 1;
    }

    /// Ends the wait of a publish. It does nothing if that publish is not waiting.
    pub fn remove(&mut self, id: MessageId) {
        let found = self
            .publishes
            .binary_search_by_key(&id, |publish| publish.id);
        if let Ok(index) = found
            && self.publishes[index].waiting_since.take().is_some()
        {
            self.count -= 1;
            self.drop_delivered_from_front();
        }
    }

    fn drop_delivered_from_front(&mut self) {
        let is_delivered = |publish: &Publish| publish.waiting_since.is_none();
        while self.publishes.front().is_some_and(is_delivered) {
            self.publishes.pop_front();
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Returns when the oldest was published, or `None` if none is waiting.
    pub fn oldest(&self) -> Option<Time> {
        self.first_dropped
            .or_else(|| self.publishes.front()?.waiting_since)
    }
}
