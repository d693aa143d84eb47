//! Cuts one direction of a stream into frames, across segments and holes.
//!
//! The decoder knows where its frames start and end. The framer keeps the bytes until a frame is
//! whole, and keeps track of the place in the stream. It is always doing one of three things:
//!
//! - Reading frames. They are decoded where they lie, and only one that spans segments is copied.
//! - Counting off a damaged frame, whose length is known but which has a hole or is too large. The
//!   next frame is then read as usual.
//! - Searching for a frame, because it joined midway, or a hole or bad bytes have hidden where the
//!   next one starts.

mod cursor;

use std::ops::Range;

use self::cursor::{FrameCursor, IsLayer, State};
use crate::limits::{self, Limit};
use crate::model::{Event, Fault, Gap, GapCause, PartialFrame, Protocol};
use crate::protocol::{Damaged, Decoder, Emitter};
use crate::util::budget::Buffer;

/// Collects one side's bytes until they make a whole frame, and then calls the decoder.
pub struct Framer {
    /// The start of an unfinished frame, or bytes that the search has not ruled out.
    held: Buffer,
    cursor: FrameCursor,
    /// Set while the current frame cannot be kept whole. `held` then has its undamaged start.
    damaged: Option<Box<DamagedFrame>>,
}

/// A frame of known length that cannot be kept whole. Counting its bytes leads to the next frame.
struct DamagedFrame {
    length: usize,
    /// How many of its bytes have gone by, captured or not.
    passed: usize,
    /// The parts that the capture lacks, counted from the frame's start.
    holes: Vec<Range<usize>>,
    /// The bytes that came after the first hole, or the last bytes of a frame that a limit cut.
    later: Buffer,
    cause: Damage,
}

#[derive(Clone, Copy, PartialEq)]
enum Damage {
    /// The capture lacks some of the frame.
    Hole,
    /// There is no room for all of the frame.
    Limit,
}

impl Framer {
    /// Makes a framer for a stream whose very first byte is at `offset`. `held` is an empty buffer.
    pub fn at_start(protocol: &'static Protocol, offset: u64, held: Buffer) -> Self {
        Framer {
            held,
            cursor: FrameCursor::at_start(protocol, offset),
            damaged: None,
        }
    }

    /// Makes a framer for a stream that was joined at `offset`, perhaps inside a frame.
    pub fn mid_stream(protocol: &'static Protocol, offset: u64, held: Buffer) -> Self {
        Framer {
            held,
            cursor: FrameCursor::mid_stream(protocol, offset),
            damaged: None,
        }
    }

    /// Returns the offset of the first byte that has been neither decoded nor skipped.
    pub fn offset(&self) -> u64 {
        self.cursor.offset
    }

    /// Returns the offset of the next byte to come.
    pub fn next_offset(&self) -> u64 {
        let passed = self
            .damaged
            .as_ref()
            .map_or(self.held.len(), |frame| frame.passed);
        self.cursor.offset + passed as u64
    }

    pub fn is_searching(&self) -> bool {
        self.cursor.is_searching()
    }

    /// Returns whether enough frames have followed one another to be sure that they are real.
    pub fn is_sure(&self) -> bool {
        self.cursor.is_sure()
    }

    /// Sets a test for a layer's header. If one stands in place of a frame, the framer stops there
    /// for good.
    pub fn halt_at(&mut self, is_layer: Option<IsLayer>) {
        self.cursor.halts_at = is_layer;
    }

    /// Returns the offset of the layer's header at which the framer has stopped, if it has.
    pub fn halted_at(&self) -> Option<u64> {
        self.cursor.halted_at
    }

    /// Takes the stream's next bytes, and decodes the frames that they complete.
    #[inline(always)]
    pub fn feed(&mut self, mut bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        let was_inside_frame = self.is_inside_frame();
        let last_piece = bytes.len();
        while !bytes.is_empty() {
            // A step that uses no bytes has made the frame a damaged one, so the next will use
            // some.
            let used = if let Some(frame) = &mut self.damaged {
                let used = frame.receive(bytes);
                self.end_damaged_frame_if_passed(decoder, out);
                used
            } else if let State::Searching { skip: skip @ 1.. } = &mut self.cursor.state {
                // The decoder knows that no frame starts in these bytes.
                let used = (bytes.len() as u64).min(*skip);
                *skip -= used;
                self.cursor.offset += used;
                used as usize
            } else if self.held.is_empty() {
                self.read_in_place(bytes, decoder, out)
            } else {
                self.read_with_held(bytes, decoder, out)
            };
            bytes = &bytes[used..];
        }

        if self.is_inside_frame() {
            out.event(Event::InsideFrame(PartialFrame {
                sent: self.held.len(),
                length: match self.cursor.state {
                    State::Exactly(length) => Some(length),
                    _ => None,
                },
                last_piece,
            }));
        } else if was_inside_frame {
            out.event(Event::BetweenFrames);
        }
    }

