//! Values on one line, and what they mean where a number alone says little.

use super::{Clock, Ink, Text, text};
use crate::model::*;

/// To cut a value shorter than this would save nothing worth having.
const SHORTEST: usize = 24;

/// Writes a value in about `room` bytes. Strings are quoted only where they would be hard to make out.
pub fn inline(text: &mut Text, value: Value<'_>, room: usize) {
    match value {
        Value::Null => text.put("null"),
        Value::Bool(it) => text.put(if it { "true" } else { "false" }),
        Value::Int(it) => text.number(it),
        Value::Uint(it) => text.number(it),
        Value::Float(it) => text.show(format_args!("{it:?}")),
        Value::Double(it) => text.show(format_args!("{it:?}")),
        Value::Text(it) if it.is_empty() || it[..it.len().min(room)].contains(&b' ') => {
            quoted(text, it, room)
        }
        Value::Text(it) => text.wire_within(it, room),
        Value::Json(it) => text.wire_within(it.as_bytes(), room),
        Value::Bytes(it) | Value::Base64(it) => hex(text, it, room / 2),
        Value::List(fields) => entries(text.put("["), fields, room).put("]"),
        Value::Map(fields) => entries(text.put("{"), fields, room).put("}"),
    };
}

pub fn quoted<'t>(text: &'t mut Text, string: &[u8], room: usize) -> &'t mut Text {
    text.put("\"").wire_within(string, room).put("\"")
}

fn hex<'t>(text: &'t mut Text, bytes: &[u8], count: usize) -> &'t mut Text {
    text.put(if bytes.is_empty() { "\"\"" } else { "0x" });
    bytes
        .iter()
        .take(count)
        .for_each(|&byte| _ = text.put(hex_digits(byte)));
    text.put(if bytes.len() > count { "…" } else { "" })
}

fn hex_digits(byte: u8) -> &'static str {
    static PAIRS: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| (0..=255).map(|byte: u8| format!("{byte:02x}")).collect());
    &PAIRS[2 * usize::from(byte)..][..2]
}

fn entries<'t>(text: &'t mut Text, fields: &dyn Fields, room: usize) -> &'t mut Text {
    let (start, mut cut) = (text.size(), false);
    fields.each(|field| {
        let used = text.size() - start;
        if used >= room {
            cut = true;
            return;
        }
        text.put(if used == 0 { "" } else { ", " });
        if !field.name.is_empty() {
            text.wire_within(field.name, room.max(super::describe::NAME))
                .put("=");
        }
        inline(text, field.value, (room - used).max(SHORTEST));
    });
    text.put(if cut { ", …" } else { "" })
}

/// One line of a hex dump: the offset, up to `across` bytes, and those of them that are ASCII.
pub fn hex_line(text: &mut Text, offset: usize, bytes: &[u8], across: usize) {
    text.paint(Ink::Dim, format_args!("{offset:04x} "));
    bytes
        .iter()
        .for_each(|&byte| _ = text.put(" ").put(hex_digits(byte)));
    text.spaces(3 * (across - bytes.len()) + 2);
    bytes.iter().for_each(|&byte| {
        _ = text.wire([if (b' '..0x7f).contains(&byte) {
            byte
        } else {
            b'.'
        }])
    });
}

/// What a field of an Envelope or of the properties means, if that is not plain to see.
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
        (b"reply_to", Value::Text(to)) if to.starts_with(b"amq.rabbitmq.reply-to") => {
            Some("direct reply-to".into())
        }
        (b"JMSExpiration", Value::Int(0)) => Some("never".into()),
        (_, value) => {
            let unit = match field.wire_type? {
                WireType::Timestamp => 1_000_000_000,
                WireType::TimestampMillis => 1_000_000,
                _ => return None,
            };
            Some(clock.date(Time(
                value.as_int().filter(|&it| it != 0)?.checked_mul(unit)?,
            )))
        }
    }
}
