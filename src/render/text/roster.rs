//! Draws a table with one row for each connection, and says what it leaves out.

use std::io;

use super::kit::units::Count;
use super::kit::{Column, Grid, Page, Text, text};
use crate::limits;
use crate::model::View;
use crate::views::Extent;

/// In the report, a cell is cut after this many lines.
const BRIEF_ROW_HEIGHT: usize = 4;

/// `hidden` is the number of connections that have no row, and `view` is the view that has them
/// all.
pub fn draw_table<const N: usize>(
    page: &mut Page,
    view: View,
    columns: &[Column; N],
    rows: impl Iterator<Item = io::Result<[Text; N]>>,
    hidden: u64,
) {
    let mut grid = Grid::new(columns);
    if page.style.extent == Extent::Brief {
        grid = grid.row_height(BRIEF_ROW_HEIGHT);
    }
    let mut dropped_columns = Vec::new();
    let mut draw = |page: &mut Page, grid: &mut Grid| {
        page.grid(grid);
        for title in grid.dropped(page.style.width) {
            if !dropped_columns.contains(&title) {
                dropped_columns.push(title);
            }
        }
        grid.clear();
    };
    page.each(rows, |page, cells| {
        grid.row(cells);
        // A table is laid out in memory, so a very long one is drawn in parts.
        if grid.len() == limits::TABLE_ROWS {
            draw(page, &mut grid);
        }
    });
    draw(page, &mut grid);

    let mut notes = Vec::new();
    if hidden > 0 {
        notes.push(text!("{} more with --show {view}.", Count(hidden)));
    }
    if !dropped_columns.is_empty() {
        notes.push(text!(
            "A wider terminal or --json adds {}.",
            dropped_columns.join(", ")
        ));
    }
    if !notes.is_empty() {
        page.note(&Text::join(notes, " "));
    }
}
