//! Cuts one direction of a stream into frames, across segments and holes.

use std::ops::Range;

use crate::limits::{self, Limit};
use crate::model::{Fault, Gap, GapCause, Protocol};
use crate::protocol::{Damaged, Decoder, Emitter, Search, Step, foreign};
use crate::util::budget::Buffer;
use crate::util::cursor::Flaw;

/// After a hole we may have found a false frame inside a body. Until this many more have followed,
/// a broken one is our mistake and not the sender's.
const PROBATION: usize = 4;

pub struct Framer {
    /// The start of a frame, or bytes that the search has not ruled out.
    held: Buffer,
    place: Place,
    /// Set if the frame that the place needs cannot be kept whole.
    passing: Option<Box<Passing>>,
}

struct Place {
    protocol: &'static Protocol,
    /// Of the first byte held, or else of the next to come.
    offset: u64,
    state: State,
    probation: usize,
}

#[derive(Clone, Copy)]
enum State {
    /// At the very start of the stream, and in need of this many bytes.
    Greeting(usize),
    /// At the start of a frame of at least this length.
    AtLeast(usize),
    /// At the start of a frame of exactly this length.
    Needs(usize),
    /// The first `skip` bytes to come are not worth a look.
    Searching { skip: u64 },
}

/// A frame that cannot be kept whole. Counting its bytes keeps our place.
struct Passing {
    length: usize,
    passed: usize,
    holes: Vec<Range<usize>>,
    /// What came after the first hole, or the last bytes of a frame that a limit cut.
    later: Buffer,
    truncated: bool,
}

impl Framer {
    pub fn at_start(protocol: &'static Protocol, offset: u64, held: Buffer) -> Self {
        let place = Place {
            protocol,
            offset,
            state: State::Greeting(0),
            probation: 0,
        };
        Framer {
            held,
            place,
            passing: None,
        }
    }

    pub fn mid_stream(protocol: &'static Protocol, offset: u64, held: Buffer) -> Self {
        let place = Place {
            protocol,
            offset,
            state: State::Searching { skip: 0 },
            probation: PROBATION,
        };
        Framer {
            held,
            place,
            passing: None,
        }
    }

    /// The offset of the first byte that has been neither decoded nor passed over.
    pub fn offset(&self) -> u64 {
        self.place.offset
    }

    pub fn feed(&mut self, bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        // Most segments start and end with a frame.
        let is_between_frames =
            matches!(self.place.state, State::AtLeast(0)) && self.held.is_empty();
        let used = if is_between_frames {
            self.read_fresh(bytes, decoder, out)
        } else {
            0
        };
        if used < bytes.len() {
            self.feed_on(&bytes[used..], decoder, out);
        }
    }

    /// With nothing held, frames are read where they lie. Returns how many bytes it used.
    fn read_fresh(
        &mut self,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) -> usize {
        let used = self.place.cut(bytes, decoder, out);
        let rest = &bytes[used..];
        let must_wait = !rest.is_empty() && (used == 0 || self.place.wants() > rest.len());
        if must_wait {
            used + self.hold(rest, decoder, out)
        } else {
            used
        }
    }

    fn feed_on(&mut self, mut bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        while !bytes.is_empty() {
            let used = match (&mut self.passing, &mut self.place.state) {
                (Some(frame), _) => {
                    let used = bytes.len().min(frame.length - frame.passed);
                    let kept = if frame.truncated {
                        limits::DAMAGED_END
                    } else {
                        usize::MAX
                    };
                    let early = (frame.length - frame.passed).saturating_sub(kept);
                    if frame.later.append(&bytes[early.min(used)..used]).is_err() {
                        frame.later.clear();
                    }
                    frame.passed += used;
                    self.end_passing(decoder, out);
                    used
                }
                (None, State::Searching { skip: skip @ 1.. }) => {
                    let used = (bytes.len() as u64).min(*skip);
                    *skip -= used;
                    self.place.offset += used;
                    used as usize
                }
                _ if self.held.is_empty() => self.read_fresh(bytes, decoder, out),
                _ => {
                    let used = self.hold(bytes, decoder, out);
                    if used > 0 && self.held.len() >= self.place.wants() {
                        let cut = self.place.cut(&self.held, decoder, out);
                        self.held.advance(cut);
                    }
                    used
                }
            };
            bytes = &bytes[used..];
        }
    }

    /// Copies what the frame in hand needs of `bytes`, and returns how many that was.
    fn hold(&mut self, bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) -> usize {
        let wanted = match self.place.state {
            State::Needs(length) => bytes.len().min(length - self.held.len()),
            _ => bytes.len(),
        };
        let held = match self.held.len() + wanted <= limits::FRAME.max {
            true => self.held.append(&bytes[..wanted]),
            false => Err(&limits::FRAME),
        };
        held.map_or_else(
            |limit| self.overflow(limit, wanted, decoder, out),
            |()| wanted,
        )
    }

    fn overflow(
        &mut self,
        limit: &'static Limit,
        refused: usize,
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) -> usize {
        out.fault(Fault::Limit(limit));
        if self.start_passing(true) {
            return 0;
        }
        self.lose(refused as u64, decoder, out);
        refused
    }

