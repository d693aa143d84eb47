//! The percentiles of a quantity, in bounded memory.

use hdrhistogram::Histogram;

use crate::model::Stamp;

/// This many digits make the percentiles right to 0.1%.
const SIGNIFICANT_DIGITS: u8 = 3;
/// This many digits make the percentiles right to 1%, in an eighth of the memory.
const COARSE_DIGITS: u8 = 2;
/// The histogram can grow to hold any value up to this.
const LARGEST_VALUE: u64 = u64::MAX / 4;

/// How a quantity is distributed. The percentiles are right to 0.1%, and the rest is exact.
pub struct Distribution {
    histogram: Histogram<u64>,
    /// The sum of all values.
    pub total: u64,
    max: u64,
    /// The number of the first packet that had the maximum.
    pub max_packet: Option<u64>,
}

impl Default for Distribution {
    fn default() -> Self {
        Distribution::with_digits(SIGNIFICANT_DIGITS)
    }
}

impl Distribution {
    /// Makes a distribution whose percentiles are right to 1%, for a view that needs many.
    pub(super) fn coarse() -> Self {
        Distribution::with_digits(COARSE_DIGITS)
    }

    fn with_digits(digits: u8) -> Self {
        Distribution {
            histogram: Histogram::new(digits).expect("a histogram can have up to five digits"),
            total: 0,
            max: 0,
            max_packet: None,
        }
    }

    pub fn add(&mut self, value: u64, stamp: Option<Stamp>) {
        if value > self.max || self.histogram.is_empty() {
            self.max = value;
            self.max_packet = stamp.map(|stamp| stamp.packet);
        }
        self.total = self.total.saturating_add(value);
        self.histogram.record(value.min(LARGEST_VALUE)).ok();
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// Returns the least value that more than `percent` of all values are at or below.
    /// The 100th percentile is the maximum.
    pub fn percentile(&self, percent: u8) -> u64 {
        let rank = self.count() * u64::from(percent) / 100 + 1;
        if rank >= self.count() {
            return self.max;
        }

        // Aiming between two ranks keeps a rounding error from choosing the wrong one.
        let quantile = (rank as f64 - 0.5) / self.count() as f64;
        let top_of_bucket = self.histogram.value_at_quantile(quantile);
        if top_of_bucket >= self.max {
            // This makes the result exact where all values are alike, as body sizes often are.
            self.max
        } else {
            self.histogram.median_equivalent(top_of_bucket)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_rank_and_the_maximum_is_exact() {
        let mut distribution = Distribution::default();
        for value in (1..200).chain([u64::MAX]) {
            distribution.add(value, None);
        }
        assert_eq!(
            [50, 99, 100].map(|percent| distribution.percentile(percent)),
            [101, 199, u64::MAX]
        );
        assert_eq!(distribution.count(), 200);
    }
}
