//! Stops a run before its input ends: on a signal, after a time, or when nobody reads the output.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::emulate_default_handler;

use super::command;
use crate::capture::Stop;
use crate::console;

/// `timeout` and `sudo` can deliver one signal twice. Signals that are this close together count as
/// one, since nobody presses Ctrl-C twice so quickly.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(100);

static HAS_READER_STOPPED_RUN: AtomicBool = AtomicBool::new(false);

/// Makes the first Ctrl-C, SIGTERM or hang-up end the run with its report. A second Ctrl-C or
/// SIGTERM ends the process at once.
///
/// While the command after `--` runs, the first signal is for that, and the run ends when it does.
/// The second kills it too.
pub fn stop_on_signal(stop: Stop) {
    let mut handled = vec![SIGINT, SIGTERM];
    // `nohup` starts a program with SIGHUP ignored, and the user then wants it to go on.
    if !is_ignored(SIGHUP) {
        handled.push(SIGHUP);
    }
    // If no handler can be installed, a signal still ends the process in the default way.
    let Ok(mut signals) = SignalsInfo::<WithRawSiginfo>::new(handled) else {
        return;
    };
    thread::spawn(move || {
        let mut last_signal_at: Option<Instant> = None;
        let mut has_stopped_run = false;
        for info in &mut signals {
            let signal = info.si_signo;
            console::note_signal();
            // The kernel and the shell can each report the same hang-up, some time apart.
            if last_signal_at
                .is_some_and(|at| signal == SIGHUP || at.elapsed() <= DUPLICATE_SIGNAL_WINDOW)
            {
                continue;
            }
            let is_first = last_signal_at.replace(Instant::now()).is_none();
            if is_first && command::is_running() {
                if !is_from_keyboard(&info) {
                    command::send(Signal::from_named_raw(signal).unwrap_or(Signal::TERM));
                }
            } else if has_stopped_run || command::is_running() {
                command::send(Signal::KILL);
                emulate_default_handler(signal).ok();
            } else {
                has_stopped_run = true;
                stop.request();
            }
        }
    });
}

/// The terminal sends Ctrl-C to the command too, which would take a second one for impatience.
fn is_from_keyboard(info: &libc::siginfo_t) -> bool {
    #[cfg(target_os = "linux")]
    let is_from_kernel = info.si_code == libc::SI_KERNEL;
    #[cfg(not(target_os = "linux"))]
    let is_from_kernel = info.si_pid == 0;
    info.si_signo == SIGINT && is_from_kernel
}

/// Returns whether [`stop_when_stdout_closes`] is what has ended the run.
pub fn has_reader_stopped_run() -> bool {
    HAS_READER_STOPPED_RUN.load(Ordering::SeqCst)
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
        if output.revents & (libc::POLLERR | libc::POLLHUP) != 0 && stop.requested().is_none() {
            HAS_READER_STOPPED_RUN.store(true, Ordering::SeqCst);
            stop.request();
        }
    });
}