    /// Returns whether the held bytes are all that has been sent of a frame.
    fn is_inside_frame(&self) -> bool {
        !self.held.is_empty() && self.damaged.is_none() && !self.cursor.is_searching()
    }

    /// Decodes frames where they lie, and holds the start of an unfinished one. Nothing may be held
    /// yet. Returns how many bytes it used.
    #[inline(always)]
    fn read_in_place(
        &mut self,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) -> usize {
        let used = self.cursor.read_frames(bytes, decoder, out);
        let rest = &bytes[used..];
        // The rest is held if the decoder can do nothing with it yet. Otherwise `feed` offers it
        // again.
        let must_wait = !rest.is_empty() && (used == 0 || self.cursor.bytes_needed() > rest.len());
        if must_wait {
            used + self.hold(rest, decoder, out)
        } else {
            used
        }
    }

    /// Adds to the held bytes, and decodes them if there are now enough. Returns how many bytes it
    /// used.
    #[cold]
    fn read_with_held(
        &mut self,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) -> usize {
        let used = self.hold(bytes, decoder, out);
        if used > 0 && self.held.len() >= self.cursor.bytes_needed() {
            let done = self.cursor.read_frames(&self.held, decoder, out);
            self.held.advance(done);
        }
        used
    }

    /// Copies as much of `bytes` as the current frame needs, and returns how many bytes it used.
    #[cold]
    fn hold(&mut self, bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) -> usize {
        let wanted = match self.cursor.state {
            // The frames behind this one can be read in place.
            State::Exactly(length) => bytes.len().min(length - self.held.len()),
            _ => bytes.len(),
        };
        let appended = if self.held.len() + wanted <= limits::FRAME.max {
            self.held.append(&bytes[..wanted])
        } else {
            Err(&limits::FRAME)
        };
        match appended {
            Ok(()) => wanted,
            Err(limit) => self.overflow(limit, wanted, decoder, out),
        }
    }

    /// Deals with `refused` bytes for which there is no room. Returns how many of them it used.
    fn overflow(
        &mut self,
        limit: &'static Limit,
        refused: usize,
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) -> usize {
        out.fault(Fault::Limit(limit));
        if self.begin_damaged_frame(Damage::Limit) {
            // The bytes will be counted off as part of that frame.
            return 0;
        }
        // The frame's length is not known, so nor is the start of the next.
        self.lose_place(refused as u64, decoder, out);
        refused
    }

    /// Takes note that the capture lacks the stream's next bytes.
    pub fn gap(&mut self, gap: Gap, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        out.fault(Fault::Gap(gap));
        self.begin_damaged_frame(Damage::Hole);

        // As much of the gap as fits is a hole in the current frame, if that frame's length is
        // known.
        let mut hole = 0;
        if let Some(frame) = &mut self.damaged {
            hole = frame.add_hole(gap.bytes);
            self.end_damaged_frame_if_passed(decoder, out);
        }

        if hole > gap.bytes {
            // The frame had too many holes, and was ended early. That moved the cursor to the
            // frame's end, so it goes back to the end of the gap, and the search starts there.
            self.cursor.offset -= hole - gap.bytes;
            self.lose_place(0, decoder, out);
        } else if hole < gap.bytes {
            // The gap reaches into a frame whose length is not known.
            self.lose_place(gap.bytes - hole, decoder, out);
        } else if gap.cause == GapCause::Dropped && self.damaged.is_none() {
            // The gap ends with the frame, so the place is kept. But such a hole shows only when
            // its sender goes on, so the frame may have been reported after its answer.
            out.unread();
        }
    }

