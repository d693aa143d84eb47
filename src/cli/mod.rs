//! The command line: from flags to a run, and from its end to an exit status.

mod args;
mod body_saver;
mod display;
mod drive;
mod export;
mod interrupt;
mod invocation;
mod key_log;
mod manual;
mod named_values;
mod output;
mod same_file;
mod save;
mod source;
mod status;
mod stored;
mod tshark_flags;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use self::drive::drive;
use self::source::SourceError;
use crate::analysis;
use crate::capture::Pace;
pub use crate::capture::live;
use crate::console::{self, STDOUT};
use crate::export::Chooser;
use crate::filter::FilterSink;
use crate::model::{Connection, Detail, Disclosure, FileFailure, Secrets, Severity, Sink, Summary};
use crate::pipeline::{Pipeline, Settings};
use crate::render::text::kit::Times;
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
    #[error("{}", Failure::describe(.0))]
    Output(#[from] io::Error),
}

impl Failure {
    /// A sentence on a sink's error.
    fn describe(error: &io::Error) -> String {
        if FileFailure::is_in(error) {
            error.to_string()
        } else {
            format!("cannot write the output: {error}")
        }
    }
}

pub fn main(sniffer: &dyn live::Sniffer) -> ExitCode {
    if std::env::args_os().len() < 2 {
        let about = env!("CARGO_PKG_DESCRIPTION");
        writeln!(
            io::stderr(),
            "{about}\n\n{}\n\nSee amqp-inspect --help for more.",
            args::EXAMPLES
        )
        .ok();
        return ExitCode::from(2);
    }
    let mut args = Args::try_parse().unwrap_or_else(|error| {
        tshark_flags::escape_arguments(tshark_flags::explain(error)).exit()
    });
    args.tshark_flags.apply(&mut args.output);
    args.selection.filter = args
        .selection
        .filter
        .map(|filter| filter.in_zone(&Times::zone(args.output.time)));
    let outcome = run(&args, sniffer);
    let written = match STDOUT.drain() {
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            console::warn(format_args!(
                "the rest of the output was dropped, because {error}"
            ));
            Ok(())
        }
        // The run has done its work, so its findings decide the exit status.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    };
    let status = match outcome.and_then(|summary| Ok(written.map(|()| summary)?)) {
        Ok(summary) => match args.fail_on.map(Severity::from) {
            Some(Severity::Error) if summary.errors > 0 => ExitCode::from(1),
            Some(Severity::Warning) if summary.errors + summary.warnings > 0 => ExitCode::from(1),
            _ => ExitCode::SUCCESS,
        },
        Err(Failure::Output(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            console::say(failure);
            ExitCode::from(2)
        }
    };
    console::finish();
    status
}

fn run(args: &Args, sniffer: &dyn live::Sniffer) -> Result<Summary, Failure> {
    if let Some(document) = args.generate {
        manual::write(document, &mut io::stdout())?;
        return Ok(Summary::default());
    }
    if args.source.list_interfaces {
        source::write_interfaces(
            &sniffer.interfaces().map_err(SourceError::Live)?,
            &mut io::stdout(),
        )?;
        return Ok(Summary::default());
    }
    args.output.tui.then(tui::check_terminal).transpose()?;
    let feed = args
        .source
        .open([&args.files[..], &args.read].concat(), sniffer)?;
    let secrets = if args.show_secrets {
        Secrets::Shown
    } else {
        Secrets::Masked
    };
    let mut settings = Settings {
        ports: args.source.ports.clone(),
        disclosure: Disclosure {
            secrets,
            bodies: args.output.bodies(),
        },
        detail: args.output.detail(),
        clearances: None,
        analysis: analysis::Settings {
            seed: analysis::Seed {
                timeout: crate::model::Fact::new(args.heartbeat, crate::model::Source::Flag),
                ..analysis::Seed::default()
            },
            announce: feed.pace != Pace::File,
        },
    };
    let inputs = args.key_log.attach(feed)?;
    let export = args.save.export(args, &settings, inputs.feed.pace)?;
    if export
        .as_ref()
        .is_some_and(|export| !export.choice.needs_second_pass())
    {
        settings = settings.saving();
    }
    let (input, feed) = (invocation::input(args), &inputs.feed);
    let (view, tui): (Box<dyn Sink>, _) = match args.output.tui {
        true => Tui::start(
            args.output.style(input, feed),
            feed,
            args.save.saves_anything(),
        )
        .map(|tui| (Box::new(tui.clone()) as _, Some(tui)))?,
        false => (args.output.sink(input, feed)?, None),
    };
    let watch = &|pipeline: &mut Pipeline<'_>| {
        let Some(tui) = &tui else { return };
        let is_chosen = |open: &&Connection| {
            args.selection
                .conn
                .as_ref()
                .is_none_or(|conn| conn.is(open))
        };
        tui.glimpse(
            pipeline.counts().dropped,
            pipeline.analysis().open_connections().filter(is_chosen),
        );
    };
    let mut sink = args.save.around(view, export.as_ref())?;
    let mut filter_sink = FilterSink::new(&args.selection, args.output.audience(), &mut *sink);
    let summary = match export
        .as_ref()
        .map(|export| export.choice.clone())
        .filter(|it| !it.is_everything())
    {
        None if args.selection.is_everything() => {
            drive(inputs, settings, filter_sink.bypass(), export, watch)?
        }
        None => drive(inputs, settings, &mut filter_sink, export, watch)?,
        Some(choice) => {
            let chooser = &mut Chooser {
                choice,
                selection: &args.selection,
                detail: settings.detail,
                next: &mut filter_sink,
            };
            drive(
                inputs,
                Settings {
                    detail: Detail::Frames,
                    ..settings
                },
                chooser,
                export,
                watch,
            )?
        }
    };
    filter_sink.warnings().for_each(console::warn);
    tui.map(Tui::browse).transpose()?;
    Ok(summary)
}
