//! A sender's own clock, as TCP's timestamp option shows it. It is a check on the capture's.

use super::segment::Header;
use crate::model::{Span, Time};

/// Each system has its own rate of ticks, which is known after this long.
const CALIBRATION: Span = Span::millis(500);
const CALIBRATION_TICKS: u32 = 20;

#[derive(Clone, Copy, Default)]
pub struct SenderClock {
    /// The first and the latest, each with the capture's steady time.
    readings: Option<[(u32, Time); 2]>,
    /// The skew of the capture's clock at the latest.
    skew: Span,
}

impl SenderClock {
    pub fn read(&mut self, header: &Header) {
        if let Some(ticks) = header.clock {
            let reading = (ticks, header.stamp.time);
            self.readings.get_or_insert([reading; 2])[1] = reading;
            self.skew = header.stamp.skew;
        }
    }

    /// How much less time has passed by this clock than by the capture's, from the latest reading to this
    /// header, whose time is as it was captured.
    pub fn lag(&self, header: &Header) -> Option<Span> {
        let [(first_ticks, first), (latest_ticks, latest)] = self.readings?;
        let (ticks, span) = (latest_ticks.wrapping_sub(first_ticks), latest.since(first));
        let further_ticks = header.clock?.wrapping_sub(latest_ticks);
        let passed = span.times(f64::from(further_ticks) / f64::from(ticks));
        (span >= CALIBRATION && ticks >= CALIBRATION_TICKS)
            .then(|| header.stamp.time.since(latest + self.skew) + -passed)
    }
}
