//! A few words on a command, a route or a connection, the same in every view.

use super::{Ink, Text, text, value};
use crate::model::*;
use crate::tally::Client;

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

/// A longer name is most often a generated one, whose rest says nothing.
pub const CLIENT_NAME: usize = 28;

/// As in `"thumbnailer" 2/1`, or `conn 2/1` if it has no name.
pub fn client(client: &Client) -> Text {
    let mut text = Text::default();
    if let Some(name) = &client.name {
        value::quoted(&mut text, name, if name.len() > CLIENT_NAME { 16 } else { CLIENT_NAME }).put(" ");
    }
    text.put(if client.name.is_none() || client.channel.is_none() { "conn " } else { "" });
    place(&mut text, client.conn, client.channel);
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
        | Effect::ErrorReported(reason)
        | Effect::Refused(reason)
        | Effect::Returned(reason) => Some(*reason),
        _ => None,
    })
}

/// As in `404 NOT_FOUND - no queue 'jobs'`.
pub fn reason(reason: &Reason<'_>, room: usize) -> Text {
    let is_news = |name: &&[u8]| reason.trouble != Trouble::None && !reason.text.starts_with(name);
    let words = [reason.condition.filter(is_news), Some(reason.text)];
    let words = words.into_iter().flatten().map(|it| Text::build(|text| text.wire_within(it, room)));
    let mut text = Text::join(reason.code.map(|code| text!("{code}")).into_iter().chain(words), " ");
    if reason.trouble != Trouble::None {
        text = text.in_ink(Ink::Error);
    }
    if let Some(culprit) = reason.culprit {
        text.put(" (in ").put(culprit).put(")");
    }
    text
}

/// Whether a command's [`reason`] already says what this argument does.
pub fn is_part_of_reason(name: &[u8]) -> bool {
    matches!(
        name,
        b"reply_code"
            | b"reply_text"
            | b"class_id"
            | b"method_id"
            | b"error"
            | b"exception"
            | b"code"
            | b"text"
    )
}

/// The product with which a command introduces its sender.
#[inline]
pub fn software(command: &Command<'_>) -> Option<Text> {
    command.effects.iter().find_map(|effect| match effect {
        Effect::Introduced { product: Some(product), version, .. } => {
            let words = [product, version.unwrap_or_default()];
            Some(Text::join(words.map(|it| Text::build(|text| text.wire_within(it, NAME))), " "))
        }
        _ => None,
    })
}

/// The client's library, without the words that all of them have.
pub fn library(connection: &Connection) -> Text {
    let [client, broker] = &connection.peers.0;
    let is_telling = |word: &&str| !["client", "library"].iter().any(|it| it.eq_ignore_ascii_case(word));
    let mut words: Vec<_> = client.product.iter().flat_map(|it| it.split(' ')).filter(is_telling).collect();
    // A broker's own libraries go by its name alone, and differ in their platform.
    let platform = client.properties.as_ref().and_then(|it| it.fields().text("platform")).unwrap_or_default();
    if words.len() == 2 && broker.product.as_ref().is_some_and(|it| it.starts_with(words[0])) {
        words.splice(1..1, platform.split_whitespace().next());
    }
    Text::build(|text| text.wire_within(words.join(" ").as_bytes(), NAME))
}

/// The arguments that say something, each after a space, in about `room` bytes: a flag that is set by
/// its name, and the rest as `name=value`. With unlimited room, all of them under their own names.
#[inline]
pub fn arguments(text: &mut Text, command: &Command<'_>, room: usize) {
    if room == usize::MAX {
        return command.args.each(|it| value::inline(text.put(" ").wire(it.name).put("="), it.value, room));
    }
    let end = text.size() + room;
    let is_routine = matches!(command.effects, [] | [Effect::Settled(Settle { reason: None, .. })]);
    let said = if is_routine { Said::default() } else { preface(text, command, room) };
    let mut line = Arguments { text, end, said, cut: false };
    command.args.walk(&mut line);
    if line.cut {
        text.put(" …");
    }
}

struct Arguments<'t> {
    text: &'t mut Text,
    /// The size of the text at which the room is used up.
    end: usize,
    said: Said,
    cut: bool,
}

impl Visitor for Arguments<'_> {
    /// Nearly all are a name, a tag or an unset flag, with room to spare.
    fn field(&mut self, field: Field<'_>) {
        let is_plain = !self.said.reason && self.text.size() + NAME <= self.end;
        match field.value {
            Value::Bool(false) => {}
            Value::Text([_, ..]) | Value::Uint(1..) if is_plain => self.labelled(&field, NAME),
            _ => self.any(&field),
        }
    }
}

impl Arguments<'_> {
    #[inline(never)]
    fn any(&mut self, field: &Field<'_>) {
        match field.value {
            Value::Null | Value::Text(b"") | Value::Bytes(b"") => {}
            Value::Uint(0) if field.name == b"prefetch_size" => {}
            _ if self.said.reason && is_part_of_reason(field.name) => {}
            Value::Map(fields) | Value::List(fields) if self.said.software || is_empty(fields) => {}
            _ if self.text.size() >= self.end => self.cut = true,
            Value::Bool(true) => _ = self.text.put(" ").wire(field.name),
            _ => self.labelled(field, (self.end - self.text.size()).clamp(NAME / 4, NAME)),
        }
    }

    #[inline(always)]
    fn labelled(&mut self, field: &Field<'_>, room: usize) {
        value::inline(label(self.text.put(" "), field.name), field.value, room);
    }
}

/// What has been said ahead of the arguments, so that they need not repeat it.
#[derive(Default)]
struct Said {
    reason: bool,
    software: bool,
}

#[cold]
fn preface(text: &mut Text, command: &Command<'_>, room: usize) -> Said {
    let (why, software) = (reason_of(command).map(|why| reason(&why, room)), software(command));
    why.iter().chain(&software).for_each(|it| _ = text.put(" ").append(it));
    Said { reason: why.is_some(), software: software.is_some() }
}

/// How long a reply or a settlement took, and the alarm, each after a space.
#[inline]
pub fn notes(text: &mut Text, stamp: Stamp, notes: &CommandNotes<'_>) {
    if let Some(since) = notes.request.map(|it| it.stamp).or(notes.settled.first().map(|it| it.sent)) {
        super::units::span(text.ink(Ink::Dim).put(" ("), stamp.since(since));
        if let count @ 2.. = notes.settled.len() {
            text.put(", ").number(count).put(" messages");
        }
        text.put(")").ink(Ink::Plain);
    }
    if let Some(it) = notes.alarm {
        alarm(text.put("  "), it);
    }
}

pub fn is_empty(fields: &dyn Fields) -> bool {
    let mut empty = true;
    fields.each(|_| empty = false);
    empty
}

/// As in `key=`: an argument's name, shortened where that leaves no doubt.
#[inline(always)]
pub fn label<'t>(text: &'t mut Text, name: &[u8]) -> &'t mut Text {
    text.ink(Ink::Dim);
    // `==` compares by the word, and a pattern byte by byte.
    match () {
        _ if name == b"exchange" => text.put("exchange="),
        _ if name == b"delivery_tag" => text.put("tag="),
        _ if name == b"routing_key" => text.put("key="),
        _ if name == b"consumer_tag" => text.put("consumer="),
        _ if name == b"prefetch_count" => text.put("prefetch="),
        _ if name == b"message_count" => text.put("messages="),
        _ if name == b"consumer_count" => text.put("consumers="),
        _ => text.wire(name).put("="),
    }
    .ink(Ink::Plain)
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
