//! Finds the busiest of any number of things in bounded memory.
//!
//! This is the Space-Saving algorithm with evictions in batches. A newcomer is credited with as much as
//! anything evicted could have had, so it competes with the old hands from its first message on.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;

use crate::limits;

pub struct Top<T> {
    /// By a hash of what they are known by, so that a look-up allocates nothing.
    entries: HashMap<u64, Ranked<T>>,
    hasher: foldhash::quality::RandomState,
    arrivals: u64,
    /// The most messages that anything evicted can have had.
    floor: Option<u64>,
}

pub struct Ranked<T> {
    pub item: T,
    pub messages: u64,
    /// It may have had up to this many more before it was last evicted.
    pub missed: u64,
    arrival: u64,
}

impl<T> Default for Top<T> {
    fn default() -> Self {
        Top {
            entries: HashMap::default(),
            hasher: Default::default(),
            arrivals: 0,
            floor: None,
        }
    }
}

impl<T> Top<T> {
    pub fn count(&mut self, identity: impl Hash, messages: u64, new: impl FnOnce() -> T) -> &mut T {
        let key = self.hasher.hash_one(identity);
        if self.entries.len() >= limits::RANKED && !self.entries.contains_key(&key) {
            self.evict_half();
        }
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.arrivals += 1;
            Ranked {
                item: new(),
                messages: 0,
                missed: self.floor.unwrap_or(0),
                arrival: self.arrivals,
            }
        });
        entry.messages += messages;
        &mut entry.item
    }

    fn evict_half(&mut self) {
        let claim = |entry: &Ranked<T>| (entry.messages + entry.missed, entry.arrival);
        let mut claims: Vec<_> = self.entries.values().map(claim).collect();
        let median = *claims.select_nth_unstable(self.entries.len() / 2).1;
        self.entries.retain(|_, entry| claim(entry) > median);
        self.floor = Some(median.0);
    }

    /// Whether some were evicted, and if so the most messages that one of those can have had.
    pub fn floor(&self) -> Option<u64> {
        self.floor
    }

    /// The busiest first, and equals by `name`.
    pub fn ranking<'a, K: Ord>(&'a self, name: impl Fn(&'a T) -> K) -> Vec<&'a Ranked<T>> {
        let mut ranking: Vec<_> = self.entries.values().collect();
        ranking.sort_unstable_by_key(|&entry| {
            (Reverse(entry.messages), name(&entry.item), entry.arrival)
        });
        ranking
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_busy_key_is_found_among_a_million_and_its_count_is_bracketed() {
        let (mut top, busy) = (Top::default(), u32::MAX);
        top.count(busy, 1, || busy);
        for key in 0..1_000_000 {
            top.count(key, 1, || key);
            if key >= 900_000 && key % 100 == 0 {
                top.count(busy, 1, || busy);
            }
        }
        let ranking = top.ranking(|&key| key);
        assert!(ranking.len() <= limits::RANKED);
        assert_eq!((ranking[0].item, ranking[0].messages), (busy, 1000));
        assert!((1..=2_002_000 / limits::RANKED as u64).contains(&ranking[0].missed));
    }
}
