//! Capture time. It arrives with packets; nothing in the core reads a clock.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Neg, Sub};

use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

/// A length of time in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span(pub i64);

/// A packet's place in the capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The packet's number, from 1, as Wireshark counts.
    pub packet: u64,
    /// Steady time, which leaves out the jumps of the capture's clock. Durations are measured in
    /// it.
    pub time: Time,
    /// The sum of the clock's jumps so far. Added to `time`, it gives the time in the capture.
    pub skew: Span,
}

impl Time {
    /// Returns the time since `earlier`. It is never negative, although a capture's clock can step
    /// back.
    pub fn since(self, earlier: Time) -> Span {
        self.minus(earlier).max(Span::ZERO)
    }

    /// Returns the difference, which is negative if `other` is the later.
    pub fn minus(self, other: Time) -> Span {
        let difference = self.0.checked_sub(other.0);
        Span(difference.unwrap_or_else(|| nearest_limit(self.0)))
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }
}

impl Stamp {
    pub fn new(packet: u64, time: Time) -> Stamp {
        Stamp {
            packet,
            time,
            skew: Span::ZERO,
        }
    }

    /// Returns the time that the capture gives the packet, which is the one to show.
    pub fn captured(self) -> Time {
        self.time + self.skew
    }

    pub fn since(self, earlier: Stamp) -> Span {
        self.time.since(earlier.time)
    }
}

/// Stamps are ordered by packet, and then by time.
impl Ord for Stamp {
    fn cmp(&self, other: &Stamp) -> Ordering {
        (self.packet, self.time).cmp(&(other.packet, other.time))
    }
}

impl PartialOrd for Stamp {
    fn partial_cmp(&self, other: &Stamp) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    /// Compares without making an `Ordering`, which is quicker. `max` calls this for every packet.
    fn lt(&self, other: &Stamp) -> bool {
        (self.packet, self.time) < (other.packet, other.time)
    }
}

impl Span {
    pub const ZERO: Span = Span(0);

    pub const fn millis(millis: i64) -> Span {
        Span(millis.saturating_mul(1_000_000))
    }

    pub const fn seconds(seconds: i64) -> Span {
        Span(seconds.saturating_mul(1_000_000_000))
    }

    pub fn as_millis(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub fn abs(self) -> Span {
        Span(self.0.saturating_abs())
    }

    pub fn times(self, factor: f64) -> Span {
        Span((self.0 as f64 * factor) as i64)
    }
}

impl Add<Span> for Time {
    type Output = Time;

    fn add(self, span: Span) -> Time {
        let sum = self.0.checked_add(span.0);
        Time(sum.unwrap_or_else(|| nearest_limit(self.0)))
    }
}

impl Sub<Span> for Time {
    type Output = Time;

    fn sub(self, span: Span) -> Time {
        let difference = self.0.checked_sub(span.0);
        Time(difference.unwrap_or_else(|| nearest_limit(self.0)))
    }
}

/// Returns what a sum or a difference saturates to if it overflows, given its first operand. Times
/// hardly ever overflow, so calling this only then costs less than `saturating_add`.
#[cold]
#[inline(never)]
fn nearest_limit(first_operand: i64) -> i64 {
    if first_operand < 0 {
        i64::MIN
    } else {
        i64::MAX
    }
}

impl Add for Span {
    type Output = Span;

    fn add(self, other: Span) -> Span {
        Span(self.0.saturating_add(other.0))
    }
}

impl Sub for Span {
    type Output = Span;

    fn sub(self, other: Span) -> Span {
        Span(self.0.saturating_sub(other.0))
    }
}

impl Neg for Span {
    type Output = Span;

    fn neg(self) -> Span {
        Span(self.0.saturating_neg())
    }
}

impl AddAssign for Span {
    fn add_assign(&mut self, other: Span) {
        self.0 = self.0.saturating_add(other.0);
    }
}

/// Writes about three digits, in the unit that a person would use.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let millis = self.as_millis();
        let seconds = self.as_seconds();
        f.pad(&match seconds {
            _ if self.0 % 1_000_000_000 == 0 && seconds < 1000.0 => format!("{seconds} s"),
            ..0.000_1 => format!("{millis:.3} ms"),
            ..0.1 => format!("{millis:.1} ms"),
            ..1.0 => format!("{millis:.0} ms"),
            ..10.0 => format!("{seconds:.2} s"),
            ..100.0 => format!("{seconds:.1} s"),
            ..1000.0 => format!("{seconds:.0} s"),
            ..7200.0 => format!("{:.1} min", seconds / 60.0),
            ..3_600_000.0 => format!("{:.1} h", seconds / 3600.0),
            ..63_000_000.0 => format!("{:.0} days", seconds / 86_400.0),
            _ => format!("{:.1} years", seconds / (365.25 * 86_400.0)),
        })
    }
}
