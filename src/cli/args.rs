//! The flags of the program. The help, the completions and the man page are all made from them.
//!
//! clap prints the doc comments of flags, and of the structs that hold them, as help.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue};
use clap::{ArgAction, Parser, ValueEnum};

use super::body_args::BodyArgs;
use super::gate::GateArgs;
use super::key_log::KeyLogFlag;
use super::output_args::OutputArgs;
use super::range_args::RangeArgs;
use super::save_args::SaveArgs;
use super::source_args::SourceArgs;
use super::tshark_flags::TsharkFlags;
use crate::console::{self, Printable};
use crate::filter::Selection;
use crate::model::{Disclosure, Secrets, Span};

/// The values that `--heartbeat` accepts.
const HEARTBEAT_SECONDS: Range<f64> = 0.0..1e9;

pub const EXAMPLES: &str = "\
Examples:
  amqp-inspect capture.pcap                       say what went wrong
  amqp-inspect capture.pcap --show messages       show every message
  amqp-inspect capture.pcap -Y 'queue == \"jobs\"'  show only what matches
  amqp-inspect capture.pcap --json | jq .         print JSON Lines
  amqp-inspect capture.pcap --tui                 browse it
  sudo amqp-inspect -i eth0                       watch port 5672 live
  amqp-inspect --listen 5673 --upstream mq:5672   relay clients, without root
  ssh mq tcpdump -U -w - port 5672 | amqp-inspect -";

pub const EXIT_STATUS: &str = "\
Exit status:
  0  The input was read, even if it was damaged
  1  There was a finding at or above the severity of --fail-on
  2  The run failed, or --fail-on had no broker traffic to check
If the COMMAND after -- fails, amqp-inspect exits with its status.";

#[derive(Parser)]
#[command(
    version,
    about,
    max_term_width = 110,
    disable_version_flag = true,
    disable_help_flag = true
)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{EXIT_STATUS}"))]
pub struct Args {
    /// Captures to read as one: pcap or pcapng, also with gzip or zstd. Use - for standard input
    ///
    /// MetaQ segment files (.meta) and their folders are read too. With -i, these words are a
    /// capture filter, as in tcpdump.
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// With --listen or -i, run this command without a shell, and stop when it ends
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    /// Read this capture. The -r can be left out
    #[arg(short = 'r', value_name = "FILE", help_heading = "Input")]
    pub read: Vec<PathBuf>,

    #[command(flatten)]
    pub source: SourceArgs,

    /// Assume this heartbeat timeout for connections that were already open
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, help_heading = "Input")]
    pub heartbeat: Option<Span>,

    /// Read the names and settings of open connections from RabbitMQ's JSON; repeatable
    ///
    /// Save the file while the capture runs, from the management API or rabbitmqctl. When the
    /// report needs it, it prints the curl command under "To judge".
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub broker_state: Vec<PathBuf>,

    #[command(flatten)]
    pub key_log: KeyLogFlag,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub range: RangeArgs,

    #[command(flatten)]
    pub output: OutputArgs,

    #[command(flatten)]
    pub save: SaveArgs,

    #[command(flatten)]
    pub bodies: BodyArgs,

    /// Print and save credentials, which are otherwise masked
    #[arg(long, help_heading = "Output")]
    pub show_secrets: bool,

    #[command(flatten)]
    pub gate: GateArgs,

    #[command(flatten)]
    pub tshark_flags: TsharkFlags,

    /// Print the man page, or the completions for a shell
    #[arg(long, value_name = "WHAT", help_heading = "Help", exclusive = true)]
    pub generate: Option<Document>,

    /// Print help. --help says more than -h
    #[arg(short, long, action = ArgAction::Help, help_heading = "Help")]
    help: (),

    /// Print the version
    #[arg(long, action = ArgAction::Version, help_heading = "Help")]
    version: (),
}

impl Args {
    /// Returns the files to read: those named directly, and then those after `-r`.
    pub fn input_paths(&self) -> Vec<PathBuf> {
        self.files.iter().chain(&self.read).cloned().collect()
    }

    pub fn secrets(&self) -> Secrets {
        if self.show_secrets {
            Secrets::Shown
        } else {
            Secrets::Masked
        }
    }

    pub fn disclosure(&self) -> Disclosure {
        Disclosure {
            secrets: self.secrets(),
            bodies: self.output.bodies(),
            values: self.save.values(),
        }
    }
}

/// What `--generate` can print.
#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

/// Parses `60` or `60s`.
fn parse_seconds(text: &str) -> Result<Span, &'static str> {
    match text.trim_end_matches('s').parse::<f64>() {
        Ok(seconds) if HEARTBEAT_SECONDS.contains(&seconds) => Ok(Span::seconds(1).times(seconds)),
        _ => Err("expected a number of seconds, such as 60"),
    }
}

/// Escapes the control characters of the arguments that a usage error quotes.
///
/// A file's name can be mistaken for a flag or a value, and clap would print it as it is.
pub fn escape_arguments(mut error: clap::Error) -> clap::Error {
    let mut escaped = Vec::new();
    for (kind, value) in error.context() {
        if let ContextValue::String(text) = value
            && text.contains(console::is_unprintable)
        {
            escaped.push((kind, Printable(text).to_string()));
        }
    }
    for (kind, text) in escaped {
        error.insert(kind, ContextValue::String(text));
        // clap's tip would repeat the argument without escapes.
        error.remove(ContextKind::Suggested);
    }
    error
}
