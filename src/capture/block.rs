//! What the parsers of both file formats return.

use super::LinkType;
use crate::model::Time;

/// One unit of a capture file: a block of pcapng, or the file header or a record of pcap.
pub enum Block<'a> {
    Packet {
        /// pcapng's simple packet blocks have no time.
        time: Option<Time>,
        link: LinkType,
        interface: u32,
        data: &'a [u8],
        /// The packet's length on the wire.
        length: u32,
    },
    /// The lines of a TLS key log.
    KeyLog(&'a [u8]),
    /// A block that holds no packet, but to which Wireshark gives a packet number.
    Numbered,
    Other,
}

/// Why the next block of a file could not be parsed.
pub enum BlockError {
    /// The block goes on beyond the bytes that have been read so far.
    Incomplete,
    /// No valid block starts here, for the reason given.
    Damaged(&'static str),
}
