//! Reassembles one direction of a TCP connection.
//!
//! Bytes are passed on in order and only once. A segment that comes early leaves a hole before it,
//! and is held until the hole is filled or given up. A hole that is given up is reported as a gap.
//!
//! ```text
//!  0                position                            sent
//!  |--- passed on ---|  hole  |early|  hole  |  early  |
//! ```
//!
//! A hole is given up when the receiver acknowledges it (so it will never be sent again), when
//! there is no room to hold more, when it is too old, or when the connection ends.

mod classify;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::segment::{Control, Header, Segment, Seq};
use crate::limits::{self, Limit};
use crate::model::{Gap, GapCause, Signal, Stamp, StreamEvent, Time};
use crate::util::budget::{Budget, Share};

/// The memory that an early segment takes in addition to its payload.
const EARLY_SEGMENT_OVERHEAD: usize = 128;

/// Receives a stream's events in order, each with the stamp of the packet that it is credited to.
pub trait EventHandler: FnMut(Stamp, StreamEvent<'_>) {}
impl<F: FnMut(Stamp, StreamEvent<'_>)> EventHandler for F {}

/// One direction of a connection. It counts in offsets from `origin`, which unlike sequence numbers
/// do not wrap.
pub struct Stream {
    /// The sequence number at offset 0.
    origin: Seq,
    start: Start,
    /// Everything before this offset has been passed on, as bytes or as a gap.
    position: u64,
    /// The end of the furthest payload that has been captured.
    sent: u64,
    /// The furthest offset at which a segment without payload has shown the sender to be.
    claimed: u64,
    /// When the sender last sent new bytes, or retransmitted after a timeout.
    last_sent: Time,
    /// The interface on which the latest new bytes were captured.
    interface: Option<u32>,
    /// The offset up to which the receiver has acknowledged the stream.
    acked: u64,
    fin: Fin,
    /// The segments that wait behind a hole, by their offsets. They may overlap.
    early: BTreeMap<u64, EarlySegment>,
    /// The memory that `early` is charged for.
    memory: Share,
}

/// Whether the capture shows where a stream starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// The origin comes from the handshake.
    Seen,
    /// The origin is merely the sequence number of the first captured segment.
    Missed,
}

#[derive(Clone, Copy, PartialEq)]
enum Fin {
    NotSent,
    /// A FIN has been captured, but the bytes before it have not all been passed on.
    Pending {
        offset: u64,
        stamp: Stamp,
    },
    /// The FIN has been passed on, so the stream has ended.
    Reached,
}

struct EarlySegment {
    stamp: Stamp,
    payload: Box<[u8]>,
    /// How many more bytes of payload the snap length cut off.
    cut: u32,
}

impl Stream {
    pub fn new(origin: Seq, start: Start, budget: &Budget) -> Self {
        Stream {
            origin,
            start,
            position: 0,
            sent: 0,
            claimed: 0,
            last_sent: Time(0),
            interface: None,
            acked: 0,
            fin: Fin::NotSent,
            early: BTreeMap::new(),
            memory: budget.share(),
        }
    }

    pub fn origin(&self) -> Seq {
        self.origin
    }

    /// Converts a sequence number to an offset, which is negative before the origin.
    pub fn offset_of(&self, seq: Seq) -> i64 {
        self.position as i64 + self.distance_to(seq)
    }

    /// Returns how far `seq` lies beyond the next byte to be passed on. It is negative for old
    /// bytes.
    pub fn distance_to(&self, seq: Seq) -> i64 {
        seq.after(self.origin.plus(self.position))
    }

    /// Returns whether a segment with nothing new in it was only captured again, and not sent
    /// again.
    pub fn is_captured_again(&self, header: &Header) -> bool {
        header.is_copy || self.interface.is_some_and(|own| own != header.interface)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.fin, Fin::Reached)
    }

    /// Returns when the segment behind the first hole was captured, or `None` if no segment waits.
    pub fn waiting_since(&self) -> Option<Time> {
        let (_, first) = self.early.first_key_value()?;
        Some(first.stamp.time)
    }

    /// Returns whether this acknowledgement is the first to cover some bytes that have not been
    /// passed on. Wireshark calls that "ACKed unseen segment".
    pub fn acks_unseen_bytes(&self, ack: Seq) -> bool {
        self.offset_of(ack) > self.position.max(self.acked) as i64 && !self.has_ended()
    }

    /// Records the receiver's acknowledgement, and returns whether it covers more than the last
    /// one.
    pub fn record_ack(&mut self, ack: Seq) -> bool {
        let Ok(acked) = u64::try_from(self.offset_of(ack)) else {
            return false;
        };
        let advanced = acked > self.acked;
        // One bogus acknowledgement must not stand for ever. So a later one can take back the part
        // that lies beyond the bytes we have seen, but no more.
        let confirmed = self.acked.min(self.position);
        self.acked = acked.max(confirmed);
        advanced
    }

    /// Does the same as [`record_ack`](Self::record_ack), and also deals with any bytes that the
    /// acknowledgement shows the capture to lack.
    pub fn acknowledge(
        &mut self,
        ack: Seq,
        stamp: Stamp,
        on_event: &mut impl EventHandler,
    ) -> bool {
        let acks_unseen_bytes = self.acks_unseen_bytes(ack);
        let advanced = self.record_ack(ack);
        if acks_unseen_bytes {
            self.give_up_acknowledged_holes(on_event);
            // The acknowledgement may reach beyond the last captured segment. Even one sequence
            // number counts: it may be a FIN, but just as well the last byte of a frame.
            if self.acked > self.position && !self.has_ended() {
                on_event(stamp, StreamEvent::Unseen);
            }
        }
        advanced
    }

    /// Takes note of a reset which says that the stream ends at `end`. Returns whether that shows a
    /// hole. A distance of one does not, since it may be a FIN.
    pub fn reset_at(&mut self, end: Seq) -> bool {
        let missing = self.distance_to(end);
        let is_hole = (2..=limits::HOLE_BEFORE_A_RESET).contains(&missing) && !self.has_ended();
        if is_hole {
            // `finish` reports the gap, unless late segments still fill it.
            self.record_ack(end);
        }
        is_hole
    }

    /// Returns whether bytes from `seq` on are new and next, with no segment or FIN waiting for
    /// them.
    pub fn expects(&self, seq: Seq) -> bool {
        let is_open = matches!(self.fin, Fin::NotSent);
        self.distance_to(seq) == 0 && self.sent <= self.position && self.early.is_empty() && is_open
    }

    /// Moves past `count` bytes that the stream [`expects`](Self::expects). The caller passes them
    /// on.
    pub fn advance(&mut self, count: usize, header: &Header) {
        self.position += count as u64;
        self.sent = self.position;
        self.last_sent = header.stamp.time;
        self.interface = Some(header.interface);
    }

    /// Passes on whatever this segment puts in order. Returns the limit that was reached if holes
    /// had to be given up for lack of room; the segment has been passed on even then.
    pub fn receive(
        &mut self,
        segment: &Segment<'_>,
        on_event: &mut impl EventHandler,
    ) -> Result<(), &'static Limit> {
        let Segment { header, payload } = segment;
        let start = self.offset_of(header.seq);
        let end = start + segment.length() as i64;
        if self.has_ended() || end < 0 {
            // The segment lies after the FIN, or wholly before the origin.
            return Ok(());
        }

        if let Some(signal) = self.classify(start, end as u64, header) {
            on_event(header.stamp, StreamEvent::Signal(signal));
        }
        if header.control == Control::Fin && self.fin == Fin::NotSent {
            self.fin = Fin::Pending {
                offset: end as u64,
                stamp: header.stamp,
            };
        }

        let mut outcome = Ok(());
        if start <= self.position as i64 {
            // No hole lies before the segment, although some or all of it may be old.
            self.pass_on(start, payload, header.cut, header.stamp, on_event);
        } else if end > start {
            // The segment has payload, and lies behind a hole.
            outcome = self.hold(start as u64, segment, on_event);
        }

        if !self.early.is_empty() || self.fin != Fin::NotSent {
            // The segment may have filled a hole, or shown where an acknowledged hole ends.
            self.drain(header.stamp, on_event);
            self.give_up_acknowledged_holes(on_event);
        }
        outcome
    }

    /// Passes on the part of a payload that lies beyond `position`, so where segments overlap, the
    /// bytes that were passed on first stand. `start` must not lie beyond `position`.
    fn pass_on(
        &mut self,
        start: i64,
        payload: &[u8],
        cut: u32,
        stamp: Stamp,
        on_event: &mut impl EventHandler,
    ) {
        let old = (self.position as i64 - start) as usize;
        if old < payload.len() {
            let new = &payload[old..];
            self.position += new.len() as u64;
            on_event(stamp, StreamEvent::Bytes(new));
        }
        if cut > 0 {
            // A retransmission would be cut short too, so there is no point in waiting for one.
            let end = start + payload.len() as i64 + i64::from(cut);
            self.skip_to(end.max(0) as u64, GapCause::SnapLength, stamp, on_event);
        }
    }

    /// Moves `position` on to `offset`, and reports the bytes in between as a gap.
    fn skip_to(
        &mut self,
        offset: u64,
        cause: GapCause,
        stamp: Stamp,
        on_event: &mut impl EventHandler,
    ) {
        if self.position == 0 && self.start == Start::Missed {
            // A stream that was joined midway loses nothing before its first captured byte. Its
            // origin may have come from a keepalive probe, which lies one byte back.
            self.position = offset;
            on_event(stamp, StreamEvent::Origin(offset));
        } else if offset > self.position {
            let bytes = offset - self.position;
            on_event(stamp, StreamEvent::Gap(Gap { bytes, cause }));
            self.position = offset;
        }
    }

    /// Keeps a segment that lies behind a hole. If there is no room for it, this gives up the holes
    /// before it, passes it on, and returns the limit that was reached.
    fn hold(
        &mut self,
        start: u64,
        segment: &Segment<'_>,
        on_event: &mut impl EventHandler,
    ) -> Result<(), &'static Limit> {
        let Segment { header, payload } = segment;
        if let Some(known) = self.early.get(&start)
            && known.payload.len() >= payload.len()
        {
            // All of its bytes are being held already.
            return Ok(());
        }

        if let Err(limit) = self.reserve(payload.len()) {
            self.give_up_holes_before(start, on_event);
            self.skip_to(start, GapCause::Dropped, header.stamp, on_event);
            self.pass_on(start as i64, payload, header.cut, header.stamp, on_event);
            return Err(limit);
        }

        let early = EarlySegment {
            stamp: header.stamp,
            payload: (*payload).into(),
            cut: header.cut,
        };
        if let Some(shorter) = self.early.insert(start, early) {
            self.memory
                .shrink(shorter.payload.len() + EARLY_SEGMENT_OVERHEAD);
        }
        Ok(())
    }

    /// Claims the memory for an early segment with this much payload.
    fn reserve(&mut self, length: usize) -> Result<(), &'static Limit> {
        if self.memory.size() >= limits::BEHIND_A_HOLE.max {
            return Err(&limits::BEHIND_A_HOLE);
        }
        self.memory.grow(length + EARLY_SEGMENT_OVERHEAD)
    }

    /// Passes on the early segments that no hole precedes any more, and then the FIN if it is next.
    /// `stamp` is that of the packet which closed the hole.
    fn drain(&mut self, mut stamp: Stamp, on_event: &mut impl EventHandler) {
        while let Some(entry) = self.early.first_entry()
            && *entry.key() <= self.position
        {
            let (start, early) = entry.remove_entry();
            self.memory
                .shrink(early.payload.len() + EARLY_SEGMENT_OVERHEAD);
            // Bytes are credited to the latest packet that was needed to put them in order.
            stamp = stamp.max(early.stamp);
            self.pass_on(start as i64, &early.payload, early.cut, stamp, on_event);
        }
        if let Fin::Pending { offset, stamp } = self.fin
            && offset <= self.position
        {
            self.fin = Fin::Reached;
            on_event(stamp, StreamEvent::Signal(Signal::Fin));
        }
    }

    /// Gives up the holes that the receiver has acknowledged, since those bytes will not be sent
    /// again.
    fn give_up_acknowledged_holes(&mut self, on_event: &mut impl EventHandler) {
        self.give_up_holes_before(self.acked, on_event);
    }

    /// Gives up every hole that ends at or before `offset`, and passes on what waited behind it.
    fn give_up_holes_before(&mut self, offset: u64, on_event: &mut impl EventHandler) {
        while let Some((hole_end, stamp)) = self.end_of_first_hole()
            && hole_end <= offset
        {
            self.skip_to(hole_end, GapCause::Dropped, stamp, on_event);
            self.drain(stamp, on_event);
        }
    }

    /// Returns the offset and the stamp of the segment or FIN that waits behind the first hole.
    fn end_of_first_hole(&self) -> Option<(u64, Stamp)> {
        match (self.early.first_key_value(), self.fin) {
            (Some((&start, early)), _) => Some((start, early.stamp)),
            (None, Fin::Pending { offset, stamp }) => Some((offset, stamp)),
            (None, _) => None,
        }
    }

    pub fn give_up_first_hole(&mut self, on_event: &mut impl EventHandler) {
        if let Some((hole_end, _)) = self.end_of_first_hole() {
            self.give_up_holes_before(hole_end, on_event);
        }
    }

    /// Passes on all that is left, because no more segments will come.
    pub fn finish(&mut self, stamp: Stamp, on_event: &mut impl EventHandler) {
        self.give_up_holes_before(u64::MAX, on_event);
        // Bytes that were acknowledged but never captured make a last gap. A single sequence number
        // is taken for a FIN that the capture lacks.
        if self.acked > self.position + 1 && !self.has_ended() {
            self.skip_to(self.acked, GapCause::Dropped, stamp, on_event);
        }
    }
}
