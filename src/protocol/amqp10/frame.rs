//! Frame boundaries, and how to find them in the middle of a stream.

use super::composites::Id;
use super::limits::SOUGHT_PERFORMATIVE;
use super::performative::Performative;
use super::types::Constructor;
use crate::model::{FrameType, Masks, Side, WireType, named};
use crate::protocol::{Emitter, Probe, Search, Step};
use crate::util::cursor::{Cursor, Flaw, Problem};

named! {
    FrameKind {
        Amqp = "amqp",
        Sasl = "sasl",
        Heartbeat = "heartbeat",
    }
}

/// The length of a frame's fixed part, and of a protocol header.
pub const HEAD: usize = 8;

/// A body can hold bytes that look like frames, but what follows them soon gives that away.
const CHAIN: usize = 64;

/// What a protocol header starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    Amqp,
    Tls,
    Sasl,
}

impl Layer {
    pub fn of(header: &[u8]) -> Option<Layer> {
        match header.strip_prefix(b"AMQP")? {
            [0, 1, 0, 0, ..] => Some(Layer::Amqp),
            [2, 1, 0, 0, ..] => Some(Layer::Tls),
            [3, 1, 0, 0, ..] => Some(Layer::Sasl),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Head {
    pub frame_type: FrameKind,
    pub channel: u16,
    /// Of the whole frame.
    pub length: usize,
    /// Where the body starts.
    pub body: usize,
}

impl Head {
    pub fn read(bytes: &[u8]) -> Result<Head, Step> {
        let &[s0, s1, s2, s3, offset, kind, c0, c1] =
            bytes.first_chunk().ok_or(Step::AtLeast(HEAD))?;
        let (length, body) = (
            u32::from_be_bytes([s0, s1, s2, s3]) as usize,
            usize::from(offset) * 4,
        );
        let broken = |expected, at| Err(Step::Broken(Flaw::expected(expected, at)));
        let frame_type = match kind {
            2.. => return broken("a frame type of 0 or 1", 5),
            _ if length < HEAD => return broken("a frame size of 8 or more", 0),
            _ if !(HEAD..=length).contains(&body) => {
                return broken("a data offset within the frame", 4);
            }
            0 if body == length => FrameKind::Heartbeat,
            0 => FrameKind::Amqp,
            1 => FrameKind::Sasl,
        };
        Ok(Head {
            frame_type,
            channel: u16::from_be_bytes([c0, c1]),
            length,
            body,
        })
    }

    /// As much of the body as `bytes` hold. Its positions count from the start of the frame.
    pub fn body_in<'a>(&self, bytes: &'a [u8]) -> Cursor<'a> {
        let mut cursor = Cursor::new(&bytes[..bytes.len().min(self.length)]);
        cursor.take(self.body.min(bytes.len())).ok();
        cursor
    }

    /// Reports and clears a whole frame.
    pub fn emit(&self, frame: &[u8], out: &mut Emitter<'_>, hide: impl FnOnce(&mut Masks<'_>)) {
        let channel = (self.frame_type != FrameKind::Sasl).then_some(self.channel);
        out.frame(
            FrameType(self.frame_type.name()),
            channel,
            self.length - self.body,
            frame,
            hide,
        );
    }

    /// Which performative a frame holds, even one that is flawed or cut off.
    pub fn id(&self, bytes: &[u8]) -> Option<Id> {
        Constructor::read(&mut self.body_in(bytes), 0)
            .ok()?
            .outline()
            .id()
    }

    /// Where the performative says that it ends, if that agrees with the frame's size.
    pub fn performative_end(&self, bytes: &[u8]) -> Result<usize, Probe> {
        /// Enough for the longest symbolic descriptor and a size.
        const LOOK: usize = 40;
        let mut body = self.body_in(bytes);
        let cut_off = bytes.len() < self.length.min(self.body + LOOK);
        let verdict = |flaw: Flaw| match flaw.problem {
            Problem::Short(_) if cut_off => Probe::More,
            _ => Probe::No,
        };
        let constructor = Constructor::read(&mut body, 0).map_err(verdict)?;
        let end = constructor.size(&mut body).map_err(verdict)? + body.position();
        let fits = match constructor.outline().id() {
            Some(Id::Transfer) => end <= self.length,
            id => end == self.length && id.is_some_and(|id| id <= Id::SaslOutcome),
        };
        (fits && constructor.outline().is(WireType::List))
            .then_some(end)
            .ok_or(Probe::No)
    }
}

/// Both sides open with the same header, so only the frames after it can tell them apart.
pub fn greets(bytes: &[u8]) -> Probe {
    match Layer::of(bytes) {
        Some(_) => Probe::Yes(if let Probe::Yes(role) = chain(bytes) {
            role
        } else {
            None
        }),
        None if may_start_header(bytes) => Probe::More,
        None => Probe::No,
    }
}

fn may_start_header(bytes: &[u8]) -> bool {
    bytes.len() < HEAD && bytes.iter().zip(b"AMQP").all(|(a, b)| a == b)
}

/// Looks for the data offset of 2 that nearly every frame has as its fifth byte.
pub fn finds(bytes: &[u8]) -> Search {
    Search::among(
        bytes,
        memchr::memchr_iter(2, bytes).filter_map(|at| at.checked_sub(4)),
        4,
        chain,
    )
}

/// Accepts a sound performative, or whole heartbeats, followed by nothing but frames.
fn chain(mut bytes: &[u8]) -> Probe {
    let (mut sender, mut proven) = (None, false);
    for _ in 0..CHAIN {
        if bytes.is_empty() {
            break;
        }
        if Layer::of(bytes).is_some() {
            bytes = &bytes[HEAD..];
            continue;
        }
        let cut_off = if proven {
            Probe::Yes(sender)
        } else {
            Probe::More
        };
        let head = match Head::read(bytes) {
            Ok(head) => head,
            Err(Step::AtLeast(_)) => return cut_off,
            Err(_) => return Probe::No,
        };
        if head.frame_type != FrameKind::Heartbeat || head.length > HEAD || head.channel > 0 {
            match head.performative_end(bytes) {
                Ok(end) if end > SOUGHT_PERFORMATIVE => return Probe::No,
                Ok(end) if end <= bytes.len() => {}
                Ok(_) | Err(Probe::More) => return cut_off,
                Err(_) => return Probe::No,
            }
            match Performative::read(head, bytes) {
                Ok(it) if it.minor_flaw.is_none() || proven => {
                    (sender, proven) = (sender.or(role(&it)), true)
                }
                _ => return Probe::No,
            }
        }
        bytes = bytes.get(head.length..).unwrap_or_default();
    }
    Probe::Yes(sender)
}

/// The protocol is symmetric but for SASL, and for the habit that clients begin the sessions.
fn role(performative: &Performative<'_>) -> Option<Side> {
    match performative.id {
        Id::SaslInit | Id::SaslResponse => Some(Side::Client),
        Id::SaslMechanisms | Id::SaslChallenge | Id::SaslOutcome => Some(Side::Server),
        Id::Begin if performative.fields[0].is_null() => Some(Side::Client),
        Id::Begin => Some(Side::Server),
        _ => None,
    }
}
