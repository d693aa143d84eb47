//! An output whose reader may stall, such as a pipe or a terminal.
//!
//! A write to one can block for ever, and a signal does not end it. So a thread of its own does the writing,
//! and everyone else waits for that thread in a way that can be given up.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// After a signal, a reader that takes nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most that is written at once. A slow reader must take this much within [`PATIENCE`].
const PIECE: usize = 32 * 1024;
const USUAL_CAPACITY: usize = 8 * PIECE;

static SIGNALLED: OnceLock<Instant> = OnceLock::new();

/// The user wants the run to end, so no outlet waits for a stalled reader any more.
pub fn note_signal() {
    SIGNALLED.get_or_init(Instant::now);
}

pub fn is_signalled() -> bool {
    SIGNALLED.get().is_some()
}

/// Its clones write to the same output.
#[derive(Clone)]
pub struct Outlet(Arc<Shared>);

struct Shared {
    /// `None` if the output is closed, and then takes everything.
    file: Option<File>,
    /// A file on disk and /dev/null never stall, so they are written directly.
    can_stall: bool,
    is_terminal: bool,
    queue: Mutex<Queue>,
    changed: Condvar,
}

struct Queue {
    pieces: VecDeque<Vec<u8>>,
    /// The bytes that have not been written yet, those of the piece in hand too.
    backlog: usize,
    /// With a larger backlog, a write waits.
    capacity: usize,
    last_progress: Instant,
    state: State,
}

enum State {
    Open,
    Failed(io::Error),
    /// The reader was given up, and everything is discarded.
    Abandoned,
}

impl Outlet {
    pub fn of(output: impl AsFd) -> Outlet {
        let file = output.as_fd().try_clone_to_owned().ok().map(File::from);
        let is_terminal = output.as_fd().is_terminal();
        let file_type = file
            .as_ref()
            .and_then(|file| file.metadata().ok())
            .map(|it| it.file_type());
        let can_stall = is_terminal || file_type.is_some_and(|it| it.is_fifo() || it.is_socket());
        let queue = Mutex::new(Queue {
            pieces: VecDeque::new(),
            backlog: 0,
            capacity: USUAL_CAPACITY,
            last_progress: Instant::now(),
            state: State::Open,
        });
        let shared = Arc::new(Shared {
            file,
            can_stall,
            is_terminal,
            queue,
            changed: Condvar::new(),
        });
        if can_stall {
            let shared = shared.clone();
            thread::spawn(move || shared.write_pieces());
        }
        Outlet(shared)
    }

    pub fn is_terminal(&self) -> bool {
        self.0.is_terminal
    }

    /// How many bytes the reader has yet to take.
    pub fn backlog(&self) -> usize {
        self.0.lock().backlog
    }

    /// Sets the backlog at which a write waits.
    pub fn set_capacity(&self, bytes: usize) {
        self.0.lock().capacity = bytes;
    }

    /// Waits until the reader has taken everything. The error is `TimedOut` if the reader was given up.
    pub fn drain(&self) -> io::Result<()> {
        let queue = self.0.wait_while(|queue| queue.backlog > 0);
        match queue.state {
            State::Abandoned => Err(io::Error::new(
                ErrorKind::TimedOut,
                "its reader had stopped reading",
            )),
            _ => queue.check(),
        }
    }

    pub fn drain_within(&self, patience: Duration) {
        drop(
            self.0
                .changed
                .wait_timeout_while(self.0.lock(), patience, |queue| queue.backlog > 0),
        );
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.0.can_stall {
            return self
                .0
                .file
                .as_ref()
                .map_or(Ok(bytes.len()), |mut file| file.write(bytes));
        }
        let piece = &bytes[..bytes.len().min(PIECE)];
        let mut queue = self.0.wait_while(|queue| queue.backlog >= queue.capacity);
        if let State::Open = queue.state {
            if queue.backlog == 0 {
                queue.last_progress = Instant::now();
            }
            queue.backlog += piece.len();
            queue.pieces.push_back(piece.into());
            self.0.changed.notify_all();
        }
        queue.check().map(|()| piece.len())
    }

    /// Everything is already on its way, so this only reports a failure.
    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().check()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, must_wait: impl Fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let mut queue = self.lock();
        while matches!(queue.state, State::Open) && must_wait(&queue) {
            if SIGNALLED
                .get()
                .is_some_and(|&signal| signal.max(queue.last_progress).elapsed() > PATIENCE)
            {
                queue.close(State::Abandoned);
            } else {
                queue = self
                    .changed
                    .wait_timeout(queue, PATIENCE / 20)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
            }
        }
        queue
    }

    fn write_pieces(&self) {
        let Some(mut file) = self.file.as_ref() else {
            return;
        };
        let mut queue = self.lock();
        while let State::Open = queue.state {
            let Some(piece) = queue.pieces.pop_front() else {
                queue = self
                    .changed
                    .wait(queue)
                    .unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(queue);
            let outcome = file.write_all(&piece);
            queue = self.lock();
            queue.backlog = queue.backlog.saturating_sub(piece.len());
            queue.last_progress = Instant::now();
            match outcome {
                Ok(()) => {}
                // A terminal fails when it has been hung up, so its reader has gone as a pipe's can.
                Err(_) if self.is_terminal => {
                    queue.close(State::Failed(ErrorKind::BrokenPipe.into()))
                }
                Err(error) => queue.close(State::Failed(error)),
            }
            self.changed.notify_all();
        }
    }
}

impl Queue {
    fn close(&mut self, state: State) {
        self.state = state;
        self.pieces.clear();
        self.backlog = 0;
    }

    fn check(&self) -> io::Result<()> {
        match &self.state {
            State::Failed(error) => Err(io::Error::new(error.kind(), error.to_string())),
            State::Open | State::Abandoned => Ok(()),
        }
    }
}
