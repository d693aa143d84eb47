//! Numbers each consumer's dispatches, so that the message ids in an ack become a range of tags.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Bound, RangeInclusive};
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::layout::{ID_OF_MESSAGE, get};
use super::limits::{AWAITED, SEARCHED, STAGED};
use super::object::Item;
use crate::limits::Limit;
use crate::model::{Acks, Receipt, Transaction};
use crate::util::budget::{Budget, Share};

/// What a consumer, and each of its dispatches, is charged to the budget.
const CONSUMER_SIZE: usize = 512;
const DISPATCH_SIZE: usize = 96;
/// No text starts with this byte, so a name that does is a slot of the cache.
const HIDDEN: u8 = 0xff;

/// Tells one consumer's messages apart, even where the cache hides their producers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64, i64);

impl Key {
    pub fn of(message_id: Item<'_>) -> Option<Key> {
        let id = message_id.object()?;
        let origin = match get!(id, ID_OF_MESSAGE.broker_sequence_id).int()? {
            0 => FixedState::default().hash_one(message_id.id()?),
            sequence => sequence as u64,
        };
        Some(Key(
            origin,
            get!(id, ID_OF_MESSAGE.producer_sequence_id).int()?,
        ))
    }
}

pub struct Consumer {
    name: Rc<[u8]>,
    pub acks: Acks,
    pub is_browser: bool,
    tags: HashMap<Key, u64>,
    keys: BTreeMap<u64, Key>,
    /// Dispatches were dropped for lack of room.
    pub overflowed: bool,
    size: Share,
}

/// An ack that a rollback would have the client send again.
struct Staged {
    name: Rc<[u8]>,
    first: u64,
}

pub struct Consumers {
    by_name: BTreeMap<Rc<[u8]>, Consumer>,
    /// By transaction and last tag.
    staged: BTreeMap<(Transaction, u64), Staged>,
    last_tag: u64,
    budget: Budget,
}

/// A name for the consumer in a slot of the broker's cache.
pub fn hidden(slot: u16) -> [u8; 3] {
    [HIDDEN, (slot >> 8) as u8, slot as u8]
}

pub fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(&[HIDDEN])
}

impl Consumers {
    pub fn new(budget: &Budget) -> Self {
        Consumers {
            by_name: BTreeMap::new(),
            staged: BTreeMap::new(),
            last_tag: 0,
            budget: budget.clone(),
        }
    }

    pub fn get(&self, name: &[u8]) -> Option<&Consumer> {
        self.by_name.get(name)
    }

