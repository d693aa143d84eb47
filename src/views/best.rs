//! Keeps the few highest-ranked items out of any number, for a section of the report.

/// `R` is an item's rank, and `T` is the item.
pub struct Best<R, T> {
    /// The highest rank comes first. Items of equal rank stay in the order of their arrival.
    kept: Vec<(R, T)>,
    capacity: usize,
}

impl<R: Ord, T> Best<R, T> {
    /// Makes an empty list that keeps at most `capacity` items.
    pub fn new(capacity: usize) -> Self {
        Best {
            kept: Vec::new(),
            capacity,
        }
    }

    /// Adds an item if its rank is high enough, and drops the lowest if there is no room for both.
    /// `make_item` is called only if the item is kept.
    pub fn offer(&mut self, rank: R, make_item: impl FnOnce() -> T) {
        let position = self.kept.partition_point(|(other, _)| *other >= rank);
        if position < self.capacity {
            self.kept.truncate(self.capacity - 1);
            self.kept.insert(position, (rank, make_item()));
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Removes the first item for which `is_wanted` holds, and returns it with its rank.
    pub fn take(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<(R, T)> {
        let position = self.kept.iter().position(|(_, item)| is_wanted(item))?;
        Some(self.kept.remove(position))
    }

    /// Returns the items, the highest rank first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.kept.iter().map(|(_, item)| item)
    }
}
