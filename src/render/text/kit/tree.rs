//! The lines of a tree, with their cells in columns as far as there is room.

use super::{Ink, Page, Text};

/// The spaces between two cells.
const GAP: usize = 2;
/// A cell is never wrapped to fewer columns than this.
const MIN_WRAP_WIDTH: usize = 20;
/// Most lines fit in this many bytes without growing.
const USUAL_LINE_SIZE: usize = 256;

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
    let mut cell_widths = Vec::with_capacity(rows.len());
    for column in 0..rows.iter().map(Vec::len).max().unwrap_or(0) {
        // The last cell of a row needs no padding.
        let is_padded = |row: &[Text]| column + 1 < row.len();
        let padded = rows.iter().filter(|row| is_padded(row));
        cell_widths.clear();
        cell_widths.extend(padded.map(|row| row[column].width()));
        let aligned = cell_widths.iter().filter(|&&cell| cell <= width / 3);
        let widest = aligned.max().unwrap_or(&0);
        let padded = rows.iter_mut().filter(|row| is_padded(row));
        for (row, &cell_width) in padded.zip(&cell_widths) {
            row[column].spaces(widest.saturating_sub(cell_width));
        }
    }
}

/// Draws the top line of a tree.
pub fn root(page: &mut Page, cells: &[Text], has_branches: bool) {
    line(page, "", || stem(!has_branches).into(), cells);
}

/// Draws a branch. `lead` is the stems of the levels above it, and its own fork.
pub fn branch(page: &mut Page, lead: &str, cells: &[Text]) {
    let hanging = || {
        let stems = lead
            .replace(fork(true), stem(true))
            .replace(fork(false), stem(false));
        stems + "  "
    };
    line(page, lead, hanging, cells);
}

/// Draws cells after `lead`. Those that do not fit go on below, after what `hanging` returns. A
/// cell is broken only if it is too wide for a line of its own.
fn line(page: &mut Page, lead: &str, hanging: impl Fn() -> String, cells: &[Text]) {
    let width = page.style.width;
    let start = |lead: &str| {
        let mut line = Text::with_capacity(USUAL_LINE_SIZE);
        if !lead.is_empty() {
            line.ink(Ink::Dim).push(lead.as_bytes()).ink(Ink::Plain);
        }
        line
    };
    let mut line = start(lead);
    let mut used = line.width();
    let mut gap = 0;
    for cell in cells.iter().filter(|cell| !cell.is_empty()) {
        let needed = used + gap + cell.width();
        if needed <= width {
            line.spaces(gap).append(cell);
            used = needed;
        } else if !cell.is_blank() {
            let hanging = hanging();
            let room = width
                .saturating_sub(hanging.chars().count())
                .max(MIN_WRAP_WIDTH);
            for part in cell.wrap(room).iter().filter(|part| !part.is_blank()) {
                if gap > 0 {
                    page.line(&std::mem::replace(&mut line, start(&hanging)));
                }
                line.append(part);
                gap = GAP;
            }
            used = line.width();
        }
        gap = GAP;
    }
    page.line(&line);
}
