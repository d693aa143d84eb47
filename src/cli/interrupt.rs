//! What ends a run before its input does.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::capture::Stop;

/// `timeout` and `sudo` can deliver one signal twice, sooner than a finger can.
const ECHO: Duration = Duration::from_millis(100);

/// The first Ctrl-C or SIGTERM ends the run with its report, and the second at once.
pub fn on_signal(stop: Stop) {
    // Without a handler the signal still ends the run.
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else { return };
    thread::spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            stop.request();
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                emulate_default_handler(signal).ok();
            }
        }
    });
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
        let mut output = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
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
