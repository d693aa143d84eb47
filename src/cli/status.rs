//! What standard error shows beside the output: a progress bar, and a warning about unread traffic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::capture::Progress;
use crate::console;
use crate::model::{Record, Sink, Summary, Urgency, Wants};
use crate::render::text::kit::Input;
use crate::render::text::{NoTrafficNotice, traffic_warning};

/// How long a run goes without a progress bar. Most files are done sooner, so a bar would flicker.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(400);

/// A sink in front of the view, which passes every record on and writes to standard error.
pub struct StatusSink<S> {
    view: S,
    input: Arc<Input>,
    /// How much of the input has been read. It is `None` if no bar is wanted.
    progress: Option<Progress>,
    started: Instant,
    /// The bar, once it has appeared. It draws nothing unless standard error is a terminal.
    bar: Option<ProgressBar>,
    no_traffic_notice: NoTrafficNotice,
}

impl<S: Sink> StatusSink<S> {
    pub fn new(
        view: S,
        input: Arc<Input>,
        progress: Option<Progress>,
        no_traffic_notice: NoTrafficNotice,
    ) -> Self {
        StatusSink {
            view,
            input,
            progress,
            started: Instant::now(),
            bar: None,
            no_traffic_notice,
        }
    }

    /// Removes the progress bar, and warns of traffic that was not read.
    #[cold]
    #[inline(never)]
    fn finish(&mut self, summary: &Summary) {
        self.progress = None;
        self.bar = None;
        if let Some(warning) = traffic_warning(summary, &self.input, self.no_traffic_notice) {
            console::warn(warning.plain());
        }
    }
}

impl<S: Sink> Sink for StatusSink<S> {
    fn wants(&self) -> Wants {
        self.view.wants()
    }

    fn record(&mut self, record: &Record<'_>) {
        if let Record::Summary(summary) = record {
            self.finish(summary);
        }
        self.view.record(record);
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.view.unselected(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if let Some(progress) = &self.progress
            && self.started.elapsed() > PROGRESS_BAR_DELAY
        {
            let bar = self.bar.get_or_insert_with(|| progress_bar(progress.size));
            bar.set_position(progress.read.load(Ordering::Relaxed));
        }
        self.view.flush(urgency)
    }
}

fn progress_bar(total_bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("[{wide_bar}] {bytes} of {total_bytes}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ");
    ProgressBar::new(total_bytes)
        .with_style(style)
        .with_elapsed(PROGRESS_BAR_DELAY)
}
