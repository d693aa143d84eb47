//! Holds back segments that show a hole, in case the capture merely has them out of order.
//!
//! An acknowledgement of bytes that we lack proves that they were sent. But a capture made on several
//! cores or taps can record it just before them. So from such a segment on, all segments queue here,
//! which keeps the order between connections, and the missing ones may jump the queue.

use std::collections::VecDeque;

use bytes::Bytes;

use super::segment::{Control, Endpoint, Header, Segment, Seq};
use crate::limits;

/// Bytes of one stream that should have come before some segment.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub source: Endpoint,
    pub destination: Endpoint,
    pub before: Seq,
}

pub struct Held {
    header: Header,
    payload: Bytes,
    /// The number of ticks before it came.
    tick: u64,
}

impl Held {
    pub fn segment(&self) -> Segment<'_> {
        Segment {
            header: self.header,
            payload: &self.payload,
        }
    }
}

#[derive(Default)]
pub struct Lookahead {
    queue: VecDeque<Held>,
    bytes: usize,
    ticks: u64,
}

impl Lookahead {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, segment: &Segment<'_>) {
        self.bytes += segment.payload.len();
        let payload = Bytes::copy_from_slice(segment.payload);
        self.queue.push_back(Held {
            header: segment.header,
            payload,
            tick: self.ticks,
        });
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
    }

    pub fn front(&self) -> Option<Segment<'_>> {
        self.queue.front().map(Held::segment)
    }

    /// Returns whether the front segment has waited for all that may overtake it.
    pub fn has_waited(&self) -> bool {
        self.queue.len() > limits::LOOKAHEAD_PACKETS
            || self.bytes > limits::LOOKAHEAD_BYTES
            || self
                .queue
                .front()
                .is_some_and(|front| self.ticks > front.tick + 1)
    }

    pub fn pop(&mut self) -> Option<Held> {
        self.remove(0)
    }

    /// Takes the earliest segment that holds some of what is awaited.
    pub fn take(&mut self, awaited: &Awaited) -> Option<Held> {
        let distance = |Held {
                            header, payload, ..
                        }: &Held| {
            let distance = awaited.before.after(header.seq);
            let fills = header.source == awaited.source
                && header.destination == awaited.destination
                && match header.control {
                    Control::Syn => distance >= 0,
                    Control::Fin => distance > 0,
                    Control::None => distance > 0 && !payload.is_empty(),
                    Control::Reset => false,
                };
            // Anything further back belongs to a later connection between the same ports.
            (fills && distance < limits::LOOKAHEAD_BYTES as i64)
                .then_some((distance, header.control == Control::Syn))
        };
        let candidates = self
            .queue
            .iter()
            .enumerate()
            .rev()
            .filter_map(|(at, held)| Some((at, distance(held)?)));
        self.remove(candidates.max_by_key(|&(_, distance)| distance)?.0)
    }

    fn remove(&mut self, index: usize) -> Option<Held> {
        let held = self.queue.remove(index)?;
        self.bytes -= held.payload.len();
        Some(held)
    }
}
