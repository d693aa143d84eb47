//! Finds the items with the most messages, out of any number, in bounded memory.
//!
//! This is the Space-Saving algorithm, with evictions in batches. A new item is credited with as
//! many messages as any evicted item can have had, so that it competes with the older items from
//! its first message on.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;

use crate::limits;

/// A table of counts that evicts its least busy items when it is full.
pub struct Busiest<T> {
    /// The key is a hash of the item's identity, so that a look-up allocates nothing.
    entries: HashMap<u64, Ranked<T>>,
    hasher: foldhash::quality::RandomState,
    /// How many entries have been made, including those that were evicted since.
    arrivals: u64,
    evicted_at_most: Option<u64>,
}

/// An item and the number of its messages.
pub struct Ranked<T> {
    pub item: T,
    pub messages: u64,
    /// The item may have been evicted earlier, with up to this many messages that are not counted.
    pub missed: u64,
    /// Entries are numbered in the order in which they were made, which breaks ties.
    arrival: u64,
}

impl<T> Ranked<T> {
    /// Returns whether the item's counts may be too low.
    pub fn is_approximate(&self) -> bool {
        self.missed > 0
    }
}

impl<T> Default for Busiest<T> {
    fn default() -> Self {
        Busiest {
            entries: HashMap::default(),
            hasher: Default::default(),
            arrivals: 0,
            evicted_at_most: None,
        }
    }
}

impl<T> Busiest<T> {
    /// Adds `messages` to the item with this identity, and returns the item.
    /// `make_item` is called if there is none yet.
    pub fn count(
        &mut self,
        identity: impl Hash,
        messages: u64,
        make_item: impl FnOnce() -> T,
    ) -> &mut T {
        let key = self.hasher.hash_one(identity);
        if self.entries.len() >= limits::RANKED && !self.entries.contains_key(&key) {
            self.evict_half();
        }
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.arrivals += 1;
            Ranked {
                item: make_item(),
                messages: 0,
                missed: self.evicted_at_most.unwrap_or(0),
                arrival: self.arrivals,
            }
        });
        entry.messages += messages;
        &mut entry.item
    }

    /// Keeps the half of the entries that can have had the most messages. Among equals, the older
    /// entries are evicted.
    fn evict_half(&mut self) {
        let priority = |entry: &Ranked<T>| (entry.messages + entry.missed, entry.arrival);
        let mut priorities: Vec<_> = self.entries.values().map(priority).collect();
        let (_, &mut median, _) = priorities.select_nth_unstable(self.entries.len() / 2);
        self.entries.retain(|_, entry| priority(entry) > median);

        let (most_messages, _) = median;
        self.evicted_at_most = Some(most_messages);
    }

    /// Returns the most messages that an evicted item can have had, or `None` if none was evicted.
    pub fn evicted_at_most(&self) -> Option<u64> {
        self.evicted_at_most
    }

    /// Returns all items, the busiest first. Equally busy items are sorted by `name`.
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
        let mut busiest = Busiest::default();
        let busy_key = u32::MAX;
        busiest.count(busy_key, 1, || busy_key);
        for key in 0..1_000_000 {
            busiest.count(key, 1, || key);
            if key >= 900_000 && key % 100 == 0 {
                busiest.count(busy_key, 1, || busy_key);
            }
        }

        let ranking = busiest.ranking(|&key| key);
        assert!(ranking.len() <= limits::RANKED);
        assert_eq!(ranking[0].item, busy_key);
        // Its very first message was evicted, and the error is at most twice an even share.
        assert_eq!(ranking[0].messages, 1000);
        assert!((1..=2_002_000 / limits::RANKED as u64).contains(&ranking[0].missed));
    }
}
