//! Java's dates and times, in ISO 8601.

use jiff::civil::{Date, Time};
use jiff::{SignedDuration, Timestamp};

use crate::util::cursor::Cursor;

pub fn date(millis: i64) -> Option<String> {
    Some(Timestamp::from_millisecond(millis).ok()?.to_string())
}

/// A `java.sql.Timestamp` keeps the whole fraction of its second apart.
pub fn timestamp(millis: i64, nanos: i32) -> Option<String> {
    instant(millis.div_euclid(1000), nanos)
}

fn instant(seconds: i64, nanos: i32) -> Option<String> {
    Some(
        Timestamp::from_second(seconds)
            .ok()?
            .checked_add(SignedDuration::new(0, nanos))
            .ok()?
            .to_string(),
    )
}

/// Every class of `java.time` is written as a `Ser`, whose first byte says which it is.
pub fn external(mut data: Cursor<'_>) -> Option<String> {
    let data = &mut data;
    Some(match data.u8().ok()? {
        1 => {
            let (seconds, nanos) = (data.i64().ok()?, data.i32().ok()?);
            SignedDuration::from_secs(seconds)
                .checked_add(SignedDuration::new(0, nanos))?
                .to_string()
        }
        2 => instant(data.i64().ok()?, data.i32().ok()?)?,
        3 => local_date(data)?.to_string(),
        4 => local_time(data)?.to_string(),
        5 => date_time(data)?,
        6 => {
            let time = date_time(data)? + &offset(data)?;
            if data.u8().ok()? == 7 {
                format!("{time}[{}]", region(data)?)
            } else {
                time
            }
        }
        7 => region(data)?.into(),
        8 => offset(data)?,
        9 => local_time(data)?.to_string() + &offset(data)?,
        10 => date_time(data)? + &offset(data)?,
        11 => data.i32().ok()?.to_string(),
        12 => format!("{:04}-{:02}", data.i32().ok()?, data.u8().ok()?),
        13 => format!("--{:02}-{:02}", data.u8().ok()?, data.u8().ok()?),
        14 => format!(
            "P{}Y{}M{}D",
            data.i32().ok()?,
            data.i32().ok()?,
            data.i32().ok()?
        ),
        _ => return None,
    })
}

fn local_date(data: &mut Cursor<'_>) -> Option<Date> {
    Date::new(
        data.i32().ok()?.try_into().ok()?,
        data.i8().ok()?,
        data.i8().ok()?,
    )
    .ok()
}

/// The last part that is not zero is written inverted, and ends the time.
fn local_time(data: &mut Cursor<'_>) -> Option<Time> {
    let mut parts = [0; 3];
    for index in 0..parts.len() {
        parts[index] = data.i8().ok()?;
        if parts[index] < 0 {
            parts[index] = !parts[index];
            return Time::new(parts[0], parts[1], parts[2], 0).ok();
        }
    }
    Time::new(parts[0], parts[1], parts[2], data.i32().ok()?).ok()
}

fn date_time(data: &mut Cursor<'_>) -> Option<String> {
    Some(local_date(data)?.to_datetime(local_time(data)?).to_string())
}

fn offset(data: &mut Cursor<'_>) -> Option<String> {
    let seconds = match data.i8().ok()? {
        0 => return Some("Z".into()),
        127 => data.i32().ok()?,
        quarters => i32::from(quarters) * 900,
    };
    let (sign, size) = (if seconds < 0 { '-' } else { '+' }, seconds.unsigned_abs());
    let rest = if size % 60 == 0 {
        String::new()
    } else {
        format!(":{:02}", size % 60)
    };
    Some(format!(
        "{sign}{:02}:{:02}{rest}",
        size / 3600,
        size / 60 % 60
    ))
}

fn region<'a>(data: &mut Cursor<'a>) -> Option<&'a str> {
    let size = data.u16().ok()?;
    str::from_utf8(data.take(size.into()).ok()?).ok()
}
