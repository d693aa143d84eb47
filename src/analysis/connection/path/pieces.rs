//! Follows the frames and messages that one side sends in pieces, and the waits between the pieces.
//!
//! There are two kinds of wait. In a *pause*, the sender is free to go on but does not. In an *ack
//! wait*, Nagle's algorithm holds the rest back until a delayed TCP acknowledgement arrives.

use super::flight::Flight;
use super::observe;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{
    COMMANDS_BETWEEN_WAITS, FULL_SEGMENT, LONGEST_DELAYED_ACK, SEND_STALL, SENT_AFTER_ACK_WITHIN,
    SHORTEST_DELAYED_ACK,
};
use crate::analysis::observation::{AckWait, AckWaits, Ended, PathObservation, Period, SendPause};
use crate::model::{PartialFrame, Purpose, Side, Span, Stamp};

/// How far one side has got with a frame or a message that takes several segments.
#[derive(Default)]
pub struct Pieces {
    sync: FrameSync,
    /// The frame inside which the side's bytes stop.
    frame: Option<PartialFrame>,
    /// Whether the side's latest command may be followed by a message.
    expects_message: bool,
    /// A wait after such a command. It counts only if the message does follow.
    wait_before_message: Option<Box<Wait>>,
    /// The current run of ack waits, which have few commands between them.
    ack_waits: Option<Box<AckWaits>>,
    /// The longest run of ack waits that has ended.
    earlier_ack_waits: Option<Box<AckWaits>>,
    commands_since_ack_wait: u32,
}

/// Whether it is certain where the side's frames start.
#[derive(Clone, Copy, Default, PartialEq)]
enum FrameSync {
    /// No frame has been read yet, or none since bytes went unread.
    #[default]
    Lost,
    Kept,
    /// TCP has ended, so nothing is due any more.
    Ended,
}

#[derive(Clone, Copy)]
enum Wait {
    ForAck(AckWait),
    Pause(SendPause),
}

impl Pieces {
    pub fn is_unfinished(&self) -> bool {
        self.frame.is_some() || self.expects_message
    }

    pub fn partial_frame(&self) -> Option<PartialFrame> {
        self.frame
    }

    pub fn inside_frame(&mut self, frame: PartialFrame) {
        self.frame = Some(frame).filter(|_| self.sync == FrameSync::Kept);
    }

    pub fn between_frames(&mut self) {
        self.frame = None;
    }

    pub fn heartbeat(&mut self) {
        self.reset(FrameSync::Kept);
    }

    #[inline(always)]
    pub fn command(&mut self, purpose: Purpose) {
        self.reset(FrameSync::Kept);
        self.expects_message = matches!(purpose, Purpose::Publish | Purpose::Deliver);
        self.commands_since_ack_wait = self.commands_since_ack_wait.saturating_add(1);
    }

    #[inline(always)]
    pub fn message(&mut self, side: Side, judge: &mut Judge) {
        self.expects_message = false;
        if let Some(wait) = self.wait_before_message.take() {
            self.count(side, *wait, judge);
        }
    }

    pub fn lose_sync(&mut self) {
        self.reset(FrameSync::Lost);
    }

    pub fn stop(&mut self) {
        self.reset(FrameSync::Ended);
    }

    /// Forgets what was unfinished, and notes whether the start of the next frame is certain.
    fn reset(&mut self, sync: FrameSync) {
        if self.sync != FrameSync::Ended {
            self.sync = sync;
        }
        self.frame = None;
        self.expects_message = false;
        self.wait_before_message = None;
    }

    /// Takes the next piece of something unfinished, and measures the wait before it.
    pub fn resume(&mut self, side: Side, stamp: Stamp, flight: &Flight, judge: &mut Judge) {
        let pause = pause(flight, stamp, Ended::Yes).map(Wait::Pause);
        let Some(wait) = pause.or_else(|| self.ack_wait(flight, stamp).map(Wait::ForAck)) else {
            return;
        };
        if self.frame.is_some() {
            self.count(side, wait, judge);
        } else {
            self.wait_before_message
                .get_or_insert_with(|| Box::new(wait));
        }
    }

    /// Returns the wait, if one small segment was acknowledged late and the rest followed at once.
    fn ack_wait(&self, flight: &Flight, stamp: Stamp) -> Option<AckWait> {
        let acknowledged = flight.go_ahead?;
        let delay = acknowledged.since(flight.last_data);
        let is_small = self
            .frame
            .is_none_or(|frame| frame.last_piece < FULL_SEGMENT);
        let is_released = stamp.since(acknowledged)
            <= flight.quickest_ack.unwrap_or_default() + SENT_AFTER_ACK_WITHIN;
        let is_delayed = (SHORTEST_DELAYED_ACK..=LONGEST_DELAYED_ACK).contains(&delay);
        (flight.segments == 1 && is_small && is_delayed && is_released).then_some(AckWait {
            start_sent: flight.last_data,
            acknowledged,
            rest_sent: stamp,
        })
    }

    /// Reports a pause, or adds an ack wait to the current run.
    #[cold]
    fn count(&mut self, side: Side, wait: Wait, judge: &mut Judge) {
        let wait = match wait {
            Wait::Pause(pause) => return observe(judge, PathObservation::Paused(side, pause)),
            Wait::ForAck(wait) => wait,
        };
        if std::mem::take(&mut self.commands_since_ack_wait) > COMMANDS_BETWEEN_WAITS {
            self.earlier_ack_waits = self.longest_run().map(Box::new);
            self.ack_waits = None;
        }
        let waits = self.ack_waits.get_or_insert_with(|| {
            Box::new(AckWaits {
                first: wait,
                count: 0,
                total: Span::ZERO,
            })
        });
        waits.count += 1;
        waits.total += wait.rest_sent.since(wait.start_sent);
    }

    fn longest_run(&self) -> Option<AckWaits> {
        let runs = self.earlier_ack_waits.iter().chain(&self.ack_waits);
        runs.map(|waits| **waits).max_by_key(|waits| waits.count)
    }

    /// Reports the longest run of ack waits.
    pub fn report(&self, side: Side, judge: &mut Judge) {
        if let Some(waits) = self.longest_run() {
            observe(judge, PathObservation::HeldForAcks(side, waits));
        }
    }

    /// Reports a pause inside a frame that is still going on.
    pub fn report_pause(&self, side: Side, now: Stamp, flight: &Flight, judge: &mut Judge) {
        if self.frame.is_some()
            && let Some(pause) = pause(flight, now, Ended::No)
        {
            observe(judge, PathObservation::Paused(side, pause));
        }
    }
}

/// Returns the time for which the side has been free to send more, if that is long.
fn pause(flight: &Flight, until: Stamp, ended: Ended) -> Option<SendPause> {
    let since = flight.go_ahead?;
    (until.since(since) >= SEND_STALL).then(|| SendPause {
        last_data: flight.last_data,
        period: Period {
            since,
            until,
            ended,
        },
        host_heard: Some(flight.last_ack_sent).filter(|ack| ack.since(since) >= SEND_STALL),
    })
}
