//! Puts a command into a few words: its method, its arguments, its reason and its timing.
//!
//! [`views::arguments`](crate::views::arguments) decides which of them are worth showing.

use super::{NAME_ROOM, alarm};
use crate::model::{Command, CommandNotes, Field, Protocol, Reason, Source, Span, Stamp, Value};
use crate::render::text::kit::{Ink, Text, text, units, value};
use crate::views::arguments::{Explanation, ListedArguments, Software, shown_name};

/// The last argument that fits on a line still gets this many bytes for its value.
const LEAST_VALUE_ROOM: usize = NAME_ROOM / 4;

/// Writes a command's method, in the colour of its purpose.
pub fn method<'t>(text: &'t mut Text, command: &Command<'_>) -> &'t mut Text {
    text.ink(command.purpose.into())
        .put(command.method)
        .ink(Ink::Plain)
}

/// As in `404 NOT_FOUND - no queue 'jobs' (in basic.consume)`. Each string gets `room` bytes.
fn reason(reason: &Reason<'_>, room: usize) -> Text {
    let mut text = explanation(&Explanation::of(reason), room);
    if let Some(culprit) = reason.culprit {
        text.put(" (in ").put(culprit).put(")");
    }
    text
}

/// As in `404 NOT_FOUND - no queue 'jobs'`. Each string gets `room` bytes.
pub fn explanation(explanation: &Explanation<'_>, room: usize) -> Text {
    let cut = |string: &[u8]| Text::from_wire_up_to(string, room);
    let parts = [
        explanation.code.map(|code| text!("{code}")),
        explanation.condition.as_deref().map(cut),
        Some(cut(&explanation.text)),
    ];
    let text = Text::join(parts.into_iter().flatten(), " ");
    if explanation.is_error {
        text.in_ink(Ink::Error)
    } else {
        text
    }
}

/// As in `RabbitMQ 4.2.5`.
pub fn product(software: &Software<'_>) -> Text {
    let cut = |string: &[u8]| Text::from_wire_up_to(string, NAME_ROOM);
    Text::join([cut(&software.product), cut(&software.version)], " ")
}

/// Writes the arguments that are worth showing, each after a space, in about `room` bytes.
/// With unlimited room, it writes all of them under their full names.
pub fn arguments(text: &mut Text, protocol: &Protocol, command: &Command<'_>, room: usize) {
    if room == usize::MAX {
        command.args.each(|argument| {
            text.put(" ").wire(argument.name).put("=");
            value::inline(text, argument.value, room);
        });
        return;
    }

    let size_limit = text.size() + room;
    let listed = ListedArguments::of(protocol, command);
    if let Some(why) = &listed.reason {
        text.put(" ").append(&reason(why, room));
    }
    if let Some(software) = &listed.software {
        text.put(" ").append(&product(software));
    }

    let mut is_cut = false;
    command.args.each(|field| {
        if !listed.includes(&field) {
            return;
        }
        if text.size() < size_limit {
            let room_left = size_limit - text.size();
            argument(text.put(" "), protocol, &field, room_left);
        } else {
            is_cut = true;
        }
    });
    if is_cut {
        text.put(" …");
    }
}

/// Writes a flag that is set as its name, and any other argument as `name=value`.
fn argument(text: &mut Text, protocol: &Protocol, field: &Field<'_>, room_left: usize) {
    if let Value::Bool(true) = field.value {
        text.wire(field.name);
    } else {
        name_and_equals(text, shown_name(protocol, field.name));
        value::inline(
            text,
            field.value,
            room_left.clamp(LEAST_VALUE_ROOM, NAME_ROOM),
        );
    }
}

/// Writes how long a reply or a settlement took, and then the alarm. Each starts with a space.
pub fn notes(text: &mut Text, stamp: Stamp, notes: &CommandNotes<'_>) {
    if let Some(wait) = Wait::of(stamp, notes) {
        wait.write(text);
    }
    if let Some(finding) = notes.alarm {
        alarm(text.put("  "), finding);
    }
}

/// How long a request had waited for a command, or the oldest of the messages that it settles.
#[derive(Clone, Copy)]
pub struct Wait {
    length: Span,
    settled_messages: usize,
    /// Whether the settlement was paired with its messages by inference.
    is_inferred: bool,
}

impl Wait {
    pub fn of(stamp: Stamp, notes: &CommandNotes<'_>) -> Option<Wait> {
        let since = match notes.request {
            Some(request) => request.stamp,
            None => notes.settled.first()?.sent,
        };
        Some(Wait {
            length: stamp.since(since),
            settled_messages: notes.settled.len(),
            is_inferred: (notes.settled.first())
                .is_some_and(|settlement| settlement.pairing == Source::Inferred),
        })
    }

    /// As in ` (8.1 ms, 14 messages)`.
    pub fn write(self, text: &mut Text) {
        text.ink(Ink::Dim)
            .put(if self.is_inferred { " (~" } else { " (" });
        units::span(text, self.length);
        if self.settled_messages > 1 {
            text.put(", ")
                .number(self.settled_messages)
                .put(" messages");
        }
        text.put(")").ink(Ink::Plain);
    }
}

/// As in `key=`: writes an argument's name, and the sign that leads to its value.
pub fn name_and_equals<'t>(text: &'t mut Text, name: &[u8]) -> &'t mut Text {
    text.ink(Ink::Dim).wire(name).put("=").ink(Ink::Plain)
}
