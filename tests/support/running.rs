//! The binary as a process that a test watches and signals while it runs.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_amqp-inspect");
/// Turns a hang into a failure. No test comes near it.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        // Only a whole group can be sent Ctrl-Break.
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            command,
            windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP,
        );
        Running(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// Starts reading its standard output.
    pub fn output(&mut self) -> Lines {
        Lines::of(self.0.stdout.take().unwrap())
    }

    pub fn errors(&mut self) -> Lines {
        Lines::of(self.0.stderr.take().unwrap())
    }

    /// Does what Ctrl-C does.
    #[cfg(unix)]
    pub fn interrupt(&self) {
        self.signal(libc::SIGINT);
    }

    /// Sends Ctrl-Break, because Ctrl-C would reach the tests too.
    #[cfg(windows)]
    pub fn interrupt(&self) {
        use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};

        // SAFETY: It takes no pointer, and the id is that of our child's own group.
        let sent = unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, self.0.id()) };
        assert_ne!(sent, 0, "{}", std::io::Error::last_os_error());
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: i32) {
        // SAFETY: it takes no pointer, and the id stays our child's until we wait for it.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }

    /// Unlike `Child::wait`, it leaves standard input open.
    pub fn status(&mut self) -> ExitStatus {
        let started = Instant::now();
        loop {
            if let Some(status) = self.0.try_wait().unwrap() {
                return status;
            }
            assert!(started.elapsed() < PATIENCE, "it does not end");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Lines(Receiver<String>);

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Lines {
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stream)
                .lines()
                .try_for_each(|line| sender.send(line.ok()?).ok())
        });
        Lines(lines)
    }

    pub fn records(&mut self) -> impl Iterator<Item = Value> {
        self.map(|line| serde_json::from_str(&line).unwrap())
    }
}

impl Iterator for Lines {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let line = self.0.recv_timeout(PATIENCE);
        assert_ne!(
            line,
            Err(RecvTimeoutError::Timeout),
            "it neither writes nor ends"
        );
        line.ok()
    }
}
