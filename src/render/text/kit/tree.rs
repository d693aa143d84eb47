//! The lines of a tree, with their cells in columns as far as there is room.

use super::{Ink, Page, Text};

const GAP: usize = 2;

pub const fn fork(is_last: bool) -> &'static str {
    if is_last { "└─ " } else { "├─ " }
}

/// What runs on below a [`fork`].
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
            .filter(|&it| it <= width / 3)
            .max()
            .unwrap_or(0);
        cells.into_iter().for_each(|cell| _ = cell.pad_to(widest));
    }
}

/// The top of a tree.
pub fn root(page: &mut Page, cells: &[Text], has_branches: bool) {
    line(page, "", stem(!has_branches), cells);
}

/// `lead` is stems and a fork.
pub fn branch(page: &mut Page, lead: &str, cells: &[Text]) {
    line(
        page,
        lead,
        &(lead
            .replace(fork(true), stem(true))
            .replace(fork(false), stem(false))
            + "  "),
        cells,
    );
}

/// What does not fit after `lead` goes on below, after `hanging`. A cell is broken only if it must be.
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
    let (mut line, mut gap) = (start(lead), 0);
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
