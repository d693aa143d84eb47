//! Counts over time, in a fixed number of buckets that widen as the capture goes on.

use crate::model::{Span, Stamp, Time};

/// The most steps that a series is given in.
pub const STEPS: usize = 44;
pub const SECOND: Span = Span::seconds(1);
const BUCKETS: usize = 3 * STEPS;
/// Each bucket width is a whole number of the one before: 1 ms, 5 ms, ... 1 s, ... 1 min, ... 1 h, ... 1 day.
const WIDENINGS: [i64; 17] = [5, 2, 5, 2, 5, 2, 5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 4];

/// The time that all series share.
#[derive(Clone, Copy)]
pub struct Axis {
    pub start: Stamp,
    pub length: Span,
    bucket: Span,
    widenings: usize,
}

/// A moment's place on an [`Axis`].
#[derive(Clone, Copy)]
pub struct Slot {
    index: usize,
    bucket: Span,
}

impl Axis {
    pub fn new(start: Stamp) -> Axis {
        Axis {
            start,
            length: Span::ZERO,
            bucket: Span::millis(1),
            widenings: 0,
        }
    }

    /// A time before the start counts as the start.
    pub fn reach(&mut self, time: Time) -> Slot {
        let age = time.since(self.start.time);
        self.length = self.length.max(age);
        while age.0 / self.bucket.0 >= BUCKETS as i64 {
            self.bucket.0 *= WIDENINGS.get(self.widenings).unwrap_or(&2);
            self.widenings += 1;
        }
        Slot {
            index: (age.0 / self.bucket.0) as usize,
            bucket: self.bucket,
        }
    }

    pub fn step(&self) -> Span {
        Span(self.bucket.0 * (self.length.0 / self.bucket.0 / STEPS as i64 + 1))
    }

    /// Returns `None` where all happened at once.
    pub fn per_second(&self, count: u64) -> Option<f64> {
        (self.length > Span::ZERO).then(|| count as f64 / self.length.as_seconds())
    }
}

/// It widens only when it is next counted in, so an idle one costs no time.
#[derive(Default)]
pub struct Rate {
    buckets: Vec<u64>,
    bucket: Span,
}

impl Rate {
    pub fn count(&mut self, slot: Slot) {
        if self.bucket != slot.bucket {
            *self = Rate {
                buckets: self.in_steps_of(slot.bucket),
                bucket: slot.bucket,
            };
        }
        if self.buckets.len() <= slot.index {
            self.buckets.resize(slot.index + 1, 0);
        }
        self.buckets[slot.index] += 1;
    }

    fn in_steps_of(&self, step: Span) -> Vec<u64> {
        let merged = step.0.checked_div(self.bucket.0).unwrap_or(1);
        self.buckets
            .chunks(merged as usize)
            .map(|buckets| buckets.iter().sum())
            .collect()
    }

    /// The count in each of the axis's steps. Returns `None` if nothing that was counted had a time.
    pub fn series(&self, axis: Option<Axis>) -> Option<Series> {
        let axis = axis.filter(|_| !self.buckets.is_empty())?;
        let mut counts = self.in_steps_of(axis.step());
        counts.resize((axis.length.0 / axis.step().0) as usize + 1, 0);
        Some(Series {
            axis,
            counts,
            busiest_second: self.busiest_second(),
        })
    }

    /// The most in any second. It is known only while a bucket is shorter than that.
    fn busiest_second(&self) -> Option<u64> {
        let width = SECOND
            .0
            .checked_div(self.bucket.0)
            .filter(|&width| width > 0)? as usize;
        self.buckets
            .windows(width.min(self.buckets.len()))
            .map(|second| second.iter().sum())
            .max()
    }
}

pub struct Series {
    pub axis: Axis,
    pub counts: Vec<u64>,
    busiest_second: Option<u64>,
}

impl Series {
    pub fn per_second(&self) -> Option<f64> {
        self.axis.per_second(self.counts.iter().sum())
    }

    /// In the busiest second, or the busiest step if that is longer. The last step can be short, so the mean is a floor to that.
    pub fn peak_per_second(&self) -> Option<f64> {
        if self.axis.step() < SECOND {
            return self.busiest_second.map(|count| count as f64);
        }
        let peak = *self.counts.iter().max()? as f64 / self.axis.step().as_seconds();
        Some(peak.max(self.per_second()?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn widening_keeps_each_count_in_its_step(times in prop::collection::vec((0..i64::MAX, 0..50u32), 1..40)) {
            let times: Vec<_> = times.into_iter().map(|(time, shift)| time >> shift).collect();
            let (mut axis, mut rate) = (Axis::new(Stamp::default()), Rate::default());
            times.iter().for_each(|&time| rate.count(axis.reach(Time(time))));
            let counts = rate.series(Some(axis)).unwrap().counts;
            let mut expected = vec![0; counts.len()];
            times.iter().for_each(|time| expected[(time / axis.step().0) as usize] += 1);
            prop_assert!(counts.len() <= STEPS);
            prop_assert_eq!(counts, expected);
        }
    }
}
