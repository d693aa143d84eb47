//! The signals that end a run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{io, iter, mem, ptr};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::emulate_default_handler;

use crate::os::{Caught, Signal};

/// Keeps each [`Signal`] from ending the process, and returns an iterator that waits for them.
pub fn watch() -> io::Result<impl Iterator<Item = Caught> + Send> {
    let mut handled = vec![SIGINT, SIGTERM];
    // `nohup` starts a program with SIGHUP ignored, and the user then wants it to go on.
    if !is_ignored(SIGHUP) {
        handled.push(SIGHUP);
    }
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(handled)?;
    let batches = iter::repeat_with(move || signals.wait());
    Ok(batches.flatten().map(|info| Caught {
        signal: match info.si_signo {
            SIGINT => Signal::Interrupt,
            SIGHUP => Signal::HangUp,
            _ => Signal::Terminate,
        },
        has_reached_children: is_from_keyboard(&info),
    }))
}

/// Makes SIGQUIT set the flag instead of ending the process.
pub fn flag_on_quit(flag: Arc<AtomicBool>) -> io::Result<()> {
    signal_hook::flag::register(SIGQUIT, flag).map(drop)
}

/// Ends the process as the signal would have if it had not been caught.
pub fn die_of(signal: Signal) {
    emulate_default_handler(native(signal).as_raw()).ok();
}

pub(super) fn native(signal: Signal) -> rustix::process::Signal {
    match signal {
        Signal::Interrupt => rustix::process::Signal::INT,
        Signal::Terminate => rustix::process::Signal::TERM,
        Signal::HangUp => rustix::process::Signal::HUP,
    }
}

#[cfg(target_os = "linux")]
fn is_from_keyboard(info: &libc::siginfo_t) -> bool {
    info.si_signo == SIGINT && info.si_code == libc::SI_KERNEL
}

/// Returns whether a signal was typed. macOS names the terminal's program as the sender of Ctrl-C,
/// just as if that had called `kill`. So a SIGINT counts as typed whenever Ctrl-C would reach us.
#[cfg(not(target_os = "linux"))]
fn is_from_keyboard(info: &libc::siginfo_t) -> bool {
    let terminal = std::fs::File::open("/dev/tty").ok();
    let foreground = terminal.and_then(|terminal| rustix::termios::tcgetpgrp(terminal).ok());
    info.si_signo == SIGINT && foreground == Some(rustix::process::getpgrp())
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: All zeros are a valid `sigaction`. Given no new action, the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
