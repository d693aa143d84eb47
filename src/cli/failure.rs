//! The errors that end the program with exit status 2.

use std::io;

use super::body_args::BodyArgsError;
use super::command::CommandError;
use super::key_log::KeyLogError;
use super::save_error::SaveError;
use super::source_error::SourceError;
use crate::capture::BrokerStateError;
use crate::model::FileFailure;
use crate::render::tui::NoTerminal;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    KeyLog(#[from] KeyLogError),
    #[error(transparent)]
    BrokerState(#[from] BrokerStateError),
    #[error(transparent)]
    Bodies(#[from] BodyArgsError),
    #[error(transparent)]
    Save(#[from] SaveError),
    #[error(transparent)]
    NoTerminal(#[from] NoTerminal),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(
        "--tui and a command after -- cannot share the terminal\nRun the command in another one."
    )]
    CommandWithTui,
    #[error("--until is earlier than --since\nAn offset counts from the first packet for both.")]
    ReversedRange,
    /// A sink could not write.
    #[error("{}", describe_sink_error(.0))]
    Output(#[from] io::Error),
}

/// Words a sink's error for the user. An error that names no file is about standard output.
pub fn describe_sink_error(error: &io::Error) -> String {
    if FileFailure::is_in(error) {
        error.to_string()
    } else {
        format!("cannot write the output: {error}")
    }
}
