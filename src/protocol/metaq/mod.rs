//! MetaQ (Metamorphosis) 1.4: lines of text, some with data behind them, and the broker's segment files.

mod descriptor;
mod find;
mod limits;
mod line;
mod masks;
mod record;
mod reply;
mod requests;
mod salvage;
mod segment;

use std::ops::Range;

pub use descriptor::DESCRIPTOR;

use self::line::{Arg, Line, Verb};
use self::record::{Content, Opened, Place};
use self::requests::{Fetch, Request, RequestKind, Requests};
use self::salvage::{Patience, Rest, Strays};
use super::{Context, Damaged, Decoder, Emitter, Search, Step};
use crate::limits::{FRAME, Limit};
use crate::model::*;
use crate::util::cursor::{Flaw, Problem};

/// What a broker answers with when the request had no opaque.
const NO_OPAQUE: i64 = i32::MAX as i64;

struct MetaQ {
    requests: Requests,
    strays: Strays,
    /// The wire does not number puts, so we do.
    puts: u64,
    /// The latest opaque was the Java client's, which uses none twice.
    java: bool,
    /// The capture holds replies, so a request that has none is worth a word.
    answered: bool,
    /// A limit that requests met before that was known.
    unreported: Option<&'static Limit>,
}

/// A line and its data, which may have holes.
struct Frame<'a> {
    line: Line<'a>,
    /// Up to the first hole.
    bytes: &'a [u8],
    /// The pieces behind holes, in order, each with its place.
    later: &'a [(usize, &'a [u8])],
    damage: Option<&'a Damaged<'a>>,
}

impl<'a> Frame<'a> {
    fn data(&self) -> Body<'a> {
        self.part(self.line.size..self.line.frame_size())
    }

    /// The bytes from this place to the next hole.
    fn piece(&self, at: usize) -> &'a [u8] {
        let before = &self.later[..self.later.partition_point(|(start, _)| *start <= at)];
        let (start, piece) = before.last().copied().unwrap_or((0, self.bytes));
        piece.get(at - start..).unwrap_or_default()
    }

    /// The first sound record in any piece that starts behind this place.
    fn next_record(&self, at: usize) -> Option<usize> {
        let behind = &self.later[self.later.partition_point(|(start, _)| *start <= at)..];
        behind.iter().find_map(|(start, piece)| {
            let mut patience = Patience::default();
            patience.earn(piece.len());
            patience
                .find(piece, Rest::None)
                .ok()
                .map(|(at, _)| start + at)
        })
    }

    fn part(&self, part: Range<usize>) -> Body<'a> {
        let piece = self.piece(part.start);
        let bytes = &piece[..part.len().min(piece.len())];
        let damage = self.damage.filter(|_| bytes.len() < part.len());
        Body {
            size: part.len() as u64,
            missing: damage.map_or(0, |damage| damage.missing_in(part)),
            truncated: damage.is_some_and(|damage| damage.truncated),
            ..Body::whole(bytes)
        }
    }

    fn announce(
        &self,
        purpose: Purpose,
        turn: Turn,
        effects: &[Effect<'_>],
        out: &mut Emitter<'_>,
    ) {
        let args = |visitor: &mut dyn Visitor| {
            self.line.walk(visitor);
            if let Some(text) =
                Some(self.data()).filter(|it| self.line.verb == Verb::Result && it.is_whole())
            {
                visitor.field(Field::new("text", text.bytes).at(text.bytes));
            }
        };
        out.command(Command {
            method: self.line.verb.name(),
            args: &args,
            channel: None,
            scope: Scope::default(),
            purpose,
            turn,
            effects,
            wire: Wire::new(&[self.bytes]),
        });
    }
}

impl MetaQ {
    fn new(context: &Context) -> Self {
        let (requests, strays) = (
            Requests::new(context.bytes.share()),
            Strays::new(context.bytes.buffer()),
        );
        MetaQ {
            requests,
            strays,
            puts: 0,
            java: false,
            answered: false,
            unreported: None,
        }
    }

    /// Nothing says which get such a record answers, so it has no topic or offset.
    fn salvage(&mut self, rest: Rest, out: &mut Emitter<'_>) {
        if out.from == Side::Server {
            self.strays.sift(rest, |header, offset, bytes| {
                let data = Body::whole(&bytes[record::HEADER..]);
                let masks = out.masks_for(bytes, |masks| {
                    masks::stored(header, &data, record::HEADER..bytes.len(), masks)
                });
                out.log_cleared(offset, bytes.len(), masks.as_deref().unwrap_or_default());
                if let Some(record) = header.with(data).open(Kind::Deliver, Place::default()) {
                    out.message(&Message {
                        wire: Wire::new(&[bytes]).hiding(masks.as_deref()),
                        ..record.message()
                    });
                }
            });
        }
    }

    fn frame(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let opaque = frame.line.number(Arg::Opaque).unwrap_or(NO_OPAQUE);
        self.java = find::is_from_java(&frame.line);
        match out.from {
            Side::Client => self.request(frame, opaque, out),
            Side::Server => {
                self.answered = true;
                if let Some(limit) = self.unreported.take() {
                    out.fault(Fault::Limit(limit));
                }
                reply::read(frame, opaque, &mut self.requests, out);
            }
        }
    }

