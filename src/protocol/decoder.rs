//! The [`Decoder`] trait, which each protocol implements to read the frames of one connection,
//! and the types that its methods take and return.

use std::ops::Range;

use super::{Credential, Emitter, ErrorTexts, Search};
use crate::limits::DAMAGED_END;
use crate::model::{Detail, Disclosure, FlowLog, Side};
use crate::util::budget::Budget;
use crate::util::cursor::Flaw;

/// The settings and the allowances that a decoder works with.
#[derive(Clone)]
pub struct Context {
    /// The allowance of memory. A decoder charges to it what it keeps from one frame to the next.
    pub bytes: Budget,
    /// The allowance of channels, sessions and links, which all connections share.
    pub channels: Budget,
    /// Whether the user allows credentials and bodies to be shown and saved.
    pub disclosure: Disclosure,
    /// How much the outputs need: only commands, also their bytes, or a record for each frame.
    pub detail: Detail,
    /// The arguments to mask in this connection's commands.
    pub credentials: &'static [Credential],
    /// Names the texts of errors that `--redact` replaces in this connection's commands.
    pub error_texts: ErrorTexts,
    /// Records which bytes `-w` may save. It is `None` if the connection's packets are not being
    /// saved, or if the connection is read from inside TLS.
    pub log: Option<FlowLog>,
}

/// Reads the frames of one connection, in both directions.
///
/// A decoder does not buffer its input. Each direction has a framer (`stream::framer`), which
/// collects the bytes, keeps track of holes in the capture, and calls the decoder. The [`Emitter`]
/// that comes with a call says which side sent the bytes (`out.from`) and where in that side's
/// stream they start (`out.offset`). The decoder reports to it all that it reads.
///
/// A framer is in one of two states:
///
/// - **In sync**, it knows where the next frame starts, and calls [`read`](Self::read). If that
///   frame can never be had whole, it calls [`damaged`](Self::damaged) when the frame's length is
///   known, and [`unfinished`](Self::unfinished) when it is not.
/// - **Searching**, it calls [`resume`](Self::resume) until that finds a frame, and passes the
///   bytes that are ruled out to [`skipped`](Self::skipped). Each search begins with a call of
///   [`lost`](Self::lost).
///
/// Several methods are asked to *clear* bytes, which means to declare them safe to show and save.
/// [`Emitter`] explains how. Bytes that are never cleared are overwritten in a saved capture.
pub trait Decoder {
    /// Decodes the frame at the start of `bytes`, if all of it is there.
    ///
    /// This is called whenever a frame should start. `bytes` is never empty, and may hold less
    /// than one frame or more than one. The [`Step`] tells the framer how to go on. After
    /// [`Step::Needs`] or [`Step::AtLeast`] the same bytes are passed again with more behind them,
    /// so nothing may be reported about the frame yet.
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step;

    /// Calls [`read`](Self::read) for one frame after another. Returns the first step that is not
    /// [`Step::Took`], or `None` if `bytes` end with a whole frame.
    ///
    /// A protocol need not implement this. It is a method of the trait so that each decoder gets
    /// its own copy of the loop, and no frame costs an indirect call.
    fn read_all(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Option<Step> {
        let start = out.offset;
        loop {
            let rest = &bytes[(out.offset - start) as usize..];
            if rest.is_empty() {
                return None;
            }
            match self.read(rest, out) {
                Step::Took(length) => out.end_frame(length),
                step => return Some(step),
            }
        }
    }

    /// Looks for the first place in `bytes` at which a frame or a greeting starts.
    ///
    /// This is called during a search, each time that bytes arrive from the side `from`. After
    /// [`Search::Found`], `read` is called at that place. After [`Search::NotBefore`], the bytes
    /// that were not ruled out are passed again with more behind them. The protocol is known here,
    /// so less evidence will do than for [`Descriptor::finds`](super::Descriptor::finds).
    fn resume(&self, from: Side, bytes: &[u8]) -> Search;

    /// Reports and clears what can be read of a frame that could not be kept whole.
    ///
    /// This is called when `read` has returned [`Step::Needs`], and then a hole, a limit or the
    /// end of the stream has cut that frame. The call comes once the frame's end has gone by. The
    /// framer has counted the bytes, so the next frame is read as usual.
    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>);

