//! Keeps a view that is slow, stalled or broken from holding up the files that are being saved.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::failure::describe_sink_error;
use crate::console::{self, STDOUT};
use crate::limits::{PIPE_BACKLOG, TERMINAL_BACKLOG};
use crate::model::{Count, Record, Sink, Summary, Urgency};

/// If packets have waited longer than this, the view is slower than the network.
const MAX_DELAY: Duration = Duration::from_millis(250);

/// How long the packets that are now being processed have waited since they were captured.
///
/// It is `None` unless they come from a running capture, which would lose packets by waiting.
#[derive(Default)]
pub struct CaptureDelay(Cell<Option<Duration>>);

impl CaptureDelay {
    /// Sets the delay, and with it whether a write to standard output may block.
    pub fn set(&self, delay: Option<Duration>) {
        self.0.set(delay);
        // In a running capture no write may block. The backlog is bounded by skipping records.
        let capacity = if delay.is_some() {
            usize::MAX
        } else {
            allowed_backlog()
        };
        STDOUT.set_capacity(capacity);
    }

    fn get(&self) -> Option<Duration> {
        self.0.get()
    }
}

/// Returns how many bytes may wait for the reader of standard output.
fn allowed_backlog() -> usize {
    if STDOUT.is_terminal() {
        TERMINAL_BACKLOG
    } else {
        PIPE_BACKLOG
    }
}

/// A sink in front of the view. It skips records while the view lags behind a running capture, and
/// holds back an error of the view until the run has ended.
pub struct ViewGuard {
    /// The view. It is `None` if it has failed, or if `-w -` writes packets to standard output.
    view: Option<Box<dyn Sink>>,
    /// Why the view failed.
    failure: Option<io::Error>,
    delay: Rc<CaptureDelay>,
    skipped_records: u64,
    /// The summary, which is the last record, has arrived.
    has_ended: bool,
}

impl ViewGuard {
    pub fn new(view: Option<Box<dyn Sink>>, delay: Rc<CaptureDelay>) -> Self {
        ViewGuard {
            view,
            failure: None,
            delay,
            skipped_records: 0,
            has_ended: false,
        }
    }

    fn must_skip(&self, record: &Record<'_>) -> bool {
        let Some(delay) = self.delay.get() else {
            return false;
        };
        match record {
            // These are few and matter most, so they are skipped last.
            Record::Finding(..) | Record::Connection(_) | Record::HeartbeatGap(..) => {
                STDOUT.backlog() > 2 * PIPE_BACKLOG
            }
            _ => delay > MAX_DELAY || STDOUT.backlog() > allowed_backlog(),
        }
    }

    fn skip(&mut self) {
        if self.skipped_records == 0 {
            console::warn(
                "the display cannot keep up, so it skips records; every packet is still saved",
            );
        }
        self.skipped_records += 1;
    }

    fn show(&mut self, record: &Record<'_>) {
        if let Some(view) = &mut self.view {
            view.record(record);
        }
    }

    /// Goes on without the view, and keeps its error for the end of the run.
    fn drop_failed_view(&mut self, error: io::Error) {
        self.view = None;
        // A reader such as `head` closes the pipe when it has all that it wants.
        if error.kind() == ErrorKind::BrokenPipe {
            return;
        }
        if !self.has_ended {
            let description = describe_sink_error(&error);
            console::warn(format_args!("{description}; saving goes on"));
        }
        self.failure = Some(error);
    }

    fn report_skipped_records(&mut self) {
        let skipped = mem::take(&mut self.skipped_records);
        if skipped > 0 {
            console::warn_after_output(format_args!(
                "the display skipped {} records. The verdict and its totals cover them, \
                 but no other view does. Read the saved file to see them",
                Count(skipped)
            ));
        }
    }
}

impl Sink for ViewGuard {
    fn record(&mut self, record: &Record<'_>) {
        if let Record::Summary(summary) = *record {
            self.has_ended = true;
            let summary = Summary {
                approximate: summary.approximate || self.skipped_records > 0,
                ..summary.clone()
            };
            self.show(&Record::Summary(&summary));
        } else if self.view.is_some() && self.must_skip(record) {
            self.skip();
        } else {
            self.show(record);
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        if !self.must_skip(record)
            && let Some(view) = &mut self.view
        {
            view.unselected(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if let Some(view) = &mut self.view
            && let Err(error) = view.flush(urgency)
        {
            self.drop_failed_view(error);
        }
        if !self.has_ended {
            return Ok(());
        }
        self.report_skipped_records();
        self.failure.take().map_or(Ok(()), Err)
    }
}
