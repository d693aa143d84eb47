//! The lines of a tree, with their cells in columns as far as there is room.

use super::{Ink, Page, Text};

/// The spaces between two cells.
const GAP: usize = 2;

/// Returns what is drawn ahead of a branch.
pub const fn fork(is_last: bool) -> &'static str {
    if is_last { "└─ " } else { "├─ " }
}

/// Returns what is drawn below a [`fork`], ahead of that branch's further lines.
pub const fn stem(is_last: bool) -> &'static str {
    if is_last { "   " } else { "│  " }
}

/// Pads cells into columns. A cell that takes more than a third of `width` is left to stick out.
pub fn align(rows: &mut [Vec<Text>], width: usize) {
    for column in 0..rows.iter().map(Vec::len).max().unwrap_or(0) {
        let cells = rows
            .iter_mut()
            .filter(|row| column + 1 < row.len())
            .map(|row| &mut row[column]);
        let cells: Vec<_> = cells.collect();
        let widest = cells
            .iter()
            .map(|cell| cell.width())
            .filter(|&cell_width| cell_width <= width / 3)
            .max()
            .unwrap_or(0);
        for cell in cells {
            cell.pad_to(widest);
        }
    }
}

/// Draws the top line of a tree.
pub fn root(page: &mut Page, cells: &[Text], has_branches: bool) {
    line(page, "", stem(!has_branches), cells);
}

/// Draws a branch. `lead` is the stems of the levels above it, and its own fork.
pub fn branch(page: &mut Page, lead: &str, cells: &[Text]) {
    let stems = lead
        .replace(fork(true), stem(true))
        .replace(fork(false), stem(false));
    line(page, lead, &(stems + "  "), cells);
}

/// Draws cells after `lead`. Those that do not fit go on below, after `hanging`. A cell is broken
/// only if it is too wide for a line of its own.
fn line(page: &mut Page, lead: &str, hanging: &str, cells: &[Text]) {
    let width = page.style.width;
    let room = width.saturating_sub(hanging.chars().count()).max(20);
    let start = |lead: &str| {
        if lead.is_empty() {
            Text::default()
        } else {
            Text::of(Ink::Dim, lead)
        }
    };
    let mut line = start(lead);
    let mut gap = 0;
    for cell in cells.iter().filter(|cell| !cell.is_empty()) {
        if line.width() + gap + cell.width() <= width {
            line.spaces(gap).append(cell);
        } else if !cell.is_blank() {
            for part in cell.wrap(room).iter().filter(|part| !part.is_blank()) {
                if gap > 0 {
                    page.line(&std::mem::replace(&mut line, start(hanging)));
                }
                line.append(part);
                gap = GAP;
            }
        }
        gap = GAP;
    }
    page.line(&line);
}
