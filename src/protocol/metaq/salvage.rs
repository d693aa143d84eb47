//! Finds records in bytes whose beginning the capture lacks.
//!
//! Nothing marks the start of a record. So each offset is read as a header in turn, and a record is
//! found where the data of the stated length has the stated checksum.

use super::limits::{CHECKSUM_EFFORT, LONGEST_SOUGHT_RECORD};
use super::record::{HEADER_SIZE, Header, checksum};
use crate::limits::Limit;
use crate::util::budget::Buffer;

/// Whether more bytes can follow those that are being searched.
#[derive(Clone, Copy, PartialEq)]
pub enum Continuation {
    MayFollow,
    Ended,
}

/// Searches for records in a time that is proportional to the number of bytes searched.
#[derive(Default)]
pub struct RecordFinder {
    /// How many more bytes may be checksummed for headers that turn out to be false.
    checksum_allowance: u64,
}

impl RecordFinder {
    /// Raises the allowance to cover a search through this many more bytes.
    pub fn allow_for(&mut self, bytes: usize) {
        let added = bytes as u64 * CHECKSUM_EFFORT;
        self.checksum_allowance = self.checksum_allowance.saturating_add(added);
    }

    /// Returns the index and the header of the first valid record in `bytes`. If there is none, the
    /// error is the first index at which one may yet start when more bytes have come.
    pub fn find(
        &mut self,
        bytes: &[u8],
        continuation: Continuation,
    ) -> Result<(usize, Header), usize> {
        let mut at = 0;
        while let Some(header) = Header::read(&bytes[at..]) {
            // An empty record does not count, as any eight zeros would pass for one.
            let is_plausible = (1..=LONGEST_SOUGHT_RECORD).contains(&header.length)
                && header.has_possible_checksum();
            if is_plausible {
                match bytes[at + HEADER_SIZE..].get(..header.length) {
                    // This may be a record whose end is still to come.
                    None if continuation == Continuation::MayFollow => break,
                    Some(data) if data.len() as u64 <= self.checksum_allowance => {
                        if checksum(data) == header.checksum {
                            return Ok((at, header));
                        }
                        self.checksum_allowance -= data.len() as u64;
                    }
                    // The data will never be whole, or we cannot afford to check it.
                    _ => {}
                }
            }
            at += 1;
        }
        Err(at)
    }
}

/// Bytes from the broker that belong to no known frame. Usually they are the rest of a `value`
/// whose line was not captured.
pub struct SkippedBytes {
    bytes: Buffer,
    /// The offset of `bytes` in the stream.
    offset: u64,
    /// How many of `bytes` have been passed on as records or ruled out.
    searched: usize,
    finder: RecordFinder,
}

impl SkippedBytes {
    pub fn new(bytes: Buffer) -> Self {
        SkippedBytes {
            bytes,
            offset: 0,
            searched: 0,
            finder: RecordFinder::default(),
        }
    }

    /// Returns the stream offset of the first byte that may yet be part of a record.
    pub fn first_kept(&self) -> Option<u64> {
        (!self.bytes.is_empty()).then_some(self.offset + self.searched as u64)
    }

    /// Appends the bytes at this stream offset. If there is no room, all the bytes are dropped.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) -> Result<(), &'static Limit> {
        if self.bytes.is_empty() {
            self.offset = offset;
        }
        self.finder.allow_for(bytes.len());
        let appended = self.bytes.append(bytes);
        if appended.is_err() {
            self.discard(self.bytes.len());
        }
        appended
    }

    /// Calls `on_record` for each record that is whole by now. It is given the record's header, its
    /// stream offset, and its bytes with those of the header.
    pub fn take_records(
        &mut self,
        continuation: Continuation,
        mut on_record: impl FnMut(Header, u64, &[u8]),
    ) {
        while !self.bytes.is_empty() {
            match self.finder.find(&self.bytes[self.searched..], continuation) {
                Ok((at, header)) => {
                    let start = self.searched + at;
                    let end = start + HEADER_SIZE + header.length;
                    on_record(header, self.offset + start as u64, &self.bytes[start..end]);
                    self.searched = end;
                }
                Err(_) if continuation == Continuation::Ended => self.discard(self.bytes.len()),
                Err(ruled_out) => {
                    self.searched += ruled_out;
                    // Discarding moves the remaining bytes, so it waits until half of them can go.
                    if self.searched >= self.bytes.len() / 2 {
                        self.discard(self.searched);
                    }
                    return;
                }
            }
        }
    }

    /// Drops the first `count` bytes, which include all that have been searched.
    fn discard(&mut self, count: usize) {
        self.bytes.advance(count);
        self.offset += count as u64;
        self.searched = 0;
    }
}
