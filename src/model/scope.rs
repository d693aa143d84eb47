//! The parts of a connection within which messages are numbered, or committed together.

use serde::{Deserialize, Serialize};

/// The part of a connection in which deliveries and confirms are numbered: a 0-9-1 channel, a 1.0
/// session, or the whole connection. Unlike a 1.0 channel number, it is the same in both
/// directions.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Scope(pub u32);

/// Tells apart the transactions that are open on one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Transaction {
    /// It belongs to a channel, and dies with it.
    OfChannel(Scope),
    /// It is known by a hash of its id, and may outlive the connection.
    Named(u64),
}

impl Transaction {
    pub fn named(id: &[u8]) -> Self {
        use std::hash::BuildHasher;
        Transaction::Named(foldhash::quality::FixedState::default().hash_one(id))
    }
}
