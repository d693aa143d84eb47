//! Masks the bodies and attributes in a command, if the user wants that. MetaQ has no credentials.
//!
//! A checksum would let a reader test guesses at a body, so it is replaced together with the body.
//! A checksum that was wrong stays wrong, so that a saved capture shows the same faults.

use std::ops::Range;

use super::frame::Frame;
use super::line::{Arg, Verb};
use super::record::{CHECKSUM_OFFSET, HEADER_SIZE, Header, UNCHECKED, body_start, checksum};
use crate::model::pseudonym::Scalar;
use crate::model::{Body, Disclosure, Mask, Masks, Sensitive};

/// Masks the messages that a command carries.
pub fn command(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    if !masks.disclosure.hides(Sensitive::Body) {
        return;
    }
    match frame.line.verb {
        Verb::Put | Verb::Sync => put(frame, masks),
        Verb::Value => value(frame, masks),
        _ => {}
    }
}

/// Masks the body of a put or a sync, and the checksum in its line.
fn put(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    let line = &frame.line;
    let data = frame.data();
    let flag = line.number(Arg::Flag).unwrap_or(0) as i32;
    for mask in data_masks(flag, &data, masks.disclosure) {
        masks.add(mask.shifted(line.size));
    }

    let (Some(word), Some(stated)) = (line.word(Arg::Checksum), line.number(Arg::Checksum)) else {
        return;
    };
    // The masked data's checksum may need more digits than the line has room for, so the put is
    // marked as unchecked. It gets 0 if its checksum was wrong, or if there is no room for "-1".
    let is_wrong = stated >= 0 && data.is_whole() && i64::from(checksum(data.bytes)) != stated;
    let width = word.len();
    let replacement = if is_wrong || width < 2 { 0 } else { UNCHECKED };
    let digits = format!("{replacement:0width$}");
    let start = masks.range_of(word).start;
    masks.add(Mask::replacing(Sensitive::Body, start, digits.as_bytes()));
}

/// Masks each record in a value.
fn value(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    let end = frame.line.frame_size();
    let mut at = frame.line.size;
    while at < end {
        if let Some(header) = Header::read(frame.piece_at(at)) {
            let data_start = at + HEADER_SIZE;
            let data_end = end.min(data_start + header.length);
            let data = frame.part(data_start..data_end);
            record(header, &data, data_start..data_end, masks);
            at = data_end;
        } else {
            // Without a header, any byte up to the next record may belong to a body.
            let next = frame.record_after_hole(at).unwrap_or(end);
            masks.hide_range(Sensitive::Body, at..next);
            at = next;
        }
    }
}

/// Masks the body of a record, and gives its header the checksum of the masked data. `data_range`
/// says where the data lies in the bytes that `masks` is for, with the header directly in front.
pub fn record(header: Header, data: &Body<'_>, data_range: Range<usize>, masks: &mut Masks<'_>) {
    if !masks.disclosure.hides(Sensitive::Body) {
        return;
    }
    let mut masked_data = data.bytes.to_vec();
    for mask in data_masks(header.flag, data, masks.disclosure) {
        mask.apply(&mut masked_data);
        masks.add(mask.shifted(data_range.start));
    }

    // Flipping one bit keeps a wrong checksum wrong.
    let was_wrong = checksum(data.bytes) != header.checksum;
    let new_checksum = checksum(&masked_data) ^ u32::from(was_wrong);
    let checksum_start = data_range.start - HEADER_SIZE + CHECKSUM_OFFSET;
    masks.add(Mask::replacing(
        Sensitive::Body,
        checksum_start,
        &new_checksum.to_be_bytes(),
    ));
}

/// Returns the masks for a message's attribute and body, counted from the start of its data.
fn data_masks(flag: i32, data: &Body<'_>, disclosure: Disclosure) -> Vec<Mask> {
    let mut masks = Masks::new(data.bytes, disclosure);
    let body = body_start(flag, data)..data.size as usize;
    // The attribute follows its length. This range is empty if there is none.
    let attribute = size_of::<u32>().min(body.start)..body.start;
    match data.bytes.get(attribute.clone()) {
        Some(whole) => masks.hide_value(Scalar::Text, whole),
        None => masks.hide_range(Sensitive::Value, attribute),
    }
    match data.bytes.get(body.clone()) {
        Some(whole) => masks.hide(Sensitive::Body, whole),
        None => masks.hide_range(Sensitive::Body, body),
    }
    masks.into_list()
}
