//! Draws a table straight onto the page, as comfy-table would draw it.
//!
//! This is a short cut for the messages listing, which has a table for each message. comfy-table
//! copies and measures every cell several times. docs/performance.md gives the figure, and a test
//! requires the same lines from both.

use comfy_table::LineStyle;

use super::fit::line_width;
use super::table::STYLE;
use super::{Grid, Ink, Page, Text};

/// One line of a cell, after wrapping.
#[derive(Clone, Copy)]
struct CellLine<'a> {
    /// The ink that holds at its start.
    ink: Ink,
    marked: &'a str,
    width: usize,
}

const BLANK: CellLine<'_> = CellLine {
    ink: Ink::Plain,
    marked: "",
    width: 0,
};

impl Page {
    /// Like [`grid`](Self::grid), for a table without titles whose cells are aligned to the left
    /// and never cut.
    pub fn untitled_grid(&mut self, grid: &Grid) {
        let columns = grid.layout(self.style.width);
        if columns.is_empty() {
            return;
        }
        // The lines of the table, one after another, each with an entry for every column.
        let mut cell_lines = Vec::with_capacity(2 * grid.len() * columns.len());
        let mut widths = vec![0; columns.len()];
        for row in grid.rows() {
            let row_start = cell_lines.len();
            for (place, column) in columns.iter().enumerate() {
                for (height, (ink, marked)) in row[column.index].wrapped(column.width).enumerate() {
                    let line_start = row_start + height * columns.len();
                    if line_start == cell_lines.len() {
                        cell_lines.resize(line_start + columns.len(), BLANK);
                    }
                    let width = line_width(marked);
                    widths[place] = widths[place].max(width);
                    cell_lines[line_start + place] = CellLine { ink, marked, width };
                }
            }
        }

        self.write(|text| write_border(text, STYLE.top_border, &widths));
        for cells in cell_lines.chunks(columns.len()) {
            self.write(|text| write_cells(text, cells, &widths));
        }
        self.write(|text| write_border(text, STYLE.bottom_border, &widths));
    }
}

fn write_border(text: &mut Text, style: LineStyle, widths: &[usize]) {
    text.ink(Ink::Dim);
    for (place, width) in widths.iter().enumerate() {
        let corner = if place == 0 {
            style.left
        } else {
            style.junction
        };
        // A cell has a space on each side.
        text.glyphs(corner, 1).glyphs(style.fill, width + 2);
    }
    text.glyphs(style.right, 1).ink(Ink::Plain);
}

fn write_cells(text: &mut Text, cells: &[CellLine<'_>], widths: &[usize]) {
    let style = STYLE.content_lines;
    text.ink(Ink::Dim);
    for (place, (cell, width)) in cells.iter().zip(widths).enumerate() {
        let border = if place == 0 {
            style.left
        } else {
            style.junction
        };
        text.glyphs(border, 1).put(" ");
        if !cell.marked.is_empty() {
            text.ink(cell.ink)
                .push(cell.marked.as_bytes())
                .ink(Ink::Dim);
        }
        text.spaces(width - cell.width + 1);
    }
    text.glyphs(style.right, 1).ink(Ink::Plain);
}

impl Text {
    /// Appends a character of a table's style this many times, if the style has it.
    fn glyphs(&mut self, glyph: Option<char>, count: usize) -> &mut Self {
        if let Some(glyph) = glyph {
            let mut buffer = [0; char::MAX_LEN_UTF8];
            let bytes = glyph.encode_utf8(&mut buffer).as_bytes();
            // Each round doubles what is there.
            let (start, size) = (self.size(), count * bytes.len());
            self.push(bytes);
            while self.size() - start < size {
                let done = self.size() - start;
                self.marked
                    .extend_from_within(start..start + done.min(size - done));
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Bodies;
    use crate::render::text::kit::{Clock, Column, Style};
    use crate::views::Extent;

    /// Returns each character that is no space with its ink, and the text of all lines.
    fn appearance(page: &Page) -> (Vec<(Ink, char)>, Vec<String>) {
        let mut inked = Vec::new();
        for line in page.lines() {
            for (ink, span) in line.spans() {
                inked.extend(span.chars().filter(|&it| it != ' ').map(|it| (ink, it)));
            }
        }
        (inked, page.lines().map(|line| line.plain()).collect())
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn it_draws_what_comfy_table_draws(
            rows in prop::collection::vec(prop::array::uniform3("[a-c 键é│\x1b|]{0,50}"), 0..5),
            width in 20..130usize,
        ) {
            let mut grid = Grid::new(&[Column::left(""); 3]);
            for row in rows {
                grid.row(row.map(|cell| {
                    let lines = cell.split('|').zip([Ink::Plain, Ink::Error].into_iter().cycle());
                    Text::join(lines.map(|(line, ink)| Text::from_wire(line).in_ink(ink)), "\n")
                }));
            }
            let style = Style {
                width,
                height: None,
                colour: true,
                ascii: false,
                extent: Extent::Complete,
                bodies: Bodies::Shown,
                clock: Clock::new(None, Default::default()),
                input: Default::default(),
            };
            let [mut theirs, mut ours] = [(); 2].map(|()| Page::buffer(style.clone()));
            theirs.grid(&grid);
            ours.untitled_grid(&grid);
            prop_assert_eq!(appearance(&ours), appearance(&theirs));
        }
    }
}
