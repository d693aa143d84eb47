//! Takes over the terminal, and gives it back on every way out.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Stdout};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::DisableMouseCapture;
use ratatui::crossterm::style::Print;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use rustix::stdio::dup2_stderr;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};

use crate::model::lossy;
use crate::render::text::kit::in_temporary_file;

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

/// Warnings would tear the screen and vanish with it, so standard error goes to a file meanwhile.
struct Diversion {
    original: OwnedFd,
    file: File,
}

/// Present while the terminal is ours.
static TAKEN: Mutex<Option<Diversion>> = Mutex::new(None);

fn taken() -> MutexGuard<'static, Option<Diversion>> {
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Terminal {
    pub screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    signalled: Arc<AtomicBool>,
    errors: File,
}

impl Terminal {
    pub fn take() -> io::Result<Terminal> {
        let signalled = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGQUIT] {
            signal_hook::flag::register(signal, Arc::clone(&signalled))?;
        }
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let log = tempfile::NamedTempFile::new().map_err(in_temporary_file)?;
        let screen =
            ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))?;
        let terminal = Terminal { screen, signalled, errors: log.reopen()? };
        let diversion =
            Diversion { original: io::stderr().as_fd().try_clone_to_owned()?, file: log.into_file() };
        dup2_stderr(&taken().insert(diversion).file)?;
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, Print(REPORT_MOUSE))?;
        Ok(terminal)
    }

    /// By a signal or, in a build that unwinds, by a panic on another thread.
    pub fn is_wanted_back(&self) -> bool {
        self.signalled.load(Ordering::Relaxed) || taken().is_none()
    }

    /// What has gone to standard error since the last call.
    pub fn new_errors(&mut self) -> String {
        let mut bytes = Vec::new();
        self.errors.read_to_end(&mut bytes).ok();
        lossy(&bytes)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    let Some(Diversion { original, mut file }) = taken().take() else { return };
    execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show).ok();
    terminal::disable_raw_mode().ok();
    if dup2_stderr(original).is_ok() && file.rewind().is_ok() {
        io::copy(&mut file, &mut io::stderr()).ok();
    }
}
