//! Tables that fit the terminal.
//!
//! A table that is too wide first drops its *spare* columns, and then wraps the cells of its widest
//! ones. An *unbroken* column is the last to be wrapped.

use comfy_table::presets::UTF8_FULL_CONDENSED;
use comfy_table::{Cell, CellAlignment, Table, TableStyle};

use super::{Ink, Text};

const STYLE: TableStyle = UTF8_FULL_CONDENSED;
/// The width of a border and of the padding on both sides of a cell.
const CELL_MARGIN: usize = 3;
/// A column is narrowed below this width only when no spare column is left to drop.
const READABLE_WIDTH: usize = 22;
/// Unbroken columns are spared only while the other columns can still be this wide.
const CRAMPED_WIDTH: usize = 10;
/// No column is narrowed below this, which is the width of the widest character.
const LEAST_WIDTH: usize = 2;

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    alignment: CellAlignment,
    /// If it is spare, its place in the order in which columns are dropped from a table that is too
    /// wide.
    spare: Option<u8>,
    pub is_unbroken: bool,
}

impl Column {
    pub const fn left(title: &'static str) -> Column {
        Column {
            title,
            alignment: CellAlignment::Left,
            spare: None,
            is_unbroken: false,
        }
    }

    pub const fn right(title: &'static str) -> Column {
        Column {
            alignment: CellAlignment::Right,
            ..Column::left(title)
        }
    }

    pub fn is_right_aligned(&self) -> bool {
        self.alignment == CellAlignment::Right
    }

    /// Marks it as a column of words, such as addresses, that are hard to read when wrapped.
    pub const fn unbroken(self) -> Column {
        Column {
            is_unbroken: true,
            ..self
        }
    }

    /// Marks it as a column that a narrow terminal may do without. The lowest `rank` is dropped
    /// first.
    pub const fn spare(self, rank: u8) -> Column {
        Column {
            spare: Some(rank),
            ..self
        }
    }
}

/// A table. A column with nothing in it is left out, and so is a header with no titles.
pub struct Grid {
    columns: Vec<Column>,
    titles: Vec<Text>,
    rows: Vec<Vec<Text>>,
    row_height: usize,
}

impl Grid {
    pub fn new(columns: &[Column]) -> Grid {
        let titles = columns
            .iter()
            .map(|column| Text::of(Ink::Strong, column.title))
            .collect();
        Grid {
            columns: columns.to_vec(),
            titles,
            rows: Vec::new(),
            row_height: usize::MAX,
        }
    }

    /// Cuts cells after this many lines. Otherwise they wrap as far as they need.
    pub fn row_height(self, row_height: usize) -> Grid {
        Grid { row_height, ..self }
    }

    /// Replaces the columns' titles with ones that are only known at run time.
    pub fn titled(mut self, titles: impl IntoIterator<Item = Text>) -> Grid {
        for (place, title) in self.titles.iter_mut().zip(titles) {
            *place = title;
        }
        self
    }

