//! A few words on a command: its arguments, its reason and its timing.

use super::{NAME, alarm};
use crate::model::{
    ArgumentRole, Command, CommandNotes, Effect, Field, Fields, Protocol, Reason, Stamp, Trouble,
    Value, Visitor,
};
use crate::render::text::kit::{Ink, Text, text, units, value};

/// Why a command closes, refuses or returns something.
pub fn reason_of<'a>(command: &Command<'a>) -> Option<Reason<'a>> {
    command.effects.iter().find_map(|effect| match effect {
        Effect::Goodbye(reason) | Effect::ChannelClosed(reason) => *reason,
        Effect::Settled(settle) => settle.reason,
        Effect::Concluded { refusal, .. } => refusal.filter(|reason| reason.condition.is_some()),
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
    let words = words
        .into_iter()
        .flatten()
        .map(|it| Text::build(|text| text.wire_within(it, room)));
    let mut text = Text::join(
        reason
            .code
            .map(|code| text!("{code}"))
            .into_iter()
            .chain(words),
        " ",
    );
    if reason.trouble != Trouble::None {
        text = text.in_ink(Ink::Error);
    }
    if let Some(culprit) = reason.culprit {
        text.put(" (in ").put(culprit).put(")");
    }
    text
}

/// The product with which a command introduces its sender.
pub fn software(command: &Command<'_>) -> Option<Text> {
    command.effects.iter().find_map(|effect| match effect {
        Effect::Introduced {
            product: Some(product),
            version,
            ..
        } => {
            let words = [product, version.unwrap_or_default()];
            Some(Text::join(
                words.map(|it| Text::build(|text| text.wire_within(it, NAME))),
                " ",
            ))
        }
        _ => None,
    })
}

/// The arguments that say something, each after a space, in about `room` bytes: a flag that is set by
/// its name, and the rest as `name=value`. With unlimited room, all of them under their own names.
pub fn arguments(text: &mut Text, protocol: &Protocol, command: &Command<'_>, room: usize) {
    if room == usize::MAX {
        return command
            .args
            .each(|it| value::inline(text.put(" ").wire(it.name).put("="), it.value, room));
    }
    let end = text.size() + room;
    let preface = write_preface(text, command, room);
    let mut line = Arguments {
        text,
        protocol,
        end,
        preface,
        cut: false,
    };
    command.args.walk(&mut line);
    if line.cut {
        text.put(" …");
    }
}

struct Arguments<'t> {
    text: &'t mut Text,
    protocol: &'t Protocol,
    /// The size of the text at which the room is used up.
    end: usize,
    preface: Preface,
    cut: bool,
}

impl Visitor for Arguments<'_> {
    fn field(&mut self, field: Field<'_>) {
        let has_role = |role| (self.protocol.argument_role)(field.name) == role;
        match field.value {
            Value::Null | Value::Bool(false) | Value::Text(b"") | Value::Bytes(b"") => {}
            Value::Uint(0) if has_role(ArgumentRole::Obsolete) => {}
            _ if self.preface.reason && has_role(ArgumentRole::Reason) => {}
            Value::Map(fields) | Value::List(fields)
                if self.preface.software || is_empty(fields) => {}
            _ if self.text.size() >= self.end => self.cut = true,
            Value::Bool(true) => _ = self.text.put(" ").wire(field.name),
            _ => {
                let room = (self.end - self.text.size()).clamp(NAME / 4, NAME);
                value::inline(
                    label(self.text.put(" "), self.protocol, field.name),
                    field.value,
                    room,
                );
            }
        }
    }
}

/// What has been said ahead of the arguments, so that they need not repeat it.
struct Preface {
    reason: bool,
    software: bool,
}

fn write_preface(text: &mut Text, command: &Command<'_>, room: usize) -> Preface {
    let (why, software) = (
        reason_of(command).map(|why| reason(&why, room)),
        software(command),
    );
    why.iter()
        .chain(&software)
        .for_each(|it| _ = text.put(" ").append(it));
    Preface {
        reason: why.is_some(),
        software: software.is_some(),
    }
}

/// How long a reply or a settlement took, and the alarm, each after a space.
pub fn notes(text: &mut Text, stamp: Stamp, notes: &CommandNotes<'_>) {
    if let Some(since) = notes
        .request
        .map(|it| it.stamp)
        .or(notes.settled.first().map(|it| it.sent))
    {
        units::span(text.ink(Ink::Dim).put(" ("), stamp.since(since));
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
pub fn label<'t>(text: &'t mut Text, protocol: &Protocol, name: &[u8]) -> &'t mut Text {
    text.ink(Ink::Dim);
    match protocol.short_name(name) {
        Some(short) => text.put(short),
        None => text.wire(name),
    };
    text.put("=").ink(Ink::Plain)
}
