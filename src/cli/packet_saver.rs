//! Writes the `-w` file during a run, and puts it in place at the end.
//!
//! The packets of a pipe or a live capture are saved in the same pass that analyses them. Files are
//! read twice. The first pass collects the findings, which become comments on earlier packets, and
//! chooses the connections that a selection asks for. The second pass saves the packets.
//!
//! If the file is to hold less than the first pass knew, those findings could quote what it lacks.
//! The packets are then saved to a draft first, and the comments are the draft's own findings.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;
use std::{env, io, iter, mem};

use bytes::Bytes;
use foldhash::quality::FixedState;
use tempfile::NamedTempFile;

use super::own_findings::{self, DiscardSink};
use super::read_ahead::DissectedInput;
use super::save_error::{SaveError, cannot_write};
use super::view_guard::CaptureDelay;
use crate::capture::{Batch, Files, Input, Pace, Stop};
use crate::console::{self, Printable};
use crate::export::{CaptureWriter, Choice, Comments, Destination, Output, RingFiles, Totals};
use crate::model::Sensitive;
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};

/// Saves the packets for `-w`. A run calls [`save`](Self::save) with each input, then
/// [`end_first_pass`](Self::end_first_pass), and then [`finish`](Self::finish).
pub struct PacketSaver {
    /// The name after `-w`, for messages.
    path: PathBuf,
    /// Gives the file its final name. Until it is installed, an old file of that name is intact.
    destination: Destination,
    /// The files so far, if `-b` rotates them.
    ring: Option<RingFiles>,
    stage: Stage,
    /// Which connections are saved.
    choice: Choice,
    source: PacketSource,
    /// The TLS secrets that the first pass has collected for the second.
    key_logs: Vec<Bytes>,
    /// The findings that the first pass has collected for the second.
    comments: Rc<RefCell<Comments>>,
    /// A digest of the packets that the first pass has read. The second pass must read the same.
    analysed: Fingerprint,
    /// How long the current input has waited since it was captured.
    delay: Rc<CaptureDelay>,
}

/// A count and a hash of packets, which show whether two passes have read the same ones.
#[derive(Clone, Copy, Default, PartialEq)]
struct Fingerprint {
    packets: u64,
    hash: u64,
}

impl Fingerprint {
    fn add(&mut self, batch: &Batch) {
        for packet in batch.packets() {
            self.packets += 1;
            self.hash = FixedState::default().hash_one((self.hash, packet.data));
        }
    }
}

/// Where the packets come from, with all that a second pass needs to read them again.
pub struct PacketSource {
    pub pace: Pace,
    pub paths: Vec<PathBuf>,
    pub settings: Settings,
    /// The comment on the saved file as a whole.
    pub comment: Option<&'static str>,
}

/// Whether packets are still being written, or else the totals of what was written.
enum Stage {
    Writing(Box<CaptureWriter>),
    Written(Totals),
}

/// Whether the input was read to its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Complete,
    CutShort,
}

impl PacketSaver {
    /// Starts the file. `destination` and `output` are the result of opening `path`.
    pub fn new(
        path: PathBuf,
        mut destination: Destination,
        output: Output,
        choice: Choice,
        source: PacketSource,
    ) -> Result<PacketSaver, SaveError> {
        let ring = match &output {
            Output::Ring(ring) => Some(ring.files()),
            Output::File(_) | Output::Stream(_) => None,
        };
        let path = ring.as_ref().map_or(path, |ring| ring.name_with("*"));
        let packets = CaptureWriter::new(
            output,
            source.comment,
            choice.clone(),
            source.settings.disclosure,
        )
        .map_err(cannot_write(&path))?;
        // The file of a running capture appears at once, unless that would destroy an old one.
        if source.pace != Pace::File && !destination.would_replace() {
            destination.install().map_err(cannot_write(&path))?;
        }
        Ok(PacketSaver {
            path,
            destination,
            ring,
            stage: Stage::Writing(Box::new(packets)),
            choice,
            source,
            key_logs: Vec::new(),
            comments: Rc::default(),
            analysed: Fingerprint::default(),
            delay: Rc::default(),
        })
    }

    pub fn ring(&self) -> Option<RingFiles> {
        self.ring.clone()
    }

    pub fn saves_in_first_pass(&self) -> bool {
        self.source.pace != Pace::File
    }

    /// Returns a handle through which findings are collected, if they can become comments.
    pub fn comments(&self) -> Option<Rc<RefCell<Comments>>> {
        (!self.saves_in_first_pass()).then(|| Rc::clone(&self.comments))
    }

