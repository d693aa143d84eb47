//! Names the connection of a finding or a message.

use super::kit::describe::{self, NAME};
use super::kit::{Text, value};
use crate::views::tally::Client;

/// As in `conn 2/1 "thumbnailer"`.
pub fn client_label(client: &Client) -> Text {
    let mut label = Text::from("conn ");
    describe::place(&mut label, client.conn, client.channel);
    if let Some(name) = &client.name {
        value::quoted(label.put(" "), name, NAME);
    }
    label
}
