//! A channel's unanswered requests. A reply often means nothing without its request.

use std::collections::VecDeque;

use super::limits::CHANNEL_REQUESTS;
use super::methods::Id;
use crate::limits::Limit;
use crate::util::budget::{Budget, Buffer};

pub struct Requests {
    /// With their payloads, the oldest first. A payload for which there was no room is the limit that it met.
    waiting: VecDeque<(Id, Result<Buffer, &'static Limit>)>,
    /// How many older ones were dropped at the limit.
    dropped: usize,
    budget: Budget,
}

impl Requests {
    pub fn new(budget: &Budget) -> Self {
        Requests {
            waiting: VecDeque::new(),
            dropped: 0,
            budget: budget.clone(),
        }
    }

    pub fn clear(&mut self) {
        (self.waiting, self.dropped) = Default::default();
    }

    pub fn add(&mut self, id: Id, payload: &[u8]) {
        if self.waiting.len() == CHANNEL_REQUESTS.max {
            self.waiting.pop_front();
            self.dropped += 1;
        }
        let mut kept = self.budget.buffer();
        self.waiting
            .push_back((id, kept.append(payload).map(|()| kept)));
    }

    /// The payload of the oldest request of this kind. Those before it will not be answered any more.
    pub fn take(&mut self, id: Id) -> Result<Option<Buffer>, &'static Limit> {
        if self.dropped > 0 {
            self.dropped -= 1;
            return Err(&CHANNEL_REQUESTS);
        }
        let position = self.waiting.iter().position(|(waiting, _)| *waiting == id);
        let request = position.and_then(|position| self.waiting.drain(..=position).next_back());
        request.map(|(_, payload)| payload).transpose()
    }

    /// The payload of the request that the broker must answer next.
    pub fn oldest(&self) -> Option<&[u8]> {
        self.waiting.front()?.1.as_deref().ok()
    }
}
