//! A table of things that each side numbers in its own way: sessions by channel, and links by
//! handle.

use foldhash::HashMap;

use crate::limits::Limit;
use crate::model::{Side, Sides};
use crate::util::budget::{Budget, Share};

/// Our own number for an entry. Unlike a channel or a handle, it is not soon used again.
pub type Key = u32;

/// The sessions of a connection or the links of a session, which can be found by either side's
/// number.
pub struct PairedTable<T> {
    entries: HashMap<Key, Pair<T>>,
    /// The key that each of a side's numbers stands for.
    keys: Sides<HashMap<u32, Key>>,
    latest_key: Key,
    /// Each entry counts as one against this share of the limit.
    share: Share,
}

/// A session or a link, with what is known about its two ends.
pub struct Pair<T> {
    pub key: Key,
    /// Whether each side has given it a number.
    pub joined: Sides<bool>,
    /// Whether each side has ended or detached it.
    pub left: Sides<bool>,
    /// Each side's number for it, for as long as that number still stands for it.
    numbers: Sides<Option<u32>>,
    pub state: T,
}

impl<T> PairedTable<T> {
    pub fn new(budget: &Budget) -> Self {
        PairedTable {
            entries: HashMap::default(),
            keys: Sides::default(),
            latest_key: 0,
            share: budget.share(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.entries.contains_key(&key)
    }

    pub fn key(&self, side: Side, number: u32) -> Option<Key> {
        self.keys[side].get(&number).copied()
    }

    pub fn find(&mut self, side: Side, number: u32) -> Option<&mut Pair<T>> {
        let key = self.key(side, number)?;
        self.entries.get_mut(&key)
    }

    /// Returns the entry with a key that has just been looked up. Panics if there is none with this
    /// key.
    pub fn entry(&mut self, key: Key) -> &mut Pair<T> {
        let entry = self.entries.get_mut(&key);
        entry.expect("the key was just looked up")
    }

    /// Makes `number` this side's number for the entry with the key `partner`. If there is no such
    /// entry, or the side has already joined it, the number goes to a new entry from `create`.
    pub fn join(
        &mut self,
        side: Side,
        number: u32,
        partner: Option<Key>,
        create: impl FnOnce(Key) -> T,
    ) -> Result<&mut Pair<T>, &'static Limit> {
        self.release(side, number);
        let key = match partner.and_then(|key| self.entries.get(&key)) {
            Some(pair) if !pair.joined[side] => pair.key,
            _ => {
                self.share.grow(1)?;
                self.latest_key = self.latest_key.wrapping_add(1);
                self.latest_key
            }
        };

        self.keys[side].insert(number, key);
        let pair = self.entries.entry(key).or_insert_with(|| Pair {
            key,
            joined: Sides::default(),
            left: Sides::default(),
            numbers: Sides::default(),
            state: create(key),
        });
        pair.joined[side] = true;
        pair.numbers[side] = Some(number);
        Ok(pair)
    }

    /// The entries that only this side has given a number, in no order. Returns `None` if there
    /// are more than `most` entries to look through.
    pub fn joined_only_by(
        &self,
        side: Side,
        most: usize,
    ) -> Option<impl Iterator<Item = &Pair<T>>> {
        let is_alone = move |pair: &&Pair<T>| !pair.joined[!side];
        (self.len() <= most).then(|| self.entries.values().filter(is_alone))
    }

    /// Makes `number` this side's number for an entry that only the other side has joined.
    pub fn join_existing(&mut self, side: Side, number: u32, key: Key) -> &mut Pair<T> {
        self.release(side, number);
        self.keys[side].insert(number, key);
        let pair = self.entry(key);
        pair.joined[side] = true;
        pair.numbers[side] = Some(number);
        pair
    }

    /// Notes that a side has ended or detached an entry. The entry is removed once both have.
    pub fn leave(&mut self, side: Side, number: u32) {
        let Some(pair) = self.find(side, number) else {
            return;
        };
        pair.left[side] = true;
        if pair.left[!side] {
            self.remove(side, number);
        }
    }

    /// Removes an entry and both of its numbers, without waiting for the other side.
    pub fn remove(&mut self, side: Side, number: u32) {
        let Some(pair) = self.find(side, number) else {
            return;
        };
        if let Some(other_number) = pair.numbers[!side] {
            self.release(!side, other_number);
        }
        self.release(side, number);
    }

    /// Takes a number away from its entry, and drops the entry if that was its last number.
    fn release(&mut self, side: Side, number: u32) {
        let Some(key) = self.keys[side].remove(&number) else {
            return;
        };
        let Some(pair) = self.entries.get_mut(&key) else {
            return;
        };
        pair.numbers[side] = None;
        if pair.numbers[!side].is_none() {
            self.entries.remove(&key);
            self.share.shrink(1);
        }
    }
}
