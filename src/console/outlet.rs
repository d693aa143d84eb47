//! An output whose reader may stall, such as a pipe or a terminal.
//!
//! A write to such an output can block for ever, and a signal does not interrupt it. So a thread of
//! its own does the writing. The other threads queue their bytes for it, and after a signal they
//! stop waiting for a reader that makes no progress.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::os::FileKind;
use crate::os::file::{Stream, duplicate, kind_of};

/// After a signal, a reader that takes nothing for this long is abandoned.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a thread that waits for the reader checks whether the reader has stalled.
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The most bytes that are written at once. After a signal, a slow reader must take this many
/// within [`STALL_TIMEOUT`].
const CHUNK_SIZE: usize = 32 * 1024;
const DEFAULT_CAPACITY: usize = 8 * CHUNK_SIZE;

static FIRST_SIGNAL_AT: OnceLock<Instant> = OnceLock::new();

/// Records that the user wants the run to end. From now on, no outlet waits for a stalled reader.
pub fn note_signal() {
    FIRST_SIGNAL_AT.get_or_init(Instant::now);
}

/// Returns whether [`note_signal`] has been called.
pub fn is_signalled() -> bool {
    FIRST_SIGNAL_AT.get().is_some()
}

/// A writer that can give up on a stalled reader. Its clones write to the same output.
#[derive(Clone)]
pub struct Outlet {
    shared: Arc<Shared>,
}

/// The state that the clones of an outlet share with its writer thread.
struct Shared {
    /// The output. It is `None` if its descriptor was closed, and then all bytes are discarded.
    file: Option<File>,
    /// A file on disk and the null device never stall, so they are written without the queue.
    can_stall: bool,
    is_terminal: bool,
    queue: Mutex<Queue>,
    /// Notified whenever a chunk has been queued or written.
    queue_changed: Condvar,
}

struct Queue {
    chunks: VecDeque<Vec<u8>>,
    /// How many bytes are not written yet. That includes the chunk that is being written.
    backlog: usize,
    /// The backlog at which a write blocks.
    capacity: usize,
    /// When the reader last took a chunk, or last had nothing to take.
    last_progress: Instant,
    state: State,
}

enum State {
    Open,
    Failed(io::Error),
    /// The reader stalled after a signal, so all bytes are discarded.
    Abandoned,
}

impl Outlet {
    /// Creates an outlet that writes to a duplicate of this descriptor.
    pub fn of(output: impl Stream) -> Outlet {
        let file = duplicate(output).ok();
        let is_terminal = file.as_ref().is_some_and(File::is_terminal);
        let kind = file.as_ref().and_then(|file| kind_of(file).ok());
        let can_stall = is_terminal || kind == Some(FileKind::Pipe);
        let queue = Queue {
            chunks: VecDeque::new(),
            backlog: 0,
            capacity: DEFAULT_CAPACITY,
            last_progress: Instant::now(),
            state: State::Open,
        };
        let shared = Arc::new(Shared {
            file,
            can_stall,
            is_terminal,
            queue: Mutex::new(queue),
            queue_changed: Condvar::new(),
        });
        if can_stall {
            let shared = Arc::clone(&shared);
            thread::spawn(move || shared.write_queued_chunks());
        }
        Outlet { shared }
    }

    pub fn is_terminal(&self) -> bool {
        self.shared.is_terminal
    }

    /// Returns how many bytes the reader has yet to take.
    pub fn backlog(&self) -> usize {
        self.shared.lock().backlog
    }

    /// Sets the backlog at which a write blocks.
    pub fn set_capacity(&self, bytes: usize) {
        self.shared.lock().capacity = bytes;
    }

    /// Waits until the reader has taken everything. The error is `TimedOut` if it was abandoned.
    pub fn drain(&self) -> io::Result<()> {
        let queue = self.shared.wait_while(|queue| queue.backlog > 0);
        match queue.state {
            State::Abandoned => Err(io::Error::new(
                ErrorKind::TimedOut,
                "its reader had stopped reading",
            )),
            State::Open | State::Failed(_) => queue.check_failure(),
        }
    }

