//! The head of a frame, and access to its bytes when the capture lacks some of them.

use std::ops::Range;

use super::methods::Method;
use crate::model::Body;
use crate::protocol::Damaged;

/// A frame starts with its size, its key and its version.
pub const HEAD_SIZE: usize = 8;
/// The size counts the bytes behind its own four.
pub const SIZE_WIDTH: usize = 4;
const RESPONSE_BIT: u16 = 0x8000;

/// Keys and versions up to these may belong to a later release of the protocol. Higher ones show
/// that no frame starts here.
const HIGHEST_KEY: u16 = 63;
const HIGHEST_VERSION: u16 = 7;

#[derive(Clone, Copy)]
pub struct Head {
    /// The length of the whole frame.
    pub length: usize,
    pub key: u16,
    pub is_response: bool,
    pub version: u16,
}

impl Head {
    /// Returns `None` if these bytes can be the head of no frame.
    pub fn read(bytes: &[u8; HEAD_SIZE]) -> Option<Head> {
        let number = u64::from_be_bytes(*bytes);
        let key = (number >> 16) as u16;
        let head = Head {
            length: ((number >> 32) as usize).saturating_add(SIZE_WIDTH),
            key: key & !RESPONSE_BIT,
            is_response: key & RESPONSE_BIT != 0,
            version: number as u16,
        };
        let is_possible = head.length >= HEAD_SIZE
            && (1..=HIGHEST_KEY).contains(&head.key)
            && (1..=HIGHEST_VERSION).contains(&head.version);
        is_possible.then_some(head)
    }

    pub fn method(&self) -> Option<Method> {
        Method::find(self.key, self.is_response, self.version)
    }
}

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
    pub fn head_of(&self, range: Range<usize>) -> &'a [u8] {
        let (start, piece) = self.piece_before(range.start);
        let bytes = piece.get(range.start - start..).unwrap_or_default();
        &bytes[..bytes.len().min(range.len())]
    }

    /// Returns the bytes in a range, back to its last hole.
    pub fn tail_of(&self, range: Range<usize>) -> &'a [u8] {
        let (start, piece) = self.piece_before(range.end.saturating_sub(1));
        let bytes = piece.get(..range.end - start).unwrap_or_default();
        &bytes[bytes.len().saturating_sub(range.len())..]
    }

    /// Describes the bytes in a range, and what is missing of them.
    pub fn part(&self, range: Range<usize>) -> Body<'a> {
        let bytes = self.head_of(range.clone());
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
