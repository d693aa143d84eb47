//! The views that a user can ask for.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum View {
    /// The verdict and totals
    Summary,
    /// What went wrong, the evidence, what to do
    Findings,
    /// Who connected, and how it ended
    Connections,
    /// Each message's Envelope, properties and body
    Messages,
    /// Each channel's commands, with reply times
    Timeline,
    /// Silences against the timeout, for each direction
    Heartbeats,
    /// One line for each command
    Commands,
    /// One line for each frame; with --full, its bytes
    Frames,
    /// Each publish with its confirm, deliveries and acks; RPC calls
    Journeys,
    /// Rates, sizes, latencies, busiest routes, consumers
    Stats,
    /// Exchanges, bindings, queues and consumers
    Topology,
    /// All of them
    All,
}

impl std::fmt::Display for View {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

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
