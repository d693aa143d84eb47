//! The messages of one channel and direction that wait to be settled.
//!
//! Tags rise, and most messages are settled in the order in which they were sent. So the entries
//! are kept in a queue, which usually grows at the back and shrinks at the front. An entry that is
//! settled out of turn leaves an empty slot, so that the others need not move.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::entry::Entry;
use crate::limits::Limit;
use crate::util::budget::Share;

pub const EVERY_TAG: RangeInclusive<u64> = 0..=u64::MAX;

/// The empty slots are removed when they outnumber the full ones by more than this.
const SPARE_EMPTY_SLOTS: usize = 64;
/// An emptied queue keeps its memory only if it has room for no more slots than this.
const CAPACITY_KEPT: usize = 1024;

struct Slot {
    /// An empty slot keeps its tag, so that the queue can still be searched.
    tag: u64,
    entry: Option<Entry>,
}

/// The unsettled messages, by their tags.
pub struct Outstanding {
    /// The slots in the order of their tags. The first one is never empty.
    slots: VecDeque<Slot>,
    /// The number of entries, which is charged to a budget for all connections.
    count: Share,
}

impl Outstanding {
    pub fn new(count: Share) -> Self {
        Outstanding {
            slots: VecDeque::new(),
            count,
        }
    }

    pub fn len(&self) -> usize {
        self.count.size()
    }

    /// Returns the entries in the order of their tags.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().filter_map(|slot| slot.entry.as_ref())
    }

    /// Returns the index of the first slot whose tag is not below this one.
    fn index_of(&self, tag: u64) -> usize {
        // Tags are usually consecutive, and then the distance from the first is the index.
        let guess = self
            .slots
            .front()
            .map_or(0, |first| tag.saturating_sub(first.tag) as usize);
        let is_first_with_tag = |slot: &Slot| slot.tag == tag && self.slots[guess - 1].tag < tag;
        if guess == 0 || self.slots.get(guess).is_some_and(is_first_with_tag) {
            guess
        } else {
            self.slots.partition_point(|slot| slot.tag < tag)
        }
    }

    pub fn get(&self, tag: u64) -> Option<&Entry> {
        let first = self.slots.front()?;
        if first.tag == tag {
            return first.entry.as_ref();
        }
        let slot = self.slots.get(self.index_of(tag))?;
        slot.entry.as_ref().filter(|entry| entry.tag == tag)
    }

    /// Returns the entries with these tags, to be changed.
    pub fn range_mut(&mut self, tags: &RangeInclusive<u64>) -> impl Iterator<Item = &mut Entry> {
        let (start, last) = (self.index_of(*tags.start()), *tags.end());
        let slots = self
            .slots
            .range_mut(start..)
            .take_while(move |slot| slot.tag <= last);
        slots.filter_map(|slot| slot.entry.as_mut())
    }

    /// Adds an entry, and returns the earlier one that had its tag. The error is the limit that
    /// leaves no room for it.
    #[inline(always)]
    pub fn insert(&mut self, entry: Entry) -> Result<Option<Entry>, &'static Limit> {
        self.count.grow(1)?;
        // The messages of a batch come in one packet, and share a tag.
        let is_same_batch = |last: &Entry| last.tag == entry.tag && last.stamp == entry.stamp;
        let belongs_at_back = self.slots.back().is_none_or(|last| {
            last.tag < entry.tag || last.entry.as_ref().is_some_and(is_same_batch)
        });
        if belongs_at_back {
            // Many channels never have more than one entry, and a queue would start with four.
            if self.slots.capacity() == 0 {
                self.slots.reserve_exact(1);
            }
            self.slots.push_back(Slot {
                tag: entry.tag,
                entry: Some(entry),
            });
            Ok(None)
        } else {
            Ok(self.insert_out_of_turn(entry))
        }
    }

    /// Adds an entry whose tag is not above the last one, and returns the one that it replaces.
    #[cold]
    fn insert_out_of_turn(&mut self, entry: Entry) -> Option<Entry> {
        let tag = entry.tag;
        let index = self.index_of(tag);
        if self.slots[index].tag != tag {
            self.slots.insert(index, Slot { tag, entry: None });
        }
        let replaced = self.slots[index].entry.replace(entry)?;
        self.count.shrink(1);
        Some(replaced)
    }

    /// Removes the entries with these tags that `is_wanted` accepts, and passes each to `receive`.
    pub fn remove(
        &mut self,
        tags: &RangeInclusive<u64>,
        is_wanted: impl Fn(&Entry) -> bool,
        mut receive: impl FnMut(Entry),
    ) {
        // Slots at the front are dropped, along with the empty ones that follow them.
        let can_drop = |slot: &mut Slot| match &slot.entry {
            Some(entry) => tags.contains(&slot.tag) && is_wanted(entry),
            None => true,
        };
        while let Some(slot) = self.slots.pop_front_if(can_drop) {
            if let Some(entry) = slot.entry {
                self.count.shrink(1);
                receive(entry);
            }
        }

        if self
            .slots
            .front()
            .is_some_and(|first| first.tag < *tags.end())
        {
            self.remove_out_of_turn(tags, &is_wanted, &mut receive);
        }
        self.compact();
    }

    /// Does the work of [`remove`](Self::remove) behind an entry that stays, by emptying slots.
    fn remove_out_of_turn(
        &mut self,
        tags: &RangeInclusive<u64>,
        is_wanted: &dyn Fn(&Entry) -> bool,
        receive: &mut dyn FnMut(Entry),
    ) {
        let start = self.index_of(*tags.start());
        for slot in self.slots.range_mut(start..) {
            if slot.tag > *tags.end() {
                break;
            }
            if let Some(entry) = slot.entry.take_if(|entry| is_wanted(entry)) {
                self.count.shrink(1);
                receive(entry);
            }
        }
    }

    pub fn remove_oldest(&mut self) -> Option<Entry> {
        let oldest = self.slots.pop_front()?.entry?;
        self.count.shrink(1);
        while self.slots.front().is_some_and(|slot| slot.entry.is_none()) {
            self.slots.pop_front();
        }
        self.compact();
        Some(oldest)
    }

    /// Frees the memory of empty slots, which the budget does not count.
    #[inline]
    fn compact(&mut self) {
        if self.slots.len() > 2 * self.len() + SPARE_EMPTY_SLOTS {
            self.slots.retain(|slot| slot.entry.is_some());
        }
        if self.slots.is_empty() && self.slots.capacity() > CAPACITY_KEPT {
            self.slots = VecDeque::new();
        }
    }
}
