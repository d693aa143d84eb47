//! ActiveMQ's OpenWire, versions 1 to 12.
//!
//! `unmarshal` reads a command as `layout` describes it, `object` looks at the result, and
//! `conversation` says what it means.

mod body;
mod cache;
mod consumers;
mod conversation;
mod descriptor;
mod exception;
mod format;
mod ids;
mod layout;
mod limits;
mod masks;
mod message;
mod object;
mod primitives;
mod search;
mod tokens;
mod unmarshal;

pub use descriptor::DESCRIPTOR;

use self::body::Loss;
use self::cache::Cache;
use self::conversation::{Conversation, Received};
use self::format::Format;
use self::layout::{MESSAGE, get};
use self::message::Carrier;
use self::object::Parsed;
use self::search::{GREETING, HEAD};
use self::tokens::Tokens;
use self::unmarshal::Source;
use super::{Context, Damaged, Decoder, Emitter, Search, Step};
use crate::model::{Bulk, Fault, FrameType, Mask, Masks, Sensitive, Side, Sides, Wire};
use crate::util::cursor::Flaw;

/// A size that is wrong would swallow the commands behind it, so one above this is not simply believed.
const DOUBTFUL_LENGTH: usize = 16 * 1024;
/// A frame of type 0, which stands for null.
const EMPTY: &[u8; HEAD] = &[0, 0, 0, 1, 0];

struct OpenWire {
    tokens: Tokens,
    caches: Sides<Cache>,
    conversation: Conversation,
}

impl OpenWire {
    fn new(context: &Context) -> Self {
        OpenWire {
            tokens: Tokens::default(),
            caches: Sides::from_fn(|_| Cache::new(context.bytes.share())),
            conversation: Conversation::new(&context.bytes),
        }
    }

    /// Returns the frame's length.
    fn parse(&mut self, bytes: &[u8], length: Option<usize>, from: Side) -> Result<usize, Failure> {
        let source = Source::new(bytes, length, &self.caches[from].slots);
        let result = match search::is_greeting(bytes) {
            true => self.tokens.read_as(source, Format::GREETING, false),
            false => self.tokens.read(source, &mut self.conversation.negotiation),
        };
        result.map_err(|flaw| match source.awaits(flaw) {
            Some(needed) => Failure::Awaits {
                read: flaw.at,
                needed,
            },
            None => Failure::Flawed(flaw),
        })
    }

    fn prefixed(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let Some(head) = bytes.first_chunk() else {
            return Step::AtLeast(HEAD);
        };
        let length = match search::length(head) {
            Some(length) => length,
            None if head == EMPTY => {
                out.clear_head(head);
                return Step::Took(HEAD);
            }
            None => return Step::Broken(Flaw::expected("the size and the type of a command", 0)),
        };
        if bytes.len() < length && length < DOUBTFUL_LENGTH {
            return Step::Needs(length);
        }
        let parsed = self.parse(bytes, Some(length), out.from);
        match (parsed, bytes.split_at_checked(length)) {
            (Err(Failure::Flawed(flaw)), None) => Step::Broken(flaw),
            (Err(Failure::Flawed(flaw)), Some((frame, rest))) => {
                if rest
                    .first_chunk()
                    .is_some_and(|head| search::length(head).is_none())
                {
                    return Step::Broken(flaw);
                }
                out.frame(FrameType::COMMAND, None, length - 4, frame, |masks| {
                    masks.hide(Sensitive::Undecoded, &frame[HEAD..])
                });
                out.flaw(flaw);
                out.unread();
                self.lost(0, out);
                Step::Took(length)
            }
            (Ok(_), Some((frame, _))) => {
                self.whole(frame, length - 4, out);
                Step::Took(length)
            }
            _ => Step::Needs(length),
        }
    }

    /// Only reading a command shows where it ends.
    fn unprefixed(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        match self.parse(bytes, None, out.from) {
            Ok(length) => {
                self.whole(&bytes[..length], length, out);
                Step::Took(length)
            }
            // Each try starts afresh, so a command with a great many fields is tried less often.
            Err(Failure::Awaits { needed, .. }) => {
                Step::AtLeast(needed + self.tokens.all.len() / 8192 * 512)
            }
            Err(Failure::Flawed(flaw)) => Step::Broken(flaw),
        }
    }

    fn whole(&mut self, frame: &[u8], size: usize, out: &mut Emitter<'_>) {
        out.frame(FrameType::COMMAND, None, size, frame, |masks| {
            masks::command(frame, &self.tokens, Loss::default(), masks)
        });
        if size < frame.len() {
            self.check_size(size, out);
        }
        self.emit(frame, Loss::default(), out);
    }

    /// A peer drops the connection as soon as it reads a size that is too large.
    fn check_size(&self, size: usize, out: &mut Emitter<'_>) {
        let frame_max = self.conversation.negotiation.frame_max(out.from);
        if let Some(frame_max) = frame_max.filter(|&max| size > max as usize) {
            out.fault(Fault::FrameTooLarge {
                offset: out.offset,
                channel: None,
                holds: Bulk::Message,
                size,
                frame_max,
            });
        }
    }

