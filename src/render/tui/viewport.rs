//! Scrolling and cursor movement, which work in the same way in every pane.

use std::ops::Range;

/// A movement through lines. Negative amounts go up.
#[derive(Clone, Copy, PartialEq)]
pub enum Motion {
    Lines(isize),
    Pages(isize),
    First,
    Last,
}

/// The part of its lines that a pane shows.
#[derive(Clone, Copy, Default)]
pub struct Viewport {
    /// The index of the first line that is visible.
    pub top: usize,
    pub height: usize,
}

impl Viewport {
    /// Returns the line on which a cursor ends up after the motion.
    pub fn cursor_after(&self, cursor: usize, motion: Motion, line_count: usize) -> usize {
        let page = self.height.max(1) as isize;
        let target = match motion {
            Motion::Lines(lines) => cursor.saturating_add_signed(lines),
            Motion::Pages(pages) => cursor.saturating_add_signed(pages * page),
            Motion::First => 0,
            Motion::Last => line_count,
        };
        target.min(line_count.saturating_sub(1))
    }

    /// Scrolls a pane that has no cursor.
    pub fn scroll(&mut self, motion: Motion, line_count: usize) {
        let possible_tops = (line_count + 1).saturating_sub(self.height);
        self.top = self.cursor_after(self.top, motion, possible_tops);
    }

    /// Scrolls back up if there is unused room below the last line.
    pub fn clamp(&mut self, line_count: usize) {
        self.top = self.top.min(line_count.saturating_sub(self.height));
    }

    /// Scrolls as little as possible to show the line. If that is more than a page, the line is
    /// put in the middle instead.
    pub fn reveal(&mut self, line: usize) {
        let top_with_line_last = (line + 1).saturating_sub(self.height);
        let nearest_top = self.top.max(top_with_line_last).min(line);
        let is_jump = nearest_top.abs_diff(self.top) > self.height;
        self.top = if is_jump {
            line.saturating_sub(self.height / 2)
        } else {
            nearest_top
        };
    }

    /// Returns the indexes of the lines that are visible.
    pub fn visible(&self, line_count: usize) -> Range<usize> {
        self.top..line_count.min(self.top + self.height)
    }
}
