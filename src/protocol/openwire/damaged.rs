//! Reports a message from a frame that a hole or a limit has cut.
//!
//! A message's frame has its headers, then its content, and then its properties and a few more
//! fields. The content is by far the largest part, so that is where most holes fall.

use std::ops::Range;

use super::body::ContentLoss;
use super::head::SIZE_LENGTH;
use super::layout::get;
use super::object::{Object, ParsedFrame};
use super::table::MESSAGE;
use super::{OpenWire, ParseError, masks};
use crate::model::{Mask, Masks, Sensitive};
use crate::protocol::{Damaged, Emitter};

impl OpenWire {
    /// Reports and clears what there is of a message whose headers were captured. Returns `false`,
    /// and reports nothing, if the frame holds no such message.
    pub(super) fn salvage_message(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) -> bool {
        let parsed = self.parse(frame.start, Some(frame.length), out.from);
        let Err(ParseError::Incomplete { read, .. }) = parsed else {
            return false;
        };
        // A message with no content may be an advisory, with a password in what follows.
        let Some(content) = self.tokens.content.clone() else {
            return false;
        };
        if !self.tokens.passwords.is_empty() {
            return false;
        }

        let cut = content.end.saturating_sub(frame.start.len()) as u64;
        let loss = ContentLoss {
            cut,
            missing: frame.missing_in(content.clone()),
            truncated: frame.truncated && cut > 0,
        };
        let end = frame.end();
        let tail_length = frame.length - content.end;
        if cut > 0 && tail_length <= end.len() {
            let tail = &end[end.len() - tail_length..];
            self.emit_with_tail(frame, content, tail, loss, out)
        } else {
            self.emit_start_only(frame, read.max(content.end), loss, out)
        }
    }

    /// Reports a message that lacks only some of its content, which lies at `content` in the frame.
    /// `tail` holds all the fields behind the content. Returns whether it could be reported.
    fn emit_with_tail(
        &mut self,
        frame: &Damaged<'_>,
        content: Range<usize>,
        tail: &[u8],
        loss: ContentLoss,
        out: &mut Emitter<'_>,
    ) -> bool {
        // Joined, the start and the tail are a whole frame with a shorter content. To parse it, we
        // put in the sizes that the content and the frame now have.
        let start = frame.start;
        let mut joined = [start, tail].concat();
        write_size(&mut joined, content.start..start.len());
        write_size(&mut joined, SIZE_LENGTH..start.len() + tail.len());
        let parsed = self.parse(&joined, Some(joined.len()), out.from);
        if parsed.is_err() || !self.tokens.passwords.is_empty() {
            return false;
        }
        // The user is shown the sizes that were on the wire.
        joined[..start.len()].copy_from_slice(start);

        let hide = |masks: &mut Masks<'_>| masks::command(&joined, &self.tokens, loss, masks);
        let masks = out.masks_for(&joined, hide).unwrap_or_default();
        // In the stream, the content has its full size, and the tail lies that much further on.
        let mask_in_stream = |mask: &Mask| {
            let mask = mask.clone();
            if mask.range.start == content.start && mask.kind == Sensitive::Body {
                Mask {
                    range: content.clone(),
                    ..mask
                }
            } else if mask.range.start >= start.len() {
                mask.shifted(loss.cut as usize)
            } else {
                mask
            }
        };
        let stream_masks: Vec<Mask> = masks.iter().map(mask_in_stream).collect();
        out.log_cleared(out.offset, frame.length, &stream_masks);
        out.keep_masks(masks);

        self.emit_command(&joined, loss, out);
        true
    }

    /// Reports a message from the fields in the frame's start, which are in `self.tokens`. The
    /// bytes from `undecoded_from` on are masked. Returns whether it could be reported.
    fn emit_start_only(
        &mut self,
        frame: &Damaged<'_>,
        undecoded_from: usize,
        loss: ContentLoss,
        out: &mut Emitter<'_>,
    ) -> bool {
        let parsed = ParsedFrame {
            frame: frame.start,
            tokens: &self.tokens,
            secrets: out.secrets(),
        };
        let message = parsed.command().and_then(Object::message);
        let message_id = message.and_then(|message| get!(message, MESSAGE.message_id).object());
        if message_id.is_none() {
            return false;
        }

        out.clear(frame.start, frame.length, |masks| {
            masks::command(frame.start, &self.tokens, loss, masks);
            masks.hide_range(Sensitive::Undecoded, undecoded_from..frame.length);
        });
        self.emit_command(frame.start, loss, out);
        // The fields that were not read may have filled a slot of the cache.
        if self.conversation.negotiation.format.cache && !self.tokens.tail_fills_no_slot {
            self.forget_cache(out.from);
        }
        true
    }
}

/// Writes the size of a part of `frame` into the four bytes in front of that part.
fn write_size(frame: &mut [u8], part: Range<usize>) {
    let size = part.len() as u32;
    frame[part.start - SIZE_LENGTH..part.start].copy_from_slice(&size.to_be_bytes());
}
