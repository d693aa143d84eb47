//! Puts a message into the rest of a line: its size, its id and the start of its body.

use crate::model::{Bodies, Message, Value};
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Ink, Text, describe, value};
use crate::views::Extent;
use crate::views::messages::{Form, ShownBody};

/// A body's start is taken from this many of its bytes. That is more than fits on a line, because
/// many of them can be indentation.
const EXAMINED_BYTES: usize = 1024;

/// Returns a message's size and id, as in `35 B id=story-1`. An id that is longer than `id_room`
/// loses its start, since ids differ at the end.
pub fn size_and_id(message: &Message<'_>, id_room: usize) -> Text {
    let mut text = Text::of(Ink::Plain, Size(message.body.size));
    let Some(id) = message.message_id.filter(|id| !id.is_empty()) else {
        return text;
    };
    describe::name_and_equals(text.put(" "), b"id");
    if id.len() <= id_room {
        text.wire(id);
    } else {
        let end = &id[id.len() + 1 - id_room..];
        let is_within_a_character = |byte: &&u8| **byte & 0xc0 == 0x80;
        let skipped = end.iter().take_while(is_within_a_character).count();
        text.put("…").wire(&end[skipped..]);
    }
    text
}

/// Returns the start of the decoded body, in at most `room` columns.
pub fn body(message: &Message<'_>, bodies: Bodies, room: usize) -> Text {
    let mut text = Text::default();
    let mut write = |shown: &ShownBody<'_>| text = start_of(shown, room);
    if message.jms.is_some() && bodies == Bodies::Shown {
        ShownBody::in_full(message, write);
    } else {
        ShownBody::of_body(&message.body, Extent::Brief, bodies, &mut write);
    }
    text.clip(room).in_ink(Ink::Dim)
}

/// Returns the start of a body on one line. In text, each run of white space becomes one space.
fn start_of(shown: &ShownBody<'_>, room: usize) -> Text {
    let mut text = Text::default();
    let Some(content) = shown.content.as_ref().filter(|it| !it.bytes.is_empty()) else {
        return text;
    };
    if content.form == Form::Binary {
        value::inline(&mut text, Value::Bytes(&content.bytes), room);
        return text;
    }
    let start = &content.bytes[..content.bytes.len().min(EXAMINED_BYTES)];
    let words = start.split(u8::is_ascii_whitespace);
    for word in words.filter(|word| !word.is_empty()) {
        text.separate(" ").wire(word);
    }
    if start.len() < content.bytes.len() {
        text.put("…");
    }
    text
}
