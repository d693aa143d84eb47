//! Packets from files, pipes and interfaces.
//!
//! A source hands over [`Batch`]es through a [`Feed`].

mod feed;
mod file;
mod key_log;
mod link_type;
pub mod live;
mod merge;
mod pcap_format;
mod pcapng_format;
mod reader;
mod stop;
mod stored;
mod window;

use std::ops::Range;

use bytes::Bytes;
pub use feed::{Feed, Input, Pace, Progress, unless_stopped};
pub use file::{Files, OpenError};
pub use key_log::{KeyLogFile, Keyed};
pub use link_type::LinkType;
pub use reader::Reader;
pub use stop::Stop;
pub use stored::StoredPath;

use crate::model::Stamp;

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub stamp: Stamp,
    pub link: LinkType,
    /// Its number within a pcapng section.
    pub interface: u32,
    pub data: &'a [u8],
    /// Its length on the wire, before the snap length cut it.
    pub length: u32,
}

/// Packets that share one buffer.
#[derive(Default)]
pub struct Batch {
    buffer: Bytes,
    packets: Vec<Placed>,
    /// TLS key logs that the file held among these packets.
    pub key_logs: Vec<Bytes>,
    /// They come from a log that is being followed, so more may come.
    pub keys_may_follow: bool,
    /// Damage to the file that was passed over.
    pub warnings: Vec<String>,
}

/// A packet whose data is a range of some buffer.
struct Placed {
    stamp: Stamp,
    link: LinkType,
    interface: u32,
    data: Range<usize>,
    length: u32,
}

impl Batch {
    pub fn of_key_logs(key_logs: Vec<Bytes>) -> Batch {
        Batch {
            key_logs,
            ..Batch::default()
        }
    }
    fn of_warnings(warnings: Vec<String>) -> Batch {
        Batch {
            warnings,
            ..Batch::default()
        }
    }

    pub fn packets(&self) -> impl ExactSizeIterator<Item = Packet<'_>> {
        self.packets.iter().map(
            |Placed {
                 stamp,
                 link,
                 interface,
                 data,
                 length,
             }| Packet {
                stamp: *stamp,
                link: *link,
                interface: *interface,
                data: &self.buffer[data.clone()],
                length: *length,
            },
        )
    }

    /// The buffer that holds all its packets.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.key_logs.is_empty() && self.warnings.is_empty()
    }
}
