//! Sets up the input and the chain of sinks that the flags ask for, and runs the pipeline.
//!
//! Records pass through these sinks in order. Only the view is always there. No view uses
//! `Sink::transport`, so the sinks that wrap only the view do not forward it.
//!
//! | Sink | Present with | Job |
//! |---|---|---|
//! | `Commenter` | `-w` from files | Collects the findings, which become comments on packets |
//! | `GateSink` | `--fail-on` | Notes the findings that fail the run |
//! | `Chooser` | `-w` and a selection | Notes the connections whose packets are to be saved |
//! | `PageAndView` | `--html` | Gives the records to the page too, which has a filter and a range of its own |
//! | `FilterSink` | a selection | Drops the records that are not selected |
//! | `RangeSink` | `--since` or `--until` | Drops the records that lie outside the time range |
//! | `Redactor` | `--redact` | Replaces the application's data by pseudonyms |
//! | `BodySaver` | `--save-bodies` | Saves each message's body |
//! | `ViewGuard` | `-w`, `--save-bodies` or `--html` | Keeps a slow or broken view from stopping the saving |
//! | `DispensableView` | a command after `--` | Drops the view if its reader goes away, so that the run goes on |
//! | the view | | Writes text or JSON, or draws the TUI |

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;

use super::args::Args;
use super::command::RunningCommand;
use super::dispensable_view::DispensableView;
use super::drive::drive;
use super::failure::Failure;
use super::gate::Gate;
use super::html_file::{self, PageAndView};
use super::packet_saver::{PacketSaver, PacketSource};
use super::same_file::overwrites;
use super::save_args::SaveArgs;
use super::save_error::SaveError;
use super::source_error::SourceError;
use super::view_guard::ViewGuard;
use super::{invocation, manual, source_args, time_range};
use crate::analysis;
use crate::capture::live::Sniffer;
use crate::capture::{Feed, FeedWithKeyLog, Pace, made_up, read_broker_state};
use crate::console;
use crate::export::{Choice, Chooser};
use crate::filter::{FilterSink, Matcher, OutputKind, Selection, TimeRange};
use crate::model::{BrokerState, Detail, Sink};
use crate::pipeline::{Pipeline, Settings};
use crate::render::tui::{self, Saving, Tui};

/// What decides the exit status, besides a failure of the run itself.
pub struct Checks {
    pub gate: Option<Gate>,
    /// The run sets this when it starts the command after `--`.
    pub command: Option<RunningCommand>,
}

/// Where the selected records go.
struct Outputs {
    view: Box<dyn Sink>,
    /// The sink that writes the file which `--html` names.
    page: Option<Box<dyn Sink>>,
}

/// Does what the flags ask for.
pub fn run(args: &Args, sniffer: &dyn Sniffer, checks: &mut Checks) -> Result<(), Failure> {
    if let Some(document) = args.generate {
        manual::write(document, &mut io::stdout())?;
        return Ok(());
    }
    if args.source.list_interfaces {
        let interfaces = sniffer.interfaces().map_err(SourceError::Live)?;
        source_args::write_interfaces(&interfaces, &mut io::stdout())?;
        return Ok(());
    }
    inspect(args, sniffer, checks)
}

/// Opens the input and the outputs, and passes all of the input through the pipeline.
fn inspect(args: &Args, sniffer: &dyn Sniffer, checks: &mut Checks) -> Result<(), Failure> {
    if args.output.tui {
        if !args.command.is_empty() {
            return Err(Failure::CommandWithTui);
        }
        tui::check_terminal()?;
    }
    args.bodies
        .install(args.output.bodies(), args.save.values())?;
    // The state is read first, so that no live packets are dropped meanwhile.
    let broker_state = match &args.broker_state[..] {
        [] => None,
        paths => Some(read_broker_state(paths, args.secrets())?),
    };
    let (feed, relay) = args.source.open(args.input_paths(), sniffer)?;
    let pace = feed.pace;
    let inputs = args.key_log.attach(feed)?;

    let mut settings = pipeline_settings(args, pace, broker_state);
    let range = time_range::from_args(args, &inputs.feed)?;
    let page_file = html_file::open(args, |path| is_input(args, path))?;
    let saver = open_packet_saver(args, &settings, pace, range.clone())?;
    if saver.as_ref().is_some_and(PacketSaver::saves_in_first_pass) {
        settings = settings.saving();
    }

    let (mut view, tui) = open_view(args, &inputs.feed, saver.as_ref())?;
    if args.source.has_command {
        view = Box::new(DispensableView(Some(view)));
    }
    if page_file.is_some() && !args.save.saves_anything() {
        view = Box::new(ViewGuard::new(Some(view), Rc::default()));
    }
    let view = args.save.wrap_view(view, saver.as_ref())?;
    let page = page_file.map(|file| {
        let input = invocation::describe_input(args, saver.as_ref().and_then(PacketSaver::ring));
        file.into_sink(args, args.output.style(input, &inputs.feed), range.clone())
    });
    let view = time_range::restrict_view(args.save.redact(view), range, args);
    let mut outputs = Outputs { view, page };
    let before_flush = |pipeline: &mut Pipeline<'_>| {
        if let Some(tui) = &tui {
            update_tui(tui, pipeline, &args.selection);
        }
    };

    let stop = inputs.feed.stop.clone();
    checks.command = RunningCommand::start(&args.command, output_for_command(args), relay, stop)?;

    let gate = checks.gate.as_mut();
    if args.selection.is_everything() {
        let view = &mut *outputs.view;
        let sink: &mut dyn Sink = match outputs.page.as_deref_mut() {
            Some(page) => &mut PageAndView { view, page },
            None => view,
        };
        drive(inputs, settings, gate, sink, saver, &before_flush)?;
    } else {
        drive_filtered(args, inputs, settings, gate, outputs, saver, &before_flush)?;
    }
    if let Some(tui) = tui {
        tui.browse()?;
    }
    SaveArgs::say_what_remains(args.disclosure());
    Ok(())
}

