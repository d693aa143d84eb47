//! Counts events over time, in a fixed number of buckets that widen as the capture goes on.
//!
//! Events are counted in *buckets*. A series is given in *steps*, each of one to three buckets.

use super::Buckets;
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

/// The counts of one kind of event.
#[derive(Default)]
pub struct Rate {
    buckets: Buckets<u64>,
}

impl Rate {
    pub fn count(&mut self, bucket: Bucket) {
        self.buckets.add(bucket, 1);
    }

    /// Returns the count in each of the axis's steps, or `None` if nothing has been counted.
    pub fn series(&self, axis: Option<Axis>) -> Option<Series> {
        let axis = axis?;
        if self.buckets.is_empty() {
            return None;
        }
        let mut counts = self.buckets.merged_to(axis.step());
        counts.resize(axis.step_count(), 0);
        Some(Series {
            axis,
            counts,
            busiest_second: self.busiest_second(),
        })
    }

    /// Returns the most events in any one second, or `None` if a bucket is longer than that.
    fn busiest_second(&self) -> Option<u64> {
        let buckets_per_second = SECOND.0.checked_div(self.buckets.width.0)? as usize;
        if buckets_per_second == 0 {
            return None;
        }
        let counts = &self.buckets.values;
        counts
            .windows(buckets_per_second.min(counts.len()))
            .map(|second| second.iter().sum())
            .max()
    }
}

/// The counts of one kind of event along the whole axis.
pub struct Series {
    pub axis: Axis,
    /// There is one count for each step.
    pub counts: Vec<u64>,
    busiest_second: Option<u64>,
}

impl Series {
    /// Returns the mean rate, or `None` if everything happened at the same moment.
    pub fn per_second(&self) -> Option<f64> {
        let total: u64 = self.counts.iter().sum();
        let length = self.axis.length;
        (length > Span::ZERO).then(|| total as f64 / length.as_seconds())
    }

    /// Returns the rate in the busiest second, or in the busiest step if a step is longer.
    pub fn peak_per_second(&self) -> Option<f64> {
        let step = self.axis.step();
        if step < SECOND {
            return self.busiest_second.map(|count| count as f64);
        }
        let peak = *self.counts.iter().max()? as f64 / step.as_seconds();
        // The last step can be cut short, which could otherwise put the peak below the mean.
        Some(peak.max(self.per_second()?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns times of all magnitudes, in nanoseconds.
    fn any_time() -> impl Strategy<Value = i64> {
        (0..i64::MAX, 0..50u32).prop_map(|(time, shift)| time >> shift)
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn widening_keeps_each_count_in_its_step(times in prop::collection::vec(any_time(), 1..40)) {
            let mut axis = Axis::new(Stamp::default());
            let mut rate = Rate::default();
            for &time in &times {
                rate.count(axis.extend_to(Time(time)));
            }

            let counts = rate.series(Some(axis)).unwrap().counts;
            let mut expected = vec![0; counts.len()];
            for time in times {
                expected[(time / axis.step().0) as usize] += 1;
            }
            prop_assert!(counts.len() <= MAX_STEPS);
            prop_assert_eq!(counts, expected);
        }
    }
}
