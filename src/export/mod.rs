//! Files to take away: packets as pcapng, and message bodies.
//!
//! A packet's payload is saved only as far as a decoder has cleared it. Packets wait in a `queue` until
//! `streams` has heard the verdict on their bytes, and then go to the `pcapng` file at the `destination`.

mod bodies;
mod choice;
mod datagrams;
mod destination;
mod packets;
mod pcapng;
mod private;
mod queue;
mod streams;
mod totals;

pub use bodies::BodyFolder;
pub use choice::{Choice, Chooser};
pub use destination::{Destination, DestinationError, Overwrite};
pub use packets::Packets;
pub use pcapng::Output;
pub use totals::Totals;
