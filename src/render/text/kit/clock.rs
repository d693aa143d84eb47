//! Writes the times of packets: as times of day, or as seconds into the capture.

use std::sync::{Arc, OnceLock};

use clap::ValueEnum;
use jiff::civil;
use jiff::tz::TimeZone;

use super::Text;
use crate::model::{Stamp, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Times {
    /// Seconds since the first packet
    Relative,
    Utc,
    Local,
}

impl Times {
    /// Returns the zone in which times of day are shown and typed.
    pub fn zone(choice: Option<Times>) -> TimeZone {
        if choice == Some(Times::Local) {
            TimeZone::system()
        } else {
            TimeZone::UTC
        }
    }
}

/// Writes times. Unless the user chose, timelines are relative and the rest is UTC, as logs are.
#[derive(Clone)]
pub struct Clock {
    times: Option<Times>,
    pub zone: TimeZone,
    start: Arc<OnceLock<Time>>,
}

impl Clock {
    /// `start` is set when the capture begins.
    pub fn new(times: Option<Times>, start: Arc<OnceLock<Time>>) -> Self {
        Clock {
            times,
            zone: Times::zone(times),
            start,
        }
    }

    /// Returns whether the user chose seconds into the capture for all times.
    pub fn is_relative(&self) -> bool {
        self.times == Some(Times::Relative)
    }

    /// Returns when the capture began. If that has not been set, `time` is the first to be shown,
    /// and stands for it.
    fn start_at(&self, time: Time) -> Time {
        *self.start.get_or_init(|| time)
    }

    /// Formats a packet's time as a time of day, unless the user chose relative times.
    pub fn moment(&self, stamp: Stamp, decimals: usize) -> Text {
        match self.times {
            Some(Times::Relative) => self.elapsed(stamp, decimals),
            _ => {
                let civil = self.zone.to_datetime(stamp.captured().timestamp()).time();
                Text::build(|text| time_of_day(text, civil, decimals))
            }
        }
    }

    /// Formats a packet's time as seconds into the capture, unless the user chose times of day.
    pub fn elapsed(&self, stamp: Stamp, decimals: usize) -> Text {
        match self.times {
            Some(Times::Utc | Times::Local) => self.moment(stamp, decimals),
            _ => {
                let seconds = stamp.time.since(self.start_at(stamp.time)).as_seconds();
                let width = decimals + 5;
                Text::build(|text| text.show(format_args!("{seconds:width$.decimals$}")))
            }
        }
    }

    /// Formats a time with its day and zone, and with milliseconds if there are any.
    pub fn date(&self, time: Time) -> Text {
        let zone = self.zone.to_offset_info(time.timestamp());
        let civil = zone.offset().to_datetime(time.timestamp());
        let decimals = if time.0 % 1_000_000_000 == 0 { 0 } else { 3 };
        Text::build(|text| {
            text.number(civil.year()).put("-");
            text.digits(2, civil.month() as u32).put("-");
            text.digits(2, civil.day() as u32).put(" ");
            time_of_day(text, civil.time(), decimals);
            text.put(" ").wire(zone.abbreviation())
        })
    }
}

/// As in `09:30:00.120`. There can be up to nine decimals, and the last is not rounded.
fn time_of_day(text: &mut Text, time: civil::Time, decimals: usize) -> &mut Text {
    text.digits(2, time.hour() as u32).put(":");
    text.digits(2, time.minute() as u32).put(":");
    text.digits(2, time.second() as u32);
    if decimals > 0 {
        let fraction = time.subsec_nanosecond() as u32 / 10u32.pow(9 - decimals as u32);
        text.put(".").digits(decimals, fraction);
    }
    text
}

/// Writes a [`Clock::moment`] to the microsecond, and formats the part before the point only once
/// for each second. Without that, `--show commands` takes 16% longer.
#[derive(Default)]
pub struct TimeFormatter {
    second: Option<Time>,
    whole: Text,
}

impl TimeFormatter {
    pub fn write<'t>(&mut self, text: &'t mut Text, clock: &Clock, stamp: Stamp) -> &'t mut Text {
        let (time, zero) = match clock.times {
            Some(Times::Relative) => (stamp.time, clock.start_at(stamp.time)),
            _ => (stamp.captured(), Time(0)),
        };
        let nanos = time.since(zero).0 % 1_000_000_000;
        let second = Time(time.0 - nanos);
        if self.second.replace(second) != Some(second) {
            self.whole = clock.moment(Stamp::new(stamp.packet, second), 0);
            self.whole.put(".");
        }
        text.append(&self.whole).digits(6, nanos as u32 / 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_written_as_jiff_formats_them() {
        let mut clock = Clock::new(None, Arc::default());
        clock.zone = TimeZone::posix("NST3:30NDT,M3.2.0,M11.1.0").unwrap();
        let summer = 1_783_000_861_009_999_999;
        for time in [0, -1, summer, 1_798_215_288_000_000_000, i64::MIN, i64::MAX].map(Time) {
            let zoned = time.timestamp().to_zoned_datetime(clock.zone.clone());
            let is_whole = time.0 % 1_000_000_000 == 0;
            let format = if is_whole { "%F %T %Z" } else { "%F %T%.3f %Z" };
            assert_eq!(clock.date(time).plain(), zoned.strftime(format).to_string());
            for decimals in 0..=9 {
                let ours = clock.moment(Stamp::new(1, time), decimals).plain();
                assert_eq!(ours, format!("{:.decimals$}", zoned.time()));
            }
        }
    }
}
