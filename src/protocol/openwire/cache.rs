//! Our copy of one side's marshalling cache: the ids and destinations that it has sent once, and
//! now names by the number of a slot.

use foldhash::HashMap;

use super::layout::Category;
use crate::limits::Limit;
use crate::util::budget::Share;

/// What each slot holds. A slot that is not here was filled by a command that we did not see, or
/// with a value that we could not keep.
pub type Slots = HashMap<u16, Cached>;

/// The value in one slot.
pub enum Cached {
    Null,
    /// The text of an id or a destination.
    Id(Category, Box<[u8]>),
}

impl Cached {
    /// Returns roughly how much memory the value takes in the cache.
    fn memory_size(&self) -> usize {
        let text_size = match self {
            Cached::Null => 0,
            Cached::Id(_, text) => text.len(),
        };
        2 * size_of::<Cached>() + text_size
    }
}

/// The slots of one side, and the memory that they are charged.
pub struct Cache {
    pub slots: Slots,
    memory: Share,
}

impl Cache {
    pub fn new(memory: Share) -> Self {
        Cache {
            slots: Slots::default(),
            memory,
        }
    }

    /// Overwrites a slot. If the value is unknown (`None`), or there is no room for it, the slot
    /// still loses what it held.
    pub fn store(&mut self, slot: u16, value: Option<Cached>) -> Result<(), &'static Limit> {
        if let Some(old) = self.slots.remove(&slot) {
            self.memory.shrink(old.memory_size());
        }
        if let Some(value) = value {
            self.memory.grow(value.memory_size())?;
            self.slots.insert(slot, value);
        }
        Ok(())
    }

    /// Makes every slot unknown.
    pub fn clear(&mut self) {
        self.slots = Slots::default();
        self.memory.shrink(self.memory.size());
    }
}
