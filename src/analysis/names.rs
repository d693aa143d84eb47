//! How the analysis keeps and compares names from the wire.

use std::hash::{BuildHasher, Hash};

use crate::limits;
use crate::model::lossy;

/// Cuts a name to the length that is worth keeping.
pub fn truncated(name: &[u8]) -> &[u8] {
    &name[..name.len().min(limits::NAME)]
}

/// Returns a name as text for a sentence, cut to the length that is worth keeping.
pub fn text(name: &[u8]) -> String {
    lossy(truncated(name))
}

/// Returns a hash that is the same in every run, so that a collision cannot make two runs differ.
pub fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
