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
        let cells = rows.iter_mut().filter(|row| column + 1 < row.len()).map(|row| &mut row[column]);
        let cells: Vec<_> = cells.collect();
        let widest = cells.iter().map(|cell| cell.width()).filter(|&it| it <= width / 3).max().unwrap_or(0);
        cells.into_iter().for_each(|cell| _ = cell.pad_to(widest));
    }
}

/// The cells after `lead`, which is stems and a fork. What does not fit goes on below, clear of the stems.
pub fn line(page: &mut Page, lead: &str, cells: &[Text]) {
    let indent = lead.chars().count();
    let room = page.style.width.saturating_sub(indent).max(20);
    let (mut lines, mut used) = (Vec::<Text>::new(), 0);
    let end = cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |last| last + 1);
    for cell in cells[..end].iter().filter(|cell| !cell.is_empty()) {
        let width = cell.width();
        match lines.last_mut() {
            Some(line) if used + GAP + width <= room => {
                line.spaces(GAP).append(cell);
                used += GAP + width;
            }
            Some(_) if cell.is_blank() => {}
            None if width <= room => (lines, used) = (vec![cell.clone()], width),
            _ => {
                for part in cell.wrap(room - GAP) {
                    let hanging = if lines.is_empty() { 0 } else { GAP };
                    used = hanging + part.width();
                    lines.push(Text::build(|text| text.spaces(hanging).append(&part)));
                }
            }
        }
    }
    for (index, line) in lines.iter().enumerate() {
        page.write(|text| {
            match index {
                _ if lead.is_empty() => text,
                0 => text.paint(Ink::Dim, lead),
                _ => text
                    .paint(Ink::Dim, lead.replace(fork(true), stem(true)).replace(fork(false), stem(false))),
            }
            .append(line);
        });
    }
}
