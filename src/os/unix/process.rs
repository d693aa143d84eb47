//! Child processes, and the limits of this one.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{self, Pid, Resource, getrlimit, setrlimit};

use super::{shell, signal};
use crate::os::Signal;

/// A shell reports a process that a signal has ended as this plus the signal's number.
const SIGNAL_STATUS: i32 = 128;

/// Sends a signal to a child that is still running.
pub fn send(child: &mut Child, signal: Signal) -> io::Result<()> {
    Ok(process::kill_process(
        Pid::from_child(child),
        signal::native(signal),
    )?)
}

/// Returns the number that a shell would report for a child that has ended.
pub fn exit_code(status: ExitStatus) -> Option<i32> {
    let by_signal = status.signal().map(|signal| SIGNAL_STATUS + signal);
    status.code().or(by_signal)
}

/// Processes that are killed when this is dropped, and also if we are killed ourselves.
pub struct Group {
    /// A shell that leads the process group. It waits on a pipe from us, and kills the group when
    /// that closes.
    leader: Child,
}

impl Group {
    pub fn new() -> io::Result<Group> {
        let leader = shell::command("read -r line; kill -KILL 0")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Group { leader })
    }

    /// Starts a process in this group. Those that it starts belong to the group too.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command
            .process_group(self.leader.id().cast_signed())
            .spawn()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The leader has not been waited for, so its id cannot have gone to another process.
        process::kill_process_group(Pid::from_child(&self.leader), process::Signal::KILL).ok();
        self.leader.wait().ok();
    }
}

/// Raises the limit on open files, which is often 1,024, as far as is needed and allowed.
pub fn allow_open_files(wanted: u64) {
    let mut limit = getrlimit(Resource::Nofile);
    let Some(current) = limit.current else { return };
    // macOS refuses more than a cap that it does not report, and its own limit is only 256. If less
    // than is wanted is granted, a finding says so when the limit is reached.
    let mut asked = wanted.min(limit.maximum.unwrap_or(wanted));
    while asked > current {
        limit.current = Some(asked);
        if setrlimit(Resource::Nofile, limit).is_ok() {
            return;
        }
        asked /= 2;
    }
}
