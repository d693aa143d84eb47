//! Parses the pcapng format: sections of blocks, with packets from several interfaces.
//!
//! Every block starts with its type and its length, and ends with its length again.

use std::ops::Range;

use pcap_parser::{self as parser, InterfaceDescriptionBlock, OptionCode, SecretsType};

use super::LinkType;
use super::block::{Block, BlockError};
use crate::limits;
use crate::model::Time;

/// The type of a section header block, which reads the same in both byte orders.
const SECTION_HEADER: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const OBSOLETE_PACKET: u32 = 2;
const ENHANCED_PACKET: u32 = 6;

/// The offset of a section header's byte-order magic, 0x1a2b3c4d.
const BYTE_ORDER_MAGIC_AT: usize = 8;
/// A block without a body has only its type and two lengths.
const SHORTEST_BLOCK: usize = 12;
/// How many bytes a plausible packet block has besides the packet. Options make it more than 32.
const PACKET_BLOCK_OVERHEAD: Range<u32> = 32..4096;
/// The offset of the packet in an enhanced or obsolete packet block.
const PACKET_DATA_AT: usize = 28;
const NANOS_PER_SECOND: u32 = 1_000_000_000;

const FIELDS_DO_NOT_FIT: BlockError = BlockError::Damaged("a block's fields do not fit in it");

/// The 32-bit fields with which a packet block starts, in order. All blocks have the first two.
#[derive(Clone, Copy)]
enum Field {
    BlockType,
    BlockLength,
    Interface,
    TimeHigh,
    TimeLow,
    CapturedLength,
    OriginalLength,
}

/// What is known of the current section.
#[derive(Default)]
pub struct Pcapng {
    big_endian: bool,
    interfaces: Vec<Interface>,
}

/// What an interface description block says of the packets that refer to it.
struct Interface {
    id: u32,
    link: LinkType,
    snap_length: u32,
    /// The resolution of its timestamps.
    ticks_per_second: u128,
    /// Seconds to add to each of its timestamps.
    offset_seconds: i64,
}

