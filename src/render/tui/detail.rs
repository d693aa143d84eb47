//! The pane that shows the selected row as a tree.

use std::ops::Range;

use foldhash::HashSet;
use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::history::RowId;
use super::motion::{Motion, Viewport};
use super::tree::Item;
use crate::render::text::kit::Text;

/// Deeper levels are indented no further.
const LEVELS: usize = 8;
/// With less room than this after its name, a value that does not fit there wraps under the name.
const ROOM: usize = 24;

#[derive(Default)]
pub struct Detail {
    items: Vec<Item>,
    /// The depths and names of folded branches. They stay folded from row to row.
    folded: HashSet<(usize, String)>,
    /// The wrapped lines, each with its item, and the width that they were made for.
    lines: Vec<(usize, Text)>,
    width: usize,
    cursor: usize,
    viewport: Viewport,
}

impl Detail {
    pub fn show(&mut self, items: Vec<Item>) {
        self.items = items;
        self.lay_out();
    }

    fn selected(&self) -> Option<usize> {
        self.lines.get(self.cursor).map(|&(item, _)| item)
    }

    /// The bytes of the selected field, or else of the nearest that contains it.
    pub fn span(&self) -> Option<Range<usize>> {
        let ancestry = std::iter::successors(self.selected(), |&item| self.parent(item));
        ancestry
            .filter_map(|item| self.items[item].span.clone())
            .next()
    }

    pub fn link(&self) -> Option<RowId> {
        self.items[self.selected()?].link
    }

    pub fn first_link(&self) -> Option<RowId> {
        self.items.first()?.link
    }

    pub fn go(&mut self, motion: Motion) {
        let before = self.selected();
        self.cursor = self.viewport.moved(self.cursor, motion, self.lines.len());
        // One step passes an item that is wholly in sight, however many lines it has.
        let of_item = |line: &usize| self.lines.get(*line).map(|it| it.0) == before;
        let sight =
            self.viewport.top..(self.viewport.top + self.viewport.height).min(self.lines.len());
        self.cursor = match motion {
            Motion::Lines(1) => (self.cursor..sight.end).find(|line| !of_item(line)),
            Motion::Lines(-1) => (sight.start..=self.cursor)
                .rev()
                .find(|line| !of_item(line)),
            _ => None,
        }
        .unwrap_or(self.cursor);
    }

    pub fn click(&mut self, line: usize) {
        self.cursor = (self.viewport.top + line).min(self.lines.len().saturating_sub(1));
    }

    pub fn toggle(&mut self) {
        if self.selected().is_some_and(|item| self.is_folded(item)) {
            self.unfold()
        } else {
            self.fold()
        }
    }

    /// Folds the selected branch, or the one that the selection is in.
    pub fn fold(&mut self) {
        let Some(item) = self.selected() else { return };
        let is_open = self.is_branch(item) && !self.is_folded(item);
        let Some(branch) = is_open.then_some(item).or(self.parent(item)) else {
            return;
        };
        self.folded.insert(self.key(branch));
        self.lay_out();
        self.cursor = self.lines.partition_point(|&(other, _)| other < branch);
    }

    pub fn unfold(&mut self) {
        let Some(item) = self.selected() else { return };
        self.folded.remove(&self.key(item));
        self.lay_out();
        self.cursor = self.lines.partition_point(|&(other, _)| other < item);
    }

    fn parent(&self, item: usize) -> Option<usize> {
        self.items[..item]
            .iter()
            .rposition(|other| other.depth < self.items[item].depth)
    }

    fn is_branch(&self, item: usize) -> bool {
        self.items
            .get(item + 1)
            .is_some_and(|next| next.depth > self.items[item].depth)
    }

    fn key(&self, item: usize) -> (usize, String) {
        (
            self.items[item].depth,
            self.items[item].name.marked().into(),
        )
    }

    fn is_folded(&self, item: usize) -> bool {
        self.is_branch(item) && self.folded.contains(&self.key(item))
    }

    fn lay_out(&mut self) {
        let (mut lines, mut hidden_below) = (Vec::new(), usize::MAX);
        for (
            index,
            Item {
                depth,
                name,
                value,
                link,
                ..
            },
        ) in self.items.iter().enumerate()
        {
            if *depth > hidden_below {
                continue;
            }
            hidden_below = if self.is_folded(index) {
                *depth
            } else {
                usize::MAX
            };
            let mut lead = Text::build(|text| text.spaces(*depth.min(&LEVELS)));
            match self.is_branch(index) {
                true => lead.put(if hidden_below == *depth {
                    "▸ "
                } else {
                    "▾ "
                }),
                false => lead.put(if link.is_some() { "" } else { "  " }),
            };
            let mut rest = value.clone();
            if !name.is_empty() {
                let beside = self.width.saturating_sub(lead.width() + name.width() + 1);
                match beside >= value.width().min(ROOM) {
                    true => _ = lead.append(name).put(" "),
                    false => rest = Text::join([name.clone(), rest], " "),
                }
            }
            let indent = lead.width();
            for line in rest.wrap(self.width.saturating_sub(indent).max(LEVELS)) {
                lines.push((index, lead.append(&line).clone()));
                lead = Text::build(|text| text.spaces(indent));
            }
        }
        self.cursor = self.cursor.min(lines.len().saturating_sub(1));
        self.lines = lines;
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, focused: bool) {
        if std::mem::replace(&mut self.width, area.width.into()) != self.width {
            let item = self.selected().unwrap_or(0);
            self.lay_out();
            self.cursor = self.lines.partition_point(|&(other, _)| other < item);
        }
        self.viewport.height = area.height.into();
        self.viewport.reveal(self.cursor);
        self.viewport.fit(area.height, self.lines.len());
        for (line, index) in self.viewport.lines(self.lines.len()) {
            let (item, text) = &self.lines[index];
            canvas.line(area, line, text);
            if Some(*item) == self.selected() && (focused || self.cursor > 0) {
                canvas.select_line(area, line, focused);
            }
        }
    }
}
