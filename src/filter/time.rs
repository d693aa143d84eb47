//! Times as people type them: as the report or a log prints them, with or without a day and a zone.

use std::cmp::Ordering;
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let (day, clock) = (
        "[0-9]{4}-[0-9]{2}-[0-9]{2}",
        "[0-9]{1,2}(?::[0-9]{2}){0,2}(?:[.,][0-9]{1,9})?",
    );
    Regex::new(&format!("^({day})?(?:[Tt ]?({clock}))? ?([A-Za-z+-].*)?$"))
        .expect("the pattern is valid")
});

/// A moment, or a time of day on any day.
#[derive(Clone, Debug)]
pub struct Moment {
    start: Start,
    /// The month, day, minute, second or fraction that its last digit stands for.
    length: SignedDuration,
}

#[derive(Clone, Debug)]
enum Start {
    At(Timestamp),
    Daily(Time, TimeZone),
}

impl Moment {
    /// `zone` holds where the text names none.
    pub fn parse(text: &str, zone: &TimeZone) -> Option<Moment> {
        if let Ok(first) = Date::strptime("%Y-%m-%d", format!("{text}-01")) {
            let length = SignedDuration::from_hours(24 * i64::from(first.days_in_month()));
            return Some(Moment {
                start: Start::At(zone.to_timestamp(first.into()).ok()?),
                length,
            });
        }
        let parts = FORM.captures(text.trim())?;
        let [day, clock, named_zone] =
            [1, 2, 3].map(|index| parts.get(index).map(|part| part.as_str()));
        let (time, length) = clock.map_or(
            Some((Time::midnight(), SignedDuration::from_hours(24))),
            time_of_day,
        )?;
        let civil = match day {
            Some(day) => Some(day.parse::<Date>().ok()?.to_datetime(time)),
            None => clock.filter(|clock| clock.contains(':')).map(|_| None)?,
        };
        let zone = match named_zone {
            None => zone.clone(),
            Some(name) => zone_named(name).or_else(|| {
                // The report calls the local zone by its abbreviation, such as CET.
                let local = TimeZone::system()
                    .to_timestamp(civil?)
                    .ok()?
                    .to_zoned_datetime(TimeZone::system());
                (local.strftime("%Z").to_string() == name).then(TimeZone::system)
            })?,
        };
        let start = match civil {
            Some(civil) => Start::At(zone.to_timestamp(civil).ok()?),
            None => Start::Daily(time, zone),
        };
        Some(Moment { start, length })
    }

    /// Returns whether a range from this time of day to that one runs through midnight.
    pub fn wraps_to(&self, end: &Moment) -> bool {
        matches!((&self.start, &end.start), (Start::Daily(start, _), Start::Daily(last, _)) if start.duration_since(*last) >= end.length)
    }

    /// Only its very start.
    pub fn instant(self) -> Moment {
        Moment {
            length: SignedDuration::from_nanos(1),
            ..self
        }
    }

    /// Whether that time is before this moment, within it or after it.
    pub fn place_of(&self, time: Timestamp) -> Ordering {
        let after_start = match &self.start {
            Start::At(start) => time.duration_since(*start),
            Start::Daily(start, zone) => zone.to_datetime(time).time().duration_since(*start),
        };
        match after_start {
            _ if after_start.is_negative() => Ordering::Less,
            _ if after_start < self.length => Ordering::Equal,
            _ => Ordering::Greater,
        }
    }
}

/// With the length of its last digit's unit.
fn time_of_day(clock: &str) -> Option<(Time, SignedDuration)> {
    let hour_digits = clock.find(':').unwrap_or(clock.len());
    let time = format!("{}{clock}", if hour_digits == 1 { "0" } else { "" })
        .parse()
        .ok()?;
    let length = match (clock.split_once(['.', ',']), clock.matches(':').count()) {
        (Some((_, fraction)), _) => {
            SignedDuration::from_nanos(10i64.pow(9 - fraction.len() as u32))
        }
        (None, 0) => SignedDuration::from_hours(1),
        (None, 1) => SignedDuration::from_mins(1),
        (None, _) => SignedDuration::from_secs(1),
    };
    Some((time, length))
}

/// `UTC`, an offset such as `+01:00` or `UTC+1`, or a name such as `Europe/Paris`.
fn zone_named(name: &str) -> Option<TimeZone> {
    let offset = ["UTC", "GMT", "Z", "z"]
        .iter()
        .find_map(|utc| name.strip_prefix(utc))
        .unwrap_or(name)
        .trim();
    let offset = match offset.split_at_checked(1) {
        None => return Some(TimeZone::UTC),
        Some((sign @ ("+" | "-"), hours)) if hours.find(':').unwrap_or(hours.len()) == 1 => {
            format!("{sign}0{hours}")
        }
        Some(("+" | "-", _)) => offset.into(),
        Some(_) => return TimeZone::get(name).ok(),
    };
    DateTimeParser::new().parse_time_zone(offset).ok()
}
