//! Values on one line, and what they mean where a number alone says little.

use super::{Clock, Ink, Text, text};
use crate::model::{DIRECT_REPLY_TO, Field, Fields, Span, Time, Value, WireType};
use crate::views::wire_excerpt::NAME_ROOM;

/// A value in a table or a list gets at least this many bytes, since a shorter cut saves too
/// little.
const LEAST_NESTED_ROOM: usize = 24;

/// Writes a value in about `room` bytes. Strings are quoted only where they would be hard to make
/// out.
pub fn inline(text: &mut Text, value: Value<'_>, room: usize) {
    match value {
        Value::Null => text.put("null"),
        Value::Bool(flag) => text.put(if flag { "true" } else { "false" }),
        Value::Int(number) => text.number(number),
        Value::Uint(number) => text.number(number),
        Value::Float(number) => text.show(format_args!("{number:?}")),
        Value::Double(number) => text.show(format_args!("{number:?}")),
        Value::Text(string)
            if string.is_empty() || string[..string.len().min(room)].contains(&b' ') =>
        {
            quoted(text, string, room)
        }
        Value::Text(string) => text.wire_up_to(string, room),
        Value::Json(json) => text.wire_up_to(json.as_bytes(), room),
        Value::Bytes(bytes) | Value::Base64(bytes) => hex(text, bytes, room / 2),
        Value::List(fields) => entries(text.put("["), fields, room).put("]"),
        Value::Map(fields) => entries(text.put("{"), fields, room).put("}"),
    };
}

pub fn quoted<'t>(text: &'t mut Text, string: &[u8], room: usize) -> &'t mut Text {
    text.put("\"").wire_up_to(string, room).put("\"")
}

fn hex<'t>(text: &'t mut Text, bytes: &[u8], count: usize) -> &'t mut Text {
    text.put(if bytes.is_empty() { "\"\"" } else { "0x" });
    for byte in bytes.iter().take(count) {
        text.show(format_args!("{byte:02x}"));
    }
    text.put(if bytes.len() > count { "…" } else { "" })
}

/// Writes the fields of a table or a list, until they have taken about `room` bytes.
fn entries<'t>(text: &'t mut Text, fields: &dyn Fields, room: usize) -> &'t mut Text {
    let start = text.size();
    let mut cut = false;
    fields.each(|field| {
        let used = text.size() - start;
        if used >= room {
            cut = true;
            return;
        }
        text.put(if used == 0 { "" } else { ", " });
        if !field.name.is_empty() {
            text.wire_up_to(field.name, room.max(NAME_ROOM)).put("=");
        }
        inline(text, field.value, (room - used).max(LEAST_NESTED_ROOM));
    });
    text.put(if cut { ", …" } else { "" })
}

/// Writes one line of a hex dump: the offset, the bytes, and those of them that are ASCII.
/// A short line is padded to the width of `bytes_per_line` bytes.
pub fn hex_line(text: &mut Text, offset: usize, bytes: &[u8], bytes_per_line: usize) {
    text.paint(Ink::Dim, format_args!("{offset:04x} "));
    for byte in bytes {
        text.show(format_args!(" {byte:02x}"));
    }
    text.spaces(3 * (bytes_per_line - bytes.len()) + 2);
    for &byte in bytes {
        let is_printable = (b' '..=b'~').contains(&byte);
        text.wire([if is_printable { byte } else { b'.' }]);
    }
}

/// Returns what a field of an Envelope or of the properties means, if that is not plain to see.
pub fn explain(field: &Field<'_>, clock: &Clock) -> Option<Text> {
    let millis = |millis: i64| Some(text!("{}", Span::millis(millis)));
    match (field.name, field.value) {
        (b"exchange", Value::Text(b"")) => Some("the default exchange".into()),
        (b"delivery_mode", mode) => match mode.as_int()? {
            1 => Some("transient".into()),
            2 => Some("persistent".into()),
            _ => None,
        },
        (b"expiration" | b"original-expiration", Value::Text(ttl)) => millis(
            str::from_utf8(ttl)
                .ok()?
                .parse()
                .ok()
                .filter(|&ttl| ttl >= 0)?,
        ),
        (b"ttl" | b"x-message-ttl" | b"x-delay", ttl) => {
            millis(ttl.as_int().filter(|&ttl| ttl > 0)?)
        }
        (b"reply_to", Value::Text(to)) if to.starts_with(DIRECT_REPLY_TO) => {
            Some("direct reply-to".into())
        }
        (b"JMSExpiration", Value::Int(0)) => Some("never".into()),
        (_, value) => {
            let unit = match field.wire_type? {
                WireType::Timestamp => 1_000_000_000,
                WireType::TimestampMillis => 1_000_000,
                _ => return None,
            };
            let since_1970 = value.as_int().filter(|&time| time != 0)?;
            Some(clock.date(Time(since_1970.checked_mul(unit)?)))
        }
    }
}
