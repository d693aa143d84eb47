//! One value for each bucket of an [`Axis`](super::Axis).

use super::Bucket;
use crate::model::Span;

/// What a bucket holds. The default is that of a bucket in which nothing happened.
pub trait Merge: Copy + Default {
    /// Returns the value for this time and a later one together. It is called whenever two values
    /// fall into one bucket, as they do when the buckets widen.
    fn merge(self, later: Self) -> Self;
}

impl Merge for u64 {
    fn merge(self, later: u64) -> u64 {
        self + later
    }
}

/// The values of one series. The buckets catch up with the axis's width only when the next value is
/// added, so idle ones cost no time.
#[derive(Default)]
pub struct Buckets<T> {
    pub(super) values: Vec<T>,
    /// It is zero until the first value.
    pub(super) width: Span,
}

impl<T: Merge> Buckets<T> {
    pub fn add(&mut self, bucket: Bucket, value: T) {
        if self.width != bucket.width {
            self.values = self.merged_to(bucket.width);
            self.width = bucket.width;
        }
        if self.values.len() <= bucket.index {
            self.values.resize(bucket.index + 1, T::default());
        }
        let held = &mut self.values[bucket.index];
        *held = held.merge(value);
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Returns the values in wider buckets. `width` is a multiple of the present width.
    pub fn merged_to(&self, width: Span) -> Vec<T> {
        let factor = width.0.checked_div(self.width.0).unwrap_or(1);
        self.values
            .chunks(factor as usize)
            .map(|values| values.iter().copied().fold(T::default(), T::merge))
            .collect()
    }
}
