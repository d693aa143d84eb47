//! What TCP and the decoders report so that packets can be saved safely.
//!
//! To clear bytes means to allow them to be saved, as one clears a document for release. A decoder
//! clears the bytes that it has understood, with masks for their credentials. `-w` overwrites every
//! byte that is never cleared.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::{Mask, Sensitive, Side};

/// A TCP connection, by the number of its first packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub u64);

/// Where a segment lies in its connection.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub packet: u64,
    pub flow: FlowId,
    pub from: Side,
    /// The offset of its payload in the stream, or `None` if no decoder will see the payload.
    pub offset: Option<i64>,
}

/// One entry of the log that `-w` reads. Its sides are those of the stream, which may be a guess.
#[derive(Debug)]
pub enum Clearance {
    /// A segment has arrived. This comes before its bytes are decoded.
    Placed(Placement),
    /// The stream's first captured byte is at this offset. The decoders count from there.
    Origin(FlowId, Side, u64),
    /// These bytes may be saved with these masks, which count from the start of the range.
    Cleared(FlowId, Side, Range<u64>, Vec<Mask>),
    /// Nothing more will be cleared before this offset.
    Decided(FlowId, Side, u64),
    /// The connection has ended, so nothing more of it will be cleared.
    Ended(FlowId),
}

/// The clearances that have not been collected yet. Its clones share them.
#[derive(Clone, Default)]
pub struct ClearanceLog(Rc<RefCell<Vec<Clearance>>>);

impl ClearanceLog {
    pub fn push(&self, clearance: Clearance) {
        self.0.borrow_mut().push(clearance);
    }

    pub fn take(&self) -> Vec<Clearance> {
        self.0.take()
    }
}

/// Writes the clearances of one connection.
#[derive(Clone)]
pub struct FlowLog {
    log: ClearanceLog,
    flow: FlowId,
    /// The side of the stream that its callers mean by the client.
    client: Side,
}

impl FlowLog {
    pub fn new(log: ClearanceLog, flow: FlowId) -> Self {
        FlowLog {
            log,
            flow,
            client: Side::Client,
        }
    }

    /// Returns a new log for a stream that a layer carries at other offsets than its own. `-w` does
    /// not read it. The layer does, with [`take_cleared`](Self::take_cleared).
    pub fn for_inner_stream(&self) -> Self {
        FlowLog::new(ClearanceLog::default(), self.flow)
    }

    /// Removes and returns the ranges that have been cleared of one side of the stream.
    pub fn take_cleared(&self, from: Side) -> Vec<(Range<u64>, Vec<Mask>)> {
        let mut taken = Vec::new();
        for clearance in self.log.take() {
            match clearance {
                Clearance::Cleared(_, side, range, masks) if side == from => {
                    taken.push((range, masks))
                }
                other => self.log.push(other),
            }
        }
        taken
    }

    /// Returns a log whose callers mean this side of the stream by the client.
    pub fn with_client(self, client: Side) -> Self {
        FlowLog { client, ..self }
    }

    /// Allows a range of one side's stream to be saved, with these masks.
    pub fn clear(&self, from: Side, range: Range<u64>, masks: Vec<Mask>) {
        if !range.is_empty() {
            let from = if from == Side::Client {
                self.client
            } else {
                !self.client
            };
            self.log
                .push(Clearance::Cleared(self.flow, from, range, masks));
        }
    }
}

/// The cleared ranges of one side's stream, in rising order and without overlaps.
#[derive(Default)]
pub struct ClearedRanges(VecDeque<ClearedRange>);

/// Bytes that may be saved, apart from those under the masks.
struct ClearedRange {
    range: Range<i64>,
    /// The masks count from the start of the range.
    masks: MaskIndex,
}

/// Masks that are sorted by their start. A large frame can have a mask for each of many thousand
/// messages, and each of its packets needs only a few.
struct MaskIndex(Vec<IndexedMask>);

struct IndexedMask {
    mask: Mask,
    /// Its position in the sequence in which the masks are applied.
    order: usize,
    /// The highest end of this mask and those before it.
    furthest_end: usize,
}

impl MaskIndex {
    fn new(masks: Vec<Mask>) -> Self {
        let index = |(order, mask)| IndexedMask {
            mask,
            order,
            furthest_end: 0,
        };
        let mut masks: Vec<_> = masks.into_iter().enumerate().map(index).collect();
        masks.sort_by_key(|indexed| indexed.mask.range.start);
        let mut furthest_end = 0;
        for indexed in &mut masks {
            furthest_end = indexed.mask.range.end.max(furthest_end);
            indexed.furthest_end = furthest_end;
        }
        MaskIndex(masks)
    }

