//! Takes over the terminal, and restores it however the TUI ends: by a key, a signal or a panic.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, panic};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::DisableMouseCapture;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};

use super::events::Events;
use crate::console::{self, Outlet, STDOUT};
use crate::os::signal::flag_on_quit;
use crate::os::terminal::{capture_mouse, has_keyboard};

const OUTPUT_BUFFER_SIZE: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
#[error(
    "--tui needs a terminal, but {0}\nRun it in one (with ssh, add -t), or leave out --tui for the report."
)]
pub struct NoTerminal(&'static str);

/// Checks that there is a terminal in which the TUI can run.
pub fn check_terminal() -> Result<(), NoTerminal> {
    if !io::stdout().is_terminal() {
        return Err(NoTerminal("standard output is a file or a pipe"));
    }
    // If standard input carries the capture, keys come from the controlling terminal.
    if !io::stdin().is_terminal() && !has_keyboard() {
        return Err(NoTerminal("there is none to read keys from"));
    }
    if env::var("TERM").is_ok_and(|name| name == "dumb") {
        return Err(NoTerminal("TERM is dumb"));
    }
    Ok(())
}

/// Whether the terminal has yet to be restored. It is global so that the panic hook can see it.
static IS_ACQUIRED: AtomicBool = AtomicBool::new(false);

/// The terminal in raw mode, on its alternate screen. Dropping this restores it.
pub struct Terminal {
    pub screen: ratatui::Terminal<CrosstermBackend<BufWriter<Outlet>>>,
    pub events: Events,
    got_sigquit: Arc<AtomicBool>,
    /// How many of the notices that the console holds back have been shown in the TUI.
    notices_shown: usize,
}

impl Terminal {
    pub fn acquire() -> io::Result<Terminal> {
        let got_sigquit = Arc::default();
        flag_on_quit(Arc::clone(&got_sigquit))?;
        restore_on_panic();

        let output = BufWriter::with_capacity(OUTPUT_BUFFER_SIZE, STDOUT.clone());
        let screen = ratatui::Terminal::new(CrosstermBackend::new(output))?;
        IS_ACQUIRED.store(true, Ordering::Relaxed);
        // A notice on standard error would tear the screen, and vanish with it.
        console::hold_notices();

        // The value is made first, so that it restores the terminal if one of the next steps fails.
        let terminal = Terminal {
            screen,
            events: Events::start(),
            got_sigquit,
            notices_shown: 0,
        };
        terminal::enable_raw_mode()?;
        execute!(STDOUT.clone(), EnterAlternateScreen)?;
        capture_mouse(STDOUT.clone())?;
        Ok(terminal)
    }

    /// Returns whether the TUI has to end because of a signal or, in a build that unwinds, because
    /// a panic on another thread has restored the terminal.
    pub fn must_be_released(&self) -> bool {
        console::is_signalled()
            || self.got_sigquit.load(Ordering::Relaxed)
            || !IS_ACQUIRED.load(Ordering::Relaxed)
    }

    /// Returns whether the terminal has taken all that was drawn. If it has stalled, drawing more
    /// would only add to the backlog.
    pub fn has_caught_up(&self) -> bool {
        STDOUT.backlog() == 0
    }

    /// Returns the notices that have been held back since the last call.
    pub fn new_notices(&mut self) -> Vec<String> {
        let notices = console::held_notices(self.notices_shown);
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
        console::release_notices();
    }
}

/// Restores the terminal before a panic's message is printed, so that the message can be read.
fn restore_on_panic() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        restore(&mut io::stdout());
        previous_hook(info);
    }));
}

/// Returns the terminal to its normal state, unless that has been done already.
fn restore(output: &mut impl Write) {
    if IS_ACQUIRED.swap(false, Ordering::Relaxed) {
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
