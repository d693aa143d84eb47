//! Keeps what the decoders have cleared of each TCP stream, and turns that into masks for each
//! packet.
//!
//! A byte is *cleared* once a decoder has read it and has said what to mask. It is *decided* once
//! the decoders are past it, so that it will never be cleared if it has not been.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use crate::limits;
use crate::model::{ClearedRanges, FlowId, Mask, Side, Sides};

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
    cleared: ClearedRanges,
    /// The payloads that reach beyond `decided`, by their end and their packet's number. The value
    /// is their start.
    waiting: BTreeMap<(i64, u64), i64>,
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
        self.cleared.add(range, masks);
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
        self.cleared.masks(range)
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

        self.cleared.forget_before(horizon);
        self.cleared
            .thin_out_before(needed_from, limits::CLEARED_RANGES);
    }
}
