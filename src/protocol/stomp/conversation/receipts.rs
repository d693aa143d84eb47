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
    /// The answer changes nothing, and has this purpose.
    Plain(Purpose),
}

impl Request {
    fn size(&self) -> usize {
        match self {
            Request::Subscribe(id) => ENTRY_SIZE + id.len(),
            _ => ENTRY_SIZE,
        }
    }
}

/// A hash of a receipt's id, and the number of its frame. Some clients use one id for all frames.
type Place = (u64, u64);

pub struct Receipts {
    awaited: BTreeMap<Place, Request>,
    latest: Place,
    /// The receipts for the frames up to this number may have been lost.
    doubtful_up_to: u64,
    memory: Share,
}

impl Receipts {
    pub fn new(memory: Share) -> Self {
        Receipts {
            awaited: BTreeMap::new(),
            latest: (0, 0),
            doubtful_up_to: 0,
            memory,
        }
    }

    /// Remembers the client's frame with this number. At a limit, it and all others are forgotten.
    pub fn add(&mut self, key: u64, number: u64, request: Request) -> Result<(), &'static Limit> {
        // A request whose receipt was lost would take this one's.
        while self
            .take_first((key, 0)..=(key, self.doubtful_up_to))
            .is_some()
        {}

        let room = if self.awaited.len() < RECEIPTS.max {
            self.memory.grow(request.size())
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

    /// Returns the key of the latest request, if that is the frame with this number and still waits.
    pub fn key_of_latest(&self, number: u64) -> Option<u64> {
        let (key, latest_number) = self.latest;
        (latest_number == number && self.awaited.contains_key(&self.latest)).then_some(key)
    }

    pub fn note_loss(&mut self) {
        (_, self.doubtful_up_to) = self.latest;
    }

    fn take_first(&mut self, places: RangeInclusive<Place>) -> Option<Request> {
        let (_, request) = self.awaited.extract_if(places, |_, _| true).next()?;
        self.memory.shrink(request.size());
        Some(request)
    }
}
