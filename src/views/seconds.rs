//! Counts what happens in each second of a running capture.

use std::mem;

use super::stats::Distribution;
use super::tally::Counts;
use crate::model::{Outcome, Record, Span, Time};

const SECOND: Span = Span::seconds(1);
/// If the clock jumps forward by more than this, only the last seconds of the jump are reported.
/// If it jumps back by as much, the counting starts again from there.
const LONGEST_JUMP: Span = Span::seconds(5);

/// What happened in one second, by the capture's clock.
#[derive(Default)]
pub struct Second {
    pub start: Time,
    pub counts: Counts,
    pub commands: u64,
    /// How long the deliveries that were acknowledged had waited for that, in nanoseconds.
    ack_waits: Distribution,
}

impl Second {
    /// Returns the 99th percentile of the waits for an ack, if there was any ack.
    pub fn slow_ack(&self) -> Option<Span> {
        (self.ack_waits.count() > 0).then(|| Span(self.ack_waits.percentile(99) as i64))
    }
}

#[derive(Default)]
pub struct Seconds {
    /// It is `None` until the time is known.
    current: Option<Second>,
}

impl Seconds {
    /// Returns the time of a command or a message. Other records can be about the past, so their
    /// times do not say what time it is now.
    pub fn time_of(record: &Record<'_>) -> Option<Time> {
        match record {
            Record::Command(origin, ..) | Record::Message(Some(origin), ..) => {
                Some(origin.stamp.captured())
            }
            _ => None,
        }
    }

    /// Counts a record in the current second, even if it comes a little late for its own.
    pub fn add(&mut self, record: &Record<'_>) {
        let Some(second) = &mut self.current else {
            return;
        };
        second.counts.add(record);
        match record {
            Record::Command(..) => second.commands += 1,
            Record::Settlement(origin, settlement) if settlement.outcome == Outcome::Ack => {
                let wait = origin.stamp.since(settlement.sent);
                second.ack_waits.add(wait.0.unsigned_abs(), None);
            }
            _ => {}
        }
    }

    /// Returns the current second if it is over by `now`. Call it until it returns `None`.
    pub fn pop_ended(&mut self, now: Time) -> Option<Second> {
        let whole_second = Time(now.0 - now.0 % SECOND.0);
        let starting_at = |start| Second {
            start,
            ..Second::default()
        };
        let current = self
            .current
            .get_or_insert_with(|| starting_at(whole_second));
        let next = match now.minus(current.start) {
            elapsed if elapsed < -LONGEST_JUMP => whole_second,
            elapsed if elapsed < SECOND => return None,
            _ => (current.start + SECOND).max(whole_second - LONGEST_JUMP),
        };
        Some(mem::replace(current, starting_at(next)))
    }

    /// Returns the current second, which the end of the capture cuts short.
    pub fn pop_last(&mut self) -> Option<Second> {
        self.current.take()
    }
}
