//! A table of things that each side numbers in its own way: sessions by channel, and links by handle.

use foldhash::HashMap;

use crate::limits::Limit;
use crate::model::{Side, Sides};
use crate::util::budget::{Budget, Share};

/// Our own number for an entry. Unlike a channel or a handle, it is not soon used again.
pub type Key = u32;

pub struct Paired<T> {
    entries: HashMap<Key, Pair<T>>,
    keys: Sides<HashMap<u32, Key>>,
    latest: Key,
    allowance: Share,
}

pub struct Pair<T> {
    pub key: Key,
    /// The sides whose number for it is known.
    pub joined: Sides<bool>,
    /// The sides that have ended or detached it.
    pub left: Sides<bool>,
    numbers: Sides<Option<u32>>,
    pub state: T,
}

impl<T> Paired<T> {
    pub fn new(budget: &Budget) -> Self {
        Paired {
            entries: HashMap::default(),
            keys: Sides::default(),
            latest: 0,
            allowance: budget.share(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn key(&self, side: Side, number: u32) -> Option<Key> {
        self.keys[side].get(&number).copied()
    }

    pub fn get(&mut self, key: Key) -> Option<&mut Pair<T>> {
        self.entries.get_mut(&key)
    }

    pub fn find(&mut self, side: Side, number: u32) -> Option<&mut Pair<T>> {
        self.get(self.key(side, number)?)
    }

    /// Gives `side` its number for the entry at `partner` if it has none there, or else for a new entry.
    pub fn join(
        &mut self,
        side: Side,
        number: u32,
        partner: Option<Key>,
        new: impl FnOnce(Key) -> T,
    ) -> Result<&mut Pair<T>, &'static Limit> {
        self.release(side, number);
        let key = match partner
            .filter(|key| self.entries.get(key).is_some_and(|pair| !pair.joined[side]))
        {
            Some(key) => key,
            None => {
                self.allowance.grow(1)?;
                self.latest = self.latest.wrapping_add(1);
                self.latest
            }
        };
        self.keys[side].insert(number, key);
        let pair = self.entries.entry(key).or_insert_with(|| {
            let (joined, left, numbers) = Default::default();
            Pair {
                key,
                joined,
                left,
                numbers,
                state: new(key),
            }
        });
        (pair.joined[side], pair.numbers[side]) = (true, Some(number));
        Ok(pair)
    }

    /// The entry at `known`, or else a new one.
    pub fn get_or_join(
        &mut self,
        known: Option<Key>,
        side: Side,
        number: u32,
        new: impl FnOnce(Key) -> T,
    ) -> Result<&mut Pair<T>, &'static Limit> {
        match known {
            Some(key) => Ok(self
                .entries
                .get_mut(&key)
                .expect("the key was just looked up")),
            None => self.join(side, number, None, new),
        }
    }

    /// The number stands for its entry no longer. An entry that has no number left is dropped.
    fn release(&mut self, side: Side, number: u32) {
        let Some(pair) = self.keys[side]
            .remove(&number)
            .and_then(|key| self.entries.get_mut(&key))
        else {
            return;
        };
        pair.numbers[side] = None;
        if pair.numbers[!side].is_none() {
            let key = pair.key;
            self.entries.remove(&key);
            self.allowance.shrink(1);
        }
    }

    /// The entry stays for the other side's answer, if one is `awaited`.
    pub fn leave(&mut self, side: Side, number: u32, awaited: bool) {
        let Some(pair) = self.find(side, number) else {
            return;
        };
        pair.left[side] = true;
        if pair.left[!side] || !awaited {
            let other = pair.numbers[!side];
            other
                .into_iter()
                .for_each(|other| self.release(!side, other));
            self.release(side, number);
        }
    }
}
