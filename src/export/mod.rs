//! Saves packets as pcapng (`-w`), and message bodies as files (`--save-bodies`).
//!
//! A packet's payload is saved only as far as a decoder has *cleared* it, which means that it has
//! read those bytes and has put masks on the credentials or bodies among them. Every other byte is
//! overwritten. Packets wait in the `queue` until `streams` knows the masks for their bytes, and
//! then go to the `pcapng` file at the `destination`, or to those of a `ring`. The findings that
//! cite a packet go with it, as `comments`.

mod bodies;
mod choice;
mod comments;
mod datagrams;
mod destination;
mod output;
mod packets;
mod pcapng;
mod private;
mod queue;
mod queued_packet;
mod ring;
mod streams;
mod totals;

pub use bodies::BodyFolder;
pub use choice::{Choice, Chooser};
pub use comments::{Commenter, Comments};
pub use destination::{Destination, DestinationError, Overwrite};
pub use output::{Output, write_failure};
pub use packets::CaptureWriter;
pub use ring::{Ring, RingFiles, Rotation};
pub use totals::Totals;
