//! Joins IP fragments, so that their payload can be masked as a whole and then handed back to each
//! of them.

use std::collections::VecDeque;
use std::ops::Range;

use crate::limits;
use crate::model::Time;
use crate::net::FRAGMENT_LIFETIME;
use crate::net::locate::Fragment;

/// The payload of a fragmented IP packet, as far as it has been captured.
pub struct Datagram {
    /// The fragment that was captured first, which need not be the one at offset 0.
    pub first: Fragment,
    /// When that fragment was captured.
    started: Time,
    /// The bytes are zero where no fragment has come. Where two overlap, the later one stands.
    pub bytes: Vec<u8>,
    /// Its full length, once the last fragment has shown that.
    length: Option<usize>,
    pub pieces: Vec<Piece>,
}

/// The part of a datagram that one fragment carried.
pub struct Piece {
    /// The number of the fragment's packet.
    pub packet: u64,
    pub range: Range<usize>,
}

impl Datagram {
    /// Returns how far from its start it has no hole.
    pub fn unbroken_length(&self) -> usize {
        let mut ranges: Vec<_> = self.pieces.iter().map(|piece| &piece.range).collect();
        ranges.sort_by_key(|range| range.start);
        let mut length = 0;
        for range in ranges {
            if range.start > length {
                break;
            }
            length = length.max(range.end);
        }
        length
    }

    fn insert(&mut self, fragment: &Fragment, payload: &[u8], packet: u64) {
        let range = fragment.offset..fragment.offset + payload.len();
        if self.bytes.len() < range.end {
            self.bytes.resize(range.end, 0);
        }
        self.bytes[range.clone()].copy_from_slice(payload);
        if fragment.is_last && self.length.is_none() {
            self.length = Some(range.end);
        }
        self.pieces.push(Piece { packet, range });
    }

    fn is_complete(&self) -> bool {
        self.length
            .is_some_and(|length| length <= self.unbroken_length())
    }
}

#[derive(Default)]
pub struct Datagrams {
    /// The datagrams that lack a fragment, the oldest first.
    waiting: VecDeque<Datagram>,
}

impl Datagrams {
    /// Adds the fragment from the packet with this number. Returns its datagram if that is now
    /// complete, or has too many fragments ever to be.
    pub fn add(
        &mut self,
        fragment: &Fragment,
        payload: &[u8],
        packet: u64,
        time: Time,
    ) -> Option<Datagram> {
        let known = self
            .waiting
            .iter()
            .rposition(|datagram| datagram.first.key == fragment.key);
        let index = known.unwrap_or_else(|| self.begin(fragment, time));
        let datagram = &mut self.waiting[index];
        datagram.insert(fragment, payload, packet);
        if datagram.is_complete() || datagram.pieces.len() == limits::FRAGMENTS {
            self.waiting.remove(index)
        } else {
            None
        }
    }

    /// Begins an empty datagram, and returns its index.
    fn begin(&mut self, first: &Fragment, started: Time) -> usize {
        self.waiting.push_back(Datagram {
            first: first.clone(),
            started,
            bytes: Vec::new(),
            length: None,
            pieces: Vec::new(),
        });
        self.waiting.len() - 1
    }

    /// Removes the oldest datagram, if it has waited too long by this time or there is no room for
    /// it.
    pub fn pop_expired(&mut self, now: Time) -> Option<Datagram> {
        let is_over_limit = self.waiting.len() > limits::FRAGMENTED_DATAGRAMS.max;
        self.waiting
            .pop_front_if(|oldest| is_over_limit || now.since(oldest.started) > FRAGMENT_LIFETIME)
    }
}
