//! Draws the whole screen: the tab bar, the panes with their titles and captions, and the footer.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::browser::Browser;
use super::canvas::{Canvas, Focus};
use super::help;
use super::input_state::InputState;
use super::pane::Pane;
use super::tabs::Tab;
use crate::model::Severity;
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Ink, Style, Text, describe, text};

/// On a smaller screen than this, the panes would hold nothing.
const MIN_WIDTH: u16 = 40;
const MIN_HEIGHT: u16 = 12;
/// From this width on, the bytes pane gets room for 16 bytes on a line and not just 8.
const WIDE_SCREEN: u16 = 150;
/// The columns that the two sides of a pane's frame take.
const FRAME_COLUMNS: u16 = 2;
const MAX_NOTICE_LINES: usize = 4;
/// The most columns that the input's name takes in the title.
const MAX_NAME_WIDTH: usize = 28;

impl Browser {
    pub fn draw(&mut self, buffer: &mut Buffer) {
        let area = buffer.area;
        let style = self.style.clone();
        let canvas = &mut Canvas {
            buffer,
            style: &style,
        };
        if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
            canvas.line(area, 0, &text!("Needs {MIN_WIDTH}×{MIN_HEIGHT}; q quits"));
            return;
        }

        let footer_lines = self.footer_lines(area.width.into());
        let [tab_bar, content, footer, prompt_line] = Layout::vertical([
            Length(1),
            Fill(1),
            Length(footer_lines.len() as u16),
            Length(self.view.prompt.is_some().into()),
        ])
        .areas(area);

        self.view.tab_bar_area = tab_bar;
        self.view.tab.draw_bar(canvas, tab_bar);

        self.view.pane_areas.clear();
        match self.view.tab {
            Tab::Commands => self.draw_panes(canvas, content),
            tab => self.draw_text_tab(canvas, content, tab),
        }

