//! What the client has lately settled on one channel, so that a finding can name the first of two
//! acks for the same delivery.

use std::collections::VecDeque;

use super::entry::Settled;
use crate::analysis::connection::epoch::Epoch;
use crate::limits::{FEWEST_SETTLEMENTS_KEPT, SETTLEMENTS_KEPT};
use crate::model::Stamp;
use crate::util::budget::Share;

/// The latest tags that were settled, kept as runs.
pub struct RecentSettlements {
    /// The oldest comes first.
    runs: VecDeque<Run>,
    /// The room for runs beyond [`FEWEST_SETTLEMENTS_KEPT`], which is charged to a budget for all
    /// channels.
    extra_room: Share,
}

/// Consecutive tags that one command has settled.
struct Run {
    first_tag: u64,
    count: u32,
    stamp: Stamp,
    epoch: Epoch,
}

impl RecentSettlements {
    pub fn new(extra_room: Share) -> Self {
        RecentSettlements {
            runs: VecDeque::new(),
            extra_room,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn clear(&mut self) {
        self.runs.clear();
    }

    /// Remembers the deliveries that the command in this packet has settled.
    pub fn add(&mut self, settled: &[Settled], stamp: Stamp, epoch: Epoch) {
        let is_consecutive =
            |one: &Settled, next: &Settled| one.entry.tag.checked_add(1) == Some(next.entry.tag);
        for run in settled.chunk_by(is_consecutive) {
            self.make_room();
            self.runs.push_back(Run {
                first_tag: run[0].entry.tag,
                count: run.len() as u32,
                stamp,
                epoch,
            });
        }
    }

    /// Makes room for one more run. A full list may grow to twice its size if the limits allow
    /// that, and otherwise forgets its oldest run.
    fn make_room(&mut self) {
        let room = FEWEST_SETTLEMENTS_KEPT + self.extra_room.size();
        let is_full = self.runs.len() == room;
        if is_full && (room >= SETTLEMENTS_KEPT || self.extra_room.grow(room).is_err()) {
            self.runs.pop_front();
        }
    }

    /// Returns the latest packet of this epoch that has settled the tag.
    pub fn find(&self, tag: u64, epoch: Epoch) -> Option<Stamp> {
        let has_tag = |run: &&Run| {
            tag.checked_sub(run.first_tag)
                .is_some_and(|place| place < run.count.into())
        };
        let of_epoch = self.runs.iter().filter(|run| run.epoch == epoch);
        of_epoch.rev().find(has_tag).map(|run| run.stamp)
    }
}
