//! Writes a pcapng file, little-endian and with one section. In a rotation, each file is one of these.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem;
use std::rc::Rc;

use foldhash::HashMap;
use pcap_parser::Block;

use super::output::Output;
use super::ring::FileCounts;
use crate::capture::{LinkType, Packet};
use crate::limits;
use crate::os::file::write_all_at;

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const ENHANCED_PACKET: u32 = 6;
const DECRYPTION_SECRETS: u32 = 10;

const OPT_COMMENT: u16 = 1;
const SHB_USERAPPL: u16 = 4;
const IF_TSRESOL: u16 = 9;
const END_OF_OPTIONS: u32 = 0;

/// Each block has its type and its length before its body, and its length again behind it.
const BLOCK_FRAME_LENGTH: usize = 12;

/// The section header names the application, which is how we know our own files.
const APPLICATION: &str = concat!(env!("CARGO_PKG_NAME"), " ");
/// The buffer is written out when it has this many bytes.
const FLUSH_AT: usize = 256 * 1024;

/// Where the bytes of a packet lie.
pub struct Position {
    offset: u64,
    /// In a rotation, this keeps the packet's file open after the next has begun.
    file: Option<Rc<File>>,
}

pub struct PcapngWriter {
    output: Output,
    /// The comments for each file's section header.
    comments: Vec<&'static str>,
    /// The TLS secrets so far, which each file of a rotation repeats.
    key_log: Vec<u8>,
    /// Whole blocks that have not been written yet.
    buffer: Vec<u8>,
    /// How many bytes have been written to the output, which is where `buffer` will go.
    written: u64,
    /// Our number for each of the input's interfaces, by link type and number.
    interfaces: HashMap<(u32, u32), u32>,
}

/// Returns whether we wrote this file.
pub fn is_ours(file: impl Read) -> bool {
    /// Our own section header is far shorter than this.
    const LONGEST_HEADER: u64 = 1024;

    let mut start = Vec::new();
    file.take(LONGEST_HEADER).read_to_end(&mut start).ok();
    let Ok((_, Block::SectionHeader(header))) = pcap_parser::parse_block_le(&start) else {
        return false;
    };
    header
        .shb_userappl()
        .is_some_and(|name| name.is_ok_and(|name| name.starts_with(APPLICATION)))
}

impl PcapngWriter {
    /// Starts the file with its section header.
    pub fn new(output: Output, comments: Vec<&'static str>) -> io::Result<Self> {
        let mut file = PcapngWriter {
            output,
            comments,
            key_log: Vec::new(),
            buffer: Vec::new(),
            written: 0,
            interfaces: HashMap::default(),
        };
        file.section_header()?;
        file.flush()?;
        Ok(file)
    }

    fn section_header(&mut self) -> io::Result<()> {
        const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
        const VERSION_1_0: u32 = 1;
        /// Both words of the section's length have this value.
        const UNKNOWN_LENGTH: u32 = u32::MAX;

        let application = [APPLICATION, env!("CARGO_PKG_VERSION")].concat();

        let fields = [
            BYTE_ORDER_MAGIC,
            VERSION_1_0,
            UNKNOWN_LENGTH,
            UNKNOWN_LENGTH,
        ];
        let mut options = text_option(SHB_USERAPPL, &application);
        for comment in &self.comments {
            options.extend(text_option(OPT_COMMENT, comment));
        }
        self.block(SECTION_HEADER, &fields, &[], &options)?;
        Ok(())
    }

    /// Returns whether a packet that is written now can be corrected later.
    pub fn can_rewrite(&self) -> bool {
        match &self.output {
            Output::File(_) => true,
            Output::Stream(_) => false,
            Output::Ring(ring) => ring.can_hold_open(),
        }
    }

    /// Returns `None` unless the output is a rotation.
    pub fn file_counts(&self) -> Option<FileCounts> {
        match &self.output {
            Output::Ring(ring) => Some(ring.counts()),
            Output::File(_) | Output::Stream(_) => None,
        }
    }

    /// Writes a packet, and returns the position of its bytes.
    pub fn packet(&mut self, packet: &Packet<'_>, comments: &[String]) -> io::Result<Position> {
        if matches!(&self.output, Output::Ring(ring) if ring.is_full(packet.stamp.time)) {
            self.start_next_file()?;
        }
        let size_before = self.size();
        let offset = self.packet_block(packet, comments)?;
        let added = self.size() - size_before;
        let mut file = None;
        if let Output::Ring(ring) = &mut self.output {
            ring.count(packet.stamp.time, added);
            file = Some(Rc::clone(ring.current()));
        }
        Ok(Position { offset, file })
    }

