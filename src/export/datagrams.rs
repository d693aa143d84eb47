//! Joins IP fragments, so that their payload can be masked as a whole and then handed back to each of them.

use std::collections::VecDeque;
use std::ops::Range;

use crate::limits;
use crate::model::Time;
use crate::net::FRAGMENT_LIFETIME;
use crate::net::locate::Fragment;

pub struct Datagram {
    pub first: Fragment,
    started: Time,
    /// Zero where no fragment has come.
    pub bytes: Vec<u8>,
    length: Option<usize>,
    /// The number of each fragment's packet, and its part of `bytes`.
    pub pieces: Vec<(u64, Range<usize>)>,
}

impl Datagram {
    /// How far from its start it has no hole.
    pub fn unbroken(&self) -> usize {
        let mut ranges = Vec::from_iter(self.pieces.iter().map(|(_, range)| range));
        ranges.sort_by_key(|range| range.start);
        ranges.iter().fold(0, |reach, range| {
            if range.start <= reach {
                reach.max(range.end)
            } else {
                reach
            }
        })
    }
}

/// The datagrams that lack a fragment, the oldest first.
#[derive(Default)]
pub struct Datagrams(VecDeque<Datagram>);

impl Datagrams {
    /// Returns the datagram that this fragment completes, or one that has too many fragments ever to be complete.
    pub fn add(
        &mut self,
        fragment: &Fragment,
        payload: &[u8],
        packet: u64,
        time: Time,
    ) -> Option<Datagram> {
        let index = self
            .0
            .iter()
            .rposition(|it| it.first.key == fragment.key)
            .unwrap_or_else(|| {
                let first = fragment.clone();
                self.0.push_back(Datagram {
                    first,
                    started: time,
                    bytes: Vec::new(),
                    length: None,
                    pieces: Vec::new(),
                });
                self.0.len() - 1
            });
        let datagram = &mut self.0[index];
        let place = fragment.offset..fragment.offset + payload.len();
        datagram
            .bytes
            .resize(datagram.bytes.len().max(place.end), 0);
        datagram.bytes[place.clone()].copy_from_slice(payload);
        datagram.length = datagram.length.or(fragment.is_last.then_some(place.end));
        datagram.pieces.push((packet, place));
        let is_complete = datagram
            .length
            .is_some_and(|length| length <= datagram.unbroken());
        (is_complete || datagram.pieces.len() == limits::FRAGMENTS).then(|| self.0.remove(index))?
    }

    /// Gives up a datagram that has waited too long by this time, or for which there is no room.
    pub fn pop_expired(&mut self, now: Time) -> Option<Datagram> {
        let is_crowded = self.0.len() > limits::FRAGMENTED_DATAGRAMS.max;
        self.0
            .pop_front_if(|oldest| is_crowded || now.since(oldest.started) > FRAGMENT_LIFETIME)
    }
}
