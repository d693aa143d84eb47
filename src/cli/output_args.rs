//! The flags that choose what is shown and how, and the sink that they call for.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, io};

use anstream::AutoStream;
use clap::ColorChoice;

use super::column_args::ColumnArgs;
use super::same_file::is_stdout_a_file;
use super::status::StatusSink;
use crate::capture::{Feed, Pace, Progress};
use crate::console::STDOUT;
use crate::filter::{FieldName, OutputKind, Selection};
use crate::model::{Bodies, Detail, Sink, View, Views};
use crate::os::terminal;
use crate::render::text::NoTrafficNotice;
use crate::render::text::Screen;
use crate::render::text::kit::{Clock, Input, Page, Style, Times};
use crate::render::{Columns, DEFAULT_JSON_VIEWS, JsonLines};
use crate::views::Extent;
use crate::views::TallySink;
use crate::views::journeys::Journeys;
use crate::views::stats::{Breakdown, BreakdownSink};

/// The width of text that goes to a file or a pager, in columns.
const PIPED_WIDTH: usize = 132;
const MIN_WIDTH: usize = 40;
const MAX_WIDTH: usize = 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print these views in place of the report, as in findings,stats
    #[arg(long, value_name = "VIEW", value_delimiter = ',')]
    pub show: Vec<View>,

    /// Print statistics for each value of a field, such as headers.task
    #[arg(long, value_name = "FIELD", conflicts_with = "tui")]
    pub group_by: Option<FieldName>,

    /// Print JSON Lines
    #[arg(long)]
    pub json: bool,

    /// Also write the report as one HTML page, with charts
    #[arg(long, value_name = "FILE", conflicts_with = "tui")]
    pub html: Option<PathBuf>,

    /// Browse the commands, their fields and their bytes
    #[arg(long, conflicts_with_all = ["show", "json"])]
    pub tui: bool,

    /// Show long values whole, and list repeats one by one
    #[arg(long)]
    pub full: bool,

    /// Leave bodies out of every view, and out of what -w saves
    #[arg(long)]
    pub no_body: bool,

    /// How to show times [default: relative in timelines, otherwise utc]
    #[arg(long, value_name = "KIND")]
    pub time: Option<Times>,

    /// When to use colour. NO_COLOR is honoured
    #[arg(long, value_name = "WHEN", default_value_t)]
    pub color: ColorChoice,

    /// Draw lines, arrows and charts in ASCII
    #[arg(long)]
    pub ascii: bool,

    #[command(flatten)]
    pub columns: ColumnArgs,

    /// Whether the report includes the journeys. It does if no view is named, and the filter is
    /// about what became of messages.
    #[arg(skip)]
    pub report_has_journeys: bool,
}

impl OutputArgs {
    /// Adds the views that other flags call for. `--group-by` and `-e` add to `--show`, and a
    /// filter about what became of messages adds the journeys to the report.
    pub fn imply_views(&mut self, selection: &Selection) {
        if self.group_by.is_some() {
            self.show.push(View::Stats);
        } else if self.columns.are_wanted() && self.show.is_empty() {
            self.show = self.columns.default_views(selection);
        }
        self.report_has_journeys = self.show.is_empty() && selection.asks_about(View::Journeys);
    }

    /// Returns the views after `--show`, or `None` if that flag was not given.
    fn named_views(&self) -> Option<Views> {
        (!self.show.is_empty()).then(|| self.show.iter().copied().collect())
    }

    /// Returns the views whose records are written as JSON or as columns.
    fn record_views(&self) -> Views {
        self.named_views()
            .unwrap_or_else(|| Views::from_iter(DEFAULT_JSON_VIEWS))
    }

    /// Returns whether the output is for a program to read.
    pub fn is_for_programs(&self) -> bool {
        self.json || self.columns.are_wanted()
    }

    /// Returns the kind of output, which decides what a filter lets through beside the records that
    /// match.
    pub fn kind(&self) -> OutputKind {
        match self.named_views() {
            _ if self.json => OutputKind::Records(self.record_views()),
            _ if self.columns.are_wanted() => {
                // If no column is a field of a message, the output does not count as showing
                // messages. So there is no warning about messages that the filter has missed.
                let matters = |&view: &View| view != View::Messages || self.columns.ask_about(view);
                OutputKind::Records(self.show.iter().copied().filter(matters).collect())
            }
            Some(views) => OutputKind::Text(views),
            None => OutputKind::Report,
        }
    }

    /// Returns how much the decoders have to report for this output.
    pub fn detail(&self) -> Detail {
        match self.named_views() {
            Some(views) if views.has(View::Frames) => Detail::Frames,
            _ if self.tui => Detail::Bytes,
            _ => Detail::Commands,
        }
    }

