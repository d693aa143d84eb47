//! How the user wants things shown.

use std::sync::{Arc, OnceLock};

use clap::ValueEnum;
use jiff::tz::TimeZone;

use super::Text;
use crate::model::{Bodies, Stamp, Time};
use crate::render::text::Rerun;
use crate::views::Extent;

#[derive(Clone)]
pub struct Style {
    /// The width of the output in columns.
    pub width: usize,
    /// The height of the terminal, if the output scrolls by on one.
    pub height: Option<usize>,
    pub colour: bool,
    pub ascii: bool,
    pub extent: Extent,
    pub bodies: Bodies,
    pub clock: Clock,
    pub input: Arc<Input>,
}

/// What is being read.
#[derive(Default)]
pub struct Input {
    /// Its name in the summary.
    pub name: String,
    /// It is `None` for a pipe that is not saved.
    pub rerun: Option<Rerun>,
    pub is_relay: bool,
}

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
                Text::build(|text| text.show(format_args!("{civil:.decimals$}")))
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
        let format = if time.0 % 1_000_000_000 == 0 {
            "%F %T %Z"
        } else {
            "%F %T%.3f %Z"
        };
        Text::build(|text| {
            text.show(
                time.timestamp()
                    .to_zoned_datetime(self.zone.clone())
                    .strftime(format),
            )
        })
    }
}

/// Writes a [`Clock::moment`] to the microsecond, and formats the part before the point only once
/// for each second. Without that, `--show commands` takes 16% longer.
#[derive(Default)]
pub struct Stamper {
    second: Option<Time>,
    whole: Text,
}

impl Stamper {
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
