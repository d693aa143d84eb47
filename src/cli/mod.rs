//! The command line: from flags to a run, and from its end to an exit status.

mod args;
mod drive;
mod habits;
mod interrupt;
mod invocation;
mod key_log;
mod manual;
mod output;
mod save;
mod segment;
mod source;
mod status;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use self::drive::drive;
use self::source::SourceError;
use crate::analysis;
use crate::capture::Pace;
pub use crate::capture::live;
use crate::export::Chooser;
use crate::filter::Sieve;
use crate::model::{Connection, Secrets, Severity, Sink, Summary, View};
use crate::pipeline::{Pipeline, Settings};
use crate::render::tui::{self, Tui};

/// Why nothing could be done.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    KeyLog(#[from] key_log::KeyLogError),
    #[error(transparent)]
    Save(#[from] save::SaveError),
    #[error(transparent)]
    NoTerminal(#[from] tui::NoTerminal),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

pub fn main(sniffer: &dyn live::Sniffer) -> ExitCode {
    if std::env::args_os().len() < 2 {
        let about = env!("CARGO_PKG_DESCRIPTION");
        writeln!(io::stderr(), "{about}\n\n{}\n\nSee amqp-inspect --help for more.", args::EXAMPLES).ok();
        return ExitCode::from(2);
    }
    let mut args = Args::try_parse().unwrap_or_else(|error| habits::explain(error).exit());
    args.habits.apply(&mut args.output);
    match run(&args, sniffer) {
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

fn run(args: &Args, sniffer: &dyn live::Sniffer) -> Result<Summary, Failure> {
    if let Some(document) = args.generate {
        manual::write(document, &mut io::stdout())?;
        return Ok(Summary::default());
    }
    if args.source.list_interfaces {
        source::write_interfaces(&sniffer.interfaces().map_err(SourceError::Live)?, &mut io::stdout())?;
        return Ok(Summary::default());
    }
    args.output.tui.then(tui::check_terminal).transpose()?;
    let feed = args.source.open([&args.files[..], &args.read].concat(), sniffer)?;
    let settings = Settings {
        ports: args.source.ports.clone(),
        secrets: if args.show_secrets { Secrets::Shown } else { Secrets::Masked },
        frames: args.output.named_views().is_some_and(|views| views.has(View::Frames)),
        analysis: analysis::Settings { heartbeat: args.heartbeat, announce: feed.pace != Pace::File },
    };
    let inputs = args.key_log.attach(feed)?;
    let export = args.save.packets(args, &settings, inputs.feed.pace)?;
    let (input, feed) = (invocation::input(args), &inputs.feed);
    let (view, tui): (Box<dyn Sink>, _) = match args.output.tui {
        true => Tui::start(args.output.style(input, feed), feed)
            .map(|tui| (Box::new(tui.clone()) as _, Some(tui)))?,
        false => (args.output.sink(input, feed)?, None),
    };
    let watch = &|pipeline: &mut Pipeline<'_>| {
        let Some(tui) = &tui else { return };
        let is_chosen = |open: &&Connection| args.selection.conn.as_ref().is_none_or(|conn| conn.is(open));
        tui.glimpse(pipeline.census().dropped, pipeline.analysis().open_connections().filter(is_chosen));
    };
    let mut sink = args.save.around(view)?;
    let mut sieve = Sieve::new(&args.selection, args.output.audience(), &mut *sink);
    let summary = match export.as_ref().map(|export| export.choice.clone()).filter(|it| !it.is_everything()) {
        None if args.selection.is_everything() => drive(inputs, settings, sieve.bypass(), export, watch)?,
        None => drive(inputs, settings, &mut sieve, export, watch)?,
        Some(choice) => {
            let chooser = &mut Chooser {
                choice,
                selection: &args.selection,
                frames: settings.frames,
                next: &mut sieve,
            };
            drive(inputs, Settings { frames: true, ..settings }, chooser, export, watch)?
        }
    };
    sieve.warnings().for_each(warn);
    tui.map(Tui::browse).transpose()?;
    Ok(summary)
}

/// Unlike `eprintln!`, it does not panic if nobody reads standard error.
fn warn(warning: impl std::fmt::Display) {
    writeln!(io::stderr(), "amqp-inspect: warning: {warning}").ok();
}
