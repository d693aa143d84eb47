//! The rows that the list shows. A filter works through the history in steps, so that keys stay quick.

use std::collections::VecDeque;
use std::time::Instant;

use super::history::{History, RowId};
use crate::filter::Filter;

#[derive(Default)]
pub enum Rows {
    #[default]
    All,
    Filtered(Box<Search>),
}

pub struct Search {
    filter: Filter,
    matches: VecDeque<RowId>,
    /// The first row that has not been looked at.
    next: RowId,
}

impl Rows {
    pub fn matching(filter: Filter) -> Rows {
        Rows::Filtered(Box::new(Search {
            filter,
            matches: VecDeque::new(),
            next: 0,
        }))
    }

    pub fn filter(&self) -> Option<&str> {
        if let Rows::Filtered(search) = self {
            Some(&search.filter.text)
        } else {
            None
        }
    }

    pub fn count(&self, history: &History) -> usize {
        match self {
            Rows::All => (history.ids().end - history.ids().start) as usize,
            Rows::Filtered(search) => search.matches.len(),
        }
    }

    pub fn at(&self, index: usize, history: &History) -> Option<RowId> {
        match self {
            Rows::All => history.ids().nth(index),
            Rows::Filtered(search) => search.matches.get(index).copied(),
        }
    }

    /// The index of the row, or of the next one that is shown.
    pub fn position(&self, row: RowId, history: &History) -> usize {
        match self {
            Rows::All => row.saturating_sub(history.ids().start) as usize,
            Rows::Filtered(search) => search.matches.partition_point(|&other| other < row),
        }
    }

    /// Shows a row whatever the filter says. Returns whether that is against the filter.
    pub fn include(&mut self, row: RowId, history: &History) -> bool {
        let Rows::Filtered(search) = self else {
            return false;
        };
        search.set(row, true);
        !search.passes(row, history)
    }

    /// The share of the history that has been searched, unless that is all of it.
    pub fn progress(&self, history: &History) -> Option<f64> {
        let (Rows::Filtered(search), all) = (self, history.ids()) else {
            return None;
        };
        (search.next < all.end)
            .then(|| search.next.saturating_sub(all.start) as f64 / (all.end - all.start) as f64)
    }

    /// Follows the changes to the history, until the deadline.
    pub fn catch_up(&mut self, history: &mut History, deadline: Instant) {
        let (amended, all) = (std::mem::take(&mut history.amended), history.ids());
        let Rows::Filtered(search) = self else { return };
        while search
            .matches
            .pop_front_if(|row| *row < all.start)
            .is_some()
        {}
        for row in amended {
            search.set(row, search.passes(row, history));
        }
        for row in search.next.max(all.start)..all.end {
            if search.passes(row, history) {
                search.set(row, true);
            }
            search.next = row + 1;
            if Instant::now() >= deadline {
                break;
            }
        }
    }
}

impl Search {
    fn passes(&self, row: RowId, history: &History) -> bool {
        history
            .load(row)
            .is_some_and(|loaded| self.filter.matches(&loaded))
    }

    fn set(&mut self, row: RowId, shown: bool) {
        match (self.matches.binary_search(&row), shown) {
            (Err(index), true) => self.matches.insert(index, row),
            (Ok(index), false) => _ = self.matches.remove(index),
            _ => {}
        }
    }
}
