//! Draws the views for a terminal, with a module for each. None of them names a protocol.
//!
//! A [`Listing`] writes as records come. A [`Panel`] is a view from [`crate::views`], which
//! collects the records and is drawn when asked. [`Screen`] puts the chosen ones on one output.
//!
//! The TUI and the HTML page take their words from these modules, so that all three say the same.

mod alerts;
mod commands;
pub(super) mod connections;
pub(super) mod findings;
mod frames;
pub(super) mod heartbeats;
mod journeys;
pub mod kit;
mod live;
pub(super) mod messages;
pub(super) mod range;
mod report;
mod rerun;
mod roster;
mod screen;
pub(super) mod stats;
pub(super) mod summary;
pub(super) mod timeline;
pub(super) mod topology;
pub(super) mod unjudged;
mod workload;

pub use kit::{Rerun, RerunCoverage};
pub use range::{HiddenTrouble, range_warning};
pub use screen::Screen;
pub use summary::{NoTrafficNotice, traffic_warning};

use self::kit::{Page, Style};
use crate::model::{Record, Sink, View, Wants};
use crate::views::connections::Connections;
use crate::views::findings::Findings;
use crate::views::heartbeats::Heartbeats;
use crate::views::journeys::Journeys;
use crate::views::stats::Stats;
use crate::views::summary::Overview;
use crate::views::timeline::Timeline;
use crate::views::topology::Topology;

/// A view that takes records as a [`Sink`], and shows nothing until it is drawn.
pub trait Panel: Sink {
    /// Draws what the records so far add up to. It may be called at any time, more than once, and
    /// with pages of any width.
    fn draw(&self, page: &mut Page);
}

/// A view that writes its lines as the records come.
pub trait Listing {
    /// Is called once, before the first record.
    fn wants(&self) -> Wants {
        Wants::Everything
    }

    /// Is called with each selected record, always with the same page. The summary is the last.
    fn record(&mut self, record: &Record<'_>, page: &mut Page);

    /// Writes the lines that it has been holding back. It is called before the page is flushed
    /// for someone who is waiting to read it.
    fn write_pending(&mut self, _page: &mut Page) {}
}

/// The views that are panels, in the order in which they are drawn.
const PANELS: [View; 8] = [
    View::Summary,
    View::Findings,
    View::Connections,
    View::Timeline,
    View::Heartbeats,
    View::Journeys,
    View::Stats,
    View::Topology,
];

/// The views that are listings, in the order in which they are written.
const LISTINGS: [View; 3] = [View::Frames, View::Commands, View::Messages];

/// Returns a new panel for a view, or `None` if the view is not a panel.
pub fn panel(view: View, style: &Style) -> Option<Box<dyn Panel>> {
    Some(match view {
        View::Summary => Box::new(Overview::default()),
        View::Findings => Box::new(Findings::new(style.extent)),
        View::Connections => Box::new(Connections::new(style.extent)),
        View::Timeline => Box::new(Timeline::new(style.extent)),
        View::Heartbeats => Box::new(Heartbeats::new(style.extent)),
        View::Journeys => Box::new(Journeys::new(style.extent, style.bodies)),
        View::Stats => Box::new(Stats::default()),
        View::Topology => Box::new(Topology::default()),
        _ => return None,
    })
}

/// Returns a new listing for a view, or `None` if the view is not a listing. If someone
/// `is_watching` a running capture, all listings share one page, so none may write in batches.
fn listing(view: View, style: &Style, is_watching: bool) -> Option<Box<dyn Listing>> {
    let margin = commands::Margin::new(&style.clock);
    Some(match view {
        View::Frames => Box::new(frames::Frames::new(margin)),
        View::Commands if is_watching => Box::new(commands::Commands(margin)),
        View::Commands => Box::new(commands::BatchedCommands::new(style)),
        View::Messages if is_watching => Box::new(messages::MessageListing::default()),
        View::Messages => Box::new(messages::BatchedMessages::new(style)),
        _ => return None,
    })
}
