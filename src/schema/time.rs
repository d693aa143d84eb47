//! How a record spells its time.

use std::cell::Cell;
use std::io::Write;

use crate::model::{Put, Stamp, Time, Value, Visitor, lossy};

const BILLION: u64 = 1_000_000_000;

/// The fields that all records of one packet share.
pub fn moment<V: Visitor + ?Sized>(stamp: Stamp, v: &mut V) {
    if v.wants("time") {
        let mut text = [0; 32];
        v.put("time", write_time(stamp.captured(), &mut text));
    }
    if v.wants("ts") {
        // A double would lose the nanoseconds.
        let (mut seconds, nanos) = (String::with_capacity(24), stamp.captured().0.unsigned_abs());
        seconds.push_str(if stamp.captured().0 < 0 { "-" } else { "" });
        seconds.push_str(itoa::Buffer::new().format(nanos / BILLION));
        seconds.push('.');
        seconds.push_str(
            &itoa::Buffer::new().format(BILLION + nanos % BILLION)
                [1..=fraction_digits(stamp.captured())],
        );
        v.put("ts", Value::Json(&seconds));
    }
    v.put("packet", stamp.packet);
}

fn fraction_digits(time: Time) -> usize {
    if time.0 % 1000 == 0 { 6 } else { 9 }
}

pub fn rfc3339(time: Time) -> String {
    lossy(write_time(time, &mut [0; 32]))
}

/// Nearly every packet is in the same second as the last, so only its fraction is worked out.
fn write_time(time: Time, text: &mut [u8; 32]) -> &[u8] {
    const WHOLE: usize = "2026-12-25T16:21:35".len();
    thread_local!(static LATEST: Cell<Option<(i64, [u8; 32])>> = const { Cell::new(None) });
    let (second, nanos) = (
        time.0.div_euclid(BILLION as i64),
        time.0.rem_euclid(BILLION as i64),
    );
    match LATEST.get() {
        Some((latest, whole)) if latest == second => *text = whole,
        _ => {
            write!(
                &mut text[..],
                "{}",
                jiff::Timestamp::from_second(second).unwrap_or_default()
            )
            .ok();
            LATEST.set(Some((second, *text)));
        }
    }
    let end = WHOLE + 1 + fraction_digits(time);
    text[WHOLE..][..10].copy_from_slice(
        &itoa::Buffer::new()
            .format(BILLION + nanos as u64)
            .as_bytes()[..10],
    );
    (text[WHOLE], text[end]) = (b'.', b'Z');
    &text[..=end]
}
