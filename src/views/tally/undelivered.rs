//! The publishes that have had no delivery yet.

use std::collections::VecDeque;

use crate::limits;
use crate::model::{MessageId, Time};

#[derive(Default)]
pub struct Undelivered {
    /// The oldest first. One that has been delivered has no time, and is never the first.
    publishes: VecDeque<(MessageId, Option<Time>)>,
    count: u64,
    /// The time of the first that was dropped at the limit. Those stay counted.
    first_dropped: Option<Time>,
}

impl Undelivered {
    pub fn add(&mut self, id: MessageId, time: Time) {
        if self.publishes.len() == limits::UNDELIVERED {
            let oldest = self.publishes.pop_front().and_then(|(_, time)| time);
            self.first_dropped = self.first_dropped.or(oldest);
            self.tidy();
        }
        self.publishes.push_back((id, Some(time)));
        self.count += 1;
    }

    pub fn remove(&mut self, id: MessageId) {
        if let Ok(index) = self.publishes.binary_search_by_key(&id, |(id, _)| *id) {
            self.count -= u64::from(self.publishes[index].1.take().is_some());
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        while self
            .publishes
            .pop_front_if(|(_, time)| time.is_none())
            .is_some()
        {}
    }

    /// How many there are, and when the oldest was published.
    pub fn summary(&self) -> Option<(u64, Time)> {
        Some((
            self.count,
            self.first_dropped.or_else(|| self.publishes.front()?.1)?,
        ))
    }
}
