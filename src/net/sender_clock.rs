//! A sender's own clock, as TCP's timestamp option shows it. It is a check on the capture's clock.

use super::segment::Header;
use crate::model::{Span, Time};

/// Each system has its own rate of ticks. It counts as known once the readings span this much time
/// and this many ticks.
const CALIBRATION_TIME: Span = Span::millis(500);
const CALIBRATION_TICKS: u32 = 20;

/// The first and the latest reading of one sender's clock, which together give its rate.
#[derive(Clone, Copy, Default)]
pub struct SenderClock {
    readings: Option<Readings>,
    /// How far the capture's clock was ahead of steady time at the latest reading. *Steady* time is
    /// the capture's time with the jumps of its clock taken out.
    skew: Span,
}

#[derive(Clone, Copy)]
struct Readings {
    first: Reading,
    latest: Reading,
}

/// A value of the sender's clock, and the capture's steady time at that moment.
#[derive(Clone, Copy)]
struct Reading {
    ticks: u32,
    time: Time,
}

impl SenderClock {
    /// Records the header's timestamp, if it has one.
    pub fn read(&mut self, header: &Header) {
        if let Some(ticks) = header.ts_val {
            let reading = Reading {
                ticks,
                time: header.stamp.time,
            };
            let readings = self.readings.get_or_insert(Readings {
                first: reading,
                latest: reading,
            });
            readings.latest = reading;
            self.skew = header.stamp.skew;
        }
    }

    /// Returns how much less time has passed by this clock than by the capture's, from the latest
    /// reading to this header. The header must still have its time as captured, not steady time.
    /// Returns `None` if it has no timestamp, or the clock's rate is not known yet.
    pub fn lag(&self, header: &Header) -> Option<Span> {
        let Readings { first, latest } = self.readings?;
        let known_ticks = latest.ticks.wrapping_sub(first.ticks);
        let known_time = latest.time.since(first.time);
        if known_time < CALIBRATION_TIME || known_ticks < CALIBRATION_TICKS {
            return None;
        }

        let further_ticks = header.ts_val?.wrapping_sub(latest.ticks);
        let by_sender = known_time.times(f64::from(further_ticks) / f64::from(known_ticks));
        let by_capture = header.stamp.time.since(latest.time + self.skew);
        Some(by_capture - by_sender)
    }
}
