//! A map for keys that come in runs, as the channels and connections of a capture do.

use std::hash::Hash;

use foldhash::HashMap;

/// A map that finds the entry it was last asked for with one comparison, and its first few without
/// hashing. The order of its entries is the same in every run.
pub struct RecentMap<K, V> {
    entries: Vec<(K, V)>,
    /// The index in `entries` of each key beyond the first [`FEW`](Self::FEW).
    indexes: HashMap<K, usize>,
    /// The index of the entry that was last asked for.
    latest: usize,
}

impl<K, V> Default for RecentMap<K, V> {
    fn default() -> Self {
        RecentMap {
            entries: Vec::new(),
            indexes: HashMap::default(),
            latest: 0,
        }
    }
}

impl<K: Copy + Ord + Hash, V> RecentMap<K, V> {
    /// Up to this many entries are searched in turn, and need no table.
    const FEW: usize = 8;

    fn is_latest(&self, key: K) -> bool {
        self.entries
            .get(self.latest)
            .is_some_and(|(latest, _)| *latest == key)
    }

    fn index_of(&self, key: K) -> Option<usize> {
        let among_first = self
            .entries
            .iter()
            .take(Self::FEW)
            .position(|(known, _)| *known == key);
        if among_first.is_some() || self.indexes.is_empty() {
            among_first
        } else {
            self.indexes.get(&key).copied()
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, key: K) -> Option<&V> {
        Some(&self.entries[self.index_of(key)?].1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.get_or_make(key, || None)
    }

    /// Returns the key's value, after calling `make` if there is none. Returns `None` if `make`
    /// does.
    #[inline(always)]
    pub fn get_or_make(&mut self, key: K, make: impl FnOnce() -> Option<V>) -> Option<&mut V> {
        if self.is_latest(key) {
            return Some(&mut self.entries[self.latest].1);
        }
        let Some(index) = self.index_of(key) else {
            return self.push(key, make);
        };
        self.latest = index;
        Some(&mut self.entries[index].1)
    }

    #[cold]
    fn push(&mut self, key: K, make: impl FnOnce() -> Option<V>) -> Option<&mut V> {
        let value = make()?;
        if self.entries.len() >= Self::FEW {
            self.indexes.insert(key, self.entries.len());
        } else {
            self.entries.reserve_exact(1);
        }
        Some(&mut self.entries.push_mut((key, value)).1)
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let index = self.index_of(key)?;
        let (_, value) = self.entries.swap_remove(index);
        self.indexes.remove(&key);
        match self.entries.get(index) {
            Some((moved, _)) if index < Self::FEW => self.indexes.remove(moved),
            Some((moved, _)) => self.indexes.insert(*moved, index),
            None => None,
        };
        // No budget is charged for the spare capacity, so it must not stay large.
        if self.entries.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to(2 * self.entries.len());
            self.indexes.shrink_to(2 * self.entries.len());
        }
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.entries.iter().map(|(key, value)| (*key, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }

    /// Returns the values in the order of their keys.
    pub fn sorted(&self) -> impl Iterator<Item = &V> {
        let mut entries: Vec<_> = self.iter().collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter().map(|(_, value)| value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        self.entries.iter_mut().map(|(key, value)| (*key, value))
    }

    pub fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn agrees_with_a_plain_map(steps in proptest::collection::vec((0..24u8, 0..3u8), 0..300)) {
        let (mut map, mut model) = (RecentMap::default(), std::collections::BTreeMap::new());
        for (step, (key, action)) in steps.into_iter().enumerate() {
            match action {
                0 => assert_eq!(map.remove(key), model.remove(&key)),
                _ => assert_eq!(map.get_or_make(key, || Some(step)), Some(model.entry(key).or_insert(step))),
            }
        }
        assert!((0..24).all(|key| map.get(key) == model.get(&key)));
        assert!(map.sorted().eq(model.values()));
        (0..24).for_each(|key| _ = map.remove(key));
        assert!(map.entries.capacity() < 4 && map.indexes.capacity() < 8);
    }
}
