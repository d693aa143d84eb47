//! From packets to the byte streams of TCP connections.
//!
//! [`Dissector`] strips links and tunnels. [`Flows`] puts segments in order and tells a [`Listener`]
//! of each connection's bytes, gaps and TCP signals.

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
mod stream;
pub mod tls;

use std::net::SocketAddr;

pub use dissect::Dissector;
pub use dissected::Dissected;
pub use flows::Flows;
pub use segment::{Segment, Seq};

use crate::limits::Limit;
use crate::model::{Gap, Side, Sides, Signal, Stamp};

/// Makes sense of streams. The sides are those of [`Ends`], which may be a guess.
pub trait Listener {
    type Conversation;

    /// Whether a broker is expected on this port.
    fn serves(&self, port: u16) -> bool;
    fn begin(&mut self, ends: Ends) -> Self::Conversation;
    /// The sequence number from which the side's bytes are counted.
    fn stream_begins(&mut self, _conversation: &mut Self::Conversation, _from: Side, _origin: Seq) {}
    fn hear(&mut self, conversation: &mut Self::Conversation, from: Side, stamp: Stamp, heard: Heard<'_>);
    fn end(&mut self, conversation: Self::Conversation);
    fn interest(conversation: &Self::Conversation) -> Interest;
    fn limit_reached(&mut self, stamp: Stamp, limit: &'static Limit);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard<'a> {
    /// The side's SYN was captured, so what follows is the start of its stream.
    Start,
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
