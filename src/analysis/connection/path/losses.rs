//! Follows one side's retransmissions, and measures the time that they cost.
//!
//! Retransmission timeouts in a row are a *blackout*. A long one means that the other side is
//! unreachable. A short one is a *holdup*, and many holdups close together are packet loss.

use super::observe;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{LONG_BLACKOUT, LOSS_MEMORY, SHORTEST_HOLDUP};
use crate::analysis::observation::{Blackout, Loss, PathObservation, SegmentCounts};
use crate::model::{Side, Stamp, Time};

/// The signs that one side's segments are lost on the network.
#[derive(Default)]
pub struct Losses {
    /// The side's latest new data, or the other side's latest answer.
    last_progress: Stamp,
    /// Whether the capture holds any acknowledgement from the other side.
    sees_acks: bool,
    /// The latest sign that something was lost.
    last_sign: Option<Time>,
    /// The segments since the latest holdup.
    segments: SegmentCounts,
    /// The blackout that is going on.
    blackout: Option<Box<Blackout>>,
    /// The latest holdups that have come close together.
    loss: Option<Box<Loss>>,
}

impl Losses {
    pub fn is_retransmitting(&self) -> bool {
        self.blackout.is_some()
    }

    /// Returns whether something was lost shortly before this packet, or since.
    pub fn is_recent_at(&self, stamp: Stamp) -> bool {
        self.last_sign
            .is_some_and(|sign| stamp.time.since(sign) < LOSS_MEMORY)
    }

    /// Notes a segment with new data.
    #[inline(always)]
    pub fn data(&mut self, side: Side, stamp: Stamp, judge: &mut Judge) {
        // In a one-sided capture, only new data shows that the side has been answered.
        if self.blackout.is_some() && !self.sees_acks {
            self.end_blackout(side, None, judge);
        }
        self.segments.sent += 1;
        self.last_progress = stamp;
    }

    /// Notes new data that has come ahead of bytes which the capture has not shown.
    pub fn hole(&mut self, stamp: Stamp) {
        self.last_sign = Some(stamp.time);
    }

    /// Notes a segment that was sent again.
    pub fn repeat(&mut self, stamp: Stamp) {
        self.last_sign = Some(stamp.time);
        self.segments.sent += 1;
        self.segments.resent += 1;
    }

    /// Notes a segment that was sent again after a timeout, which begins or extends a blackout.
    pub fn timeout(&mut self, stamp: Stamp) {
        self.repeat(stamp);
        let blackout = self.blackout.get_or_insert_with(|| {
            Box::new(Blackout {
                since: self.last_progress,
                first_timeout: stamp,
                last_timeout: stamp,
                timeouts: 0,
                peer_heard: None,
                recovered: None,
            })
        });
        blackout.last_timeout = stamp;
        blackout.timeouts += 1;
    }

    /// Notes a packet from the other side that may not acknowledge anything new.
    pub fn peer_heard(&mut self, stamp: Stamp) {
        if let Some(blackout) = &mut self.blackout {
            blackout.peer_heard = Some(stamp);
        }
    }

    /// Notes an answer from the other side, which ends any blackout.
    #[inline(always)]
    pub fn acknowledged(&mut self, side: Side, stamp: Stamp, judge: &mut Judge) {
        if self.blackout.is_some() {
            self.end_blackout(side, Some(stamp), judge);
        }
        self.sees_acks = true;
        self.last_progress = stamp;
    }

    #[cold]
    fn end_blackout(&mut self, side: Side, recovered: Option<Stamp>, judge: &mut Judge) {
        let Some(mut blackout) = self.blackout.take() else {
            return;
        };
        blackout.recovered = recovered;
        // A packet that brings the acknowledgement does not show that the other side was heard
        // before.
        blackout
            .peer_heard
            .take_if(|heard| *heard > blackout.last_timeout);
        if blackout.length() >= LONG_BLACKOUT {
            self.segments = SegmentCounts::default();
            observe(judge, PathObservation::Unacknowledged(side, *blackout));
        } else if blackout.length() >= SHORTEST_HOLDUP {
            self.add_holdup(side, &blackout, judge);
        }
    }

    /// Adds a short blackout to the current stretch of loss. If that stretch is long past, it is
    /// reported, and a new one begins.
    fn add_holdup(&mut self, side: Side, blackout: &Blackout, judge: &mut Judge) {
        let is_over = |loss: &mut Box<Loss>| blackout.since.since(loss.last_timeout) > LOSS_MEMORY;
        if let Some(earlier) = self.loss.take_if(is_over) {
            observe(judge, PathObservation::Loss(side, *earlier));
        }
        let segments = std::mem::take(&mut self.segments);
        match &mut self.loss {
            Some(loss) => {
                loss.last_timeout = blackout.last_timeout;
                loss.holdups += 1;
                loss.time_lost += blackout.length();
                loss.segments.sent += segments.sent;
                loss.segments.resent += segments.resent;
            }
            None => {
                self.loss = Some(Box::new(Loss {
                    first_timeout: blackout.first_timeout,
                    last_timeout: blackout.last_timeout,
                    holdups: 1,
                    time_lost: blackout.length(),
                    segments: SegmentCounts {
                        sent: blackout.timeouts + 1,
                        resent: blackout.timeouts,
                    },
                }));
            }
        }
    }

    /// Reports the blackout and the loss that are still going on.
    pub fn report(&self, side: Side, judge: &mut Judge) {
        if let Some(&blackout) = self.blackout.as_deref()
            && blackout.length() >= LONG_BLACKOUT
        {
            observe(judge, PathObservation::Unacknowledged(side, blackout));
        }
        if let Some(&loss) = self.loss.as_deref() {
            observe(judge, PathObservation::Loss(side, loss));
        }
    }
}
