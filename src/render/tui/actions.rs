//! What the user can do in the browser: move, switch tabs, filter, follow links and save a body.

use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

use super::browser::Browser;
use super::history::RowId;
use super::input_state::InputState;
use super::pane::Pane;
use super::prompt::Prompt;
use super::rows::Rows;
use super::tabs::Tab;
use super::text_pane::TextPane;
use super::viewport::Motion;
use crate::export::BodyFolder;
use crate::model::{Bodies, Fields, Kind, Message, MessageId, Named};
use crate::render::text::kit::{Ink, Text, text};

pub enum Direction {
    Next,
    Previous,
}

impl Browser {
    /// Moves in one of the three panes. In a tab that has no panes, it scrolls the text.
    pub fn move_in(&mut self, pane: Pane, motion: Motion) {
        let view = &mut self.view;
        if view.tab != Tab::Commands {
            view.text.scroll(motion);
            return;
        }
        match pane {
            // While rows are still being added, going to the last one means staying on the last.
            Pane::List if motion == Motion::Last && self.input_state != InputState::Ended => {
                view.list.follows_tail = true;
            }
            Pane::List => view.list.move_selection(motion, &self.recorder.history),
            Pane::Detail => view.detail.move_cursor(motion),
            Pane::Bytes => view.bytes.scroll(motion),
        }
    }

    /// Keeps the selection on its row, so that it no longer follows the newest.
    pub fn pause(&mut self) {
        if let Some(row) = self.selected_row() {
            self.view.list.select(row);
        }
    }

    pub fn toggle_pause(&mut self) {
        if self.view.list.follows_tail {
            self.pause();
        } else {
            self.view.list.follows_tail = true;
        }
    }

    pub fn open_tab(&mut self, tab: Tab) {
        // The timeline is that of the selected row's channel, and must not change while it is read.
        if tab == Tab::Timeline {
            self.pause();
        }
        self.view.tab = tab;
        self.view.text = TextPane::default();
    }

    /// Opens the prompt with the current filter in it.
    pub fn open_prompt(&mut self) {
        self.open_tab(Tab::Commands);
        let filter = self.view.list.rows.filter_text().unwrap_or_default();
        self.view.prompt = Some(Prompt::new(filter.into()));
    }

    /// Changes which rows are listed, and keeps the selection as near to its row as it can.
    pub fn set_rows(&mut self, rows: Rows) {
        if !self.view.list.follows_tail
            && let Some(row) = self.selected_row()
        {
            self.view.list.select(row);
        }
        self.view.list.rows = rows;
    }

    /// Selects a row, and remembers the current one for [`jump_back`](Self::jump_back).
    pub fn jump_to(&mut self, row: RowId) {
        if let Some(current) = self.selected_row() {
            self.view.back_stack.push(current);
        }
        self.show_row(row);
    }

    pub fn jump_back(&mut self) {
        if let Some(row) = self.view.back_stack.pop() {
            self.show_row(row);
        }
    }

    /// Selects a row in the Commands tab, even if the filter hides it.
    fn show_row(&mut self, row: RowId) {
        if self.history().row(row).is_none() {
            self.show_notice("That row is older than the history.");
            return;
        }
        self.view.list.rows.include(row);
        if !self.view.list.rows.filter_allows(row, self.history()) {
            self.show_notice("This row is shown although the filter does not match it.");
        }
        self.view.list.select(row);
        self.view.detail.move_cursor(Motion::First);
        self.open_tab(Tab::Commands);
    }

    /// Jumps to the row of the nearest finding in that direction, and wraps around at the ends.
    pub fn go_to_finding(&mut self, direction: Direction) {
        let findings = &self.history().findings;
        let current = self.selected_row().unwrap_or(0);
        let target = match direction {
            Direction::Next => {
                let mut later = findings.range((Excluded(current), Unbounded));
                later.next().or(findings.first())
            }
            Direction::Previous => {
                let mut earlier = findings.range(..current);
                earlier.next_back().or(findings.last())
            }
        };
        match target {
            Some(&row) => self.jump_to(row),
            None if self.input_state == InputState::Ended => self.show_notice("No findings."),
            None => self.show_notice("No findings so far."),
        }
    }

    /// Saves the body of the selected message in the folder, and shows the result as a notice.
    pub fn save_body(&mut self, folder: &Path) {
        if self.style.bodies == Bodies::SizeOnly {
            self.show_notice("--no-body leaves bodies out, so there is none to save.");
            return;
        }
        let notice = match self.write_selected_body(folder) {
            Some(Ok(path)) => text!(Ink::Good, "Saved {}", path.display()),
            Some(Err(error)) => text!(Ink::Error, "Cannot save the body: {error}"),
            None => "This row has no message, so there is no body to save.".into(),
        };
        self.view.notice = Some(notice);
    }

    /// Returns the path of the new file, or `None` if the selected row has no message.
    fn write_selected_body(&self, folder: &Path) -> Option<io::Result<PathBuf>> {
        let row = self.history().load(self.selected_row()?)?;
        let entry = row.message_or_record();
        let fields: &dyn Fields = entry;
        let id = fields.get("id", |id| id.as_int()).flatten()?;
        let kind = Kind::named(&fields.text("kind")?)?;
        entry.with_body(|body| {
            BodyFolder::new(folder)?.save(MessageId(id as u64), &Message::new(kind, body))
        })
    }

    pub fn show_notice(&mut self, notice: &'static str) {
        self.view.notice = Some(Text::from(notice));
    }
}
