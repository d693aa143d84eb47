//! A channel's unanswered requests. They are kept because a reply often means nothing by itself.

use std::collections::VecDeque;

use super::limits::CHANNEL_REQUESTS;
use super::methods::MethodId;
use crate::limits::Limit;
use crate::util::budget::{Budget, Buffer};

/// The requests of one channel that wait for the broker's reply.
pub struct Requests {
    /// The oldest request comes first.
    waiting: VecDeque<Request>,
    /// How many older requests were dropped at the limit, and are still to be answered.
    dropped: usize,
    budget: Budget,
}

struct Request {
    method: MethodId,
    /// A copy of the frame's payload, or the limit that left no room for one.
    payload: Result<Buffer, &'static Limit>,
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
        self.waiting = VecDeque::new();
        self.dropped = 0;
    }

    /// Keeps a request until its reply. At the limit, the oldest request is dropped.
    pub fn add(&mut self, method: MethodId, payload: &[u8]) {
        if self.waiting.len() == CHANNEL_REQUESTS.max {
            self.waiting.pop_front();
            self.dropped += 1;
        }
        let mut copy = self.budget.buffer();
        let payload = copy.append(payload).map(|()| copy);
        self.waiting.push_back(Request { method, payload });
    }

    /// Removes the oldest request with this method and returns its payload. The requests before it
    /// are removed too, because the broker answers in order. Returns an error if a limit kept the
    /// request from being stored.
    pub fn take(&mut self, method: MethodId) -> Result<Option<Buffer>, &'static Limit> {
        if self.dropped > 0 {
            self.dropped -= 1;
            return Err(&CHANNEL_REQUESTS);
        }
        let has_method = |request: &Request| request.method == method;
        let Some(position) = self.waiting.iter().position(has_method) else {
            return Ok(None);
        };
        let request = self.waiting.drain(..=position).next_back();
        // Most channels make requests only while they are set up, so the memory is given back.
        if self.waiting.is_empty() {
            self.waiting = VecDeque::new();
        }
        request.map(|request| request.payload).transpose()
    }

    /// The payload of the request that the broker must answer next.
    pub fn oldest(&self) -> Option<&[u8]> {
        self.waiting.front()?.payload.as_deref().ok()
    }
}
