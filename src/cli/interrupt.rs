//! Stops a run before its input ends: on a signal, after a time, or when nobody reads the output.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::command;
use crate::capture::Stop;
use crate::console;
use crate::os::{Signal, file, signal};

/// `timeout` and `sudo` can deliver one signal twice. Signals that are this close together count as
/// one, since nobody presses Ctrl-C twice so quickly.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(100);

static HAS_READER_STOPPED_RUN: AtomicBool = AtomicBool::new(false);

/// Makes the first Ctrl-C, SIGTERM or hang-up end the run with its report. A second Ctrl-C or
/// SIGTERM ends the process at once.
///
/// While the command after `--` runs, the first signal goes to that command, and the run ends when
/// the command does. A second signal kills the command and this process.
pub fn stop_on_signal(stop: Stop) {
    // If no handler can be installed, a signal still ends the process in the default way.
    let Ok(signals) = signal::watch() else {
        return;
    };
    thread::spawn(move || {
        let mut last_signal_at: Option<Instant> = None;
        let mut has_stopped_run = false;
        for caught in signals {
            console::note_signal();
            // The kernel and the shell can each report the same hang-up, some time apart.
            if last_signal_at.is_some_and(|at| {
                caught.signal == Signal::HangUp || at.elapsed() <= DUPLICATE_SIGNAL_WINDOW
            }) {
                continue;
            }
            let is_first = last_signal_at.replace(Instant::now()).is_none();
            if is_first && command::is_running() {
                // The terminal may have sent the command this Ctrl-C already. A second one could
                // make it quit without cleaning up.
                if !caught.has_reached_children {
                    command::send(caught.signal);
                }
            } else if has_stopped_run || command::is_running() {
                command::kill();
                signal::die_of(caught.signal);
            } else {
                has_stopped_run = true;
                stop.request();
            }
        }
    });
}

/// Returns whether [`stop_when_stdout_closes`] is what has ended the run.
pub fn has_reader_stopped_run() -> bool {
    HAS_READER_STOPPED_RUN.load(Ordering::SeqCst)
}

pub fn stop_after(duration: Duration, stop: Stop) {
    thread::spawn(move || {
        thread::sleep(duration);
        stop.request();
    });
}

/// Stops the run when the reader of standard output goes away, as `head` does.
///
/// An idle capture writes nothing, so it would never learn of that from a failed write.
pub fn stop_when_stdout_closes(stop: Stop) {
    thread::spawn(move || {
        if file::wait_until_stdout_closes() && stop.requested().is_none() {
            HAS_READER_STOPPED_RUN.store(true, Ordering::SeqCst);
            stop.request();
        }
    });
}
