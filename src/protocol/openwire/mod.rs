//! Decodes ActiveMQ's OpenWire, versions 1 to 12.
//!
//! Each frame is one command: a size, a type, and the fields that the type has. Both sides open
//! with a `WireFormatInfo`, which we call the greeting, and from the two they agree on a format:
//!
//! - The *version* decides which fields each type has.
//! - The *tight* encoding packs a command's booleans into a block of bits in front of its fields,
//!   and shortens numbers. The *loose* encoding does neither.
//! - With the *cache*, a side sends each id and destination once, together with the number of a
//!   slot. After that it sends only that number.
//! - The size in front of each command can be left out.
//!
//! If the capture lacks the greetings, the format is found by trial, and the slots that were filled
//! earlier stay unknown.
//!
//! A frame is decoded in these steps: `unmarshal` reads it into `tokens`, with the fields that
//! `table` lists for its type. `object` gives typed access to the tokens. `conversation` works out
//! what the command means and reports it, and `message` reports the message in it.

mod body;
mod cache;
mod conversation;
mod damaged;
mod descriptor;
mod format;
mod head;
mod jms;
mod layout;
mod limits;
mod masks;
mod message;
mod negotiation;
mod object;
mod primitives;
mod search;
mod structure;
mod table;
mod tokens;
mod unmarshal;

pub use descriptor::DESCRIPTOR;

use self::body::ContentLoss;
use self::cache::Cache;
use self::conversation::{Conversation, Received};
use self::format::Format;
use self::head::{GREETING_HEAD_LENGTH, HEAD_LENGTH, SIZE_LENGTH};
use self::message::RawFrame;
use self::negotiation::SizePrefix;
use self::object::ParsedFrame;
use self::tokens::Tokens;
use self::unmarshal::{Certainty, Source};
use super::{Context, Damaged, Decoder, Emitter, Search, Step};
use crate::model::{Bulk, Fault, FrameType, Sensitive, Side, Sides, Wire};
use crate::util::cursor::Flaw;

/// A wrong size would swallow the commands behind it. So before we wait for the rest of a frame of
/// this length or more, we check that its first bytes can be read.
const DOUBTFUL_LENGTH: usize = 16 * 1024;
/// A frame of size 1 and type 0, which stands for null.
const NULL_FRAME: &[u8; HEAD_LENGTH] = &[0, 0, 0, 1, 0];

/// A command with no size is read from its start each time that more of it has arrived. So that one
/// with a great many fields is read less often, we wait for `RETRY_BYTES` more bytes for each
/// `RETRY_TOKENS` tokens that it has so far.
const RETRY_TOKENS: usize = 8192;
const RETRY_BYTES: usize = 512;

/// The decoder for one connection.
struct OpenWire {
    /// The command that was parsed last.
    tokens: Tokens,
    /// The cache that each side fills, and refers to in the commands that it sends.
    caches: Sides<Cache>,
    conversation: Conversation,
}

/// Why a command could not be parsed.
enum ParseError {
    /// The first `read` bytes are valid, and `needed` bytes in all would complete the next field.
    Incomplete {
        read: usize,
        needed: usize,
    },
    Malformed(Flaw),
}

impl OpenWire {
    fn new(context: &Context) -> Self {
        OpenWire {
            tokens: Tokens::default(),
            caches: Sides::from_fn(|_| Cache::new(context.bytes.share())),
            conversation: Conversation::new(&context.bytes),
        }
    }

    /// Reads the command at the start of `bytes` into `self.tokens`, and returns the frame's
    /// length. `length` is the one that the frame states, or `None` if it has no size in front.
    fn parse(
        &mut self,
        bytes: &[u8],
        length: Option<usize>,
        from: Side,
    ) -> Result<usize, ParseError> {
        let source = Source::new(bytes, length, &self.caches[from].slots);
        let result = if head::is_greeting(bytes) {
            unmarshal::read_as(source, Format::GREETING, Certainty::Known, &mut self.tokens)
        } else {
            unmarshal::read(source, &mut self.conversation.negotiation, &mut self.tokens)
        };
        result.map_err(|flaw| match source.bytes_needed(flaw) {
            Some(needed) => ParseError::Incomplete {
                read: flaw.at,
                needed,
            },
            None => ParseError::Malformed(flaw),
        })
    }

    /// Reads a frame that starts with its size.
    fn read_prefixed(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let Some(head) = bytes.first_chunk() else {
            return Step::AtLeast(HEAD_LENGTH);
        };
        let length = match head::frame_length(head) {
            Some(length) => length,
            None if head == NULL_FRAME => {
                out.clear_unmasked(head);
                return Step::Took(HEAD_LENGTH);
            }
            None => return Step::Broken(Flaw::expected("the size and the type of a command", 0)),
        };
        if bytes.len() < length && length < DOUBTFUL_LENGTH {
            return Step::Needs(length);
        }

        let parsed = self.parse(bytes, Some(length), out.from);
        match (parsed, bytes.split_at_checked(length)) {
            (Ok(_), Some((frame, _))) => {
                self.emit_whole_frame(frame, length - SIZE_LENGTH, out);
                Step::Took(length)
            }
            // The size is believed, and only this frame is lost, unless no command follows it.
            (Err(ParseError::Malformed(flaw)), Some((frame, rest)))
                if head::may_start_command(rest) =>
            {
                self.emit_malformed_frame(frame, flaw, out);
                Step::Took(length)
            }
            (Err(ParseError::Malformed(flaw)), _) => Step::Broken(flaw),
            _ => Step::Needs(length),
        }
    }

