//! Moving through lines, the same in every pane.

#[derive(Clone, Copy, PartialEq)]
pub enum Motion {
    Lines(isize),
    Pages(isize),
    First,
    Last,
}

/// The lines that a pane shows.
#[derive(Clone, Copy, Default)]
pub struct Viewport {
    pub top: usize,
    pub height: usize,
}

impl Viewport {
    /// Where a cursor ends up among `count` lines.
    pub fn moved(&self, cursor: usize, motion: Motion, count: usize) -> usize {
        let moved = match motion {
            Motion::Lines(lines) => cursor.saturating_add_signed(lines),
            Motion::Pages(pages) => {
                cursor.saturating_add_signed(pages * self.height.max(1) as isize)
            }
            Motion::First => 0,
            Motion::Last => count,
        };
        moved.min(count.saturating_sub(1))
    }

    /// For a pane without a cursor.
    pub fn scroll(&mut self, motion: Motion, count: usize) {
        self.top = self.moved(self.top, motion, (count + 1).saturating_sub(self.height));
    }

    pub fn fit(&mut self, height: u16, count: usize) {
        self.height = height.into();
        self.top = self.top.min(count.saturating_sub(self.height));
    }

    /// Scrolls as little as it can to show the line, or after a jump puts it in the middle.
    pub fn reveal(&mut self, line: usize) {
        let nearest = self
            .top
            .max((line + 1).saturating_sub(self.height))
            .min(line);
        let is_jump = nearest.abs_diff(self.top) > self.height;
        self.top = if is_jump {
            line.saturating_sub(self.height / 2)
        } else {
            nearest
        };
    }

    /// Each line's place in the pane, and its index.
    pub fn lines(&self, count: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        (self.top..count.min(self.top + self.height)).enumerate()
    }
}
