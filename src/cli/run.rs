//! Sets up the input and the chain of sinks that the flags ask for, and runs the pipeline.
//!
//! Records pass through these sinks in order. Only the view is always there.
//!
//! | Sink | Present with | Job |
//! |---|---|---|
//! | `Chooser` | `-w` and a selection | Notes the connections whose packets are to be saved |
//! | `FilterSink` | a selection | Drops the records that are not selected |
//! | `BodySaver` | `--save-bodies` | Saves each message's body |
//! | `ViewGuard` | `-w` or `--save-bodies` | Keeps a slow or broken view from stopping the saving |
//! | the view | | Writes text or JSON, or draws the TUI |

use std::io;
use std::sync::Arc;

use super::args::Args;
use super::drive::drive;
use super::failure::Failure;
use super::packet_saver::{PacketSaver, PacketSource};
use super::same_file::overwrites;
use super::save_error::SaveError;
use super::source_args::{self, SourceError};
use super::{invocation, manual};
use crate::analysis;
use crate::capture::live::Sniffer;
use crate::capture::{Feed, FeedWithKeyLog, Pace, read_broker_state};
use crate::console;
use crate::export::{Choice, Chooser};
use crate::filter::{FilterSink, Selection};
use crate::model::{BrokerState, Detail, Disclosure, Sink, Summary};
use crate::pipeline::{Pipeline, Settings};
use crate::render::tui::{self, Saving, Tui};

/// Does what the flags ask for. The summary is empty if that involves no input.
pub fn run(args: &Args, sniffer: &dyn Sniffer) -> Result<Summary, Failure> {
    if let Some(document) = args.generate {
        manual::write(document, &mut io::stdout())?;
        return Ok(Summary::default());
    }
    if args.source.list_interfaces {
        let interfaces = sniffer.interfaces().map_err(SourceError::Live)?;
        source_args::write_interfaces(&interfaces, &mut io::stdout())?;
        return Ok(Summary::default());
    }
    inspect(args, sniffer)
}

fn inspect(args: &Args, sniffer: &dyn Sniffer) -> Result<Summary, Failure> {
    if args.output.tui {
        tui::check_terminal()?;
    }
    // The state is read first, so that no live packets are dropped meanwhile.
    let broker_state = match &args.broker_state[..] {
        [] => None,
        paths => Some(read_broker_state(paths, args.secrets())?),
    };
    let feed = args.source.open(args.input_paths(), sniffer)?;
    let pace = feed.pace;
    let inputs = args.key_log.attach(feed)?;

    let mut settings = pipeline_settings(args, pace, broker_state);
    let saver = open_packet_saver(args, &settings, pace)?;
    if saver.as_ref().is_some_and(PacketSaver::saves_in_first_pass) {
        settings = settings.saving();
    }

    let (view, tui) = open_view(args, &inputs.feed)?;
    let mut sink = args.save.wrap_view(view, saver.as_ref())?;
    let before_flush = |pipeline: &mut Pipeline<'_>| {
        if let Some(tui) = &tui {
            update_tui(tui, pipeline, &args.selection);
        }
    };

    let summary = if args.selection.is_everything() {
        drive(inputs, settings, &mut *sink, saver, &before_flush)?
    } else {
        drive_filtered(args, inputs, settings, &mut *sink, saver, &before_flush)?
    };
    if let Some(tui) = tui {
        tui.browse()?;
    }
    Ok(summary)
}

fn pipeline_settings(args: &Args, pace: Pace, broker_state: Option<BrokerState>) -> Settings {
    Settings {
        ports: args.source.ports.clone(),
        disclosure: Disclosure {
            secrets: args.secrets(),
            bodies: args.output.bodies(),
        },
        detail: args.output.detail(),
        clearances: None,
        analysis: analysis::Settings {
            heartbeat: args.heartbeat,
            announce: pace != Pace::File,
            broker_state: broker_state.map(Arc::new),
        },
    }
}

/// Opens the file that `-w` names. Returns `None` if that flag was not given.
fn open_packet_saver(
    args: &Args,
    settings: &Settings,
    pace: Pace,
) -> Result<Option<PacketSaver>, SaveError> {
    let Some(path) = &args.save.write else {
        return Ok(None);
    };
    let choice =
        Choice::new(&args.selection, pace == Pace::File).ok_or(SaveError::NeedsTwoPasses)?;

    let paths = args.input_paths();
    let mut files_read = paths
        .iter()
        .chain(args.key_log.path())
        .chain(&args.broker_state);
    if files_read.any(|input| overwrites(path, input)) {
        return Err(SaveError::IsInput(path.clone()));
    }

    let (destination, output) = args.save.open_packet_file(path)?;
    let source = PacketSource {
        pace,
        paths,
        settings: settings.clone(),
    };
    PacketSaver::new(path.clone(), destination, output, choice, source).map(Some)
}

/// Returns the sink that shows the records. If that is the TUI, a handle to it comes too.
fn open_view(args: &Args, feed: &Feed) -> io::Result<(Box<dyn Sink>, Option<Tui>)> {
    let input = invocation::describe_input(args);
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
    sink: &mut dyn Sink,
    saver: Option<PacketSaver>,
    before_flush: &dyn Fn(&mut Pipeline<'_>),
) -> Result<Summary, Failure> {
    let mut filter_sink = FilterSink::new(&args.selection, args.output.kind(), sink);
    let summary = match saver.as_ref().map(PacketSaver::choice) {
        None => drive(inputs, settings, &mut filter_sink, saver, before_flush)?,
        Some(choice) => {
            let mut chooser = Chooser {
                choice,
                selection: &args.selection,
                detail: settings.detail,
                next: &mut filter_sink,
            };
            // A frame that matches selects its connection, even if the view shows no frames.
            let settings = Settings {
                detail: Detail::Frames,
                ..settings
            };
            drive(inputs, settings, &mut chooser, saver, before_flush)?
        }
    };
    for warning in filter_sink.warnings() {
        console::warn(warning);
    }
    Ok(summary)
}
