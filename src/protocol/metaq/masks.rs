//! Where bodies lie in a command. MetaQ has no credentials.
//!
//! A checksum would let a reader test guesses at a body, so it is replaced together with the body.

use std::ops::Range;

use super::Frame;
use super::line::{Arg, Verb};
use super::record::{self, HEADER, Header};
use crate::model::{Body, Mask, Masks, Sensitive};

pub fn command(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    match frame.line.verb {
        _ if !masks.disclosure.hides(Sensitive::Body) => {}
        Verb::Put | Verb::Sync => put(frame, masks),
        Verb::Value => value(frame, masks),
        _ => {}
    }
}

fn put(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    let (line, data) = (&frame.line, frame.data());
    let flag = line.number(Arg::Flag).unwrap_or(0) as i32;
    masks.hide_range(
        Sensitive::Body,
        line.size + record::body_start(flag, &data)..line.frame_size(),
    );
    let Some((word, stated)) = line.word(Arg::Checksum).zip(line.number(Arg::Checksum)) else {
        return;
    };
    // The new checksum may need more digits than the line has room for, so the put goes unchecked.
    let is_wrong =
        stated >= 0 && data.is_whole() && i64::from(record::checksum(data.bytes)) != stated;
    let digits = format!(
        "{:01$}",
        if is_wrong || word.len() < 2 {
            0
        } else {
            record::UNCHECKED
        },
        word.len()
    );
    masks.add(Mask::replacing(
        Sensitive::Body,
        masks.range_of(word).start,
        digits.as_bytes(),
    ));
}

fn value(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    let (mut at, end) = (frame.line.size, frame.line.frame_size());
    while at < end {
        at = match Header::read(frame.piece(at)) {
            Some(header) => {
                let data = at + HEADER..end.min(at + HEADER + header.length);
                stored(header, &frame.part(data.clone()), data.clone(), masks);
                data.end
            }
            None => {
                let next = frame.next_record(at).unwrap_or(end);
                masks.hide_range(Sensitive::Body, at..next);
                next
            }
        };
    }
}

/// Masks a record whose data lies at `place`, right behind its header. A wrong checksum stays wrong.
pub fn stored(header: Header, data: &Body<'_>, place: Range<usize>, masks: &mut Masks<'_>) {
    if !masks.disclosure.hides(Sensitive::Body) {
        return;
    }
    let body = Mask::new(
        Sensitive::Body,
        record::body_start(header.flag, data)..place.len(),
    );
    let mut masked = data.bytes.to_vec();
    body.apply(&mut masked);
    let is_wrong = record::checksum(data.bytes) != header.checksum;
    let checksum = record::checksum(&masked) ^ u32::from(is_wrong);
    masks.add(Mask::replacing(
        Sensitive::Body,
        place.start - HEADER + 4,
        &checksum.to_be_bytes(),
    ));
    masks.add(body.shifted(place.start));
}
