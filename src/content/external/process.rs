//! Runs a command on one body, within a time limit, and leaves none of its processes behind.

use std::io::{self, Read, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use crate::content::limits::OUTPUT;
use crate::os::process::Group;
use crate::os::shell::{self, NO_SUCH_COMMAND};

const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// How many bytes of the standard error are searched for a line to quote.
const ERRORS_KEPT: u64 = 64 * 1024;
/// How much of that line is quoted.
const QUOTED_CHARACTERS: usize = 200;

/// Why the command gave no answer. Each message completes a sentence that starts with "the
/// decoder".
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("could not be run{0}")]
    NotFound(ErrorOutput),
    #[error("failed ({status}){error_output}")]
    Failed {
        status: ExitStatus,
        error_output: ErrorOutput,
    },
    #[error("printed nothing")]
    Silent,
    #[error("did not finish within {} s", .0.as_secs_f64())]
    TooSlow(Duration),
    #[error("printed more than the limit of {OUTPUT}")]
    TooMuchOutput,
}

/// What a command wrote to its standard error.
#[derive(Debug)]
pub struct ErrorOutput(Vec<u8>);

/// Quotes the last line that is not indented. In a stack trace of Python or Java, it is the cause.
impl std::fmt::Display for ErrorOutput {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let text = String::from_utf8_lossy(&self.0);
        let is_flush_left = |line: &&str| line.starts_with(|first: char| !first.is_whitespace());
        match text.lines().rfind(is_flush_left) {
            Some(line) => write!(f, ": {line:.QUOTED_CHARACTERS$}"),
            None => Ok(()),
        }
    }
}

/// Returns what `command` prints when it is given `input`.
pub fn run(command: &str, input: &[u8], time_limit: Duration) -> Result<Vec<u8>, Failure> {
    let deadline = Instant::now() + time_limit;
    let group = Group::new()?;
    let mut child = group.spawn(
        shell::command(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )?;
    let pipes = serve_pipes(&mut child, input.to_vec());
    let status = wait_until(&mut child, deadline);

    // This also ends whatever the command has left running, which may hold the pipes open.
    drop(group);
    // These fail only if the child has ended already.
    let _ = child.kill();
    let _ = child.wait();

    let (output, errors) = pipes?;
    let status = status?.ok_or(Failure::TooSlow(time_limit))?;
    let collect = |pipe: PendingRead| {
        pipe.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .map_err(|_| Failure::TooSlow(time_limit))
    };
    let output = collect(output)??;
    if output.len() > OUTPUT.max {
        return Err(Failure::TooMuchOutput);
    }
    if !status.success() {
        let error_output = ErrorOutput(collect(errors)??);
        return Err(match status.code() {
            Some(code) if NO_SUCH_COMMAND.contains(&code) => Failure::NotFound(error_output),
            _ => Failure::Failed {
                status,
                error_output,
            },
        });
    }
    if output.is_empty() {
        return Err(Failure::Silent);
    }
    Ok(output)
}

/// Receives what a thread has read from a pipe, once that has closed.
type PendingRead = Receiver<io::Result<Vec<u8>>>;

/// Gives each pipe a thread, so that a full one blocks none of the others. Returns what will have
/// been read from the standard output and the standard error.
fn serve_pipes(child: &mut Child, input: Vec<u8>) -> io::Result<(PendingRead, PendingRead)> {
    let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    // A command need not read all of its input, so an error here is no failure.
    thread::Builder::new().spawn(move || stdin.write_all(&input))?;
    // Closing this pipe ends a command that prints without end.
    let output = in_background(move || read_up_to(stdout, OUTPUT.max as u64 + 1))?;
    let errors = in_background(move || {
        let start = read_up_to(&mut stderr, ERRORS_KEPT)?;
        io::copy(&mut stderr, &mut io::sink())?;
        Ok(start)
    })?;
    Ok((output, errors))
}

fn in_background(
    read: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static,
) -> io::Result<PendingRead> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(read()))?;
    Ok(receiver)
}

fn read_up_to(pipe: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns `None` if the child is still running at the deadline.
fn wait_until(child: &mut Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    loop {
        let status = child.try_wait()?;
        if status.is_some() || Instant::now() >= deadline {
            return Ok(status);
        }
        thread::sleep(POLL_INTERVAL);
    }
}
