//! From packets to the byte streams of TCP connections.
//!
//! [`Dissector`] strips links and tunnels. [`Flows`] puts segments in order and tells a [`Listener`]
//! of each connection's bytes, gaps and TCP signals.

mod copies;
mod dissect;
mod dissected;
mod flow;
mod flows;
mod fragments;
mod link;
pub mod locate;
mod lookahead;
pub mod proxy;
mod segment;
mod sender_clock;
mod stream;
pub mod tls;
mod tunnel;

use std::net::SocketAddr;

pub use dissect::Dissector;
pub use dissected::Dissected;
pub use flow::Continuity;
pub use flows::Flows;
pub use fragments::FRAGMENT_LIFETIME;
pub use segment::{Header, Segment};

use crate::limits::Limit;
use crate::model::{FlowId, Gap, Placement, Side, Sides, Signal, Stamp};

/// Makes sense of streams. The sides are those of [`Ends`], which may be a guess.
pub trait Listener {
    type Conversation;

    /// Returns whether a broker is expected on this port.
    fn serves(&self, port: u16) -> bool;
    fn begin(&mut self, ends: Ends) -> Self::Conversation;
    /// Called once for each segment, when its turn comes and before anything in it is passed on.
    fn placed(&mut self, placement: Placement);
    fn on_event(
        &mut self,
        conversation: &mut Self::Conversation,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    );
    fn end(&mut self, conversation: Self::Conversation);
    fn interest(conversation: &Self::Conversation) -> Interest;
    fn limit_reached(&mut self, stamp: Stamp, limit: &'static Limit);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamEvent<'a> {
    /// The side's SYN was captured, so what follows is the start of its stream.
    Start,
    /// The stream's first captured byte is at this offset of a [`Placement`], and not at 0.
    Origin(u64),
    Bytes(&'a [u8]),
    Gap(Gap),
    /// The other side acknowledged bytes that the capture has not shown.
    Unseen,
    Signal(Signal),
}

#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub addresses: Sides<SocketAddr>,
    pub roles: Roles,
    pub started: Stamp,
}

impl Ends {
    pub fn flow(&self) -> FlowId {
        FlowId(self.started.packet)
    }
}

/// How we came to call one end the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    Handshake,
    /// It has a broker's port.
    Port,
    /// It has the lower port.
    Guess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// It is not a broker's, and needs no reassembly.
    None,
    Undecided,
    Broker,
}