    /// Returns a handle through which connections are chosen for saving.
    pub fn choice(&self) -> Choice {
        self.choice.clone()
    }

    /// Returns the delay that [`note_delay`](Self::note_delay) keeps up to date.
    pub fn delay(&self) -> Rc<CaptureDelay> {
        Rc::clone(&self.delay)
    }

    /// Notes how long the next input has waited, so that the view can skip records to catch up.
    pub fn note_delay(&self, read_at: Option<Instant>) {
        self.delay.set(read_at.map(|read_at| read_at.elapsed()));
    }

    /// Saves an input's packets, or notes what the second pass will need of them. It must be called
    /// with each input, after the pipeline has processed that.
    pub fn save(
        &mut self,
        current: &DissectedInput,
        pipeline: &Pipeline<'_>,
    ) -> Result<(), SaveError> {
        if self.saves_in_first_pass() {
            self.write_input(current, pipeline)
                .map_err(cannot_write(&self.path))?;
        } else if let Input::Batch(batch) = &current.input {
            self.key_logs.extend_from_slice(&batch.key_logs);
            self.analysed.add(batch);
        }
        Ok(())
    }

    fn write_input(&mut self, current: &DissectedInput, pipeline: &Pipeline<'_>) -> io::Result<()> {
        let Stage::Writing(packets) = &mut self.stage else {
            return Ok(());
        };
        if let Input::Batch(batch) = &current.input {
            packets.add(batch, &current.dissected, pipeline)?;
        }
        packets.catch_up(pipeline, Some(Instant::now()))?;

        if let Input::Tick(_) = current.input {
            packets.flush()?;
            // A running capture may never end, so it replaces an old file once it has a packet.
            if packets.saved() > 0 {
                self.destination.install()?;
            }
        }
        Ok(())
    }

    /// Writes the last packets, unless a second pass is to save them. The pipeline must have ended
    /// its connections.
    pub fn end_first_pass(&mut self, pipeline: &Pipeline<'_>) -> Result<(), SaveError> {
        self.delay.set(None);
        if !self.saves_in_first_pass() {
            return Ok(());
        }
        self.close(pipeline).map_err(cannot_write(&self.path))?;

        let has_packets = matches!(&self.stage, Stage::Written(totals) if totals.packets > 0);
        if has_packets {
            self.destination
                .install()
                .map_err(cannot_write(&self.path))?;
        }
        Ok(())
    }

    /// Writes the packets that still wait, and moves on to [`Stage::Written`].
    fn close(&mut self, pipeline: &Pipeline<'_>) -> io::Result<()> {
        let stage = mem::replace(&mut self.stage, Stage::Written(Totals::default()));
        if let Stage::Writing(packets) = stage {
            self.stage = Stage::Written(packets.finish(pipeline)?);
        }
        Ok(())
    }

    /// Runs the second pass if there is one, gives the file its name, and reports what it holds.
    ///
    /// An old file is kept if the new one is empty, or holds only a part of the input files.
    pub fn finish(mut self, ending: Ending, stop: &Stop) -> Result<(), SaveError> {
        if !self.saves_in_first_pass() {
            self.check_replacement(ending)?;
            // A stop that has ended the first pass must not keep its packets from being saved.
            let stop = match ending {
                Ending::Complete => stop.clone(),
                Ending::CutShort => Stop::default(),
            };
            let second_ending = self.second_pass(stop)?;
            self.check_replacement(second_ending)?;
        }

        let Stage::Written(totals) = &self.stage else {
            return Ok(());
        };
        if totals.packets == 0 && self.destination.would_replace() {
            return Err(SaveError::OldFileKept {
                path: self.path,
                reason: "there was no packet to save",
            });
        }
        if self.choice.lacks_conn() {
            return Err(SaveError::NoSuchConnection(self.path));
        }
        self.destination
            .install()
            .map_err(cannot_write(&self.path))?;

        console::say_after_output(format_args!("{}: {totals}", Printable(self.path.display())));
        Ok(())
    }

    /// Fails if the input files were not read to their end, and the result would replace an old
    /// file.
    fn check_replacement(&self, ending: Ending) -> Result<(), SaveError> {
        if ending == Ending::CutShort && self.destination.would_replace() {
            return Err(SaveError::OldFileKept {
                path: self.path.clone(),
                reason: "the input was not read to its end",
            });
        }
        Ok(())
    }