    pub fn add(
        &mut self,
        name: &[u8],
        acks: Acks,
        is_browser: bool,
    ) -> Result<&mut Consumer, &'static Limit> {
        let (name, mut size) = (Rc::<[u8]>::from(name), self.budget.share());
        size.grow(CONSUMER_SIZE + name.len())?;
        let (tags, keys) = Default::default();
        let consumer = Consumer {
            name: name.clone(),
            acks,
            is_browser,
            tags,
            keys,
            overflowed: false,
            size,
        };
        self.by_name.remove(&name);
        Ok(self.by_name.entry(name).or_insert(consumer))
    }

    /// Removes a consumer, or all those of a session or a connection, and returns their names.
    pub fn remove(&mut self, id: &[u8]) -> Vec<Rc<[u8]>> {
        let within = [id, b":"].concat();
        let mut names: Vec<_> = self
            .starting_with(&within)
            .map(|consumer| consumer.name.clone())
            .collect();
        names.extend(self.get(id).map(|consumer| consumer.name.clone()));
        names
            .iter()
            .for_each(|name| drop(self.by_name.remove(name)));
        names
    }

    /// The slots that name them may be filled anew.
    pub fn forget_hidden(&mut self) {
        self.by_name.split_off(&[HIDDEN][..]);
    }

    pub fn has_hidden(&self) -> bool {
        self.starting_with(&[HIDDEN]).next().is_some()
    }

    fn starting_with<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a Consumer> {
        let from = self
            .by_name
            .range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded));
        from.map(|(_, consumer)| consumer)
            .take_while(move |consumer| consumer.name.starts_with(prefix))
    }

    /// Each consumer's latest `most` dispatches are remembered.
    pub fn dispatch(
        &mut self,
        name: &[u8],
        key: Key,
        most: usize,
    ) -> Result<Receipt, &'static Limit> {
        self.last_tag += 1;
        let tag = self.last_tag;
        match self.by_name.get_mut(name) {
            Some(consumer) => consumer.remember(tag, key, most),
            None => self
                .add(name, Acks::Unknown, false)?
                .remember(tag, key, most),
        }
    }

    /// The only consumer that was sent this message, among those that an ack from `name` can be from.
    pub fn holder(&mut self, name: Option<&[u8]>, key: Key) -> Option<&mut Consumer> {
        let holds = |consumer: &&Consumer| consumer.tags.contains_key(&key);
        if let Some(name) = name.filter(|name| self.get(name).filter(holds).is_some()) {
            return self.by_name.get_mut(name);
        }
        let mut holders = self.candidates(name).take(SEARCHED.max).filter(holds);
        let name = holders
            .next()
            .filter(|_| holders.next().is_none())?
            .name
            .clone();
        drop(holders);
        self.by_name.get_mut(&name)
    }

    /// Those that an ack from `name` can be from, besides the one of that name.
    fn candidates(&self, name: Option<&[u8]>) -> impl Iterator<Item = &Consumer> {
        self.starting_with(if name.is_some() { &[HIDDEN] } else { &[] })
    }

    /// The limit that may be why an ack from `name` has no holder.
    pub fn limit_met(&self, name: Option<&[u8]>) -> Option<&'static Limit> {
        let named = name.and_then(|name| self.get(name));
        match self
            .candidates(name)
            .take(SEARCHED.max)
            .chain(named)
            .any(|consumer| consumer.overflowed)
        {
            true => Some(&AWAITED),
            false => self.candidates(name).nth(SEARCHED.max).map(|_| &SEARCHED),
        }
    }

    /// At the limit, one ack is forgotten.
    pub fn stage(
        &mut self,
        id: Transaction,
        name: Rc<[u8]>,
        tags: RangeInclusive<u64>,
    ) -> Result<(), &'static Limit> {
        self.staged.insert(
            (id, *tags.end()),
            Staged {
                name,
                first: *tags.start(),
            },
        );
        if self.staged.len() > STAGED.max {
            self.staged.pop_first();
            return Err(&STAGED);
        }
        Ok(())
    }

    pub fn conclude(&mut self, id: Transaction, committed: bool) {
        for ((_, last), Staged { name, first }) in self
            .staged
            .extract_if((id, 0)..=(id, u64::MAX), |_, _| true)
        {
            if let Some(consumer) = self.by_name.get_mut(&name).filter(|_| committed) {
                consumer.settle(first..=last, drop);
            }
        }
    }
}

impl Consumer {
    pub fn name(&self) -> Rc<[u8]> {
        self.name.clone()
    }

    fn remember(&mut self, tag: u64, key: Key, most: usize) -> Result<Receipt, &'static Limit> {
        if self.acks == Acks::Automatic {
            return Ok(Receipt::None);
        }
        if let Some((&oldest, _)) = self
            .keys
            .first_key_value()
            .filter(|_| self.keys.len() >= most)
        {
            self.overflowed = true;
            self.settle(oldest..=oldest, drop);
        }
        self.size.grow(DISPATCH_SIZE)?;
        self.tags.insert(key, tag);
        self.keys.insert(tag, key);
        Ok(if self.acks == Acks::Manual {
            Receipt::Owed(tag)
        } else {
            Receipt::Possible(tag)
        })
    }

    pub fn tag(&self, key: Key) -> Option<u64> {
        self.tags.get(&key).copied()
    }

    /// Forgets the dispatches in this range, and shows `each` their tags.
    pub fn settle(&mut self, tags: RangeInclusive<u64>, mut each: impl FnMut(u64)) {
        for (tag, key) in self.keys.extract_if(tags, |_, _| true) {
            // A message that was dispatched again goes by its later tag.
            if let Some(later) = self.tags.remove(&key).filter(|&latest| latest != tag) {
                self.tags.insert(key, later);
            }
            self.size.shrink(DISPATCH_SIZE);
            each(tag);
        }
    }
}
