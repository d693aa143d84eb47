//! The pane that shows the selected row's bytes, with those of the selected field marked.

use std::ops::Range;

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::motion::{Motion, Viewport};
use crate::render::text::kit::{Ink, Text, value};

#[derive(Default)]
pub struct Bytes {
    /// With credentials masked.
    bytes: Vec<u8>,
    marked: Option<Range<usize>>,
    across: usize,
    viewport: Viewport,
}

impl Bytes {
    pub fn show(&mut self, bytes: &[u8]) {
        (self.bytes, self.marked, self.viewport.top) = (bytes.into(), None, 0);
    }

    /// The columns that a line of so many bytes takes.
    pub fn width(&self, across: usize) -> usize {
        let digits = self
            .bytes
            .len()
            .checked_ilog2()
            .map_or(0, |bits| bits as usize / 4 + 1);
        digits.max(4) + 3 + 4 * across
    }

    fn count(&self) -> usize {
        self.bytes.len().div_ceil(self.across.max(1))
    }

    pub fn go(&mut self, motion: Motion) {
        self.viewport.scroll(motion, self.count());
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, span: Option<Range<usize>>) {
        let across = [32, 16, 8]
            .into_iter()
            .find(|&it| self.width(it) <= area.width.into())
            .unwrap_or(4);
        self.viewport.height = area.height.into();
        if let Some(span) = span
            .as_ref()
            .filter(|_| (&span, across) != (&self.marked, self.across))
        {
            let first = span.start / across;
            self.viewport.reveal(
                ((span.end - 1) / across).min(first + self.viewport.height.saturating_sub(1)),
            );
            self.viewport.reveal(first);
        }
        (self.marked, self.across) = (span, across);
        self.viewport.fit(area.height, self.count());
        if self.bytes.is_empty() {
            canvas.line(area, 0, &Text::of(Ink::Dim, "none"));
        }
        for (line, index) in self.viewport.lines(self.count()) {
            let start = index * across;
            let bytes = &self.bytes[start..self.bytes.len().min(start + across)];
            let mut text = Text::default();
            value::hex_line(&mut text, start, bytes, across);
            canvas.line(area, line, &text);

            let Some(span) = &self.marked else { continue };
            let [from, to] =
                [span.start, span.end].map(|at| at.saturating_sub(start).min(bytes.len()));
            let characters = text.width() - bytes.len();
            let hex = characters - 1 - 3 * across;
            for columns in [
                hex + 3 * from..hex + 3 * to - 1,
                characters + from..characters + to,
            ] {
                let cells = Rect::new(
                    area.x + columns.start as u16,
                    area.y + line as u16,
                    columns.len() as u16,
                    1,
                );
                canvas.select(cells.intersection(area), true);
            }
        }
    }
}