/// Returns the standard output for the command after `--`. If a program reads our output, the
/// command writes to standard error instead.
fn output_for_command(args: &Args) -> Stdio {
    if args.output.is_for_programs() || args.save.writes_to_stdout() {
        io::stderr().into()
    } else {
        Stdio::inherit()
    }
}

fn pipeline_settings(args: &Args, pace: Pace, broker_state: Option<BrokerState>) -> Settings {
    Settings {
        ports: args.source.broker_ports(),
        disclosure: args.disclosure(),
        detail: args.output.detail(),
        clearances: None,
        analysis: analysis::Settings {
            heartbeat: args.heartbeat,
            announce: pace != Pace::File,
            broker_state: broker_state.map(Arc::new),
        },
    }
}

/// Returns whether writing to this path would overwrite something that the run reads.
fn is_input(args: &Args, path: &Path) -> bool {
    args.input_paths()
        .iter()
        .chain(args.key_log.path())
        .chain(&args.bodies.proto)
        .chain(&args.broker_state)
        .chain(args.source.relay.files())
        .any(|input| overwrites(path, input))
}

/// Opens the file that `-w` names. Returns `None` if that flag was not given.
fn open_packet_saver(
    args: &Args,
    settings: &Settings,
    pace: Pace,
    range: Option<Arc<TimeRange>>,
) -> Result<Option<PacketSaver>, SaveError> {
    let Some(path) = &args.save.write else {
        return Ok(None);
    };
    let choice = Choice::new(&args.selection, pace)
        .ok_or(SaveError::NeedsTwoPasses)?
        .within(range);

    if is_input(args, path) {
        return Err(SaveError::IsInput(path.clone()));
    }

    let (destination, output) = args.save.open_packet_file(path)?;
    let source = PacketSource {
        pace,
        paths: args.input_paths(),
        settings: settings.clone(),
        comment: args.source.relay.listen.map(|_| made_up::COMMENT),
    };
    PacketSaver::new(path.clone(), destination, output, choice, source).map(Some)
}

/// Returns the sink that shows the records. If that is the TUI, a handle to it comes too.
fn open_view(
    args: &Args,
    feed: &Feed,
    saver: Option<&PacketSaver>,
) -> io::Result<(Box<dyn Sink>, Option<Tui>)> {
    let input = invocation::describe_input(args, saver.and_then(PacketSaver::ring));
    if !args.output.tui {
        return Ok((args.output.sink(input, feed)?, None));
    }
    let saving = if args.save.saves_anything() {
        Saving::Files
    } else {
        Saving::Nothing
    };
    let tui = Tui::start(args.output.style(input, feed), feed, saving)?;
    Ok((Box::new(tui.clone()), Some(tui)))
}

/// Gives the TUI the count of dropped packets, and the open connections that `--conn` allows.
fn update_tui(tui: &Tui, pipeline: &mut Pipeline<'_>, selection: &Selection) {
    let dropped = pipeline.counts().dropped;
    let conn = selection.conn.as_ref();
    let open_connections = pipeline
        .analysis()
        .open_connections()
        .filter(|connection| conn.is_none_or(|conn| conn.matches(connection)));
    tui.update_capture_state(dropped, open_connections);
}

/// Like [`drive`], but applies the selection to the records and to the packets that are saved.
fn drive_filtered(
    args: &Args,
    inputs: FeedWithKeyLog,
    settings: Settings,
    gate: Option<&mut Gate>,
    mut outputs: Outputs,
    saver: Option<PacketSaver>,
    before_flush: &dyn Fn(&mut Pipeline<'_>),
) -> Result<(), Failure> {
    let mut filter_sink = FilterSink::new(&args.selection, args.output.kind(), &mut *outputs.view);
    // The page is a report, whatever goes to standard output.
    let mut page = outputs
        .page
        .as_deref_mut()
        .map(|page| FilterSink::new(&args.selection, OutputKind::Report, page));
    let view = &mut filter_sink;
    let sink: &mut dyn Sink = match &mut page {
        Some(page) => &mut PageAndView { view, page },
        None => view,
    };
    let outcome = match saver.as_ref().map(PacketSaver::choice) {
        None => drive(inputs, settings, gate, sink, saver, before_flush),
        Some(choice) => {
            let mut chooser = Chooser {
                choice,
                selection: &args.selection,
                matcher: Matcher::new(&args.selection),
                detail: settings.detail,
                next: sink,
            };
            // A frame that matches selects its connection, even if the view shows no frames.
            let settings = Settings {
                detail: Detail::Frames,
                ..settings
            };
            drive(inputs, settings, gate, &mut chooser, saver, before_flush)
        }
    };
    // The warnings also explain why `-w` has found nothing to save.
    for warning in filter_sink.warnings() {
        console::warn(warning);
    }
    outcome
}
