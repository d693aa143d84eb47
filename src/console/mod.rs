//! Standard output and standard error. Every notice and warning is written through this module.

mod outlet;
mod printable;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use outlet::{Outlet, is_signalled, note_signal};
pub use printable::{Printable, is_unprintable};

pub static STDOUT: LazyLock<Outlet> = LazyLock::new(|| Outlet::of(io::stdout()));
static STDERR: LazyLock<Outlet> = LazyLock::new(|| Outlet::of(io::stderr()));

/// How long [`say`] waits for a notice to be written, so that it appears before later output.
const NOTICE_TIMEOUT: Duration = Duration::from_millis(100);

/// The notices that are held back while the TUI has the screen. It is `None` at other times.
static HELD_NOTICES: Mutex<Option<Vec<String>>> = Mutex::new(None);

fn lock_held_notices() -> MutexGuard<'static, Option<Vec<String>>> {
    HELD_NOTICES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes a notice to standard error, after the program's name.
///
/// The notice may have several lines. Any other control character in it is escaped.
pub fn say(notice: impl Display) {
    let lines: Vec<_> = notice
        .to_string()
        .split('\n')
        .map(|line| Printable(line).to_string())
        .collect();
    let notice = lines.join("\n");
    if let Some(held) = lock_held_notices().as_mut() {
        held.push(notice);
        return;
    }
    // If standard error fails, there is nowhere left to report that.
    let line = format!("amqp-inspect: {notice}\n");
    STDERR.clone().write_all(line.as_bytes()).ok();
    STDERR.drain_within(NOTICE_TIMEOUT);
}

pub fn warn(warning: impl Display) {
    say(format_args!("warning: {warning}"));
}

/// Like [`say`], but first waits for standard output, so that a terminal shows the notice after the
/// report.
pub fn say_after_output(notice: impl Display) {
    STDOUT.drain().ok();
    say(notice);
}

/// Like [`warn`], but first waits for standard output, as [`say_after_output`] does.
pub fn warn_after_output(warning: impl Display) {
    STDOUT.drain().ok();
    warn(warning);
}

/// Keeps notices off the screen until [`release_notices`] is called.
pub fn hold_notices() {
    lock_held_notices().get_or_insert_default();
}

/// Returns the notices that are being held back, without the first `already_seen` of them.
pub fn held_notices(already_seen: usize) -> Vec<String> {
    let held = lock_held_notices();
    held.iter().flatten().skip(already_seen).cloned().collect()
}

/// Writes the notices that were held back, and stops holding back new ones.
pub fn release_notices() {
    let notices = lock_held_notices().take().unwrap_or_default();
    for notice in notices {
        say(notice);
    }
}

/// Waits until the last notices have been written. The program must call this before it exits.
pub fn drain_notices() {
    STDERR.drain().ok();
}
