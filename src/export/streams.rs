//! Keeps what the decoders have cleared of each TCP stream, and turns that into masks for each packet.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

use crate::limits;
use crate::model::{FlowId, Mask, Sensitive, Side, Sides};

/// The connections that have not ended.
#[derive(Default)]
pub struct Streams(HashMap<FlowId, Sides<Stream>>);

/// Its offsets are those of a `Placement`, which are negative before the first captured byte.
#[derive(Default)]
pub struct Stream {
    /// The offset from which the decoders count.
    origin: i64,
    /// Nothing more will be cleared before this offset.
    decided: i64,
    /// In rising order, and without overlaps.
    cleared: VecDeque<Cleared>,
    /// The payloads that reach beyond `decided`, by their end and their packet's number. The value is their start.
    waiting: BTreeMap<(i64, u64), i64>,
}

struct Cleared {
    range: Range<i64>,
    /// They count from the start of the range.
    masks: Vec<Mask>,
}

/// A packet's payload in its stream.
#[derive(Clone)]
pub struct Payload {
    pub packet: u64,
    pub range: Range<i64>,
}

impl Streams {
    pub fn open(&mut self, flow: FlowId, side: Side) -> &mut Stream {
        &mut self.0.entry(flow).or_default()[side]
    }

    pub fn get(&mut self, flow: FlowId, side: Side) -> Option<&mut Stream> {
        self.0.get_mut(&flow).map(|streams| &mut streams[side])
    }

    pub fn remove(&mut self, flow: FlowId) -> Option<Sides<Stream>> {
        self.0.remove(&flow)
    }

    /// Returns whether the connection may still turn out to be a broker's.
    pub fn is_open(&self, flow: FlowId) -> bool {
        self.0
            .get(&flow)
            .is_some_and(|streams| streams.0.iter().any(|stream| stream.decided < i64::MAX))
    }
}

impl Stream {
    pub fn set_origin(&mut self, origin: u64) {
        self.origin = origin as i64;
    }

    pub fn clear(&mut self, range: Range<u64>, masks: Vec<Mask>) {
        let range = self.origin + range.start as i64..self.origin + range.end as i64;
        match self.cleared.back_mut() {
            Some(last) if range.start < last.range.end => self.clear_again(range, masks),
            Some(last) if range.start == last.range.end && masks.is_empty() => {
                last.range.end = range.end
            }
            _ => self.cleared.push_back(Cleared { range, masks }),
        }
    }

    /// A broken frame's head was cleared, and the search has found a frame that starts within it.
    fn clear_again(&mut self, range: Range<i64>, masks: Vec<Mask>) {
        while self
            .cleared
            .pop_back_if(|last| last.range.start >= range.start)
            .is_some()
        {}
        if let Some(last) = self.cleared.back_mut() {
            last.range.end = last.range.end.min(range.start);
        }
        self.cleared.push_back(Cleared { range, masks });
    }

    /// Returns the payload's masks if they are final. Otherwise it waits for [`decide`](Self::decide).
    pub fn place(&mut self, payload: &Payload) -> Option<Vec<Mask>> {
        if payload.range.end <= self.decided {
            return Some(self.masks(&payload.range));
        }
        self.waiting
            .insert((payload.range.end, payload.packet), payload.range.start);
        None
    }

    /// The payload's packet can wait no longer.
    pub fn withdraw(&mut self, payload: &Payload) {
        self.waiting.remove(&(payload.range.end, payload.packet));
    }

    /// Calls `resolve` with the number and the masks of each packet whose payload ends by `offset`.
    pub fn decide(&mut self, offset: u64, mut resolve: impl FnMut(u64, Vec<Mask>)) {
        self.decided = self
            .decided
            .max(self.origin.saturating_add_unsigned(offset));
        while let Some(first) = self
            .waiting
            .first_entry()
            .filter(|first| first.key().0 <= self.decided)
        {
            let ((end, packet), start) = first.remove_entry();
            resolve(packet, self.masks(&(start..end)));
        }
        self.forget_old_ranges();
    }

    /// How many of the payload's first bytes have their final masks.
    pub fn decided_length(&self, payload: &Payload) -> usize {
        (self.decided.clamp(payload.range.start, payload.range.end) - payload.range.start) as usize
    }

    pub fn has_cleared(&self) -> bool {
        !self.cleared.is_empty()
    }

    /// The masks for these bytes, as far as is known now. They count from the start of the range.
    pub fn masks(&self, range: &Range<i64>) -> Vec<Mask> {
        let within = |offset: i64| (offset - range.start) as usize;
        let first = self
            .cleared
            .partition_point(|cleared| cleared.range.end <= range.start);
        let (mut masks, mut covered) = (Vec::new(), range.start);
        for cleared in self
            .cleared
            .range(first..)
            .take_while(|cleared| cleared.range.start < range.end)
        {
            let shared = cleared.range.start.max(range.start)..cleared.range.end.min(range.end);
            if covered < shared.start {
                masks.push(Mask::new(
                    Sensitive::Undecoded,
                    within(covered)..within(shared.start),
                ));
            }
            let window = (shared.start - cleared.range.start) as usize
                ..(shared.end - cleared.range.start) as usize;
            let own = cleared
                .masks
                .iter()
                .filter_map(|mask| mask.within(window.clone()));
            masks.extend(own.map(|mask| mask.shifted(within(shared.start))));
            covered = shared.end;
        }
        if covered < range.end {
            masks.push(Mask::new(
                Sensitive::Undecoded,
                within(covered)..within(range.end),
            ));
        }
        masks
    }

    /// Once no packet waits for a cleared range, only a retransmission can need it. If the range has been
    /// forgotten by then, that retransmission is overwritten.
    fn forget_old_ranges(&mut self) {
        let earliest = self
            .waiting
            .values()
            .take(limits::CLEARED_RANGES)
            .fold(self.decided, |a, &b| a.min(b));
        let horizon = earliest.saturating_sub_unsigned(limits::CLEARED_BYTES);
        while self
            .cleared
            .front()
            .is_some_and(|oldest| oldest.range.end <= horizon)
            || self
                .cleared
                .get(limits::CLEARED_RANGES)
                .is_some_and(|newer| newer.range.end <= earliest)
        {
            self.cleared.pop_front();
        }
    }
}
