//! Writes pcapng.

use std::io::{self, BufWriter, Write};

use foldhash::HashMap;

use crate::capture::{LinkType, Packet};

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const ENHANCED_PACKET: u32 = 6;
const DECRYPTION_SECRETS: u32 = 10;

pub struct Pcapng {
    output: BufWriter<Box<dyn Write>>,
    /// Our number for each of the input's.
    interfaces: HashMap<(u32, u32), u32>,
}

impl Pcapng {
    pub fn new(output: Box<dyn Write>) -> io::Result<Self> {
        let mut file =
            Pcapng { output: BufWriter::with_capacity(1 << 18, output), interfaces: HashMap::default() };
        // The byte order, version 1.0, and a length that is not known.
        file.block(SECTION_HEADER, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[])?;
        file.flush()?;
        Ok(file)
    }

    pub fn packet(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        let interface = self.interface(packet.link, packet.interface)?;
        let (nanos, captured) = (packet.stamp.time.0.max(0) as u64, packet.data.len() as u32);
        let fields = [interface, (nanos >> 32) as u32, nanos as u32, captured, packet.length.max(captured)];
        self.block(ENHANCED_PACKET, &fields, packet.data)
    }

    pub fn key_log(&mut self, mut lines: &[u8]) -> io::Result<()> {
        // Readers cap the size of a block, and take each block's lines by themselves.
        const BLOCK: usize = 1 << 20;
        while !lines.is_empty() {
            let room = &lines[..lines.len().min(BLOCK)];
            let line_end = memchr::memrchr(b'\n', room).filter(|_| room.len() < lines.len());
            let (block, rest) = lines.split_at(line_end.map_or(room.len(), |end| end + 1));
            self.block(DECRYPTION_SECRETS, &[u32::from_be_bytes(*b"TLSK"), block.len() as u32], block)?;
            lines = rest;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    pub fn finish(&mut self) -> io::Result<()> {
        if self.interfaces.is_empty() {
            // libpcap refuses a file without one.
            self.interface(LinkType(1), 0)?;
        }
        self.flush()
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

    fn block(&mut self, block_type: u32, fields: &[u32], data: &[u8]) -> io::Result<()> {
        let padded = data.len().next_multiple_of(4);
        let length = (12 + size_of_val(fields) + padded) as u32;
        for word in [block_type, length].iter().chain(fields) {
            self.output.write_all(&word.to_le_bytes())?;
        }
        self.output.write_all(data)?;
        self.output.write_all(&[0; 3][..padded - data.len()])?;
        self.output.write_all(&length.to_le_bytes())
    }
}
