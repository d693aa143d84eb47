//! Works out which bytes of a stream are TLS records, so that `-w` can save them without decrypting
//! them. Anything else in the stream could be a secret in the clear.

use std::ops::Range;

use super::record::{self, HEADER_LENGTH};

/// Follows the record headers of one direction.
pub struct Ciphertext {
    /// The offset of the next byte to come.
    offset: u64,
    /// Every byte before this offset has been cleared for saving, or never will be.
    decided: u64,
    /// The offset of the next header, or `None` if the place is lost. A header is then looked for
    /// only at the start of a segment.
    next_header: Option<u64>,
    /// The first bytes of that header, if a segment ended inside it.
    partial_header: Vec<u8>,
    /// Whether that header follows a record, and is not just where a segment happened to start.
    header_follows_record: bool,
    trust: Trust,
}

/// How sure we are that the current bytes are TLS.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// Nothing is cleared. Five bytes can pass for a header by chance, so a record counts only when
    /// its end confirms it.
    None,
    /// Records have followed one another.
    Proven,
    /// Records followed one another until a header was lost in a gap. The current bytes are most
    /// likely the middle of a record.
    AfterHole,
}

impl Ciphertext {
    pub fn new(offset: u64) -> Self {
        Ciphertext {
            offset,
            decided: offset,
            next_header: None,
            partial_header: Vec::new(),
            header_follows_record: false,
            trust: Trust::None,
        }
    }

    /// Returns the offset before which nothing more will be cleared.
    pub fn decided(&self) -> u64 {
        self.decided
    }

    /// Reads one segment, and calls `clear` with each range that is now known to be TLS.
    pub fn feed(&mut self, bytes: &[u8], mut clear: impl FnMut(Range<u64>)) {
        let start = self.offset;
        self.offset += bytes.len() as u64;

        // Walk from header to header. If the place is lost, the segment's first byte is tried as
        // one.
        let mut header = self.next_header.unwrap_or(start);
        let mut follows_record = self.next_header.is_some() && self.header_follows_record;
        while header < self.offset {
            let rest = &bytes[header.saturating_sub(start) as usize..];
            self.partial_header
                .extend(rest.iter().take(HEADER_LENGTH - self.partial_header.len()));
            let Some(&complete) = self.partial_header.first_chunk() else {
                // The segment ends inside the header.
                break;
            };
            self.partial_header.clear();
            let Some(length) = record::length(complete) else {
                self.lose_place(header, clear);
                return;
            };
            if follows_record {
                // A valid header stands where one was expected.
                self.trust = Trust::Proven;
            }
            header += length as u64;
            follows_record = true;
        }

        if !follows_record && self.trust != Trust::None {
            // After a hole, a segment that is too short for a header is taken for the middle of a
            // record.
            self.partial_header.clear();
        }
        self.next_header = (follows_record || !self.partial_header.is_empty()).then_some(header);
        self.header_follows_record = follows_record;
        if header == self.offset && follows_record {
            // A record that ends exactly with its segment is confirmed too.
            self.trust = Trust::Proven;
        }
        if self.trust != Trust::None {
            clear(self.decided..self.offset);
            self.decided = self.offset;
        }
    }

    /// Deals with a segment that has no valid header at the offset `expected`.
    fn lose_place(&mut self, expected: u64, mut clear: impl FnMut(Range<u64>)) {
        match self.trust {
            Trust::None => {}
            // No header was to be expected, since the segment starts in the middle of a record.
            Trust::AfterHole => clear(self.decided..self.offset),
            // The records end here, and what follows may be plain text.
            Trust::Proven => {
                clear(self.decided..expected);
                self.trust = Trust::None;
            }
        }
        self.decided = self.offset;
        self.next_header = None;
    }

    /// Takes note that the capture lacks the next `length` bytes.
    pub fn gap(&mut self, length: u64) {
        self.offset += length;
        // A gap that lies within one record does not lose the place.
        if self.next_header.is_none_or(|header| header < self.offset) {
            self.next_header = None;
            self.partial_header.clear();
            self.decided = self.offset;
            if self.trust == Trust::Proven {
                self.trust = Trust::AfterHole;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &[u8] = b"\x17\x03\x03\x00\x05hello";

    /// Returns the offsets that are cleared. `None` stands for a hole of seven bytes.
    fn cleared(segments: &[Option<&[u8]>]) -> Vec<u64> {
        let mut ciphertext = Ciphertext::new(0);
        let mut offsets = Vec::new();
        for segment in segments {
            match segment {
                Some(bytes) => ciphertext.feed(bytes, |range| offsets.extend(range)),
                None => ciphertext.gap(7),
            }
        }
        offsets
    }

    #[test]
    fn records_are_cleared_wherever_segments_cut_them() {
        let stream = RECORD.repeat(3);
        for size in 1..=stream.len() {
            let segments = Vec::from_iter(stream.chunks(size).map(Some));
            assert_eq!(cleared(&segments), Vec::from_iter(0..30), "{size}");
        }
    }

    #[test]
    fn text_is_not_cleared_behind_a_record_or_a_chance_header() {
        assert_eq!(
            cleared(&[Some(RECORD), Some(b"password")]),
            Vec::from_iter(0..10)
        );
        assert_eq!(
            cleared(&[Some(b"\x17\x03\x03\x00\x05password=secret")]),
            [0u64; 0]
        );
        let split_header: [Option<&[u8]>; 2] =
            [Some(b"\x17\x03"), Some(b"\x03\x00\x50password=secret")];
        assert_eq!(cleared(&split_header), [0u64; 0]);
    }

    #[test]
    fn a_hole_costs_no_ciphertext() {
        let offsets = cleared(&[Some(RECORD), None, Some(b"llo, and more"), Some(RECORD)]);
        assert_eq!(offsets, Vec::from_iter((0..10).chain(17..40)));
    }
}
