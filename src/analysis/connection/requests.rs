//! Pairs replies with their requests on one connection.

use std::collections::BTreeMap;

use crate::limits;
use crate::model::{Command, Protocol, Purpose, Request, Scope, Side, Stamp, Turn};

/// The requests that have not been answered.
#[derive(Default)]
pub struct Requests {
    waiting: BTreeMap<RequestKey, Waiting>,
    /// How many requests there have been.
    count: u64,
    /// Whether requests have been forgotten at the limit.
    has_overflowed: bool,
}

/// The key of a waiting request. It sorts the requests that one reply could answer next to each
/// other, the oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RequestKey {
    sender: Side,
    /// The number that the decoder gives both a request and its reply.
    pairing_key: u64,
    /// The place of the request among all on the connection.
    sequence: u64,
}

/// A request that waits for its reply.
pub struct Waiting {
    pub scope: Scope,
    pub channel: Option<u16>,
    pub request: Request,
    pub purpose: Purpose,
}

/// Returns whether the broker should answer such a request at once. A confirm is timed by the
/// ledger, and a request for messages may wait until there are some.
pub fn expects_prompt_reply(purpose: Purpose, protocol: &Protocol) -> bool {
    match purpose {
        Purpose::Connection | Purpose::Control => true,
        Purpose::KeepAlive => protocol.has_pings(),
        Purpose::Publish | Purpose::Deliver | Purpose::Settle | Purpose::Flow => false,
    }
}

impl Requests {
    /// Returns the request that the command answers, or remembers the command if it is a request.
    #[inline(always)]
    pub fn pair(&mut self, from: Side, stamp: Stamp, command: &Command<'_>) -> Option<Request> {
        match command.turn {
            Turn::OneWay => None,
            Turn::Asks(pairing_key) => {
                self.add(from, pairing_key, stamp, command);
                None
            }
            Turn::Answers(pairing_key) => self.take_oldest(!from, pairing_key),
        }
    }

    #[cold]
    fn add(&mut self, sender: Side, pairing_key: u64, stamp: Stamp, command: &Command<'_>) {
        if self.waiting.len() == limits::REQUESTS.max {
            self.forget_all();
            self.has_overflowed = true;
        }
        self.count += 1;
        let key = RequestKey {
            sender,
            pairing_key,
            sequence: self.count,
        };
        let request = Request {
            method: command.method,
            stamp,
        };
        let waiting = Waiting {
            scope: command.scope,
            channel: command.channel,
            request,
            purpose: command.purpose,
        };
        self.waiting.insert(key, waiting);
    }

    #[cold]
    fn take_oldest(&mut self, sender: Side, pairing_key: u64) -> Option<Request> {
        let key_at = |sequence| RequestKey {
            sender,
            pairing_key,
            sequence,
        };
        let candidates = key_at(0)..=key_at(u64::MAX);
        let oldest = self.waiting.extract_if(candidates, |_, _| true).next();
        // An emptied map keeps its node until it is cleared, and that node is a tenth of the memory
        // that an open connection takes.
        if self.waiting.is_empty() {
            self.waiting.clear();
        }
        oldest.map(|(_, waiting)| waiting.request)
    }

    /// Returns whether requests have been forgotten at the limit since the last call.
    pub fn take_overflow(&mut self) -> bool {
        std::mem::take(&mut self.has_overflowed)
    }

    /// Returns an unanswered request of the client with this method, and in this scope if one is
    /// given. Among those with the same pairing key, it is the oldest.
    pub fn find_unanswered(&self, scope: Option<Scope>, method: &str) -> Option<Request> {
        self.unanswered(Side::Client)
            .find(|waiting| {
                waiting.request.method == method && scope.is_none_or(|scope| scope == waiting.scope)
            })
            .map(|waiting| waiting.request)
    }

    /// Returns the requests of this side that have had no reply, or some of them if there are many.
    pub fn unanswered(&self, sender: Side) -> impl Iterator<Item = &Waiting> {
        let searched = self.waiting.iter().take(limits::REQUESTS_SEARCHED);
        searched
            .filter(move |(key, _)| key.sender == sender)
            .map(|(_, waiting)| waiting)
    }

    /// Forgets the requests of a channel that has closed. They will not be answered, and must not
    /// take the replies on the next channel with the same number. If there are too many requests
    /// to search, all are forgotten.
    pub fn forget_scope(&mut self, scope: Scope) {
        if self.waiting.len() <= limits::REQUESTS_SEARCHED {
            self.waiting.retain(|_, waiting| waiting.scope != scope);
        } else {
            self.forget_all();
        }
    }

    pub fn forget_all(&mut self) {
        self.waiting.clear();
    }
}
