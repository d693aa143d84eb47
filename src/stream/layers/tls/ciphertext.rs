//! Tells which bytes of a stream are TLS records, so that they can be saved without being decrypted.

use std::ops::Range;

use super::record::{self, HEADER};

/// Follows the record headers of one direction.
pub struct Ciphertext {
    /// The offset of the next byte to come.
    offset: u64,
    /// Every byte before this offset has been judged.
    decided: u64,
    /// Where the next header starts, unless the place is lost. Only a new segment can then start one.
    next_header: Option<u64>,
    /// The start of that header, if a segment ended inside it.
    partial: Vec<u8>,
    trust: Trust,
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// Five bytes can pass for a header by chance, so a record counts only when its end confirms it.
    None,
    /// Records have followed one another.
    Proven,
    /// They did, until a hole took a header. The bytes in hand are most likely the middle of a record.
    AfterHole,
}

impl Ciphertext {
    pub fn new(offset: u64) -> Self {
        Ciphertext {
            offset,
            decided: offset,
            next_header: None,
            partial: Vec::new(),
            trust: Trust::None,
        }
    }

    pub fn decided(&self) -> u64 {
        self.decided
    }

    /// Reads one segment, and calls `clear` with each range that is now known to be TLS.
    pub fn feed(&mut self, bytes: &[u8], mut clear: impl FnMut(Range<u64>)) {
        let start = self.offset;
        self.offset += bytes.len() as u64;
        let mut header = self.next_header.unwrap_or(start);
        let mut follows_record = self.next_header.is_some();
        while header < self.offset {
            let rest = &bytes[header.saturating_sub(start) as usize..];
            self.partial
                .extend(rest.iter().take(HEADER - self.partial.len()));
            let Some(&complete) = self.partial.first_chunk() else {
                break;
            };
            self.partial.clear();
            let Some(length) = record::length(complete) else {
                return self.lose_place(header, clear);
            };
            if follows_record {
                self.trust = Trust::Proven;
            }
            header += length as u64;
            follows_record = true;
        }
        if !follows_record && self.trust != Trust::None {
            self.partial.clear();
        }
        self.next_header = (follows_record || !self.partial.is_empty()).then_some(header);
        if header == self.offset && follows_record {
            self.trust = Trust::Proven;
        }
        if self.trust != Trust::None {
            clear(self.decided..self.offset);
            self.decided = self.offset;
        }
    }

    /// No header stands at `expected`.
    fn lose_place(&mut self, expected: u64, mut clear: impl FnMut(Range<u64>)) {
        match self.trust {
            Trust::None => {}
            Trust::AfterHole => clear(self.decided..self.offset),
            Trust::Proven => {
                clear(self.decided..expected);
                self.trust = Trust::None;
            }
        }
        self.decided = self.offset;
        self.next_header = None;
    }

    /// The capture lacks the next bytes.
    pub fn gap(&mut self, length: u64) {
        self.offset += length;
        if self.next_header.is_none_or(|header| header < self.offset) {
            self.next_header = None;
            self.partial.clear();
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

    /// The offsets that are cleared. `None` stands for a hole of seven bytes.
    fn cleared(segments: &[Option<&[u8]>]) -> Vec<u64> {
        let (mut ciphertext, mut offsets) = (Ciphertext::new(0), Vec::new());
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
    }

    #[test]
    fn a_hole_costs_no_ciphertext() {
        let offsets = cleared(&[Some(RECORD), None, Some(b"llo, and more"), Some(RECORD)]);
        assert_eq!(offsets, Vec::from_iter((0..10).chain(17..40)));
    }
}