    pub fn bodies(&self) -> Bodies {
        if self.no_body {
            Bodies::SizeOnly
        } else {
            Bodies::Shown
        }
    }

    fn extent(&self) -> Extent {
        if self.full {
            Extent::Full
        } else {
            Extent::Complete
        }
    }

    fn breakdown(&self) -> Option<Breakdown> {
        Some(Breakdown::new(self.group_by.clone()?, self.bodies()))
    }

    /// Returns how text is to be drawn, given the flags, the environment and the terminal.
    pub fn style(&self, input: Input, feed: &Feed) -> Style {
        let terminal_size = terminal::size();
        let terminal_width = terminal_size.map(|size| size.width);
        let terminal_height = terminal_size.map(|size| size.height);
        let width = width_from_environment()
            .or(terminal_width)
            .filter(|&width| width > 0)
            .unwrap_or(PIPED_WIDTH);
        // All tabs of the TUI show times alike, its timeline too.
        let times = self.time.or(self.tui.then_some(Times::Utc));
        Style {
            width: width.clamp(MIN_WIDTH, MAX_WIDTH),
            height: terminal_height.filter(|&height| height > 0),
            colour: self.uses_colour(),
            ascii: self.ascii,
            extent: self.extent(),
            bodies: self.bodies(),
            clock: Clock::new(times, feed.started.clone()),
            input: Arc::new(input),
        }
    }

    fn uses_colour(&self) -> bool {
        match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
        }
    }

    /// Returns the sink that writes JSON, columns or text to standard output.
    pub fn sink(&self, input: Input, feed: &Feed) -> io::Result<Box<dyn Sink>> {
        let (views, bodies) = (self.record_views(), self.bodies());
        if self.json {
            let json = JsonLines::new(STDOUT.clone(), views, bodies).with_extent(self.extent());
            Ok(self.record_sink(json, input, feed))
        } else if self.columns.are_wanted() {
            let (fields, layout) = (&self.columns.fields, self.columns.layout());
            let columns = Columns::new(STDOUT.clone(), fields, layout, views, bodies)?;
            Ok(self.record_sink(columns, input, feed))
        } else {
            self.text_sink(input, feed)
        }
    }

    /// Wraps a sink that writes a line for each record, so that it also gets the records of the
    /// statistics, the topology and `--group-by`.
    fn record_sink(&self, sink: impl Sink + 'static, input: Input, feed: &Feed) -> Box<dyn Sink> {
        let sink = TallySink::new(self.record_views(), sink);
        let progress = progress_while_streaming(feed);
        let sink = StatusSink::new(sink, Arc::new(input), progress, NoTrafficNotice::AsWarning);
        match self.breakdown() {
            // Columns show only the groups, because other rows could not be told from theirs.
            Some(breakdown) => Box::new(BreakdownSink {
                breakdown,
                passes_all: self.json,
                sink,
            }),
            None => Box::new(sink),
        }
    }

    fn text_sink(&self, input: Input, feed: &Feed) -> io::Result<Box<dyn Sink>> {
        let views = self.named_views();
        let page = Page::stream(self.style(input, feed), STDOUT.clone());
        let input = Arc::clone(&page.style.input);
        let present = (feed.pace != Pace::File).then_some(&feed.present);
        let mut screen = Screen::new(page, views, present)?;
        if let Some(breakdown) = self.breakdown() {
            screen.add_first_panel(breakdown);
        }
        if self.report_has_journeys {
            let extent = if self.full {
                Extent::Full
            } else {
                Extent::Brief
            };
            screen.add_panel(Journeys::new(extent, self.bodies()));
        }

        let progress = if screen.streams() {
            progress_while_streaming(feed)
        } else {
            feed.progress.clone()
        };
        let has_summary = views.is_none_or(|views| views.has(View::Summary));
        let no_traffic_notice = if has_summary {
            NoTrafficNotice::InOutput
        } else {
            NoTrafficNotice::AsWarning
        };
        Ok(Box::new(StatusSink::new(
            screen,
            input,
            progress,
            no_traffic_notice,
        )))
    }
}

fn width_from_environment() -> Option<usize> {
    env::var("COLUMNS").ok()?.parse().ok()
}

/// Returns the progress to show beside output that is written while the input is read.
///
/// It is `None` unless that output goes to a file. Lines that reach the terminal, directly or
/// through a pipe, would tear the progress bar.
fn progress_while_streaming(feed: &Feed) -> Option<Progress> {
    if is_stdout_a_file() {
        feed.progress.clone()
    } else {
        None
    }
}
