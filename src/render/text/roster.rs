//! Rows for each connection: those of all, or in the report of the few that matter most.

use std::cmp::Reverse;
use std::io;

use super::kit::units::Count;
use super::kit::{Best, Column, Extent, Grid, Page, RowBlock, RowSpool, Text, text};
use crate::limits;
use crate::model::{Connection, Record, Severity, View};

pub struct Roster<R> {
    kept: Kept<R>,
    pub offered: u64,
    /// A connection's findings come just before its own record.
    blamed: Option<(u64, Severity)>,
}

enum Kept<R> {
    Best(Best<(R, Reverse<u64>), (u64, RowBlock)>),
    All(RowSpool<u64>),
}

impl<R: Ord> Roster<R> {
    pub fn new(extent: Extent, room: usize) -> Self {
        let kept = if extent == Extent::Brief {
            Kept::Best(Best::new(room))
        } else {
            Kept::All(RowSpool::default())
        };
        Roster {
            kept,
            offered: 0,
            blamed: None,
        }
    }

    pub fn watch(&mut self, record: &Record<'_>) {
        if let Record::Finding(Some(connection), finding) = record {
            let worst = self.blame(connection).max(Some(finding.code.severity()));
            self.blamed = worst.map(|worst| (connection.number, worst));
        }
    }

    /// The severity of its worst finding.
    pub fn blame(&self, connection: &Connection) -> Option<Severity> {
        self.blamed
            .filter(|&(number, _)| number == connection.number)
            .map(|(_, worst)| worst)
    }

    pub fn offer(&mut self, number: u64, rank: R, rows: impl FnOnce() -> RowBlock) {
        self.offered += 1;
        match &mut self.kept {
            Kept::Best(best) => best.offer((rank, Reverse(number)), || (number, rows())),
            Kept::All(spool) => spool.put(number, &rows()),
        }
    }

    pub fn check(&mut self) -> io::Result<()> {
        if let Kept::All(spool) = &mut self.kept {
            spool.check()
        } else {
            Ok(())
        }
    }

    /// How many the report could show. Returns `None` if the view is complete.
    pub fn candidates(&self) -> Option<usize> {
        if let Kept::Best(best) = &self.kept {
            Some(best.iter().len())
        } else {
            None
        }
    }

    /// The best `count`, or else all, in the order of their numbers.
    pub fn blocks(
        &self,
        count: usize,
    ) -> Box<dyn Iterator<Item = io::Result<(u64, RowBlock)>> + '_> {
        match &self.kept {
            Kept::All(spool) => Box::new(spool.blocks(Vec::new())),
            Kept::Best(best) => {
                let mut chosen: Vec<_> = best.iter().take(count).cloned().collect();
                chosen.sort_by_key(|(number, _)| *number);
                Box::new(chosen.into_iter().map(Ok))
            }
        }
    }

    /// Draws each one's first row, after `edit`, and says what is left out.
    pub fn table(
        &self,
        page: &mut Page,
        view: View,
        columns: &[Column],
        count: usize,
        edit: impl Fn(&mut [Text]),
    ) {
        let mut grid = Grid::new(columns).row_height(if self.candidates().is_some() {
            2
        } else {
            usize::MAX
        });
        let mut dropped = Vec::new();
        let mut draw = |page: &mut Page, grid: &mut Grid| {
            page.grid(grid);
            dropped.extend(
                grid.dropped(page.style.width)
                    .into_iter()
                    .filter(|it| !dropped.contains(it))
                    .collect::<Vec<_>>(),
            );
            grid.clear();
        };
        page.each(self.blocks(count), |page, (_, block)| {
            let Some((_, mut cells)) = block.rows().next() else {
                return;
            };
            edit(&mut cells);
            grid.row(cells);
            if grid.len() == limits::TABLE_ROWS {
                draw(page, &mut grid);
            }
        });
        draw(page, &mut grid);
        let hidden = self.offered.saturating_sub(count as u64);
        let notes = [
            (hidden > 0).then(|| text!("{} more with --show {view}.", Count(hidden))),
            (!dropped.is_empty())
                .then(|| text!("A wider terminal or --json adds {}.", dropped.join(", "))),
        ];
        let note = Text::join(notes.into_iter().flatten(), " ");
        if !note.is_empty() {
            page.note(&note);
        }
    }
}
