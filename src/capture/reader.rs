//! Streams one capture, plain or compressed, as batches.

use std::io::{self, Cursor, ErrorKind, Read};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;

use super::pcap_format::Pcap;
use super::pcapng_format::Pcapng;
use super::window::Window;
use super::{Batch, LinkType, Placed};
use crate::model::{Stamp, Time};

/// No capture is shorter.
const HEADER: usize = 24;

enum Format {
    Pcap(Pcap),
    Pcapng(Pcapng),
}

impl Format {
    /// Reads the block that starts `bytes`, and returns its length.
    fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Block<'a>), Obstacle> {
        match self {
            Format::Pcap(pcap) => pcap.block(bytes),
            Format::Pcapng(pcapng) => pcapng.block(bytes),
        }
    }

    /// Returns whether a packet plausibly starts here. It is shown [`SIGNATURE`] bytes.
    fn resumes(&self, bytes: &[u8]) -> bool {
        match self {
            Format::Pcap(pcap) => pcap.resumes(bytes),
            Format::Pcapng(pcapng) => pcapng.resumes(bytes),
        }
    }
}

const SIGNATURE: usize = 28;

pub(super) enum Block<'a> {
    /// Some blocks have no time.
    Packet {
        time: Option<Time>,
        link: LinkType,
        interface: u32,
        data: &'a [u8],
        length: u32,
    },
    KeyLog(&'a [u8]),
    /// No packet, but Wireshark gives it a number.
    Numbered,
    Other,
}

pub(super) enum Obstacle {
    Incomplete,
    Damaged(&'static str),
}

pub struct Reader<'a> {
    source: Box<dyn Read + Send + 'a>,
    format: Format,
    window: Window,
    /// Of the window, in the decompressed file.
    offset: u64,
    last: Stamp,
    state: State,
    damages: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// Looking for the next packet after damage.
    Searching,
    Ended,
}

