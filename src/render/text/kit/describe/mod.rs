//! Puts a connection, a route or a finding into a few words, the same in every view.

mod command;

pub use self::command::{Wait, arguments, explanation, method, name_and_equals, notes, product};
use super::{Text, text, value};
use crate::model::{Code, Route, Severity, Side};
use crate::views::ChannelLabel;
pub use crate::views::wire_excerpt::NAME_ROOM;

/// A client's name of more bytes than this is usually generated, so only its start is shown.
pub const CLIENT_NAME: usize = 28;
/// How many bytes are shown of such a name.
const GENERATED_NAME_START: usize = 16;

/// Returns the arrow for what this side sends. The client is on the left.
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

/// As in `2/1`: writes the connection's number, and the channel if there is one.
pub fn place(text: &mut Text, connection: u64, channel: Option<u16>) -> &mut Text {
    text.number(connection);
    match channel {
        Some(channel) => text.put("/").number(channel),
        None => text,
    }
}

/// Returns the `~` that goes before an inferred value, or nothing for a value that is certain.
pub const fn mark(is_inferred: bool) -> &'static str {
    if is_inferred { "~" } else { "" }
}

/// As in `conn 2/1 "thumbnailer"`.
pub fn channel_as_title(label: &ChannelLabel) -> Text {
    Text::build(|text| write_channel(text.put("conn "), label))
}

/// As in `2/1 "thumbnailer"`.
pub fn channel(label: &ChannelLabel) -> Text {
    Text::build(|text| write_channel(text, label))
}

fn write_channel<'t>(text: &'t mut Text, label: &ChannelLabel) -> &'t mut Text {
    place(text, label.connection, label.channel);
    if let Some(name) = &label.name {
        value::quoted(
            text.put(" ").put(mark(label.is_name_inferred)),
            name,
            NAME_ROOM,
        );
    }
    text
}

/// As in `"thumbnailer" 2/1`, or `conn 2/1` if the client has no name.
pub fn channel_as_client(label: &ChannelLabel) -> Text {
    let mut text = Text::new();
    if let Some(name) = &label.name {
        let room = if name.len() > CLIENT_NAME {
            GENERATED_NAME_START
        } else {
            CLIENT_NAME
        };
        value::quoted(text.put(mark(label.is_name_inferred)), name, room).put(" ");
    }
    // The numbers are clear without the word only if they follow a name and include a channel.
    if label.name.is_none() || label.channel.is_none() {
        text.put("conn ");
    }
    place(&mut text, label.connection, label.channel);
    text
}

/// As in `news / news.sport`. The default exchange is left out.
pub fn route(route: Route<'_>) -> Text {
    let mut text = Text::new();
    for name in [route.exchange.unwrap_or_default(), route.key] {
        if !name.is_empty() {
            text.separate(" / ").wire_up_to(name, NAME_ROOM);
        }
    }
    text
}

/// As in `✖ unknown-delivery-tag`.
pub fn code(code: Code) -> Text {
    let severity = code.severity();
    text!(severity.into(), "{} {code}", sign(severity))
}

/// Writes what a finding says about a command, or the finding's code if it says nothing.
pub fn alarm<'t>(text: &'t mut Text, (code, why): (Code, &str)) -> &'t mut Text {
    let severity = code.severity();
    let why = if why.is_empty() { code.name() } else { why };
    text.paint(severity.into(), format_args!("{} {why}", sign(severity)))
}
