//! The console.

use std::fs::File;
use std::io::{self, Write};

use ratatui::crossterm::event::{self, EnableMouseCapture, Event, KeyModifiers};
use ratatui::crossterm::execute;
use terminal_size::{Height, Width, terminal_size_of};
use winapi_util::HandleRef;
use winapi_util::console::{mode, set_mode};
use windows_sys::Win32::System::Console::{
    ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleOutputCP, SetConsoleOutputCP,
};

use crate::os::TerminalSize;

const UTF8_CODE_PAGE: u32 = 65001;

/// The console outlives the process, so it gets its code page back when this is dropped.
pub struct Prepared {
    previous_code_page: u32,
}

/// Turns on escape sequences and UTF-8. Our output bypasses Rust's `Stdout`, which would convert it
/// to UTF-16 for a console.
///
/// Without a console these calls fail, and are not needed.
pub fn prepare() -> Prepared {
    for output in [HandleRef::stdout(), HandleRef::stderr()] {
        if let Ok(current) = mode(&output) {
            set_mode(&output, current | ENABLE_VIRTUAL_TERMINAL_PROCESSING).ok();
        }
    }
    // SAFETY: The call has no arguments.
    let previous_code_page = unsafe { GetConsoleOutputCP() };
    set_code_page(UTF8_CODE_PAGE);
    Prepared { previous_code_page }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        set_code_page(self.previous_code_page);
    }
}

fn set_code_page(code_page: u32) {
    // SAFETY: The call takes no pointer, and refuses a number that is no code page.
    unsafe { SetConsoleOutputCP(code_page) };
}

pub fn size() -> Option<TerminalSize> {
    let (Width(width), Height(height)) = terminal_size_of(io::stdout())?;
    Some(TerminalSize {
        width: width.into(),
        height: height.into(),
    })
}

pub fn has_keyboard() -> bool {
    File::open("CONIN$").is_ok()
}

/// crossterm reads the console's input records, so the mouse is a mode and not an escape sequence.
pub fn capture_mouse(mut output: impl Write) -> io::Result<()> {
    execute!(output, EnableMouseCapture)
}

/// Ignores the event for a key that is let go. It also removes Ctrl and Alt if both are set,
/// because that is how the console reports AltGr, with which many keyboards type `{` and `|`.
pub fn read_event() -> io::Result<Option<Event>> {
    let alt_gr = KeyModifiers::CONTROL | KeyModifiers::ALT;
    let mut event = event::read()?;
    if let Event::Key(key) = &mut event
        && key.modifiers.contains(alt_gr)
    {
        key.modifiers.remove(alt_gr);
    }
    Ok((!event.is_key_release()).then_some(event))
}
