//! Frame boundaries, and how to find them in the middle of a stream.

use super::arguments::MethodCall;
use super::limits::SOUGHT_METHOD_SIZE;
use super::methods::{BASIC_CLASS, CONNECTION_CLASS, MethodId, Version};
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

// The first byte of each kind of frame, as the specification names it.
const FRAME_METHOD: u8 = 1;
const FRAME_HEADER: u8 = 2;
const FRAME_BODY: u8 = 3;
const FRAME_HEARTBEAT: u8 = 8;
/// The last byte of every frame.
pub const FRAME_END: u8 = 0xce;

/// The size of a frame's head, which holds its type, its channel and the size of its payload.
pub const HEAD_SIZE: usize = 7;
/// Where the size of the payload lies in a frame's head.
pub const SIZE_POSITION: usize = 3;
/// The size of the ids that start a payload: a method's class and method id, or a content header's
/// class and its unused `weight`.
const IDS_SIZE: usize = 4;
/// The size of a frame's head and the ids behind it. These bytes never hold anything secret.
pub const HEAD_AND_IDS_SIZE: usize = HEAD_SIZE + IDS_SIZE;
/// The payload of a content header without properties: its ids, the body size and the flags.
const SMALLEST_CONTENT_HEADER: usize = 14;
/// The size of `AMQP` and the four version bytes with which a client opens.
pub const PROTOCOL_HEADER_SIZE: usize = 8;

pub const NOT_A_FRAME: Flaw = Flaw::expected("a frame type of 1, 2, 3 or 8", 0);

pub const SECOND_PROTOCOL_HEADER: Flaw = Flaw::expected("a frame, not a second protocol header", 0);

/// How many frames in a row a search checks. A body can hold bytes that look like a frame, but
/// what follows them soon gives that away.
const FRAMES_TO_CHECK: usize = 64;

/// A whole frame.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub head: FrameHead,
    /// All of its bytes, from the head to the end marker.
    pub bytes: &'a [u8],
}

/// The fixed start of a frame. It is called a head here, to keep it apart from the content header.
#[derive(Clone, Copy)]
pub struct FrameHead {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload_size: usize,
}

impl FrameKind {
    fn from_code(code: u8) -> Option<FrameKind> {
        match code {
            FRAME_METHOD => Some(FrameKind::Method),
            FRAME_HEADER => Some(FrameKind::Header),
            FRAME_BODY => Some(FrameKind::Body),
            FRAME_HEARTBEAT => Some(FrameKind::Heartbeat),
            _ => None,
        }
    }
}

impl FrameHead {
    /// Returns `None` if there are too few bytes, or if they start with no known frame type.
    pub fn read(bytes: &[u8]) -> Option<FrameHead> {
        let mut head = Cursor::new(bytes.first_chunk::<HEAD_SIZE>()?);
        Some(FrameHead {
            kind: FrameKind::from_code(head.u8().ok()?)?,
            channel: head.u16().ok()?,
            payload_size: head.u32().ok()? as usize,
        })
    }

    /// Returns whether bytes that hold no whole head could be the start of one.
    pub fn may_start(bytes: &[u8]) -> bool {
        bytes
            .first()
            .is_none_or(|&code| FrameKind::from_code(code).is_some())
    }

    /// The length of the whole frame, with its head and its end marker.
    pub fn frame_length(&self) -> usize {
        HEAD_SIZE + self.payload_size + 1
    }

    /// Returns whether a correct peer could send a frame with this head. `payload_start` is as
    /// much of the payload as has arrived, and its ids are checked if it holds them.
    pub fn is_plausible(&self, payload_start: &[u8]) -> bool {
        let mut payload = Cursor::new(payload_start);
        let ids = payload.u16().ok().zip(payload.u16().ok());
        match self.kind {
            FrameKind::Method => {
                // Channel 0 carries the methods of the connection class, and no others.
                let is_known = |(class_id, method_id)| {
                    (class_id == CONNECTION_CLASS) == (self.channel == 0)
                        && Version::V091.method(class_id, method_id).is_some()
                };
                (IDS_SIZE..SOUGHT_METHOD_SIZE).contains(&self.payload_size)
                    && ids.is_none_or(is_known)
            }
            FrameKind::Header => {
                self.channel > 0
                    && (SMALLEST_CONTENT_HEADER..limits::FRAME.max).contains(&self.payload_size)
                    && ids.is_none_or(|(class_id, weight)| class_id == BASIC_CLASS && weight == 0)
            }
            FrameKind::Body => self.channel > 0 && self.payload_size < limits::FRAME.max,
            FrameKind::Heartbeat => self.channel == 0 && self.payload_size == 0,
        }
    }
}

