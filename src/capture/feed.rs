//! Carries batches of packets from a source to the pipeline, until they end or a stop is requested.
//!
//! A *tick* says that time has passed without a packet. The feed adds ticks to a pipe, so that a
//! silence in it is noticed.

use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::stop::now;
use super::{Batch, Present, Stop};
use crate::model::{RelayFailure, Span, Time};

/// The time between ticks. TCP reassembly holds a segment that is out of order for up to two ticks,
/// which adds to a record's delay.
pub(super) const TICK: Duration = Duration::from_millis(40);
/// A pipe counts as current while its packets are younger than this. Otherwise it is playing a
/// recording, and its pauses mean nothing.
const CURRENT_AGE: Span = Span::seconds(5);
/// tcpdump leaves packets in the kernel for this long, even with -U.
const WRITER_DELAY: Span = Span::seconds(1);
/// How long a pipe is still read after a stop. The Ctrl-C that stops us also stops the pipe's
/// writer, which then sends what it still holds.
const STOP_GRACE: Duration = Duration::from_millis(500);
/// How many inputs a source's thread may be ahead of the feed's reader.
const CHANNEL_CAPACITY: usize = 8;

/// How a source's packets relate to the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The packets are from the past, and are read as fast as possible.
    File,
    /// The packets may come from a capture that is running, or from a recording.
    Pipe,
    /// The packets come from an interface or the relay. That source sends its own ticks, and obeys
    /// a [`Stop`].
    Live,
}

/// One item of a [`Feed`].
pub enum Input {
    Batch(Batch),
    /// A file in which a broker has stored messages. It holds no packets.
    Stored(super::StoredPath),
    /// The writer of a pipe is holding packets back, so its silence is not the network's.
    Withheld,
    /// Time has passed. In a running capture the tick has a time, and every packet from before that
    /// time has been handed over.
    Tick(Option<Time>),
    /// How many packets a live capture had dropped in all, and by what time. This comes ahead of
    /// the packets among which the drops occurred.
    Dropped(u64, Time),
    /// The relay could not serve a client.
    RelayFailure(Box<RelayFailure>),
}

/// How many bytes of the files have been read.
#[derive(Clone)]
pub struct Progress {
    pub size: u64,
    pub read: Arc<AtomicU64>,
}

/// An iterator over the inputs from files, a pipe or an interface.
pub struct Feed {
    pub pace: Pace,
    /// Set if the size of the input is known.
    pub progress: Option<Progress>,
    /// The time of the first packet, once it has been handed over.
    pub started: Arc<OnceLock<Time>>,
    /// The time of the latest tick that has been processed. The feed's reader sets it, and views
    /// read it.
    pub present: Present,
    /// The source, or `None` once the feed has been cut short.
    inputs: Option<Inputs>,
    pub stop: Stop,
    /// When to give up reading a pipe, once a stop has been requested.
    deadline: Option<Instant>,
    /// How many more packets may be handed over.
    packets_left: u64,
    next_tick: Instant,
    /// Set while a pipe's packets are current.
    clock: Option<PipeClock>,
    /// Whether a pipe's packets have been current at any time.
    was_current: bool,
}

enum Inputs {
    /// A source that needs no timeout, and is read on the feed's own thread.
    Ready(Box<dyn Iterator<Item = Input> + Send>),
    /// A source that runs on a thread of its own.
    Sent(Receiver<Input>),
}

impl Inputs {
    fn next(&mut self, timeout: Duration) -> Result<Input, RecvTimeoutError> {
        match self {
            Inputs::Ready(inputs) => inputs.next().ok_or(RecvTimeoutError::Disconnected),
            Inputs::Sent(inputs) => inputs.recv_timeout(timeout),
        }
    }
}

/// Estimates the capture's time in a pipe whose packets are current.
struct PipeClock {
    /// The time of the latest packet.
    latest: Time,
    /// How long we have waited for the pipe since then. Other time does not count, since the pipe
    /// may be filling while we are busy or blocked.
    waited: Span,
}

impl PipeClock {
    /// Returns a time before which the writer has no more packets to send.
    fn time(&self) -> Time {
        self.latest + (self.waited - WRITER_DELAY).max(Span::ZERO)
    }
}

impl Feed {
    /// Runs `source` on a thread, and gives it a function that sends an input. That function
    /// returns `None` once the feed has been dropped.
    pub fn spawn(
        pace: Pace,
        source: impl FnOnce(&dyn Fn(Input) -> Option<()>) + Send + 'static,
    ) -> Feed {
        let (sender, inputs) = mpsc::sync_channel(CHANNEL_CAPACITY);
        thread::spawn(move || source(&|input| sender.send(input).ok()));
        Feed::new(pace, Inputs::Sent(inputs))
    }

    /// Makes a feed that reads files on the caller's thread, so that the packets are in that core's
    /// cache.
    pub fn of_files(inputs: impl Iterator<Item = Input> + Send + 'static) -> Feed {
        Feed::new(Pace::File, Inputs::Ready(Box::new(inputs)))
    }

    /// Makes a feed for a running source that has a thread and a queue of its own.
    pub fn of_live(inputs: impl Iterator<Item = Input> + Send + 'static) -> Feed {
        Feed::new(Pace::Live, Inputs::Ready(Box::new(inputs)))
    }

    fn new(pace: Pace, inputs: Inputs) -> Feed {
        Feed {
            pace,
            progress: None,
            started: Arc::default(),
            present: Present::default(),
            inputs: Some(inputs),
            stop: Stop::default(),
            deadline: None,
            packets_left: u64::MAX,
            next_tick: Instant::now() + TICK,
            clock: None,
            was_current: false,
        }
    }

    /// Returns whether the feed's packets come from a capture that is running now.
    pub fn is_running(&self) -> bool {
        self.pace == Pace::Live || self.was_current
    }

    /// Makes the feed end when `stop` is requested, or after this many packets.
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

    /// Returns the pipe's next input, or a tick if that is due first.
    fn next_of_pipe(&mut self) -> Option<Input> {
        let started = Instant::now();
        if self.stop.requested().is_some() {
            let deadline = *self.deadline.get_or_insert(started + STOP_GRACE);
            if started >= deadline {
                return None;
            }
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

    /// Restarts the pipe's clock from a batch's last packet, or stops it if the pipe is not
    /// current.
    fn set_clock(&mut self, input: &Input) {
        match input {
            Input::Batch(batch) => {
                let Some(latest) = batch.packets.last().map(|packet| packet.stamp.time) else {
                    return;
                };
                if now().since(latest) < CURRENT_AGE {
                    self.clock = Some(PipeClock {
                        latest,
                        waited: Span::ZERO,
                    });
                    self.was_current = true;
                } else {
                    self.clock = None;
                }
            }
            Input::Withheld => self.clock = None,
            Input::Stored(_) | Input::Tick(_) | Input::Dropped(..) | Input::RelayFailure(_) => {}
        }
    }

    /// Cuts the batch to the packets that are still wanted, and ends the feed after the last of
    /// them.
    fn apply_packet_limit(&mut self, batch: &mut Batch) {
        let allowed = usize::try_from(self.packets_left).unwrap_or(usize::MAX);
        batch.packets.truncate(allowed);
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
            self.apply_packet_limit(batch);
            if let Some(first) = batch.packets.first() {
                self.started.get_or_init(|| first.stamp.time);
            }
        }
        Some(input)
    }
}

/// Runs `open` on a thread, and returns `None` if it has not finished soon after a stop. Opening a
/// pipe waits for its first bytes, perhaps for ever.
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
    opened.recv_timeout(STOP_GRACE).ok()
}
