//! Gives access to the bytes of a frame, of which the capture may lack some.

use std::ops::Range;

use crate::model::Body;
use crate::protocol::Damaged;

/// What the capture holds of a frame, or of the decompressed data of a sub-entry.
pub struct Captured<'a> {
    /// The bytes up to the first hole.
    pub start: &'a [u8],
    /// The length that the bytes have if none is missing.
    pub length: usize,
    /// The unbroken pieces behind the first hole, in order, each with its position.
    later: Vec<(usize, &'a [u8])>,
    damage: Option<Damaged<'a>>,
}

impl<'a> Captured<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Captured {
            start: bytes,
            length: bytes.len(),
            later: Vec::new(),
            damage: None,
        }
    }

    pub fn damaged(frame: &Damaged<'a>) -> Self {
        let pieces = frame.pieces().filter(|(_, piece)| !piece.is_empty());
        let mut later: Vec<_> = pieces.collect();
        later.reverse();
        Captured {
            start: frame.start,
            length: frame.length,
            later,
            damage: Some(*frame),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.damage.is_none()
    }

    /// Returns the last piece that starts at or before this position, and where it starts.
    fn piece_before(&self, position: usize) -> (usize, &'a [u8]) {
        let count = self.later.partition_point(|&(start, _)| start <= position);
        self.later[..count]
            .last()
            .copied()
            .unwrap_or((0, self.start))
    }

    /// Returns the bytes in a range, up to its first hole.
    pub fn before_first_hole(&self, range: Range<usize>) -> &'a [u8] {
        let (start, piece) = self.piece_before(range.start);
        let bytes = piece.get(range.start - start..).unwrap_or_default();
        &bytes[..bytes.len().min(range.len())]
    }

    /// Returns the bytes in a range, back to its last hole.
    pub fn after_last_hole(&self, range: Range<usize>) -> &'a [u8] {
        let (start, piece) = self.piece_before(range.end.saturating_sub(1));
        let bytes = piece.get(..range.end - start).unwrap_or_default();
        &bytes[bytes.len().saturating_sub(range.len())..]
    }

    /// Describes the bytes in a range, and what is missing of them.
    pub fn part(&self, range: Range<usize>) -> Body<'a> {
        let bytes = self.before_first_hole(range.clone());
        let size = range.len();
        let missing = self.damage.map_or(0, |frame| frame.missing_in(range));
        Body {
            size: size as u64,
            bytes,
            missing,
            truncated: bytes.len() < size && missing == 0,
            ..Body::default()
        }
    }
}
