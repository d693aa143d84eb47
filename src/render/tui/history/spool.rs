//! An anonymous temporary file, written as a ring so that it never outgrows its capacity.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Entries are written in pieces of about this size.
const PIECE: usize = 256 * 1024;
/// A filter reads the entries in order, and most are a few hundred bytes.
const READ_AHEAD: usize = 16 * 1024;

/// Where an entry lies among all the bytes that were ever appended.
#[derive(Clone, Copy)]
pub struct Place {
    start: u64,
    pub size: usize,
}

pub struct Spool {
    file: File,
    capacity: u64,
    written: u64,
    /// The entries after those.
    unwritten: Vec<u8>,
    /// The latest read, and where it starts.
    window: RefCell<(u64, Vec<u8>)>,
}

impl Spool {
    pub fn new(capacity: u64) -> io::Result<Spool> {
        let (unwritten, window) = Default::default();
        Ok(Spool {
            file: tempfile::tempfile()?,
            capacity,
            written: 0,
            unwritten,
            window,
        })
    }

    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Place {
        let before = self.unwritten.len();
        write(&mut self.unwritten);
        Place {
            start: self.written + before as u64,
            size: self.unwritten.len() - before,
        }
    }

    /// What cannot be written stays readable.
    pub fn spill(&mut self) -> io::Result<()> {
        if self.unwritten.len() >= PIECE {
            let (offset, fits) = self.locate(self.written, self.unwritten.len());
            self.file.write_all_at(&self.unwritten[..fits], offset)?;
            self.file.write_all_at(&self.unwritten[fits..], 0)?;
            self.written += self.unwritten.len() as u64;
            self.unwritten.clear();
            self.unwritten.shrink_to(4 * PIECE);
        }
        Ok(())
    }

    /// Returns whether it has not been overwritten.
    pub fn holds(&self, place: Place) -> bool {
        place.start + self.capacity >= self.written
    }

    /// The entry, or its first `limit` bytes.
    pub fn read(&self, place: Place, limit: usize) -> io::Result<Vec<u8>> {
        let size = place.size.min(limit);
        let within = |start: u64, bytes: &[u8]| {
            Some(
                bytes
                    .get(place.start.checked_sub(start)? as usize..)?
                    .get(..size)?
                    .to_vec(),
            )
        };
        let mut window = self.window.borrow_mut();
        if let Some(entry) =
            within(self.written, &self.unwritten).or_else(|| within(window.0, &window.1))
        {
            return Ok(entry);
        }
        let mut bytes = vec![
            0;
            size.max(READ_AHEAD)
                .min((self.written - place.start) as usize)
        ];
        let (offset, fits) = self.locate(place.start, bytes.len());
        self.file.read_exact_at(&mut bytes[..fits], offset)?;
        self.file.read_exact_at(&mut bytes[fits..], 0)?;
        if size < bytes.len() {
            *window = (place.start, bytes.clone());
            bytes.truncate(size);
        }
        Ok(bytes)
    }

    /// The offset in the file, and how many of the bytes lie before the ring wraps.
    fn locate(&self, start: u64, size: usize) -> (u64, usize) {
        let offset = start % self.capacity;
        (offset, (self.capacity - offset).min(size as u64) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_it_holds_reads_back_across_the_wrap() {
        let mut spool = Spool::new(1_000_003).unwrap();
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
        assert!(
            held.iter()
                .all(|&number| spool.read(places[number], usize::MAX).unwrap() == entry(number))
        );
        assert_eq!(spool.file.metadata().unwrap().len(), 1_000_003);
    }
}
