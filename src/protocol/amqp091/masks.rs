//! Where credentials, bodies and unreadable bytes lie in a frame.

use std::ops::Range;

use super::args::Call;
use super::frame::{self, HEAD};
use super::header::{Header, Property, quotes_body};
use super::table::Container;
use super::{jms, login};
use crate::limits;
use crate::model::{Masks, Sensitive};
use crate::util::cursor::Cursor;

/// A frame's head, and the two numbers that name its method or class.
pub const TITLE: usize = HEAD + 4;

/// `call` is `None` if the frame's arguments cannot be read.
pub fn method(frame: &[u8], call: Option<&Call<'_>>, masks: &mut Masks<'_>) {
    let arguments = TITLE..frame.len() - 1;
    let Some(call) = call else {
        return masks.hide_range(Sensitive::Undecoded, arguments);
    };
    call.tables()
        .for_each(|table| table.hide_credentials(masks));
    match (login::of(call), call.surplus()) {
        (None, surplus) => masks.hide(Sensitive::Undecoded, surplus),
        (Some(login), []) => masks.hide(Sensitive::Credential, login.credential),
        // One of the lengths is wrong, so the credential may be anywhere.
        (Some(_), _) => masks.hide_range(Sensitive::Credential, arguments),
    }
}

pub fn header(frame: &[u8], masks: &mut Masks<'_>) {
    let mut header = Header::default();
    if header.read(frame::payload_of(frame)).is_err() {
        return masks.hide_range(Sensitive::Undecoded, TITLE..frame.len() - 1);
    }
    if let Some(table) = header.get(Property::Headers) {
        let table = Container::table(Cursor::new(table));
        table.hide_credentials(masks);
        if masks.disclosure.hides(Sensitive::Body) {
            let quotes = table.entries().filter(|entry| quotes_body(entry.name));
            quotes
                .filter_map(|entry| entry.text())
                .for_each(|text| masks.hide(Sensitive::Body, text));
        }
    }
    masks.hide(Sensitive::Undecoded, header.surplus());
}

/// Follows one body through its frames. RabbitMQ's JMS client writes a message's properties at the start
/// of its body, and a credential among them can span frames.
#[derive(Clone, Copy)]
pub enum BodyScan {
    /// So many frames have passed, and JMS properties may be still to come.
    Opening { frames: usize },
    /// The rest is the application's own.
    Content,
    /// The JMS properties could not be followed to their end.
    Lost,
}

/// One frame's part of a body.
pub struct BodyPart<'a> {
    /// The body before this frame, or `None` if some of it is missing.
    pub earlier: Option<&'a [u8]>,
    /// The frame's payload, up to the first hole.
    pub start: &'a [u8],
    /// Where the whole payload lies in the frame.
    pub payload: Range<usize>,
    /// Whether the message's header is that of a JMS client.
    pub mentions_jms: bool,
}

impl BodyScan {
    pub const START: BodyScan = BodyScan::Opening { frames: 0 };

    pub fn hide(&mut self, part: &BodyPart<'_>, masks: &mut Masks<'_>) {
        match (*self, part.earlier) {
            _ if masks.disclosure.hides(Sensitive::Body) => {
                masks.hide_range(Sensitive::Body, part.payload.clone())
            }
            (BodyScan::Content, _) => {}
            (BodyScan::Opening { frames }, Some(earlier)) if frames < limits::SECTION_FRAMES => {
                let is_complete = hide_jms_credentials(earlier, part, masks);
                let after_hole = part.payload.start + part.start.len()..part.payload.end;
                *self = match (is_complete, after_hole.is_empty()) {
                    (true, _) => BodyScan::Content,
                    (false, true) => BodyScan::Opening { frames: frames + 1 },
                    (false, false) => {
                        masks.hide_range(Sensitive::Undecoded, after_hole);
                        BodyScan::Lost
                    }
                };
            }
            _ => {
                masks.hide_range(Sensitive::Undecoded, part.payload.clone());
                *self = BodyScan::Lost;
            }
        }
    }
}

/// Returns whether no JMS property can follow the bytes in hand.
fn hide_jms_credentials(earlier: &[u8], part: &BodyPart<'_>, masks: &mut Masks<'_>) -> bool {
    let opening = Vec::from_iter(
        earlier
            .iter()
            .chain(part.start)
            .take(jms::SIGNATURE)
            .copied(),
    );
    if !jms::is_serialized(&opening) {
        let is_whole_frame = part.start.len() == part.payload.len();
        return opening.len() == jms::SIGNATURE || !(part.mentions_jms || is_whole_frame);
    }
    let body = [earlier, part.start].concat();
    let credentials = jms::Credentials::in_body(&body);
    for mask in credentials
        .masks
        .iter()
        .filter_map(|mask| mask.within(earlier.len()..body.len()))
    {
        masks.add(mask.shifted(part.payload.start));
    }
    credentials.are_all_found
}
