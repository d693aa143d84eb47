//! The main loop, which passes the inputs of a feed through the pipeline.

use std::io;

use super::failure::Failure;
use super::gate::{Gate, GateSink};
use super::packet_saver::{Ending, PacketSaver};
use super::read_ahead::{DissectedInput, dissect_ahead};
use super::stored;
use crate::capture::{FeedWithKeyLog, Input, Pace, Stop};
use crate::console;
use crate::export::Commenter;
use crate::model::{Fault, Observer, Sink, Urgency};
use crate::pipeline::{Pipeline, Settings};

/// How many inputs may wait between the thread that reads and the pipeline.
const QUEUE_LENGTH: usize = 3;
/// While a running capture is saved, a longer queue lets it go on as the view catches up.
const QUEUE_LENGTH_WHILE_SAVING: usize = 256;

/// Runs the pipeline until the feed ends or the sink fails.
///
/// `gate` watches the findings for `--fail-on`, and `saver` writes the file of `-w`.
/// `before_flush` is called after each input, just before the sink is flushed.
pub fn drive(
    inputs: FeedWithKeyLog,
    settings: Settings,
    gate: Option<&mut Gate>,
    sink: &mut dyn Sink,
    mut saver: Option<PacketSaver>,
    before_flush: &dyn Fn(&mut Pipeline<'_>),
) -> Result<(), Failure> {
    let sink: &mut dyn Sink = match gate {
        Some(gate) => &mut GateSink { gate, next: sink },
        None => sink,
    };
    let sink: &mut dyn Sink = match saver.as_ref().and_then(PacketSaver::comments) {
        Some(comments) => &mut Commenter {
            comments,
            next: sink,
        },
        None => sink,
    };
    let is_file = inputs.feed.pace == Pace::File;
    let stop = inputs.feed.stop.clone();
    let present = inputs.feed.present.clone();
    let urgency = if is_file {
        Urgency::Later
    } else {
        Urgency::Now
    };
    let queue_length = if saver.is_some() && !is_file {
        QUEUE_LENGTH_WHILE_SAVING
    } else {
        QUEUE_LENGTH
    };

    let mut pipeline = Pipeline::new(settings, sink);
    let mut inputs = dissect_ahead(inputs, queue_length).peekable();
    let mut sink_result = Ok(());
    while sink_result.is_ok()
        && let Some(current) = inputs.next()
    {
        // Only a file's next input is looked at early. In a running capture, that would hold this
        // input back until more packets came.
        let upcoming = if is_file { inputs.peek() } else { None };
        if let Some(saver) = &saver {
            saver.note_delay(current.read_at);
        }
        sink_result = process(&current, upcoming, &mut pipeline, &stop);
        if let Some(saver) = &mut saver {
            saver.save(&current, &pipeline)?;
        }
        if let Input::Tick(Some(now)) = current.input {
            present.set(now);
        }
        before_flush(&mut pipeline);
        if sink_result.is_ok() {
            sink_result = pipeline.analysis().sink().flush(urgency);
        }
    }

    let Some(mut saver) = saver else {
        sink_result?;
        pipeline.finish();
        return Ok(sink.flush(Urgency::Now)?);
    };

    // The packet file is completed even if the sink has failed. That is done before the report is
    // written, because the report can wait a long time for its reader.
    let ending = if sink_result.is_ok() && stop.requested().is_none() {
        Ending::Complete
    } else {
        Ending::CutShort
    };
    pipeline.end_connections();
    saver.end_first_pass(&pipeline)?;
    pipeline.conclude();
    let flushed = sink.flush(Urgency::Now);
    saver.finish(ending, &stop)?;
    sink_result?;
    Ok(flushed?)
}

/// Passes one input to the pipeline. It fails only if the sink does.
fn process(
    current: &DissectedInput,
    upcoming: Option<&DissectedInput>,
    pipeline: &mut Pipeline<'_>,
    stop: &Stop,
) -> io::Result<()> {
    match &current.input {
        Input::Batch(batch) => {
            let upcoming = upcoming.map_or(&[][..], |next| &next.dissected);
            pipeline.batch(batch, &current.dissected, upcoming);
            for warning in &batch.warnings {
                console::warn(warning);
            }
        }
        Input::Stored(path) => stored::read(path, pipeline, stop)?,
        Input::Tick(now) => pipeline.tick(*now),
        Input::Dropped(total, by) => pipeline.dropped(*total, *by),
        Input::RelayFailure(failure) => pipeline
            .analysis()
            .fault(None, Fault::Relay(failure.clone())),
        Input::Withheld => {}
    }
    Ok(())
}
