//! Names the panes of the Commands tab, in the order in which the Tab key visits them.

/// One of the three panes of the Commands tab.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pane {
    #[default]
    List,
    Detail,
    Bytes,
}

impl Pane {
    pub fn next(self) -> Pane {
        match self {
            Pane::List => Pane::Detail,
            Pane::Detail => Pane::Bytes,
            Pane::Bytes => Pane::List,
        }
    }

    pub fn previous(self) -> Pane {
        match self {
            Pane::List => Pane::Bytes,
            Pane::Detail => Pane::List,
            Pane::Bytes => Pane::Detail,
        }
    }
}
