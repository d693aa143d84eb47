//! Walks from frame to frame through bytes that lie in one piece, and searches for a frame when the
//! place is lost.

use crate::model::{Fault, Protocol, Side};
use crate::protocol::{Decoder, Emitter, Search, Step, foreign};
use crate::util::cursor::Flaw;

/// After a hole, the search may find a false frame inside a body. Until this many frames have been
/// read, a broken one counts as our mistake and not as the sender's.
const PROBATION_FRAMES: usize = 4;

/// Returns whether the bytes that a side has sent in place of a frame are a layer's header.
pub type IsLayer = fn(Side, &[u8]) -> bool;

/// A place in a stream, and what is known about the frame there.
pub struct FrameCursor {
    protocol: &'static Protocol,
    /// The stream offset of the first byte that has been neither decoded nor skipped.
    pub offset: u64,
    pub state: State,
    /// How many more frames must be read before a broken one is reported as malformed.
    probation: usize,
    /// Set while the frames may really be inside a layer, such as WebSocket. The cursor stops at a
    /// header of that layer.
    pub halts_at: Option<IsLayer>,
    /// The offset of that header.
    pub halted_at: Option<u64>,
}

/// What is known about the bytes at the cursor.
#[derive(Clone, Copy)]
pub enum State {
    /// The cursor is at the very start of the stream, and the decoder needs this many bytes.
    Greeting(usize),
    /// The cursor is at the start of a frame of at least this length.
    AtLeast(usize),
    /// The cursor is at the start of a frame of exactly this length.
    Exactly(usize),
    /// It is not known where the next frame starts, except that it is not in the next `skip` bytes.
    Searching { skip: u64 },
}

impl State {
    /// A frame starts here, and nothing is known about it yet.
    pub const BETWEEN_FRAMES: State = State::AtLeast(0);
}

impl FrameCursor {
    pub fn at_start(protocol: &'static Protocol, offset: u64) -> Self {
        FrameCursor {
            protocol,
            offset,
            state: State::Greeting(0),
            probation: 0,
            halts_at: None,
            halted_at: None,
        }
    }

    pub fn mid_stream(protocol: &'static Protocol, offset: u64) -> Self {
        FrameCursor {
            state: State::Searching { skip: 0 },
            probation: PROBATION_FRAMES,
            ..FrameCursor::at_start(protocol, offset)
        }
    }

    /// Starts a search after bytes were lost. No frame starts in the next `skip` bytes.
    pub fn search_after_loss(&mut self, skip: u64) {
        self.state = State::Searching { skip };
        self.probation = PROBATION_FRAMES;
    }

    pub fn is_searching(&self) -> bool {
        matches!(self.state, State::Searching { .. })
    }

    /// Returns whether enough frames have been read since the last search to be sure of the place.
    pub fn is_sure(&self) -> bool {
        self.probation == 0
    }

    /// Returns how many bytes there must be before it is worth asking the decoder again.
    pub fn bytes_needed(&self) -> usize {
        match self.state {
            State::Greeting(length) | State::AtLeast(length) | State::Exactly(length) => length,
            State::Searching { .. } => 0,
        }
    }

    /// Decodes all the whole frames in `bytes`, which start at the cursor. Moves past the bytes
    /// that it is done with, and returns how many those are.
    #[inline(always)]
    pub fn read_frames(
        &mut self,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) -> usize {
        let mut done = 0;
        // The loop repeats only after a broken frame.
        while done < bytes.len() {
            if self.is_searching() {
                out.start_frame(self.offset + done as u64);
                done += self.search(&bytes[done..], decoder, out);
                if self.is_searching() {
                    // Any bytes that are left may yet turn out to start a frame.
                    break;
                }
            }

            // The decoder moves `out.offset` past each frame that it reads.
            out.start_frame(self.offset + done as u64);
            let last_step = decoder.read_all(&bytes[done..], out);
            done = (out.offset - self.offset) as usize;
            if out.frames_read > 0 {
                self.state = State::BETWEEN_FRAMES;
                self.probation = self.probation.saturating_sub(out.frames_read);
            }

            match last_step {
                Some(Step::Broken(_))
                    if self
                        .halts_at
                        .is_some_and(|is_layer| is_layer(out.from, &bytes[done..])) =>
                {
                    self.halted_at = Some(self.offset + done as u64);
                    self.state = State::Searching { skip: u64::MAX };
                    done = bytes.len();
                }
                Some(Step::Broken(flaw)) => {
                    self.skip_broken_byte(flaw, &bytes[done..], decoder, out);
                    done += 1;
                    continue;
                }
                Some(Step::Needs(length)) => self.state = State::Exactly(length),
                Some(Step::AtLeast(length)) => {
                    self.state = match self.state {
                        // Nothing has been read yet, so the peer may still speak another protocol.
                        State::Greeting(_) => State::Greeting(length),
                        _ => State::AtLeast(length),
                    };
                }
                // The bytes end with a frame.
                Some(Step::Took(_)) | None => {}
            }
            break;
        }
        self.offset += done as u64;
        done
    }

    /// Returns how many of the first bytes start no frame. If one starts after them, the search
    /// ends.
    #[cold]
    fn search(&mut self, bytes: &[u8], decoder: &mut dyn Decoder, out: &mut Emitter<'_>) -> usize {
        let skipped = match decoder.resume(out.from, bytes) {
            Search::Found { at, .. } => {
                self.state = State::BETWEEN_FRAMES;
                at
            }
            Search::NotBefore(at) => at,
        };
        decoder.skipped(&bytes[..skipped], out);
        skipped
    }

    /// Reports that no frame starts `bytes`, and begins a search after the first of them.
    #[cold]
    fn skip_broken_byte(
        &mut self,
        flaw: Flaw,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Emitter<'_>,
    ) {
        if let State::Greeting(_) = self.state
            && let Some(sent) = foreign::name(bytes)
            && sent != self.protocol.title
        {
            // The peer has opened with another protocol that we can name.
            out.clear_unmasked(foreign::signature(bytes));
            out.fault(Fault::Mismatch {
                sent,
                expected: self.protocol.title,
            });
        } else if self.is_sure() {
            // We were sure of the place, so the fault is the sender's.
            out.flaw(flaw);
        }
        out.unread();
        decoder.lost(0, out);
        decoder.skipped(&bytes[..1], out);

        // One stretch of bad bytes is reported once: the next flaw counts only after a good frame.
        self.state = State::Searching { skip: 0 };
        self.probation = self.probation.max(1);
    }
}
