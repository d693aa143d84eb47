//! What the list says of a record.

use crate::model::*;
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Ink, Text, describe};
use crate::render::text::{connections, heartbeats, messages};

/// In bytes. The list is rarely wider than this, and the detail pane has the rest.
const ARGUMENTS: usize = 160;
const PREVIEW: usize = 80;

#[derive(Default)]
pub struct Headline {
    pub label: Text,
    pub details: Text,
    /// A command's reply time and alarm, which stay when its message takes the place of its details.
    pub remark: Text,
}

impl Headline {
    /// Writes in place, so that a record costs no allocation.
    pub fn describe(&mut self, record: &Record<'_>, bodies: Bodies) {
        let Headline {
            label,
            details,
            remark,
        } = self;
        [&mut *label, details, remark]
            .into_iter()
            .for_each(Text::clear);
        match *record {
            Record::Command(origin, command, notes) => {
                label
                    .ink(command.purpose.into())
                    .put(command.method)
                    .ink(Ink::Plain);
                describe::arguments(
                    details,
                    origin.connection.opening.protocol,
                    command,
                    ARGUMENTS,
                );
                describe::notes(remark, origin.stamp, notes);
            }
            Record::Message(_, message, notes) => {
                label.append(&messages::kind(message.kind));
                describe_message(details, message, notes);
                if bodies == Bodies::Shown {
                    preview(details, message);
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
                details.put(" ").append(&heartbeats::silence(
                    &crate::views::heartbeats::GapRow::of(&origin, gap),
                ));
            }
            Record::Connection(connection) => {
                label.paint(Ink::Dim, "connection");
                details
                    .put(" ")
                    .append(&connections::close(crate::views::connections::Close::of(
                        connection,
                    )));
            }
            _ => {}
        }
    }

    /// A command's headline, joined with that of its message.
    pub fn carrying(self, message: Headline) -> Headline {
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
    text.put(if message.redelivered {
        " redelivered "
    } else {
        " "
    })
    .paint(Ink::Dim, Size(message.body.size));
}

fn preview(text: &mut Text, message: &Message<'_>) {
    let start = &message.body.bytes[..message.body.bytes.len().min(PREVIEW)];
    let is_text = str::from_utf8(start).map_or_else(|error| error.error_len().is_none(), |_| true);
    if is_text && message.body.value.is_none() && !start.contains(&0) {
        text.put(" ").wire_within(message.body.bytes, PREVIEW);
    }
}
