//! What TCP shows of the path between the two sides.

use super::Period;
use crate::model::{PartialFrame, Side, Span, Stamp};

/// Something that has happened to what a side sends.
pub enum PathObservation {
    Unacknowledged(Side, Blackout),
    Loss(Side, Loss),
    /// The side's stream has ended inside a frame.
    CutShort(Side, Cut),
    HeldForAcks(Side, AckWaits),
    Paused(Side, SendPause),
}

/// A series of retransmission timeouts of one side, with no acknowledgement between them.
#[derive(Clone, Copy)]
pub struct Blackout {
    /// The last packet before the first timeout.
    pub since: Stamp,
    pub first_timeout: Stamp,
    pub last_timeout: Stamp,
    pub timeouts: u64,
    /// The latest packet in which the other side has sent something else meanwhile.
    pub peer_heard: Option<Stamp>,
    /// The acknowledgement that has ended the series, if one has.
    pub recovered: Option<Stamp>,
}

impl Blackout {
    pub fn length(&self) -> Span {
        self.last_timeout.since(self.since)
    }
}

/// A stretch of time in which a side has had to wait for retransmissions again and again.
#[derive(Clone, Copy)]
pub struct Loss {
    pub first_timeout: Stamp,
    pub last_timeout: Stamp,
    /// How often the side was held up.
    pub holdups: u64,
    pub time_lost: Span,
    pub segments: SegmentCounts,
}

/// How many segments a side has sent, and how many of those were retransmissions.
#[derive(Clone, Copy, Default)]
pub struct SegmentCounts {
    /// The segments with payload, including those that were sent again.
    pub sent: u64,
    pub resent: u64,
}

/// A frame that was still unfinished when TCP was closed.
#[derive(Clone, Copy)]
pub struct Cut {
    pub frame: PartialFrame,
    pub last_data: Stamp,
    /// The FIN or the reset.
    pub end: Stamp,
}

/// The times that the rest of a command was sent only once its start had been acknowledged.
#[derive(Clone, Copy)]
pub struct AckWaits {
    pub first: AckWait,
    pub count: u64,
    pub total: Span,
}

/// One wait in which the rest of a command left only after its start had been acknowledged.
#[derive(Clone, Copy)]
pub struct AckWait {
    pub start_sent: Stamp,
    pub acknowledged: Stamp,
    pub rest_sent: Stamp,
}

/// A time in which a side sends nothing in the middle of a frame or a message, although TCP would
/// let it.
#[derive(Clone, Copy)]
pub struct SendPause {
    pub last_data: Stamp,
    /// The pause begins when the other side has acknowledged everything, and has room for more.
    pub period: Period,
    /// A packet that the side's host has sent meanwhile, which shows that the path works.
    pub host_heard: Option<Stamp>,
}
