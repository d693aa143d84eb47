//! The boundary between a source of byte streams and the engine that reads them.
//!
//! TCP reassembly is the source that the program uses. Anything else that has the bytes of a
//! connection could be another.

use std::net::SocketAddr;

use super::{Attempt, FlowId, Gap, Placement, Side, Sides, Signal, Stamp, Time};
use crate::limits::Limit;

/// Receives the connections of a source.
///
/// For each connection, the source calls `begin`, then `on_event` for all that happens on it, and
/// `end` last. The events of all connections come in the order in which they happened, and the
/// bytes of one side come in order and only once. Sides are those of [`Ends`], even if that is a
/// guess.
pub trait Listener {
    /// The listener's state for one connection, which the source keeps for it.
    type Conversation;

    /// Returns whether a broker is expected on this port. A source asks when it cannot otherwise
    /// tell which end is the server.
    fn serves(&self, port: u16) -> bool;

    /// Called by a source that sees TCP handshakes, for each step that one takes.
    fn attempt(&mut self, attempt: Attempt);

    /// Called once for each new connection, before its events.
    fn begin(&mut self, ends: Ends) -> Self::Conversation;

    /// Called for each run of bytes, each gap and each TCP signal that comes `from` one side.
    fn on_event(
        &mut self,
        conversation: &mut Self::Conversation,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    );

    /// Called about once a second for each connection of a running capture.
    fn review(&mut self, conversation: &mut Self::Conversation, now: Time);

    /// Called when the connection has ended, or the input has.
    fn end(&mut self, conversation: Self::Conversation);

    /// Returns whether the connection is worth following. A source may ask this at any time, to
    /// spend no work on a connection that is not a broker's.
    fn interest(conversation: &Self::Conversation) -> Interest;

    /// Called by a source of packets once for each segment, before the events that it causes.
    /// It is how `-w` learns which bytes of a stream a packet holds.
    fn placed(&mut self, placement: Placement);

    /// Called when the source had to drop something to stay within a limit.
    fn limit_reached(&mut self, stamp: Stamp, limit: &'static Limit);
}

/// Something that happened on one side of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamEvent<'a> {
    /// The bytes that follow are the first that this side ever sent. Without this event, the source
    /// may have joined the stream anywhere.
    Start,
    /// The stream's first captured byte is at this offset of a [`Placement`], and not at 0.
    Origin(u64),
    /// The next bytes of the stream. [`Signal::Data`] comes first, when they arrive.
    Bytes(&'a [u8]),
    /// The next bytes of the stream are lost.
    Gap(Gap),
    /// This side has sent bytes that the source has not seen, and may or may not see later.
    Unseen,
    /// A source that does not see TCP gives only `Data`, `Fin` and `Reset`.
    Signal(Signal),
}

/// The two ends of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub addresses: Sides<SocketAddr>,
    pub roles: Roles,
    /// Its packet number must differ from that of every other connection.
    pub started: Stamp,
    /// Whether the source sees acknowledgements, retransmissions and windows. If it does not, their
    /// absence proves nothing.
    pub sees_tcp: bool,
}

impl Ends {
    pub fn flow(&self) -> FlowId {
        FlowId(self.started.packet)
    }
}

/// How the source decided which end is the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    /// It saw the connection being made.
    Handshake,
    /// That end has a broker's port.
    Port,
    /// That end has the lower port.
    Guess,
}

/// How much the listener wants a connection's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// The connection is not a broker's, and needs no reassembly.
    None,
    Undecided,
    Broker,
}
