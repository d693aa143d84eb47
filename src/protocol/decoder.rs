//! The trait that reads one connection's frames, and what it is given and returns.

use std::ops::Range;

use super::{Credential, Emitter, Search};
use crate::model::{Detail, Disclosure, FlowLog, Side};
use crate::util::budget::Budget;
use crate::util::cursor::Flaw;

/// What all decoders share.
#[derive(Clone)]
pub struct Context {
    pub bytes: Budget,
    pub channels: Budget,
    pub disclosure: Disclosure,
    pub detail: Detail,
    /// The arguments to mask in this connection's commands.
    pub credentials: &'static [Credential],
    /// Set for a connection whose packets are being saved, unless it is read from inside TLS.
    pub log: Option<FlowLog>,
}

/// The state of one connection, in both directions. [`Emitter`] says whose bytes are meant.
pub trait Decoder {
    /// Decodes the frame that starts `bytes`, if it is all there.
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step;

    /// Decodes frames for as long as they are whole, and returns the step that ended that, if any did.
    /// Each decoder gets a copy of this loop, so that no frame costs an indirect call.
    fn read_all(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Option<Step> {
        let start = out.offset;
        while let rest @ [_, ..] = &bytes[(out.offset - start) as usize..] {
            match self.read(rest, out) {
                Step::Took(length) => out.end_frame(length),
                step => return Some(step),
            }
        }
        None
    }

    /// Looks for a place to go on from, which may be a greeting.
    fn resume(&self, from: Side, bytes: &[u8]) -> Search;

    /// The frame for which `read` said [`Step::Needs`] has passed, and could not be kept whole.
    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>);

    /// The stream breaks off after these bytes, for which `read` said [`Step::AtLeast`].
    /// The decoder clears what may be saved of them.
    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>);

    /// The place in the stream is lost, or was never known, and `missing` bytes with it. Anything half
    /// assembled must end here. Returns how many of the next bytes are known to start no frame.
    fn lost(&mut self, missing: u64, out: &mut Emitter<'_>) -> u64;

    /// The offset of the first skipped byte that the decoder may still find a use for, and clear.
    fn first_kept(&self, _from: Side) -> Option<u64> {
        None
    }

    /// The search for a frame has passed over these bytes, which lie at `out.offset`.
    fn skipped(&mut self, _bytes: &[u8], _out: &mut Emitter<'_>) {}

    /// The other side has acknowledged bytes from this one that the capture has not shown.
    fn unseen(&mut self, _from: Side) {}
}

pub enum Step {
    /// The length of the frame in hand. A decoder may have ended others before it.
    Took(usize),
    /// The frame is exactly this long.
    Needs(usize),
    /// Ask again with this many bytes or more.
    AtLeast(usize),
    /// No frame starts here.
    Broken(Flaw),
}

#[derive(Clone, Copy)]
pub struct Damaged<'a> {
    /// Up to the first hole or limit.
    pub start: &'a [u8],
    /// The last bytes that were captured, without their holes, as far back as a limit allows.
    pub later: &'a [u8],
    pub length: usize,
    pub holes: &'a [Range<usize>],
    /// A limit cut it, rather than a hole.
    pub truncated: bool,
}

impl<'a> Damaged<'a> {
    /// How many bytes of this part of the frame the capture lacks.
    pub fn missing_in(&self, part: Range<usize>) -> u64 {
        let holes = &self.holes[self.holes.partition_point(|hole| hole.end <= part.start)..];
        let within = holes.iter().take_while(|hole| hole.start < part.end);
        within
            .map(|hole| (hole.end.min(part.end) - hole.start.max(part.start)) as u64)
            .sum()
    }

    /// The unbroken pieces behind `start`, from the last to the first, each with its place in the frame.
    pub fn pieces(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let (mut later, mut end) = (self.later, self.length);
        self.holes
            .iter()
            .rev()
            .cloned()
            .chain(std::iter::once(0..0))
            .map(move |hole| {
                let piece;
                (later, piece) = later.split_at(later.len().saturating_sub(end - hole.end));
                (std::mem::replace(&mut end, hole.start) - piece.len(), piece)
            })
    }

    /// The last bytes, as far back as a hole or a limit allows.
    pub fn end(&self) -> &'a [u8] {
        let last = self.pieces().next().unwrap_or_default().1;
        &last[last.len().saturating_sub(crate::limits::DAMAGED_END)..]
    }
}
