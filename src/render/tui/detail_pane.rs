//! The pane that shows the selected row as a tree whose branches can be folded.

use std::iter;
use std::ops::Range;

use foldhash::HashSet;
use ratatui::layout::Rect;

use super::canvas::{Canvas, Focus};
use super::history::RowId;
use super::outline::Item;
use super::viewport::{Motion, Viewport};
use crate::render::text::kit::Text;

/// Each level is indented by one column, up to this many.
const MAX_INDENT: usize = 8;
/// A long value wraps beside its name if it has this many columns there, and else under the name.
const MIN_VALUE_WIDTH: usize = 24;
/// Text is never wrapped to fewer columns than this, however narrow the pane is.
const MIN_WRAP_WIDTH: usize = 8;

#[derive(Default)]
pub struct DetailPane {
    /// The tree in depth-first order. The methods below refer to an item by its index here.
    items: Vec<Item>,
    /// The branches that are folded. They stay folded when another row is selected.
    folded: HashSet<BranchKey>,
    /// The items that are not folded away, wrapped into lines.
    lines: Vec<Line>,
    /// The width that the lines were wrapped to.
    width: usize,
    /// The index of the selected line.
    cursor: usize,
    viewport: Viewport,
}

/// Recognises the same branch in the trees of different rows.
#[derive(PartialEq, Eq, Hash)]
struct BranchKey {
    depth: usize,
    name: String,
}

struct Line {
    /// The index of the item that this line is part of.
    item: usize,
    text: Text,
}

impl DetailPane {
    pub fn show(&mut self, items: Vec<Item>) {
        self.items = items;
        self.lay_out();
    }

    fn item_on_line(&self, line: usize) -> Option<usize> {
        self.lines.get(line).map(|line| line.item)
    }

    fn selected_item(&self) -> Option<usize> {
        self.item_on_line(self.cursor)
    }

    /// Returns where the selected field lies in the row's bytes. If that is not known, the nearest
    /// enclosing field stands in for it.
    pub fn selected_span(&self) -> Option<Range<usize>> {
        let mut ancestors = iter::successors(self.selected_item(), |&item| self.parent(item));
        ancestors.find_map(|item| self.items[item].span.clone())
    }

    /// Returns the row that the selected item leads to, if it is a link.
    pub fn selected_link(&self) -> Option<RowId> {
        self.items[self.selected_item()?].link
    }

    /// Returns the row that the most important link leads to. Links come first in the tree.
    pub fn first_link(&self) -> Option<RowId> {
        self.items.first()?.link
    }

    pub fn move_cursor(&mut self, motion: Motion) {
        let old_item = self.selected_item();
        let target = self
            .viewport
            .cursor_after(self.cursor, motion, self.lines.len());

        // A single step goes on to the neighbouring item if that is visible, however many lines
        // the old item has. Otherwise it moves by one line, so that a long value can be read.
        let visible = self.viewport.visible(self.lines.len());
        let is_other_item = |&line: &usize| self.item_on_line(line) != old_item;
        let neighbour = match motion {
            Motion::Lines(1) => (target..visible.end).find(is_other_item),
            Motion::Lines(-1) => (visible.start..=target).rfind(is_other_item),
            _ => None,
        };
        self.cursor = neighbour.unwrap_or(target);
    }

    /// Selects the item on that line of the pane.
    pub fn click(&mut self, line: usize) {
        self.cursor = (self.viewport.top + line).min(self.lines.len().saturating_sub(1));
    }

    pub fn toggle_fold(&mut self) {
        if self
            .selected_item()
            .is_some_and(|item| self.is_folded(item))
        {
            self.unfold();
        } else {
            self.fold();
        }
    }

    /// Folds the selected item if it is an open branch, and otherwise the branch that it is in.
    pub fn fold(&mut self) {
        let Some(item) = self.selected_item() else {
            return;
        };
        let branch = if self.is_branch(item) && !self.is_folded(item) {
            Some(item)
        } else {
            self.parent(item)
        };
        if let Some(branch) = branch {
            self.folded.insert(self.branch_key(branch));
            self.lay_out_and_select(branch);
        }
    }

    pub fn unfold(&mut self) {
        if let Some(item) = self.selected_item() {
            self.folded.remove(&self.branch_key(item));
            self.lay_out_and_select(item);
        }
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

    fn branch_key(&self, item: usize) -> BranchKey {
        BranchKey {
            depth: self.items[item].depth,
            name: self.items[item].name.marked().into(),
        }
    }

    fn is_folded(&self, item: usize) -> bool {
        self.is_branch(item) && self.folded.contains(&self.branch_key(item))
    }

    fn lay_out_and_select(&mut self, item: usize) {
        self.lay_out();
        self.cursor = self.lines.partition_point(|line| line.item < item);
    }

    /// Makes the lines anew from the items.
    fn lay_out(&mut self) {
        let mut lines = Vec::new();
        // The depth of the folded branch whose content is being skipped.
        let mut folded_depth = None;
        for (index, item) in self.items.iter().enumerate() {
            if folded_depth.is_some_and(|depth| item.depth > depth) {
                continue;
            }
            folded_depth = self.is_folded(index).then_some(item.depth);
            for text in wrap_item(item, self.marker(index), self.width) {
                lines.push(Line { item: index, text });
            }
        }
        self.cursor = self.cursor.min(lines.len().saturating_sub(1));
        self.lines = lines;
    }

    /// Returns what stands before an item's name.
    fn marker(&self, item: usize) -> &'static str {
        if self.is_folded(item) {
            "▸ "
        } else if self.is_branch(item) {
            "▾ "
        } else if self.items[item].link.is_some() {
            // The name of a link is an arrow, which takes the marker's place.
            ""
        } else {
            "  "
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, focus: Focus) {
        let width = usize::from(area.width);
        if width != self.width {
            self.width = width;
            self.lay_out_and_select(self.selected_item().unwrap_or(0));
        }
        self.viewport.height = area.height.into();
        self.viewport.reveal(self.cursor);
        self.viewport.clamp(self.lines.len());

        // In a pane without the focus, the cursor shows only if the user has moved it.
        let shows_cursor = focus == Focus::Focused || self.cursor > 0;
        for (row, index) in self.viewport.visible(self.lines.len()).enumerate() {
            let line = &self.lines[index];
            canvas.line(area, row, &line.text);
            if shows_cursor && Some(line.item) == self.selected_item() {
                canvas.highlight_line(area, row, focus);
            }
        }
    }
}

/// Returns the lines of one item. Those after the first are indented to where its wrapping starts.
fn wrap_item(item: &Item, marker: &'static str, width: usize) -> Vec<Text> {
    let mut prefix = Text::default();
    prefix.spaces(item.depth.min(MAX_INDENT)).put(marker);

    let mut content = item.value.clone();
    if !item.name.is_empty() {
        let room_beside_name = width.saturating_sub(prefix.width() + item.name.width() + 1);
        if room_beside_name >= item.value.width().min(MIN_VALUE_WIDTH) {
            prefix.append(&item.name).put(" ");
        } else {
            content = Text::join([item.name.clone(), content], " ");
        }
    }

    let indent = prefix.width();
    let mut lines = Vec::new();
    for part in content.wrap(width.saturating_sub(indent).max(MIN_WRAP_WIDTH)) {
        prefix.append(&part);
        lines.push(prefix);
        prefix = Text::build(|text| text.spaces(indent));
    }
    lines
}
