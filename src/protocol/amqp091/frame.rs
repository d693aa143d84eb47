//! Frame boundaries, and how to find them in the middle of a stream.

use super::args::Call;
use super::header::BASIC_CLASS;
use super::limits::SOUGHT_METHOD;
use super::methods::{Id, Version};
use crate::limits;
use crate::model::{FrameType, Masks, Side, named};
use crate::protocol::{Emitter, Probe, Search};
use crate::util::cursor::{Cursor, Flaw};

named! {
    FrameKind {
        Method = "method",
        Header = "header",
        Body = "body",
        Heartbeat = "heartbeat",
    }
}

pub const HEAD: usize = 7;
pub const END: u8 = 0xce;
pub const GREETING: usize = 8;
pub const NO_FRAME: Flaw = Flaw::expected("a frame type of 1, 2, 3 or 8", 0);

/// A body can hold bytes that look like frames, but what follows them soon gives that away.
const CHAIN: usize = 64;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub head: Head,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Head {
    pub frame_type: FrameKind,
    pub channel: u16,
    /// Of the payload.
    pub size: usize,
}

fn frame_type(code: u8) -> Option<FrameKind> {
    match code {
        1 => Some(FrameKind::Method),
        2 => Some(FrameKind::Header),
        3 => Some(FrameKind::Body),
        8 => Some(FrameKind::Heartbeat),
        _ => None,
    }
}

impl Head {
    pub fn read(bytes: &[u8]) -> Option<Head> {
        let &[code, c0, c1, s0, s1, s2, s3] = bytes.first_chunk()?;
        Some(Head {
            frame_type: frame_type(code)?,
            channel: u16::from_be_bytes([c0, c1]),
            size: u32::from_be_bytes([s0, s1, s2, s3]) as usize,
        })
    }

    /// Returns whether bytes that hold no whole head could be the start of one.
    pub fn may_start(bytes: &[u8]) -> bool {
        bytes.first().is_none_or(|&code| frame_type(code).is_some())
    }

    pub fn length(&self) -> usize {
        HEAD + self.size + 1
    }

    /// Returns whether a frame with this head, whose payload starts with `start`, could come from a sound peer.
    pub fn is_plausible(&self, start: &[u8]) -> bool {
        let mut start = Cursor::new(start);
        let ids = start.u16().and_then(|class| Ok((class, start.u16()?))).ok();
        match self.frame_type {
            FrameKind::Method => {
                let known = |(class, number)| {
                    (class == 10) == (self.channel == 0)
                        && Version::V091.method(class, number).is_some()
                };
                (4..SOUGHT_METHOD).contains(&self.size) && ids.is_none_or(known)
            }
            FrameKind::Header => {
                self.channel > 0
                    && (14..limits::FRAME.max).contains(&self.size)
                    && ids.is_none_or(|ids| ids == (BASIC_CLASS, 0))
            }
            FrameKind::Body => self.channel > 0 && self.size < limits::FRAME.max,
            _ => self.channel == 0 && self.size == 0,
        }
    }
}

impl<'a> Frame<'a> {
    /// The frame that starts `bytes` and what follows it, if it is whole, sound and as described.
    pub fn split(
        bytes: &'a [u8],
        frame_type: FrameKind,
        channel: u16,
        longest: usize,
    ) -> Option<(Self, &'a [u8])> {
        let head = Head::read(bytes)
            .filter(|head| head.frame_type == frame_type && head.channel == channel)?;
        let (bytes, rest) = bytes.split_at_checked(head.length())?;
        (bytes.len() <= longest && bytes.ends_with(&[END])).then_some((Frame { head, bytes }, rest))
    }

    pub fn payload(&self) -> Cursor<'a> {
        payload_of(self.bytes)
    }

    pub fn emit(&self, out: &mut Emitter<'_>, hide: impl FnOnce(&mut Masks<'_>)) {
        out.frame(
            FrameType(self.head.frame_type.name()),
            Some(self.head.channel),
            self.head.size,
            self.bytes,
            hide,
        );
    }
}

/// Its positions count from the start of the frame.
pub fn payload_of(frame: &[u8]) -> Cursor<'_> {
    Cursor::new(frame).over(&frame[HEAD..frame.len() - 1])
}

pub fn version_of(greeting: &[u8]) -> Option<Version> {
    match greeting.strip_prefix(b"AMQP")? {
        [0, 0, 9, 1, ..] => Some(Version::V091),
        [1, 1, 0, 9, ..] => Some(Version::V09),
        [1, 1, 8, 0, ..] | [1, 1, 9, 1, ..] => Some(Version::V08),
        _ => None,
    }
}

/// A client opens with a protocol header, and a broker with connection.start.
pub fn greets(bytes: &[u8]) -> Probe {
    match bytes {
        _ if version_of(bytes).is_some() => Probe::Yes(Some(Side::Client)),
        _ if bytes.len() < GREETING && bytes.iter().zip(b"AMQP").all(|(a, b)| a == b) => {
            Probe::More
        }
        [1, 0, 0, 0, _, _, _, 0, 10, 0, 10, 0 | 8, 0 | 9, ..] => Probe::Yes(Some(Side::Server)),
        _ if bytes.len() < 13
            && bytes.iter().zip([1, 0, 0, 0]).all(|(&a, b)| a == b)
            && bytes.get(8).is_none_or(|&it| it == 10) =>
        {
            Probe::More
        }
        _ => Probe::No,
    }
}

/// Content frames are of no use without their method, so only methods and heartbeats are looked for.
pub fn finds(bytes: &[u8]) -> Search {
    Search::among(bytes, memchr::memchr2_iter(1, 8, bytes), 0, chain)
}

/// Accepts a whole frame that is followed by nothing but frames.
fn chain(mut bytes: &[u8]) -> Probe {
    let mut sender = None;
    for links in 0..CHAIN {
        let cut_off = if links == 0 {
            Probe::More
        } else {
            Probe::Yes(sender)
        };
        let head = match Head::read(bytes) {
            Some(head) if head.is_plausible(&bytes[HEAD..]) => head,
            None if Head::may_start(bytes) => return cut_off,
            _ => return Probe::No,
        };
        let Some((frame, rest)) = bytes.split_at_checked(head.length()) else {
            return cut_off;
        };
        if !frame.ends_with(&[END]) {
            return Probe::No;
        }
        if head.frame_type == FrameKind::Method {
            match Call::read(Frame { head, bytes: frame }.payload(), None) {
                // As 0-8's close-ok, the bytes of connection.unblocked come from either side.
                Ok(call) if call.method.id == Id::Unblocked => {}
                Ok(call) if call.minor_flaw.is_none() || links > 0 => {
                    sender = sender.or(call.method.sender)
                }
                _ => return Probe::No,
            }
        }
        bytes = rest;
    }
    Probe::Yes(sender)
}
