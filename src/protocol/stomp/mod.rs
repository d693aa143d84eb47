//! Decodes STOMP 1.0, 1.1 and 1.2.
//!
//! A frame is a verb, headers, a blank line, a body and a NUL:
//!
//! ```text
//! SEND
//! destination:/queue/orders
//! content-length:5
//!
//! hello␀
//! ```
//!
//! Without `content-length`, the body ends at its first NUL. A line end between frames is a
//! heart-beat.
//!
//! `frame` finds a frame's end and `headers` reads its headers. `conversation` says what it means,
//! with the help of `broker`, and `message` reports the message in it.

mod advice;
mod broker;
mod conversation;
mod descriptor;
mod error_quotes;
mod frame;
mod header_name;
mod headers;
mod limits;
mod masks;
mod message;
mod search;
mod verb;

pub use descriptor::DESCRIPTOR;

use self::conversation::Conversation;
use self::frame::{Extent, Frame, Progress, head_length};
use self::verb::{FirstLine, Verb, line_end};
use super::{Context, Damaged, Decoder, Emitter, Search, Step};
use crate::model::{Body, FrameType, Sensitive, Side, Sides};
use crate::util::cursor::Flaw;

/// The decoder for one connection.
struct Stomp {
    conversation: Conversation,
    senders: Sides<Sender>,
}

/// The state of reading one side's stream.
#[derive(Default)]
struct Sender {
    /// How far its incomplete frame has been searched.
    progress: Progress,
    /// Whether it has been seen to *pad* a frame, which is to put a line end after the NUL. Most
    /// brokers do that.
    pads_frames: bool,
    /// Whether the next line end would be the padding of the last frame, and not a heart-beat.
    is_padding_due: bool,
}

impl Stomp {
    fn new(context: &Context) -> Self {
        Stomp {
            conversation: Conversation::new(context),
            senders: Sides::default(),
        }
    }

    /// Reports a frame that ends with the NUL at the end of `frame.bytes`.
    fn emit_whole(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let size = frame.bytes.len();
        let declared = frame.content_length();
        if let Some(declared) = declared.filter(|&declared| declared != frame.body.bytes.len()) {
            // Brokers refuse such a frame, and its body may have swallowed other frames.
            out.frame(FrameType::COMMAND, None, size, frame.bytes, |masks| {
                masks::frame(frame, masks);
                masks.hide(Sensitive::Undecoded, frame.body.bytes);
            });
            let expected = "a NUL behind as many bytes as content-length gives";
            out.flaw(Flaw::expected(expected, frame.head_length + declared));
            self.conversation.emit_without_effect(frame, out);
            self.conversation.note_loss(out.from);
            out.unread();
            return;
        }
        out.frame(FrameType::COMMAND, None, size, frame.bytes, |masks| {
            masks::frame(frame, masks)
        });
        self.conversation.emit(frame, out);
    }

    /// Returns the frame that `start` begins, if that holds all of its head.
    fn start_of_frame<'a>(&self, start: &'a [u8]) -> Option<Frame<'a>> {
        let FirstLine::Verb(verb, _) = FirstLine::of(start) else {
            return None;
        };
        let head_length = head_length(start, 0).ok()??;
        Some(Frame {
            body: Body::whole(&start[head_length..]),
            ..self.frame(verb, start, head_length)
        })
    }

    fn frame<'a>(&self, verb: Verb, bytes: &'a [u8], head_length: usize) -> Frame<'a> {
        Frame::new(verb, bytes, head_length, self.conversation.escapes)
    }
}

fn emit_heartbeat(bytes: &[u8], out: &mut Emitter<'_>) {
    out.frame(FrameType::HEARTBEAT, None, 0, bytes, |_| {});
    out.heartbeat();
}

