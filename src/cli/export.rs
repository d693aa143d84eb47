//! Takes a `-w` file from its first packet to its closing line.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;

use super::display::Pressure;
use super::drive::Ready;
use super::save::{SaveError, cannot_write};
use crate::capture::{Batch, Files, Input, Pace, Stop};
use crate::console::{self, Printable};
use crate::export::{Choice, Destination, Packets, Totals};
use crate::model::{Record, Sink};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};

pub struct Export {
    pub path: PathBuf,
    pub choice: Choice,
    pub pace: Pace,
    pub destination: Destination,
    pub stage: Stage,
    pub pressure: Rc<Pressure>,
    /// What a second pass needs: the input's files, the pipeline's settings, and the lines of `--keylog`.
    pub inputs: Vec<PathBuf>,
    pub settings: Settings,
    pub key_logs: Vec<Bytes>,
}

pub enum Stage {
    Writing(Box<Packets>),
    Written(Totals),
}

/// Whether the input was read to its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Complete,
    CutShort,
}

impl Export {
    /// Tells the display how long the next input has waited.
    pub fn note_delay(&self, read_live: Option<Instant>) {
        self.pressure.set(read_live.map(|read| read.elapsed()));
    }

    /// Takes each input after the pipeline has.
    pub fn take(&mut self, ready: &Ready, pipeline: &Pipeline<'_>) -> Result<(), SaveError> {
        self.try_take(ready, pipeline)
            .map_err(cannot_write(&self.path))
    }

    fn try_take(&mut self, ready: &Ready, pipeline: &Pipeline<'_>) -> io::Result<()> {
        let Stage::Writing(packets) = &mut self.stage else {
            return Ok(());
        };
        if self.choice.needs_second_pass() {
            if let Input::Batch(batch) = &ready.input {
                self.key_logs.extend(batch.key_logs.iter().cloned());
            }
            return Ok(());
        }
        if let Input::Batch(batch) = &ready.input {
            packets.add(batch, &ready.dissected, pipeline)?;
        }
        packets.catch_up(pipeline, (self.pace != Pace::File).then(Instant::now))?;
        if let Input::Tick(_) = ready.input {
            packets.flush()?;
            // A running capture may never be complete, so it takes an old file's place with its first packet.
            if packets.saved() > 0 {
                self.destination.install()?;
            }
        }
        Ok(())
    }

    /// The pipeline has ended its connections.
    pub fn end_first_pass(&mut self, pipeline: &Pipeline<'_>) -> Result<(), SaveError> {
        self.pressure.set(None);
        if self.choice.needs_second_pass() {
            return Ok(());
        }
        self.close(pipeline).map_err(cannot_write(&self.path))?;
        match &self.stage {
            Stage::Written(totals) if self.pace != Pace::File && totals.packets > 0 => {
                self.destination.install().map_err(cannot_write(&self.path))
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, pipeline: &Pipeline<'_>) -> io::Result<()> {
        if let Stage::Writing(packets) =
            std::mem::replace(&mut self.stage, Stage::Written(Totals::default()))
        {
            self.stage = Stage::Written(packets.finish(pipeline)?);
        }
        Ok(())
    }

    /// `analysed` is the number of packets that the first pass has read.
    pub fn finish(mut self, analysed: u64, ending: Ending) -> Result<(), SaveError> {
        if self.destination.would_replace() && self.pace == Pace::File && ending == Ending::CutShort
        {
            return Err(SaveError::Kept(
                self.path,
                "the input was not read to its end",
            ));
        }
        if self.choice.needs_second_pass() {
            self.second_pass(analysed)?;
        }
        let Stage::Written(totals) = &self.stage else {
            return Ok(());
        };
        if self.destination.would_replace() && totals.packets == 0 {
            return Err(SaveError::Kept(self.path, "there was no packet to save"));
        }
        self.destination
            .install()
            .map_err(cannot_write(&self.path))?;
        console::STDOUT.drain().ok();
        console::say(format_args!("{}: {totals}", Printable(self.path.display())));
        Ok(())
    }

    /// Reads no more than was analysed, although the run was cut short or the file has grown.
    fn second_pass(&mut self, analysed: u64) -> Result<(), SaveError> {
        let feed = (analysed > 0)
            .then(|| Files::open(&self.inputs))
            .transpose()?;
        let inputs = feed
            .into_iter()
            .flat_map(|files| files.feed().until(Stop::default(), Some(analysed)));
        let batches = inputs.filter_map(|input| {
            if let Input::Batch(batch) = input {
                Some(batch)
            } else {
                None
            }
        });
        self.save_batches(batches).map_err(cannot_write(&self.path))
    }

    fn save_batches(&mut self, batches: impl Iterator<Item = Batch>) -> io::Result<()> {
        let Stage::Writing(packets) = &mut self.stage else {
            return Ok(());
        };
        let mut sink = Discard;
        let mut pipeline = Pipeline::new(self.settings.clone().saving(), &mut sink);
        let mut dissector = Dissector::default();
        // The first pass has collected every TLS secret, so that this one finds the same connections.
        let secrets = Batch::of_key_logs(std::mem::take(&mut self.key_logs));
        let without_secrets = |mut batch: Batch| {
            batch.key_logs.clear();
            batch
        };
        for batch in [secrets].into_iter().chain(batches.map(without_secrets)) {
            let dissected = dissector.dissect_all(&batch);
            pipeline.batch(&batch, &dissected, &[]);
            packets.add(&batch, &dissected, &pipeline)?;
            packets.catch_up(&pipeline, None)?;
        }
        pipeline.end_connections();
        self.close(&pipeline)
    }
}

struct Discard;

impl Sink for Discard {
    fn record(&mut self, _: &Record<'_>) {}
}
