//! The pane of every tab but Commands. It shows one of the text views, or the help.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Focus};
use super::help;
use super::history::Row;
use super::reports::Reports;
use super::tabs::Tab;
use super::viewport::{Motion, Viewport};
use crate::model::View;
use crate::render::text::kit::{Ink, Page, Style, Text, text};

/// In a timeline, a line with this much indentation continues the step above it.
const CONTINUATION_INDENT: &str = "        ";

/// The lines of a text view, which are kept from one drawing of the screen to the next.
#[derive(Default)]
pub struct TextPane {
    lines: Vec<Text>,
    /// The width that the lines were made for. It is `None` if they are out of date.
    width: Option<usize>,
    viewport: Viewport,
    /// In a timeline, the line of the row that is selected in the list.
    highlighted: Option<usize>,
    /// The user has scrolled, so the highlighted line is no longer kept in the middle.
    has_scrolled: bool,
}

impl TextPane {
    /// Makes the next [`update`](Self::update) rebuild the lines.
    pub fn invalidate(&mut self) {
        self.width = None;
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.viewport.scroll(motion, self.lines.len());
        self.has_scrolled = true;
    }

    /// Rebuilds the lines if they are out of date or the width has changed.
    pub fn update(&mut self, tab: Tab, reports: &Reports, selected: Option<&Row>, style: Style) {
        if self.width == Some(style.width) {
            return;
        }
        self.width = Some(style.width);

        // The canvas converts the lines to ASCII, if that is asked for.
        let page = &mut Page::buffer(Style {
            ascii: false,
            ..style
        });
        match tab {
            Tab::Findings => reports.draw(View::Findings, page),
            Tab::Connections => reports.draw(View::Connections, page),
            Tab::Heartbeats => reports.draw(View::Heartbeats, page),
            Tab::Statistics => reports.draw(View::Stats, page),
            Tab::Timeline => reports.draw_timeline(selected, page),
            Tab::Commands | Tab::Help => {
                for line in help::key_table() {
                    page.line(&line);
                }
            }
        }
        if let Err(error) = page.check() {
            page.paragraph("", &Text::of(Ink::Error, error));
        }
        self.lines = page.lines().collect();

        self.highlighted = match selected {
            Some(row) if tab == Tab::Timeline => self.timeline_line_of(row),
            _ => None,
        };
    }

    /// Returns the line of the last step that is not later than the row.
    fn timeline_line_of(&self, row: &Row) -> Option<usize> {
        let packet = row.packets().last()?;
        self.lines
            .iter()
            .rposition(|line| packet_of_step(line).is_some_and(|step| step <= packet))
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect) {
        self.viewport.height = area.height.into();
        if let Some(highlighted) = self.highlighted
            && !self.has_scrolled
        {
            self.viewport.top = highlighted.saturating_sub(self.viewport.height / 2);
        }
        self.viewport.clamp(self.lines.len());

        for (row, index) in self.viewport.visible(self.lines.len()).enumerate() {
            canvas.line(area, row, &self.lines[index]);
            if Some(index) == self.highlighted {
                canvas.highlight_line(area, row, Focus::Focused);
            }
        }
    }

    /// Says which lines are visible. It is empty if they all are.
    pub fn position_caption(&self) -> Text {
        let Viewport { top, height } = self.viewport;
        let count = self.lines.len();
        if count > height {
            text!("lines {}-{} of {count}", top + 1, top + height)
        } else {
            Text::default()
        }
    }
}

/// Returns the packet number with which a timeline's step starts, or `None` for any other line.
fn packet_of_step(line: &Text) -> Option<u64> {
    let plain = line.plain();
    if plain.starts_with(CONTINUATION_INDENT) {
        return None;
    }
    plain.split_whitespace().next()?.parse().ok()
}
