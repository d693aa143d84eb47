//! The command line: from flags to a run, and from its end to an exit status.

mod args;
mod drive;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use self::drive::drive;
use crate::analysis;
use crate::capture::{Files, OpenError, Pace};
use crate::model::{Secrets, Severity, Summary, View, Views};
use crate::pipeline::Settings;
use crate::render::JsonLines;
use crate::schema::Bodies;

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
            eprintln!("amqp-inspect: {failure}");
            ExitCode::from(2)
        }
    }
}

fn run(args: &Args) -> Result<Summary, Failure> {
    let feed = Files::open(&[&args.files[..], &args.read].concat())?.feed();
    let views: Views = match &args.show[..] {
        [] => JsonLines::<io::Stdout>::DEFAULT_VIEWS.into_iter().collect(),
        views => views.iter().copied().collect(),
    };
    let bodies = if args.no_body { Bodies::SizeOnly } else { Bodies::Shown };
    let settings = Settings {
        ports: args.ports.clone(),
        secrets: if args.show_secrets { Secrets::Shown } else { Secrets::Masked },
        frames: views.has(View::Frames),
        analysis: analysis::Settings { heartbeat: args.heartbeat, announce: feed.pace != Pace::File },
    };
    let mut sink = JsonLines::new(io::stdout().lock(), views, bodies);
    Ok(drive(feed, settings, &mut sink)?)
}
