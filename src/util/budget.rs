//! Caps on what many connections hold together, such as the memory for unfinished frames.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

use crate::limits::{self, Limit};

/// A shared count of something that is capped over all connections.
#[derive(Clone)]
pub struct Budget(Rc<Account>);

struct Account {
    used: Cell<usize>,
    limit: &'static Limit,
    /// The budget that this one is a portion of.
    whole: Option<Budget>,
}

impl Budget {
    pub fn new(limit: &'static Limit) -> Self {
        Self(Rc::new(Account {
            used: Cell::new(0),
            limit,
            whole: None,
        }))
    }

    /// Makes a budget with a cap of its own, whose use also counts against this one.
    pub fn portion(&self, limit: &'static Limit) -> Self {
        Self(Rc::new(Account {
            used: Cell::new(0),
            limit,
            whole: Some(self.clone()),
        }))
    }

    fn charge(&self, amount: usize) -> Result<(), &'static Limit> {
        let Account { used, limit, whole } = &*self.0;
        if used.get() + amount > limit.max {
            return Err(limit);
        }
        whole
            .as_ref()
            .map_or(Ok(()), |whole| whole.charge(amount))?;
        used.set(used.get() + amount);
        Ok(())
    }

    fn refund(&self, amount: usize) {
        self.0.used.set(self.0.used.get() - amount);
        if let Some(whole) = &self.0.whole {
            whole.refund(amount);
        }
    }

    /// Makes an empty share.
    pub fn share(&self) -> Share {
        Share {
            budget: self.clone(),
            size: 0,
        }
    }

    /// Makes an empty buffer, which is charged to this budget as it grows.
    pub fn buffer(&self) -> Buffer {
        Buffer {
            bytes: Vec::new(),
            share: self.share(),
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(&limits::BUFFERED)
    }
}

/// One holder's part of a [`Budget`]. It is given back when the share is dropped.
pub struct Share {
    budget: Budget,
    size: usize,
}

impl Share {
    pub fn size(&self) -> usize {
        self.size
    }

    /// Takes more from the budget, or returns the limit that leaves no room for it.
    pub fn grow(&mut self, by: usize) -> Result<(), &'static Limit> {
        self.budget.charge(by)?;
        self.size += by;
        Ok(())
    }

    pub fn shrink(&mut self, by: usize) {
        self.budget.refund(by);
        self.size -= by;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink(self.size);
    }
}

/// Bytes whose allocation is charged to a [`Budget`].
pub struct Buffer {
    bytes: Vec<u8>,
    share: Share,
}

impl Buffer {
    /// An emptied buffer keeps this much, so that ordinary frames cause no allocation.
    const KEPT: usize = 2048;
    /// A small buffer grows fourfold, until that would leave more than this many bytes spare.
    const MOST_SPARE_WHEN_SMALL: usize = 128 * 1024;

    /// Appends the bytes, or appends nothing and returns the limit that leaves no room for them.
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), &'static Limit> {
        if self.bytes.len() + bytes.len() > self.share.size {
            self.grow(self.bytes.len() + bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn grow(&mut self, needed: usize) -> Result<(), &'static Limit> {
        // Small buffers grow fast. Large ones grow by a sixteenth, because they must not claim much
        // more of the budget than they fill.
        let length = self.bytes.len();
        let spare = (length * 3)
            .min(Self::MOST_SPARE_WHEN_SMALL)
            .max(length / 16);
        let capacity = needed + spare;
        self.share.grow(capacity - self.share.size)?;
        self.bytes.reserve_exact(capacity - self.bytes.len());
        Ok(())
    }

    /// Makes an empty buffer on the same budget.
    pub fn sibling(&self) -> Buffer {
        self.share.budget.buffer()
    }

    /// Drops the first `count` bytes.
    pub fn advance(&mut self, count: usize) {
        if count == self.bytes.len() {
            self.clear();
        } else {
            self.bytes.drain(..count);
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        if self.share.size > Self::KEPT {
            self.bytes = Vec::new();
            self.share.shrink(self.share.size);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_share_one_cap_and_give_back_what_they_held() {
        let budget = Budget::new(&Limit {
            max: 10_000,
            what: "bytes",
        });
        let (mut first, mut second) = (budget.buffer(), budget.buffer());
        assert!(first.append(&[1; 6000]).is_ok());
        assert!(second.append(&[2; 6000]).is_err());
        assert!(second.is_empty());
        drop(first);
        assert!(second.append(&[2; 6000]).is_ok());
    }

    #[test]
    fn a_portion_leaves_room_for_others_and_counts_against_the_whole() {
        const WHOLE: Limit = Limit {
            max: 10,
            what: "in all",
        };
        const PORTION: Limit = Limit {
            max: 8,
            what: "of one",
        };
        let budget = Budget::new(&WHOLE);
        let [mut greedy, mut modest] = [(); 2].map(|()| budget.portion(&PORTION).share());
        assert_eq!([greedy.grow(8), greedy.grow(1)], [Ok(()), Err(&PORTION)]);
        assert_eq!([modest.grow(2), modest.grow(1)], [Ok(()), Err(&WHOLE)]);
        drop(greedy);
        assert_eq!(modest.grow(6), Ok(()));
    }
}
