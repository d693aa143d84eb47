//! Files to take away: packets as pcapng, and message bodies.
//!
//! Packets wait in a `queue` while a `scout` decodes them and notes, on a `track` for each connection,
//! where its `secrets` lie.

mod bodies;
mod choice;
mod packets;
mod pcapng;
mod queue;
mod scout;
mod secrets;
mod track;

pub use bodies::Bodies;
pub use choice::{Choice, Chooser};
pub use packets::Packets;
