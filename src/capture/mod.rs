//! Packets from files, pipes, interfaces and the relay, and the key log and broker's state that go
//! with them.
//!
//! A source hands over [`Batch`]es through a [`Feed`].

mod block;
mod broker_state;
mod capture_file;
mod feed;
mod files;
mod key_log;
mod link_type;
pub mod live;
pub mod made_up;
mod magic;
mod merge;
mod pcap_format;
mod pcapng_format;
mod present;
mod reader;
pub mod relay;
mod stop;
mod stored;
mod window;

use std::ops::Range;

pub use broker_state::{BrokerStateError, read_broker_state};
use bytes::Bytes;
pub use capture_file::OpenError;
pub use feed::{Feed, Input, Pace, Progress, unless_stopped};
pub use files::Files;
pub use key_log::{FeedWithKeyLog, KeyLogFile};
pub use link_type::LinkType;
pub use present::Present;
pub use reader::Reader;
pub use stop::Stop;
pub use stored::StoredPath;

use crate::model::Stamp;

/// One captured packet.
#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub stamp: Stamp,
    pub link: LinkType,
    /// The number of the interface that captured it. Only pcapng and merged files have several.
    pub interface: u32,
    /// The bytes that were captured, from the link header on.
    pub data: &'a [u8],
    /// Its length on the wire, before the snap length cut it.
    pub length: u32,
}

/// Packets that share one buffer.
#[derive(Default)]
pub struct Batch {
    buffer: Bytes,
    packets: Vec<PacketEntry>,
    /// TLS key logs that the file held among these packets.
    pub key_logs: Vec<Bytes>,
    /// Whether `key_logs` come from a log that is still being written, so that more may come.
    pub keys_may_follow: bool,
    /// Problems with the input that did not end the run, such as damage that was skipped.
    pub warnings: Vec<String>,
}

/// A [`Packet`] as a batch stores it, with its data as a range of the batch's buffer.
struct PacketEntry {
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
        self.packets.iter().map(|entry| Packet {
            stamp: entry.stamp,
            link: entry.link,
            interface: entry.interface,
            data: &self.buffer[entry.data.clone()],
            length: entry.length,
        })
    }

    /// Returns the buffer that holds all its packets.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.key_logs.is_empty() && self.warnings.is_empty()
    }
}
