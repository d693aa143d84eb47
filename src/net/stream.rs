//! Reassembles one direction of a TCP connection.

use std::collections::BTreeMap;

use super::segment::{Control, Header, Segment, Seq};
use crate::limits::{self, Limit};
use crate::model::StreamEvent;
use crate::model::{Gap, GapCause, Signal, Span, Stamp, Time};
use crate::util::budget::{Budget, Share};

/// A retransmission that comes sooner than this was asked for by its receiver, and was not left unanswered.
const SHORTEST_TIMEOUT: Span = Span::millis(10);
/// Wireshark, too, takes a segment for reordered if it is less late than this.
const OVERTAKING: Span = Span::millis(3);
/// What an early segment costs beyond its bytes.
const OVERHEAD: usize = 128;

pub trait EventHandler: FnMut(Stamp, StreamEvent<'_>) {}
impl<F: FnMut(Stamp, StreamEvent<'_>)> EventHandler for F {}

/// Offsets count bytes from the first that we know of.
pub struct Stream {
    origin: Seq,
    start: Start,
    /// Everything before this has been passed on, as bytes or as a gap.
    position: u64,
    /// The furthest that the sender has shown itself to be.
    sent: u64,
    last_sent: Time,
    /// Where its latest new bytes were captured.
    interface: Option<u32>,
    /// The receiver's latest acknowledgement.
    acked: u64,
    fin: Fin,
    early: BTreeMap<u64, Early>,
    held: Share,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Seen,
    Missed,
}

#[derive(Clone, Copy, PartialEq)]
enum Fin {
    NotSent,
    At(u64, Stamp),
    Reached,
}

struct Early {
    stamp: Stamp,
    bytes: Box<[u8]>,
    cut: u32,
}

impl Stream {
    pub fn new(origin: Seq, start: Start, budget: &Budget) -> Self {
        let (early, held) = (BTreeMap::new(), budget.share());
        Stream {
            origin,
            start,
            position: 0,
            sent: 0,
            last_sent: Time(0),
            interface: None,
            acked: 0,
            fin: Fin::NotSent,
            early,
            held,
        }
    }

    pub fn origin(&self) -> Seq {
        self.origin
    }

    /// Negative before the origin.
    pub fn offset_of(&self, seq: Seq) -> i64 {
        self.position as i64 + self.distance_to(seq)
    }

    pub fn distance_to(&self, seq: Seq) -> i64 {
        seq.after(self.origin.plus(self.position))
    }

    /// Returns whether a segment with nothing new in it was only captured again, and not sent again.
    pub fn has_had(&self, header: &Header) -> bool {
        header.is_copy || self.interface.is_some_and(|own| own != header.interface)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.fin, Fin::Reached)
    }

    /// When the oldest hole was first seen.
    pub fn waiting_since(&self) -> Option<Time> {
        self.early
            .first_key_value()
            .map(|(_, early)| early.stamp.time)
    }

    /// Returns whether this acknowledgement is the first to cover some bytes that have not been seen.
    pub fn is_surprised_by(&self, ack: Seq) -> bool {
        self.offset_of(ack) > self.position.max(self.acked) as i64 && !self.has_ended()
    }

    /// Notes the receiver's acknowledgement, and returns whether it covers more than the last one.
    pub fn note(&mut self, ack: Seq) -> bool {
        let Ok(acked) = u64::try_from(self.offset_of(ack)) else {
            return false;
        };
        let advanced = acked > self.acked;
        // A wild acknowledgement must not stand for ever, so one beyond what was seen can be taken back.
        self.acked = acked.max(self.acked.min(self.position));
        advanced
    }

    /// The same for one that may cover bytes that have not been seen.
    pub fn acknowledge(
        &mut self,
        ack: Seq,
        stamp: Stamp,
        on_event: &mut impl EventHandler,
    ) -> bool {
        let (surprising, advanced) = (self.is_surprised_by(ack), self.note(ack));
        if surprising {
            self.skip_acknowledged(on_event);
            // One number more may be a FIN, but as well the last byte of a frame.
            if self.acked > self.position && !self.has_ended() {
                on_event(stamp, StreamEvent::Unseen);
            }
        }
        advanced
    }

    /// A reset says that the stream ends here. Returns whether that shows a hole, and not merely a FIN.
    pub fn ends_at(&mut self, end: Seq) -> bool {
        let is_hole =
            (2..=limits::HOLE_BEFORE_A_RESET).contains(&self.distance_to(end)) && !self.has_ended();
        if is_hole {
            self.note(end);
        }
        is_hole
    }

    /// Returns whether bytes from `seq` on are new and next, and nothing waits for them.
    pub fn expects(&self, seq: Seq) -> bool {
        let is_open = matches!(self.fin, Fin::NotSent);
        self.distance_to(seq) == 0 && self.sent <= self.position && self.early.is_empty() && is_open
    }

    /// Counts bytes that it [`expects`](Self::expects) as passed on.
    pub fn advance(&mut self, count: usize, header: &Header) {
        self.position += count as u64;
        (self.sent, self.last_sent, self.interface) =
            (self.position, header.stamp.time, Some(header.interface));
    }

    /// Passes on whatever this segment puts in order. Fails if a hole was given up for lack of room.
    pub fn receive(
        &mut self,
        segment: &Segment<'_>,
        on_event: &mut impl EventHandler,
    ) -> Result<(), &'static Limit> {
        let Segment { header, payload } = segment;
        let start = self.offset_of(header.seq);
        let end = start + segment.length() as i64;
        if self.has_ended() || end < 0 {
            return Ok(());
        }
        if let Some(signal) = self.classify(start, end as u64, header) {
            on_event(header.stamp, StreamEvent::Signal(signal));
        }
        if header.control == Control::Fin && self.fin == Fin::NotSent {
            self.fin = Fin::At(end as u64, header.stamp);
        }
        let mut outcome = Ok(());
        if start <= self.position as i64 {
            self.pass_on(start, payload, header.cut, header.stamp, on_event);
        } else if end > start {
            outcome = self.hold(start as u64, segment, on_event);
        }
        if !self.early.is_empty() || self.fin != Fin::NotSent {
            self.drain(header.stamp, on_event);
            self.skip_acknowledged(on_event);
        }
        outcome
    }

    fn classify(&mut self, start: i64, end: u64, header: &Header) -> Option<Signal> {
        let (length, now) = (end as i64 - start, header.stamp.time);
        if length == 0 {
            return (start + 1 == self.sent as i64).then_some(Signal::Keepalive);
        }
        let signal = if end > self.sent {
            self.interface = Some(header.interface);
            let before = std::mem::replace(&mut self.sent, end).max(self.position);
            if start > before as i64 {
                Signal::DataAhead
            } else {
                Signal::Data
            }
        } else if self.has_had(header) {
            return None;
        } else if end <= self.acked {
            let is_probe = length == 1 && end == self.sent;
            return Some(if is_probe {
                Signal::Keepalive
            } else {
                Signal::Repeat
            });
        } else if now.since(self.last_sent) >= SHORTEST_TIMEOUT {
            Signal::Retransmission
        } else {
            return self.is_sent_again(start, header).then_some(Signal::Repeat);
        };
        self.last_sent = now;
        Some(signal)
    }

    /// Bytes that fill a hole may only have been overtaken, unless they come well after those behind them.
    fn is_sent_again(&self, start: i64, header: &Header) -> bool {
        let Some(start) = u64::try_from(start)
            .ok()
            .filter(|&start| start >= self.position)
        else {
            return true;
        };
        self.early
            .range(start..)
            .next()
            .is_some_and(|(&next, early)| {
                next == start || header.stamp.since(early.stamp) >= OVERTAKING
            })
    }

    /// Passes on the part of a segment that lies beyond `position`. Of two versions, the first stands.
    fn pass_on(
        &mut self,
        start: i64,
        bytes: &[u8],
        cut: u32,
        stamp: Stamp,
        on_event: &mut impl EventHandler,
    ) {
        if let Some(fresh @ [_, ..]) = bytes.get((self.position as i64 - start) as usize..) {
            self.position += fresh.len() as u64;
            on_event(stamp, StreamEvent::Bytes(fresh));
        }
        if cut > 0 {
            let end = start + bytes.len() as i64 + i64::from(cut);
            self.skip_to(end.max(0) as u64, GapCause::SnapLength, stamp, on_event);
        }
    }

    fn skip_to(
        &mut self,
        offset: u64,
        cause: GapCause,
        stamp: Stamp,
        on_event: &mut impl EventHandler,
    ) {
        if self.position == 0 && self.start == Start::Missed {
            // Nothing is lost before the first byte. The first packet may have been a keepalive probe.
            self.position = offset;
            on_event(stamp, StreamEvent::Origin(offset));
        } else if offset > self.position {
            on_event(
                stamp,
                StreamEvent::Gap(Gap {
                    bytes: offset - self.position,
                    cause,
                }),
            );
            self.position = offset;
        }
    }

    fn hold(
        &mut self,
        start: u64,
        segment: &Segment<'_>,
        on_event: &mut impl EventHandler,
    ) -> Result<(), &'static Limit> {
        let Segment { header, payload } = segment;
        if self
            .early
            .get(&start)
            .is_some_and(|known| known.bytes.len() >= payload.len())
        {
            return Ok(());
        }
        let room = match self.held.size() < limits::BEHIND_A_HOLE.max {
            true => self.held.grow(payload.len() + OVERHEAD),
            false => Err(&limits::BEHIND_A_HOLE),
        };
        if room.is_ok() {
            let early = Early {
                stamp: header.stamp,
                bytes: (*payload).into(),
                cut: header.cut,
            };
            if let Some(shorter) = self.early.insert(start, early) {
                self.held.shrink(shorter.bytes.len() + OVERHEAD);
            }
        } else {
            self.give_up_before(start, on_event);
            self.skip_to(start, GapCause::Dropped, header.stamp, on_event);
            self.pass_on(start as i64, payload, header.cut, header.stamp, on_event);
        }
        room
    }

    /// Passes on the early segments that are now in order, as completed by the packet at `stamp`.
    fn drain(&mut self, mut stamp: Stamp, on_event: &mut impl EventHandler) {
        while let Some(entry) = self
            .early
            .first_entry()
            .filter(|entry| *entry.key() <= self.position)
        {
            let (start, early) = entry.remove_entry();
            self.held.shrink(early.bytes.len() + OVERHEAD);
            stamp = stamp.max(early.stamp);
            self.pass_on(start as i64, &early.bytes, early.cut, stamp, on_event);
        }
        if let Fin::At(offset, sent) = self.fin
            && offset <= self.position
        {
            self.fin = Fin::Reached;
            on_event(sent, StreamEvent::Signal(Signal::Fin));
        }
    }

    /// What the receiver has acknowledged will not be sent again.
    fn skip_acknowledged(&mut self, on_event: &mut impl EventHandler) {
        self.give_up_before(self.acked, on_event);
    }

    /// Gives up every hole that ends by `offset`.
    fn give_up_before(&mut self, offset: u64, on_event: &mut impl EventHandler) {
        while let Some((start, stamp)) = self.after_hole().filter(|&(start, _)| start <= offset) {
            self.skip_to(start, GapCause::Dropped, stamp, on_event);
            self.drain(stamp, on_event);
        }
    }

    /// Where and when the stream is next known to go on.
    fn after_hole(&self) -> Option<(u64, Stamp)> {
        match (self.early.first_key_value(), self.fin) {
            (Some((&start, early)), _) => Some((start, early.stamp)),
            (None, Fin::At(offset, stamp)) => Some((offset, stamp)),
            (None, _) => None,
        }
    }

    pub fn give_up_oldest_hole(&mut self, on_event: &mut impl EventHandler) {
        if let Some((start, _)) = self.after_hole() {
            self.give_up_before(start, on_event);
        }
    }

    /// Passes on all that is left, because no more will come.
    pub fn finish(&mut self, stamp: Stamp, on_event: &mut impl EventHandler) {
        self.give_up_before(u64::MAX, on_event);
        // One acknowledged number more is a FIN that the capture lacks, not a byte.
        if self.acked > self.position + 1 && !self.has_ended() {
            self.skip_to(self.acked, GapCause::Dropped, stamp, on_event);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::net::segment::Endpoint;

    proptest! {
                #![proptest_config(crate::seeded(1024))]

                /// The model paints each segment onto an array. Whatever stays unpainted is a gap.
                #[test]
                fn agrees_with_a_plain_model(
                    origin in prop_oneof![any::<u32>(), u32::MAX - 300..],
                    segments in prop::collection::vec((0..300usize, 1..60usize), 0..40),
                ) {
                    let sent: Vec<u8> = (0..360).map(|offset| (offset % 251) as u8).collect();
                    let (mut model, mut received) = (Vec::new(), Vec::new());
                    let mut on_event = |_, it: StreamEvent<'_>| match it {
                        StreamEvent::Bytes(bytes) => received.extend(bytes.iter().copied().map(Some)),
                        StreamEvent::Gap(gap) => received.extend((0..gap.bytes).map(|_| None)),
                        _ => {}
                    };
                    let mut stream = Stream::new(Seq(origin), Start::Seen, &Budget::default());
                    let anywhere = Endpoint::new([0; 4].into(), 0);
                    for (start, length) in segments {
                        model.resize(model.len().max(start + length), None);
                        (start..start + length).for_each(|offset| model[offset] = Some(sent[offset]));
                        let header = Header {
                            stamp: Stamp::default(),
                            source: anywhere,
                            destination: anywhere,
                            flow: 0,
                            seq: Seq(origin).plus(start as u64),
                            ack: None,
                            control: Control::None,
                            window: 1,
                            cut: 0,
        clock: None,
        interface: 0,
    is_copy: false,
        is_translated: false,
        };
                        let segment = &Segment { header, payload: &sent[start..][..length] };
                        prop_assert_eq!(stream.receive(segment, &mut on_event), Ok(()));
                    }
                    stream.finish(Stamp::default(), &mut on_event);
                    prop_assert_eq!(received, model);
                    prop_assert_eq!(stream.held.size(), 0);
                }
            }
}
