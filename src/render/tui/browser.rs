//! What is being browsed and how: the state that keys change and that the screen shows.

use std::io;
use std::time::Instant;

use ratatui::layout::Rect;

use super::bytes::Bytes;
use super::detail::Detail;
use super::history::{History, Recorder, RowId};
use super::list::List;
use super::prompt::Prompt;
use super::reports::Reports;
use super::tabs::{Sheet, Tab};
use super::tree;
use crate::limits::HistoryLimit;
use crate::model::{Record, Sink, Urgency};
use crate::render::text::kit::{Ink, Style, Text, text};
use crate::render::text::warning;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pane {
    #[default]
    List,
    Detail,
    Bytes,
}

impl Pane {
    pub const ALL: [Pane; 3] = [Pane::List, Pane::Detail, Pane::Bytes];
}

/// How far the input has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Intake {
    /// The share of a file that has been read.
    Loading(f64),
    Streaming,
    Ended,
}

pub struct Browser {
    pub style: Style,
    pub recorder: Recorder,
    pub reports: Reports,
    pub intake: Intake,
    pub dropped: u64,
    pub view: ViewState,
    pub quit: bool,
}

#[derive(Default)]
pub struct ViewState {
    pub tab: Tab,
    pub focus: Pane,
    pub zoomed: bool,
    pub list: List,
    pub detail: Detail,
    pub bytes: Bytes,
    pub sheet: Sheet,
    pub prompt: Option<Prompt>,
    /// Shown in place of the hints until the next key.
    pub notice: Option<Text>,
    /// The rows from which links were followed.
    pub trail: Vec<RowId>,
    /// Where the bar of tabs and the insides of the panes were drawn, for the mouse.
    pub bar: Rect,
    pub areas: [Rect; 3],
    /// The row in the detail pane, with what can still change of it.
    shown: Option<(RowId, bool, Option<RowId>)>,
}

impl Browser {
    pub fn new(style: Style, intake: Intake, limit: HistoryLimit) -> io::Result<Browser> {
        let (recorder, reports) = (
            Recorder::new(History::new(limit)?, style.bodies),
            Reports::new(&style, limit.rows),
        );
        let mut view = ViewState::default();
        view.list.follows = intake == Intake::Streaming;
        Ok(Browser {
            style,
            recorder,
            reports,
            intake,
            dropped: 0,
            view,
            quit: false,
        })
    }

    pub fn history(&self) -> &History {
        &self.recorder.history
    }

    pub fn selected(&self) -> Option<RowId> {
        self.view.list.selected(self.history())
    }

    /// Gives the filter time until the deadline, and tells whether it needs more.
    pub fn search(&mut self, deadline: Instant) -> bool {
        self.view
            .list
            .rows
            .catch_up(&mut self.recorder.history, deadline);
        self.view.list.rows.progress(self.history()).is_some()
    }

    /// Brings the detail and the bytes in line with the selection.
    pub fn load_selection(&mut self) {
        let history = &self.recorder.history;
        let state = self.selected().map(|id| {
            (
                id,
                history.row(id).is_some_and(|row| row.has_message()),
                history.links(id).next().map(|it| it.0),
            )
        });
        let before = std::mem::replace(&mut self.view.shown, state);
        if before == state {
            return;
        }
        let loaded = state.and_then(|(id, ..)| Some((id, history.load(id)?)));
        let items = loaded
            .as_ref()
            .map(|(id, loaded)| tree::outline(*id, loaded, history, &self.style));
        self.view.detail.show(items.unwrap_or_default());
        self.view.bytes.show(
            loaded
                .as_ref()
                .map_or(&[], |(_, loaded)| loaded.fullest().wire()),
        );
    }
}

impl Sink for Browser {
    fn record(&mut self, record: &Record<'_>) {
        self.recorder.record(record);
        self.reports.record(record);
        if let Record::Summary(summary) = record {
            self.intake = Intake::Ended;
            self.view.sheet.expire();
            if let Some(warning) = warning(summary, true) {
                self.view.notice = Some(text!(Ink::Warning, "warning: ").append(&warning).clone());
            }
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.recorder
            .flush(urgency)
            .and(self.reports.flush(urgency))
    }
}
