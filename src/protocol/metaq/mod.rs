//! Decodes MetaQ (Metamorphosis) 1.4, and the segment files in which its brokers keep messages.
//!
//! A command is a line of text, and some commands have data behind the line:
//!
//! ```text
//! client: put TOPIC PARTITION LENGTH FLAG OPAQUE            and a message's data
//! broker: result CODE LENGTH OPAQUE                         and a text
//! client: get TOPIC GROUP PARTITION OFFSET MAX_SIZE OPAQUE
//! broker: value LENGTH OPAQUE                               and records from a segment file
//! ```
//!
//! The *opaque* is a number that the client picks and the broker repeats, which pairs a reply with
//! its request. A *record* is a message as the broker stores it.
//!
//! `line` and `frame` read a command, `request` and `reply` say what it means, and `record` reads
//! the messages in it. `search` and `salvage` deal with streams of which parts were not captured.

mod descriptor;
mod frame;
mod limits;
mod line;
mod masks;
mod pending;
mod record;
mod reply;
mod request;
mod salvage;
mod search;
mod segment;

pub use descriptor::DESCRIPTOR;

use self::frame::Frame;
use self::line::Line;
use self::pending::PendingRequests;
use self::record::{HEADER_SIZE, Location};
use self::salvage::{Continuation, SkippedBytes};
use super::{Context, Damaged, Decoder, Emitter, Search, Step};
use crate::limits::{FRAME, Limit};
use crate::model::{Body, Fault, FrameType, Kind, Message, Side, Wire};
use crate::util::cursor::{Flaw, Problem};

/// The decoder for one connection.
struct MetaQ {
    pending: PendingRequests,
    /// The broker's bytes that belong to no known frame, which may still hold records.
    skipped: SkippedBytes,
    /// The number of puts so far. The protocol does not number them, so this gives each its tag.
    put_count: u64,
    /// Whether the latest opaque was one of the Java client's, which never uses one twice.
    is_java_client: bool,
    /// Whether any reply has been seen. If not, the capture may lack the broker's side, so requests
    /// that pile up are not a fault.
    has_seen_reply: bool,
    /// A limit that the pending requests reached before any reply was seen. It is reported when the
    /// first reply comes.
    unreported_limit: Option<&'static Limit>,
}

impl MetaQ {
    fn new(context: &Context) -> Self {
        MetaQ {
            pending: PendingRequests::new(context.bytes.share()),
            skipped: SkippedBytes::new(context.bytes.buffer()),
            put_count: 0,
            is_java_client: false,
            has_seen_reply: false,
            unreported_limit: None,
        }
    }

    /// Reports the command in a frame that has been cleared, and the messages that it carries.
    fn emit(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        self.is_java_client = frame.line.is_from_java_client();
        match out.from {
            Side::Client => self.emit_request(frame, out),
            Side::Server => {
                self.has_seen_reply = true;
                if let Some(limit) = self.unreported_limit.take() {
                    out.fault(Fault::Limit(limit));
                }
                reply::emit(frame, &mut self.pending, out);
            }
        }
    }

    /// Reports the records that can be found in the broker's skipped bytes. Nothing says which get
    /// such a record answers, so it has no topic or offset.
    fn salvage_records(&mut self, continuation: Continuation, out: &mut Emitter<'_>) {
        if out.from != Side::Server {
            return;
        }
        self.skipped
            .take_records(continuation, |header, offset, bytes| {
                let data = Body::whole(&bytes[HEADER_SIZE..]);
                let masks = out.masks_for(bytes, |masks| {
                    masks::record(header, &data, HEADER_SIZE..bytes.len(), masks)
                });
                out.log_cleared(offset, bytes.len(), masks.as_deref().unwrap_or_default());
                let raw = header.with_data(data);
                let disclosure = out.context.disclosure;
                if let Some(record) = raw.parse(Kind::Deliver, Location::default(), disclosure) {
                    out.message(&Message {
                        wire: Wire::new(&[bytes]).with_masks(masks.as_deref()),
                        ..record.message()
                    });
                }
            });
    }
}

impl Decoder for MetaQ {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        // If a search has led here, the bytes that it skipped are now complete.
        self.salvage_records(Continuation::Ended, out);

        let line = match Line::read(bytes) {
            Ok(Some(line)) => line,
            Ok(None) => return Step::AtLeast(bytes.len() + 1),
            Err(flaw) => return Step::Broken(flaw),
        };
        if line.verb.sender() != out.from {
            return Step::Broken(Flaw::expected("a command that this side sends", 0));
        }
        let size = line.frame_size();
        // So large a length is probably wrong, and would then swallow the frames behind it.
        if size > FRAME.max {
            return Step::Broken(Flaw {
                at: 0,
                problem: Problem::Beyond(&FRAME),
            });
        }
        let Some(bytes) = bytes.get(..size) else {
            return Step::Needs(size);
        };

        let frame = Frame {
            line,
            bytes,
            later_pieces: &[],
            damage: None,
        };
        out.frame(FrameType::COMMAND, None, size, bytes, |masks| {
            masks::command(&frame, masks)
        });
        self.emit(&frame, out);
        Step::Took(size)
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        search::resume(bytes, &|line| {
            line.verb.sender() == from && (!self.is_java_client || line.is_from_java_client())
        })
    }

    fn damaged(&mut self, damage: &Damaged<'_>, out: &mut Emitter<'_>) {
        let Ok(Some(line)) = Line::read(damage.start) else {
            out.unread();
            return;
        };
        let mut later_pieces: Vec<_> = damage
            .pieces()
            .filter(|(_, piece)| !piece.is_empty())
            .collect();
        later_pieces.reverse();

        let frame = Frame {
            line,
            bytes: damage.start,
            later_pieces: &later_pieces,
            damage: Some(damage),
        };
        out.clear(damage.start, damage.length, |masks| {
            masks::command(&frame, masks)
        });
        self.emit(&frame, out);
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        // These bytes are the start of a line, so they hold no part of a body.
        out.clear_unmasked(start);
    }

    fn first_kept(&self, from: Side) -> Option<u64> {
        match from {
            Side::Client => None,
            Side::Server => self.skipped.first_kept(),
        }
    }

    fn skipped(&mut self, bytes: &[u8], out: &mut Emitter<'_>) {
        if out.from == Side::Server {
            match self.skipped.add(out.offset, bytes) {
                Ok(()) => self.salvage_records(Continuation::MayFollow, out),
                Err(limit) => out.fault(Fault::Limit(limit)),
            }
        }
    }

    fn lost(&mut self, _missing: u64, out: &mut Emitter<'_>) -> u64 {
        self.salvage_records(Continuation::Ended, out);
        match out.from {
            Side::Server => self.pending.note_lost_replies(),
            // The Java client never reuses an opaque, so no lost request shares a pending one's.
            Side::Client if self.is_java_client => {}
            Side::Client => self.pending.note_lost_requests(),
        }
        0
    }
}
