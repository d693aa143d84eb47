//! What passes between the peers without becoming a record: heartbeats, and what TCP does.

use super::{Attempt, Origin, Signal};

/// A [`Sink`](super::Sink) gets these beside the records, so that it can draw any packet that a
/// finding cites.
#[derive(Clone, Copy)]
pub enum Transport<'a> {
    /// A step of a TCP handshake, which belongs to no connection yet.
    Attempt(Attempt),
    Signal(Origin<'a>, Signal),
    Heartbeat(Origin<'a>),
}
