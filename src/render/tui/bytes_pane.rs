//! The pane with a hex dump of the selected row, in which the selected field is highlighted.

use std::ops::Range;

use ratatui::layout::Rect;

use super::canvas::{Canvas, Focus};
use super::viewport::{Motion, Viewport};
use crate::render::text::kit::{Ink, Text, value};

/// The first of these that fits into the pane is used, or else [`MIN_BYTES_PER_LINE`].
const BYTES_PER_LINE: [usize; 3] = [32, 16, 8];
const MIN_BYTES_PER_LINE: usize = 4;

// A line looks like `0010  61 62 63  abc`.
const MIN_OFFSET_DIGITS: usize = 4;
/// A byte takes two digits and a space.
const HEX_COLUMNS_PER_BYTE: usize = 3;
/// These are the two spaces after the offset, and one more before the characters.
const GAP_COLUMNS: usize = 3;

#[derive(Default)]
pub struct BytesPane {
    /// The row's bytes, with credentials masked.
    bytes: Vec<u8>,
    /// The bytes that were highlighted when the pane was last drawn.
    highlighted: Option<Range<usize>>,
    bytes_per_line: usize,
    viewport: Viewport,
}

impl BytesPane {
    pub fn show(&mut self, bytes: &[u8]) {
        self.bytes = bytes.into();
        self.highlighted = None;
        self.viewport.top = 0;
    }

    /// Returns how many columns a line with that many bytes takes.
    pub fn line_width(&self, bytes_per_line: usize) -> usize {
        let offset_digits = self.bytes.len().max(1).ilog(16) as usize + 1;
        let hex_columns = HEX_COLUMNS_PER_BYTE * bytes_per_line;
        offset_digits.max(MIN_OFFSET_DIGITS) + GAP_COLUMNS + hex_columns + bytes_per_line
    }

    fn line_count(&self) -> usize {
        self.bytes.len().div_ceil(self.bytes_per_line.max(1))
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.viewport.scroll(motion, self.line_count());
    }

    /// Draws the pane. `field` is the range of the bytes to highlight.
    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, field: Option<Range<usize>>) {
        let bytes_per_line = BYTES_PER_LINE
            .into_iter()
            .find(|&count| self.line_width(count) <= area.width.into())
            .unwrap_or(MIN_BYTES_PER_LINE);
        let has_changed = field != self.highlighted || bytes_per_line != self.bytes_per_line;
        self.highlighted = field;
        self.bytes_per_line = bytes_per_line;
        self.viewport.height = area.height.into();

        // The pane scrolls only after a change, so that the user can scroll away from the field.
        if has_changed {
            self.reveal_highlighted();
        }
        self.viewport.clamp(self.line_count());

        if self.bytes.is_empty() {
            canvas.line(area, 0, &Text::of(Ink::Dim, "none"));
        }
        for (row, index) in area.rows().zip(self.viewport.visible(self.line_count())) {
            self.draw_line(canvas, row, index * bytes_per_line);
        }
    }

    /// Scrolls to the start of the highlighted bytes, with as many of them as fit.
    fn reveal_highlighted(&mut self) {
        let Some(field) = &self.highlighted else {
            return;
        };
        let first_line = field.start / self.bytes_per_line;
        let last_line = (field.end - 1) / self.bytes_per_line;
        let last_that_fits = first_line + self.viewport.height.saturating_sub(1);
        self.viewport.reveal(last_line.min(last_that_fits));
        self.viewport.reveal(first_line);
    }

    /// Draws the line that starts with the byte at `offset`.
    fn draw_line(&self, canvas: &mut Canvas<'_>, row: Rect, offset: usize) {
        let bytes = &self.bytes[offset..self.bytes.len().min(offset + self.bytes_per_line)];
        let mut text = Text::default();
        value::hex_line(&mut text, offset, bytes, self.bytes_per_line);
        canvas.line(row, 0, &text);

        let Some(field) = &self.highlighted else {
            return;
        };
        let start = field.start.saturating_sub(offset).min(bytes.len());
        let end = field.end.saturating_sub(offset).min(bytes.len());
        if start >= end {
            return;
        }

        // The width of the offset varies, so the columns are counted from the end of the line.
        let characters_column = text.width() - bytes.len();
        let hex_column = characters_column - 1 - HEX_COLUMNS_PER_BYTE * self.bytes_per_line;
        let hex_of = |byte: usize| hex_column + HEX_COLUMNS_PER_BYTE * byte;
        // The space after the last byte is not highlighted.
        let in_hex = hex_of(start)..hex_of(end) - 1;
        let in_characters = characters_column + start..characters_column + end;
        for columns in [in_hex, in_characters] {
            let cells = Rect::new(row.x + columns.start as u16, row.y, columns.len() as u16, 1);
            canvas.highlight(cells.intersection(row), Focus::Focused);
        }
    }
}
