//! Carries batches from a source, adds the ticks that a pipe lacks, and ends when told to.

use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::stop::now;
use super::{Batch, Stop};
use crate::model::{Span, Time};

/// The reorder look-ahead holds a segment for up to two, which counts towards a record's delay.
pub(super) const TICK: Duration = Duration::from_millis(40);
/// A pipe whose packets are older than this is a recording, so its pauses mean nothing.
const CURRENT: Span = Span::seconds(5);
/// tcpdump leaves packets in the kernel for this long, even with -U.
const WRITER_DELAY: Span = Span::seconds(1);
/// The Ctrl-C that stops us also stops the writer of a pipe, which then sends what it still holds.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// How a source's packets relate to the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    File,
    /// Perhaps from a capture that is running.
    Pipe,
    /// From an interface. The source ticks, and heeds a [`Stop`], by itself.
    Live,
}

pub enum Input {
    Batch(Batch),
    /// A file of a MetaQ broker, which holds messages and no packets.
    Stored(super::StoredPath),
    /// The writer of a pipe is holding packets back, so its silence is not the network's.
    Withheld,
    /// Time has passed. Where the source is current, no packet from before this time is still to come.
    Tick(Option<Time>),
    /// How many packets a live capture had dropped by that time. It comes ahead of those around them.
    Dropped(u64, Time),
}

/// How many bytes of the files have been read.
#[derive(Clone)]
pub struct Progress {
    pub size: u64,
    pub read: Arc<AtomicU64>,
}

pub struct Feed {
    pub pace: Pace,
    pub progress: Option<Progress>,
    /// The time of the first packet, once it has been handed over.
    pub started: Arc<OnceLock<Time>>,
    /// Gone once the feed has been cut short.
    inputs: Option<Inputs>,
    pub stop: Stop,
    /// When a pipe that was told to stop is given up.
    deadline: Option<Instant>,
    packets_left: u64,
    next_tick: Instant,
    clock: Option<PipeClock>,
    /// Its packets have been current at some time.
    was_current: bool,
}

enum Inputs {
    /// From a source that never keeps us waiting.
    Ready(Box<dyn Iterator<Item = Input> + Send>),
    /// From a source on a thread of its own.
    Sent(Receiver<Input>),
}

impl Inputs {
    fn next(&mut self, patience: Duration) -> Result<Input, RecvTimeoutError> {
        match self {
            Inputs::Ready(inputs) => inputs.next().ok_or(RecvTimeoutError::Disconnected),
            Inputs::Sent(inputs) => inputs.recv_timeout(patience),
        }
    }
}

/// The time in a pipe whose packets are current.
struct PipeClock {
    latest: Time,
    /// Only the time spent waiting for the pipe counts. While we are busy or blocked, it may be filling.
    waited: Span,
}

impl PipeClock {
    fn time(&self) -> Time {
        self.latest + Span(self.waited.0 - WRITER_DELAY.0).max(Span::ZERO)
    }
}

impl Feed {
    /// Runs `source` on a thread. Its `send` gives nothing once the feed is dropped.
    pub fn spawn(
        pace: Pace,
        source: impl FnOnce(&dyn Fn(Input) -> Option<()>) + Send + 'static,
    ) -> Feed {
        let (sender, inputs) = mpsc::sync_channel(8);
        thread::spawn(move || source(&|input| sender.send(input).ok()));
        Feed::new(pace, Inputs::Sent(inputs))
    }

    /// Reads on the thread that asks, whose cache then holds the packets.
    pub fn of_files(inputs: impl Iterator<Item = Input> + Send + 'static) -> Feed {
        Feed::new(Pace::File, Inputs::Ready(Box::new(inputs)))
    }

    fn new(pace: Pace, inputs: Inputs) -> Feed {
        Feed {
            pace,
            progress: None,
            started: Arc::default(),
            inputs: Some(inputs),
            stop: Stop::default(),
            deadline: None,
            packets_left: u64::MAX,
            next_tick: Instant::now() + TICK,
            clock: None,
            was_current: false,
        }
    }

    /// Returns whether its packets come from a capture that is running now.
    pub fn is_running(&self) -> bool {
        self.pace == Pace::Live || self.was_current
    }

    /// Ends when told to, or after so many packets.
    pub fn until(self, stop: Stop, packets: Option<u64>) -> Feed {
        Feed {
            stop,
            packets_left: packets.unwrap_or(u64::MAX),
            ..self
        }
    }

    fn next_of_file(&mut self) -> Option<Input> {
        let input = self.inputs.as_mut()?.next(Duration::MAX).ok()?;
        if self.stop.requested().is_none() {
            return Some(input);
        }
        self.inputs = None;
        let warnings = vec!["interrupted, so the rest of the input was not read".into()];
        Some(Input::Batch(Batch::of_warnings(warnings)))
    }

    fn next_of_pipe(&mut self) -> Option<Input> {
        let started = Instant::now();
        if self.stop.requested().is_some()
            && started >= *self.deadline.get_or_insert(started + LAST_WORDS)
        {
            return None;
        }
        let inputs = self.inputs.as_mut()?;
        let Some(wait) = self.next_tick.checked_duration_since(started) else {
            return Some(self.tick());
        };
        match inputs.next(wait) {
            Ok(input) => {
                self.set_clock(&input);
                Some(input)
            }
            Err(RecvTimeoutError::Timeout) => {
                if let Some(clock) = &mut self.clock {
                    clock.waited += Span(wait.as_nanos() as i64);
                }
                Some(self.tick())
            }
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    fn tick(&mut self) -> Input {
        self.next_tick = Instant::now() + TICK;
        Input::Tick(self.clock.as_ref().map(PipeClock::time))
    }

    fn set_clock(&mut self, input: &Input) {
        match input {
            Input::Batch(batch) => {
                let Some(latest) = batch.packets.last().map(|packet| packet.stamp.time) else {
                    return;
                };
                self.clock = (now().since(latest) < CURRENT).then_some(PipeClock {
                    latest,
                    waited: Span::ZERO,
                });
                self.was_current |= self.clock.is_some();
            }
            Input::Withheld => self.clock = None,
            Input::Stored(_) | Input::Tick(_) | Input::Dropped(..) => {}
        }
    }

    fn count(&mut self, batch: &mut Batch) {
        batch
            .packets
            .truncate(usize::try_from(self.packets_left).unwrap_or(usize::MAX));
        self.packets_left -= batch.packets.len() as u64;
        if self.packets_left == 0 {
            self.inputs = None;
        }
    }
}

impl Iterator for Feed {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        let mut input = match self.pace {
            Pace::File => self.next_of_file()?,
            Pace::Pipe => self.next_of_pipe()?,
            Pace::Live => self.inputs.as_mut()?.next(Duration::MAX).ok()?,
        };
        if let Input::Batch(batch) = &mut input {
            self.count(batch);
            if let Some(first) = batch.packets.first() {
                self.started.get_or_init(|| first.stamp.time);
            }
        }
        Some(input)
    }
}

/// Gives up on `open` soon after a stop. Opening a pipe waits for its first bytes, perhaps for ever.
pub fn unless_stopped<T: Send + 'static>(
    stop: &Stop,
    open: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, opened) = mpsc::channel();
    thread::spawn(move || sender.send(open()));
    while stop.requested().is_none() {
        match opened.recv_timeout(TICK) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => return outcome.ok(),
        }
    }
    opened.recv_timeout(LAST_WORDS).ok()
}