    /// The capture lacks the next bytes.
    pub fn gap(&mut self, gap: Gap, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        out.fault(Fault::Gap(gap));
        let mut missing = gap.bytes;
        self.start_passing(false);
        if let Some(frame) = &mut self.passing {
            let left = frame.length - frame.passed;
            let hole = if frame.holes.len() < limits::HOLES_IN_A_FRAME {
                missing.min(left as u64) as usize
            } else {
                left
            };
            frame.holes.push(frame.passed..frame.passed + hole);
            frame.passed += hole;
            self.end_passing(decoder, out);
            if let Some(ahead @ 1..) = (hole as u64).checked_sub(missing) {
                self.place.offset -= ahead;
                return self.lose(0, decoder, out);
            }
            missing -= hole as u64;
        }
        if missing > 0 {
            self.lose(missing, decoder, out);
        } else if gap.cause == GapCause::Dropped && self.passing.is_none() {
            // A hole at a frame's end shows only when its sender goes on, perhaps after the answer.
            out.unread();
        }
    }

    /// The stream has ended, perhaps inside a frame.
    pub fn finish(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        self.start_passing(false);
        if let Some(frame) = &mut self.passing {
            frame.holes.push(frame.passed..frame.length);
            frame.passed = frame.length;
            self.end_passing(decoder, out);
        }
        self.give_up_held(decoder, out);
        decoder.lost(0, out);
    }

    /// The bytes that are held will never be part of a whole frame.
    fn give_up_held(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        out.start_frame(self.place.offset);
        match self.place.state {
            State::Searching { .. } => decoder.skipped(&self.held, out),
            _ if self.held.is_empty() => {}
            _ => decoder.unfinished(&self.held, out),
        }
    }

    fn start_passing(&mut self, truncated: bool) -> bool {
        let (State::Needs(length), None) = (self.place.state, &self.passing) else {
            return false;
        };
        let later = self.held.sibling();
        let frame = Passing {
            length,
            passed: self.held.len(),
            holes: Vec::new(),
            later,
            truncated,
        };
        self.passing = Some(Box::new(frame));
        true
    }

    fn end_passing(&mut self, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        if let Some(frame) = self.passing.take_if(|frame| frame.passed == frame.length) {
            let Passing {
                length,
                ref holes,
                ref later,
                truncated,
                ..
            } = *frame;
            out.start_frame(self.place.offset);
            decoder.damaged(
                &Damaged {
                    start: &self.held,
                    later,
                    length,
                    holes,
                    truncated,
                },
                out,
            );
            out.end_frame(0);
            self.held.clear();
            self.place.offset += length as u64;
            self.place.state = State::AtLeast(0);
        }
    }

    fn lose(&mut self, missing: u64, decoder: &mut dyn Decoder, out: &mut Emitter<'_>) {
        self.give_up_held(decoder, out);
        self.place.offset += self.held.len() as u64 + missing;
        self.held.clear();
        out.unread();
        let known = if let State::Searching { skip } = self.place.state {
            skip.saturating_sub(missing)
        } else {
            0
        };
        self.place.state = State::Searching {
            skip: decoder.lost(missing, out).max(known),
        };
        self.place.probation = PROBATION;
    }
}

impl Place {
    /// With fewer bytes than this, there is no point in asking the decoder again.
    fn wants(&self) -> usize {
        match self.state {
            State::Greeting(length) | State::AtLeast(length) | State::Needs(length) => length,
            State::Searching { .. } => 0,
        }
    }

    /// Decodes all the whole frames in `bytes`, and returns how many bytes it is done with.
    fn cut(&mut self, bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) -> usize {
        let mut done = 0;
        while done < bytes.len() {
            if let State::Searching { .. } = self.state {
                out.start_frame(self.offset + done as u64);
                done += self.search(&bytes[done..], decoder, out);
                if let State::Searching { .. } = self.state {
                    break;
                }
            }
            out.start_frame(self.offset + done as u64);
            let stop = decoder.read_all(&bytes[done..], out);
            done = (out.offset - self.offset) as usize;
            if out.frames_read > 0 {
                self.state = State::AtLeast(0);
                self.probation = self.probation.saturating_sub(out.frames_read);
            }
            self.state = match (stop, self.state) {
                (Some(Step::Broken(flaw)), _) => {
                    self.resync(flaw, &bytes[done..], decoder, out);
                    done += 1;
                    continue;
                }
                (Some(Step::Needs(length)), _) => State::Needs(length),
                (Some(Step::AtLeast(length)), State::Greeting(_)) => State::Greeting(length),
                (Some(Step::AtLeast(length)), _) => State::AtLeast(length),
                (Some(Step::Took(_)) | None, state) => state,
            };
            break;
        }
        self.offset += done as u64;
        done
    }

    /// Returns the number of bytes that start no frame.
    fn search(&mut self, bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) -> usize {
        let search = decoder.resume(out.from, bytes);
        let (Search::Found { at, .. } | Search::NotBefore(at)) = search;
        decoder.skipped(&bytes[..at], out);
        if let Search::Found { .. } = search {
            self.state = State::AtLeast(0);
        }
        at
    }

    /// No frame starts `bytes`, so the search begins after the first of them.
    fn resync(
        &mut self,
        flaw: Flaw,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) {
        match (self.state, foreign::name(bytes)) {
            (State::Greeting(_), Some(sent)) => {
                out.clear_head(foreign::signature(bytes));
                out.fault(Fault::Mismatch {
                    sent,
                    expected: self.protocol.title,
                })
            }
            _ if self.probation == 0 => out.flaw(flaw),
            _ => {}
        }
        out.unread();
        decoder.lost(0, out);
        decoder.skipped(&bytes[..1], out);
        (self.state, self.probation) = (State::Searching { skip: 0 }, self.probation.max(1));
    }
}
