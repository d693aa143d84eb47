//! The views for a terminal, a file to each. They see records and know no protocol.
//!
//! A [`Listing`] writes as records come. A [`Panel`] collects them, and draws what it has when asked.

pub mod kit;
mod screen;

pub use screen::Screen;

use self::kit::{Page, Style};
use crate::model::{Record, Sink, View};

pub trait Panel: Sink {
    /// May be called at any time, and again, on pages of any width.
    fn draw(&self, page: &mut Page);
}

pub trait Listing {
    fn record(&mut self, record: &Record<'_>, page: &mut Page);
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

pub const LISTINGS: [View; 3] = [View::Commands, View::Frames, View::Messages];

/// The view, if it is a panel.
pub fn panel(view: View, _style: &Style) -> Option<Box<dyn Panel>> {
    match view {
        _ => None,
    }
}

/// The view, if it is a listing.
fn listing(view: View) -> Option<Box<dyn Listing>> {
    match view {
        _ => None,
    }
}
