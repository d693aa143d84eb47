//! Stops a run before its input ends: on a signal, after a time, or when nobody reads the output.

use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::capture::Stop;
use crate::console;

/// `timeout` and `sudo` can deliver one signal twice. Signals that are this close together count as
/// one, since nobody presses Ctrl-C twice so quickly.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(100);

/// Makes the first Ctrl-C, SIGTERM or hang-up end the run with its report. A second Ctrl-C or
/// SIGTERM ends the process at once.
pub fn stop_on_signal(stop: Stop) {
    let mut handled = vec![SIGINT, SIGTERM];
    // `nohup` starts a program with SIGHUP ignored, and the user then wants it to go on.
    if !is_ignored(SIGHUP) {
        handled.push(SIGHUP);
    }
    // If no handler can be installed, a signal still ends the process in the default way.
    let Ok(mut signals) = Signals::new(handled) else {
        return;
    };
    thread::spawn(move || {
        let mut first_signal_at = None;
        for signal in &mut signals {
            stop.request();
            console::note_signal();
            // The kernel and the shell can each report the same hang-up, some time apart.
            if signal == SIGHUP {
                continue;
            }
            let since_first = first_signal_at.get_or_insert_with(Instant::now).elapsed();
            if since_first > DUPLICATE_SIGNAL_WINDOW {
                emulate_default_handler(signal).ok();
            }
        }
    });
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: All zeros are a valid `sigaction`. Given no new action, the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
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
        // With no events asked for, only an error or a hang-up ends the wait.
        let mut output = libc::pollfd {
            fd: libc::STDOUT_FILENO,
            events: 0,
            revents: 0,
        };
        // SAFETY: The pointer is to one `pollfd`, which outlives the call.
        while unsafe { libc::poll(&mut output, 1, -1) } < 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return;
            }
        }
        if output.revents & (libc::POLLERR | libc::POLLHUP) != 0 {
            stop.request();
        }
    });
}
