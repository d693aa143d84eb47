//! The flags that choose what is shown and how, and the sink that they call for.

use std::env;
use std::io;
use std::sync::Arc;

use clap::ColorChoice;

use crate::capture::Pace;
use crate::filter::Audience;
use crate::model::{Sink, View, Views};
use crate::render::JsonLines;
use crate::render::text::Screen;
use crate::render::text::kit::{Clock, Extent, Input, Page, Style, Times};
use crate::schema::Bodies;

/// For a file or a pager. Every view has room for all its columns in this.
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

    /// Cut and fold nothing
    #[arg(long)]
    pub full: bool,

    /// Leave bodies out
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

    pub fn bodies(&self) -> Bodies {
        if self.no_body { Bodies::SizeOnly } else { Bodies::Shown }
    }

    pub fn style(&self, input: Input) -> Style {
        let columns = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let terminal = || comfy_table::Table::new().width().map(usize::from);
        let width = columns.or_else(terminal).filter(|&width| width > 0).unwrap_or(PIPED_WIDTH);
        Style {
            width: width.clamp(*WIDTHS.start(), *WIDTHS.end()),
            colour: match self.color {
                ColorChoice::Auto => {
                    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
                }
                choice => choice == ColorChoice::Always,
            },
            ascii: self.ascii,
            extent: if self.full { Extent::Full } else { Extent::Complete },
            bodies: self.bodies(),
            clock: Clock::new(self.time),
            input: Arc::new(input),
        }
    }

    pub fn sink(&self, style: Style, pace: Pace) -> io::Result<Box<dyn Sink>> {
        let (output, watching) = (io::stdout().lock(), pace != Pace::File);
        Ok(match self.named_views() {
            views if self.json => {
                let views = views.unwrap_or(JsonLines::<io::Stdout>::DEFAULT_VIEWS.into_iter().collect());
                Box::new(JsonLines::new(output, views, self.bodies()))
            }
            Some(views) => Box::new(Screen::new(Page::stream(style, output), views, watching)?),
            None => Box::new(Screen::new(Page::stream(style, output), Views::default(), watching)?),
        })
    }
}
