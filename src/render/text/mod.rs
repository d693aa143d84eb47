//! The views for a terminal, a file to each. They see records and know no protocol.
//!
//! A [`Listing`] writes as records come. A [`Panel`] collects them, and draws what it has when asked.

mod alerts;

mod commands;
pub(super) mod connections;
mod findings;
mod frames;
pub(super) mod heartbeats;
mod journeys;
pub mod kit;
pub(super) mod messages;
mod report;
mod roster;
mod screen;
mod stats;
mod summary;
pub(super) mod timeline;
mod topology;

pub use screen::Screen;
pub use summary::warning;

use self::kit::{Page, Style};
use crate::model::{Record, Sink, View};

pub trait Panel: Sink {
    /// May be called at any time, and again, on pages of any width.
    fn draw(&self, page: &mut Page);
}

pub trait Listing {
    fn record(&mut self, record: &Record<'_>, page: &mut Page);

    /// Writes what it has been holding back.
    fn settle(&mut self, _page: &mut Page) {}
}

/// The panels in the order in which they are drawn.
pub const PANELS: [View; 8] = [
    View::Summary,
    View::Findings,
    View::Connections,
    View::Timeline,
    View::Heartbeats,
    View::Journeys,
    View::Stats,
    View::Topology,
];

const LISTINGS: [View; 3] = [View::Frames, View::Commands, View::Messages];

/// The view, if it is a panel.
pub fn panel(view: View, style: &Style) -> Option<Box<dyn Panel>> {
    Some(match view {
        View::Summary => Box::new(summary::Verdict::default()),
        View::Findings => Box::new(findings::Findings::new(style)),
        View::Connections => Box::new(crate::views::connections::Connections::new(style.extent)),
        View::Timeline => Box::new(crate::views::timeline::Timeline::new(style.extent)),
        View::Heartbeats => Box::new(crate::views::heartbeats::Heartbeats::new(style.extent)),
        View::Journeys => Box::new(crate::views::journeys::Journeys::new(
            style.extent,
            style.bodies,
        )),
        View::Stats => Box::<stats::Statistics>::default(),
        View::Topology => Box::<topology::Map>::default(),
        _ => return None,
    })
}

/// The view, if it is a listing.
fn listing(view: View, style: &Style) -> Option<Box<dyn Listing>> {
    let margin = commands::Margin::new(&style.clock);
    Some(match view {
        View::Frames => Box::new(frames::Frames::new(margin)),
        View::Commands => Box::new(commands::Commands(margin)),
        View::Messages => Box::new(messages::Messages::default()),
        _ => return None,
    })
}