impl Pcapng {
    /// Reads the block that starts `bytes`, and returns its length too.
    pub fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), BlockError> {
        if bytes.starts_with(&SECTION_HEADER) {
            let first_of_magic = bytes
                .get(BYTE_ORDER_MAGIC_AT)
                .ok_or(BlockError::Incomplete)?;
            self.big_endian = *first_of_magic == 0x1a;
        }
        let size = self
            .field(bytes, Field::BlockLength)
            .ok_or(BlockError::Incomplete)? as usize;
        if !(SHORTEST_BLOCK..=limits::CAPTURE_BLOCK.max).contains(&size) {
            return Err(BlockError::Damaged("a block's length is impossible"));
        }
        let bytes = bytes.get(..size).ok_or(BlockError::Incomplete)?;
        if bytes[4..8] != bytes[size - 4..] {
            return Err(BlockError::Damaged("a block's two lengths differ"));
        }
        Ok((size, self.whole_block(bytes)?))
    }

    /// Reads a block of which `bytes` hold no more and no less.
    fn whole_block<'a>(&mut self, bytes: &'a [u8]) -> Result<Block<'a>, BlockError> {
        let parsed = if self.big_endian {
            parser::parse_block_be(bytes)
        } else {
            parser::parse_block_le(bytes)
        };
        let (_, parsed) = parsed.map_err(|_| FIELDS_DO_NOT_FIT)?;
        Ok(match parsed {
            parser::Block::SectionHeader(_) => {
                self.interfaces.clear();
                Block::Other
            }
            parser::Block::InterfaceDescription(block)
                if self.interfaces.len() < limits::INTERFACES.max =>
            {
                self.interfaces.push(self.new_interface(&block));
                Block::Other
            }
            parser::Block::EnhancedPacket(block) => {
                let interface = self.interface(block.if_id)?;
                let time = interface.time(block.ts_high, block.ts_low);
                interface.packet(Some(time), block.data, block.caplen, block.origlen)
            }
            parser::Block::SimplePacket(block) => {
                let interface = self.interface(0)?;
                let captured = block.origlen.min(interface.snap_length);
                interface.packet(None, block.data, captured, block.origlen)
            }
            parser::Block::DecryptionSecrets(block)
                if block.secrets_type == SecretsType::TlsKeyLog =>
            {
                Block::KeyLog(without_padding(block.data, block.secrets_len))
            }
            parser::Block::Unknown(_)
                if self.field(bytes, Field::BlockType) == Some(OBSOLETE_PACKET) =>
            {
                self.obsolete_packet(bytes)?
            }
            parser::Block::Custom(_) | parser::Block::SystemdJournalExport(_) => Block::Numbered,
            _ => Block::Other,
        })
    }

    /// Returns whether `bytes` plausibly start with a packet block, so that reading can resume
    /// there.
    pub fn looks_like_packet(&self, bytes: &[u8]) -> bool {
        let field = |field| self.field(bytes, field).unwrap_or(0);
        let overhead = field(Field::BlockLength).checked_sub(field(Field::CapturedLength));
        matches!(field(Field::BlockType), ENHANCED_PACKET | OBSOLETE_PACKET)
            && (field(Field::Interface) as usize) < self.interfaces.len()
            && overhead.is_some_and(|overhead| PACKET_BLOCK_OVERHEAD.contains(&overhead))
    }

    /// Reads a field of the block that starts `bytes`. Returns `None` if there are too few.
    fn field(&self, bytes: &[u8], field: Field) -> Option<u32> {
        let (words, _) = bytes.as_chunks();
        let word = *words.get(field as usize)?;
        Some(if self.big_endian {
            u32::from_be_bytes(word)
        } else {
            u32::from_le_bytes(word)
        })
    }

    /// Reads the timestamp options itself, because pcap-parser lacks resolutions in powers of two,
    /// and misreads a big-endian offset.
    fn new_interface(&self, block: &InterfaceDescriptionBlock) -> Interface {
        const IS_POWER_OF_TWO: u8 = 0x80;
        let base: u128 = if block.if_tsresol & IS_POWER_OF_TWO == 0 {
            10
        } else {
            2
        };
        let exponent = u32::from(block.if_tsresol & !IS_POWER_OF_TWO);

        let offset = block
            .options
            .iter()
            .find(|option| option.code == OptionCode::IfTsoffset);
        let offset_seconds = match offset.and_then(|option| option.value.first_chunk()) {
            Some(&bytes) if self.big_endian => i64::from_be_bytes(bytes),
            Some(&bytes) => i64::from_le_bytes(bytes),
            None => 0,
        };

        Interface {
            id: self.interfaces.len() as u32,
            link: LinkType(block.linktype.0 as u32),
            snap_length: if block.snaplen == 0 {
                u32::MAX
            } else {
                block.snaplen
            },
            ticks_per_second: base.saturating_pow(exponent),
            offset_seconds,
        }
    }

    /// Reads an obsolete packet block, which pcap-parser does not know. It is like an enhanced one,
    /// but the second half of its interface field is a count of drops.
    fn obsolete_packet<'a>(&self, block: &'a [u8]) -> Result<Block<'a>, BlockError> {
        let data = block
            .get(PACKET_DATA_AT..block.len() - 4)
            .ok_or(FIELDS_DO_NOT_FIT)?;
        let field = |field| self.field(block, field).unwrap_or(0);
        let id = if self.big_endian {
            field(Field::Interface) >> 16
        } else {
            field(Field::Interface) & 0xffff
        };
        let interface = self.interface(id)?;
        let time = interface.time(field(Field::TimeHigh), field(Field::TimeLow));
        Ok(interface.packet(
            Some(time),
            data,
            field(Field::CapturedLength),
            field(Field::OriginalLength),
        ))
    }

    fn interface(&self, id: u32) -> Result<&Interface, BlockError> {
        self.interfaces.get(id as usize).ok_or(BlockError::Damaged(
            "a packet is from an undeclared interface",
        ))
    }
}

impl Interface {
    /// Converts the two halves of a packet's timestamp.
    fn time(&self, high: u32, low: u32) -> Time {
        let ticks = u64::from(high) << 32 | u64::from(low);
        // The two usual resolutions need no 128-bit division.
        let nanos = match self.ticks_per_second {
            1_000_000 => ticks.saturating_mul(1000),
            1_000_000_000 => ticks,
            rate => (u128::from(ticks) * u128::from(NANOS_PER_SECOND) / rate)
                .try_into()
                .unwrap_or(u64::MAX),
        };
        let offset = self.offset_seconds.saturating_mul(NANOS_PER_SECOND.into());
        Time(offset.saturating_add_unsigned(nanos))
    }

    fn packet<'a>(
        &self,
        time: Option<Time>,
        padded: &'a [u8],
        captured_length: u32,
        original_length: u32,
    ) -> Block<'a> {
        Block::Packet {
            time,
            link: self.link,
            interface: self.id,
            data: without_padding(padded, captured_length),
            length: original_length,
        }
    }
}

/// Returns the first `length` bytes, or all of them if the length overstates them.
fn without_padding(padded: &[u8], length: u32) -> &[u8] {
    padded.get(..length as usize).unwrap_or(padded)
}
