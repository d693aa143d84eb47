//! The command line: parses the flags, starts a run, and turns its result into an exit status.

mod args;
mod body_args;
mod body_saver;
mod column_args;
mod command;
mod dispensable_view;
mod drive;
mod failure;
mod gate;
mod html_file;
mod interrupt;
mod invocation;
mod key_log;
mod manual;
mod output_args;
mod own_findings;
mod packet_saver;
mod range_args;
mod read_ahead;
mod relay_args;
mod rotation_args;
mod run;
mod same_file;
mod save_args;
mod save_error;
mod shell_words;
mod source_args;
mod source_error;
mod status;
mod stored;
mod time_range;
mod trailing_filter;
mod tshark_flags;
mod view_guard;
mod view_names;

use std::env;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use self::args::{Args, EXAMPLES};
use self::command::RunningCommand;
use self::failure::Failure;
use self::gate::Rejection;
use self::run::Checks;
pub use crate::capture::live;
use crate::console::{self, STDOUT};
use crate::os::{shell, terminal};
use crate::render::text::kit::Times;

/// The exit status if there was a finding that `--fail-on` names.
const EXIT_FINDINGS: u8 = 1;
/// The exit status if nothing could be done. clap uses the same for a usage error.
const EXIT_FAILURE: u8 = 2;

/// Runs the program. `sniffer` provides live capture, which only the binary has.
pub fn main(sniffer: &dyn live::Sniffer) -> ExitCode {
    let has_arguments = env::args_os().len() > 1;
    if !has_arguments {
        print_short_help();
        return ExitCode::from(EXIT_FAILURE);
    }

    let args = parse_args();
    let _terminal = terminal::prepare();
    let mut checks = Checks {
        gate: args.gate.gate(),
        command: None,
    };
    let outcome = run::run(&args, sniffer, &mut checks);
    let drained = drain_stdout().map_err(Failure::Output);

    // Everything that has gone wrong is reported, but only one thing gives the exit status.
    let own_failure = outcome.and(drained).err().and_then(report_failure);
    let rejection = checks
        .gate
        .and_then(|gate| gate.rejection())
        .map(report_rejection);
    let command_failure = checks.command.and_then(RunningCommand::finish);
    console::drain_notices();
    ExitCode::from(own_failure.or(command_failure).or(rejection).unwrap_or(0))
}

fn print_short_help() {
    let about = env!("CARGO_PKG_DESCRIPTION");
    writeln!(
        io::stderr(),
        "{about}\n\n{EXAMPLES}\n\nSee amqp-inspect --help for more."
    )
    .ok();
}

/// Parses the command line. It exits the process on a usage error, `--help` or `--version`.
fn parse_args() -> Args {
    let mut args = Args::try_parse().unwrap_or_else(|error| {
        let error = tshark_flags::add_tip(error);
        args::escape_arguments(error).exit()
    });
    args.tshark_flags
        .apply(&mut args.output)
        .unwrap_or_else(|error| error.exit());
    args.output.imply_views(&args.selection);

    trailing_filter::apply(&mut args).unwrap_or_else(|error| error.exit());

    // Without a running source there is no command, and `--` only ends the flags.
    if !args.source.is_live() {
        args.files.extend(args.command.drain(..).map(Into::into));
    }

    args.files = args.files.into_iter().flat_map(shell::expand).collect();
    args.source.has_command = !args.command.is_empty();

    // clap has parsed the filter without knowing `--time`, which gives the zone of its times.
    if let Some(filter) = args.selection.filter.take() {
        let zone = Times::zone(args.output.time);
        args.selection.filter = Some(filter.in_zone(&zone));
    }
    args
}

/// Waits until standard output has been written. A reader that has stalled or gone is no error.
fn drain_stdout() -> io::Result<()> {
    match STDOUT.drain() {
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            console::warn(format_args!(
                "the rest of the output was dropped, because {error}"
            ));
            Ok(())
        }
        // The run has done its work, so its findings decide the exit status.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        drained => drained,
    }
}

/// Says why a run does not pass `--fail-on`, and returns the exit status for that.
fn report_rejection(rejection: Rejection) -> u8 {
    match rejection {
        Rejection::Findings(notice) => {
            console::say(notice);
            EXIT_FINDINGS
        }
        Rejection::CutShort => {
            console::say(
                "--fail-on has not checked everything, because the reader of the output went away",
            );
            EXIT_FAILURE
        }
        Rejection::NoTraffic => {
            console::say("--fail-on has nothing to check, because there was no broker traffic");
            EXIT_FAILURE
        }
    }
}

/// Prints the failure, and returns the exit status for it. Returns `None` if it is no real failure.
fn report_failure(failure: Failure) -> Option<u8> {
    match failure {
        // A reader such as `head` has closed the pipe because it has all that it wants.
        Failure::Output(error) if error.kind() == ErrorKind::BrokenPipe => None,
        failure => {
            console::say(failure);
            Some(EXIT_FAILURE)
        }
    }
}
