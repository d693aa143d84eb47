//! Finds records where the capture lacks what led up to them, by a length that fits its checksum.

use super::limits::{SEARCH_EFFORT, SOUGHT_RECORD};
use super::record::{HEADER, Header, checksum};
use crate::limits::Limit;
use crate::util::budget::Buffer;

/// How many more bytes may be checksummed in vain, which keeps a search linear.
#[derive(Default)]
pub struct Patience(u64);

impl Patience {
    /// For so many more bytes to search.
    pub fn earn(&mut self, bytes: usize) {
        self.0 = self.0.saturating_add(bytes as u64 * SEARCH_EFFORT);
    }

    /// The place and header of the first sound record, or else the first place where one may yet be.
    pub fn find(&mut self, bytes: &[u8], rest: Rest) -> Result<(usize, Header), usize> {
        let mut at = 0;
        while let Some(header) = Header::read(&bytes[at..]) {
            // An empty record does not count, as any eight zeros would pass for one.
            if (1..=SOUGHT_RECORD).contains(&header.length) && header.checksum <= i32::MAX as u32 {
                match bytes[at + HEADER..].get(..header.length) {
                    None if rest == Rest::ToCome => break,
                    Some(data) if data.len() as u64 <= self.0 => {
                        if checksum(data) == header.checksum {
                            return Ok((at, header));
                        }
                        self.0 -= data.len() as u64;
                    }
                    _ => {}
                }
            }
            at += 1;
        }
        Err(at)
    }
}

/// What follows the bytes in hand.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    ToCome,
    None,
}

/// Bytes from the broker that belong to no known frame: the rest of a value whose line was not captured.
pub struct Strays {
    bytes: Buffer,
    /// The offset of `bytes` in the stream.
    offset: u64,
    searched: usize,
    patience: Patience,
}

impl Strays {
    pub fn new(bytes: Buffer) -> Self {
        Strays {
            bytes,
            offset: 0,
            searched: 0,
            patience: Patience::default(),
        }
    }

    /// The offset of the first byte that may yet be part of a record.
    pub fn first_kept(&self) -> Option<u64> {
        (!self.bytes.is_empty()).then_some(self.offset + self.searched as u64)
    }

    pub fn add(&mut self, offset: u64, bytes: &[u8]) -> Result<(), &'static Limit> {
        if self.bytes.is_empty() {
            self.offset = offset;
        }
        self.patience.earn(bytes.len());
        self.bytes
            .append(bytes)
            .inspect_err(|_| self.forget(self.bytes.len()))
    }

    /// Passes on each record that is whole by now, with its offset and all its bytes.
    pub fn sift(&mut self, rest: Rest, mut found: impl FnMut(Header, u64, &[u8])) {
        while !self.bytes.is_empty() {
            let bytes = &self.bytes[self.searched..];
            match self.patience.find(bytes, rest) {
                Ok((at, header)) => {
                    found(
                        header,
                        self.offset + (self.searched + at) as u64,
                        &bytes[at..][..HEADER + header.length],
                    );
                    self.searched += at + HEADER + header.length;
                }
                Err(_) if rest == Rest::None => self.forget(self.bytes.len()),
                Err(at) => {
                    self.searched += at;
                    if self.searched >= self.bytes.len() / 2 {
                        self.forget(self.searched);
                    }
                    return;
                }
            }
        }
    }

    fn forget(&mut self, count: usize) {
        self.bytes.advance(count);
        self.offset += count as u64;
        self.searched = 0;
    }
}
