//! The pane that lists the rows, with one line for each.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Focus};
use super::history::{History, RowId};
use super::rows::Rows;
use super::viewport::{Motion, Viewport};
use crate::render::text::kit::{Clock, Ink, Text, describe, text};

const HEADER_LINES: usize = 1;
/// The columns for the selection's `>` and a finding's sign.
const MARGIN_WIDTH: usize = 2;
const MIN_PACKET_WIDTH: usize = 4;
/// Times look as they do in the evidence of a finding.
const TIME_DECIMALS: usize = 3;
/// The columns for the arrow that shows a command's direction, and a space.
const ARROW_WIDTH: usize = 3;
/// The columns for a command's name. A longer name pushes its details to the right.
const LABEL_WIDTH: usize = 18;

#[derive(Default)]
pub struct ListPane {
    pub rows: Rows,
    /// The row that was last selected. If the filter hides it, the next listed row is selected in
    /// its place, so that the selection outlasts a change of filter.
    anchor: RowId,
    /// The selection stays on the newest row.
    pub follows_tail: bool,
    viewport: Viewport,
    /// The row at the top. Unlike its index, it stays the same when older rows are forgotten.
    top_row: RowId,
}

impl ListPane {
    /// Returns the position of the selection among the listed rows.
    pub fn selected_index(&self, history: &History) -> usize {
        let last = self.rows.count(history).saturating_sub(1);
        if self.follows_tail {
            last
        } else {
            self.rows.index_of(self.anchor, history).min(last)
        }
    }

    /// Returns `None` if no row is listed.
    pub fn selected_row(&self, history: &History) -> Option<RowId> {
        self.rows.at(self.selected_index(history), history)
    }

    pub fn select(&mut self, row: RowId) {
        self.anchor = row;
        self.follows_tail = false;
    }

    fn select_index(&mut self, index: usize, history: &History) {
        if let Some(row) = self.rows.at(index, history) {
            self.select(row);
        }
    }

    pub fn move_selection(&mut self, motion: Motion, history: &History) {
        let current = self.selected_index(history);
        let count = self.rows.count(history);
        self.select_index(self.viewport.cursor_after(current, motion, count), history);
    }

    /// Selects the row on that line of the pane.
    pub fn click(&mut self, line: usize, history: &History) {
        if let Some(offset) = line.checked_sub(HEADER_LINES) {
            self.select_index(self.viewport.top + offset, history);
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, history: &History, focus: Focus) {
        let count = self.rows.count(history);
        let selected = self.selected_index(history);
        self.scroll_to(selected, area, history);
        let selected_line = HEADER_LINES + selected.saturating_sub(self.viewport.top);

        let mut lines = vec![Cells::header()];
        for index in self.viewport.visible(count) {
            if let Some(id) = self.rows.at(index, history) {
                lines.push(Cells::of_row(id, history, &canvas.style.clock).unwrap_or_default());
            }
        }
        let widths = ColumnWidths::fitting(&lines);
        for (line, cells) in lines.iter().enumerate() {
            let pointer = if line == selected_line { ">" } else { " " };
            canvas.line(area, line, &cells.join(pointer, &widths));
        }
        if count > 0 {
            canvas.highlight_line(area, selected_line, focus);
        }
    }

    /// Fits the viewport to the area, and scrolls so that the row at `index` is visible.
    fn scroll_to(&mut self, index: usize, area: Rect, history: &History) {
        self.viewport.top = self.rows.index_of(self.top_row, history);
        self.viewport.height = usize::from(area.height).saturating_sub(HEADER_LINES);
        self.viewport.reveal(index);
        self.viewport.clamp(self.rows.count(history));
        if let Some(row) = self.rows.at(self.viewport.top, history) {
            self.top_row = row;
        }
    }
}

/// The cells of one line of the list.
#[derive(Default)]
struct Cells {
    /// The sign of the gravest finding that points at the row.
    sign: Text,
    packet: Text,
    time: Text,
    conn_and_channel: Text,
    command: Text,
}

/// The widths of the columns that adapt to the visible rows.
struct ColumnWidths {
    packet: usize,
    time: usize,
    conn_and_channel: usize,
}

impl Cells {
    fn header() -> Cells {
        Cells {
            sign: Text::default(),
            packet: text!(Ink::Dim, "Pkt"),
            time: text!(Ink::Dim, "Time"),
            conn_and_channel: text!(Ink::Dim, "Conn/Ch"),
            command: text!(Ink::Dim, "   Command"),
        }
    }

    /// Returns `None` if the row cannot be read.
    fn of_row(id: RowId, history: &History, clock: &Clock) -> Option<Cells> {
        let row = history.row(id)?;
        let headline = history.headline(id)?;
        let mut cells = Cells::default();
        if let Some(severity) = row.severity {
            cells.sign = Text::of(severity.into(), describe::sign(severity));
        }
        if let Some(stamp) = row.stamp {
            let time = clock.moment(stamp, TIME_DECIMALS).plain();
            cells.packet = Text::of(Ink::Dim, stamp.packet);
            cells.time = Text::of(Ink::Dim, time.trim());
        }
        if let Some(number) = row.connection() {
            describe::place(&mut cells.conn_and_channel, number, row.channel);
        }
        cells
            .command
            .put(row.from.map_or("  ", describe::arrow))
            .put(" ")
            .append(&headline.label)
            .pad_to(ARROW_WIDTH + LABEL_WIDTH)
            .append(&headline.details)
            .append(&headline.remark);
        Some(cells)
    }

    /// Joins the cells into a line. The packet and the time are aligned to the right.
    fn join(&self, pointer: &'static str, widths: &ColumnWidths) -> Text {
        let mut line = Text::from(pointer);
        line.append(&self.sign).pad_to(MARGIN_WIDTH);
        line.spaces(widths.packet - self.packet.width());
        line.append(&self.packet).put(" ");
        line.spaces(widths.time - self.time.width());
        line.append(&self.time).put("  ");
        line.append(&self.conn_and_channel);
        line.spaces(widths.conn_and_channel - self.conn_and_channel.width());
        line.put(" ").append(&self.command);
        line
    }
}

impl ColumnWidths {
    fn fitting(lines: &[Cells]) -> ColumnWidths {
        let widest = |cell: fn(&Cells) -> &Text| {
            let widths = lines.iter().map(|cells| cell(cells).width());
            widths.max().unwrap_or(0)
        };
        ColumnWidths {
            packet: widest(|cells| &cells.packet).max(MIN_PACKET_WIDTH),
            time: widest(|cells| &cells.time),
            conn_and_channel: widest(|cells| &cells.conn_and_channel),
        }
    }
}
