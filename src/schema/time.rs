//! How a record spells its time.

use crate::model::{Put, Stamp, Time, Value, Visitor};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Shows the fields that all records of one packet share.
pub fn moment(stamp: Stamp, visitor: &mut (impl Visitor + ?Sized)) {
    if visitor.wants("time") {
        visitor.put("time", &rfc3339(stamp.captured()));
    }
    if visitor.wants("ts") {
        // The number is given as text, because a double would lose the nanoseconds.
        visitor.put("ts", Value::Json(&unix_seconds(stamp.captured())));
    }
    visitor.put("packet", stamp.packet);
}

/// Returns a time such as `2026-12-25T16:21:35.123456Z`.
pub fn rfc3339(time: Time) -> String {
    let printer = jiff::fmt::temporal::DateTimePrinter::new().precision(Some(decimals(time)));
    printer.timestamp_to_string(&time.timestamp())
}

/// Returns a time such as `1798215695.123456`.
fn unix_seconds(time: Time) -> String {
    let nanos = time.0.unsigned_abs();
    let mut digits = itoa::Buffer::new();
    let mut text = String::with_capacity("-1798215695.123456789".len());
    if time.0 < 0 {
        text.push('-');
    }
    text.push_str(digits.format(nanos / NANOS_PER_SECOND));
    text.push('.');
    // The added second keeps the fraction's leading zeros.
    let fraction = digits.format(NANOS_PER_SECOND + nanos % NANOS_PER_SECOND);
    text.push_str(&fraction[1..=decimals(time).into()]);
    text
}

/// Returns how many decimals a time is shown with: 6, or 9 if it is not whole microseconds.
fn decimals(time: Time) -> u8 {
    if time.0 % 1000 == 0 { 6 } else { 9 }
}
