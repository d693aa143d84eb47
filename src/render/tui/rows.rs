//! Which rows of the history are listed: all of them, or those that match a filter.
//!
//! A filter works through the history in short steps, so that keys are still answered quickly.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use super::history::{History, RowId};
use crate::filter::Filter;

#[derive(Default)]
pub enum Rows {
    #[default]
    All,
    Filtered(Box<Search>),
}

/// A filter, and what it has found so far.
pub struct Search {
    filter: Filter,
    /// The rows that are listed, in ascending order.
    listed: VecDeque<RowId>,
    first_untested: RowId,
}

impl Rows {
    /// Starts a search. No row is listed until [`catch_up`](Self::catch_up) is called.
    pub fn matching(filter: Filter) -> Rows {
        Rows::Filtered(Box::new(Search {
            filter,
            listed: VecDeque::new(),
            first_untested: 0,
        }))
    }

    pub fn filter_text(&self) -> Option<&str> {
        match self {
            Rows::All => None,
            Rows::Filtered(search) => Some(&search.filter.text),
        }
    }

    pub fn count(&self, history: &History) -> usize {
        match self {
            Rows::All => (history.ids().end - history.ids().start) as usize,
            Rows::Filtered(search) => search.listed.len(),
        }
    }

    /// Returns the row at this position in the list.
    pub fn at(&self, index: usize, history: &History) -> Option<RowId> {
        match self {
            Rows::All => history.ids().nth(index),
            Rows::Filtered(search) => search.listed.get(index).copied(),
        }
    }

    /// Returns the row's position in the list, or that of the next row if this one is not listed.
    pub fn index_of(&self, row: RowId, history: &History) -> usize {
        match self {
            Rows::All => row.saturating_sub(history.ids().start) as usize,
            Rows::Filtered(search) => search.listed.partition_point(|&other| other < row),
        }
    }

    /// Lists a row whether or not it matches the filter.
    pub fn include(&mut self, row: RowId) {
        if let Rows::Filtered(search) = self {
            search.insert(row);
        }
    }

    /// Returns whether the row matches the filter, or there is no filter.
    pub fn filter_allows(&self, row: RowId, history: &History) -> bool {
        match self {
            Rows::All => true,
            Rows::Filtered(search) => search.matches(row, history),
        }
    }

    /// Returns the fraction of the history that has been searched, or `None` if nothing is left.
    pub fn search_progress(&self, history: &History) -> Option<f64> {
        let Rows::Filtered(search) = self else {
            return None;
        };
        let kept = history.ids();
        if search.first_untested >= kept.end {
            return None;
        }
        let tested = search.first_untested.saturating_sub(kept.start);
        Some(tested as f64 / (kept.end - kept.start) as f64)
    }

    /// Drops forgotten rows, tests changed rows again, and tests new rows until the deadline.
    pub fn catch_up(&mut self, history: &mut History, deadline: Instant) {
        // The changed rows are taken even without a filter, so that they do not pile up.
        let amended = mem::take(&mut history.amended);
        let Rows::Filtered(search) = self else {
            return;
        };
        let kept = history.ids();

        let forgotten = search.listed.partition_point(|&row| row < kept.start);
        search.listed.drain(..forgotten);

        for row in amended {
            if search.matches(row, history) {
                search.insert(row);
            } else {
                search.remove(row);
            }
        }

        for row in search.first_untested.max(kept.start)..kept.end {
            if search.matches(row, history) {
                search.insert(row);
            }
            search.first_untested = row + 1;
            if Instant::now() >= deadline {
                break;
            }
        }
    }
}

impl Search {
    fn matches(&self, row: RowId, history: &History) -> bool {
        history
            .load(row)
            .is_some_and(|loaded| self.filter.matches(&loaded))
    }

    fn insert(&mut self, row: RowId) {
        if let Err(index) = self.listed.binary_search(&row) {
            self.listed.insert(index, row);
        }
    }

    fn remove(&mut self, row: RowId) {
        if let Ok(index) = self.listed.binary_search(&row) {
            self.listed.remove(index);
        }
    }
}
