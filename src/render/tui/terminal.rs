//! Takes over the terminal, and gives it back on every way out.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::DisableMouseCapture;
use ratatui::crossterm::style::Print;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::SIGQUIT;

use super::events::Events;
use crate::console::{self, Outlet, STDOUT};

/// Reports buttons and the wheel. crossterm's own command also asks for every motion, which floods ssh.
const REPORT_MOUSE: &str = "\x1b[?1000h\x1b[?1006h";

#[derive(Debug, thiserror::Error)]
#[error(
    "--tui needs a terminal, but {0}\nRun it in one (with ssh, add -t), or leave out --tui for the report."
)]
pub struct NoTerminal(&'static str);

/// Where standard input carries the capture, keys come from the controlling terminal.
pub fn check() -> Result<(), NoTerminal> {
    Err(NoTerminal(match std::env::var("TERM") {
        _ if !io::stdout().is_terminal() => "standard output is a file or a pipe",
        _ if !io::stdin().is_terminal() && File::open("/dev/tty").is_err() => {
            "there is none to read keys from"
        }
        Ok(name) if name == "dumb" => "TERM is dumb",
        _ => return Ok(()),
    }))
}

/// Set while the terminal is ours.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    pub screen: ratatui::Terminal<CrosstermBackend<BufWriter<Outlet>>>,
    pub events: Events,
    quit_signalled: Arc<AtomicBool>,
    /// How many of the held notices have been shown.
    notices_shown: usize,
}

impl Terminal {
    pub fn take() -> io::Result<Terminal> {
        let quit_signalled = Arc::default();
        signal_hook::flag::register(SIGQUIT, Arc::clone(&quit_signalled))?;
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore(&mut io::stdout());
            report(panic);
        }));
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(
            1 << 16,
            STDOUT.clone(),
        )))?;
        TAKEN.store(true, Ordering::Relaxed);
        // A notice would tear the screen, and vanish with it.
        console::hold();
        let terminal = Terminal {
            screen,
            events: Events::start(),
            quit_signalled,
            notices_shown: 0,
        };
        terminal::enable_raw_mode()?;
        execute!(STDOUT.clone(), EnterAlternateScreen, Print(REPORT_MOUSE))?;
        Ok(terminal)
    }

    /// By a signal or, in a build that unwinds, by a panic on another thread.
    pub fn is_wanted_back(&self) -> bool {
        console::is_signalled()
            || self.quit_signalled.load(Ordering::Relaxed)
            || !TAKEN.load(Ordering::Relaxed)
    }

    /// Returns whether it has shown the last frame. More frames would only pile up behind a stalled terminal.
    pub fn is_ready(&self) -> bool {
        STDOUT.backlog() == 0
    }

    /// The notices since the last call.
    pub fn new_notices(&mut self) -> Vec<String> {
        let notices = console::held_since(self.notices_shown);
        self.notices_shown += notices.len();
        notices
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // ratatui would do this itself, and panic if the terminal has been hung up.
        self.screen.show_cursor().ok();
        restore(&mut STDOUT.clone());
        STDOUT.drain().ok();
        console::release();
    }
}

fn restore(output: &mut impl Write) {
    if TAKEN.swap(false, Ordering::Relaxed) {
        execute!(
            output,
            DisableMouseCapture,
            LeaveAlternateScreen,
            cursor::Show
        )
        .ok();
        terminal::disable_raw_mode().ok();
    }
}
