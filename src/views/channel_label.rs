//! How a row says which connection and channel it is about.

use serde::{Deserialize, Serialize};

use super::wire_excerpt;
use crate::limits;
use crate::model::{Connection, Origin};

/// One channel of one connection, or the whole connection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChannelLabel {
    /// The number of the connection.
    pub connection: u64,
    pub channel: Option<u16>,
    /// The name that the client gave the connection.
    pub name: Option<Box<[u8]>>,
}

impl ChannelLabel {
    pub fn new(connection: &Connection, channel: Option<u16>) -> ChannelLabel {
        let name = connection.name().map(str::as_bytes);
        ChannelLabel {
            connection: connection.number,
            channel,
            name: name.map(|name| wire_excerpt::bytes(name, limits::NAME)),
        }
    }

    pub fn of(origin: &Origin<'_>) -> ChannelLabel {
        ChannelLabel::new(origin.connection, origin.channel)
    }
}
