//! Keeps a view that is slow, stalled or broken from holding up the files that are being saved.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use super::Failure;
use crate::console::{self, STDOUT};
use crate::limits;
use crate::model::{Count, Record, Sink, Summary, Urgency};

/// Packets that have waited this long show that the view is slower than the network.
const LONGEST_DELAY: Duration = Duration::from_millis(250);

/// How long the packets in hand have waited. It is `None` unless waiting would lose packets.
#[derive(Default)]
pub struct Pressure(Cell<Option<Duration>>);

impl Pressure {
    pub fn set(&self, delay: Option<Duration>) {
        self.0.set(delay);
        // Under pressure no write may wait, and it is the skipping of records that bounds the backlog.
        STDOUT.set_capacity(if delay.is_some() {
            usize::MAX
        } else {
            allowed_backlog()
        });
    }
}

fn allowed_backlog() -> usize {
    if STDOUT.is_terminal() {
        limits::TERMINAL_BACKLOG
    } else {
        limits::PIPE_BACKLOG
    }
}

pub struct Display {
    /// Gone once it has failed.
    view: Option<Box<dyn Sink>>,
    /// Why it failed. That is reported when the files are finished.
    failure: Option<io::Error>,
    pressure: Rc<Pressure>,
    skipped: u64,
    has_ended: bool,
}

impl Display {
    pub fn new(view: Option<Box<dyn Sink>>, pressure: Rc<Pressure>) -> Self {
        Display {
            view,
            failure: None,
            pressure,
            skipped: 0,
            has_ended: false,
        }
    }

    /// Findings and connections are few and matter most, so they are skipped last.
    fn must_skip(&self, record: &Record<'_>) -> bool {
        let Some(delay) = self.pressure.0.get() else {
            return false;
        };
        match record {
            Record::Finding(..) | Record::Connection(_) | Record::HeartbeatGap(..) => {
                STDOUT.backlog() > 2 * limits::PIPE_BACKLOG
            }
            _ => delay > LONGEST_DELAY || STDOUT.backlog() > allowed_backlog(),
        }
    }

    fn show(&mut self, record: &Record<'_>) {
        if let Some(view) = &mut self.view {
            view.record(record);
        }
    }
}

impl Sink for Display {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Summary(summary) => {
                self.has_ended = true;
                self.show(&Record::Summary(&Summary {
                    approximate: summary.approximate || self.skipped > 0,
                    ..summary.clone()
                }));
            }
            _ if self.view.is_some() && self.must_skip(record) => {
                self.skipped += 1;
                if self.skipped == 1 {
                    console::warn(
                        "the display cannot keep up, so it skips records; every packet is still saved",
                    );
                }
            }
            _ => self.show(record),
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if let Some(Err(error)) = self.view.as_mut().map(|view| view.flush(urgency)) {
            self.view = None;
            // A reader that has had enough, such as `head`, is no failure.
            if error.kind() != ErrorKind::BrokenPipe {
                if !self.has_ended {
                    console::warn(format_args!(
                        "{}; saving goes on",
                        Failure::describe(&error)
                    ));
                }
                self.failure = Some(error);
            }
        }
        if !self.has_ended {
            return Ok(());
        }
        if let skipped @ 1.. = std::mem::take(&mut self.skipped) {
            STDOUT.drain().ok();
            console::warn(format_args!(
                "the display skipped {} records. The verdict and its totals cover them, but no other view does. \
                 Read the saved file to see them",
                Count(skipped)
            ));
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}
