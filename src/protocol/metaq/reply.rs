//! What a value or a result means, given the request that it answers.

use super::line::{Arg, Verb};
use super::record::{HEADER, Header};
use super::requests::{Fetch, RequestKind, Requests};
use super::{Frame, masks, purpose_of, report_damage};
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::cursor::Flaw;

const OK: i64 = 200;
const NOT_FOUND: i64 = 404;
/// Only its text tells the 404 of an idle consumer from that of an unknown topic.
const NOTHING_NEW: &[u8] = b"Could not find message at position";

pub fn read(frame: &Frame<'_>, opaque: i64, requests: &mut Requests, out: &mut Emitter<'_>) {
    let (request, turn) = (requests.take(opaque), Turn::Answers(opaque as u64));
    let verb = request.as_ref().map(|request| request.verb);
    let kind = request.map_or(RequestKind::Other, |request| request.kind);
    let fetch = if let RequestKind::Fetch(fetch) = &kind {
        Some(fetch)
    } else {
        None
    };
    let Some(code) = frame.line.number(Arg::Code) else {
        frame.announce(Purpose::Deliver, turn, &[], out);
        return records(frame, fetch, requests, out);
    };
    let text = frame.data();
    let purpose = if let RequestKind::Store(_) = kind {
        Purpose::Settle
    } else {
        Purpose::Control
    };
    let purpose = verb
        .map(purpose_of)
        .filter(|&it| it != Purpose::Publish)
        .unwrap_or(purpose);
    let mut announce = |effects: &[Effect<'_>]| frame.announce(purpose, turn, effects, out);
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
    match (code, &kind) {
        (NOT_FOUND, _) if text.bytes.starts_with(NOTHING_NEW) => {
            let queue = fetch.map(|fetch| &*fetch.queue);
            frame.announce(Purpose::Flow, turn, &[Effect::EmptyGet { queue }], out);
        }
        (NOT_FOUND, _) if !text.is_whole() && NOTHING_NEW.starts_with(text.bytes) => announce(&[]),
        (400.., &RequestKind::Store(tag)) => {
            let settle = Settle {
                reason: Some(reason),
                ..Settle::new(tag..=tag, Outcome::ConfirmNack)
            };
            announce(&[Effect::Refused(reason), Effect::Settled(settle)]);
        }
        (400.., &RequestKind::Commit(transaction)) => {
            announce(&[Effect::Refused(reason), Effect::RolledBack(transaction)])
        }
        (400.., _) => announce(&[Effect::Refused(reason)]),
        (OK, &RequestKind::Store(tag)) => {
            announce(&[Effect::Settled(Settle::new(tag..=tag, Outcome::Confirm))])
        }
        (OK, &RequestKind::Commit(transaction)) => announce(&[Effect::Committed(transaction)]),
        (OK, &RequestKind::RollBack(transaction)) => announce(&[Effect::RolledBack(transaction)]),
        (OK, _) if verb == Some(Verb::Version) && text.is_whole() => {
            announce(&[Effect::Introduced {
                properties: &|visitor: &mut dyn Visitor| visitor.put("version", text.bytes),
                product: Some(b"MetaQ"),
                version: Some(text.bytes),
            }])
        }
        _ => announce(&[]),
    }
}

/// A value is a slice of a segment file. It can end within a record, which the consumer then asks for again.
fn records(
    frame: &Frame<'_>,
    fetch: Option<&Fetch>,
    requests: &mut Requests,
    out: &mut Emitter<'_>,
) {
    let (first, end) = (frame.line.size, frame.line.frame_size());
    let (place, queue) = (
        fetch.map(Fetch::place).unwrap_or_default(),
        fetch.map(|fetch| &*fetch.queue),
    );
    let mut fetched = fetch.and_then(|fetch| {
        requests
            .fetched(fetch)
            .map_err(|limit| out.fault(Fault::Limit(limit)))
            .ok()?
    });
    let mut at = first;
    while at + HEADER <= end {
        let piece = frame.piece(at);
        let Some(header) = Header::read(piece) else {
            out.unread();
            at = frame.next_record(at).unwrap_or(end);
            continue;
        };
        if header.length > Header::LONGEST {
            return out.flaw(Flaw::expected("a record, whose length is not negative", at));
        }
        let data = at + HEADER..at + HEADER + header.length;
        if data.end > end {
            return;
        }
        let content = header.with(frame.part(data.clone()));
        let Some(record) = content.open(Kind::Deliver, place.plus((at - first) as u64)) else {
            out.unread();
            at = data.end;
            continue;
        };
        let behind = place.plus((data.end - first) as u64).offset;
        let redelivered = fetched
            .as_mut()
            .zip(behind)
            .is_some_and(|(fetched, behind)| {
                let had = behind <= fetched.end;
                fetched.end = fetched.end.max(behind);
                had
            });
        let parts = [&piece[..piece.len().min(data.end - at)]];
        let masks = out.masks_for(parts[0], |masks| {
            masks::stored(
                header,
                &frame.part(data.clone()),
                HEADER..HEADER + header.length,
                masks,
            )
        });
        out.message(&Message {
            consumer: place.group,
            queue,
            redelivered,
            wire: Wire::new(&parts).hiding(masks.as_deref()),
            ..record.message()
        });
        report_damage(&record, data.start, out);
        at = data.end;
    }
}
