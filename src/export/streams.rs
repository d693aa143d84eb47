//! Keeps what the decoders have cleared of each TCP stream, and turns that into masks for each
//! packet.
//!
//! A byte is *cleared* once a decoder has read it and has said what to mask. It is *decided* once
//! the decoders are past it, so that it will never be cleared if it has not been.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

use crate::limits;
use crate::model::{FlowId, Mask, Sensitive, Side, Sides};

/// The streams of the connections that have not ended.
#[derive(Default)]
pub struct ClearedStreams {
    flows: HashMap<FlowId, Sides<ClearedStream>>,
}

/// One direction of a connection. Its offsets are those of TCP reassembly, and are negative for
/// bytes from before the first captured segment.
#[derive(Default)]
pub struct ClearedStream {
    /// The offset of the byte that the decoders count as 0.
    origin: i64,
    /// Nothing more will be cleared before this offset.
    decided: i64,
    /// The cleared ranges, in rising order and without overlaps.
    cleared: VecDeque<ClearedRange>,
    /// The payloads that reach beyond `decided`, by their end and their packet's number. The value
    /// is their start.
    waiting: BTreeMap<(i64, u64), i64>,
}

/// Bytes that may be saved, apart from those under the masks.
struct ClearedRange {
    range: Range<i64>,
    /// The masks count from the start of the range.
    masks: Vec<Mask>,
}

/// Where a packet's payload lies in its stream.
#[derive(Clone)]
pub struct PlacedPayload {
    /// The packet's number.
    pub packet: u64,
    pub range: Range<i64>,
}

impl ClearedStreams {
    /// Returns one side's stream, and begins to track the connection if it is new.
    pub fn open(&mut self, flow: FlowId, side: Side) -> &mut ClearedStream {
        &mut self.flows.entry(flow).or_default()[side]
    }

    pub fn get(&mut self, flow: FlowId, side: Side) -> Option<&mut ClearedStream> {
        self.flows.get_mut(&flow).map(|streams| &mut streams[side])
    }

    /// Forgets a connection that has ended, and calls `on_resolved` for each packet that still
    /// waited in it.
    pub fn end(&mut self, flow: FlowId, mut on_resolved: impl FnMut(u64, Vec<Mask>)) {
        if let Some(Sides(streams)) = self.flows.remove(&flow) {
            for mut stream in streams {
                stream.decide(u64::MAX, &mut on_resolved);
            }
        }
    }

    /// Returns whether the decoders may still read more of the connection, so that it may still
    /// turn out to be a broker's.
    pub fn is_open(&self, flow: FlowId) -> bool {
        self.flows
            .get(&flow)
            .is_some_and(|streams| streams.0.iter().any(|stream| stream.decided < i64::MAX))
    }
}

impl ClearedStream {
    pub fn set_origin(&mut self, origin: u64) {
        self.origin = origin as i64;
    }

    /// Records that these bytes may be saved with these masks. The range counts from the origin.
    pub fn clear(&mut self, range: Range<u64>, masks: Vec<Mask>) {
        let range = self.origin + range.start as i64..self.origin + range.end as i64;
        match self.cleared.back_mut() {
            Some(last) if range.start < last.range.end => self.replace_overlap(range, masks),
            // Most frames follow the last one and have nothing to hide, so they need no entry.
            Some(last) if range.start == last.range.end && masks.is_empty() => {
                last.range.end = range.end
            }
            _ => self.cleared.push_back(ClearedRange { range, masks }),
        }
    }

    /// Records a range that overlaps the latest ones, and takes the overlap away from them. That
    /// happens if the head of a broken frame was cleared, and the search then finds a frame that
    /// starts within it.
    fn replace_overlap(&mut self, range: Range<i64>, masks: Vec<Mask>) {
        while let Some(last) = self.cleared.back()
            && last.range.start >= range.start
        {
            self.cleared.pop_back();
        }
        if let Some(last) = self.cleared.back_mut() {
            last.range.end = last.range.end.min(range.start);
        }
        self.cleared.push_back(ClearedRange { range, masks });
    }

    /// Returns the payload's masks if they are final. Otherwise the payload waits for
    /// [`decide`](Self::decide).
    pub fn place(&mut self, payload: &PlacedPayload) -> Option<Vec<Mask>> {
        if payload.range.end <= self.decided {
            return Some(self.masks(&payload.range));
        }
        self.waiting
            .insert((payload.range.end, payload.packet), payload.range.start);
        None
    }

    /// Takes a payload off the waiting list, because its packet has left the queue.
    pub fn withdraw(&mut self, payload: &PlacedPayload) {
        self.waiting.remove(&(payload.range.end, payload.packet));
    }

    /// Records that nothing more will be cleared before `offset`, which counts from the origin.
    /// Calls `on_resolved` with the number and the masks of each packet whose payload ends by then.
    pub fn decide(&mut self, offset: u64, mut on_resolved: impl FnMut(u64, Vec<Mask>)) {
        let offset = self.origin.saturating_add_unsigned(offset);
        self.decided = self.decided.max(offset);
        while let Some(first) = self.waiting.first_entry() {
            let &(end, packet) = first.key();
            if end > self.decided {
                break;
            }
            let start = first.remove();
            on_resolved(packet, self.masks(&(start..end)));
        }
        self.forget_old_ranges();
    }

    /// Returns how many of the payload's first bytes have their final masks.
    pub fn decided_length(&self, payload: &PlacedPayload) -> usize {
        let Range { start, end } = payload.range;
        (self.decided.clamp(start, end) - start) as usize
    }

    pub fn has_cleared(&self) -> bool {
        !self.cleared.is_empty()
    }

    /// Returns the masks for these bytes, as far as is known now. They count from the start of the
    /// range, and hide all that has not been cleared.
    pub fn masks(&self, range: &Range<i64>) -> Vec<Mask> {
        let relative = |offset: i64| (offset - range.start) as usize;
        let undecoded =
            |start, end| Mask::new(Sensitive::Undecoded, relative(start)..relative(end));
        let first = self
            .cleared
            .partition_point(|cleared| cleared.range.end <= range.start);
        let overlapping = self
            .cleared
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
            for mask in &cleared.masks {
                if let Some(part) = mask.within(overlap.clone()) {
                    masks.push(part.shifted(relative(start)));
                }
            }
            done = end;
        }
        if done < range.end {
            // Nor has any cleared the bytes after the last range.
            masks.push(undecoded(done, range.end));
        }
        masks
    }

    /// Bounds the memory for cleared ranges. Once no packet waits for a range, only a
    /// retransmission can need it. If the range has been forgotten by then, that retransmission is
    /// overwritten.
    fn forget_old_ranges(&mut self) {
        // The bytes from this offset on are still needed. Only the first waiting payloads are
        // looked at, which bounds the work.
        let starts = self.waiting.values().take(limits::CLEARED_RANGES);
        let needed_from = starts.copied().fold(self.decided, i64::min);
        let horizon = needed_from.saturating_sub_unsigned(limits::CLEARED_BYTES);

        while let Some(oldest) = self.cleared.front() {
            let is_too_far_back = oldest.range.end <= horizon;
            let has_too_many_unneeded = self
                .cleared
                .get(limits::CLEARED_RANGES)
                .is_some_and(|newer| newer.range.end <= needed_from);
            if !is_too_far_back && !has_too_many_unneeded {
                break;
            }
            self.cleared.pop_front();
        }
    }
}
