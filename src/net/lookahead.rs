//! Holds back segments that show a hole, in case the capture merely has them out of order.
//!
//! An acknowledgement of bytes that we lack proves that they were sent. But a capture made on
//! several cores or taps can record it just before them. So from such a segment on, all segments
//! queue here, which keeps the order between connections, and the missing ones may jump the queue.

use std::cmp::Reverse;
use std::collections::VecDeque;

use bytes::Bytes;

use super::segment::{Control, Endpoint, Header, Segment, Seq};
use crate::limits;

/// The bytes that some segment waits for: those from `source` to `destination` that lie before the
/// sequence number `before`.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub source: Endpoint,
    pub destination: Endpoint,
    pub before: Seq,
}

impl Awaited {
    /// Returns what the first captured segment of a stream waits for. That segment fixes where the
    /// stream starts, so unless it is a SYN or a reset, it waits for any earlier ones.
    pub fn before_first_segment(header: &Header) -> Option<Awaited> {
        matches!(header.control, Control::None | Control::Fin).then_some(Awaited {
            source: header.source,
            destination: header.destination,
            before: header.seq,
        })
    }

    /// Returns how far before the awaited point this segment starts, or `None` if it holds nothing
    /// that is awaited.
    fn distance_from(&self, queued: &Queued) -> Option<i64> {
        let header = &queued.header;
        if header.source != self.source || header.destination != self.destination {
            return None;
        }
        let distance = self.before.after(header.seq);
        let comes_before = match header.control {
            // A SYN's `seq` is that of the byte after it, so at distance 0 it still comes before.
            Control::Syn => distance >= 0,
            // A FIN takes a sequence number even without payload.
            Control::Fin => distance > 0,
            // A plain acknowledgement fills no hole.
            Control::None => distance > 0 && !queued.payload.is_empty(),
            Control::Reset => false,
        };
        // A segment that lies further back belongs to a later connection between the same ports.
        (comes_before && distance < limits::LOOKAHEAD_BYTES as i64).then_some(distance)
    }
}

/// A segment in the queue, with its own copy of the payload.
pub struct Queued {
    header: Header,
    payload: Bytes,
    /// How many ticks had passed when it was queued.
    tick: u64,
}

impl Queued {
    pub fn segment(&self) -> Segment<'_> {
        Segment {
            header: self.header,
            payload: &self.payload,
        }
    }
}

/// The queue of segments that are held back, for all connections together.
#[derive(Default)]
pub struct Lookahead {
    /// The segments, in the order in which they were captured.
    queue: VecDeque<Queued>,
    /// The sum of their payloads' lengths.
    bytes: usize,
    /// How many ticks have passed. Only pipes and live captures have ticks.
    ticks: u64,
}

impl Lookahead {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, segment: &Segment<'_>) {
        self.bytes += segment.payload.len();
        let payload = Bytes::copy_from_slice(segment.payload);
        self.queue.push_back(Queued {
            header: segment.header,
            payload,
            tick: self.ticks,
        });
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
    }

    pub fn front(&self) -> Option<Segment<'_>> {
        self.queue.front().map(Queued::segment)
    }

    /// Returns whether the front segment has waited for all that may overtake it, measured in
    /// packets, in bytes or in time.
    pub fn front_has_waited_enough(&self) -> bool {
        // The first tick can come at once, so only the second shows that time has passed.
        let has_waited_a_whole_tick = |front: &Queued| self.ticks > front.tick + 1;
        self.queue.len() > limits::LOOKAHEAD_PACKETS
            || self.bytes > limits::LOOKAHEAD_BYTES
            || self.queue.front().is_some_and(has_waited_a_whole_tick)
    }

    pub fn pop(&mut self) -> Option<Queued> {
        self.remove(0)
    }

    /// Removes the segment that comes first in its stream, among those that hold awaited bytes.
    pub fn take(&mut self, awaited: &Awaited) -> Option<Queued> {
        let candidates = self.queue.iter().enumerate().filter_map(|(index, queued)| {
            let distance = awaited.distance_from(queued)?;
            let is_syn = queued.header.control == Control::Syn;
            // The segment that lies furthest back wins. A SYN goes before the payload that has the
            // same `seq`, and of two equal segments the one that was captured first wins.
            Some((distance, is_syn, Reverse(index)))
        });
        let (_, _, Reverse(index)) = candidates.max()?;
        self.remove(index)
    }

    fn remove(&mut self, index: usize) -> Option<Queued> {
        let queued = self.queue.remove(index)?;
        self.bytes -= queued.payload.len();
        Some(queued)
    }
}