impl Decoder for Stomp {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let sender = &mut self.senders[out.from];
        if let Some(length) = line_end(bytes) {
            if std::mem::take(&mut sender.is_padding_due) {
                out.clear_unmasked(&bytes[..length]);
            } else {
                emit_heartbeat(&bytes[..length], out);
            }
            return Step::Took(length);
        }
        let (verb, first_line) = match FirstLine::of(bytes) {
            FirstLine::Verb(verb, length) if verb.sender() == out.from => (verb, length),
            FirstLine::Incomplete => return Step::AtLeast(bytes.len() + 1),
            FirstLine::Other if bytes == b"\r" => return Step::AtLeast(2),
            _ => return Step::Broken(Flaw::expected("a command that this side sends", 0)),
        };

        let came_in_pieces = matches!(sender.progress, Progress::InBody { .. });
        let (head_length, length) = match sender.progress.advance(bytes) {
            Ok(Extent::Whole {
                head_length,
                length,
            }) => (head_length, length),
            Ok(Extent::Declared(length)) => return Step::Needs(length),
            Ok(Extent::Open) => return Step::AtLeast(bytes.len() + 1),
            Err(flaw) => {
                // What is saved of the head must be enough to recognise the connection again.
                let start = &bytes[..flaw.at.max(first_line)];
                out.clear(start, start.len(), |masks| {
                    masks::unfinished_head(start, masks)
                });
                return Step::Broken(flaw);
            }
        };
        sender.progress = Progress::default();
        sender.pads_frames |= line_end(&bytes[length..]).is_some();
        // The framer may have cut off the padding of a frame that it has put together.
        sender.is_padding_due = sender.pads_frames || came_in_pieces;

        let frame = self.frame(verb, &bytes[..length], head_length);
        self.emit_whole(&frame, out);
        Step::Took(length)
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        search::resume(from, bytes)
    }

    fn damaged(&mut self, damage: &Damaged<'_>, out: &mut Emitter<'_>) {
        let sender = &mut self.senders[out.from];
        sender.progress = Progress::default();
        sender.is_padding_due = true;
        let Some(mut frame) = self.start_of_frame(damage.start) else {
            out.unread();
            return;
        };

        let body = frame.head_length..damage.length - 1;
        frame.body.size = body.len() as u64;
        frame.body.truncated = damage.truncated && frame.body.bytes.len() < body.len();
        frame.body.missing = damage.missing_in(body.clone());
        // If the frame ends in another byte than a NUL, its length is wrong.
        let ends_with_nul = damage.end().last().is_none_or(|&last| last == 0);
        out.clear(damage.start, damage.length, |masks| {
            masks::frame(&frame, masks);
            if !ends_with_nul {
                masks.hide_range(Sensitive::Undecoded, body.start..damage.length);
            }
        });
        self.conversation.emit(&frame, out);
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        let Some(mut frame) = self.start_of_frame(start) else {
            out.clear(start, start.len(), |masks| {
                masks::unfinished_head(start, masks)
            });
            return;
        };
        frame.body.truncated = true;
        out.clear(start, start.len(), |masks| {
            masks::frame(&frame, masks);
            // With a length, the frame is unfinished only because that length is wrong.
            if frame.content_length().is_some() {
                masks.hide(Sensitive::Undecoded, frame.body.bytes);
            }
        });
        // Nothing says how long its body was, so the command is reported without a message.
        self.conversation.emit_without_effect(&frame, out);
    }

    fn lost(&mut self, _missing: u64, out: &mut Emitter<'_>) -> u64 {
        let sender = &mut self.senders[out.from];
        sender.progress = Progress::default();
        sender.is_padding_due = false;
        self.conversation.note_loss(out.from);
        0
    }

    fn unseen(&mut self, from: Side) {
        if from == Side::Client {
            self.conversation.note_loss(from);
        }
    }

    fn skipped(&mut self, bytes: &[u8], out: &mut Emitter<'_>) {
        let Some(&last) = bytes.last() else {
            return;
        };
        // A line end behind a frame that was not read is padding, and must not count as a
        // heart-beat.
        let is_padding = std::mem::replace(&mut self.senders[out.from].is_padding_due, last == 0);
        // An idle side sends only heart-beats, and no frame that would end the search. So they are
        // reported from here.
        if line_end(bytes) == Some(bytes.len()) && !is_padding {
            emit_heartbeat(bytes, out);
        }
    }
}
