//! The loop that carries a feed's packets through the pipeline.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use super::Failure;
use super::export::{Ending, Export};
use super::stored;
use crate::capture::{Input, Keyed, Pace, Stop};
use crate::console;
use crate::model::{Sink, Summary, Urgency};
use crate::net::{Dissected, Dissector};
use crate::pipeline::{Pipeline, Settings};

/// An input that is ready for the pipeline.
pub struct Ready {
    pub input: Input,
    /// One for each packet of a batch.
    pub dissected: Vec<Dissected>,
    /// When it was read, if it comes from a capture that is running now and would lose packets by waiting.
    pub read_live: Option<Instant>,
}

/// Runs the pipeline until the feed ends or the sink fails. `watch` may look at it before each flush.
pub fn drive(
    inputs: Keyed,
    settings: Settings,
    sink: &mut dyn Sink,
    mut export: Option<Export>,
    watch: &dyn Fn(&mut Pipeline<'_>),
) -> Result<Summary, Failure> {
    let (pace, stop) = (inputs.feed.pace, inputs.feed.stop.clone());
    let urgency = if pace == Pace::File {
        Urgency::Later
    } else {
        Urgency::Now
    };
    let mut pipeline = Pipeline::new(settings, sink);
    // While a running capture is saved, a longer queue lets it go on as the display catches up.
    let queue = if export.is_some() && pace != Pace::File {
        256
    } else {
        8
    };
    let mut outcome = Ok(());
    let mut inputs = dissect_ahead(inputs, queue).into_iter().peekable();
    while let Some(ready) = inputs.next() {
        // A running capture cannot wait for its next packets.
        let upcoming = if pace == Pace::File {
            inputs.peek()
        } else {
            None
        };
        export
            .iter()
            .for_each(|export| export.note_delay(ready.read_live));
        outcome = take(&ready, upcoming, &mut pipeline, &stop);
        export
            .as_mut()
            .map_or(Ok(()), |export| export.take(&ready, &pipeline))?;
        watch(&mut pipeline);
        outcome = outcome.and_then(|()| pipeline.analysis().sink().flush(urgency));
        if outcome.is_err() {
            break;
        }
    }
    let ending = if outcome.is_ok() && stop.requested().is_none() {
        Ending::Complete
    } else {
        Ending::CutShort
    };
    if export.is_none() {
        outcome?;
        outcome = Ok(());
    }
    // The file is finished before the report is written, since that can wait long for its reader.
    pipeline.end_connections();
    export
        .as_mut()
        .map_or(Ok(()), |export| export.end_first_pass(&pipeline))?;
    let summary = pipeline.conclude();
    let outcome = outcome.and(sink.flush(Urgency::Now));
    export.map_or(Ok(()), |export| {
        export.finish(summary.capture.packets, ending)
    })?;
    Ok(outcome.map(|()| summary)?)
}

fn take(
    ready: &Ready,
    upcoming: Option<&Ready>,
    pipeline: &mut Pipeline<'_>,
    stop: &Stop,
) -> std::io::Result<()> {
    match &ready.input {
        Input::Batch(batch) => {
            pipeline.batch(
                batch,
                &ready.dissected,
                upcoming.map_or(&[], |it| &it.dissected),
            );
            batch.warnings.iter().for_each(console::warn);
        }
        Input::Stored(path) => stored::read(path, pipeline, stop)?,
        Input::Tick(now) => pipeline.tick(*now),
        Input::Dropped(total, by) => pipeline.dropped(*total, *by),
        Input::Withheld => {}
    }
    Ok(())
}

/// Files and headers need no state of ours to be read, so another core can do that.
fn dissect_ahead(mut inputs: Keyed, queue: usize) -> Receiver<Ready> {
    let (sender, receiver) = mpsc::sync_channel(queue);
    thread::spawn(move || {
        let mut dissector = Dissector::default();
        while let Some(input) = inputs.next() {
            let dissected = if let Input::Batch(batch) = &input {
                dissector.dissect_all(batch)
            } else {
                Vec::new()
            };
            let read_live = inputs.feed.is_running().then(Instant::now);
            if sender
                .send(Ready {
                    input,
                    dissected,
                    read_live,
                })
                .is_err()
            {
                return;
            }
        }
    });
    receiver
}
