//! The flags. Help, completions and the man page all come from here.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use super::key_log::KeyLogFlag;
use super::output::OutputArgs;
use super::save::SaveArgs;
use super::source::SourceArgs;
use crate::filter::Selection;
use crate::model::{Severity, Span};

/// A protocol analyzer for message brokers: AMQP 0-9-1, AMQP 1.0, OpenWire and MetaQ
#[derive(Parser)]
#[command(version, max_term_width = 110)]
pub struct Args {
    /// pcap or pcapng, plain, gzip or zstd; - is standard input. Several files are one capture.
    /// Also MetaQ segment files (.meta) and their folders
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// The same as FILE
    #[arg(short = 'r', value_name = "FILE", help_heading = "Input")]
    pub read: Vec<PathBuf>,

    #[command(flatten)]
    pub source: SourceArgs,

    /// The heartbeat timeout of connections whose start was not captured
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Input")]
    pub heartbeat: Option<Span>,

    #[command(flatten)]
    pub key_log: KeyLogFlag,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub output: OutputArgs,

    #[command(flatten)]
    pub save: SaveArgs,

    /// Print and save credentials, which are otherwise masked
    #[arg(long, help_heading = "Output")]
    pub show_secrets: bool,

    /// Exit with 1 if there is a finding of this severity or above
    #[arg(long, value_name = "SEVERITY", help_heading = "Output")]
    pub fail_on: Option<FailOn>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    Warning,
    Error,
}

impl From<FailOn> for Severity {
    fn from(fail_on: FailOn) -> Severity {
        match fail_on {
            FailOn::Warning => Severity::Warning,
            FailOn::Error => Severity::Error,
        }
    }
}

fn seconds(text: &str) -> Result<Span, &'static str> {
    let seconds =
        text.trim_end_matches('s').parse::<f64>().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(|seconds| Span::seconds(1).times(seconds)).ok_or("expected a number of seconds, such as 60")
}
