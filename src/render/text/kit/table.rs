//! Tables that fit the terminal.

use comfy_table::presets::UTF8_FULL_CONDENSED;
use comfy_table::{Cell, CellAlignment, Table};

use super::{Ink, Text};

/// A border and the padding on both sides of a cell.
const MARGIN: usize = 3;
/// A column that has to give way keeps this much, if others can be dropped instead.
const READABLE: usize = 22;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    alignment: CellAlignment,
    /// Where it stands in the order of columns to drop when the table is too wide.
    spare: Option<u8>,
}

impl Column {
    pub const fn left(title: &'static str) -> Column {
        Column {
            title,
            alignment: CellAlignment::Left,
            spare: None,
        }
    }

    pub const fn right(title: &'static str) -> Column {
        Column {
            alignment: CellAlignment::Right,
            ..Column::left(title)
        }
    }

    /// A narrow terminal may do without it. The lowest `rank` goes first.
    pub const fn spare(self, rank: u8) -> Column {
        Column {
            spare: Some(rank),
            ..self
        }
    }
}

/// A column with nothing in it is left out, and so is a header with no titles.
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

    /// Cells are cut after this many lines. Otherwise they wrap as far as they need.
    pub fn row_height(self, row_height: usize) -> Grid {
        Grid { row_height, ..self }
    }

    /// With titles that are not known in advance.
    pub fn titled(mut self, titles: impl IntoIterator<Item = Text>) -> Grid {
        self.titles
            .iter_mut()
            .zip(titles)
            .for_each(|(place, title)| *place = title);
        self
    }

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

    /// The titles of the columns for which `width` has no room.
    pub fn dropped(&self, width: usize) -> Vec<&'static str> {
        let shown = self.layout(width);
        let is_dropped = |&(index, _): &(usize, usize)| shown.iter().all(|&(it, _)| it != index);
        self.natural()
            .into_iter()
            .filter(is_dropped)
            .map(|(index, _)| self.columns[index].title)
            .collect()
    }

    /// The index and width of each column that has content.
    fn natural(&self) -> Vec<(usize, usize)> {
        let measure = |(index, title): (usize, &Text)| {
            let widest = self
                .rows
                .iter()
                .map(|row| row[index].width())
                .max()
                .filter(|&it| it > 0)?;
            Some((index, widest.max(title.width())))
        };
        self.titles.iter().enumerate().filter_map(measure).collect()
    }

    /// Drops spare columns until the rest is readable, then narrows the widest.
    fn layout(&self, width: usize) -> Vec<(usize, usize)> {
        let mut shown = self.natural();
        let total = |shown: &[(usize, usize)], cap: usize| {
            1 + shown
                .iter()
                .map(|&(_, natural)| natural.min(cap) + MARGIN)
                .sum::<usize>()
        };
        while total(&shown, READABLE) > width {
            let spare = shown
                .iter()
                .enumerate()
                .filter_map(|(at, it)| Some((self.columns[it.0].spare?, at)));
            let Some((_, at)) = spare.min() else { break };
            shown.remove(at);
        }
        let cap = (2..width)
            .rev()
            .find(|&cap| total(&shown, cap) <= width)
            .unwrap_or(2);
        shown
            .into_iter()
            .map(|(index, natural)| (index, natural.min(cap)))
            .collect()
    }

    /// Cells are wrapped here, since comfy-table would let a cell's ink run on into the borders.
    pub(super) fn lines(&self, width: usize) -> impl Iterator<Item = Text> {
        let layout = self.layout(width);
        let cells = |row: &[Text], height| {
            let cell = |&(index, width): &(usize, usize)| {
                let lines = row[index].wrap_within(width, height);
                let lines: Vec<_> = lines.iter().map(Text::marked).collect();
                Cell::new_owned(lines.join("\n")).set_alignment(self.columns[index].alignment)
            };
            layout.iter().map(cell).collect::<Vec<_>>()
        };
        let mut table = Table::new();
        table.load_style(UTF8_FULL_CONDENSED);
        if self.titles.iter().any(|title| !title.is_empty()) {
            table.set_header(cells(&self.titles, self.row_height));
        }
        table.add_rows(self.rows.iter().map(|row| cells(row, self.row_height)));
        let lines: Vec<_> = table.lines().filter(|_| !layout.is_empty()).collect();
        lines.into_iter().map(|line| dim_borders(&line))
    }
}

fn dim_borders(line: &str) -> Text {
    if !line.starts_with('│') {
        return Text::of(Ink::Dim, line);
    }
    let mut text = Text::default();
    let mut done = 0;
    for (at, border) in line.match_indices(['│', '┆']) {
        text.marked.extend_from_slice(&line.as_bytes()[done..at]);
        text.ink(Ink::Dim)
            .marked
            .extend_from_slice(border.as_bytes());
        text.ink(Ink::Plain);
        done = at + border.len();
    }
    text.marked.extend_from_slice(&line.as_bytes()[done..]);
    text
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
