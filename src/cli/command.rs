//! Runs the command after `--` once the source is ready, and ends the run when the command ends.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::capture::Stop;
use crate::capture::relay::Relay;
use crate::console;
use crate::os::{Signal, process, shell};

/// The command's process. It is global because the handler of signals needs it.
static CHILD: Mutex<Option<Child>> = Mutex::new(None);

/// The variable that tells the command where the relay listens.
const LISTEN_VARIABLE: &str = "AMQP_INSPECT_LISTEN";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long the run goes on after the command, for its last packets and the answers to them.
const GRACE_AFTER_COMMAND: Duration = Duration::from_millis(200);
/// How long the relay waits for the command's connections to close, once it has passed on all their
/// bytes.
const RELAY_DRAIN: Duration = Duration::from_secs(5);
/// How long the relay waits for the broker to take the bytes that it still holds. A broker that has
/// blocked the connection may never take them.
const BROKER_DRAIN: Duration = Duration::from_secs(60);
/// If the run ends first, the command gets SIGTERM, and then SIGKILL after this long.
const BEFORE_SIGKILL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot run {program:?}: {cause}\nThe command after -- is run without a shell. For one, use -- {}.",
    shell::INVOCATION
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
    /// Starts the command, with `output` as its standard output. Returns `None` if `words` is
    /// empty.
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
            command.env(LISTEN_VARIABLE, relay.local_address().to_string());
        }
        // The lock is taken first, so that a signal cannot be handled between the command's start
        // and its being stored in `CHILD`.
        let mut child = child();
        *child = Some(command.spawn().map_err(|cause| CommandError {
            program: program.clone(),
            cause,
        })?);
        let supervisor = thread::spawn({
            let stop = stop.clone();
            move || supervise(relay.as_ref(), &stop)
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
        let code = process::exit_code(status);
        Some(
            code.and_then(|code| u8::try_from(code).ok())
                .unwrap_or(super::EXIT_FAILURE),
        )
    }
}

fn child() -> MutexGuard<'static, Option<Child>> {
    CHILD.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_running() -> bool {
    child().as_mut().is_some_and(is_alive)
}

/// Sends a signal to the command, if it is running.
pub fn send(signal: Signal) {
    if let Some(child) = child().as_mut()
        && is_alive(child)
    {
        process::send(child, signal).ok();
    }
}

/// Ends the command at once, if it is running.
pub fn kill() {
    if let Some(child) = child().as_mut() {
        child.kill().ok();
    }
}

fn is_alive(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

/// Waits for the command or the run to end, and then ends the other.
fn supervise(relay: Option<&Relay>, stop: &Stop) -> io::Result<ExitStatus> {
    let is_stopped = || stop.requested().is_some();
    wait_until(Duration::MAX, || !is_running() || is_stopped());

    if is_running() {
        console::say("the run has ended before the command, which is therefore terminated");
        send(Signal::Terminate);
        if !wait_until(BEFORE_SIGKILL, || !is_running()) {
            kill();
        }
    }

    wait_until(GRACE_AFTER_COMMAND, is_stopped);
    if let Some(relay) = relay {
        drain(relay, stop);
    }
    stop.request();
    let child = child().take();
    child.ok_or(io::ErrorKind::NotFound)?.wait()
}

/// Waits until the relay has passed on the command's last bytes, or the broker is too slow for
/// that.
fn drain(relay: &Relay, stop: &Stop) {
    let is_over = || stop.requested().is_some() || !relay.has_clients();
    if wait_until(RELAY_DRAIN, is_over) {
        return;
    }
    if relay.holds_bytes() {
        console::say(format_args!(
            "the command has ended, but the broker has yet to take its last bytes; \
             they are dropped in {} s, or at Ctrl-C",
            BROKER_DRAIN.as_secs()
        ));
    }
    let started = Instant::now();
    while !is_over() && relay.holds_bytes() {
        let time_left = BROKER_DRAIN.saturating_sub(started.elapsed());
        if !wait_until(time_left, || is_over() || !relay.holds_bytes()) {
            return;
        }
        wait_until(RELAY_DRAIN, || is_over() || relay.holds_bytes());
    }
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
