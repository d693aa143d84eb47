//! The command line: from flags to a run, and from its end to an exit status.

mod args;
mod drive;
mod invocation;
mod output;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use self::drive::drive;
use crate::analysis;
use crate::capture::{Files, OpenError, Pace};
use crate::model::{Secrets, Severity, Summary, View};
use crate::pipeline::Settings;

/// Why nothing could be done.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    match run(&args) {
        Ok(summary) => match args.fail_on.map(Severity::from) {
            Some(Severity::Error) if summary.errors > 0 => ExitCode::from(1),
            Some(Severity::Warning) if summary.errors + summary.warnings > 0 => ExitCode::from(1),
            _ => ExitCode::SUCCESS,
        },
        Err(Failure::Output(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            writeln!(io::stderr(), "amqp-inspect: {failure}").ok();
            ExitCode::from(2)
        }
    }
}

fn run(args: &Args) -> Result<Summary, Failure> {
    let feed = Files::open(&[&args.files[..], &args.read].concat())?.feed();
    let settings = Settings {
        ports: args.ports.clone(),
        secrets: if args.show_secrets { Secrets::Shown } else { Secrets::Masked },
        frames: args.output.named_views().is_some_and(|views| views.has(View::Frames)),
        analysis: analysis::Settings { heartbeat: args.heartbeat, announce: feed.pace != Pace::File },
    };
    let mut sink = args.output.sink(args.output.style(invocation::input(args)), feed.pace)?;
    Ok(drive(feed, settings, &mut *sink)?)
}
