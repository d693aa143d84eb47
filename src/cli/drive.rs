//! The loop that carries a feed's packets through the pipeline.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::Failure;
use super::save::Export;
use super::segment;
use crate::capture::{Input, Keyed, Pace};
use crate::model::{Sink, Summary, Urgency};
use crate::net::{Dissected, Dissector};
use crate::pipeline::{Pipeline, Settings};

/// Runs the pipeline until the feed ends or the sink fails. `watch` may look at it before each flush.
pub fn drive(
    inputs: Keyed,
    settings: Settings,
    sink: &mut dyn Sink,
    mut export: Option<Export>,
    watch: &dyn Fn(&mut Pipeline<'_>),
) -> Result<Summary, Failure> {
    let urgency = if inputs.feed.pace == Pace::File { Urgency::Later } else { Urgency::Now };
    let mut pipeline = Pipeline::new(settings, sink);
    let stop = inputs.feed.stop.clone();
    for (input, dissected) in dissect_ahead(inputs) {
        match &input {
            Input::Batch(batch) => {
                pipeline.batch(batch, &dissected);
                for warning in &batch.warnings {
                    writeln!(io::stderr(), "amqp-inspect: warning: {warning}").ok();
                }
            }
            Input::Segment(path) => segment::read(path, pipeline.analysis(), &stop)?,
            Input::Tick(now) => pipeline.tick(*now),
            Input::Dropped(total, by) => pipeline.dropped(*total, *by),
            Input::Withheld => {}
        }
        export.as_mut().map_or(Ok(()), |export| export.input(&input))?;
        watch(&mut pipeline);
        pipeline.analysis().sink().flush(urgency)?;
    }
    let summary = pipeline.finish();
    sink.flush(Urgency::Now)?;
    export.map_or(Ok(()), |export| export.finish(&summary))?;
    Ok(summary)
}

/// Files and headers need no state of ours to be read, so another core can do that.
fn dissect_ahead(inputs: Keyed) -> Receiver<(Input, Vec<Dissected>)> {
    let (sender, receiver) = mpsc::sync_channel(8);
    thread::spawn(move || {
        let mut dissector = Dissector::default();
        let dissect = |input| {
            let dissected =
                if let Input::Batch(batch) = &input { dissector.dissect_all(batch) } else { Vec::new() };
            (input, dissected)
        };
        inputs.map(dissect).try_for_each(|both| sender.send(both).ok());
    });
    receiver
}
