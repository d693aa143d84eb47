//! How a row says which connection and channel it is about.

use serde::{Deserialize, Serialize};

use super::wire_excerpt;
use crate::limits;
use crate::model::{Connection, Origin, Side, Source};

/// One channel of one connection, or the whole connection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChannelLabel {
    /// The number of the connection.
    pub connection: u64,
    pub channel: Option<u16>,
    /// The name of the connection.
    pub name: Option<Box<[u8]>>,
    pub is_name_inferred: bool,
}

impl ChannelLabel {
    pub fn new(connection: &Connection, channel: Option<u16>) -> ChannelLabel {
        let name = connection.name().map(str::as_bytes);
        ChannelLabel {
            connection: connection.number,
            channel,
            name: name.map(|name| wire_excerpt::bytes(name, limits::NAME)),
            is_name_inferred: connection.peers[Side::Client].name.source()
                == Some(Source::Inferred),
        }
    }

    /// Adds the connection's name if the label lacks it. A name can become known at any time.
    pub fn update(&mut self, connection: &Connection) {
        if self.name.is_none() && connection.name().is_some() {
            *self = ChannelLabel::new(connection, self.channel);
        }
    }

    pub fn of(origin: &Origin<'_>) -> ChannelLabel {
        ChannelLabel::new(origin.connection, origin.channel)
    }
}