    /// Takes note that an unknown number of the stream's next bytes is missing, as when a layer has
    /// lost some of its own framing. The offsets go on behind `gap`.
    pub fn gap_of_unknown_length(
        &mut self,
        gap: Option<Gap>,
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) {
        if let Some(gap) = gap {
            out.fault(Fault::Gap(gap));
        }
        let next_offset = self.next_offset() + gap.map_or(0, |gap| gap.bytes);
        self.cut_frame_short(decoder, out);
        self.lose_place(0, decoder, out);
        self.cursor.offset = next_offset;
        self.cursor.search_after_loss(0);
    }

    /// Ends a frame of known length, with all the rest of it as a hole.
    fn cut_frame_short(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        self.begin_damaged_frame(Damage::Hole);
        if let Some(frame) = &mut self.damaged {
            frame.holes.push(frame.passed..frame.length);
            frame.passed = frame.length;
            self.end_damaged_frame_if_passed(decoder, out);
        }
    }

    /// Deals with what is left when the stream ends, perhaps inside a frame.
    pub fn finish(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        self.cut_frame_short(decoder, out);
        self.give_up_held(decoder, out);
        decoder.lost(0, out);
    }

    /// Shows the decoder the held bytes, which will never be part of a whole frame.
    fn give_up_held(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        out.start_frame(self.cursor.offset);
        if self.cursor.is_searching() {
            decoder.skipped(&self.held, out);
        } else if !self.held.is_empty() {
            decoder.unfinished(&self.held, out);
        }
    }

    /// Marks the current frame as damaged. Returns `false`, and does nothing, if its length is not
    /// known or it is damaged already.
    fn begin_damaged_frame(&mut self, cause: Damage) -> bool {
        let State::Exactly(length) = self.cursor.state else {
            return false;
        };
        if self.damaged.is_some() {
            return false;
        }
        self.damaged = Some(Box::new(DamagedFrame {
            length,
            passed: self.held.len(),
            holes: Vec::new(),
            later: self.held.sibling(),
            cause,
        }));
        true
    }

    /// Once all of the damaged frame has gone by, gives the decoder what was kept of it, and moves
    /// on to the next frame.
    #[cold]
    fn end_damaged_frame_if_passed(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        let Some(frame) = self.damaged.take_if(|frame| frame.passed == frame.length) else {
            return;
        };
        let damaged = Damaged {
            start: &self.held,
            later: &frame.later,
            length: frame.length,
            holes: &frame.holes,
            truncated: frame.cause == Damage::Limit,
        };
        out.start_frame(self.cursor.offset);
        decoder.damaged(&damaged, out);
        out.end_frame(0);

        self.held.clear();
        self.cursor.offset += frame.length as u64;
        self.cursor.state = State::BETWEEN_FRAMES;
    }

    /// Gives up the held bytes and the `missing` ones after them, and starts to search for a frame.
    fn lose_place(&mut self, missing: u64, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        self.give_up_held(decoder, out);
        self.cursor.offset += self.held.len() as u64 + missing;
        self.held.clear();
        out.unread();

        // Some of the next bytes may be known to start no frame, from an earlier loss or from this
        // one.
        let skip_left = match self.cursor.state {
            State::Searching { skip } => skip.saturating_sub(missing),
            _ => 0,
        };
        let skip = decoder.lost(missing, out).max(skip_left);
        self.cursor.search_after_loss(skip);
    }
}

impl DamagedFrame {
    /// Counts off those of `bytes` that belong to this frame, and returns how many that is.
    fn receive(&mut self, bytes: &[u8]) -> usize {
        let left = self.length - self.passed;
        let used = bytes.len().min(left);
        let unwanted = match self.cause {
            Damage::Hole => 0,
            // Of a frame that is too large, only the end is kept.
            Damage::Limit => left.saturating_sub(limits::DAMAGED_END).min(used),
        };
        if self.later.append(&bytes[unwanted..used]).is_err() {
            // The decoder counts `later` back from the frame's end, so no bytes may be missing
            // within it.
            self.later.clear();
        }
        self.passed += used;
        used
    }

    /// Records a hole of up to `missing` bytes, and returns its length. If the frame has too many
    /// holes already, all the rest of it becomes one, which can be longer than `missing`.
    fn add_hole(&mut self, missing: u64) -> u64 {
        let left = self.length - self.passed;
        let length = if self.holes.len() < limits::HOLES_IN_A_FRAME {
            missing.min(left as u64) as usize
        } else {
            left
        };
        self.holes.push(self.passed..self.passed + length);
        self.passed += length;
        length as u64
    }
}
