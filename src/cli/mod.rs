//! The command line: from flags to a run, and from its end to an exit status.

mod args;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use crate::analysis;
use crate::capture::{Feed, Files, Input, OpenError, Pace};
use crate::model::{Secrets, Severity, Sink, Summary, Urgency, View, Views};
use crate::pipeline::{Pipeline, Settings};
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

/// Runs the pipeline until the feed ends or the sink fails.
fn drive(feed: Feed, settings: Settings, sink: &mut dyn Sink) -> io::Result<Summary> {
    let urgency = if feed.pace == Pace::File { Urgency::Later } else { Urgency::Now };
    let mut pipeline = Pipeline::new(settings, sink);
    for input in feed {
        match input {
            Input::Batch(batch) => {
                pipeline.batch(&batch);
                batch.warnings.iter().for_each(|warning| eprintln!("amqp-inspect: warning: {warning}"));
            }
            Input::Tick(now) => pipeline.tick(now),
            Input::Withheld => {}
        }
        pipeline.analysis().sink().flush(urgency)?;
    }
    let summary = pipeline.finish(None, None);
    sink.flush(Urgency::Now)?;
    Ok(summary)
}
