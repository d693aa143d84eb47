//! Requests that wait for their replies, which can come in any order and say little by themselves.

use std::collections::BTreeMap;

use super::line::Verb;
use super::record::Place;
use crate::budget::Share;
use crate::limits::{Limit, METAQ_REQUESTS};
use crate::model::{Side, Transaction};

pub struct Request {
    pub verb: Verb,
    pub errand: Errand,
}

pub enum Errand {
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
    pub fn new(Place { topic, partition, group, offset }: Place<'_>) -> Fetch {
        let (topic, group) = (topic.unwrap_or_default(), group.unwrap_or_default());
        Fetch { queue: [topic, b"/", group].concat().into(), topic_length: topic.len(), partition, offset }
    }

    pub fn place(&self) -> Place<'_> {
        let (topic, group) = (&self.queue[..self.topic_length], &self.queue[self.topic_length + 1..]);
        Place { topic: Some(topic), partition: self.partition, group: Some(group), offset: self.offset }
    }
}

impl Request {
    /// About what it takes in memory.
    fn weight(&self) -> usize {
        2 * size_of::<Request>() + if let Errand::Fetch(fetch) = &self.errand { fetch.queue.len() } else { 0 }
    }
}

pub struct Requests {
    /// By opaque and then by arrival, as a simple client uses one opaque for everything.
    waiting: BTreeMap<(i64, u64), Request>,
    arrivals: u64,
    /// Requests up to this arrival may have been answered where the capture has a hole.
    doubtful: u64,
    memory: Share,
}

impl Requests {
    pub fn new(memory: Share) -> Self {
        Requests { waiting: BTreeMap::new(), arrivals: 0, doubtful: 0, memory }
    }

    /// At a limit, one request is forgotten.
    pub fn add(&mut self, opaque: i64, request: Request) -> Result<(), &'static Limit> {
        while let Some(key) = self.oldest(opaque).filter(|&(_, arrival)| arrival <= self.doubtful) {
            self.remove(key);
        }
        self.memory.grow(request.weight())?;
        self.arrivals += 1;
        self.waiting.insert((opaque, self.arrivals), request);
        if self.waiting.len() <= METAQ_REQUESTS.max {
            return Ok(());
        }
        // Opaques count up, so the lowest is the oldest.
        self.waiting.keys().next().copied().and_then(|key| self.remove(key));
        Err(&METAQ_REQUESTS)
    }

    pub fn take(&mut self, opaque: i64) -> Option<Request> {
        self.remove(self.oldest(opaque)?)
    }

    /// With holes both ways, a reply could be to an unseen request that reused a waiting one's opaque.
    pub fn lost(&mut self, from: Side, opaques_repeat: bool) {
        match from {
            Side::Server => self.doubtful = self.arrivals,
            Side::Client if opaques_repeat && self.doubtful > 0 => {
                self.waiting.clear();
                self.memory.shrink(self.memory.size());
            }
            Side::Client => {}
        }
    }

    fn oldest(&self, opaque: i64) -> Option<(i64, u64)> {
        self.waiting.range((opaque, 0)..).next().map(|(key, _)| *key).filter(|key| key.0 == opaque)
    }

    fn remove(&mut self, key: (i64, u64)) -> Option<Request> {
        self.waiting.remove(&key).inspect(|request| self.memory.shrink(request.weight()))
    }
}
