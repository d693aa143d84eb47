//! The commands that a report suggests, which look at the same input again with other flags.

use std::fmt::Display;

use super::kit::{Ink, Input, Text, text};

/// How to look at the input again.
pub struct Rerun {
    /// Returns the start of a shell command. The files of a rotation are known only at the end.
    pub command: Box<dyn Fn() -> String + Send + Sync>,
    pub finds: Finds,
}

/// What a command will find of this run's connections.
#[derive(Clone, Copy, PartialEq)]
pub enum Finds {
    /// It finds all of them, under the same numbers.
    All,
    /// It reads a part of the packets, so the numbers can differ.
    Some,
    /// It captures anew.
    NewTraffic,
}

/// Returns the command that adds these flags, or says what to do if there can be none.
pub fn with_flags(input: &Input, flags: impl Display) -> Text {
    match &input.rerun {
        Some(rerun) => text!(Ink::Accent, "{} {flags}", (rerun.command)()),
        None => text!("Read the capture again with {flags}"),
    }
}

/// Returns the flag, after a space, that selects this connection again. It is empty if none can.
pub fn selecting(input: &Input, number: u64, client: impl Display) -> String {
    match input.rerun.as_ref().map(|rerun| rerun.finds) {
        Some(Finds::All) | None => format!(" --conn {number}"),
        Some(Finds::Some) => format!(" -Y 'client == \"{client}\"'"),
        Some(Finds::NewTraffic) => String::new(),
    }
}
