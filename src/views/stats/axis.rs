//! The time axis of a series: a fixed number of buckets, which widen as the capture goes on.
//!
//! Events are counted in *buckets*. A series is shown in *steps*, each of one to three buckets.

use crate::model::{Span, Stamp, Time};

/// The most steps that a series has.
pub const MAX_STEPS: usize = 44;
pub const SECOND: Span = Span::seconds(1);

const MAX_BUCKETS: usize = 3 * MAX_STEPS;
/// The factors by which buckets widen, from 1 ms to 5 ms, 10 ms and so on through 1 s, 1 min and
/// 1 h to a day. After that they double. Whole factors let old buckets be merged exactly.
const WIDENING_FACTORS: [i64; 17] = [5, 2, 5, 2, 5, 2, 5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 4];

/// The time axis that all series share.
#[derive(Clone, Copy)]
pub struct Axis {
    pub start: Stamp,
    pub length: Span,
    pub bucket_width: Span,
    max_buckets: usize,
    /// How often the buckets have been widened.
    widenings: usize,
}

/// The bucket into which a moment falls, at the width that buckets had then.
#[derive(Clone, Copy)]
pub struct Bucket {
    pub(super) index: usize,
    pub(super) width: Span,
}

impl Axis {
    pub(super) fn new(start: Stamp) -> Axis {
        Axis::with_buckets(start, MAX_BUCKETS)
    }

    pub fn with_buckets(start: Stamp, max_buckets: usize) -> Axis {
        Axis {
            start,
            length: Span::ZERO,
            bucket_width: Span::millis(1),
            max_buckets,
            widenings: 0,
        }
    }

    /// Makes the axis long enough to hold `time`, and returns that time's bucket.
    /// A time before the start counts as the start.
    pub fn extend_to(&mut self, time: Time) -> Bucket {
        let offset = time.since(self.start.time);
        self.length = self.length.max(offset);
        while offset.0 / self.bucket_width.0 >= self.max_buckets as i64 {
            self.bucket_width.0 *= WIDENING_FACTORS.get(self.widenings).unwrap_or(&2);
            self.widenings += 1;
        }
        Bucket {
            index: (offset.0 / self.bucket_width.0) as usize,
            width: self.bucket_width,
        }
    }

    pub(super) fn end(&self) -> Time {
        self.start.time + self.length
    }

    /// Returns the length of a step: the fewest buckets with which [`MAX_STEPS`] cover the axis.
    pub fn step(&self) -> Span {
        let last_bucket = self.length.0 / self.bucket_width.0;
        let buckets_per_step = last_bucket / MAX_STEPS as i64 + 1;
        Span(self.bucket_width.0 * buckets_per_step)
    }

    /// Returns how many steps each series has.
    pub fn step_count(&self) -> usize {
        (self.length.0 / self.step().0) as usize + 1
    }
}
