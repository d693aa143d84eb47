//! The pcapng format: sections of blocks, with packets from several interfaces.

use pcap_parser::{self as parser, InterfaceDescriptionBlock, OptionCode, SecretsType};

use super::LinkType;
use super::reader::{Block, Obstacle};
use crate::limits;
use crate::model::Time;

const SECTION_HEADER: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const OLD_PACKET: u32 = 2;
const ENHANCED_PACKET: u32 = 6;

#[derive(Default)]
pub struct Pcapng {
    big_endian: bool,
    interfaces: Vec<Interface>,
}

struct Interface {
    id: u32,
    link: LinkType,
    snap_length: u32,
    ticks_per_second: u128,
    offset_seconds: i64,
}

impl Pcapng {
    fn word(&self, bytes: &[u8], index: usize) -> Option<u32> {
        let word = if self.big_endian {
            u32::from_be_bytes
        } else {
            u32::from_le_bytes
        };
        bytes.as_chunks().0.get(index).copied().map(word)
    }

    /// pcap-parser lacks resolutions in powers of two, and misreads a big-endian offset.
    fn describe(&self, block: &InterfaceDescriptionBlock) -> Interface {
        let base: u128 = if block.if_tsresol & 0x80 == 0 { 10 } else { 2 };
        let long = if self.big_endian {
            i64::from_be_bytes
        } else {
            i64::from_le_bytes
        };
        let offset = block
            .options
            .iter()
            .find(|option| option.code == OptionCode::IfTsoffset);
        Interface {
            id: self.interfaces.len() as u32,
            link: LinkType(block.linktype.0 as u32),
            snap_length: if block.snaplen == 0 {
                u32::MAX
            } else {
                block.snaplen
            },
            ticks_per_second: base.saturating_pow(u32::from(block.if_tsresol & 0x7f)),
            offset_seconds: offset
                .and_then(|option| option.value.first_chunk().copied())
                .map_or(0, long),
        }
    }

    /// It is like an enhanced packet block, but half of the interface's number is a count of drops.
    fn old_packet<'a>(&self, block: &'a [u8]) -> Result<Block<'a>, Obstacle> {
        let data = block
            .get(28..block.len() - 4)
            .ok_or(Obstacle::Damaged("a block's fields do not fit in it"))?;
        let [id, high, low, captured, length] =
            [2, 3, 4, 5, 6].map(|index| self.word(block, index).unwrap_or(0));
        let interface = self.interface(if self.big_endian {
            id >> 16
        } else {
            id & 0xffff
        })?;
        Ok(interface.packet(
            Some(interface.time(u64::from(high) << 32 | u64::from(low))),
            data,
            captured,
            length,
        ))
    }

    fn interface(&self, id: u32) -> Result<&Interface, Obstacle> {
        self.interfaces.get(id as usize).ok_or(Obstacle::Damaged(
            "a packet is from an undeclared interface",
        ))
    }
}

impl Interface {
    fn time(&self, ticks: u64) -> Time {
        let nanos = match self.ticks_per_second {
            1_000_000 => ticks.saturating_mul(1000),
            1_000_000_000 => ticks,
            rate => (u128::from(ticks) * 1_000_000_000 / rate)
                .try_into()
                .unwrap_or(u64::MAX),
        };
        Time(
            self.offset_seconds
                .saturating_mul(1_000_000_000)
                .saturating_add_unsigned(nanos),
        )
    }

    fn packet<'a>(
        &self,
        time: Option<Time>,
        padded: &'a [u8],
        captured: u32,
        length: u32,
    ) -> Block<'a> {
        let data = padded.get(..captured as usize).unwrap_or(padded);
        Block::Packet {
            time,
            link: self.link,
            interface: self.id,
            data,
            length,
        }
    }
}

impl Pcapng {
    pub fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), Obstacle> {
        if bytes.starts_with(&SECTION_HEADER) {
            self.big_endian = *bytes.get(8).ok_or(Obstacle::Incomplete)? == 0x1a;
        }
        let size = self.word(bytes, 1).ok_or(Obstacle::Incomplete)? as usize;
        if !(12..=limits::CAPTURE_BLOCK.max).contains(&size) {
            return Err(Obstacle::Damaged("a block's length is impossible"));
        }
        let bytes = bytes.get(..size).ok_or(Obstacle::Incomplete)?;
        if bytes[4..8] != bytes[size - 4..] {
            return Err(Obstacle::Damaged("a block's two lengths differ"));
        }
        let parsed = if self.big_endian {
            parser::parse_block_be(bytes)
        } else {
            parser::parse_block_le(bytes)
        };
        let block = match parsed
            .map_err(|_| Obstacle::Damaged("a block's fields do not fit in it"))?
            .1
        {
            parser::Block::SectionHeader(_) => {
                self.interfaces.clear();
                Block::Other
            }
            parser::Block::InterfaceDescription(block)
                if self.interfaces.len() < limits::INTERFACES.max =>
            {
                self.interfaces.push(self.describe(&block));
                Block::Other
            }
            parser::Block::EnhancedPacket(block) => {
                let interface = self.interface(block.if_id)?;
                let time = interface.time(u64::from(block.ts_high) << 32 | u64::from(block.ts_low));
                interface.packet(Some(time), block.data, block.caplen, block.origlen)
            }
            parser::Block::SimplePacket(block) => {
                let interface = self.interface(0)?;
                interface.packet(
                    None,
                    block.data,
                    block.origlen.min(interface.snap_length),
                    block.origlen,
                )
            }
            parser::Block::DecryptionSecrets(block)
                if block.secrets_type == SecretsType::TlsKeyLog =>
            {
                Block::KeyLog(
                    block
                        .data
                        .get(..block.secrets_len as usize)
                        .unwrap_or(block.data),
                )
            }
            parser::Block::Unknown(_) if self.word(bytes, 0) == Some(OLD_PACKET) => {
                self.old_packet(bytes)?
            }
            parser::Block::Custom(_) | parser::Block::SystemdJournalExport(_) => Block::Numbered,
            _ => Block::Other,
        };
        Ok((size, block))
    }

    pub fn resumes(&self, bytes: &[u8]) -> bool {
        let word = |index| self.word(bytes, index).unwrap_or(0);
        let (size, interface, captured) = (word(1), word(2), word(5));
        matches!(word(0), ENHANCED_PACKET | OLD_PACKET)
            && (interface as usize) < self.interfaces.len()
            && size
                .checked_sub(captured)
                .is_some_and(|overhead| (32..4096).contains(&overhead))
    }
}
