//! Reports a client's command, and remembers it until the broker replies.

use super::MetaQ;
use super::frame::Frame;
use super::line::{Arg, Line, Verb};
use super::pending::{Fetch, Request, RequestKind};
use super::record::{Location, RawMessage};
use crate::model::{Effect, Fault, Kind, Message, Receipt, Transaction, Turn, Wire};
use crate::protocol::Emitter;

impl MetaQ {
    pub(super) fn emit_request(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let line = &frame.line;
        let verb = line.verb;
        let opaque = line.opaque();

        // A quit and the END of a transaction get no reply.
        if verb == Verb::Quit {
            frame.emit_command(verb.purpose(), Turn::OneWay, &[Effect::Goodbye(None)], out);
            return;
        }
        if verb == Verb::Transaction && line.word(Arg::Type) == Some(b"END") {
            frame.emit_command(verb.purpose(), Turn::OneWay, &[], out);
            return;
        }

        frame.emit_command(verb.purpose(), Turn::Asks(opaque as u64), &[], out);
        let kind = match verb {
            Verb::Put | Verb::Sync => self.emit_put(frame, out),
            Verb::Get => RequestKind::Fetch(Fetch::new(location(line))),
            Verb::Transaction => transaction_request(line),
            _ => RequestKind::Other,
        };

        if let Err(limit) = self.pending.add(opaque, Request { verb, kind }) {
            if self.has_seen_reply {
                out.fault(Fault::Limit(limit));
                out.unread();
            } else {
                self.unreported_limit = Some(limit);
            }
        }
    }

    /// Reports the message in a put or a sync, and returns what its reply will be about.
    fn emit_put(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) -> RequestKind {
        let line = &frame.line;
        let raw = RawMessage {
            id: line.number(Arg::MessageId),
            flag: line.number(Arg::Flag).unwrap_or(0) as i32,
            checksum: line.number(Arg::Checksum).map(|checksum| checksum as i32),
            data: frame.data(),
        };
        let Some(put) = raw.parse(Kind::Publish, location(line), out.context.disclosure) else {
            out.unread();
            return RequestKind::Other;
        };

        self.put_count += 1;
        let tag = self.put_count;
        let masks = out.frame_masks();
        out.message(&Message {
            receipt: Receipt::Owed(tag),
            transaction: transaction(line),
            wire: Wire::new(&[frame.bytes]).with_masks(masks.as_deref()),
            ..put.message()
        });
        put.report_damage(line.size, out);
        RequestKind::Put(tag)
    }
}

/// Returns where a put sends its message, or from where a get reads.
fn location<'a>(line: &Line<'a>) -> Location<'a> {
    Location {
        topic: line.word(Arg::Topic),
        // A put to partition -1 leaves the choice to the broker.
        partition: line
            .number(Arg::Partition)
            .filter(|&partition| partition >= 0),
        group: line.word(Arg::Group),
        offset: line.number(Arg::Offset),
    }
}

fn transaction(line: &Line<'_>) -> Option<Transaction> {
    line.word(Arg::TransactionKey).map(Transaction::named)
}

/// Returns what the reply to a `transaction` command will be about.
fn transaction_request(line: &Line<'_>) -> RequestKind {
    match (line.word(Arg::Type), transaction(line)) {
        (Some(b"COMMIT_ONE_PHASE" | b"COMMIT_TWO_PHASE"), Some(id)) => RequestKind::Commit(id),
        (Some(b"ROLLBACK"), Some(id)) => RequestKind::RollBack(id),
        _ => RequestKind::Other,
    }
}