    /// Returns the parts of the masks that lie in `window`, in the order in which to apply them.
    fn within(&self, window: Range<usize>) -> impl Iterator<Item = Mask> {
        let first = self
            .0
            .partition_point(|indexed| indexed.furthest_end <= window.start);
        let candidates = self.0[first..].iter();
        let mut found: Vec<_> = candidates
            .take_while(|indexed| indexed.mask.range.start < window.end)
            .collect();
        found.sort_by_key(|indexed| indexed.order);
        found
            .into_iter()
            .filter_map(move |indexed| indexed.mask.within(window.clone()))
    }
}

impl ClearedRanges {
    /// Records that these bytes may be saved with these masks.
    ///
    /// Where the range overlaps the latest ones, it replaces them. That happens if the head of a
    /// broken frame was cleared, and the search then finds a frame that starts within it.
    pub fn add(&mut self, range: Range<i64>, masks: Vec<Mask>) {
        match self.0.back_mut() {
            // Most frames follow the last one and have nothing to hide, so they need no entry.
            Some(last) if range.start == last.range.end && masks.is_empty() => {
                last.range.end = range.end
            }
            _ => {
                self.truncate(range.start);
                let masks = MaskIndex::new(masks);
                self.0.push_back(ClearedRange { range, masks });
            }
        }
    }

    /// Takes back all that has been cleared from this offset on.
    pub fn truncate(&mut self, offset: i64) {
        while self
            .0
            .pop_back_if(|last| last.range.start >= offset)
            .is_some()
        {}
        if let Some(last) = self.0.back_mut()
            && last.range.end > offset
        {
            last.range.end = offset;
            // The range may be extended later, over bytes that its masks were not made for.
            let kept = 0..(offset - last.range.start) as usize;
            last.masks = MaskIndex::new(last.masks.within(kept).collect());
        }
    }

    /// Forgets the ranges that end by this offset.
    pub fn forget_before(&mut self, offset: i64) {
        while self
            .0
            .pop_front_if(|first| first.range.end <= offset)
            .is_some()
        {}
    }

    /// Forgets the ranges that end by this offset, except for the latest `kept` of them.
    pub fn thin_out_before(&mut self, offset: i64, kept: usize) {
        while self
            .0
            .get(kept)
            .is_some_and(|newer| newer.range.end <= offset)
        {
            self.0.pop_front();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the masks for these bytes, as far as is known now. They count from the start of the
    /// range, and hide all that has not been cleared.
    pub fn masks(&self, range: &Range<i64>) -> Vec<Mask> {
        let relative = |offset: i64| (offset - range.start) as usize;
        let undecoded =
            |start, end| Mask::new(Sensitive::Undecoded, relative(start)..relative(end));
        let first = self
            .0
            .partition_point(|cleared| cleared.range.end <= range.start);
        let overlapping = self
            .0
            .range(first..)
            .take_while(|cleared| cleared.range.start < range.end);

        let mut masks = Vec::new();
        // The bytes before this offset have been dealt with.
        let mut done = range.start;
        for cleared in overlapping {
            let start = cleared.range.start.max(range.start);
            let end = cleared.range.end.min(range.end);
            if done < start {
                // No decoder has cleared the bytes before this range.
                masks.push(undecoded(done, start));
            }
            // The cleared range's own masks are cut to the overlap, and moved to their place in
            // `range`.
            let overlap =
                (start - cleared.range.start) as usize..(end - cleared.range.start) as usize;
            let parts = cleared.masks.within(overlap);
            masks.extend(parts.map(|part| part.shifted(relative(start))));
            done = end;
        }
        if done < range.end {
            // Nor has any cleared the bytes after the last range.
            masks.push(undecoded(done, range.end));
        }
        masks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_gives_each_window_its_masks_in_their_order() {
        let ranges = [12..14, 2..4, 3..20, 0..1, 5..6, 22..24, 12..13];
        let masks = ranges.map(|range| Mask::new(Sensitive::Body, range));
        let index = MaskIndex::new(masks.to_vec());
        for window in (0..25).flat_map(|start| (start..26).map(move |end| start..end)) {
            let expected = masks.iter().filter_map(|mask| mask.within(window.clone()));
            assert!(index.within(window.clone()).eq(expected), "{window:?}");
        }
    }
}
