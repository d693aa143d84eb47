//! The header of a chunk, which is the unit in which a broker stores and delivers messages.

use std::ops::Range;

use crate::model::{FieldDefinition, Put, Visitor, definitions};
use crate::util::cursor::{Cursor, Flaw, Read};

pub const HEADER_SIZE: usize = 48;
/// Where the checksum lies in the header.
const CHECKSUM_POSITION: usize = 32;
/// The first byte of every header.
const MAGIC_AND_VERSION: u8 = 0x50;
/// Each entry starts with its size, which takes this many bytes.
pub const ENTRY_SIZE_WIDTH: usize = 4;
/// The type of a chunk that holds messages. The other types hold the broker's own records of
/// offsets and publishing ids.
const MESSAGES_TYPE: u8 = 0;

/// What a `deliver` shows of its chunk. The checksum is left out, because it would let a reader
/// test guesses at a body that is hidden.
pub const FIELDS: &[FieldDefinition] = definitions![
    first_offset: Number, messages: Number, entries: Number, chunk_type: Number,
    timestamp: Number, epoch: Number,
];

/// The fields of a chunk's header.
#[derive(Clone)]
pub struct Chunk {
    chunk_type: u8,
    entries: u16,
    /// How many messages it holds, counting each of those in a sub-entry.
    messages: u32,
    /// When the broker wrote it, in milliseconds since 1970.
    timestamp: i64,
    epoch: u64,
    pub first_offset: u64,
    /// The CRC-32 of its entries.
    pub checksum: u32,
    /// Where its entries lie in the frame.
    pub data: Range<usize>,
}

impl Chunk {
    pub fn read(cursor: &mut Cursor<'_>) -> Read<Chunk> {
        let start = cursor.position();
        if cursor.u8()? != MAGIC_AND_VERSION {
            return Err(Flaw::expected("the magic number of a chunk", start));
        }
        let data_start = start + HEADER_SIZE;
        let chunk = Chunk {
            chunk_type: cursor.u8()?,
            entries: cursor.u16()?,
            messages: cursor.u32()?,
            timestamp: cursor.i64()?,
            epoch: cursor.u64()?,
            first_offset: cursor.u64()?,
            checksum: cursor.u32()?,
            data: data_start..data_start.saturating_add(cursor.u32()? as usize),
        };
        // The rest gives the sizes of a Bloom filter and a trailer, which are stored but not sent.
        cursor.take(data_start - cursor.position())?;
        Ok(chunk)
    }

    pub fn holds_messages(&self) -> bool {
        self.chunk_type == MESSAGES_TYPE
    }

    pub fn message_count(&self) -> u32 {
        if self.holds_messages() {
            self.messages
        } else {
            0
        }
    }

    /// Returns whether its counts and its length agree with each other.
    pub fn is_consistent(&self) -> bool {
        let entries = u32::from(self.entries);
        (1..=self.messages).contains(&entries)
            && entries as usize * ENTRY_SIZE_WIDTH <= self.data.len()
    }

    /// Returns where the checksum lies in the frame.
    pub fn checksum_position(&self) -> usize {
        self.data.start - HEADER_SIZE + CHECKSUM_POSITION
    }

    pub fn show(&self, visitor: &mut dyn Visitor) {
        visitor.put("first_offset", self.first_offset);
        visitor.put("messages", self.messages);
        visitor.put("entries", self.entries);
        visitor.put_some(
            "chunk_type",
            (!self.holds_messages()).then_some(self.chunk_type),
        );
        visitor.put("timestamp", self.timestamp);
        visitor.put("epoch", self.epoch);
    }
}