    /// Reads a frame that has no size in front, so that only parsing it shows where it ends.
    fn read_unprefixed(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        match self.parse(bytes, None, out.from) {
            Ok(length) => {
                self.emit_whole_frame(&bytes[..length], length, out);
                Step::Took(length)
            }
            Err(ParseError::Incomplete { needed, .. }) => {
                Step::AtLeast(needed + self.tokens.list.len() / RETRY_TOKENS * RETRY_BYTES)
            }
            Err(ParseError::Malformed(flaw)) => Step::Broken(flaw),
        }
    }

    /// Reports the frame that has just been parsed. `size` is its length without any size prefix.
    fn emit_whole_frame(&mut self, frame: &[u8], size: usize, out: &mut Emitter<'_>) {
        out.frame(FrameType::COMMAND, None, size, frame, |masks| {
            masks::command(frame, &self.tokens, ContentLoss::NONE, masks)
        });
        let has_size_prefix = size < frame.len();
        if has_size_prefix {
            self.check_size(size, out);
        }
        self.emit_command(frame, ContentLoss::NONE, out);
    }

    /// Reports a frame with a size prefix whose fields could not be read.
    fn emit_malformed_frame(&mut self, frame: &[u8], flaw: Flaw, out: &mut Emitter<'_>) {
        let size = frame.len() - SIZE_LENGTH;
        out.frame(FrameType::COMMAND, None, size, frame, |masks| {
            masks.hide(Sensitive::Undecoded, &frame[HEAD_LENGTH..])
        });
        out.flaw(flaw);
        out.unread();
        self.forget_cache(out.from);
    }

    /// Reports a size above the agreed maximum. A peer drops the connection when it reads one.
    fn check_size(&self, size: usize, out: &mut Emitter<'_>) {
        if let Some(frame_max) = self.conversation.negotiation.frame_max(out.from)
            && size > frame_max as usize
        {
            out.fault(Fault::FrameTooLarge {
                offset: out.offset,
                channel: None,
                holds: Bulk::Message,
                size,
                frame_max,
            });
        }
    }

    /// Updates the cache from the command in `self.tokens`, and reports that command. It was parsed
    /// from `frame`, which must have been cleared. `loss` says what its message's content lacks.
    fn emit_command(&mut self, frame: &[u8], loss: ContentLoss, out: &mut Emitter<'_>) {
        if let Err(limit) = self.tokens.update_cache(&mut self.caches[out.from]) {
            out.fault(Fault::Limit(limit));
        }

        let parsed = ParsedFrame {
            frame,
            tokens: &self.tokens,
            secrets: out.secrets(),
        };
        let Some(command) = parsed.command() else {
            return;
        };
        let parts = [frame];
        let masks = out.frame_masks();
        let frame = RawFrame {
            bytes: frame,
            wire: Wire::new(&parts).with_masks(masks.as_deref()),
            content: parsed.content(),
            loss,
        };
        self.conversation.receive(&mut Received {
            command,
            frame,
            out,
        });
    }

    /// Forgets a side's cache, because bytes that were not read may have overwritten any slot.
    fn forget_cache(&mut self, side: Side) {
        self.caches[side].clear();
        self.conversation.forget_slots(side);
    }
}

impl Decoder for OpenWire {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let negotiation = &mut self.conversation.negotiation;
        if negotiation.size_prefix == SizePrefix::Present {
            return self.read_prefixed(bytes, out);
        }

        // A size starts with a zero, and a type does not. A greeting always has a size, so it says
        // nothing about the commands that follow it.
        let starts_with_size = bytes.starts_with(&[0]);
        let may_become_greeting = starts_with_size
            && bytes.len() < GREETING_HEAD_LENGTH
            && !negotiation.has_offer(out.from);
        if may_become_greeting {
            return Step::AtLeast(GREETING_HEAD_LENGTH);
        }
        if head::is_greeting(bytes) {
            return self.read_prefixed(bytes, out);
        }

        if negotiation.size_prefix == SizePrefix::Undecided && starts_with_size {
            negotiation.size_prefix = SizePrefix::Present;
            self.read_prefixed(bytes, out)
        } else {
            negotiation.size_prefix = SizePrefix::Absent;
            self.read_unprefixed(bytes, out)
        }
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        search::resume(&self.conversation.negotiation, from, bytes)
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        self.check_size(frame.length - SIZE_LENGTH, out);
        if !self.salvage_message(frame, out) {
            out.clear_unmasked(head::identifying_bytes(frame.start));
            self.forget_cache(out.from);
        }
        // A hole is reported only after we have waited for its bytes. So even if the message was
        // salvaged, its answer may already have been read, and found nothing to settle.
        out.unread();
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        if self.conversation.negotiation.size_prefix != SizePrefix::Absent {
            out.clear_unmasked(head::identifying_bytes(start));
        } else if let Err(ParseError::Incomplete { read, .. }) = self.parse(start, None, out.from) {
            out.clear(start, read, |masks| {
                masks::command(start, &self.tokens, ContentLoss::NONE, masks)
            });
        }
    }

    fn lost(&mut self, _missing: u64, out: &mut Emitter<'_>) -> u64 {
        self.forget_cache(out.from);
        0
    }
}

/// Generates noise for property tests. It is rich in zeros, flags and the types of commands, so
/// that it often reads as OpenWire for a while.
#[cfg(test)]
fn plausible_noise() -> impl proptest::strategy::Strategy<Value = Vec<u8>> {
    use proptest::prelude::{Just, any, prop_oneof};

    let byte = prop_oneof![6 => Just(0), 2 => 0..2u8, 3 => 0..35u8, 1 => any::<u8>()];
    proptest::collection::vec(byte, 0..400)
}
