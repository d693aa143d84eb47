//! The views that a user can ask for.

use super::named;

named! {
    View {
        Summary = "summary",
        Findings = "findings",
        Connections = "connections",
        Messages = "messages",
        Timeline = "timeline",
        Heartbeats = "heartbeats",
        Commands = "commands",
        Frames = "frames",
        Journeys = "journeys",
        Stats = "stats",
        Topology = "topology",
        All = "all",
    }
}

/// A set of views. One that has [`View::All`] has every view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Views(u16);

impl Views {
    pub fn has(self, view: View) -> bool {
        self.0 & (1 << view as u16 | 1 << View::All as u16) != 0
    }
}

impl FromIterator<View> for Views {
    fn from_iter<I: IntoIterator<Item = View>>(views: I) -> Self {
        Views(
            views
                .into_iter()
                .fold(0, |set, view| set | 1 << view as u16),
        )
    }
}
