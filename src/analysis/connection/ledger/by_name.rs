//! Finds a channel's subscriptions by the names that deliveries give them.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::RandomState;
use hashbrown::hash_table::{Entry, HashTable};

use super::subscription::Subscription;

/// The name by which a delivery refers to its subscription.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    /// A consumer's tag.
    Tag(&'a [u8]),
    /// The queue of a get, which is empty if it is unknown.
    GetsFrom(&'a [u8]),
}

impl Name<'_> {
    fn of(subscription: &Subscription) -> Name<'_> {
        match &subscription.tag {
            Some(tag) => Name::Tag(tag),
            None => Name::GetsFrom(subscription.queue.as_deref().unwrap_or_default()),
        }
    }
}

/// A set of subscriptions with different names. Each holds its own name, so the set copies none.
#[derive(Default)]
pub struct ByName {
    table: HashTable<Rc<Subscription>>,
    hasher: RandomState,
}

impl ByName {
    pub fn get(&self, name: Name<'_>) -> Option<&Rc<Subscription>> {
        let hash = self.hasher.hash_one(name);
        self.table.find(hash, |known| Name::of(known) == name)
    }

    /// Adds a subscription, and returns the one that had its name.
    pub fn insert(&mut self, subscription: Rc<Subscription>) -> Option<Rc<Subscription>> {
        let name = Name::of(&subscription);
        let entry = self.table.entry(
            self.hasher.hash_one(name),
            |known| Name::of(known) == name,
            |known| self.hasher.hash_one(Name::of(known)),
        );
        match entry {
            Entry::Occupied(mut known) => Some(std::mem::replace(known.get_mut(), subscription)),
            Entry::Vacant(place) => {
                place.insert(subscription);
                None
            }
        }
    }

    /// Removes the consumers that have been cancelled. Gets stay.
    pub fn forget_cancelled(&mut self) {
        self.table
            .retain(|subscription| subscription.tag.is_none() || subscription.is_active());
    }
}
