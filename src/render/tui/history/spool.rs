//! Stores the history's entries in an anonymous temporary file.
//!
//! The file is a ring, so it never outgrows its capacity: new entries overwrite the oldest. A
//! *position* counts all bytes that were ever appended, and an *offset* is a place in the file.

use std::cell::RefCell;
use std::fs::File;
use std::io;

use crate::os::file::{read_exact_at, write_all_at};

/// Entries are collected in memory until there are this many bytes to write.
const WRITE_THRESHOLD: usize = 256 * 1024;
/// The write buffer shrinks back to this size after it has held a large entry.
const MAX_IDLE_BUFFER: usize = 4 * WRITE_THRESHOLD;
/// The least that is read at once. A filter reads the entries in order, and most are small.
const READ_AHEAD: usize = 16 * 1024;

/// Where an entry lies in the spool.
#[derive(Clone, Copy)]
pub struct Place {
    position: u64,
    pub size: usize,
}

pub struct Spool {
    file: File,
    capacity: u64,
    /// The entries that have not been written yet. All before its position have been.
    unwritten: Buffer,
    /// The bytes of the latest read from the file that read ahead.
    cache: RefCell<Buffer>,
}

/// A stretch of the spool's bytes in memory.
#[derive(Default)]
struct Buffer {
    position: u64,
    bytes: Vec<u8>,
}

impl Buffer {
    /// Returns `size` bytes from `position` on, if they are all in this buffer.
    fn get(&self, position: u64, size: usize) -> Option<&[u8]> {
        let start = position.checked_sub(self.position)? as usize;
        self.bytes.get(start..)?.get(..size)
    }
}

impl Spool {
    pub fn new(capacity: u64) -> io::Result<Spool> {
        Ok(Spool {
            file: tempfile::tempfile()?,
            capacity,
            unwritten: Buffer::default(),
            cache: RefCell::default(),
        })
    }

    /// Adds an entry, which consists of the bytes that `write` appends to its argument.
    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Place {
        let Buffer { position, bytes } = &mut self.unwritten;
        let start = bytes.len();
        write(bytes);
        Place {
            position: *position + start as u64,
            size: bytes.len() - start,
        }
    }

    /// Writes the entries to the file if enough have collected. If that fails, they stay readable.
    pub fn spill(&mut self) -> io::Result<()> {
        let size = self.unwritten.bytes.len();
        if size < WRITE_THRESHOLD {
            return Ok(());
        }
        let (offset, size_before_wrap) = self.locate(self.unwritten.position, size);
        let (before_wrap, after_wrap) = self.unwritten.bytes.split_at(size_before_wrap);
        write_all_at(&self.file, before_wrap, offset)?;
        write_all_at(&self.file, after_wrap, 0)?;

        self.unwritten.position += size as u64;
        self.unwritten.bytes.clear();
        self.unwritten.bytes.shrink_to(MAX_IDLE_BUFFER);
        Ok(())
    }

    /// Returns whether the entry has not been overwritten.
    pub fn holds(&self, place: Place) -> bool {
        place.position + self.capacity >= self.unwritten.position
    }

    /// Returns the entry, or its first `max_size` bytes if it is longer.
    pub fn read(&self, place: Place, max_size: usize) -> io::Result<Vec<u8>> {
        let position = place.position;
        let size = place.size.min(max_size);
        let mut cache = self.cache.borrow_mut();
        for buffer in [&self.unwritten, &*cache] {
            if let Some(entry) = buffer.get(position, size) {
                return Ok(entry.to_vec());
            }
        }

        let size_in_file = (self.unwritten.position - position) as usize;
        let bytes = self.read_file(position, size.max(READ_AHEAD).min(size_in_file))?;
        if bytes.len() <= size {
            return Ok(bytes);
        }
        let entry = bytes[..size].to_vec();
        *cache = Buffer { position, bytes };
        Ok(entry)
    }

    fn read_file(&self, position: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        let (offset, size_before_wrap) = self.locate(position, size);
        let (before_wrap, after_wrap) = bytes.split_at_mut(size_before_wrap);
        read_exact_at(&self.file, before_wrap, offset)?;
        read_exact_at(&self.file, after_wrap, 0)?;
        Ok(bytes)
    }

    /// Returns the offset of a position, and how many of `size` bytes fit before the ring wraps.
    fn locate(&self, position: u64, size: usize) -> (u64, usize) {
        let offset = position % self.capacity;
        let room = self.capacity - offset;
        (offset, room.min(size as u64) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_read_back_after_the_ring_has_wrapped() {
        const CAPACITY: u64 = 1_000_003;
        let mut spool = Spool::new(CAPACITY).unwrap();
        let entry = |number: usize| vec![number as u8; 1 + number * 37 % 20_000];
        let mut places = Vec::new();
        for number in 0..400 {
            places.push(spool.append(|out| out.extend(entry(number))));
            spool.spill().unwrap();
        }
        let held: Vec<_> = (0..400)
            .filter(|&number| spool.holds(places[number]))
            .collect();
        assert!((50..200).contains(&held.len()));
        for number in held {
            let read = spool.read(places[number], usize::MAX).unwrap();
            assert!(read == entry(number), "entry {number} differs");
        }
        assert_eq!(spool.file.metadata().unwrap().len(), CAPACITY);
    }
}
