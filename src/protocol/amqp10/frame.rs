//! The protocol header, and the head that gives each frame its kind and its boundaries.

use std::ops::Range;

use super::composites::CompositeId;
use super::types::Constructor;
use crate::model::{FrameType, Masks, WireType, named};
use crate::protocol::{Emitter, Probe, Step};
use crate::util::cursor::{Cursor, Flaw, Problem};

named! {
    FrameKind {
        Amqp = "amqp",
        Sasl = "sasl",
        /// An AMQP frame without a body.
        Heartbeat = "heartbeat",
    }
}

/// The size of a frame's head, which holds its size, data offset, type and channel.
pub const HEAD_SIZE: usize = 8;
/// The size of `AMQP` and the four bytes that name a layer and its version.
pub const PROTOCOL_HEADER_SIZE: usize = 8;

// Where the fields lie in a frame's head.
const SIZE_POSITION: usize = 0;
pub const DATA_OFFSET_POSITION: usize = 4;
const TYPE_POSITION: usize = 5;

// The values of a frame's type.
const TYPE_AMQP: u8 = 0;
const TYPE_SASL: u8 = 1;

/// The data offset counts in words of this many bytes.
const WORD_SIZE: usize = 4;

/// The layer that a protocol header starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    Amqp,
    Tls,
    Sasl,
}

impl Layer {
    /// Returns `None` unless the bytes start with a protocol header of version 1.0.0.
    pub fn of(protocol_header: &[u8]) -> Option<Layer> {
        match protocol_header.strip_prefix(b"AMQP")? {
            [0, 1, 0, 0, ..] => Some(Layer::Amqp),
            [2, 1, 0, 0, ..] => Some(Layer::Tls),
            [3, 1, 0, 0, ..] => Some(Layer::Sasl),
            _ => None,
        }
    }
}

/// The fixed start of a frame, which the specification calls the frame header.
#[derive(Clone, Copy)]
pub struct FrameHead {
    pub kind: FrameKind,
    pub channel: u16,
    /// The length of the whole frame, including this head.
    pub frame_length: usize,
    /// Where the frame's body starts.
    pub body_start: usize,
}

impl FrameHead {
    /// Reads the head that `bytes` start with. The error says either that more bytes are needed, or
    /// that no frame starts here.
    pub fn read(bytes: &[u8]) -> Result<FrameHead, Step> {
        let too_short = |_| Step::AtLeast(HEAD_SIZE);
        let mut head = Cursor::new(bytes);
        let frame_length = head.u32().map_err(too_short)? as usize;
        let data_offset = head.u8().map_err(too_short)?;
        let frame_type = head.u8().map_err(too_short)?;
        let channel = head.u16().map_err(too_short)?;
        let body_start = usize::from(data_offset) * WORD_SIZE;

        let broken = |expected, at| Err(Step::Broken(Flaw::expected(expected, at)));
        let kind = match frame_type {
            TYPE_AMQP if body_start == frame_length => FrameKind::Heartbeat,
            TYPE_AMQP => FrameKind::Amqp,
            TYPE_SASL => FrameKind::Sasl,
            _ => return broken("a frame type of 0 or 1", TYPE_POSITION),
        };
        if frame_length < HEAD_SIZE {
            return broken("a frame size of 8 or more", SIZE_POSITION);
        }
        if !(HEAD_SIZE..=frame_length).contains(&body_start) {
            return broken("a data offset within the frame", DATA_OFFSET_POSITION);
        }
        Ok(FrameHead {
            kind,
            channel,
            frame_length,
            body_start,
        })
    }

    /// The bytes between the head and the body, to which the specification gives no meaning.
    pub fn extended_header(&self) -> Range<usize> {
        HEAD_SIZE..self.body_start
    }

    /// A cursor over as much of the frame's body as `bytes` hold. Its positions count from the
    /// start of the frame.
    pub fn body_in<'a>(&self, bytes: &'a [u8]) -> Cursor<'a> {
        let frame = &bytes[..bytes.len().min(self.frame_length)];
        Cursor::new(frame).over(&frame[self.body_start.min(frame.len())..])
    }

    /// Reports a whole frame, and lets it be shown and saved except for what `hide` masks.
    pub fn emit(&self, frame: &[u8], out: &mut Emitter<'_>, hide: impl FnOnce(&mut Masks<'_>)) {
        let channel = (self.kind != FrameKind::Sasl).then_some(self.channel);
        let body_size = self.frame_length - self.body_start;
        out.frame(FrameType(self.kind.name()), channel, body_size, frame, hide);
    }

    /// Says which performative the frame holds, even if the rest of it is flawed or cut off.
    pub fn performative_id(&self, bytes: &[u8]) -> Option<CompositeId> {
        let constructor = Constructor::read(&mut self.body_in(bytes), 0).ok()?;
        constructor.composite_id()
    }

    /// Returns where the performative says that it ends, if that agrees with the frame's size.
    /// The error is `Probe::More` if too few bytes have arrived to say, and `Probe::No` otherwise.
    pub fn performative_end(&self, bytes: &[u8]) -> Result<usize, Probe> {
        /// This many bytes of a body hold the longest symbolic descriptor and a size.
        const LONGEST_PREFIX: usize = 40;
        let is_cut_off = bytes.len() < self.frame_length.min(self.body_start + LONGEST_PREFIX);
        let verdict = |flaw: Flaw| match flaw.problem {
            Problem::Short(_) if is_cut_off => Probe::More,
            _ => Probe::No,
        };

        let mut body = self.body_in(bytes);
        let constructor = Constructor::read(&mut body, 0).map_err(verdict)?;
        let size = constructor.read_size(&mut body).map_err(verdict)?;
        let end = body.position() + size;
        let fits = match constructor.composite_id() {
            // Only a transfer is followed by a payload.
            Some(CompositeId::Transfer) => end <= self.frame_length,
            Some(id) if id.is_performative() || id.is_sasl() => end == self.frame_length,
            _ => false,
        };
        if fits && constructor.is(WireType::List) {
            Ok(end)
        } else {
            Err(Probe::No)
        }
    }

    /// Returns whether this is the usual heartbeat, of eight bytes on channel 0.
    pub fn is_plain_heartbeat(&self) -> bool {
        self.kind == FrameKind::Heartbeat && self.frame_length == HEAD_SIZE && self.channel == 0
    }
}