    /// Adds a row. Missing cells are left empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Text>) {
        let cells = cells
            .into_iter()
            .chain(std::iter::repeat_with(Text::default));
        self.rows.push(cells.take(self.columns.len()).collect());
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
    }

    pub fn rows(&self) -> &[Vec<Text>] {
        &self.rows
    }

    /// Returns the columns that are not empty, each with its index in a row.
    pub fn filled_columns(&self) -> Vec<(usize, Column)> {
        let filled = self.columns_with_content().into_iter();
        filled
            .map(|column| (column.index, self.columns[column.index]))
            .collect()
    }

    /// Returns the titles of the columns for which `width` has no room.
    pub fn dropped(&self, width: usize) -> Vec<&'static str> {
        let shown = self.layout(width);
        let mut dropped = self.columns_with_content();
        dropped.retain(|column| shown.iter().all(|kept| kept.index != column.index));
        dropped
            .iter()
            .map(|column| self.columns[column.index].title)
            .collect()
    }

    /// Returns the columns that are not empty, each as wide as its widest cell or its title.
    fn columns_with_content(&self) -> Vec<Measured> {
        let mut measured = Vec::new();
        for (index, title) in self.titles.iter().enumerate() {
            let widest = self
                .rows
                .iter()
                .map(|row| row[index].width())
                .max()
                .unwrap_or(0);
            if widest > 0 {
                measured.push(Measured {
                    index,
                    width: widest.max(title.width()),
                });
            }
        }
        measured
    }

    /// Chooses the columns to show in `width`. Spare ones are dropped until the rest can be read, and
    /// then the widest are narrowed.
    fn layout(&self, width: usize) -> Vec<Measured> {
        let mut shown = self.columns_with_content();
        while table_width(shown.iter().map(|column| column.width.min(READABLE_WIDTH))) > width {
            let ranks = shown.iter().map(|column| self.columns[column.index].spare);
            let spare = ranks.enumerate().filter_map(|(at, rank)| Some((rank?, at)));
            let Some((_, at)) = spare.min() else { break };
            shown.remove(at);
        }
        narrow(&mut shown, width, |index| self.columns[index].is_unbroken);
        shown
    }

    /// Returns the table's lines, with dim borders.
    pub(super) fn lines(&self, width: usize) -> impl Iterator<Item = Text> {
        let layout = self.layout(width);
        let cells = |row: &[Text]| -> Vec<Cell> {
            layout
                .iter()
                .map(|column| self.cell(&row[column.index], column))
                .collect()
        };
        let mut table = Table::new();
        table.load_style(STYLE);
        if self.titles.iter().any(|title| !title.is_empty()) {
            table.set_header(cells(&self.titles));
        }
        table.add_rows(self.rows.iter().map(|row| cells(row)));
        let lines: Vec<_> = table.lines().filter(|_| !layout.is_empty()).collect();
        lines
            .into_iter()
            .map(|line| Text::inked(Ink::Dim, line.as_bytes()))
    }

    /// Makes a cell in which each line starts in its own ink and ends in the borders' ink. The text
    /// is wrapped here, because comfy-table does not know where an ink starts and ends.
    fn cell(&self, content: &Text, column: &Measured) -> Cell {
        let mut wrapped = Text::default();
        for (index, line) in content
            .wrap_within(column.width, self.row_height)
            .iter()
            .enumerate()
        {
            wrapped
                .put(if index > 0 { "\n" } else { "" })
                .append(line)
                .ink(Ink::Dim);
        }
        Cell::new(wrapped.marked()).set_alignment(self.columns[column.index].alignment)
    }
}

/// A column of a grid, and the width of its content.
pub(super) struct Measured {
    pub index: usize,
    pub width: usize,
}

/// Narrows the widest columns until the table fits in `width`, and returns whether it had to.
/// `is_unbroken` is asked with the index of a column.
pub(super) fn narrow(
    columns: &mut [Measured],
    width: usize,
    is_unbroken: impl Fn(usize) -> bool,
) -> bool {
    if table_width(columns.iter().map(|column| column.width)) <= width {
        return false;
    }
    // No column is to be wider than `cap`, except that an unbroken one may reach `floor`.
    let narrowed = |column: &Measured, (cap, floor): (usize, usize)| {
        let floor = if is_unbroken(column.index) { floor } else { 0 };
        column.width.min(cap.max(floor))
    };
    let widest = columns.iter().map(|column| column.width).max().unwrap_or(0);
    let highest_cap = widest.max(CRAMPED_WIDTH).min(width.saturating_sub(1));
    // The limits are tried from the loosest to the tightest, and the first that fit are used.
    let sparing_unbroken = (CRAMPED_WIDTH..=highest_cap)
        .rev()
        .map(|cap| (cap, READABLE_WIDTH));
    // A table that is too wide even so has to break its unbroken columns too.
    let breaking_all = (LEAST_WIDTH..=highest_cap).rev().map(|cap| (cap, 0));
    let limits = sparing_unbroken
        .chain(breaking_all)
        .find(|&limits| table_width(columns.iter().map(|it| narrowed(it, limits))) <= width)
        .unwrap_or((LEAST_WIDTH, 0));
    for column in columns {
        column.width = narrowed(column, limits);
    }
    true
}

/// Returns the width of a table whose columns have content of these widths.
fn table_width(contents: impl Iterator<Item = usize>) -> usize {
    let widths = contents.map(|width| width + CELL_MARGIN);
    let last_border = 1;
    widths.sum::<usize>() + last_border
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_table_drops_what_is_spare_and_stays_aligned() {
        let mut grid = Grid::new(&[
            Column::left("Name"),
            Column::left("Note").spare(0),
            Column::right("N"),
        ]);
        grid.row([
            Text::from_wire("机械键盘".repeat(9)),
            "a spare remark".into(),
            Text::of(Ink::Error, 7),
        ]);
        assert_eq!(grid.dropped(30), ["Note"]);
        let widths: Vec<_> = grid.lines(30).map(|line| line.width()).collect();
        assert_eq!(widths, [30; 8]);
    }
}
