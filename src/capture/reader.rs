//! Reads one capture, plain or compressed, as a series of batches. It skips over damage.

use std::io::{self, Read};

use bytes::Bytes;

use super::block::{Block, BlockError};
use super::magic::{self, FileType, Source};
use super::pcap_format::Pcap;
use super::pcapng_format::Pcapng;
use super::window::Window;
use super::{Batch, PacketEntry};
use crate::model::Stamp;

/// How many bytes it takes to recognise the start of a packet in either format.
const SIGNATURE_LENGTH: usize = 28;
/// A guess at the size of a packet with its record header, by which a batch reserves room.
const TYPICAL_RECORD: usize = 256;

/// The parser for the capture's format.
enum Format {
    Pcap(Pcap),
    Pcapng(Pcapng),
}

impl Format {
    fn of(file_type: FileType) -> Format {
        match file_type {
            FileType::Pcap => Format::Pcap(Pcap::default()),
            FileType::Pcapng => Format::Pcapng(Pcapng::default()),
        }
    }

    /// Switches between pcap and pcapng if `bytes` start a file of the other format, as when files
    /// were joined with `cat`. Returns whether it has switched.
    fn change_for(&mut self, bytes: &[u8]) -> bool {
        match (&self, magic::joined_file_type(bytes)) {
            (Format::Pcap(_), Some(other @ FileType::Pcapng))
            | (Format::Pcapng(_), Some(other @ FileType::Pcap)) => {
                *self = Format::of(other);
                true
            }
            _ => false,
        }
    }

    /// Reads the block that starts `bytes`, and returns its length too.
    fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), BlockError> {
        match self {
            Format::Pcap(pcap) => pcap.block(bytes),
            Format::Pcapng(pcapng) => pcapng.block(bytes),
        }
    }

    /// Returns the offset of the first place in `bytes` at which a packet or a file plausibly
    /// starts.
    fn find_packet(&self, bytes: &[u8]) -> Option<usize> {
        bytes
            .windows(SIGNATURE_LENGTH)
            .position(|start| match self {
                _ if magic::joined_file_type(start).is_some() => true,
                Format::Pcap(pcap) => pcap.looks_like_packet(start),
                Format::Pcapng(pcapng) => pcapng.looks_like_packet(start),
            })
    }
}

/// An iterator over the batches of one capture.
pub struct Reader<'a> {
    source: Source<'a>,
    format: Format,
    /// The bytes that have been read from `source` and not yet parsed.
    window: Window,
    /// The offset of the window's first byte in the decompressed file.
    offset: u64,
    /// The number and the time of the latest packet.
    last: Stamp,
    state: State,
    /// How many times it has met damage.
    damaged_places: u64,
    /// The offset of the latest damage.
    damaged_at: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// The reader is looking for the next packet after damage.
    Searching,
    Ended,
}

impl<'a> Reader<'a> {
    /// Fails if the input is no capture, with an error that says what it is instead.
    pub fn new(source: impl Read + Send + 'a) -> io::Result<Self> {
        let (file_type, source) = magic::identify(Box::new(source))?;
        Ok(Reader {
            source,
            format: Format::of(file_type),
            window: Window::default(),
            offset: 0,
            last: Stamp::default(),
            state: State::Reading,
            damaged_places: 0,
            damaged_at: 0,
        })
    }

    /// Returns whether the input so far stops inside a packet, as a buffered pipe's does.
    pub(super) fn is_mid_packet(&self) -> bool {
        !self.window.is_empty()
    }

    /// Makes a batch of all whole blocks in the window, and removes them from it.
    fn parse(&mut self) -> Batch {
        let unread = &self.window[..];
        let mut batch = Batch {
            packets: Vec::with_capacity(unread.len() / TYPICAL_RECORD),
            ..Batch::default()
        };
        let mut at = 0;
        loop {
            if self.state == State::Searching {
                let rest = &unread[at..];
                let Some(skipped) = self.format.find_packet(rest) else {
                    // The last few bytes are kept, since a packet may start in them.
                    at += rest.len().saturating_sub(SIGNATURE_LENGTH);
                    break;
                };
                at += skipped;
                self.state = State::Reading;
            }

            let (size, block) = match self.format.block(&unread[at..]) {
                Ok(found) => found,
                Err(_) if self.format.change_for(&unread[at..]) => continue,
                Err(BlockError::Incomplete) => break,
                Err(BlockError::Damaged(what)) => {
                    self.damaged_at = self.offset + at as u64;
                    self.damaged_places += 1;
                    // Only the first damage is described. The end of the file reports the total.
                    if self.damaged_places == 1 {
                        batch.warnings.push(self.damage_warning(at, what));
                    }
                    self.state = State::Searching;
                    at += 1;
                    continue;
                }
            };

            match block {
                Block::Packet {
                    time,
                    link,
                    interface,
                    data,
                    length,
                } => {
                    let stamp = Stamp::new(self.last.packet + 1, time.unwrap_or(self.last.time));
                    // An empty packet has no place in the window, and needs none.
                    let start = data
                        .first()
                        .and_then(|first| unread.element_offset(first))
                        .unwrap_or(0);
                    let data = start..start + data.len();
                    batch.packets.push(PacketEntry {
                        stamp,
                        link,
                        interface,
                        data,
                        length,
                    });
                    self.last = stamp;
                }
                Block::KeyLog(lines) => batch.key_logs.push(Bytes::copy_from_slice(lines)),
                Block::Numbered => self.last.packet += 1,
                Block::Other => {}
            }
            at += size;
        }

        self.offset += at as u64;
        if batch.packets.is_empty() {
            self.window.discard(at);
        } else {
            batch.buffer = self.window.lend(at);
        }
        batch
    }

    /// Describes damage at the offset `at` in the window.
    fn damage_warning(&self, at: usize, what: &str) -> String {
        let offset = self.offset + at as u64;
        let packet = self.last.packet;
        format!(
            "damaged at byte {offset}, after packet {packet}: {what}; \
             going on from the next intact packet"
        )
    }

    /// Ends the reading, and returns a batch with any warnings about how the file ended.
    fn end(&mut self, error: Option<io::Error>) -> Batch {
        let packet = self.last.packet;
        let cut = match error {
            Some(error) => Some(format!("cannot be read beyond packet {packet}: {error}")),
            None if self.state == State::Searching => Some(format!(
                "the last {} bytes, from the damage at byte {} on, hold no packet that fits the file, and were skipped; \
                 if files were joined with cat, give them as separate arguments",
                self.offset + self.window.len() as u64 - self.damaged_at,
                self.damaged_at
            )),
            None if self.window.is_empty() => None,
            None => Some(format!(
                "cut short {} bytes into what follows packet {packet}, as when a capture is killed or its disk is full",
                self.window.len()
            )),
        };
        let damage = (self.damaged_places > 1)
            .then(|| format!("damaged in {} places in all", self.damaged_places));
        self.state = State::Ended;
        Batch::of_warnings(damage.into_iter().chain(cut).collect())
    }
}

impl Iterator for Reader<'_> {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        while self.state != State::Ended {
            let batch = match self.window.fill(&mut self.source) {
                Ok(0) => self.end(None),
                Ok(_) => self.parse(),
                Err(error) => self.end(Some(error)),
            };
            if !batch.is_empty() {
                return Some(batch);
            }
        }
        None
    }
}
