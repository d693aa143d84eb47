//! Runs the command after `--` once the source is ready, and ends the run when the command ends.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::capture::Stop;
use crate::capture::relay::Relay;
use crate::console;

/// The variable that tells the command where the relay listens.
const LISTEN_VARIABLE: &str = "AMQP_INSPECT_LISTEN";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long the run goes on after the command, for its last packets and the answers to them.
const AFTERMATH: Duration = Duration::from_millis(200);
/// How much longer the relay waits for its connections to close, with what they still carry.
const RELAY_DRAIN: Duration = Duration::from_secs(5);
/// If the run ends first, the command gets this long to end by itself, as it will after Ctrl-C.
const BEFORE_SIGTERM: Duration = Duration::from_secs(1);
const BEFORE_SIGKILL: Duration = Duration::from_secs(5);
/// A shell reports a process that a signal has ended as this plus the signal's number.
const SIGNAL_STATUS: i32 = 128;

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot run {program:?}: {cause}\nThe command after -- is run without a shell. For one, use -- sh -c '...'."
)]
pub struct CommandError {
    program: OsString,
    cause: io::Error,
}

/// A command that has been started.
pub struct RunningCommand {
    supervisor: JoinHandle<io::Result<ExitStatus>>,
    stop: Stop,
}

impl RunningCommand {
    /// Starts the command, with `output` as its standard output. Returns `None` if there is none.
    pub fn start(
        words: &[OsString],
        output: Stdio,
        relay: Option<Relay>,
        stop: Stop,
    ) -> Result<Option<RunningCommand>, CommandError> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments).stdout(output);
        if let Some(relay) = &relay {
            command.env(LISTEN_VARIABLE, relay.address.to_string());
        }
        let child = command.spawn().map_err(|cause| CommandError {
            program: program.clone(),
            cause,
        })?;
        let supervisor = thread::spawn({
            let stop = stop.clone();
            move || supervise(child, relay.as_ref(), &stop)
        });
        Ok(Some(RunningCommand { supervisor, stop }))
    }

    /// Ends the command if it still runs. If it has failed, says so and returns its exit status.
    pub fn finish(self) -> Option<u8> {
        self.stop.request();
        let status = match self.supervisor.join().ok()? {
            Ok(status) if status.success() => return None,
            Ok(status) => status,
            Err(error) => {
                console::say(format_args!("cannot tell how the command ended: {error}"));
                return Some(super::EXIT_FAILURE);
            }
        };
        console::say(format_args!("the command failed ({status})"));
        let code = status
            .code()
            .or(status.signal().map(|signal| SIGNAL_STATUS + signal));
        Some(
            code.and_then(|code| u8::try_from(code).ok())
                .unwrap_or(super::EXIT_FAILURE),
        )
    }
}

/// Waits for the command or the run to end, and then ends the other.
fn supervise(mut child: Child, relay: Option<&Relay>, stop: &Stop) -> io::Result<ExitStatus> {
    let is_stopped = || stop.requested().is_some();
    wait_until(Duration::MAX, || has_ended(&mut child) || is_stopped());

    if !wait_until(BEFORE_SIGTERM, || has_ended(&mut child)) {
        console::say("the run has ended before the command, which is therefore terminated");
        kill_process(Pid::from_child(&child), Signal::TERM).ok();
        if !wait_until(BEFORE_SIGKILL, || has_ended(&mut child)) {
            child.kill().ok();
        }
    }

    wait_until(AFTERMATH, is_stopped);
    wait_until(RELAY_DRAIN, || {
        is_stopped() || !relay.is_some_and(Relay::has_clients)
    });
    stop.request();
    child.wait()
}

fn has_ended(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

/// Returns whether the condition has come true within the time.
fn wait_until(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() >= timeout {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}
