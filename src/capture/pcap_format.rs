//! The classic pcap format: one header, then packets.

use pcap_parser::{
    PcapHeader, nom, parse_pcap_frame, parse_pcap_frame_be, parse_pcap_frame_modified,
};

use super::LinkType;
use super::reader::{Block, Obstacle};
use crate::limits;
use crate::model::Time;

const RECORD_HEADER: usize = 16;
/// libpcap's own, for every link type that carries IP.
const LARGEST_SNAP_LENGTH: u32 = 262_144;

#[derive(Default)]
pub struct Pcap {
    header: Option<PcapHeader>,
    last_second: Option<u32>,
}

/// A packet header's seconds, fraction, captured length and original length.
fn words(header: &PcapHeader, bytes: &[u8]) -> Option<[u32; 4]> {
    let words = bytes.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
    Some(if header.is_bigendian() {
        words.map(u32::swap_bytes)
    } else {
        words
    })
}

impl Pcap {
    fn start<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), Obstacle> {
        self.header = None;
        let (rest, header) =
            pcap_parser::parse_pcap_header(bytes).map_err(|error| match error {
                nom::Err::Incomplete(_) => Obstacle::Incomplete,
                _ => Obstacle::Damaged("its header is of no known pcap version"),
            })?;
        self.header = Some(header);
        Ok((bytes.len() - rest.len(), Block::Other))
    }

    pub fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), Obstacle> {
        let Some(header) = &self.header else {
            return self.start(bytes);
        };
        let [second, _, captured, length] = words(header, bytes).ok_or(Obstacle::Incomplete)?;
        if second == header.magic_number || second == header.magic_number.swap_bytes() {
            // `cat` has joined two files.
            return self.start(bytes);
        }
        // Some writers get the original length wrong. That is damage only if no packet follows.
        let is_followed = || {
            let next = bytes
                .get(RECORD_HEADER + captured as usize..)
                .and_then(|next| words(header, next));
            captured <= LARGEST_SNAP_LENGTH
                && next.is_none_or(|[next, ..]| next.abs_diff(second) < 3600)
        };
        let outgrown = captured > length.saturating_add(64) && length > 0 && !is_followed();
        if captured as usize > limits::CAPTURE_BLOCK.max || outgrown {
            return Err(Obstacle::Damaged("a packet's length is impossible"));
        }
        let parsed = match header {
            _ if header.is_modified_format() => parse_pcap_frame_modified(bytes),
            _ if header.is_bigendian() => parse_pcap_frame_be(bytes),
            _ => parse_pcap_frame(bytes),
        };
        let (rest, packet) = parsed.map_err(|_| Obstacle::Incomplete)?;
        let block = if packet.data.is_empty() && second == 0 {
            // A crash leaves a file's tail as zeros.
            Block::Other
        } else {
            self.last_second = Some(second);
            let unit = if header.is_nanosecond_precision() {
                1
            } else {
                1000
            };
            let time = Time(i64::from(second) * 1_000_000_000 + i64::from(packet.ts_usec) * unit);
            // The upper bits describe the frame check sequence.
            let link = LinkType(header.network.0 as u32 & 0xffff);
            Block::Packet {
                time: Some(time),
                link,
                interface: 0,
                data: packet.data,
                length,
            }
        };
        Ok((bytes.len() - rest.len(), block))
    }

    pub fn resumes(&self, bytes: &[u8]) -> bool {
        let Some(header) = &self.header else {
            return false;
        };
        let whole_second = if header.is_nanosecond_precision() {
            1_000_000_000
        } else {
            1_000_000
        };
        words(header, bytes).is_some_and(|[second, fraction, captured, length]| {
            self.last_second
                .is_none_or(|last| last.abs_diff(second) < 3600)
                && fraction < whole_second
                && (20..=LARGEST_SNAP_LENGTH).contains(&length)
                && (captured == length || captured == header.snaplen)
        })
    }
}