    /// Waits until the reader has taken everything, but no longer than `timeout`.
    pub fn drain_within(&self, timeout: Duration) {
        let queue = self.shared.lock();
        self.shared
            .queue_changed
            .wait_timeout_while(queue, timeout, |queue| queue.backlog > 0)
            .ok();
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.shared.can_stall {
            return self.shared.enqueue(bytes);
        }
        match self.shared.file.as_ref() {
            Some(mut file) => file.write(bytes),
            None => Ok(bytes.len()),
        }
    }

    /// Only reports a failure, because the writer thread writes each chunk as soon as it can.
    fn flush(&mut self) -> io::Result<()> {
        self.shared.lock().check_failure()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for room, queues one chunk of the bytes, and returns the size of that chunk.
    fn enqueue(&self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_SIZE)];
        let mut queue = self.wait_while(|queue| queue.backlog >= queue.capacity);
        if queue.is_open() {
            // A reader that had nothing to take has not been stalling.
            if queue.backlog == 0 {
                queue.last_progress = Instant::now();
            }
            queue.backlog += chunk.len();
            queue.chunks.push_back(chunk.into());
            self.queue_changed.notify_all();
        }
        queue.check_failure()?;
        Ok(chunk.len())
    }

    /// Waits until `must_wait` is false or the queue is closed, and closes it if the reader stalls.
    fn wait_while(&self, must_wait: impl Fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let mut queue = self.lock();
        while queue.is_open() && must_wait(&queue) {
            if queue.has_stalled_after_signal() {
                queue.close(State::Abandoned);
                break;
            }
            (queue, _) = self
                .queue_changed
                .wait_timeout(queue, STALL_CHECK_INTERVAL)
                .unwrap_or_else(PoisonError::into_inner);
        }
        queue
    }

    /// Runs on the writer thread until the queue is closed.
    fn write_queued_chunks(&self) {
        let Some(mut file) = self.file.as_ref() else {
            return;
        };
        let mut queue = self.lock();
        while queue.is_open() {
            let Some(chunk) = queue.chunks.pop_front() else {
                queue = self
                    .queue_changed
                    .wait(queue)
                    .unwrap_or_else(PoisonError::into_inner);
                continue;
            };

            // The write can block, so the lock is not held during it.
            drop(queue);
            let written = file.write_all(&chunk);
            queue = self.lock();

            // The backlog is already zero if the reader was abandoned in the meantime.
            queue.backlog = queue.backlog.saturating_sub(chunk.len());
            queue.last_progress = Instant::now();
            match written {
                Ok(()) => {}
                // A terminal fails when it has been hung up, which is like a pipe that was closed.
                Err(_) if self.is_terminal => {
                    queue.close(State::Failed(ErrorKind::BrokenPipe.into()))
                }
                Err(error) => queue.close(State::Failed(error)),
            }
            self.queue_changed.notify_all();
        }
    }
}

impl Queue {
    fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    fn has_stalled_after_signal(&self) -> bool {
        FIRST_SIGNAL_AT.get().is_some_and(|&signal_at| {
            let idle_since = signal_at.max(self.last_progress);
            idle_since.elapsed() > STALL_TIMEOUT
        })
    }

    /// Discards what is queued, and accepts no more.
    fn close(&mut self, state: State) {
        self.state = state;
        self.chunks.clear();
        self.backlog = 0;
    }

    /// Returns a copy of the writer thread's error, if it has had one.
    fn check_failure(&self) -> io::Result<()> {
        match &self.state {
            State::Failed(error) => Err(io::Error::new(error.kind(), error.to_string())),
            State::Open | State::Abandoned => Ok(()),
        }
    }
}
