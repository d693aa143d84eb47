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

fn is_from_keyboard(info: &libc::siginfo_t) -> bool {
    #[cfg(target_os = "linux")]
    let is_from_kernel = info.si_code == libc::SI_KERNEL;
    #[cfg(not(target_os = "linux"))]
    let is_from_kernel = info.si_pid == 0;
    info.si_signo == SIGINT && is_from_kernel
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: All zeros are a valid `sigaction`. Given no new action, the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
