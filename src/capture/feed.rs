//! Carries batches from a source's thread, and adds the ticks that a silent source lacks.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::Batch;
use crate::model::{Span, Time};

const TICK: Duration = Duration::from_millis(25);
/// A pipe whose packets are older than this is a recording, so its pauses mean nothing.
const CURRENT: Span = Span::seconds(5);

/// How a source's packets relate to the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    File,
    /// Perhaps from a capture that is running.
    Pipe,
}

pub enum Input {
    Batch(Batch),
    /// The writer of a pipe is holding packets back, so its silence is not the network's.
    Withheld,
    /// Time has passed. Where the source is current, this is the capture's time now.
    Tick(Option<Time>),
}

pub struct Feed {
    pub pace: Pace,
    inputs: Receiver<Input>,
    next_tick: Instant,
    /// The time of the latest packet, and when it came.
    clock: Option<(Time, Instant)>,
}

impl Feed {
    /// Runs `source` on a thread. Its `send` gives nothing once the feed is dropped.
    pub fn spawn(pace: Pace, source: impl FnOnce(&dyn Fn(Input) -> Option<()>) + Send + 'static) -> Feed {
        let (sender, inputs) = mpsc::sync_channel(8);
        thread::spawn(move || source(&|input| sender.send(input).ok()));
        Feed { pace, inputs, next_tick: Instant::now() + TICK, clock: None }
    }

    fn tick(&mut self) -> Input {
        self.next_tick = Instant::now() + TICK;
        Input::Tick(self.clock.map(|(time, came)| time + Span(came.elapsed().as_nanos() as i64)))
    }

    fn set_clock(&mut self, input: &Input) {
        match input {
            Input::Batch(batch) => {
                let Some(latest) = batch.packets.last().map(|packet| packet.stamp.time) else { return };
                self.clock = (now().since(latest) < CURRENT).then(|| (latest, Instant::now()));
            }
            Input::Withheld => self.clock = None,
            Input::Tick(_) => {}
        }
    }
}

impl Iterator for Feed {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        if self.pace == Pace::File {
            return self.inputs.recv().ok();
        }
        let Some(wait) = self.next_tick.checked_duration_since(Instant::now()) else {
            return Some(self.tick());
        };
        match self.inputs.recv_timeout(wait) {
            Ok(input) => {
                self.set_clock(&input);
                Some(input)
            }
            Err(RecvTimeoutError::Timeout) => Some(self.tick()),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }
}

fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i64))
}
