//! Wireshark's three panes in a terminal, as one more sink.
//!
//! It has no thread of its own. Each flush, which comes between two batches of packets, is a turn in
//! which keys are answered and the screen is drawn. Once the input has ended, [`Tui::browse`] goes on.

mod browser;
mod bytes;
mod canvas;
mod detail;
mod events;
mod headline;
mod help;
mod history;
mod keys;
mod list;
mod motion;
mod prompt;
mod reports;
mod rows;
mod screen;
mod tabs;
mod terminal;
#[cfg(test)]
mod tests;
mod tree;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

pub use terminal::{NoTerminal, check as check_terminal};

use self::browser::{Browser, Intake};
use self::terminal::Terminal;
use super::text::kit::{Ink, Style, Text, text};
use crate::capture::{Feed, Pace, Progress, Stop};
use crate::model::{Connection, Record, Sink, Urgency};
use crate::{console, limits};

/// Between two frames that no key has asked for.
const FRAME: Duration = Duration::from_millis(80);
/// Between two drawings of a text view while the input goes on.
const REFRESH: Duration = Duration::from_millis(500);
/// A filter's share of one turn.
const SEARCH: Duration = Duration::from_millis(10);

/// Its clones share one screen.
#[derive(Clone)]
pub struct Tui(Rc<RefCell<Session>>);

struct Session {
    browser: Browser,
    /// Given back as soon as the user quits, although the run may need a moment to end.
    terminal: Option<Terminal>,
    progress: Option<Progress>,
    stop: Stop,
    next_frame: Instant,
    next_refresh: Instant,
    /// The history could not be written, so it takes no more rows.
    is_full: bool,
    /// The run saves files, so it must go on even if the history is full.
    is_saving: bool,
}

impl Tui {
    pub fn start(style: Style, feed: &Feed, is_saving: bool) -> io::Result<Tui> {
        let (intake, limit) = match feed.pace {
            Pace::File => (Intake::Loading(0.0), limits::HISTORY_OF_A_FILE),
            Pace::Pipe | Pace::Live => (Intake::Streaming, limits::HISTORY_OF_A_STREAM),
        };
        Ok(Tui(Rc::new(RefCell::new(Session {
            browser: Browser::new(style, intake, limit)?,
            terminal: Some(Terminal::take()?),
            progress: feed.progress.clone(),
            stop: feed.stop.clone(),
            next_frame: Instant::now(),
            next_refresh: Instant::now(),
            is_full: false,
            is_saving,
        }))))
    }

    /// Takes note of what no record tells until the end.
    pub fn glimpse<'a>(&self, dropped: Option<u64>, open: impl Iterator<Item = &'a Connection>) {
        let session = &mut *self.0.borrow_mut();
        session.browser.dropped = dropped.unwrap_or(0);
        if Instant::now() >= session.next_refresh {
            session.browser.reports.glimpse(open);
            session.browser.view.sheet.expire();
            session.next_refresh = Instant::now() + REFRESH;
        }
    }

    /// Returns when the user quits.
    pub fn browse(self) -> io::Result<()> {
        let (session, mut wait) = (&mut *self.0.borrow_mut(), Duration::ZERO);
        while session.terminal.is_some() {
            wait = if session.turn(wait)? {
                Duration::ZERO
            } else {
                FRAME
            };
        }
        Ok(())
    }
}

impl Sink for Tui {
    fn record(&mut self, record: &Record<'_>) {
        let session = &mut *self.0.borrow_mut();
        if session.terminal.is_some() && (!session.is_full || matches!(record, Record::Summary(_)))
        {
            session.browser.record(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        let session = &mut *self.0.borrow_mut();
        if let Err(error) = session.browser.flush(urgency)
            && !std::mem::replace(&mut session.is_full, true)
        {
            if session.is_saving {
                console::warn(format_args!(
                    "{error}. No more rows are listed, but saving goes on"
                ));
            } else {
                console::warn(format_args!("{error}. The rest of the input is not read"));
                session.stop.request();
            }
        }
        if let (Intake::Loading(share), Some(progress)) =
            (&mut session.browser.intake, &session.progress)
        {
            *share = (progress.read.load(Ordering::Relaxed) as f64 / progress.size.max(1) as f64)
                .min(1.0);
        }
        session.turn(Duration::ZERO).map(drop)
    }
}

impl Session {
    /// Answers the keys that come within `wait`. Returns whether a filter has more to do.
    fn turn(&mut self, mut wait: Duration) -> io::Result<bool> {
        let (Some(terminal), browser) = (&mut self.terminal, &mut self.browser) else {
            return Ok(false);
        };
        while !browser.quit {
            match terminal.events.next(std::mem::take(&mut wait)) {
                Ok(event) => browser.handle(event),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => browser.quit = true,
            }
            self.next_frame = Instant::now();
        }
        if browser.quit || terminal.is_wanted_back() {
            self.stop.request();
            self.terminal = None;
            return Ok(false);
        }
        let searching = browser.search(Instant::now() + SEARCH);
        if Instant::now() >= self.next_frame && terminal.is_ready() {
            for line in terminal
                .new_notices()
                .iter()
                .flat_map(|notice| notice.lines())
            {
                let warning = text!(Ink::Warning, "{line}");
                browser.view.notice = Some(Text::join(
                    browser.view.notice.take().into_iter().chain([warning]),
                    "\n",
                ));
            }
            terminal
                .screen
                .draw(|frame| browser.draw(frame.buffer_mut()))?;
            self.next_frame = Instant::now() + FRAME;
        }
        Ok(searching)
    }
}
