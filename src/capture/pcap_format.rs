//! Parses the classic pcap format: a file header, then a record for each packet.

use pcap_parser::{
    PcapHeader, nom, parse_pcap_frame, parse_pcap_frame_be, parse_pcap_frame_modified,
};

use super::LinkType;
use super::block::{Block, BlockError};
use super::magic::joined_file_type;
use crate::limits;
use crate::model::Time;

const RECORD_HEADER_LENGTH: usize = 16;
/// libpcap's largest snap length, for every link type that carries IP.
const LARGEST_SNAP_LENGTH: u32 = 262_144;
/// No packet that we can use is shorter than an IPv4 header.
const SHORTEST_PACKET: u32 = 20;
/// A captured length may exceed the original length by this much without raising suspicion.
const LENGTH_TOLERANCE: u32 = 64;
/// Where bytes may be damage, they count as a record header only if their time is within this many
/// seconds of the neighbouring record's.
const NEIGHBOUR_SECONDS: u32 = 3600;
/// The bits of the file header's field that hold the link type. Those above them describe the frame
/// check sequence.
const LINK_TYPE_BITS: u32 = 0xffff;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The parser's state for one file.
#[derive(Default)]
pub struct Pcap {
    /// The file header, once it has been read.
    header: Option<PcapHeader>,
    /// The time of the latest packet, in seconds since 1970.
    last_seconds: Option<u32>,
}

/// The header before each packet.
struct RecordHeader {
    seconds: u32,
    /// Microseconds or nanoseconds, as the file header says.
    fraction: u32,
    captured_length: u32,
    original_length: u32,
}

impl RecordHeader {
    /// Returns `None` if there are too few bytes.
    fn read(file: &PcapHeader, bytes: &[u8]) -> Option<RecordHeader> {
        let (words, _) = bytes.as_chunks();
        let mut words = words.first_chunk()?.map(u32::from_le_bytes);
        if file.is_bigendian() {
            words = words.map(u32::swap_bytes);
        }
        let [seconds, fraction, captured_length, original_length] = words;
        Some(RecordHeader {
            seconds,
            fraction,
            captured_length,
            original_length,
        })
    }

    /// Returns whether the captured length cannot be true. `bytes` start with this header.
    fn has_impossible_length(&self, file: &PcapHeader, bytes: &[u8]) -> bool {
        if self.captured_length as usize > limits::CAPTURE_BLOCK.max {
            return true;
        }
        let exceeds_original = self.original_length > 0
            && self.captured_length > self.original_length.saturating_add(LENGTH_TOLERANCE);
        if !exceeds_original {
            return false;
        }

        // Some writers get the original length wrong. So this is damage only if the captured length
        // is too large for libpcap, or does not lead to another record.
        let next = bytes
            .get(RECORD_HEADER_LENGTH + self.captured_length as usize..)
            .and_then(|rest| RecordHeader::read(file, rest));
        self.captured_length > LARGEST_SNAP_LENGTH
            || next.is_some_and(|next| !next.is_near(self.seconds))
    }

    fn is_near(&self, seconds: u32) -> bool {
        self.seconds.abs_diff(seconds) < NEIGHBOUR_SECONDS
    }
}

impl Pcap {
    /// Reads the file header or the record that starts `bytes`, and returns its length too.
    pub fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), BlockError> {
        let Some(file) = &self.header else {
            return self.file_header(bytes);
        };
        let record = RecordHeader::read(file, bytes).ok_or(BlockError::Incomplete)?;
        // Where a record has its length, a file header has a time zone, which is always zero.
        if record.captured_length == 0 && joined_file_type(bytes).is_some() {
            return self.file_header(bytes);
        }
        if record.has_impossible_length(file, bytes) {
            return Err(BlockError::Damaged("a packet's length is impossible"));
        }

        let parsed = if file.is_modified_format() {
            parse_pcap_frame_modified(bytes)
        } else if file.is_bigendian() {
            parse_pcap_frame_be(bytes)
        } else {
            parse_pcap_frame(bytes)
        };
        let (rest, packet) = parsed.map_err(|_| BlockError::Incomplete)?;
        let size = bytes.len() - rest.len();
        if packet.data.is_empty() && record.seconds == 0 {
            // A crash leaves a file's tail as zeros.
            return Ok((size, Block::Other));
        }

        self.last_seconds = Some(record.seconds);
        let nanos = i64::from(record.seconds) * NANOS_PER_SECOND
            + i64::from(packet.ts_usec) * nanos_per_fraction(file);
        let block = Block::Packet {
            time: Some(Time(nanos)),
            link: LinkType(file.network.0 as u32 & LINK_TYPE_BITS),
            interface: 0,
            data: packet.data,
            length: record.original_length,
        };
        Ok((size, block))
    }

    fn file_header<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), BlockError> {
        let (rest, header) =
            pcap_parser::parse_pcap_header(bytes).map_err(|error| match error {
                nom::Err::Incomplete(_) => BlockError::Incomplete,
                _ => BlockError::Damaged("its header is of no known pcap version"),
            })?;
        self.header = Some(header);
        self.last_seconds = None;
        Ok((bytes.len() - rest.len(), Block::Other))
    }

    /// Returns whether `bytes` plausibly start with a record, so that reading can resume there.
    pub fn looks_like_packet(&self, bytes: &[u8]) -> bool {
        let Some(file) = &self.header else {
            return false;
        };
        let Some(record) = RecordHeader::read(file, bytes) else {
            return false;
        };
        self.last_seconds.is_none_or(|last| record.is_near(last))
            && i64::from(record.fraction) * nanos_per_fraction(file) < NANOS_PER_SECOND
            && (SHORTEST_PACKET..=LARGEST_SNAP_LENGTH).contains(&record.original_length)
            && (record.captured_length == record.original_length
                || record.captured_length == file.snaplen)
    }
}

/// Returns the unit in which the file gives fractions of a second.
fn nanos_per_fraction(file: &PcapHeader) -> i64 {
    if file.is_nanosecond_precision() {
        1
    } else {
        1000
    }
}
