//! Writes Java's dates and times in ISO 8601. Each function returns `None` if its input is cut
//! short or out of range.

use jiff::civil::{Date, Time};
use jiff::{SignedDuration, Timestamp};

use crate::util::cursor::Cursor;

// The type bytes of `java.time.Ser`.
const DURATION: u8 = 1;
const INSTANT: u8 = 2;
const LOCAL_DATE: u8 = 3;
const LOCAL_TIME: u8 = 4;
const LOCAL_DATE_TIME: u8 = 5;
const ZONED_DATE_TIME: u8 = 6;
const ZONE_REGION: u8 = 7;
const ZONE_OFFSET: u8 = 8;
const OFFSET_TIME: u8 = 9;
const OFFSET_DATE_TIME: u8 = 10;
const YEAR: u8 = 11;
const YEAR_MONTH: u8 = 12;
const MONTH_DAY: u8 = 13;
const PERIOD: u8 = 14;

/// A zone offset is one byte that counts quarters of an hour. This value of the byte says that an
/// `int` follows, which counts seconds.
const OFFSET_IN_SECONDS: i8 = 127;
const QUARTER_HOUR_SECONDS: i32 = 15 * 60;

/// Formats a `java.util.Date`, which counts milliseconds since 1970.
pub fn date(millis: i64) -> Option<String> {
    Some(Timestamp::from_millisecond(millis).ok()?.to_string())
}

/// Formats a `java.sql.Timestamp`. Its `nanos` are the whole fraction of the second, so only the
/// whole seconds of `millis` count.
pub fn timestamp(millis: i64, nanos: i32) -> Option<String> {
    instant(millis.div_euclid(1000), nanos)
}

fn instant(seconds: i64, nanos: i32) -> Option<String> {
    let whole_seconds = Timestamp::from_second(seconds).ok()?;
    let instant = whole_seconds.checked_add(SignedDuration::new(0, nanos));
    Some(instant.ok()?.to_string())
}

/// Formats an object of `java.time`. Each is written as a `java.time.Ser`, whose `data` starts with
/// a byte that says which class it stands for.
pub fn java_time(mut data: Cursor<'_>) -> Option<String> {
    let data = &mut data;
    Some(match data.u8().ok()? {
        DURATION => {
            let seconds = SignedDuration::from_secs(data.i64().ok()?);
            let fraction = SignedDuration::new(0, data.i32().ok()?);
            seconds.checked_add(fraction)?.to_string()
        }
        INSTANT => instant(data.i64().ok()?, data.i32().ok()?)?,
        LOCAL_DATE => local_date(data)?.to_string(),
        LOCAL_TIME => local_time(data)?.to_string(),
        LOCAL_DATE_TIME => local_date_time(data)?,
        ZONED_DATE_TIME => {
            let time = local_date_time(data)? + &zone_offset(data)?;
            if data.u8().ok()? == ZONE_REGION {
                format!("{time}[{}]", zone_region(data)?)
            } else {
                time
            }
        }
        ZONE_REGION => zone_region(data)?.into(),
        ZONE_OFFSET => zone_offset(data)?,
        OFFSET_TIME => local_time(data)?.to_string() + &zone_offset(data)?,
        OFFSET_DATE_TIME => local_date_time(data)? + &zone_offset(data)?,
        YEAR => data.i32().ok()?.to_string(),
        YEAR_MONTH => format!("{:04}-{:02}", data.i32().ok()?, data.u8().ok()?),
        MONTH_DAY => format!("--{:02}-{:02}", data.u8().ok()?, data.u8().ok()?),
        PERIOD => {
            let years = data.i32().ok()?;
            let months = data.i32().ok()?;
            let days = data.i32().ok()?;
            format!("P{years}Y{months}M{days}D")
        }
        _ => return None,
    })
}

fn local_date(data: &mut Cursor<'_>) -> Option<Date> {
    let year = data.i32().ok()?.try_into().ok()?;
    let month = data.i8().ok()?;
    let day = data.i8().ok()?;
    Date::new(year, month, day).ok()
}

/// Reads the hour, the minute, the second and the nanosecond. Java leaves out the parts at the end
/// that are zero, and marks the last one that it then writes by inverting its bits.
fn local_time(data: &mut Cursor<'_>) -> Option<Time> {
    let hour = data.i8().ok()?;
    if hour < 0 {
        return Time::new(!hour, 0, 0, 0).ok();
    }
    let minute = data.i8().ok()?;
    if minute < 0 {
        return Time::new(hour, !minute, 0, 0).ok();
    }
    let second = data.i8().ok()?;
    if second < 0 {
        return Time::new(hour, minute, !second, 0).ok();
    }
    Time::new(hour, minute, second, data.i32().ok()?).ok()
}

fn local_date_time(data: &mut Cursor<'_>) -> Option<String> {
    Some(local_date(data)?.to_datetime(local_time(data)?).to_string())
}

/// Reads an offset from UTC, and formats it as `Z`, `+01:00` or `+00:19:32`.
fn zone_offset(data: &mut Cursor<'_>) -> Option<String> {
    let offset = match data.i8().ok()? {
        0 => return Some("Z".into()),
        OFFSET_IN_SECONDS => data.i32().ok()?,
        quarters => i32::from(quarters) * QUARTER_HOUR_SECONDS,
    };
    let sign = if offset < 0 { '-' } else { '+' };
    let hours = offset.unsigned_abs() / 3600;
    let minutes = offset.unsigned_abs() / 60 % 60;
    let seconds = offset.unsigned_abs() % 60;
    Some(if seconds == 0 {
        format!("{sign}{hours:02}:{minutes:02}")
    } else {
        format!("{sign}{hours:02}:{minutes:02}:{seconds:02}")
    })
}

/// Reads the name of a time zone, such as `Europe/Paris`.
fn zone_region<'a>(data: &mut Cursor<'a>) -> Option<&'a str> {
    let size = data.u16().ok()?;
    str::from_utf8(data.take(size.into()).ok()?).ok()
}
