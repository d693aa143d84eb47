//! Reports a broker's `value` or `result`, whose meaning depends on the request that it answers.

use std::ops::Range;

use super::frame::Frame;
use super::line::{Arg, Verb};
use super::masks;
use super::pending::{Fetch, PendingRequests, Request, RequestKind};
use super::record::{HEADER_SIZE, Header};
use crate::model::{
    Effect, Fault, Kind, Message, Outcome, Purpose, Put, Reason, Settle, Trouble, Turn, Visitor,
    Wire,
};
use crate::protocol::Emitter;
use crate::util::cursor::Flaw;

// A result's codes are those of HTTP.
const OK: i64 = 200;
const FIRST_ERROR: i64 = 400;
const NOT_FOUND: i64 = 404;

/// The start of the text of a 404 that only says that a get found no new message. Nothing else
/// distinguishes it from the 404 for an unknown topic.
const NOTHING_NEW: &[u8] = b"Could not find message at position";

/// Reports a reply, and takes the request that it answers out of `pending`.
pub fn emit(frame: &Frame<'_>, pending: &mut PendingRequests, out: &mut Emitter<'_>) {
    let opaque = frame.line.opaque();
    let request = pending.take(opaque);
    let turn = Turn::Answers(opaque as u64);
    // A result has a code, and a value has none.
    if let Some(code) = frame.line.number(Arg::Code) {
        emit_result(frame, code, request.as_ref(), turn, out);
    } else {
        frame.emit_command(Purpose::Deliver, turn, &[], out);
        emit_records(
            frame,
            request.as_ref().and_then(Request::fetch),
            pending,
            out,
        );
    }
}

/// Reports a result. `request` is `None` if the request was not captured, or has been forgotten.
fn emit_result(
    frame: &Frame<'_>,
    code: i64,
    request: Option<&Request>,
    turn: Turn,
    out: &mut Emitter<'_>,
) {
    let text = frame.data();
    if code == NOT_FOUND && text.bytes.starts_with(NOTHING_NEW) {
        let queue = request.and_then(Request::fetch).map(|fetch| &*fetch.queue);
        frame.emit_command(Purpose::Flow, turn, &[Effect::EmptyGet { queue }], out);
        return;
    }

    let verb = request.map(|request| request.verb);
    let kind = request.map_or(&RequestKind::Other, |request| &request.kind);
    let purpose = result_purpose(request);
    let reason = Reason {
        code: Some(code),
        condition: None,
        text: text.bytes,
        culprit: verb.map(Verb::name),
        trouble: if code == NOT_FOUND {
            Trouble::NotFound
        } else {
            Trouble::Other
        },
    };
    let mut emit = |effects: &[Effect<'_>]| frame.emit_command(purpose, turn, effects, out);
    match (code, kind) {
        // Too little of the text was captured to say which kind of 404 this is.
        (NOT_FOUND, _) if !text.is_whole() && NOTHING_NEW.starts_with(text.bytes) => emit(&[]),
        (FIRST_ERROR.., &RequestKind::Put(tag)) => {
            let settle = Settle {
                reason: Some(reason),
                ..Settle::new(tag..=tag, Outcome::ConfirmNack)
            };
            emit(&[Effect::Refused(reason), Effect::Settled(settle)]);
        }
        (FIRST_ERROR.., &RequestKind::Commit(transaction)) => {
            emit(&[Effect::Refused(reason), Effect::RolledBack(transaction)]);
        }
        (FIRST_ERROR.., _) => emit(&[Effect::Refused(reason)]),
        (OK, &RequestKind::Put(tag)) => {
            emit(&[Effect::Settled(Settle::new(tag..=tag, Outcome::Confirm))]);
        }
        (OK, &RequestKind::Commit(transaction)) => emit(&[Effect::Committed(transaction)]),
        (OK, &RequestKind::RollBack(transaction)) => emit(&[Effect::RolledBack(transaction)]),
        (OK, _) if verb == Some(Verb::Version) && text.is_whole() => {
            emit(&[Effect::Introduced {
                properties: &|visitor: &mut dyn Visitor| visitor.put("version", text.bytes),
                product: Some(b"MetaQ"),
                version: Some(text.bytes),
            }]);
        }
        _ => emit(&[]),
    }
}

/// A result has the purpose of its request, unless that request published a message.
fn result_purpose(request: Option<&Request>) -> Purpose {
    let Some(request) = request else {
        return Purpose::Control;
    };
    match (request.verb.purpose(), &request.kind) {
        (Purpose::Publish, RequestKind::Put(_)) => Purpose::Settle,
        // The put's message could not be read, so there is nothing to settle.
        (Purpose::Publish, _) => Purpose::Control,
        (purpose, _) => purpose,
    }
}

/// Reports the records in a value, whose data is a slice of a segment file. `fetch` is the get that
/// it answers, if that is known.
fn emit_records(
    frame: &Frame<'_>,
    fetch: Option<&Fetch>,
    pending: &mut PendingRequests,
    out: &mut Emitter<'_>,
) {
    let start = frame.line.size;
    let end = frame.line.frame_size();
    let first_location = fetch.map(Fetch::location).unwrap_or_default();
    let location_at = |at: usize| first_location.advanced_by((at - start) as u64);
    let mut delivered = match fetch.map(|fetch| pending.delivered_offsets(fetch)) {
        Some(Ok(offsets)) => offsets,
        Some(Err(limit)) => {
            out.fault(Fault::Limit(limit));
            None
        }
        None => None,
    };

    let mut at = start;
    while at + HEADER_SIZE <= end {
        let piece = frame.piece_at(at);
        let Some(header) = Header::read(piece) else {
            // The header lies in a hole, so we have to search for the next record.
            out.unread();
            at = frame.record_after_hole(at).unwrap_or(end);
            continue;
        };
        if header.has_negative_length() {
            out.flaw(Flaw::expected("a record, whose length is not negative", at));
            return;
        }
        let record_size = HEADER_SIZE + header.length;
        let next = at + record_size;
        if next > end {
            // A value may end within a record. The consumer then asks for that record again.
            return;
        }

        let data = frame.part(at + HEADER_SIZE..next);
        let raw = header.with_data(data);
        if let Some(record) = raw.parse(Kind::Deliver, location_at(at), out.context.disclosure) {
            let redelivered = match (&mut delivered, location_at(next).offset) {
                (Some(delivered), Some(end_offset)) => note_delivery(delivered, end_offset),
                _ => false,
            };
            let captured = &piece[..piece.len().min(record_size)];
            let masks = out.masks_for(captured, |masks| {
                masks::record(header, &data, HEADER_SIZE..record_size, masks)
            });
            out.message(&Message {
                consumer: first_location.group,
                queue: fetch.map(|fetch| &*fetch.queue),
                redelivered,
                wire: Wire::new(&[captured]).with_masks(masks.as_deref()),
                ..record.message()
            });
            record.report_damage(at + HEADER_SIZE, out);
        } else {
            out.unread();
        }
        at = next;
    }
}

/// Extends the `delivered` offsets of a partition over a record that ends at `end_offset`. Returns
/// whether they covered it already, which makes this a redelivery.
fn note_delivery(delivered: &mut Range<i64>, end_offset: i64) -> bool {
    let is_redelivery = end_offset <= delivered.end;
    delivered.end = delivered.end.max(end_offset);
    is_redelivery
}
