//! The terminal.

use std::fs::File;
use std::io::{self, Write};

use ratatui::crossterm::event::{self, Event};
use rustix::termios::tcgetwinsize;

use crate::os::TerminalSize;

/// Asks the terminal to report the mouse's buttons and wheel. crossterm's own command also asks for
/// every motion, which floods an ssh session.
const ENABLE_MOUSE_BUTTONS: &[u8] = b"\x1b[?1000h\x1b[?1006h";

/// While this lives, the terminal understands UTF-8 and escape sequences.
pub struct Prepared;

/// A Unix terminal needs no preparation.
pub fn prepare() -> Prepared {
    Prepared
}

/// Returns the terminal's size, or `None` unless standard output is a terminal.
pub fn size() -> Option<TerminalSize> {
    let size = tcgetwinsize(io::stdout()).ok()?;
    Some(TerminalSize {
        width: size.ws_col.into(),
        height: size.ws_row.into(),
    })
}

/// Returns whether there is a terminal to read keys from, wherever standard input leads.
pub fn has_keyboard() -> bool {
    File::open("/dev/tty").is_ok()
}

/// Makes the terminal report the mouse, until crossterm's `DisableMouseCapture`.
pub fn capture_mouse(mut output: impl Write) -> io::Result<()> {
    output.write_all(ENABLE_MOUSE_BUTTONS)?;
    output.flush()
}

/// Waits for an event. Returns `None` for one that the TUI is to ignore.
pub fn read_event() -> io::Result<Option<Event>> {
    event::read().map(Some)
}
