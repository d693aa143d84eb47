//! Redacts a JMS message that is serialized into a body, so that it keeps its JMS view.

use std::ops::Range;

use super::serialized::{is_serialized, read_scalar_head, tag};
use crate::content::java::Input;
use crate::model::pseudonym::{self, Scalar};
use crate::model::{Mask, Masks, Sensitive, is_structural_header, names_credential};
use crate::util::cursor::Read;

/// The payload of the smallest frame that peers may agree on. A larger body can reach a consumer in
/// other pieces than it left its publisher, and both must be redacted in the same way.
const ALWAYS_IN_ONE_FRAME: usize = 4096 - 8;

/// The JMS headers that are not the application's data, without their common prefix.
const STRUCTURAL_HEADERS: [&str; 8] = [
    "delivery.mode",
    "delivery.time",
    "destination",
    "expiration",
    "priority",
    "redelivered",
    "reply.to",
    "timestamp",
];

/// Masks the values and the JMS body in a whole `body`, which is a slice of the frame. Returns
/// `false`, and masks nothing, unless it is a small message whose headers and properties can be
/// read.
pub fn redact(body: &[u8], masks: &mut Masks<'_>) -> bool {
    if body.len() > ALWAYS_IN_ONE_FRAME || !is_serialized(body) {
        return false;
    }
    let mut found = Vec::new();
    let Ok(jms_body_start) = find_values(body, masks, &mut found) else {
        return false;
    };
    for mask in found {
        masks.add(mask);
    }
    // The internal id tells one message from another, so the JMS body needs no pseudonym.
    masks.hide_range(Sensitive::Body, masks.range_of(&body[jms_body_start..]));
    true
}

/// Adds a mask for each value to `found`, and returns where the JMS body starts.
fn find_values(body: &[u8], masks: &Masks<'_>, found: &mut Vec<Mask>) -> Read<usize> {
    let is_structural_jms_header = |name: &[u8]| {
        let short_name = name.strip_prefix(b"rmq.jms.message.").unwrap_or(name);
        STRUCTURAL_HEADERS.map(str::as_bytes).contains(&short_name)
    };
    let mut input = Input::open(body)?;
    let _class = input.utf()?;
    let _internal_id = input.utf()?;

    // The JMS headers come first, and then the properties.
    for is_structural in [is_structural_jms_header, is_structural_header] {
        for _ in 0..u32::from_be_bytes(input.array()?) {
            let name = input.utf()?;
            let [tag] = input.array()?;
            if tag == tag::OBJECT && is_structural(&name) {
                input.object(&name)?;
                continue;
            }
            // A value can span several blocks, and the headers between them must stay readable.
            let (scalar, size) = read_scalar_head(&mut input, tag)?;
            let mut value = Vec::new();
            let mut pieces = Vec::new();
            input.pieces(size, |piece| {
                value.extend_from_slice(piece);
                pieces.push(masks.range_of(piece));
            })?;
            if names_credential(&name) && scalar != Scalar::Boolean {
                spread(&vec![Mask::FILL; size], pieces, found);
            } else if !is_structural(&name) {
                spread(&pseudonym::encoded(scalar, &value), pieces, found);
            }
        }
    }
    Ok(input.position())
}

/// Adds the masks that write `replacement` over these pieces of the frame.
fn spread(mut replacement: &[u8], pieces: Vec<Range<usize>>, found: &mut Vec<Mask>) {
    for piece in pieces {
        let (part, rest) = replacement.split_at(piece.len());
        found.push(Mask::replacing(Sensitive::Value, piece.start, part));
        replacement = rest;
    }
}
