//! A quantity, as people read it.

use std::fmt::{self, Display};

/// Formats a number as in 15,466. Numbers that name something, such as tags, packets and offsets,
/// do not use it, so that they can be searched for.
#[derive(Clone, Copy)]
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut digits = self.0.to_string();
        for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
            digits.insert(at, ',');
        }
        f.pad(&digits)
    }
}
