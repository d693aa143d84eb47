//! A connection's life as a strip of cells, from which the heartbeat chart is drawn.

use serde::{Deserialize, Serialize};

use super::{Side, Sides, Span, Time};

/// What a side did during one cell. A cell keeps the most notable mark, and those come last here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// It was in a heartbeat gap, and its timeout had not yet passed.
    Silent,
    /// It was in a heartbeat gap, and its timeout had passed.
    Overdue,
    Traffic,
    Heartbeat,
    Retransmission,
    Fin,
    Reset,
}

/// A connection's life in a fixed number of cells, which widen as it goes on.
#[derive(Clone, Debug)]
pub struct Strip {
    pub start: Time,
    /// A cell is two to this power nanoseconds wide.
    scale: u32,
    pub cells: Sides<[Option<Mark>; Strip::CELLS]>,
}

impl Strip {
    pub const CELLS: usize = 128;
    /// A cell starts out about a millisecond wide.
    const FIRST_SCALE: u32 = 20;

    pub(super) fn new(start: Time) -> Self {
        Strip {
            start,
            scale: Self::FIRST_SCALE,
            cells: Sides([[None; Self::CELLS]; 2]),
        }
    }

    pub fn cell_width(&self) -> Span {
        Span(1 << self.scale)
    }

    #[inline(always)]
    pub fn mark(&mut self, side: Side, time: Time, mark: Mark) {
        let index = self.cell_at(time);
        let cell = &mut self.cells[side][index];
        *cell = (*cell).max(Some(mark));
    }

    pub fn fill(&mut self, side: Side, from: Time, to: Time, mark: Mark) {
        // The last cell comes first, because finding it may widen the cells.
        let last = self.cell_at(to.max(from));
        let first = self.cell_at(from);
        for cell in &mut self.cells[side][first..=last] {
            *cell = (*cell).max(Some(mark));
        }
    }

    /// Returns the index of the cell for that time, after widening the cells until there is one.
    fn cell_at(&mut self, time: Time) -> usize {
        let age = time.since(self.start).0;
        while age >> self.scale >= Self::CELLS as i64 {
            self.widen();
        }
        (age >> self.scale) as usize
    }

    /// Doubles the width of a cell, by merging each pair.
    #[cold]
    fn widen(&mut self) {
        self.scale += 1;
        for cells in &mut self.cells.0 {
            let pairs = cells.as_chunks().0;
            *cells = std::array::from_fn(|at| {
                pairs.get(at).and_then(|&[first, second]| first.max(second))
            });
        }
    }
}
