//! What goes to standard error beside the output: a progress bar, and a warning about unread traffic.

use std::io;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::capture::Progress;
use crate::model::{Record, Sink, Summary, Urgency};
use crate::render::text;

/// Most files are done sooner, and a bar would only flicker.
const PATIENCE: Duration = Duration::from_millis(400);

pub struct Status<S> {
    sink: S,
    progress: Option<(Progress, Instant)>,
    /// It draws nothing unless standard error is a terminal.
    bar: Option<ProgressBar>,
    /// The output has no summary that would say so.
    warns: bool,
}

impl<S: Sink> Status<S> {
    pub fn new(sink: S, progress: Option<Progress>, warns: bool) -> Self {
        Status {
            sink,
            progress: progress.map(|it| (it, Instant::now())),
            bar: None,
            warns,
        }
    }

    fn conclude(&mut self, summary: &Summary) {
        (self.progress, self.bar) = (None, None);
        if let Some(warning) = text::warning(summary, self.warns) {
            crate::console::warn(warning.plain());
        }
        self.sink.record(&Record::Summary(summary));
    }
}

impl<S: Sink> Sink for Status<S> {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Summary(summary) => self.conclude(summary),
            _ => self.sink.record(record),
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if let Some((progress, _)) = self
            .progress
            .as_ref()
            .filter(|(_, since)| since.elapsed() > PATIENCE)
        {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template(
                    "[{wide_bar}] {bytes} of {total_bytes}, {eta} left",
                );
                let style = style
                    .unwrap_or_else(|_| ProgressStyle::default_bar())
                    .progress_chars("=> ");
                ProgressBar::new(progress.size)
                    .with_style(style)
                    .with_elapsed(PATIENCE)
            });
            bar.set_position(progress.read.load(Ordering::Relaxed));
        }
        self.sink.flush(urgency)
    }
}
