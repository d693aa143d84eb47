//! Finds the credentials, values, bodies and unreadable bytes in a frame, so that they can be
//! masked.

use std::ops::Range;

use super::arguments::MethodCall;
use super::frame::{self, HEAD_AND_IDS_SIZE};
use super::header::{ContentHeader, quotes_body};
use super::methods::args;
use super::structure::STRUCTURE;
use super::table::Container;
use super::{jms, login};
use crate::limits;
use crate::model::pseudonym::{BodyPseudonym, Scalar};
use crate::model::{Bodies, Masks, Sensitive, Side, is_structural_header};
use crate::protocol::error_text;

/// Masks a method frame. `call` is `None` if the frame's arguments cannot be read.
pub fn hide_in_method(
    frame: &[u8],
    call: Option<&MethodCall<'_>>,
    from: Side,
    masks: &mut Masks<'_>,
) {
    let Some(call) = call else {
        masks.hide_range(Sensitive::Undecoded, behind_ids(frame));
        return;
    };
    call.each_table(|table| table.hide_credentials(masks));
    if masks.disclosure.redacts() {
        call.each_table(|table| redact_arguments(call.method.name, table, masks));
        // Only the two kinds of close have such a text, and they have the same arguments.
        if !(STRUCTURE.error_texts)(call.method.name, from).is_empty() {
            let close: args::Close = call.args();
            masks.replace_value(close.reply_text.bytes, error_text::redacted);
        }
    }
    let trailing = call.trailing_bytes();
    match login::of(call) {
        None => masks.hide(Sensitive::Undecoded, trailing),
        Some(login) if trailing.is_empty() => masks.hide(Sensitive::Credential, login.credential),
        // One of the lengths is wrong, so the credential may be anywhere.
        Some(_) => masks.hide_range(Sensitive::Credential, behind_ids(frame)),
    }
}

/// Masks a content header frame.
pub fn hide_in_header(frame: &[u8], masks: &mut Masks<'_>) {
    let mut header = ContentHeader::default();
    if header.read(frame::payload_of(frame)).is_err() {
        masks.hide_range(Sensitive::Undecoded, behind_ids(frame));
        return;
    }
    if let Some(headers) = header.headers() {
        headers.hide_credentials(masks);
        if masks.disclosure.bodies == Bodies::SizeOnly {
            for entry in headers.entries().filter(|entry| quotes_body(entry.name)) {
                masks.hide(Sensitive::Body, entry.text().unwrap_or_default());
            }
        }
    }
    if masks.disclosure.redacts() {
        redact_properties(&header, masks);
    }
    masks.hide(Sensitive::Undecoded, header.trailing_bytes());
}

/// Replaces the application's values in the table of a method, if that quotes any.
fn redact_arguments(method: &str, arguments: Container<'_>, masks: &mut Masks<'_>) {
    let quotes_data = |name| (STRUCTURE.quotes_data)(method, name);
    if quotes_data(b"arguments") {
        redact_headers(arguments, masks);
    }
    for entry in arguments.entries().filter(|entry| quotes_data(entry.name)) {
        entry.hide_values(masks);
    }
}

fn redact_properties(header: &ContentHeader<'_>, masks: &mut Masks<'_>) {
    for (name, value) in header.strings() {
        if !STRUCTURE.properties.contains(&name) {
            masks.hide_value(Scalar::Text, value);
        }
    }
    if let Some(headers) = header.headers() {
        redact_headers(headers, masks);
    }
}

fn redact_headers(headers: Container<'_>, masks: &mut Masks<'_>) {
    for entry in headers.entries() {
        // This is how RabbitMQ's JMS client marks a plain body as text.
        let names_jms_class = entry.name == b"JMSType" && entry.text() == Some(b"TextMessage");
        if !is_structural_header(entry.name) && !names_jms_class {
            entry.hide_values(masks);
        }
    }
}

/// The part of a frame between the two ids that start its payload and its end marker.
fn behind_ids(frame: &[u8]) -> Range<usize> {
    HEAD_AND_IDS_SIZE..frame.len() - 1
}

