//! Makes the time range of `--since` and `--until`, and the sinks that apply it to the view.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::args::Args;
use super::failure::Failure;
use crate::capture::{Feed, Files, Input, Pace};
use crate::console;
use crate::filter::{Bound, OutputKind, RangeSink, TimeRange};
use crate::model::{Record, Sink, Time, Urgency, View};
use crate::render::text::kit::{Clock, Times};
use crate::render::text::{HiddenTrouble, range_warning};

/// Returns the range that `--since` and `--until` give, or `None` if neither flag was given.
pub fn from_args(args: &Args, feed: &Feed) -> Result<Option<Arc<TimeRange>>, Failure> {
    let zone = Times::zone(args.output.time);
    let [since, until] =
        [&args.range.since, &args.range.until].map(|text| Bound::parse(text.as_ref()?, &zone));
    if since.is_none() && until.is_none() {
        return Ok(None);
    }
    let files = (feed.pace == Pace::File).then(|| args.input_paths());
    let find_end = Box::new(move || time_of_last_packet(files.as_ref()?));
    let range = TimeRange::new(since, until, feed.started.clone(), find_end);
    Ok(Some(Arc::new(range.ok_or(Failure::ReversedRange)?)))
}

/// Reads the files once more, without decoding them.
fn time_of_last_packet(paths: &[PathBuf]) -> Option<Time> {
    let latest_in = |input| match input {
        Input::Batch(batch) => batch.packets().map(|packet| packet.stamp.time).max(),
        _ => None,
    };
    Files::open(paths).ok()?.feed().filter_map(latest_in).max()
}

/// Returns a sink that gives the view only what lies in the range.
pub fn restrict_view(
    view: Box<dyn Sink>,
    range: Option<Arc<TimeRange>>,
    args: &Args,
) -> Box<dyn Sink> {
    let Some(range) = range else { return view };
    let notice = RangeNotice {
        view,
        clock: Clock::new(args.output.time, Arc::default()),
        hidden_trouble: match args.output.kind() {
            OutputKind::Text(views) if views.has(View::Findings) && !views.has(View::Summary) => {
                HiddenTrouble::Warn
            }
            _ => HiddenTrouble::Ignore,
        },
        warning: None,
    };
    Box::new(RangeSink::new(range, Box::new(notice)))
}

/// Passes every record on, and says on standard error if the range hides what the user may expect.
struct RangeNotice {
    view: Box<dyn Sink>,
    clock: Clock,
    hidden_trouble: HiddenTrouble,
    /// The warning, which is kept until the view's last flush.
    warning: Option<String>,
}

impl Sink for RangeNotice {
    fn record(&mut self, record: &Record<'_>) {
        if let Record::Summary(summary) = record {
            let warning = range_warning(summary, &self.clock, self.hidden_trouble);
            self.warning = warning.map(|warning| warning.plain());
        }
        self.view.record(record);
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.view.unselected(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.view.flush(urgency)?;
        if let Some(warning) = self.warning.take() {
            console::warn_after_output(warning);
        }
        Ok(())
    }
}
