//! Puts a connection, a route or a finding into a few words, the same in every view.

mod command;

pub use self::command::{arguments, explanation, method, name_and_equals, notes, product};
use super::{Text, text, value};
use crate::model::{Code, Connection, Route, Severity, Side};
pub use crate::views::arguments::is_empty;
use crate::views::connections::short_library;
use crate::views::tally::Client;
use crate::views::wire_excerpt::ChannelLabel;
pub use crate::views::wire_excerpt::NAME;

/// A client's name that is longer than this is most often generated, and its rest says nothing.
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

/// As in `conn 2/1 "thumbnailer"`.
pub fn connection(connection: &Connection, channel: Option<u16>) -> Text {
    let name = connection.name().map(str::as_bytes);
    place_then_name(connection.number, channel, name)
}

/// Words a label as [`connection`] does.
pub fn channel_as_title(label: &ChannelLabel) -> Text {
    place_then_name(label.connection, label.channel, label.name.as_deref())
}

fn place_then_name(connection: u64, channel: Option<u16>, name: Option<&[u8]>) -> Text {
    let mut text = Text::from("conn ");
    place(&mut text, connection, channel);
    if let Some(name) = name {
        value::quoted(text.put(" "), name, NAME);
    }
    text
}

/// As in `"thumbnailer" 2/1`, or `conn 2/1` if the client has no name.
pub fn client(client: &Client) -> Text {
    name_then_place(client.name.as_deref(), client.conn, client.channel)
}

/// Words a label as [`client`] does.
pub fn channel_as_client(label: &ChannelLabel) -> Text {
    name_then_place(label.name.as_deref(), label.connection, label.channel)
}

fn name_then_place(name: Option<&[u8]>, connection: u64, channel: Option<u16>) -> Text {
    let mut text = Text::default();
    if let Some(name) = name {
        let room = if name.len() > CLIENT_NAME {
            GENERATED_NAME_START
        } else {
            CLIENT_NAME
        };
        value::quoted(&mut text, name, room).put(" ");
    }
    // Only after a name, and with a channel, is it plain what the numbers mean.
    if name.is_none() || channel.is_none() {
        text.put("conn ");
    }
    place(&mut text, connection, channel);
    text
}

/// As in `news / news.sport`. The default exchange is left out.
pub fn route(route: Route<'_>) -> Text {
    let names = [route.exchange.unwrap_or_default(), route.key];
    let parts = names.map(|name| Text::build(|text| text.wire_within(name, NAME)));
    Text::join(parts, " / ")
}

/// Returns the client's library, without the words that all libraries have.
pub fn library(connection: &Connection) -> Text {
    let library = short_library(connection).unwrap_or_default();
    Text::build(|text| text.wire_within(library.as_bytes(), NAME))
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
