//! One row for each connection: for all of them, or in the report for the few that matter most.

use std::cmp::Reverse;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::best::Best;
use super::extent::Extent;
use super::spool::Spool;

/// The rows of a view that has one for each connection. `R` is a connection's rank, and `T` is its
/// row.
///
/// A *brief* roster, as in the report, keeps only the rows that rank highest. Any other keeps all
/// rows, in a temporary file.
pub struct Roster<R, T> {
    kept: Kept<R, T>,
    /// How many connections there have been, whether or not their rows were kept.
    pub total: u64,
}

enum Kept<R, T> {
    /// Among equals, the connection with the lower number ranks first.
    Best(Best<(R, Reverse<u64>), (u64, T)>),
    All(Spool<u64, T>),
}

impl<R: Ord, T: Clone + Serialize + DeserializeOwned> Roster<R, T> {
    /// Makes an empty roster. A brief one keeps at most `room` rows.
    pub fn new(extent: Extent, room: usize) -> Self {
        let kept = match extent {
            Extent::Brief => Kept::Best(Best::new(room)),
            Extent::Complete | Extent::Full => Kept::All(Spool::default()),
        };
        Roster { kept, total: 0 }
    }

    /// Adds the connection with this number. `row` is called only if the row is kept.
    pub fn offer(&mut self, number: u64, rank: R, row: impl FnOnce() -> T) {
        self.total += 1;
        match &mut self.kept {
            Kept::Best(best) => best.offer((rank, Reverse(number)), || (number, row())),
            Kept::All(spool) => spool.put(number, &row()),
        }
    }

    /// Changes the rank of a connection, if a brief roster has kept its row.
    pub fn rerank(&mut self, number: u64, change: impl FnOnce(&mut R)) {
        if let Kept::Best(best) = &mut self.kept
            && let Some((mut rank, item)) = best.take(|(kept, _)| *kept == number)
        {
            change(&mut rank.0);
            best.offer(rank, || item);
        }
    }

    /// Returns an error if a row could not be kept.
    pub fn check(&mut self) -> io::Result<()> {
        match &mut self.kept {
            Kept::Best(_) => Ok(()),
            Kept::All(spool) => spool.check(),
        }
    }

    /// Returns how many rows a brief roster has to choose from, or `None` if it is complete.
    pub fn rows_for_the_report(&self) -> Option<usize> {
        match &self.kept {
            Kept::Best(best) => Some(best.iter().len()),
            Kept::All(_) => None,
        }
    }

    /// Returns rows in the order of their connections: the best `count` if it is brief, or else
    /// all.
    pub fn rows(&self, count: usize) -> Box<dyn Iterator<Item = io::Result<T>> + '_> {
        match &self.kept {
            Kept::Best(best) => {
                let mut chosen: Vec<_> = best.iter().take(count).collect();
                chosen.sort_by_key(|(number, _)| *number);
                Box::new(chosen.into_iter().map(|(_, row)| Ok(row.clone())))
            }
            Kept::All(spool) => {
                Box::new(spool.rows(Vec::new()).map(|read| read.map(|(_, row)| row)))
            }
        }
    }
}
