//! From packets to the byte streams of TCP connections.
//!
//! [`Dissector`] strips links and tunnels. [`Flows`] puts segments in order and gives each
//! connection's bytes, gaps and TCP signals to a [`Listener`](crate::model::Listener).

mod copies;
mod dissect;
mod dissected;
mod flow;
mod flows;
mod fragments;
mod handshake;
mod icmp;
mod link;
pub mod locate;
mod lookahead;
mod segment;
mod sender_clock;
mod stream;
mod tunnel;

pub use dissect::Dissector;
pub use dissected::Dissected;
pub use flow::Continuity;
pub use flows::Flows;
pub use fragments::FRAGMENT_LIFETIME;
pub use segment::{Header, Segment};