impl<'a> Frame<'a> {
    /// Splits `bytes` into their first frame and the rest. Returns `None` unless that frame is
    /// whole, ends with its marker, and has the given kind and channel and at most `max_length`.
    pub fn split(
        bytes: &'a [u8],
        kind: FrameKind,
        channel: u16,
        max_length: usize,
    ) -> Option<(Self, &'a [u8])> {
        let head = FrameHead::read(bytes)?;
        let (bytes, rest) = bytes.split_at_checked(head.frame_length())?;
        let is_as_described = head.kind == kind
            && head.channel == channel
            && bytes.len() <= max_length
            && bytes.ends_with(&[FRAME_END]);
        is_as_described.then_some((Frame { head, bytes }, rest))
    }

    pub fn payload(&self) -> Cursor<'a> {
        payload_of(self.bytes)
    }

    /// Reports the frame, and lets it be shown and saved except for what `hide` masks.
    #[inline]
    pub fn emit(&self, out: &mut Emitter<'_>, hide: impl FnOnce(&mut Masks<'_>)) {
        out.frame(
            FrameType(self.head.kind.name()),
            Some(self.head.channel),
            self.head.payload_size,
            self.bytes,
            hide,
        );
    }
}

/// A cursor over the payload of a whole frame. Its positions count from the start of the frame.
pub fn payload_of(frame: &[u8]) -> Cursor<'_> {
    Cursor::new(frame).over(&frame[HEAD_SIZE..frame.len() - 1])
}

/// The version that a protocol header asks for, or `None` if the bytes are no such header.
pub fn version_of(protocol_header: &[u8]) -> Option<Version> {
    match protocol_header.strip_prefix(b"AMQP")? {
        [0, 0, 9, 1, ..] => Some(Version::V091),
        [1, 1, 0, 9, ..] => Some(Version::V09),
        [1, 1, 8, 0, ..] | [1, 1, 9, 1, ..] => Some(Version::V08),
        _ => None,
    }
}

/// Says whether a stream can start with these bytes. A client opens with a protocol header, and a
/// broker with `connection.start`.
pub fn probe_opening(bytes: &[u8]) -> Probe {
    /// A method frame on channel 0, and the top byte of its size.
    const START_PREFIX: [u8; 4] = [FRAME_METHOD, 0, 0, 0];
    /// The bytes of `connection.start` up to and including its two version numbers.
    const START_SIZE: usize = HEAD_AND_IDS_SIZE + 2;
    let agrees_with = |prefix: &[u8]| bytes.iter().zip(prefix).all(|(byte, known)| byte == known);

    if version_of(bytes).is_some() {
        return Probe::Yes(Some(Side::Client));
    }
    if bytes.len() < PROTOCOL_HEADER_SIZE && agrees_with(b"AMQP") {
        return Probe::More;
    }
    if !agrees_with(&START_PREFIX) {
        return Probe::No;
    }
    match bytes.get(HEAD_SIZE..).unwrap_or_default() {
        // The payload starts with class 10, method 10, and the major and minor version.
        [0, 10, 0, 10, 0 | 8, 0 | 9, ..] => Probe::Yes(Some(Side::Server)),
        // The payload is too short to decide, and what it holds of the class id fits.
        [] | [_] | [_, 10, ..] if bytes.len() < START_SIZE => Probe::More,
        _ => Probe::No,
    }
}

/// Looks for a frame in the middle of a stream. Content frames are of no use without their
/// method, so only methods and heartbeats are looked for.
pub fn find_frame(bytes: &[u8]) -> Search {
    let candidates = memchr::memchr2_iter(FRAME_METHOD, FRAME_HEARTBEAT, bytes);
    Search::among(bytes, candidates, 0, probe_frames)
}

/// Accepts a whole frame that is followed by nothing but frames. The first method that only one
/// side may send shows who the sender is.
fn probe_frames(mut bytes: &[u8]) -> Probe {
    let mut sender = None;
    for frames_checked in 0..FRAMES_TO_CHECK {
        let is_first = frames_checked == 0;
        let if_cut_off = if is_first {
            Probe::More
        } else {
            Probe::Yes(sender)
        };
        let head = match FrameHead::read(bytes) {
            Some(head) if head.is_plausible(&bytes[HEAD_SIZE..]) => head,
            None if FrameHead::may_start(bytes) => return if_cut_off,
            _ => return Probe::No,
        };
        let Some((frame, rest)) = bytes.split_at_checked(head.frame_length()) else {
            return if_cut_off;
        };
        if !frame.ends_with(&[FRAME_END]) {
            return Probe::No;
        }

        if head.kind == FrameKind::Method {
            match MethodCall::read(payload_of(frame), None) {
                // These bytes are also 0-8's `connection.close-ok`, which either side sends.
                Ok(call) if call.method.id == MethodId::Unblocked => {}
                // The first frame must be flawless. A later one need only be readable.
                Ok(call) if call.minor_flaw.is_none() || !is_first => {
                    sender = sender.or(call.method.sender);
                }
                _ => return Probe::No,
            }
        }
        bytes = rest;
    }
    Probe::Yes(sender)
}