        for (line, text) in footer_lines.iter().enumerate() {
            canvas.line(footer, line, text);
        }
        if let Some(prompt) = &self.view.prompt {
            prompt.draw(canvas, prompt_line);
        }
    }

    /// Returns the lines below the panes: help for the prompt, or a notice, or else key hints.
    fn footer_lines(&self, width: usize) -> Vec<Text> {
        if let Some(prompt) = &self.view.prompt {
            prompt.error_or_example(width)
        } else if let Some(notice) = &self.view.notice {
            notice.wrap_within(width, MAX_NOTICE_LINES)
        } else {
            let view = &self.view;
            vec![help::hint_line(
                view.tab,
                view.focus,
                self.input_state,
                width,
            )]
        }
    }

    /// Draws the list above the detail and the bytes, or only the focused pane if it is zoomed.
    fn draw_panes(&mut self, canvas: &mut Canvas<'_>, area: Rect) {
        self.load_selection();
        if self.view.is_zoomed {
            self.draw_pane(canvas, area, self.view.focus);
            return;
        }

        let bytes_per_line = if area.width >= WIDE_SCREEN { 16 } else { 8 };
        let wanted_width = self.view.bytes.line_width(bytes_per_line) as u16 + FRAME_COLUMNS;
        // The detail keeps at least two fifths of the width.
        let bytes_width = wanted_width.min(area.width * 3 / 5);

        let [list, lower_half] = Layout::vertical([Fill(1), Fill(1)]).areas(area);
        let [detail, bytes] = Layout::horizontal([Fill(1), Length(bytes_width)]).areas(lower_half);
        self.draw_pane(canvas, list, Pane::List);
        self.draw_pane(canvas, detail, Pane::Detail);
        self.draw_pane(canvas, bytes, Pane::Bytes);
    }

    /// Draws one pane with its frame.
    fn draw_pane(&mut self, canvas: &mut Canvas<'_>, area: Rect, pane: Pane) {
        let focus = if pane == self.view.focus {
            Focus::Focused
        } else {
            Focus::Unfocused
        };
        let title = match pane {
            Pane::List => self.title(),
            Pane::Detail => "Detail".into(),
            Pane::Bytes => "Bytes".into(),
        };
        let inside = canvas.frame(area, &title, focus);
        self.view.pane_areas.push((pane, inside));

        let view = &mut self.view;
        match pane {
            Pane::List => {
                view.list
                    .draw(canvas, inside, &self.recorder.history, focus);
                canvas.caption(area, &self.filter_caption(), &self.position_caption());
            }
            Pane::Detail => view.detail.draw(canvas, inside, focus),
            Pane::Bytes => view.bytes.draw(canvas, inside, view.detail.selected_span()),
        }
    }

    /// Draws a tab's text view under a rule. It has no frame, so that a table gets the whole width.
    fn draw_text_tab(&mut self, canvas: &mut Canvas<'_>, area: Rect, tab: Tab) {
        let [rule, below] = Layout::vertical([Length(1), Fill(1)]).areas(area);
        let style = Style {
            width: area.width.into(),
            ..self.style.clone()
        };
        let history = &self.recorder.history;
        let command = self
            .selected_row()
            .and_then(|row| history.command_near(row));
        self.view.text.update(tab, &self.reports, command, style);
        self.view.text.draw(canvas, below);

        canvas.line(rule, 0, &Text::of(Ink::Dim, "─".repeat(rule.width.into())));
        canvas.caption(rule, &self.title(), &self.view.text.position_caption());
    }

    /// Returns the input's name, how far it has been read, and how much is wrong in it.
    fn title(&self) -> Text {
        let path = &self.style.input.name;
        let file_name = path.rsplit('/').next().unwrap_or(path);
        let name = Text::from_wire(file_name).clip(MAX_NAME_WIDTH);
        let mut parts = vec![name.in_ink(Ink::Strong)];

        match self.input_state {
            InputState::Loading(fraction) => {
                parts.push(text!(Ink::Accent, "loading {:.0}%", percent(fraction)));
            }
            InputState::Streaming if self.view.list.follows_tail => {
                parts.push(Text::of(Ink::Good, "following"));
            }
            InputState::Streaming => parts.push(Text::of(Ink::Warning, "paused, still capturing")),
            InputState::Ended => {}
        }
        for severity in [Severity::Error, Severity::Warning] {
            let count = self.reports.count(severity);
            if count > 0 {
                let sign = describe::sign(severity);
                let findings = Counted(count, severity.name());
                parts.push(text!(severity.into(), "{sign} {findings}"));
            }
        }
        if self.dropped_packets > 0 {
            parts.push(text!(
                Ink::Warning,
                "{} dropped",
                Count(self.dropped_packets)
            ));
        }
        Text::join(parts, " ─ ")
    }

    fn filter_caption(&self) -> Text {
        match self.view.list.rows.filter_text() {
            Some(filter) => text!(Ink::Accent, "filter: {filter}"),
            None => Text::default(),
        }
    }

    /// Returns where the selection is among the rows, and why there may be rows missing.
    fn position_caption(&self) -> Text {
        let list = &self.view.list;
        let history = self.history();
        let mut parts = Vec::new();

        let count = list.rows.count(history) as u64;
        if count == 0 {
            parts.push("no rows".into());
        } else {
            let position = list.selected_index(history) as u64 + 1;
            parts.push(text!("{} of {}", Count(position), Count(count)));
        }

        if let Some(fraction) = list.rows.search_progress(history) {
            parts.push(text!("searched {:.0}%", percent(fraction)));
        }

        let forgotten = history.ids().start;
        if forgotten > 0 {
            parts.push(text!(Ink::Warning, "{} older forgotten", Count(forgotten)));
        } else if self.input_state == InputState::Streaming && list.rows.filter_text().is_none() {
            let limit = Count(history.limit.rows as u64);
            parts.push(text!(Ink::Dim, "keeps the latest {limit}"));
        }
        Text::join(parts, ", ")
    }
}

/// Rounds down, so that unfinished work never shows as 100%.
fn percent(fraction: f64) -> f64 {
    (fraction * 100.0).floor()
}
