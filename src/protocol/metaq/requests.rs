//! Requests that wait for their replies, which can come in any order and say little by themselves.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;

use super::line::Verb;
use super::record::Place;
use crate::limits::{Limit, REQUESTS};
use crate::model::{Side, Transaction};
use crate::util::budget::Share;

pub struct Request {
    pub verb: Verb,
    pub kind: RequestKind,
}

pub enum RequestKind {
    /// With the tag under which its message waits for the result.
    Store(u64),
    Fetch(Fetch),
    Commit(Transaction),
    RollBack(Transaction),
    Other,
}

pub struct Fetch {
    /// `topic/group`. Each group reads all of a topic, as if it had a queue of its own.
    pub queue: Box<[u8]>,
    topic_length: usize,
    partition: Option<i64>,
    offset: Option<i64>,
}

impl Fetch {
    pub fn new(
        Place {
            topic,
            partition,
            group,
            offset,
        }: Place<'_>,
    ) -> Fetch {
        let (topic, group) = (topic.unwrap_or_default(), group.unwrap_or_default());
        Fetch {
            queue: [topic, b"/", group].concat().into(),
            topic_length: topic.len(),
            partition,
            offset,
        }
    }

    pub fn place(&self) -> Place<'_> {
        let (topic, group) = (
            &self.queue[..self.topic_length],
            &self.queue[self.topic_length + 1..],
        );
        Place {
            topic: Some(topic),
            partition: self.partition,
            group: Some(group),
            offset: self.offset,
        }
    }
}

impl Request {
    /// About what it takes in memory.
    fn weight(&self) -> usize {
        2 * size_of::<Request>()
            + if let RequestKind::Fetch(fetch) = &self.kind {
                fetch.queue.len()
            } else {
                0
            }
    }
}

pub struct Requests {
    /// By opaque and then by arrival, as a simple client uses one opaque for everything.
    waiting: BTreeMap<(i64, u64), Request>,
    arrivals: u64,
    /// Requests up to this arrival may have been answered where the capture has a hole.
    doubtful: u64,
    /// The latest run of offsets that has been fetched, by a hash of the group and partition.
    fetched: HashMap<u64, Range<i64>>,
    memory: Share,
}

impl Requests {
    pub fn new(memory: Share) -> Self {
        Requests {
            waiting: BTreeMap::new(),
            arrivals: 0,
            doubtful: 0,
            fetched: HashMap::default(),
            memory,
        }
    }

    /// At a limit, one request is forgotten.
    pub fn add(&mut self, opaque: i64, request: Request) -> Result<(), &'static Limit> {
        while let Some(key) = self
            .oldest(opaque)
            .filter(|&(_, arrival)| arrival <= self.doubtful)
        {
            self.remove(key);
        }
        self.memory.grow(request.weight())?;
        self.arrivals += 1;
        self.waiting.insert((opaque, self.arrivals), request);
        if self.waiting.len() <= REQUESTS.max {
            return Ok(());
        }
        // Opaques count up, so the lowest is the oldest.
        self.waiting
            .keys()
            .next()
            .copied()
            .and_then(|key| self.remove(key));
        Err(&REQUESTS)
    }

    pub fn take(&mut self, opaque: i64) -> Option<Request> {
        self.remove(self.oldest(opaque)?)
    }

    /// The offsets that this group has had on this connection, if the fetch starts within or just behind them.
    pub fn fetched(&mut self, fetch: &Fetch) -> Result<Option<&mut Range<i64>>, &'static Limit> {
        let Some(offset) = fetch.offset else {
            return Ok(None);
        };
        let key = self
            .fetched
            .hasher()
            .hash_one((&fetch.queue, fetch.partition));
        if !self.fetched.contains_key(&key) {
            self.memory.grow(2 * size_of::<(u64, Range<i64>)>())?;
        }
        let run = self.fetched.entry(key).or_insert(offset..offset);
        if !(run.start..=run.end).contains(&offset) {
            *run = offset..offset;
        }
        Ok(Some(run))
    }

    /// With holes both ways, a reply could be to an unseen request that reused a waiting one's opaque.
    pub fn lost(&mut self, from: Side, opaques_repeat: bool) {
        match from {
            Side::Server => self.doubtful = self.arrivals,
            Side::Client if opaques_repeat && self.doubtful > 0 => {
                self.memory.shrink(
                    std::mem::take(&mut self.waiting)
                        .values()
                        .map(Request::weight)
                        .sum(),
                );
            }
            Side::Client => {}
        }
    }

    fn oldest(&self, opaque: i64) -> Option<(i64, u64)> {
        self.waiting
            .range((opaque, 0)..)
            .next()
            .map(|(key, _)| *key)
            .filter(|key| key.0 == opaque)
    }

    fn remove(&mut self, key: (i64, u64)) -> Option<Request> {
        self.waiting
            .remove(&key)
            .inspect(|request| self.memory.shrink(request.weight()))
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
        let fetch = Fetch::new(Place {
            offset: Some(0),
            ..Place::default()
        });
        assert_eq!(
            Requests::new(Budget::new(&FULL).share()).fetched(&fetch),
            Err(&FULL)
        );
    }
}
