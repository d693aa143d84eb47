//! The two ends of a connection.

use std::ops::{Index, IndexMut, Not};

use serde::{Deserialize, Serialize};

use super::named;

named! {
    Side {
        Client = "client",
        Server = "server",
    }
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Client, Side::Server];

    /// Returns the real role of this side of a stream, given which side is really the client.
    /// A source that has missed the TCP handshake can have the two the wrong way round.
    pub fn role_if_client_is(self, client: Side) -> Side {
        if self == client {
            Side::Client
        } else {
            Side::Server
        }
    }

    /// Returns what a sentence calls this side.
    pub const fn noun(self) -> &'static str {
        match self {
            Side::Client => "client",
            Side::Server => "broker",
        }
    }
}

impl Not for Side {
    type Output = Side;

    fn not(self) -> Side {
        match self {
            Side::Client => Side::Server,
            Side::Server => Side::Client,
        }
    }
}

/// One of something for each side, the client's first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides<T>(pub [T; 2]);

impl<T> Sides<T> {
    pub fn from_fn(make: impl FnMut(Side) -> T) -> Self {
        Sides(Side::BOTH.map(make))
    }

    /// Returns that side's item, and then the other side's.
    pub fn split(&mut self, side: Side) -> (&mut T, &mut T) {
        let [client, server] = &mut self.0;
        match side {
            Side::Client => (client, server),
            Side::Server => (server, client),
        }
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self.0[side as usize]
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self.0[side as usize]
    }
}
