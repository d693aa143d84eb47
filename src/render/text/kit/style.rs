//! How the user wants things shown.

use std::sync::{Arc, OnceLock};

use clap::ValueEnum;
use jiff::tz::TimeZone;

use super::Text;
use crate::model::{Bodies, Stamp, Time};
use crate::views::Extent;

#[derive(Clone)]
pub struct Style {
    /// In columns.
    pub width: usize,
    /// In rows, if the output scrolls by on a terminal.
    pub height: Option<usize>,
    pub colour: bool,
    pub ascii: bool,
    pub extent: Extent,
    pub bodies: Bodies,
    pub clock: Clock,
    pub input: Arc<Input>,
}

#[derive(Default)]
pub struct Input {
    pub name: String,
    /// The words with which a shell would run us on it again, if it can be read again.
    pub invocation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Times {
    /// Seconds since the first packet
    Relative,
    Utc,
    Local,
}

impl Times {
    /// The zone in which times of day are shown, and typed.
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

    /// When the capture began, which is no later than the first time to be shown.
    fn start_at(&self, time: Time) -> Time {
        *self.start.get_or_init(|| time)
    }

    /// A time of day, with that many decimals.
    pub fn moment(&self, stamp: Stamp, decimals: usize) -> Text {
        match self.times {
            Some(Times::Relative) => self.elapsed(stamp, decimals),
            _ => {
                let civil = self.zone.to_datetime(stamp.captured().timestamp()).time();
                Text::build(|text| text.show(format_args!("{civil:.decimals$}")))
            }
        }
    }

    /// Seconds into the capture, with that many decimals.
    pub fn elapsed(&self, stamp @ Stamp { time, .. }: Stamp, decimals: usize) -> Text {
        match self.times {
            Some(Times::Utc | Times::Local) => self.moment(stamp, decimals),
            _ => {
                let (seconds, width) = (time.since(self.start_at(time)).as_seconds(), decimals + 5);
                Text::build(|text| text.show(format_args!("{seconds:width$.decimals$}")))
            }
        }
    }

    /// With the day and the zone, and milliseconds if there are any.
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

/// Writes a [`Clock::moment`] to the microsecond, and works out the costly part only once a second.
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
