//! The interactive view of `--tui`: Wireshark's three panes in a terminal, as one more sink.
//!
//! It runs on the pipeline's thread. Each flush, which comes between two batches of packets, runs
//! one step of the event loop: keys are handled and the screen is drawn. Once the input has ended,
//! [`Tui::browse`] keeps running those steps until the user quits.

mod actions;
mod browser;
mod bytes_pane;
mod canvas;
mod detail_pane;
mod events;
mod finding_counts;
mod headline;
mod help;
mod history;
mod input_state;
mod keys;
mod list_pane;
mod outline;
mod pane;
mod prompt;
mod reports;
mod rows;
mod screen;
mod tabs;
mod terminal;
#[cfg(test)]
mod tests;
mod text_pane;
mod viewport;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

pub use terminal::{NoTerminal, check_terminal};

use self::browser::Browser;
use self::input_state::InputState;
use self::terminal::Terminal;
use crate::capture::{Feed, Pace, Progress, Stop};
use crate::console;
use crate::limits::{HISTORY_OF_A_FILE, HISTORY_OF_A_RUNNING_CAPTURE};
use crate::model::{Connection, Record, Sink, Urgency};
use crate::render::text::kit::Style;

/// How often the screen is drawn while no key is pressed.
const REDRAW_INTERVAL: Duration = Duration::from_millis(80);
/// How often the text view of a tab is rebuilt while the input goes on.
const TAB_REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// How long a filter may search the history in one step of the event loop.
const SEARCH_TIME_PER_STEP: Duration = Duration::from_millis(10);

/// What the run saves besides showing records.
#[derive(Clone, Copy)]
pub enum Saving {
    Nothing,
    /// It saves packets or bodies, so it must go on even if no more rows can be listed.
    Files,
}

/// A handle to the TUI. Its clones share one screen.
#[derive(Clone)]
pub struct Tui {
    event_loop: Rc<RefCell<EventLoop>>,
}

/// Connects the browser to the terminal, the clock and the input.
struct EventLoop {
    browser: Browser,
    /// It is released as soon as the user quits, although the run may need a moment to end.
    terminal: Option<Terminal>,
    /// How much of the input files has been read.
    progress: Option<Progress>,
    /// Stops the input.
    stop: Stop,
    saving: Saving,
    next_redraw: Instant,
    next_tab_refresh: Instant,
    /// A temporary file could not be written, so no more rows are added.
    is_history_full: bool,
}

impl Tui {
    /// Takes over the terminal.
    pub fn start(style: Style, feed: &Feed, saving: Saving) -> io::Result<Tui> {
        let (input_state, limit) = match feed.pace {
            Pace::File => (InputState::Loading(0.0), HISTORY_OF_A_FILE),
            Pace::Pipe | Pace::Live => (InputState::Streaming, HISTORY_OF_A_RUNNING_CAPTURE),
        };
        let event_loop = EventLoop {
            browser: Browser::new(style, input_state, limit)?,
            terminal: Some(Terminal::acquire()?),
            progress: feed.progress.clone(),
            stop: feed.stop.clone(),
            saving,
            next_redraw: Instant::now(),
            next_tab_refresh: Instant::now(),
            is_history_full: false,
        };
        Ok(Tui {
            event_loop: Rc::new(RefCell::new(event_loop)),
        })
    }

    /// Updates what records report only at the end: the count of dropped packets, and the
    /// connections that are still open.
    pub fn update_capture_state<'a>(
        &self,
        dropped_packets: Option<u64>,
        open_connections: impl Iterator<Item = &'a Connection>,
    ) {
        let mut event_loop = self.event_loop.borrow_mut();
        event_loop.browser.dropped_packets = dropped_packets.unwrap_or(0);
        if Instant::now() >= event_loop.next_tab_refresh {
            event_loop
                .browser
                .reports
                .update_open_connections(open_connections);
            event_loop.browser.view.text.invalidate();
            event_loop.next_tab_refresh = Instant::now() + TAB_REFRESH_INTERVAL;
        }
    }

    /// Lets the user browse after the input has ended, and returns when they quit.
    pub fn browse(self) -> io::Result<()> {
        let mut event_loop = self.event_loop.borrow_mut();
        let mut timeout = Duration::ZERO;
        while event_loop.terminal.is_some() {
            event_loop.step(timeout)?;
            timeout = if event_loop.browser.is_searching() {
                Duration::ZERO
            } else {
                REDRAW_INTERVAL
            };
        }
        Ok(())
    }
}

impl Sink for Tui {
    fn record(&mut self, record: &Record<'_>) {
        let mut event_loop = self.event_loop.borrow_mut();
        // The summary adds no row, and it shows that the input has ended.
        let has_room = !event_loop.is_history_full || matches!(record, Record::Summary(_));
        if has_room && event_loop.terminal.is_some() {
            event_loop.browser.record(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        let mut event_loop = self.event_loop.borrow_mut();
        if let Err(error) = event_loop.browser.flush(urgency) {
            event_loop.stop_listing(&error);
        }
        event_loop.update_progress();
        event_loop.step(Duration::ZERO)
    }
}

impl EventLoop {
    /// Stops adding rows after a temporary file has failed. The earlier rows can be browsed.
    fn stop_listing(&mut self, error: &io::Error) {
        if self.is_history_full {
            return;
        }
        self.is_history_full = true;
        match self.saving {
            Saving::Files => console::warn(format_args!(
                "{error}. No more rows are listed, but saving goes on"
            )),
            Saving::Nothing => {
                console::warn(format_args!("{error}. The rest of the input is not read"));
                self.stop.request();
            }
        }
    }

    fn update_progress(&mut self) {
        if let InputState::Loading(fraction) = &mut self.browser.input_state
            && let Some(progress) = &self.progress
        {
            let bytes_read = progress.read.load(Ordering::Relaxed);
            *fraction = (bytes_read as f64 / progress.size.max(1) as f64).min(1.0);
        }
    }

    /// Handles the pending keys, lets a filter search, and draws the screen if that is due. It
    /// waits up to `timeout` for the first key.
    fn step(&mut self, mut timeout: Duration) -> io::Result<()> {
        let Some(terminal) = &mut self.terminal else {
            return Ok(());
        };
        let browser = &mut self.browser;

        while !browser.wants_to_quit {
            match terminal.events.next(timeout) {
                Ok(event) => browser.handle(event),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => browser.wants_to_quit = true,
            }
            timeout = Duration::ZERO;
            self.next_redraw = Instant::now();
        }
        if browser.wants_to_quit || terminal.must_be_released() {
            self.stop.request();
            self.terminal = None;
            return Ok(());
        }

        browser.search_until(Instant::now() + SEARCH_TIME_PER_STEP);

        if Instant::now() >= self.next_redraw && terminal.has_caught_up() {
            for notice in terminal.new_notices() {
                browser.add_warning(&notice);
            }
            terminal
                .screen
                .draw(|frame| browser.draw(frame.buffer_mut()))?;
            self.next_redraw = Instant::now() + REDRAW_INTERVAL;
        }
        Ok(())
    }
}
