//! The part of a capture that `--since` and `--until` ask for.

use super::{Time, Totals};

/// A range of time that includes both of its ends. An end that is `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Period {
    /// Returns whether the period shares a moment with something that began at `start`, and is over
    /// at `end` if ever.
    pub fn overlaps(self, start: Time, end: Option<Time>) -> bool {
        let is_in_order = |earlier: Option<Time>, later: Option<Time>| {
            earlier
                .zip(later)
                .is_none_or(|(earlier, later)| earlier <= later)
        };
        is_in_order(self.since, self.until)
            && is_in_order(Some(start), self.until)
            && is_in_order(self.since, end)
    }
}

/// The totals of the period that the views show. The rest of the summary covers the whole capture.
#[derive(Clone, Copy, Debug, Default)]
pub struct RangeSummary {
    pub period: Period,
    /// Only the selected messages are counted.
    pub totals: Totals,
    /// How many errors and warnings are not shown because they lie outside the period.
    pub trouble_outside: u64,
}