    /// Clears what may be saved of `start`, the first bytes of a frame of unknown length.
    ///
    /// This is called when `read` has returned [`Step::AtLeast`] for these bytes, and then a hole,
    /// a limit or the end of the stream follows them. A call of `lost` comes next.
    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>);

    /// Ends whatever is half assembled for this side, and drops the state that unread bytes may
    /// have changed.
    ///
    /// This is called when the place in the stream is lost: at a hole or a limit that no frame of
    /// known length covers, and after [`Step::Broken`]. It is also called at the start if the
    /// capture joined the stream in its middle, and when the stream ends. `missing` is the number
    /// of bytes that a hole or a limit took, and is zero in the other cases.
    ///
    /// Returns how many of the next bytes are known to start no frame. After a hole or a limit,
    /// the search begins behind them. In the other cases the result is ignored.
    fn lost(&mut self, missing: u64, out: &mut Emitter<'_>) -> u64;

    /// Returns the stream offset of the first byte from [`skipped`](Self::skipped) that the
    /// decoder still keeps and may yet clear, or `None` if it keeps none.
    ///
    /// This is called while packets are being saved. Those from this offset on are held back.
    fn first_kept(&self, _from: Side) -> Option<u64> {
        None
    }

    /// Receives the bytes that a search has ruled out, in order. They start at `out.offset`, and
    /// may be empty. A decoder needs this only if it can recover messages from outside a frame.
    fn skipped(&mut self, _bytes: &[u8], _out: &mut Emitter<'_>) {}

    /// Notes that `from` has sent bytes which the capture has not shown.
    ///
    /// This is called when the other side acknowledges such bytes. The next frames of the other
    /// side may therefore answer something that the decoder has not read.
    fn unseen(&mut self, _from: Side) {}
}

/// What [`Decoder::read`] made of the bytes that it was given.
pub enum Step {
    /// A frame of this length was decoded. If one call decodes several frames, it ends all but the
    /// last with [`Emitter::end_frame`], and this is the length of the last.
    Took(usize),
    /// The frame is incomplete, and is exactly this long. The framer calls again when it has that
    /// many bytes, or calls [`Decoder::damaged`] if it cannot get them all.
    Needs(usize),
    /// The frame is incomplete, and its length is not known yet. The framer calls again when it
    /// has this many bytes or more.
    AtLeast(usize),
    /// No frame starts here, and the framer searches on from the next byte. It reports the flaw,
    /// unless it has only just found its place and may itself be mistaken.
    Broken(Flaw),
}

/// A frame whose length is known, but of which we have only some of the bytes.
#[derive(Clone, Copy)]
pub struct Damaged<'a> {
    /// The frame's first bytes, up to the first hole or to where a limit cut it.
    pub start: &'a [u8],
    /// The bytes that were captured after `start`, joined without their holes. If a limit did not
    /// allow all of them to be kept, these are the last ones.
    pub later: &'a [u8],
    /// The length that the whole frame has.
    pub length: usize,
    /// The parts that the capture lacks, in order, counted from the frame's start.
    pub holes: &'a [Range<usize>],
    /// Whether it was one of our limits that cut the frame, rather than a hole.
    pub truncated: bool,
}

impl<'a> Damaged<'a> {
    /// Returns how many bytes of this part of the frame the capture lacks.
    pub fn missing_in(&self, part: Range<usize>) -> u64 {
        let first = self.holes.partition_point(|hole| hole.end <= part.start);
        self.holes[first..]
            .iter()
            .take_while(|hole| hole.start < part.end)
            .map(|hole| (hole.end.min(part.end) - hole.start.max(part.start)) as u64)
            .sum()
    }

    /// Cuts `later` into its unbroken pieces, and returns each with its offset in the frame.
    ///
    /// The pieces come from the last to the first, because only the end of `later` has a known
    /// offset. A piece is empty if nothing of it was kept.
    pub fn pieces(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let mut remaining = self.later;
        let mut piece_end = self.length;
        // Each piece follows a hole. An empty hole at the frame's start stands before the first.
        let holes = std::iter::once(0..0).chain(self.holes.iter().cloned());
        holes.rev().map(move |hole| {
            let full_size = piece_end - hole.end;
            let (earlier, piece) = remaining.split_at(remaining.len().saturating_sub(full_size));
            let offset = piece_end - piece.len();
            remaining = earlier;
            piece_end = hole.start;
            (offset, piece)
        })
    }

    /// Returns the frame's last bytes, as far back as the last hole, and [`DAMAGED_END`] at most.
    pub fn end(&self) -> &'a [u8] {
        let (_, last) = self.pieces().next().unwrap_or_default();
        &last[last.len().saturating_sub(DAMAGED_END)..]
    }
}
