//! Times as people type them or as a log prints them, with or without a date and a zone.

use std::cmp::Ordering;
use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use crate::model;

const HOURS_PER_DAY: i64 = 24;
/// How many decimals of a second a nanosecond has.
const NANOSECOND_DECIMALS: u32 = 9;

/// Splits a text into a date, a time of day and a zone. Each of them is optional.
static TIME_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    let date = "(?<date>[0-9]{4}-[0-9]{2}-[0-9]{2})";
    let clock = "(?<clock>[0-9]{1,2}(?::[0-9]{2}){0,2}(?:[.,][0-9]{1,9})?)";
    let zone = "(?<zone>[A-Za-z+-].*)";
    Regex::new(&format!("^{date}?(?:[Tt ]?{clock})? ?{zone}?$")).expect("the pattern is valid")
});

/// The period that a time in a filter stands for. `16:20` is that whole minute, on any day.
#[derive(Clone, Debug)]
pub struct TimePattern {
    start: Start,
    /// The unit of the last digit: a month, a day, an hour, a minute, a second or a part of one.
    length: SignedDuration,
}

#[derive(Clone, Debug)]
enum Start {
    Once(Timestamp),
    /// No date was given, so the period starts at this time on every day.
    Daily(Time, TimeZone),
}

impl TimePattern {
    /// Parses a time. If the text names no zone, it is taken to be in `default_zone`.
    pub fn parse(text: &str, default_zone: &TimeZone) -> Option<TimePattern> {
        // A text such as `2020-01` is a whole month.
        if let Ok(first_day) = Date::strptime("%Y-%m-%d", format!("{text}-01")) {
            let days = i64::from(first_day.days_in_month());
            return Some(TimePattern {
                start: Start::Once(default_zone.to_timestamp(first_day.into()).ok()?),
                length: SignedDuration::from_hours(days * HOURS_PER_DAY),
            });
        }

        let parts = TIME_SYNTAX.captures(text.trim())?;
        let part = |name| parts.name(name).map(|part| part.as_str());
        let (time, length) = match part("clock") {
            Some(clock) => (parse_time_of_day(clock)?, unit_of_last_digit(clock)),
            None => (Time::midnight(), SignedDuration::from_hours(HOURS_PER_DAY)),
        };
        let date_time = match part("date") {
            Some(date) => Some(date.parse::<Date>().ok()?.to_datetime(time)),
            None if part("clock").is_some_and(|clock| clock.contains(':')) => None,
            // A bare number is not taken for an hour.
            None => return None,
        };
        let zone = match part("zone") {
            Some(name) => parse_zone(name).or_else(|| system_zone_if_called(name, date_time?))?,
            None => default_zone.clone(),
        };
        let start = match date_time {
            Some(date_time) => Start::Once(zone.to_timestamp(date_time).ok()?),
            None => Start::Daily(time, zone),
        };
        Some(TimePattern { start, length })
    }

    /// Returns whether a range from this time of day to `end` runs through midnight.
    pub fn crosses_midnight_to(&self, end: &TimePattern) -> bool {
        match (&self.start, &end.start) {
            (Start::Daily(own_start, _), Start::Daily(end_start, _)) => {
                own_start.duration_since(*end_start) >= end.length
            }
            _ => false,
        }
    }

    /// Returns when the period starts, or `None` if it has no date.
    pub fn date_and_time(&self) -> Option<model::Time> {
        match self.start {
            Start::Once(start) => Some(capture_time(start)),
            Start::Daily(..) => None,
        }
    }

    /// Returns when the period starts on the day that is this many days after that of `reference`.
    pub fn days_after(&self, reference: model::Time, days: i64) -> model::Time {
        match &self.start {
            Start::Once(start) => capture_time(*start),
            Start::Daily(time, zone) => {
                let today = zone.to_datetime(reference.timestamp()).date();
                let day = today.saturating_add(SignedDuration::from_hours(days * HOURS_PER_DAY));
                zone.to_timestamp(day.to_datetime(*time))
                    .map_or(reference, capture_time)
            }
        }
    }

    /// Returns the time from the period's first nanosecond to its last.
    pub fn span(&self) -> model::Span {
        model::Span(self.length.as_nanos() as i64 - 1)
    }

    /// Shortens the period to the nanosecond with which it starts.
    pub fn first_instant(self) -> TimePattern {
        TimePattern {
            length: SignedDuration::from_nanos(1),
            ..self
        }
    }

    /// Returns whether `time` is before this period, within it (`Equal`) or after it.
    pub fn order_of(&self, time: Timestamp) -> Ordering {
        let since_start = match &self.start {
            Start::Once(start) => time.duration_since(*start),
            Start::Daily(start, zone) => zone.to_datetime(time).time().duration_since(*start),
        };
        if since_start.is_negative() {
            Ordering::Less
        } else if since_start < self.length {
            Ordering::Equal
        } else {
            Ordering::Greater
        }
    }
}

/// Converts to the type of a packet's time. A time outside that type's range becomes its nearest
/// end.
fn capture_time(time: Timestamp) -> model::Time {
    model::Time(time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

fn parse_time_of_day(clock: &str) -> Option<Time> {
    with_two_digit_hour(clock).parse().ok()
}

/// Turns `4:30` into `04:30`, because jiff requires two digits.
fn with_two_digit_hour(clock: &str) -> String {
    let hour_digits = clock.find(':').unwrap_or(clock.len());
    if hour_digits == 1 {
        format!("0{clock}")
    } else {
        clock.into()
    }
}

fn unit_of_last_digit(clock: &str) -> SignedDuration {
    if let Some((_, decimals)) = clock.split_once(['.', ',']) {
        let missing_decimals = NANOSECOND_DECIMALS - decimals.len() as u32;
        return SignedDuration::from_nanos(10i64.pow(missing_decimals));
    }
    match clock.matches(':').count() {
        0 => SignedDuration::from_hours(1),
        1 => SignedDuration::from_mins(1),
        _ => SignedDuration::from_secs(1),
    }
}

/// Parses `UTC`, an offset such as `+01:00` or `UTC+1`, or a name such as `Europe/Paris`.
fn parse_zone(name: &str) -> Option<TimeZone> {
    let offset = ["UTC", "GMT", "Z", "z"]
        .iter()
        .find_map(|utc| name.strip_prefix(utc))
        .unwrap_or(name)
        .trim();
    match offset.split_at_checked(1) {
        None => Some(TimeZone::UTC),
        Some((sign @ ("+" | "-"), clock)) => {
            let offset = format!("{sign}{}", with_two_digit_hour(clock));
            DateTimeParser::new().parse_time_zone(offset).ok()
        }
        Some(_) => TimeZone::get(name).ok(),
    }
}

/// Returns the system's zone if it has this abbreviation, such as CET, at that local time.
///
/// The report prints local times with that abbreviation, and they can be pasted into a filter.
fn system_zone_if_called(abbreviation: &str, date_time: DateTime) -> Option<TimeZone> {
    let zone = TimeZone::system();
    let timestamp = zone.to_timestamp(date_time).ok()?;
    let local = timestamp.to_zoned_datetime(zone.clone());
    (local.strftime("%Z").to_string() == abbreviation).then_some(zone)
}
