//! How much a view keeps and shows: a part for the report, every record, or all with `--full`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// Only what matters most, as in the report.
    Brief,
    /// Every record, with runs folded and long values cut.
    Complete,
    /// Nothing is folded or cut.
    Full,
}

impl Extent {
    /// Returns a limit on the bytes, rows or lines to show: `usual`, or none if the extent is full.
    pub fn room(self, usual: usize) -> usize {
        if self == Extent::Full {
            usize::MAX
        } else {
            usual
        }
    }
}
