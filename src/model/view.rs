//! The views that a user can ask for.

use super::{Record, TallyType, named};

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

    /// Returns whether the record belongs to one of the views, as a line of JSON or a row of
    /// columns.
    pub fn include(self, record: &Record<'_>) -> bool {
        let has = |view| self.has(view);
        match record {
            Record::Frame(..) => has(View::Frames),
            Record::Command(..) => has(View::Commands) || has(View::Timeline),
            Record::Message(..) => has(View::Messages),
            Record::Settlement(..) | Record::Rpc(..) => has(View::Journeys),
            Record::HeartbeatGap(..) => has(View::Heartbeats),
            Record::Consumer(..) | Record::Tally(TallyType::Stat, _) => has(View::Stats),
            Record::Tally(..) => has(View::Topology),
            Record::Finding(..) => has(View::Findings),
            Record::Connection(_) => has(View::Connections),
            Record::Summary(_) => has(View::Summary),
        }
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
