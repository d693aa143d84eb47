//! The ids and destinations that one side has sent once and now names by a slot.

use foldhash::HashMap;

use super::layout::Class;
use crate::limits::Limit;
use crate::util::budget::Share;

/// A slot that is not here was filled unseen.
pub type Slots = HashMap<u16, Cached>;

pub enum Cached {
    Null,
    Id(Class, Box<[u8]>),
}

pub struct Cache {
    pub slots: Slots,
    share: Share,
}

impl Cached {
    fn size(&self) -> usize {
        2 * size_of::<Cached>()
            + if let Cached::Id(_, text) = self {
                text.len()
            } else {
                0
            }
    }
}

impl Cache {
    pub fn new(share: Share) -> Self {
        Cache {
            slots: Slots::default(),
            share,
        }
    }

    /// Even when the value is unknown or finds no room, what the slot held is gone.
    pub fn store(&mut self, slot: u16, value: Option<Cached>) -> Result<(), &'static Limit> {
        self.share
            .shrink(self.slots.remove(&slot).map_or(0, |old| old.size()));
        if let Some(value) = value {
            self.share.grow(value.size())?;
            self.slots.insert(slot, value);
        }
        Ok(())
    }

    /// Bytes went by unread, and may have overwritten any slot.
    pub fn forget(&mut self) {
        self.slots = Slots::default();
        self.share.shrink(self.share.size());
    }
}
