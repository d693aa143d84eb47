//! Draws a table straight onto the page, as comfy-table would draw it.
//!
//! This is a short cut for the messages listing, which has a table for each message. comfy-table
//! copies and measures every cell several times. docs/performance.md gives the figure, and a test
//! requires the same lines from both.

use super::fit::Line;
use super::table::{Measured, narrow};
use super::{Ink, Page, Text};

/// The left corner, the junction and the right corner of a border.
type Corners = [&'static str; 3];
const TOP: Corners = ["┌", "┬", "┐"];
const BOTTOM: Corners = ["└", "┴", "┘"];
/// A border is copied from this, in as many pieces as it takes.
const RULE: &str = "────────────────────────────────";

/// A table without titles, whose cells are aligned to the left and never cut. Once it is drawn, it
/// is empty, and its buffers serve the next table.
#[derive(Default)]
pub struct DirectTable<const COLUMNS: usize> {
    rows: Vec<[Text; COLUMNS]>,
    /// How many of `rows` are in use.
    row_count: usize,
}

impl<const COLUMNS: usize> DirectTable<COLUMNS> {
    /// Adds a row, and returns its empty cells to be written.
    pub fn add_row(&mut self) -> &mut [Text; COLUMNS] {
        if self.row_count == self.rows.len() {
            self.rows.push(std::array::from_fn(|_| Text::new()));
        }
        let cells = &mut self.rows[self.row_count];
        self.row_count += 1;
        cells.iter_mut().for_each(Text::clear);
        cells
    }

    /// Draws the rows within the page's width. A column with nothing in it is left out.
    pub fn draw(&mut self, page: &mut Page) {
        let rows = &self.rows[..std::mem::take(&mut self.row_count)];
        let mut lines = side_by_side(rows, |_, cell| cell.measured_lines());
        let mut columns = filled_columns(&lines);
        if columns.is_empty() {
            return;
        }

        let is_narrowed = narrow(&mut columns, page.style.width, |_| false);
        if is_narrowed || columns.len() < COLUMNS {
            lines = side_by_side(rows, |index, cell| {
                let column = columns.iter().find(|column| column.index == index);
                column.into_iter().flat_map(|it| cell.wrapped(it.width))
            });
            for column in &mut columns {
                column.width = widest(&lines, column.index);
            }
        }

        page.write(|text| write_border(text, TOP, &columns));
        for cells in &lines {
            page.write(|text| write_cells(text, cells, &columns));
        }
        page.write(|text| write_border(text, BOTTOM, &columns));
    }
}

/// Returns the lines of a table, each with one line of every column. `lines_of` breaks a cell into
/// lines, and is also given the index of its column.
fn side_by_side<'a, const COLUMNS: usize, Lines: Iterator<Item = Line<'a>>>(
    rows: &'a [[Text; COLUMNS]],
    lines_of: impl Fn(usize, &'a Text) -> Lines,
) -> Vec<[Line<'a>; COLUMNS]> {
    let mut lines = Vec::with_capacity(2 * rows.len());
    for row in rows {
        let top = lines.len();
        for (index, cell) in row.iter().enumerate() {
            for (height, line) in (top..).zip(lines_of(index, cell)) {
                if height == lines.len() {
                    lines.push([Line::BLANK; COLUMNS]);
                }
                lines[height][index] = line;
            }
        }
    }
    lines
}

fn filled_columns<const COLUMNS: usize>(lines: &[[Line<'_>; COLUMNS]]) -> Vec<Measured> {
    let columns = (0..COLUMNS).map(|index| Measured {
        index,
        width: widest(lines, index),
    });
    columns.filter(|column| column.width > 0).collect()
}

fn widest<const COLUMNS: usize>(lines: &[[Line<'_>; COLUMNS]], column: usize) -> usize {
    let widths = lines.iter().map(|cells| cells[column].width);
    widths.max().unwrap_or(0)
}

fn write_border(text: &mut Text, [left, junction, right]: Corners, columns: &[Measured]) {
    text.ink(Ink::Dim);
    for (place, column) in columns.iter().enumerate() {
        text.put(if place == 0 { left } else { junction });
        // A cell has a space on each side.
        let mut bytes_left = (column.width + 2) * '─'.len_utf8();
        while bytes_left > 0 {
            let piece = &RULE[..bytes_left.min(RULE.len())];
            text.put(piece);
            bytes_left -= piece.len();
        }
    }
    text.put(right).ink(Ink::Plain);
}

fn write_cells(text: &mut Text, cells: &[Line<'_>], columns: &[Measured]) {
    text.ink(Ink::Dim).put("│ ");
    for (place, column) in columns.iter().enumerate() {
        if place > 0 {
            text.put(" ┆ ");
        }
        let cell = cells[column.index];
        if !cell.marked.is_empty() {
            text.ink(cell.ink).push(cell.marked).ink(Ink::Dim);
        }
        text.spaces(column.width - cell.width);
    }
    text.put(" │").ink(Ink::Plain);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Bodies;
    use crate::render::text::kit::{Clock, Column, Grid, Style};
    use crate::views::Extent;

    /// A cell with controls, with our own glyphs, with characters that are wide or have no width,
    /// and with sequences whose width is not the sum of their parts. A bar stands for a line break.
    const CELL: &str = "([a-c |]|5 ms|[键é│…\x1b\t\n\u{9b}\u{202e}\u{e0021}\u{301}\u{200b}\u{f0000}]\
        |👨\u{200d}👩\u{200d}👧|☎\u{fe0f}|🇫🇷|لا){0,40}|[\u{200b}|]{0,3}";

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

    fn in_two_inks(cell: &str) -> Text {
        let lines = cell.split('|').zip([Ink::Plain, Ink::Error].iter().cycle());
        let lines = lines.map(|(line, &ink)| Text::from_wire(line).in_ink(ink));
        Text::join(lines, "\n")
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn it_draws_what_comfy_table_draws(
            tables in prop::array::uniform2(prop::collection::vec(prop::array::uniform3(CELL), 0..5)),
            width in 10..130usize,
            colour: bool,
        ) {
            let style = Style {
                width,
                height: None,
                colour,
                ascii: false,
                extent: Extent::Complete,
                bodies: Bodies::Shown,
                clock: Clock::new(None, Default::default()),
                input: Default::default(),
            };
            let [mut theirs, mut ours] = [(); 2].map(|()| Page::buffer(style.clone()));
            let mut table = DirectTable::<3>::default();
            for rows in tables {
                let mut grid = Grid::new(&[Column::left(""); 3]);
                for row in rows {
                    let row = row.map(|cell| in_two_inks(&cell));
                    for (cell, content) in table.add_row().iter_mut().zip(&row) {
                        cell.append(content);
                    }
                    grid.row(row);
                }
                theirs.grid(&grid);
                table.draw(&mut ours);
            }
            let [(our_inks, our_lines), (their_inks, their_lines)] = [ours, theirs].map(|it| appearance(&it));
            prop_assert_eq!(our_lines, their_lines);
            prop_assert!(our_inks == their_inks || !colour);
        }
    }
}
