//! A few words on a command, a route or a connection, the same in every view.

use super::{Ink, Text, text, value};
use crate::model::*;

/// More of a name than this would not fit on a line.
pub const NAME: usize = 120;

pub const fn arrow(from: Side) -> &'static str {
    match from {
        Side::Client => "─▶",
        Side::Server => "◀─",
    }
}

pub const fn sign(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "ℹ",
        Severity::Warning => "⚠",
        Severity::Error => "✖",
    }
}

/// As in `2/1`: the connection's number, and the channel if there is one.
#[inline]
pub fn place(text: &mut Text, connection: u64, channel: Option<u16>) -> &mut Text {
    text.number(connection);
    match channel {
        Some(channel) => text.put("/").number(channel),
        None => text,
    }
}

/// As in `conn 2/1 "thumbnailer"`.
pub fn connection(connection: &Connection, channel: Option<u16>) -> Text {
    let mut text = Text::from("conn ");
    place(&mut text, connection.number, channel);
    if let Some(name) = connection.name() {
        value::quoted(text.put(" "), name.as_bytes(), NAME);
    }
    text
}

/// As in `news / news.sport`. The default exchange goes without saying.
pub fn route(route: Route<'_>) -> Text {
    let parts = [route.exchange.unwrap_or_default(), route.key];
    Text::join(parts.map(|part| Text::build(|text| text.wire_within(part, NAME))), " / ")
}

/// Why a command closes, refuses or returns something.
#[inline]
pub fn reason_of<'a>(command: &Command<'a>) -> Option<Reason<'a>> {
    command.effects.iter().find_map(|effect| match effect {
        Effect::Goodbye(reason) | Effect::ChannelClosed(reason) => *reason,
        Effect::Settled(settle) => settle.reason,
        Effect::LoginRefused(reason)
        | Effect::ConnectionFailed(reason)
        | Effect::Refused(reason)
        | Effect::Returned(reason) => Some(*reason),
        _ => None,
    })
}

fn reason(text: &mut Text, reason: &Reason<'_>, room: usize) {
    text.ink(if reason.trouble == Trouble::None { Ink::Plain } else { Ink::Error });
    if let Some(code) = reason.code {
        text.put(" ").number(code);
    }
    let is_news = |name: &&[u8]| reason.trouble != Trouble::None && !reason.text.starts_with(name);
    if let Some(condition) = reason.condition.filter(is_news) {
        text.put(" ").wire_within(condition, room);
    }
    if !reason.text.is_empty() {
        text.put(" ").wire_within(reason.text, room);
    }
    text.ink(Ink::Plain);
    if let Some(culprit) = reason.culprit {
        text.put(" (in ").put(culprit).put(")");
    }
}

/// The arguments that say something, each after a space, in about `room` bytes: a flag that is set by
/// its name, and the rest as `name=value`. With unlimited room, all of them under their own names.
#[inline]
pub fn arguments(text: &mut Text, command: &Command<'_>, room: usize) {
    if room == usize::MAX {
        return command.args.each(|it| value::inline(text.put(" ").wire(it.name).put("="), it.value, room));
    }
    let (start, why) = (text.size(), reason_of(command));
    if let Some(why) = &why {
        reason(text, why, room);
    }
    let mut introduces = false;
    for effect in command.effects {
        if let Effect::Introduced { product, version, .. } = effect {
            introduces = product.is_some();
            [product, version].into_iter().flatten().for_each(|it| _ = text.put(" ").wire_within(it, NAME));
        }
    }
    let mut cut = false;
    command.args.each(|Field { name, value, .. }| {
        let in_reason = || {
            matches!(
                name,
                b"reply_code" | b"reply_text" | b"class_id" | b"method_id" | b"error" | b"exception"
            )
        };
        match value {
            Value::Null | Value::Bool(false) | Value::Text(b"") | Value::Bytes(b"") => {}
            Value::Uint(0) if name == b"prefetch_size" => {}
            _ if why.is_some() && in_reason() => {}
            Value::Map(fields) | Value::List(fields) if introduces || is_empty(fields) => {}
            _ if text.size() - start >= room => cut = true,
            Value::Bool(true) => _ = text.put(" ").wire(name),
            _ => {
                let left = room - (text.size() - start);
                text.put(" ").ink(Ink::Dim).wire(shortened(name)).put("=").ink(Ink::Plain);
                value::inline(text, value, left.min(NAME));
            }
        }
    });
    text.put(if cut { " …" } else { "" });
}

pub fn is_empty(fields: &dyn Fields) -> bool {
    let mut empty = true;
    fields.each(|_| empty = false);
    empty
}

#[inline]
fn shortened(name: &[u8]) -> &[u8] {
    match name {
        b"delivery_tag" => b"tag",
        b"routing_key" => b"key",
        b"consumer_tag" => b"consumer",
        b"prefetch_count" => b"prefetch",
        b"message_count" => b"messages",
        b"consumer_count" => b"consumers",
        _ => name,
    }
}

/// As in `✖ unknown-delivery-tag`.
pub fn code(code: Code) -> Text {
    text!(code.severity().into(), "{} {code}", sign(code.severity()))
}

/// What a finding has to say about a command.
pub fn alarm<'t>(text: &'t mut Text, (code, why): (Code, &str)) -> &'t mut Text {
    let why = if why.is_empty() { code.name() } else { why };
    text.paint(code.severity().into(), format_args!("{} {why}", sign(code.severity())))
}
