//! The requests that wait for a reply. Replies can come in any order, and say little by themselves:
//! a `value` does not even name its topic.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;

use super::line::Verb;
use super::record::Location;
use crate::limits::{Limit, REQUESTS};
use crate::model::Transaction;
use crate::util::budget::Share;

/// A request that the broker has not answered yet.
pub struct Request {
    pub verb: Verb,
    pub kind: RequestKind,
}

/// What a reply needs to know about its request.
pub enum RequestKind {
    /// A put or a sync, with the tag that we gave its message.
    Put(u64),
    Fetch(Fetch),
    Commit(Transaction),
    RollBack(Transaction),
    Other,
}

/// What a `get` asked for.
pub struct Fetch {
    /// The text `topic/group`. Each group reads all of a topic, as if it had a queue of its own.
    pub queue: Box<[u8]>,
    /// The length of the topic within `queue`.
    topic_length: usize,
    partition: Option<i64>,
    offset: Option<i64>,
}

impl Fetch {
    pub fn new(location: Location<'_>) -> Fetch {
        let topic = location.topic.unwrap_or_default();
        let group = location.group.unwrap_or_default();
        Fetch {
            queue: [topic, b"/", group].concat().into(),
            topic_length: topic.len(),
            partition: location.partition,
            offset: location.offset,
        }
    }

    /// Returns the location of the first record that was asked for.
    pub fn location(&self) -> Location<'_> {
        Location {
            topic: Some(&self.queue[..self.topic_length]),
            partition: self.partition,
            group: Some(&self.queue[self.topic_length + 1..]),
            offset: self.offset,
        }
    }
}

impl Request {
    /// Returns what the request asked for, if it is a `get`.
    pub fn fetch(&self) -> Option<&Fetch> {
        match &self.kind {
            RequestKind::Fetch(fetch) => Some(fetch),
            _ => None,
        }
    }

    /// Returns roughly how much memory the request takes while it is pending.
    fn memory_size(&self) -> usize {
        2 * size_of::<Request>() + self.fetch().map_or(0, |fetch| fetch.queue.len())
    }
}

/// Identifies a pending request. The *opaque*, which is the number that a reply repeats, is not
/// enough, since a simple client uses the same one for all its requests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RequestKey {
    opaque: i64,
    /// The request's number on the connection, counted from 1.
    sequence: u64,
}

/// The unanswered requests of one connection, and the offsets that it has been sent so far.
pub struct PendingRequests {
    requests: BTreeMap<RequestKey, Request>,
    /// The sequence number of the latest request.
    last_sequence: u64,
    /// The requests up to this sequence number may have been answered in a hole of the capture.
    maybe_answered_up_to: u64,
    /// The latest unbroken range of offsets that a group has been sent from a partition. The key is
    /// a hash of the topic, the group and the partition.
    delivered: HashMap<u64, Range<i64>>,
    memory: Share,
}

impl PendingRequests {
    pub fn new(memory: Share) -> Self {
        PendingRequests {
            requests: BTreeMap::new(),
            last_sequence: 0,
            maybe_answered_up_to: 0,
            delivered: HashMap::default(),
            memory,
        }
    }

    /// Remembers a request. An error names a limit, for which this or an older one was dropped.
    pub fn add(&mut self, opaque: i64, request: Request) -> Result<(), &'static Limit> {
        // If the client uses an opaque again after a hole, we assume that the earlier reply was in
        // the hole.
        while let Some(key) = self.oldest_with(opaque)
            && key.sequence <= self.maybe_answered_up_to
        {
            self.remove(key);
        }

        self.memory.grow(request.memory_size())?;
        self.last_sequence += 1;
        let sequence = self.last_sequence;
        self.requests
            .insert(RequestKey { opaque, sequence }, request);
        if self.requests.len() <= REQUESTS.max {
            return Ok(());
        }
        // Opaques count up, so the lowest is the oldest.
        if let Some((_, oldest)) = self.requests.pop_first() {
            self.memory.shrink(oldest.memory_size());
        }
        Err(&REQUESTS)
    }

    /// Removes and returns the request that a reply with this opaque answers.
    pub fn take(&mut self, opaque: i64) -> Option<Request> {
        self.remove(self.oldest_with(opaque)?)
    }

    /// Returns the offsets that the fetching group has been sent from that partition on this
    /// connection, for the caller to extend. If the fetch starts neither within them nor directly
    /// behind them, they start afresh at its offset.
    pub fn delivered_offsets(
        &mut self,
        fetch: &Fetch,
    ) -> Result<Option<&mut Range<i64>>, &'static Limit> {
        let Some(offset) = fetch.offset else {
            return Ok(None);
        };
        let key = self
            .delivered
            .hasher()
            .hash_one((&fetch.queue, fetch.partition));
        if !self.delivered.contains_key(&key) {
            self.memory.grow(2 * size_of::<(u64, Range<i64>)>())?;
        }
        let offsets = self.delivered.entry(key).or_insert(offset..offset);
        if !(offsets.start..=offsets.end).contains(&offset) {
            *offsets = offset..offset;
        }
        Ok(Some(offsets))
    }

    /// Notes that bytes from the broker were lost. They may have answered any request so far.
    pub fn note_lost_replies(&mut self) {
        self.maybe_answered_up_to = self.last_sequence;
    }

    /// Notes that bytes were lost from a client that may use an opaque twice.
    ///
    /// If replies were lost as well, all the pending requests are forgotten. One of them may have
    /// been answered unseen, and the next reply may be to an unseen request with the same opaque.
    pub fn note_lost_requests(&mut self) {
        if self.maybe_answered_up_to > 0 {
            let forgotten = std::mem::take(&mut self.requests);
            self.memory
                .shrink(forgotten.values().map(Request::memory_size).sum());
        }
    }

    fn oldest_with(&self, opaque: i64) -> Option<RequestKey> {
        let lowest = RequestKey {
            opaque,
            sequence: 0,
        };
        let (&key, _) = self.requests.range(lowest..).next()?;
        (key.opaque == opaque).then_some(key)
    }

    fn remove(&mut self, key: RequestKey) -> Option<Request> {
        let request = self.requests.remove(&key)?;
        self.memory.shrink(request.memory_size());
        Some(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::budget::Budget;

    #[test]
    fn offsets_that_find_no_room_name_the_limit() {
        const FULL: Limit = Limit {
            max: 0,
            what: "bytes",
        };
        let fetch = Fetch::new(Location {
            offset: Some(0),
            ..Location::default()
        });
        let mut pending = PendingRequests::new(Budget::new(&FULL).share());
        assert_eq!(pending.delivered_offsets(&fetch), Err(&FULL));
    }
}