    fn emit(&mut self, frame: &[u8], loss: Loss, out: &mut Emitter<'_>) {
        let (tokens, secrets) = (&self.tokens, out.secrets());
        if let Err(limit) = tokens.commit(&mut self.caches[out.from]) {
            out.fault(Fault::Limit(limit));
        }
        let (parsed, parts) = (
            Parsed {
                frame,
                tokens,
                secrets,
            },
            [frame],
        );
        let masks = out.frame_masks();
        let wire = Wire::new(&parts).hiding(masks.as_deref());
        let content = tokens
            .content
            .as_ref()
            .map(|content| &frame[content.start..content.end.min(frame.len())]);
        if let Some(command) = parsed.command() {
            self.conversation.receive(&mut Received {
                command,
                carrier: Carrier {
                    frame,
                    wire,
                    content,
                    loss,
                },
                out,
            });
        }
    }

    /// Emits what can be had of a message whose headers were captured.
    fn salvage(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) -> Option<()> {
        let (
            Damaged {
                start,
                length,
                truncated,
                ..
            },
            end,
        ) = (*frame, frame.end());
        let Err(Failure::Awaits { read, .. }) = self.parse(start, Some(length), out.from) else {
            return None;
        };
        // A message with no content may be an advisory, with a password in what follows.
        let content = self
            .tokens
            .content
            .clone()
            .filter(|_| self.tokens.passwords.is_empty())?;
        let cut = content.end.saturating_sub(start.len()) as u64;
        let loss = Loss {
            cut,
            missing: frame.missing_in(content.clone()),
            truncated: truncated && cut > 0,
        };
        let after = end
            .len()
            .checked_sub(length - content.end)
            .filter(|_| cut > 0)
            .map(|at| &end[at..]);
        if let Some(after) = after {
            // Without the lost part of its content, it is a whole frame.
            let mut mended = [start, after].concat();
            mended[content.start - 4..content.start]
                .copy_from_slice(&prefix(start.len() - content.start));
            mended[..4].copy_from_slice(&prefix(start.len() + after.len() - 4));
            self.parse(&mended, Some(mended.len()), out.from)
                .ok()
                .filter(|_| self.tokens.passwords.is_empty())?;
            mended[..start.len()].copy_from_slice(start);
            // The masks behind the content lie further on in the stream than in the mended frame.
            let hide = |masks: &mut Masks<'_>| masks::command(&mended, &self.tokens, loss, masks);
            let masks = out.masks_for(&mended, hide).unwrap_or_default();
            let in_stream = |mask: &Mask| match mask.range.start {
                at if at == content.start && mask.kind == Sensitive::Body => Mask {
                    range: content.clone(),
                    ..mask.clone()
                },
                at if at >= start.len() => mask.clone().shifted(cut as usize),
                _ => mask.clone(),
            };
            out.log_cleared(
                out.offset,
                length,
                &Vec::from_iter(masks.iter().map(in_stream)),
            );
            out.keep_masks(masks);
            self.emit(&mended, loss, out);
        } else {
            let parsed = Parsed {
                frame: start,
                tokens: &self.tokens,
                secrets: out.secrets(),
            };
            get!(parsed.command()?.message()?, MESSAGE.message_id).object()?;
            out.clear(start, length, |masks| {
                masks::command(start, &self.tokens, loss, masks);
                masks.hide_range(Sensitive::Undecoded, read.max(content.end)..length);
            });
            self.emit(start, loss, out);
            if !self.tokens.ends_plainly && self.conversation.negotiation.format.cache {
                self.lost(0, out);
            }
        }
        Some(())
    }
}

enum Failure {
    /// The first `read` bytes are sound, and the next field ends at `needed`.
    Awaits {
        read: usize,
        needed: usize,
    },
    Flawed(Flaw),
}

fn prefix(size: usize) -> [u8; 4] {
    (size as u32).to_be_bytes()
}

impl Decoder for OpenWire {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let negotiation = &mut self.conversation.negotiation;
        // A size starts with a zero, and a type does not. A greeting always has a size.
        let has_size = bytes.starts_with(&[0]);
        let is_prefixed = match negotiation.prefixed {
            Some(true) => true,
            _ if has_size && bytes.len() < GREETING && !negotiation.has_offer(out.from) => {
                return Step::AtLeast(GREETING);
            }
            _ => search::is_greeting(bytes) || *negotiation.prefixed.get_or_insert(has_size),
        };
        if is_prefixed {
            self.prefixed(bytes, out)
        } else {
            self.unprefixed(bytes, out)
        }
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        search::resume(&self.conversation.negotiation, from, bytes)
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        self.check_size(frame.length - 4, out);
        if self.salvage(frame, out).is_none() {
            out.clear_head(search::head(frame.start));
            self.lost(0, out);
        }
        // A hole is given up late, so the answer to even a salvaged message may have gone by.
        out.unread();
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        if self.conversation.negotiation.prefixed != Some(false) {
            out.clear_head(search::head(start));
        } else if let Err(Failure::Awaits { read, .. }) = self.parse(start, None, out.from) {
            out.clear(start, read, |masks| {
                masks::command(start, &self.tokens, Loss::default(), masks)
            });
        }
    }

    fn lost(&mut self, _: u64, out: &mut Emitter<'_>) -> u64 {
        self.caches[out.from].forget();
        self.conversation.forget(out.from);
        0
    }
}
