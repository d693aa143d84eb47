//! Identifies a publisher or a consumer after its connection has gone.

use serde::{Deserialize, Serialize};

use super::{Name, capped_copy};
use crate::model::{Connection, Origin};

/// One channel of one connection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Client {
    /// The number of the connection.
    pub conn: u64,
    pub channel: Option<u16>,
    /// The name that the client gave the connection.
    pub name: Option<Name>,
}

impl Client {
    pub fn new(connection: &Connection, channel: Option<u16>) -> Client {
        Client {
            conn: connection.number,
            channel,
            name: connection.name().map(|name| capped_copy(name.as_bytes())),
        }
    }

    pub fn of(origin: &Origin<'_>) -> Client {
        Client::new(origin.connection, origin.channel)
    }
}
