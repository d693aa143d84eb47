//! Writes pcapng.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use pcap_parser::Block;

use crate::capture::{LinkType, Packet};
use crate::console::Outlet;

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const ENHANCED_PACKET: u32 = 6;
const DECRYPTION_SECRETS: u32 = 10;

/// The section header names the application, which is how we know our own files.
const APPLICATION: &str = concat!(env!("CARGO_PKG_NAME"), " ");
const BUFFER: usize = 256 * 1024;

pub enum Output {
    /// What has been written to it can be corrected.
    File(File),
    Stream(Outlet),
}

pub struct Pcapng {
    output: Output,
    /// Whole blocks that have not been written yet.
    buffer: Vec<u8>,
    /// How many bytes have been.
    written: u64,
    /// Our number for each of the input's interfaces, by link type and number.
    interfaces: HashMap<(u32, u32), u32>,
}

/// Returns whether we wrote this file.
pub fn is_ours(file: impl Read) -> bool {
    let mut start = Vec::new();
    file.take(1024).read_to_end(&mut start).ok();
    let Ok((_, Block::SectionHeader(header))) = pcap_parser::parse_block_le(&start) else {
        return false;
    };
    header
        .shb_userappl()
        .is_some_and(|name| name.is_ok_and(|name| name.starts_with(APPLICATION)))
}

impl Pcapng {
    pub fn new(output: Output) -> io::Result<Self> {
        const USER_APPLICATION: u32 = 4;
        let mut file = Pcapng {
            output,
            buffer: Vec::new(),
            written: 0,
            interfaces: HashMap::default(),
        };
        let mut options = [APPLICATION, env!("CARGO_PKG_VERSION")]
            .concat()
            .into_bytes();
        let option = (options.len() as u32) << 16 | USER_APPLICATION;
        // Padding, and the zero word that ends the options.
        options.resize(options.len().next_multiple_of(4) + 4, 0);
        // The byte order, version 1.0, and a length that is not known.
        file.block(
            SECTION_HEADER,
            &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX, option],
            &options,
        )?;
        file.flush()?;
        Ok(file)
    }

    pub fn can_rewrite(&self) -> bool {
        matches!(self.output, Output::File(_))
    }

    /// Returns the position of the packet's bytes in the file.
    pub fn packet(&mut self, packet: &Packet<'_>) -> io::Result<u64> {
        let interface = self.interface(packet.link, packet.interface)?;
        let (nanos, captured) = (packet.stamp.time.0.max(0) as u64, packet.data.len() as u32);
        let fields = [
            interface,
            (nanos >> 32) as u32,
            nanos as u32,
            captured,
            packet.length.max(captured),
        ];
        self.block(ENHANCED_PACKET, &fields, packet.data)
    }

    /// Replaces the bytes of an earlier packet, if the output [allows that](Self::can_rewrite).
    pub fn rewrite(&mut self, position: u64, data: &[u8]) -> io::Result<()> {
        match (position.checked_sub(self.written), &self.output) {
            (Some(start), _) => self.buffer[start as usize..][..data.len()].copy_from_slice(data),
            (None, Output::File(file)) => file.write_all_at(data, position)?,
            (None, Output::Stream(_)) => return Err(io::ErrorKind::NotSeekable.into()),
        }
        Ok(())
    }

    pub fn key_log(&mut self, mut lines: &[u8]) -> io::Result<()> {
        // Readers cap the size of a block, and take each block's lines by themselves.
        const BLOCK: usize = 1 << 20;
        while !lines.is_empty() {
            let room = &lines[..lines.len().min(BLOCK)];
            let line_end = memchr::memrchr(b'\n', room).filter(|_| room.len() < lines.len());
            let (block, rest) = lines.split_at(line_end.map_or(room.len(), |end| end + 1));
            self.block(
                DECRYPTION_SECRETS,
                &[u32::from_be_bytes(*b"TLSK"), block.len() as u32],
                block,
            )?;
            lines = rest;
        }
        Ok(())
    }

    /// If the disk is full, the file ends with the last block that was written whole.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.output {
            Output::File(file) => file
                .write_all(&self.buffer)
                .inspect_err(|_| _ = file.set_len(self.written))?,
            Output::Stream(stream) => stream.write_all(&self.buffer)?,
        }
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Returns once everything is on the disk, or with the reader.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.interfaces.is_empty() {
            // libpcap refuses a file without one.
            self.interface(LinkType::ETHERNET, 0)?;
        }
        self.flush()?;
        match &self.output {
            Output::File(file) => file.sync_data(),
            Output::Stream(stream) => stream.drain(),
        }
    }

    fn interface(&mut self, link: LinkType, original: u32) -> io::Result<u32> {
        let next = self.interfaces.len() as u32;
        let number = *self.interfaces.entry((link.0, original)).or_insert(next);
        if number == next {
            // No snap length, and one option: if_tsresol, for nanoseconds.
            self.block(INTERFACE, &[link.0 & 0xffff, 0, 0x0001_0009, 9, 0], &[])?;
        }
        Ok(number)
    }

    /// Returns the position of `data` in the file.
    fn block(&mut self, block_type: u32, fields: &[u32], data: &[u8]) -> io::Result<u64> {
        if self.buffer.len() >= BUFFER {
            self.flush()?;
        }
        let padded = data.len().next_multiple_of(4);
        let length = (12 + size_of_val(fields) + padded) as u32;
        self.buffer.extend(
            [block_type, length]
                .iter()
                .chain(fields)
                .flat_map(|word| word.to_le_bytes()),
        );
        let start = self.buffer.len();
        self.buffer.extend_from_slice(data);
        self.buffer.resize(start + padded, 0);
        self.buffer.extend(length.to_le_bytes());
        Ok(self.written + start as u64)
    }
}
