//! A bounded table that makes room by forgetting what has not been used for a while.

use std::hash::Hash;

use foldhash::HashMap;

use crate::limits;
use crate::model::{Span, Time};

/// An entry that has not been used for this long may be forgotten.
const IDLE: Span = Span::seconds(60);
/// A full table is searched for idle entries no more often than this.
const SWEEP_INTERVAL: Span = Span::seconds(10);

/// A map of limited size, which drops its idle entries when it is full.
pub struct ActiveMap<K, V> {
    /// Each value, with the time of its last use.
    entries: HashMap<K, (V, Time)>,
    next_sweep: Time,
}

impl<K, V> Default for ActiveMap<K, V> {
    fn default() -> Self {
        ActiveMap {
            entries: HashMap::default(),
            next_sweep: Time::default(),
        }
    }
}

impl<K: Hash + Eq, V> ActiveMap<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).map(|(value, _)| value)
    }

    /// Returns the value of this key, and makes it if it is new. Returns `None` if there is no
    /// room.
    #[inline]
    pub fn get_or_add(&mut self, key: K, now: Time, make: impl FnOnce() -> V) -> Option<&mut V> {
        if self.entries.len() >= limits::WATCHED && !self.entries.contains_key(&key) {
            self.sweep(now);
            if self.entries.len() >= limits::WATCHED {
                return None;
            }
        }
        let (value, last_used) = self.entries.entry(key).or_insert_with(|| (make(), now));
        *last_used = now;
        Some(value)
    }

    /// Returns the values in no particular order.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values().map(|(value, _)| value)
    }

    #[cold]
    fn sweep(&mut self, now: Time) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.entries
                .retain(|_, (_, last_used)| now.since(*last_used) < IDLE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_takes_a_new_key_only_once_others_are_idle() {
        let mut table = ActiveMap::default();
        let start = Time(0);
        for key in 0..limits::WATCHED {
            table.get_or_add(key, start, || ());
        }
        assert!(table.get_or_add(usize::MAX, start, || ()).is_none());
        assert!(table.get_or_add(7, start + IDLE, || ()).is_some());
        assert!(table.get_or_add(usize::MAX, start + IDLE, || ()).is_some());
        assert_eq!(table.values().count(), 2);
    }
}