    fn request(&mut self, frame: &Frame<'_>, opaque: i64, out: &mut Emitter<'_>) {
        let line = &frame.line;
        let place = Place {
            topic: line.word(Arg::Topic),
            // A put to -1 leaves the choice to the broker.
            partition: line
                .number(Arg::Partition)
                .filter(|&partition| partition >= 0),
            group: line.word(Arg::Group),
            offset: line.number(Arg::Offset),
        };
        let transaction = line.word(Arg::TransactionKey).map(Transaction::named);
        let purpose = purpose_of(line.verb);
        match (line.verb, line.word(Arg::Type)) {
            (Verb::Quit, _) => {
                return frame.announce(purpose, Turn::Tells, &[Effect::Goodbye(None)], out);
            }
            (Verb::Transaction, Some(b"END")) => {
                return frame.announce(purpose, Turn::Tells, &[], out);
            }
            _ => frame.announce(purpose, Turn::Asks(opaque as u64), &[], out),
        }
        let kind = match (line.verb, line.word(Arg::Type).zip(transaction)) {
            (Verb::Put | Verb::Sync, _) => self.put(frame, place, transaction, out),
            (Verb::Get, _) => RequestKind::Fetch(Fetch::new(place)),
            (_, Some((b"COMMIT_ONE_PHASE" | b"COMMIT_TWO_PHASE", it))) => RequestKind::Commit(it),
            (_, Some((b"ROLLBACK", it))) => RequestKind::RollBack(it),
            _ => RequestKind::Other,
        };
        if let Err(limit) = self.requests.add(
            opaque,
            Request {
                verb: line.verb,
                kind,
            },
        ) {
            if self.answered {
                out.fault(Fault::Limit(limit));
                out.unread();
            } else {
                self.unreported = Some(limit);
            }
        }
    }

    fn put(
        &mut self,
        frame: &Frame<'_>,
        place: Place<'_>,
        transaction: Option<Transaction>,
        out: &mut Emitter<'_>,
    ) -> RequestKind {
        let line = &frame.line;
        let content = Content {
            id: line.number(Arg::MessageId),
            flag: line.number(Arg::Flag).unwrap_or(0) as i32,
            checksum: line.number(Arg::Checksum).map(|checksum| checksum as i32),
            data: frame.data(),
        };
        let Some(put) = content.open(Kind::Publish, place) else {
            out.unread();
            return RequestKind::Other;
        };
        self.puts += 1;
        let (receipt, parts) = (Receipt::Owed(self.puts), [frame.bytes]);
        let masks = out.frame_masks();
        out.message(&Message {
            receipt,
            transaction,
            wire: Wire::new(&parts).hiding(masks.as_deref()),
            ..put.message()
        });
        report_damage(&put, line.size, out);
        RequestKind::Store(self.puts)
    }
}

/// A result has the purpose of its request, unless it settles a put.
fn purpose_of(verb: Verb) -> Purpose {
    match verb {
        Verb::Put | Verb::Sync => Purpose::Publish,
        Verb::Value => Purpose::Deliver,
        Verb::Get => Purpose::Flow,
        // The Java client asks for the version whenever it has been idle.
        Verb::Version => Purpose::KeepAlive,
        Verb::Quit => Purpose::Connection,
        Verb::Offset | Verb::Stats | Verb::Transaction | Verb::Result => Purpose::Control,
    }
}

/// The message's data is at `start` in the frame.
fn report_damage(message: &Opened<'_>, start: usize, out: &mut Emitter<'_>) {
    match (message.mismatch(), message.flaw) {
        (Some(mismatch), _) => out.fault(mismatch),
        (None, Some(flaw)) => out.flaw(Flaw {
            at: start + flaw.at,
            ..flaw
        }),
        (None, None) => {}
    }
}

impl Decoder for MetaQ {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        self.salvage(Rest::None, out);
        let line = match Line::read(bytes) {
            Ok(Some(line)) if line.verb.sender() == out.from => line,
            Ok(Some(_)) => {
                return Step::Broken(Flaw::expected("a command that this side sends", 0));
            }
            Ok(None) => return Step::AtLeast(bytes.len() + 1),
            Err(flaw) => return Step::Broken(flaw),
        };
        let size = line.frame_size();
        // A length that is wrong would swallow the frames behind it.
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
            later: &[],
            damage: None,
        };
        out.frame(FrameType::COMMAND, None, size, bytes, |masks| {
            masks::command(&frame, masks)
        });
        self.frame(&frame, out);
        Step::Took(size)
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        find::resume(bytes, &|line| {
            line.verb.sender() == from && (!self.java || find::is_from_java(line))
        })
    }

    fn damaged(&mut self, damage: &Damaged<'_>, out: &mut Emitter<'_>) {
        let Ok(Some(line)) = Line::read(damage.start) else {
            return out.unread();
        };
        let mut later: Vec<_> = damage
            .pieces()
            .filter(|(_, piece)| !piece.is_empty())
            .collect();
        later.reverse();
        let frame = Frame {
            line,
            bytes: damage.start,
            later: &later,
            damage: Some(damage),
        };
        out.clear(damage.start, damage.length, |masks| {
            masks::command(&frame, masks)
        });
        self.frame(&frame, out);
    }

    /// These bytes are the start of a line.
    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        out.clear_head(start);
    }

    fn first_kept(&self, from: Side) -> Option<u64> {
        self.strays.first_kept().filter(|_| from == Side::Server)
    }

    fn skipped(&mut self, bytes: &[u8], out: &mut Emitter<'_>) {
        if out.from == Side::Server {
            match self.strays.add(out.offset, bytes) {
                Ok(()) => self.salvage(Rest::ToCome, out),
                Err(limit) => out.fault(Fault::Limit(limit)),
            }
        }
    }

    fn lost(&mut self, _missing: u64, out: &mut Emitter<'_>) -> u64 {
        self.salvage(Rest::None, out);
        self.requests.lost(out.from, !self.java);
        0
    }
}
