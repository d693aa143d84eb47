//! What ends a run before its input does.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::capture::Stop;
use crate::console;

/// `timeout` and `sudo` can deliver one signal twice, sooner than a finger can.
const ECHO: Duration = Duration::from_millis(100);

/// The first Ctrl-C, SIGTERM or hang-up ends the run with its report. A second Ctrl-C or SIGTERM ends it at once.
pub fn on_signal(stop: Stop) {
    let hang_up = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    // Without a handler the signal still ends the run.
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up)) else {
        return;
    };
    thread::spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            stop.request();
            console::note_signal();
            // The kernel and the shell can each report one hang-up, some time apart.
            if signal != SIGHUP && first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                emulate_default_handler(signal).ok();
            }
        }
    });
}

/// `nohup` starts a program with the hang-up ignored, and the user then wants it to go on.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills that in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

pub fn after(duration: Duration, stop: Stop) {
    thread::spawn(move || {
        thread::sleep(duration);
        stop.request();
    });
}

/// An idle capture writes nothing, so no failed write would tell it that `head` has had enough.
pub fn on_reader_gone(stop: Stop) {
    thread::spawn(move || {
        // With no events asked for, only an error or a hang-up ends the wait.
        let mut output = libc::pollfd {
            fd: libc::STDOUT_FILENO,
            events: 0,
            revents: 0,
        };
        // SAFETY: the pointer is to one `pollfd`, which outlives the call.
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
