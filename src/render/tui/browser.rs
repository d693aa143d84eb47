//! The state of the TUI: the records that can be browsed, and how they are being shown.
//!
//! It needs no terminal. `keys` and `actions` change it, and `screen` draws it.

use std::io;
use std::time::Instant;

use ratatui::layout::Rect;

use super::bytes_pane::BytesPane;
use super::detail_pane::DetailPane;
use super::history::{History, Recorder, RowId};
use super::input_state::InputState;
use super::list_pane::ListPane;
use super::outline::outline;
use super::pane::Pane;
use super::prompt::Prompt;
use super::reports::Reports;
use super::tabs::Tab;
use super::text_pane::TextPane;
use crate::limits::HistoryLimit;
use crate::model::{Record, Sink, Urgency};
use crate::render::text::kit::{Ink, Style, Text, text};
use crate::render::text::{NoTrafficNotice, traffic_warning};

pub struct Browser {
    pub style: Style,
    /// Turns records into the rows of the list, and owns their history.
    pub recorder: Recorder,
    /// Collects what the other tabs show.
    pub reports: Reports,
    pub input_state: InputState,
    /// How many packets a live capture had no room for.
    pub dropped_packets: u64,
    pub view: ViewState,
    pub wants_to_quit: bool,
}

/// The part of the state that the user controls.
#[derive(Default)]
pub struct ViewState {
    pub tab: Tab,
    pub focus: Pane,
    /// The focused pane fills the screen.
    pub is_zoomed: bool,
    pub list: ListPane,
    pub detail: DetailPane,
    pub bytes: BytesPane,
    /// The pane of every tab but Commands.
    pub text: TextPane,
    /// The filter that is being typed.
    pub prompt: Option<Prompt>,
    /// A message that is shown in place of the key hints until the next key.
    pub notice: Option<Text>,
    /// The rows from which links were followed. Backspace returns to the last.
    pub back_stack: Vec<RowId>,
    /// Where the tab bar was last drawn, for the mouse.
    pub tab_bar_area: Rect,
    /// Where the inside of each visible pane was last drawn, for the mouse.
    pub pane_areas: Vec<(Pane, Rect)>,
    /// The row that the detail and bytes panes hold.
    loaded: Option<RowVersion>,
}

/// A row's id, and the parts of the row that can still change. If one does, it is loaded again.
#[derive(Clone, Copy, PartialEq)]
struct RowVersion {
    id: RowId,
    has_message: bool,
    latest_linked_row: Option<RowId>,
}

impl Browser {
    pub fn new(style: Style, input_state: InputState, limit: HistoryLimit) -> io::Result<Browser> {
        let recorder = Recorder::new(History::new(limit)?, style.bodies);
        let reports = Reports::new(&style, limit.rows);
        let mut view = ViewState::default();
        view.list.follows_tail = input_state == InputState::Streaming;
        Ok(Browser {
            style,
            recorder,
            reports,
            input_state,
            dropped_packets: 0,
            view,
            wants_to_quit: false,
        })
    }

    pub fn history(&self) -> &History {
        &self.recorder.history
    }

    pub fn selected_row(&self) -> Option<RowId> {
        self.view.list.selected_row(self.history())
    }

    /// Lets the filter test the rows that it has not seen yet, until the deadline.
    pub fn search_until(&mut self, deadline: Instant) {
        let history = &mut self.recorder.history;
        self.view.list.rows.catch_up(history, deadline);
    }

    /// Returns whether the filter has rows left to test.
    pub fn is_searching(&self) -> bool {
        let rows = &self.view.list.rows;
        rows.search_progress(self.history()).is_some()
    }

    /// Adds a warning below the notice that is being shown.
    pub fn add_warning(&mut self, warning: &str) {
        for line in warning.lines() {
            let line = text!(Ink::Warning, "{line}");
            let earlier = self.view.notice.take();
            self.view.notice = Some(Text::join(earlier.into_iter().chain([line]), "\n"));
        }
    }

    /// Loads the selected row into the detail and bytes panes, unless they hold it already.
    pub fn load_selection(&mut self) {
        let history = &self.recorder.history;
        let selected = self.selected_row();
        let version = selected.map(|id| RowVersion {
            id,
            has_message: history.row(id).is_some_and(|row| row.has_message()),
            latest_linked_row: history.links(id).next().map(|(other, _)| other),
        });
        if version == self.view.loaded {
            return;
        }
        self.view.loaded = version;

        if let Some(id) = selected
            && let Some(row) = history.load(id)
        {
            self.view
                .detail
                .show(outline(id, &row, history, &self.style));
            self.view.bytes.show(row.message_or_record().wire());
        } else {
            self.view.detail.show(Vec::new());
            self.view.bytes.show(&[]);
        }
    }
}

impl Sink for Browser {
    fn record(&mut self, record: &Record<'_>) {
        self.recorder.record(record);
        self.reports.record(record);
        if let Record::Summary(summary) = record {
            self.input_state = InputState::Ended;
            self.view.text.invalidate();
            let input = &self.style.input;
            if let Some(warning) = traffic_warning(summary, input, NoTrafficNotice::AsWarning) {
                let mut notice = text!(Ink::Warning, "warning: ");
                notice.append(&warning);
                self.view.notice = Some(notice);
            }
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        let recorder_result = self.recorder.flush(urgency);
        let reports_result = self.reports.flush(urgency);
        recorder_result.and(reports_result)
    }
}