    fn size(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Ends a file of a rotation, and gives the next all that a reader needs to open it alone.
    fn start_next_file(&mut self) -> io::Result<()> {
        self.flush()?;
        if let Output::Ring(ring) = &mut self.output {
            ring.rotate()?;
        }
        self.written = 0;
        self.interfaces.clear();
        self.section_header()?;
        let secrets = mem::take(&mut self.key_log);
        self.key_log(&secrets)?;
        self.flush()
    }

    /// Writes an enhanced packet block, and returns the offset of the packet's bytes in the file.
    fn packet_block(&mut self, packet: &Packet<'_>, comments: &[String]) -> io::Result<u64> {
        let interface = self.interface(packet.link, packet.interface)?;
        let nanos = packet.stamp.time.0.max(0) as u64;
        let captured = packet.data.len() as u32;
        let fields = [
            interface,
            (nanos >> 32) as u32,
            nanos as u32,
            captured,
            packet.length.max(captured),
        ];
        let options = comments
            .iter()
            .flat_map(|comment| text_option(OPT_COMMENT, comment));
        self.block(
            ENHANCED_PACKET,
            &fields,
            packet.data,
            &Vec::from_iter(options),
        )
    }

    /// Replaces the bytes of an earlier packet, if the output [allows that](Self::can_rewrite).
    pub fn rewrite(&mut self, position: &Position, data: &[u8]) -> io::Result<()> {
        let offset = position.offset;
        if let (Some(file), Output::Ring(ring)) = (&position.file, &self.output)
            && !Rc::ptr_eq(file, ring.current())
        {
            return write_all_at(file, data, offset);
        }
        match (offset.checked_sub(self.written), &self.output) {
            // The packet is still in the buffer.
            (Some(start), _) => self.buffer[start as usize..][..data.len()].copy_from_slice(data),
            (None, Output::File(file)) => write_all_at(file, data, offset)?,
            (None, Output::Ring(ring)) => write_all_at(ring.current(), data, offset)?,
            (None, Output::Stream(_)) => return Err(io::ErrorKind::NotSeekable.into()),
        }
        Ok(())
    }

    /// Embeds the lines of a TLS key log.
    pub fn key_log(&mut self, mut lines: &[u8]) -> io::Result<()> {
        // Readers cap the size of a block, and parse each block by itself. So a long log is split,
        // at the ends of lines.
        const LONGEST_BLOCK: usize = 1 << 20;
        const TLS_KEY_LOG: u32 = u32::from_be_bytes(*b"TLSK");

        let has_room = self.key_log.len() + lines.len() <= limits::KEY_LOG.max;
        if matches!(self.output, Output::Ring(_)) && has_room {
            self.key_log.extend_from_slice(lines);
            if self.key_log.last().is_some_and(|&last| last != b'\n') {
                self.key_log.push(b'\n');
            }
        }

        while !lines.is_empty() {
            let length = if lines.len() <= LONGEST_BLOCK {
                lines.len()
            } else {
                memchr::memrchr(b'\n', &lines[..LONGEST_BLOCK]).map_or(LONGEST_BLOCK, |end| end + 1)
            };
            let (block, rest) = lines.split_at(length);
            self.block(
                DECRYPTION_SECRETS,
                &[TLS_KEY_LOG, length as u32],
                block,
                &[],
            )?;
            lines = rest;
        }
        Ok(())
    }

    /// Writes the buffer out. If that fails, as on a full disk, a file is cut back so that it ends
    /// with a whole block.
    pub fn flush(&mut self) -> io::Result<()> {
        let append = |mut file: &File| {
            file.write_all(&self.buffer).inspect_err(|_| {
                file.set_len(self.written).ok();
            })
        };
        match &mut self.output {
            Output::File(file) => append(file)?,
            Output::Ring(ring) => append(ring.current())?,
            Output::Stream(stream) => stream.write_all(&self.buffer)?,
        }
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Ends the file, and returns once everything is on the disk or with the pipe's reader.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.interfaces.is_empty() {
            // libpcap refuses a file without an interface.
            self.interface(LinkType::ETHERNET, 0)?;
        }
        self.flush()?;
        match &self.output {
            Output::File(file) => file.sync_data(),
            Output::Ring(ring) => ring.current().sync_data(),
            Output::Stream(stream) => stream.drain(),
        }
    }

    /// Returns our number for an interface of the input. The first time, it also writes its
    /// description.
    fn interface(&mut self, link: LinkType, original: u32) -> io::Result<u32> {
        const NO_SNAP_LENGTH: u32 = 0;
        /// Timestamps count in units of 10^-9 seconds.
        const NANOSECONDS: u32 = 9;

        let next = self.interfaces.len() as u32;
        let number = *self.interfaces.entry((link.0, original)).or_insert(next);
        if number == next {
            let fields = [
                link.0 & 0xffff,
                NO_SNAP_LENGTH,
                option_header(IF_TSRESOL, 1),
                NANOSECONDS,
                END_OF_OPTIONS,
            ];
            self.block(INTERFACE, &fields, &[], &[])?;
        }
        Ok(number)
    }

    /// Writes a block whose body is `fields`, `data` and any `options`, to which it adds the end
    /// marker. Returns the offset of `data` in the file.
    fn block(
        &mut self,
        block_type: u32,
        fields: &[u32],
        data: &[u8],
        options: &[u8],
    ) -> io::Result<u64> {
        if self.buffer.len() >= FLUSH_AT {
            self.flush()?;
        }
        let padded = data.len().next_multiple_of(4);
        let end_of_options: &[u8] = match options {
            [] => &[],
            _ => &END_OF_OPTIONS.to_le_bytes(),
        };
        let body_length = size_of_val(fields) + padded + options.len() + end_of_options.len();
        let length = (BLOCK_FRAME_LENGTH + body_length) as u32;
        self.buffer.extend(
            [block_type, length]
                .iter()
                .chain(fields)
                .flat_map(|word| word.to_le_bytes()),
        );
        let start = self.buffer.len();
        self.buffer.extend_from_slice(data);
        self.buffer.resize(start + padded, 0);
        self.buffer.extend_from_slice(options);
        self.buffer.extend_from_slice(end_of_options);
        self.buffer.extend(length.to_le_bytes());
        Ok(self.written + start as u64)
    }
}

fn text_option(code: u16, text: &str) -> Vec<u8> {
    let mut option = [
        &option_header(code, text.len()).to_le_bytes(),
        text.as_bytes(),
    ]
    .concat();
    option.resize(option.len().next_multiple_of(4), 0);
    option
}

/// Returns the word that starts an option: its code, and the length of its value.
fn option_header(code: u16, length: usize) -> u32 {
    (length as u32) << 16 | u32::from(code)
}