    /// Reads the files again and saves the chosen connections. It stops where the first pass did,
    /// because that may have been cut short, or a file may have grown since.
    fn second_pass(&mut self, stop: Stop) -> Result<Ending, SaveError> {
        let stage = mem::replace(&mut self.stage, Stage::Written(Totals::default()));
        let Stage::Writing(mut packets) = stage else {
            return Ok(Ending::Complete);
        };
        packets.annotate(self.harmless_comments(&stop));
        let (totals, reread) = self.reread_into(*packets, &self.path, &stop)?;
        self.stage = Stage::Written(totals);

        if reread == self.analysed {
            Ok(Ending::Complete)
        } else if stop.requested().is_some() {
            console::warn("interrupted, so the rest of the packets were not saved");
            Ok(Ending::CutShort)
        } else {
            // The comments and the choice of connections are about other packets.
            Err(SaveError::InputChanged(self.path.clone()))
        }
    }

    /// Returns the findings that are to become comments. They give away nothing that the saved
    /// packets do not.
    fn harmless_comments(&self, stop: &Stop) -> Comments {
        let reported = self.comments.take();
        if reported.is_empty() || !self.withholds_anything() {
            return reported;
        }
        self.comments_of_draft(reported, stop)
            .unwrap_or_else(|error| {
                console::warn(format_args!(
                    "the findings are not saved as comments: {error}"
                ));
                Comments::default()
            })
    }

    /// Returns whether the first pass has known anything that the file will not hold. Credentials do
    /// not count, because the analysis gets them masked too.
    fn withholds_anything(&self) -> bool {
        let settings = &self.source.settings;
        !self.choice.takes_every_packet()
            || settings.analysis.broker_state.is_some()
            || settings.disclosure.hides(Sensitive::Body)
            || (settings.disclosure.hides(Sensitive::Undecoded) && !self.key_logs.is_empty())
    }

    /// Saves the packets to a temporary file, and returns those of its findings that were `reported`.
    fn comments_of_draft(&self, reported: Comments, stop: &Stop) -> Result<Comments, SaveError> {
        let settings = &self.source.settings;
        let folder = env::temp_dir();
        let (file, draft) = NamedTempFile::new()
            .map_err(cannot_write(&folder))?
            .into_parts();
        let packets =
            CaptureWriter::new(Output::File(file), None, self.choice(), settings.disclosure)
                .map_err(cannot_write(&draft))?;
        self.reread_into(packets, &draft, stop)?;
        own_findings::collect(&draft, settings, Comments::limited_to(reported), stop)
    }

    /// Reads the packets of the first pass again, and gives them to `packets`, which writes to
    /// `path`.
    fn reread_into(
        &self,
        packets: CaptureWriter,
        path: &Path,
        stop: &Stop,
    ) -> Result<(Totals, Fingerprint), SaveError> {
        let feed = if self.analysed.packets > 0 {
            let feed = Files::open(&self.source.paths)?.feed();
            Some(feed.until(stop.clone(), Some(self.analysed.packets)))
        } else {
            None
        };
        let batches = feed.into_iter().flatten().filter_map(|input| match input {
            Input::Batch(batch) => Some(batch),
            _ => None,
        });
        let mut reread = Fingerprint::default();
        let totals = self
            .save_batches(packets, batches.inspect(|batch| reread.add(batch)))
            .map_err(cannot_write(path))?;
        Ok((totals, reread))
    }

    fn save_batches(
        &self,
        mut packets: CaptureWriter,
        batches: impl Iterator<Item = Batch>,
    ) -> io::Result<Totals> {
        let mut sink = DiscardSink;
        let mut pipeline = Pipeline::new(self.source.settings.clone().saving(), &mut sink);
        let mut dissector = Dissector::default();

        // The first pass has collected every TLS secret. They all come first, so that this pass
        // finds the same connections.
        let secrets = Batch::of_key_logs(self.key_logs.clone());
        let batches_without_secrets = batches.map(|mut batch| {
            batch.key_logs.clear();
            batch
        });
        for batch in iter::once(secrets).chain(batches_without_secrets) {
            let dissected = dissector.dissect_all(&batch);
            pipeline.batch(&batch, &dissected, &[]);
            packets.add(&batch, &dissected, &pipeline)?;
            packets.catch_up(&pipeline, None)?;
        }
        pipeline.end_connections();
        packets.finish(&pipeline)
    }
}
