//! The console's control events, which stand in for signals.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::{io, process, thread};

use windows_sys::Win32::Foundation::{STATUS_CONTROL_C_EXIT, TRUE};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

use super::check;
use crate::os::{Caught, Signal};

/// Where the handler sends each event. It is global because Windows passes nothing of ours to the
/// handler.
static WATCHER: OnceLock<Sender<Caught>> = OnceLock::new();

/// Installs the handler of control events. A second call fails.
pub fn watch() -> io::Result<impl Iterator<Item = Caught> + Send> {
    let (sender, signals) = mpsc::channel();
    WATCHER
        .set(sender)
        .map_err(|_| io::ErrorKind::AlreadyExists)?;
    // SAFETY: The handler has the signature that Windows expects, and may run on any thread.
    check(unsafe { SetConsoleCtrlHandler(Some(handle), TRUE) })?;
    Ok(signals.into_iter())
}

/// Windows calls this on a new thread for each event, in every process on the console.
extern "system" fn handle(event: u32) -> BOOL {
    let signal = match event {
        CTRL_C_EVENT | CTRL_BREAK_EVENT => Signal::Interrupt,
        CTRL_CLOSE_EVENT => Signal::HangUp,
        _ => Signal::Terminate,
    };
    if let Some(watcher) = WATCHER.get() {
        let caught = Caught {
            signal,
            has_reached_children: true,
        };
        watcher.send(caught).ok();
    }
    if signal == Signal::Interrupt {
        return TRUE;
    }
    // After any other event, Windows ends the process as soon as this returns, or else after a few
    // seconds. The run needs those to finish its files.
    loop {
        thread::park();
    }
}

/// Does nothing, because Windows has no SIGQUIT.
pub fn flag_on_quit(_flag: Arc<AtomicBool>) -> io::Result<()> {
    Ok(())
}

pub fn die_of(_signal: Signal) {
    process::exit(STATUS_CONTROL_C_EXIT);
}
