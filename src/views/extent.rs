//! How much of what there is a view keeps and shows.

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
    /// Returns how many bytes of one value to show, where that is usually `usual`.
    pub fn room(self, usual: usize) -> usize {
        if self == Extent::Full {
            usize::MAX
        } else {
            usual
        }
    }
}
