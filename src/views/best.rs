//! Keeps the few that the report has room for, out of any number.

pub struct Best<R, T> {
    /// The highest rank first, and among equals the earliest.
    kept: Vec<(R, T)>,
    room: usize,
}

impl<R: Ord, T> Best<R, T> {
    pub fn new(room: usize) -> Self {
        Best {
            kept: Vec::new(),
            room,
        }
    }

    /// Calls `make` only if the rank is high enough.
    pub fn offer(&mut self, rank: R, make: impl FnOnce() -> T) {
        let place = self.kept.partition_point(|(other, _)| *other >= rank);
        if place < self.room {
            self.kept.truncate(self.room - 1);
            self.kept.insert(place, (rank, make()));
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.kept.iter().map(|(_, item)| item)
    }
}
