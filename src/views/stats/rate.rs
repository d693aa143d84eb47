//! Counts one kind of event over time, and gives its mean and its peak rate.

use super::axis::{Axis, Bucket, SECOND};
use super::buckets::Buckets;
use crate::model::Span;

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
    use crate::model::{Stamp, Time};
    use crate::views::stats::MAX_STEPS;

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
