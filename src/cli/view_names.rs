//! Lets `--show` take the names of views, and gives each view its line in the help.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::model::View;

impl ValueEnum for View {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            View::Summary,
            View::Findings,
            View::Connections,
            View::Messages,
            View::Timeline,
            View::Heartbeats,
            View::Commands,
            View::Frames,
            View::Journeys,
            View::Stats,
            View::Topology,
            View::All,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let help = match self {
            View::Summary => "The verdict and totals",
            View::Findings => "What went wrong, the evidence, what to do",
            View::Connections => "Who connected, and how it ended",
            View::Messages => "Each message's Envelope, properties and body",
            View::Timeline => "Each channel's commands, with reply times",
            View::Heartbeats => "Silences against the timeout, for each direction",
            View::Commands => "One line for each command",
            View::Frames => "One line for each frame; with --full, its bytes",
            View::Journeys => "Each publish with its confirm, deliveries and acks; RPC calls",
            View::Stats => "Rates, sizes, latencies, busiest routes, consumers",
            View::Topology => "Exchanges, bindings, queues and consumers",
            View::All => "All of them",
        };
        Some(PossibleValue::new(self.name()).help(help))
    }
}
