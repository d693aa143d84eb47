//! Standard output and standard error. Every notice and warning takes its way through here.

mod outlet;

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use outlet::{Outlet, is_signalled, note_signal};

pub static STDOUT: LazyLock<Outlet> = LazyLock::new(|| Outlet::of(io::stdout()));
static STDERR: LazyLock<Outlet> = LazyLock::new(|| Outlet::of(io::stderr()));

/// A notice waits this long to be written, so that it stands before the output that follows it.
const NOTICE_PATIENCE: Duration = Duration::from_millis(100);

/// The notices that were held back while the TUI has the screen.
static HELD: Mutex<Option<Vec<String>>> = Mutex::new(None);

fn held() -> MutexGuard<'static, Option<Vec<String>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes to standard error. The notice may have several lines, and any other control character is escaped.
pub fn say(notice: impl Display) {
    let lines = Vec::from_iter(
        notice
            .to_string()
            .split('\n')
            .map(|line| Printable(line).to_string()),
    );
    let notice = lines.join("\n");
    if let Some(held) = held().as_mut() {
        return held.push(notice);
    }
    // There is nowhere left to report a failure to.
    STDERR
        .clone()
        .write_all(format!("amqp-inspect: {notice}\n").as_bytes())
        .ok();
    STDERR.drain_within(NOTICE_PATIENCE);
}

pub fn warn(warning: impl Display) {
    say(format_args!("warning: {warning}"));
}

/// Keeps notices off the screen until [`release`].
pub fn hold() {
    held().get_or_insert_default();
}

/// The notices that have been held back, without the first `seen`.
pub fn held_since(seen: usize) -> Vec<String> {
    held().iter().flatten().skip(seen).cloned().collect()
}

pub fn release() {
    let notices = held().take();
    notices.into_iter().flatten().for_each(say);
}

/// Waits for the last notices. The program must call it before it ends.
pub fn finish() {
    STDERR.drain().ok();
}

/// Returns whether a terminal would obey this character, or let it reorder or hide the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}'
        )
}

/// Shows a file's name, or other text that we did not write, on one line and with nothing for a terminal to obey.
pub struct Printable<T>(pub T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .to_string()
            .chars()
            .try_for_each(|character| match character {
                _ if !is_unprintable(character) => f.write_char(character),
                '\0'..='\x7f' => write!(f, "{}", (character as u8).escape_ascii()),
                _ => write!(f, "{}", character.escape_unicode()),
            })
    }
}
