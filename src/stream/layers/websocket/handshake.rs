//! Follows the upgrade: collects each side's HTTP head, and keeps what the two have said. A *head*
//! is a request or a response up to the empty line that ends its headers.

use std::ops::Range;
use std::rc::Rc;

use super::limits::HEAD;
use super::upgrade::{self, FirstLine, Head};
use crate::model::{Disclosure, Side, Sides, Stamp};
use crate::util::budget::{Budget, Buffer};

pub const SWITCHING_PROTOCOLS: u16 = 101;
/// A client may answer this status with a new request that has its credentials.
pub const UNAUTHORIZED: u16 = 401;

/// The state of one connection's upgrade.
pub struct Handshake {
    /// The side of the stream that is the client, once a head or a frame has shown it.
    pub client: Option<Side>,
    /// The path of the request. It is empty if the request is not in the capture.
    pub path: Rc<str>,
    /// Whether a head has named the subprotocol of a broker's protocol.
    pub names_broker: bool,
    pub progress: Progress,
    due: Sides<Due>,
    memory: Budget,
    disclosure: Disclosure,
}

/// How far the upgrade has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// The capture has joined the connection after its upgrade.
    Missed,
    Requested,
    /// The server has granted the request, or the capture lacks its answer.
    Upgraded,
    Refused {
        status: u16,
        stamp: Stamp,
    },
}

/// What a side's next bytes are.
enum Due {
    /// They are a head, of which these bytes have come.
    Head(Buffer),
    Frames,
    /// They are the body of a refusal.
    Body,
}

/// What a side's bytes have turned out to be.
pub enum Step {
    Frames,
    /// They were all used, and complete nothing.
    Used,
    /// Their front completed this head, which lies at this place in the stream.
    Head(Head, Range<u64>),
    /// They are not the head that was due.
    NoHead,
}

impl Handshake {
    /// `first_bytes` are those by which the layer was recognised.
    pub fn new(first_bytes: Sides<&[u8]>, memory: &Budget, disclosure: Disclosure) -> Self {
        let sender_of = |is_head: fn(&[u8]) -> bool| {
            Side::BOTH
                .into_iter()
                .find(|&side| is_head(first_bytes[side]))
        };
        let requester =
            sender_of(|bytes| upgrade::is_request(bytes) && upgrade::starts_upgrade(bytes));
        let granter =
            sender_of(|bytes| upgrade::is_response(bytes) && upgrade::starts_upgrade(bytes));
        let client = requester.or(granter.map(|server| !server));
        Handshake {
            client,
            path: Rc::default(),
            names_broker: false,
            progress: client.map_or(Progress::Missed, |_| Progress::Requested),
            due: Sides::from_fn(|side| {
                if requester.is_some() || granter == Some(side) {
                    Due::Head(memory.buffer())
                } else {
                    Due::Frames
                }
            }),
            memory: memory.clone(),
            disclosure,
        }
    }

    /// Returns how many of the side's latest bytes belong to a head that is not complete.
    pub fn held(&self, from: Side) -> u64 {
        match &self.due[from] {
            Due::Head(start) => start.len() as u64,
            Due::Frames | Due::Body => 0,
        }
    }

    /// Takes what belongs to the upgrade off the front of `bytes`, which lie at `offset`.
    pub fn read(&mut self, from: Side, stamp: Stamp, bytes: &mut &[u8], offset: u64) -> Step {
        let start = match &mut self.due[from] {
            Due::Frames => return Step::Frames,
            Due::Body => {
                *bytes = &[];
                return Step::Used;
            }
            Due::Head(start) => start,
        };
        let held = start.len();
        let has_room = held < HEAD && start.append(bytes).is_ok();
        // The empty line may have begun in the bytes before these.
        let searched = held.saturating_sub(3);
        let Some(length) = upgrade::head_length(&start[searched..]).map(|end| searched + end)
        else {
            if !has_room {
                self.give_up_head(from);
                return Step::NoHead;
            }
            *bytes = &[];
            return Step::Used;
        };
        let Some(head) = Head::read(&start[..length], self.disclosure) else {
            self.give_up_head(from);
            return Step::NoHead;
        };
        *bytes = &bytes[length - held..];
        self.note(from, stamp, &head);
        let first = offset - held as u64;
        Step::Head(head, first..first + length as u64)
    }

    /// Takes note of a complete head, and of what each side has to send after it.
    fn note(&mut self, from: Side, stamp: Stamp, head: &Head) {
        let next_head = Due::Head(self.memory.buffer());
        self.names_broker |= head.names_broker;
        self.due[from] = Due::Frames;
        match head.line {
            FirstLine::Request { ref path } => {
                self.path = path.as_str().into();
                if let Due::Body = self.due[!from] {
                    self.due[!from] = next_head;
                    self.progress = Progress::Requested;
                }
            }
            FirstLine::Response { status } => match status {
                SWITCHING_PROTOCOLS => self.progress = Progress::Upgraded,
                // An interim response is followed by the real one.
                ..200 => self.due[from] = next_head,
                _ => {
                    self.progress = Progress::Refused { status, stamp };
                    self.due[from] = Due::Body;
                    self.due[!from] = next_head;
                }
            },
        }
    }

    /// Stops waiting for a head from this side, because its bytes are lost or are not HTTP.
    pub fn give_up_head(&mut self, from: Side) {
        if let Progress::Refused { .. } = self.progress {
            self.due[from] = Due::Body;
            return;
        }
        self.due[from] = Due::Frames;
        if self.progress == Progress::Requested && self.client != Some(from) {
            self.progress = Progress::Upgraded;
        }
    }
}
