//! Remembers the frames that have asked for a receipt, since a `RECEIPT` has only their id.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::limits::Limit;
use crate::model::{Purpose, Transaction};
use crate::protocol::stomp::limits::{ENTRY_SIZE, RECEIPTS};
use crate::util::budget::Share;

/// What a `RECEIPT` or an `ERROR` needs to know about the frame that it answers.
pub enum Request {
    /// A message, with the tag that we gave it.
    Publish(u64),
    /// A subscription, with its id.
    Subscribe(Box<[u8]>),
    Commit(Transaction),
    /// A frame whose answer has no effect. The answer is shown with this purpose.
    Plain(Purpose),
}

impl Request {
    fn memory_size(&self) -> usize {
        match self {
            Request::Subscribe(id) => ENTRY_SIZE + id.len(),
            _ => ENTRY_SIZE,
        }
    }
}

/// Identifies a request by the hash of its receipt's id, and by the number of its frame. The id
/// alone is not enough, because some clients use one id for all frames.
type RequestId = (u64, u64);

/// The requests of one connection that await a receipt.
pub struct Receipts {
    awaited: BTreeMap<RequestId, Request>,
    /// The request that was added last.
    latest: RequestId,
    /// The receipts for the frames up to this number may have been lost.
    maybe_answered_up_to: u64,
    memory: Share,
}

impl Receipts {
    pub fn new(memory: Share) -> Self {
        Receipts {
            awaited: BTreeMap::new(),
            latest: (0, 0),
            maybe_answered_up_to: 0,
            memory,
        }
    }

    /// Remembers the client's frame with this number. `key` is the hash of its receipt's id. At a
    /// limit, this request and all the others are forgotten.
    pub fn add(&mut self, key: u64, number: u64, request: Request) -> Result<(), &'static Limit> {
        // Drop earlier requests with this id whose receipts may have been lost. Otherwise this
        // request's receipt would be paired with one of them.
        while self
            .take_first((key, 0)..=(key, self.maybe_answered_up_to))
            .is_some()
        {}

        let room = if self.awaited.len() < RECEIPTS.max {
            self.memory.grow(request.memory_size())
        } else {
            Err(&RECEIPTS)
        };
        if room.is_ok() {
            self.latest = (key, number);
            self.awaited.insert(self.latest, request);
        } else {
            self.awaited.clear();
            self.memory.shrink(self.memory.size());
        }
        room
    }

    /// Takes the oldest request with this key.
    pub fn take(&mut self, key: u64) -> Option<Request> {
        self.take_first((key, 0)..=(key, u64::MAX))
    }

    /// Returns the key of the latest request, if that is the frame with this number and still
    /// waits.
    pub fn key_of_latest(&self, number: u64) -> Option<u64> {
        let (key, latest_number) = self.latest;
        (latest_number == number && self.awaited.contains_key(&self.latest)).then_some(key)
    }

    /// Notes that bytes from the broker were lost. They may have answered any request so far.
    pub fn note_loss(&mut self) {
        (_, self.maybe_answered_up_to) = self.latest;
    }

    fn take_first(&mut self, ids: RangeInclusive<RequestId>) -> Option<Request> {
        let (_, request) = self.awaited.extract_if(ids, |_, _| true).next()?;
        self.memory.shrink(request.memory_size());
        Some(request)
    }
}
