//! The commands that a report suggests, which look at the same input again with other flags.

use std::fmt::Display;

use super::kit::{Ink, Input, RerunCoverage, Text, text};

/// Returns the command that adds these flags, or says what to do if there can be none.
pub fn with_flags(input: &Input, flags: impl Display) -> Text {
    match &input.rerun {
        Some(rerun) => text!(Ink::Accent, "{} {flags}", (rerun.command)()),
        None => text!("Read the capture again with {flags}"),
    }
}

/// Returns the flag, after a space, that selects this connection again. It is empty if none can.
pub fn selecting(input: &Input, number: u64, client: impl Display) -> String {
    match input.rerun.as_ref().map(|rerun| rerun.coverage) {
        Some(RerunCoverage::AllConnections) | None => format!(" --conn {number}"),
        Some(RerunCoverage::SomePackets) => format!(" -Y 'client == \"{client}\"'"),
        Some(RerunCoverage::NewTraffic) => String::new(),
    }
}
