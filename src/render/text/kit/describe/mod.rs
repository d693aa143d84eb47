//! A few words on a connection, a route or a finding, the same in every view.

mod command;

pub use self::command::{arguments, is_empty, label, notes, reason, reason_of, software};
use super::{Text, text, value};
use crate::model::*;
use crate::views::tally::Client;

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
        value::quoted(
            &mut text,
            name,
            if name.len() > CLIENT_NAME {
                16
            } else {
                CLIENT_NAME
            },
        )
        .put(" ");
    }
    text.put(if client.name.is_none() || client.channel.is_none() {
        "conn "
    } else {
        ""
    });
    place(&mut text, client.conn, client.channel);
    text
}

/// As in `news / news.sport`. The default exchange goes without saying.
pub fn route(route: Route<'_>) -> Text {
    let parts = [route.exchange.unwrap_or_default(), route.key];
    Text::join(
        parts.map(|part| Text::build(|text| text.wire_within(part, NAME))),
        " / ",
    )
}

/// The client's library, without the words that all of them have.
pub fn library(connection: &Connection) -> Text {
    let library = crate::views::connections::short_library(connection).unwrap_or_default();
    Text::build(|text| text.wire_within(library.as_bytes(), NAME))
}

/// As in `✖ unknown-delivery-tag`.
pub fn code(code: Code) -> Text {
    text!(code.severity().into(), "{} {code}", sign(code.severity()))
}

/// What a finding has to say about a command.
pub fn alarm<'t>(text: &'t mut Text, (code, why): (Code, &str)) -> &'t mut Text {
    let why = if why.is_empty() { code.name() } else { why };
    text.paint(
        code.severity().into(),
        format_args!("{} {why}", sign(code.severity())),
    )
}