/// Follows one body through its frames, to mask it. RabbitMQ's JMS client writes a message's
/// properties at the start of its body, and a credential among them can span frames.
pub enum BodyScan {
    /// All of the body is being replaced by this pseudonym.
    Redacting(Box<BodyPseudonym>),
    /// JMS properties may still be to come.
    Searching { frames_passed: usize },
    /// No JMS property can follow, so the rest is the application's own data.
    Done,
    /// The JMS properties could not be followed to their end, so the rest is masked.
    Lost,
}

/// One frame's part of a body.
pub struct BodyPart<'a> {
    /// The size of the whole body.
    pub body_size: u64,
    /// The body before this frame, or `None` if some of it is missing.
    pub earlier: Option<&'a [u8]>,
    /// The frame's payload, up to the first hole.
    pub captured: &'a [u8],
    /// Where the whole payload lies in the frame.
    pub payload: Range<usize>,
    /// Whether the message's content header is that of a JMS client.
    pub mentions_jms: bool,
}

impl BodyScan {
    pub const START: BodyScan = BodyScan::Searching { frames_passed: 0 };

    /// Masks the next frame of the body.
    pub fn hide(&mut self, part: &BodyPart<'_>, masks: &mut Masks<'_>) {
        if masks.disclosure.bodies == Bodies::SizeOnly {
            masks.hide_range(Sensitive::Body, part.payload.clone());
            return;
        }
        if masks.disclosure.redacts() {
            self.redact(part, masks);
            return;
        }
        match (&*self, part.earlier) {
            (BodyScan::Done, _) => {}
            (&BodyScan::Searching { frames_passed }, Some(earlier))
                if frames_passed < limits::SECTION_FRAMES =>
            {
                let is_done = hide_jms_credentials(earlier, part, masks);
                let from_hole = part.payload.start + part.captured.len()..part.payload.end;
                if is_done {
                    *self = BodyScan::Done;
                } else if from_hole.is_empty() {
                    let frames_passed = frames_passed + 1;
                    *self = BodyScan::Searching { frames_passed };
                } else {
                    masks.hide_range(Sensitive::Undecoded, from_hole);
                    *self = BodyScan::Lost;
                }
            }
            // The search has been lost, lacks earlier bytes, or has gone on for too many frames.
            _ => {
                masks.hide_range(Sensitive::Undecoded, part.payload.clone());
                *self = BodyScan::Lost;
            }
        }
    }

    /// Replaces the next frame of the body by its share of the pseudonym. From a hole on, there is
    /// only filler.
    fn redact(&mut self, part: &BodyPart<'_>, masks: &mut Masks<'_>) {
        if part.captured.len() as u64 == part.body_size && jms::redact(part.captured, masks) {
            return;
        }
        masks.hide_range(Sensitive::Body, part.payload.clone());
        if part.captured.len() < part.payload.len() {
            *self = BodyScan::Lost;
        } else if let BodyScan::Searching { .. } = self {
            *self = BodyScan::Redacting(Box::new(BodyPseudonym::new(part.body_size)));
        }
        if let BodyScan::Redacting(pseudonym) = self {
            masks.sign_body(pseudonym, part.captured, part.payload.end);
        }
    }
}

/// Masks the JMS credentials in this part of a body. Returns whether the search is done, because
/// no JMS property can follow the captured bytes.
fn hide_jms_credentials(earlier: &[u8], part: &BodyPart<'_>, masks: &mut Masks<'_>) -> bool {
    let so_far = earlier.iter().chain(part.captured);
    let signature: Vec<u8> = so_far.take(jms::SIGNATURE_SIZE).copied().collect();
    if !jms::is_serialized(&signature) {
        // If the signature is incomplete, the next frame may complete it. After a hole it cannot,
        // and then the content header decides whether the body may be a JMS message.
        let has_hole = part.captured.len() != part.payload.len();
        return signature.len() == jms::SIGNATURE_SIZE || (has_hole && !part.mentions_jms);
    }

    let body = [earlier, part.captured].concat();
    let credentials = jms::Credentials::in_body(&body);
    for mask in &credentials.masks {
        if let Some(in_this_frame) = mask.within(earlier.len()..body.len()) {
            masks.add(in_this_frame.shifted(part.payload.start));
        }
    }
    credentials.are_all_found
}
