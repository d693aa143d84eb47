//! The flags that choose what is shown and how, and the sink that they call for.

use std::env;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use clap::ColorChoice;

use super::status::Status;
use crate::capture::{Feed, Pace};
use crate::console::STDOUT;
use crate::filter::Audience;
use crate::model::{Bodies, Detail, Sink, View, Views};
use crate::render::text::Screen;
use crate::render::text::kit::{Clock, Extent, Input, Page, Style, Times};
use crate::render::{DEFAULT_JSON_VIEWS, JsonLines};
use crate::views::tally::Tallying;

/// For a file or a pager.
const PIPED_WIDTH: usize = 132;
const WIDTHS: std::ops::RangeInclusive<usize> = 40..=1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Complete views in place of the report, separated by commas
    #[arg(long, value_name = "VIEW", value_delimiter = ',')]
    pub show: Vec<View>,

    /// JSON Lines, for jq
    #[arg(long)]
    pub json: bool,

    /// Browse interactively, in a list, a detail tree and bytes
    #[arg(long, conflicts_with_all = ["show", "json"])]
    pub tui: bool,

    /// Cut no value and fold no run
    #[arg(long)]
    pub full: bool,

    /// Leave bodies out of every view, and overwrite them in the packets that -w saves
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
}

impl OutputArgs {
    /// The views that were asked for by name.
    pub fn named_views(&self) -> Option<Views> {
        (!self.show.is_empty()).then(|| self.show.iter().copied().collect())
    }

    pub fn audience(&self) -> Audience {
        match self.named_views() {
            views if self.json => Audience::Json(views.unwrap_or_default()),
            views => views.map_or(Audience::Report, Audience::Text),
        }
    }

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

    pub fn style(&self, input: Input, feed: &Feed) -> Style {
        let columns = env::var("COLUMNS")
            .ok()
            .and_then(|columns| columns.parse().ok());
        let terminal = rustix::termios::tcgetwinsize(io::stdout()).ok();
        let (terminal_width, height) = terminal
            .map(|size| (size.ws_col.into(), size.ws_row.into()))
            .unzip();
        let width = columns
            .or(terminal_width)
            .filter(|&width| width > 0)
            .unwrap_or(PIPED_WIDTH);
        Style {
            width: width.clamp(*WIDTHS.start(), *WIDTHS.end()),
            height: height.filter(|&height| height > 0),
            colour: match self.color {
                ColorChoice::Auto => {
                    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
                }
                choice => choice == ColorChoice::Always,
            },
            ascii: self.ascii,
            extent: if self.full {
                Extent::Full
            } else {
                Extent::Complete
            },
            bodies: self.bodies(),
            clock: Clock::new(self.time, feed.started.clone()),
            input: Arc::new(input),
        }
    }

    pub fn sink(&self, input: Input, feed: &Feed) -> io::Result<Box<dyn Sink>> {
        let (output, named) = (STDOUT.clone(), self.named_views());
        // A bar would be torn by lines that reach the same terminal, directly or through a pipe.
        let progress = |streams: bool| {
            feed.progress
                .clone()
                .filter(|_| !streams || is_file(&io::stdout()))
        };
        if self.json {
            let views = named.unwrap_or(DEFAULT_JSON_VIEWS.into_iter().collect());
            return Ok(Box::new(Status::new(
                Tallying::new(views, JsonLines::new(output, views, self.bodies())),
                progress(true),
                true,
            )));
        }
        let (style, watching) = (self.style(input, feed), feed.pace != Pace::File);
        let screen = Screen::new(Page::stream(style, output), named, watching)?;
        let (progress, has_summary) = (
            progress(screen.streams()),
            named.is_none_or(|it| it.has(View::Summary)),
        );
        Ok(Box::new(Status::new(screen, progress, !has_summary)))
    }
}

fn is_file(output: &impl AsFd) -> bool {
    output
        .as_fd()
        .try_clone_to_owned()
        .and_then(|it| File::from(it).metadata())
        .is_ok_and(|it| it.is_file())
}