impl<'a> Reader<'a> {
    /// Fails with what the input is instead, if it is no capture.
    pub fn new(source: impl Read + Send + 'a) -> io::Result<Self> {
        let (magic, source) = peek(Box::new(source))?;
        let (magic, source) = match magic[..] {
            [0x1f, 0x8b, ..] => peek(Box::new(MultiGzDecoder::new(source)))?,
            // The second form is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                peek(Box::new(zstd::Decoder::new(source)?))?
            }
            _ => (magic, source),
        };
        let format = match magic[..] {
            [0x0a, 0x0d, 0x0d, 0x0a, ..] if magic.len() == HEADER => {
                Format::Pcapng(Pcapng::default())
            }
            [0xa1, 0xb2, ..] | [_, _, 0xb2, 0xa1, ..] if magic.len() == HEADER => {
                Format::Pcap(Pcap::default())
            }
            _ => return Err(io::Error::new(ErrorKind::InvalidData, describe(&magic))),
        };
        let (window, last) = Default::default();
        Ok(Reader {
            source,
            format,
            window,
            offset: 0,
            last,
            state: State::Reading,
            damages: 0,
        })
    }

    /// Returns whether the input so far stops inside a packet, as a buffered pipe's does.
    pub(super) fn is_mid_packet(&self) -> bool {
        !self.window.is_empty()
    }

    fn parse(&mut self) -> Batch {
        let unread = &self.window[..];
        let mut batch = Batch {
            packets: Vec::with_capacity(unread.len() / 256),
            ..Batch::default()
        };
        let mut at = 0;
        loop {
            if self.state == State::Searching {
                let rest = &unread[at..];
                let Some(skipped) = rest
                    .windows(SIGNATURE)
                    .position(|bytes| self.format.resumes(bytes))
                else {
                    at += rest.len().saturating_sub(SIGNATURE);
                    break;
                };
                at += skipped;
                self.state = State::Reading;
            }
            let (size, block) = match self.format.block(&unread[at..]) {
                Ok(found) => found,
                Err(Obstacle::Incomplete) => break,
                Err(Obstacle::Damaged(what)) => {
                    self.damages += 1;
                    if self.damages == 1 {
                        let (offset, packet) = (self.offset + at as u64, self.last.packet);
                        batch.warnings.push(format!(
                            "damaged at byte {offset}, after packet {packet}: {what}; going on from the next intact packet"
                        ));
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
                    let start = data
                        .first()
                        .and_then(|first| unread.element_offset(first))
                        .unwrap_or(0);
                    let data = start..start + data.len();
                    batch.packets.push(Placed {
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

    fn end(&mut self, error: Option<io::Error>) -> Batch {
        let packet = self.last.packet;
        let cut = match error {
            Some(error) => Some(format!("cannot be read beyond packet {packet}: {error}")),
            None if self.window.is_empty() || self.state == State::Searching => None,
            None => Some(format!(
                "cut short {} bytes into what follows packet {packet}, as when a capture is killed or its disk is full",
                self.window.len()
            )),
        };
        let damage =
            (self.damages > 1).then(|| format!("damaged in {} places in all", self.damages));
        self.state = State::Ended;
        Batch::of_warnings(damage.into_iter().chain(cut).collect())
    }
}

impl Iterator for Reader<'_> {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        while self.state != State::Ended {
            let batch = match self.window.fill(&mut self.source) {
                Ok(1..) => self.parse(),
                ended => self.end(ended.err()),
            };
            if !batch.is_empty() {
                return Some(batch);
            }
        }
        None
    }
}

type Source<'a> = Box<dyn Read + Send + 'a>;

/// The first bytes, and a source that still starts with them.
fn peek(mut source: Source<'_>) -> io::Result<(Vec<u8>, Source<'_>)> {
    let mut magic = Vec::new();
    source
        .by_ref()
        .take(HEADER as u64)
        .read_to_end(&mut magic)?;
    Ok((
        magic.clone(),
        Box::new(Read::chain(Cursor::new(magic), source)),
    ))
}

/// ETL has no magic number. It starts with the size of its buffers, and how much of the first is used.
fn is_event_trace(start: &[u8]) -> bool {
    let sizes = start
        .as_chunks()
        .0
        .first_chunk()
        .map(|words| words.map(u32::from_le_bytes));
    sizes.is_some_and(|[size, used]| {
        size.is_multiple_of(1024) && size <= 1 << 24 && (72..=size).contains(&used)
    })
}

fn describe(start: &[u8]) -> String {
    let magic = &start[..start.len().min(4)];
    let instead = match magic {
        [] => return "it is empty".into(),
        [0x0a, 0x0d, 0x0d, 0x0a] | [0xa1, 0xb2, ..] | [_, _, 0xb2, 0xa1] => {
            return "it ends inside its file header".into();
        }
        [b'P', b'K', ..] => "a zip archive; unpack it first",
        [0xfd, b'7', b'z', b'X'] => "compressed with xz; pipe it in from xzcat",
        [b'B', b'Z', b'h', _] => "compressed with bzip2; pipe it in from bzcat",
        [0x04, 0x22, 0x4d, 0x18] => "compressed with lz4; pipe it in from lz4cat",
        b"GMBU" | b"RTSS" => {
            "a Network Monitor capture; convert it with: editcap -F pcapng FILE out.pcapng"
        }
        b"snoo" => "a snoop capture; convert it with: editcap -F pcapng FILE out.pcapng",
        _ if is_event_trace(start) => {
            "a Windows event trace (ETL); convert it with: etl2pcapng FILE out.pcapng, or for pktmon's with: pktmon etl2pcap FILE"
        }
        [0xff, 0xfe, ..] => {
            "UTF-16 text, which PowerShell's > makes of any output; capture with -w FILE"
        }
        _ if start
            .iter()
            .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) =>
        {
            "text; tcpdump writes packets only with -w FILE or -w -"
        }
        _ => {
            return format!(
                "it is no pcap or pcapng (it starts {magic:02x?}); editcap converts other formats"
            );
        }
    };
    format!("it is no pcap or pcapng, but seems to be {instead}")
}
