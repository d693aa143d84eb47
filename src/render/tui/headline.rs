//! The one line of text with which the list describes a record.

use crate::model::{Bodies, Body, Message, MessageNotes, Receipt, Record};
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Ink, Text, describe};
use crate::render::text::{connections, heartbeats, messages};
use crate::views::connections::Close;
use crate::views::heartbeats::GapRow;

/// The most bytes of a command's arguments that are shown. The list is rarely wider than this, and
/// the detail pane has the rest.
const MAX_ARGUMENT_BYTES: usize = 160;
/// The most bytes of a message's body that are shown.
const MAX_PREVIEW_BYTES: usize = 80;

#[derive(Default)]
pub struct Headline {
    /// What the record is, such as `basic.publish`.
    pub label: Text,
    /// A command's arguments, a message's route and body, or a finding's summary.
    pub details: Text,
    /// A command's reply time and alarm. They stay when its message replaces its details.
    pub remark: Text,
}

impl Headline {
    /// Overwrites this headline with that of the record. Reusing it saves allocations.
    pub fn describe(&mut self, record: &Record<'_>, bodies: Bodies) {
        let Headline {
            label,
            details,
            remark,
        } = self;
        label.clear();
        details.clear();
        remark.clear();

        match *record {
            Record::Command(origin, command, notes) => {
                label
                    .ink(command.purpose.into())
                    .put(command.method)
                    .ink(Ink::Plain);
                let protocol = origin.connection.opening.protocol;
                describe::arguments(details, protocol, command, MAX_ARGUMENT_BYTES);
                describe::notes(remark, origin.stamp, notes);
            }
            Record::Message(_, message, notes) => {
                label.append(&messages::kind(message.kind));
                describe_message(details, message, notes);
                if bodies == Bodies::Shown {
                    preview_body(details, &message.body);
                }
            }
            Record::Finding(_, finding) => {
                label.paint(finding.code.severity().into(), finding.code);
                details
                    .put(if finding.ongoing { " ongoing: " } else { " " })
                    .show(&finding.summary);
            }
            Record::HeartbeatGap(origin, gap) => {
                label.paint(Ink::Warning, "heartbeat gap");
                let silence = heartbeats::silence(&GapRow::of(&origin, gap));
                details.put(" ").append(&silence);
            }
            Record::Connection(connection) => {
                label.paint(Ink::Dim, "connection");
                let ending = connections::close(Close::of(connection));
                details.put(" ").append(&ending);
            }
            _ => {}
        }
    }

    /// Combines a command's headline with that of the message that it carries.
    pub fn with_message(self, message: Headline) -> Headline {
        Headline {
            details: message.details,
            ..self
        }
    }
}

fn describe_message(text: &mut Text, message: &Message<'_>, notes: &MessageNotes<'_>) {
    text.ink(Ink::Dim)
        .put(" #")
        .number(notes.id.0)
        .ink(Ink::Plain);
    if let Receipt::Owed(tag) | Receipt::Possible(tag) = message.receipt {
        text.ink(Ink::Dim).put(" tag=").ink(Ink::Plain).number(tag);
    }
    text.put(" ").append(&describe::route(message.route));
    if message.redelivered {
        text.put(" redelivered");
    }
    text.put(" ").paint(Ink::Dim, Size(message.body.size));
}

/// Appends the start of the body if that is text.
fn preview_body(text: &mut Text, body: &Body<'_>) {
    let start = &body.bytes[..body.bytes.len().min(MAX_PREVIEW_BYTES)];
    let is_utf8 = match str::from_utf8(start) {
        Ok(_) => true,
        // An error without a length is only a last character that was cut in two.
        Err(error) => error.error_len().is_none(),
    };
    if is_utf8 && body.value.is_none() && !start.contains(&0) {
        text.put(" ").wire_up_to(body.bytes, MAX_PREVIEW_BYTES);
    }
}
