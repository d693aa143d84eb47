//! One of the files or pipes that make up a capture: how it is opened, and when it starts.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Batch, Reader};
use crate::console::Printable;
use crate::model::{Span, Time};

/// How many packets are compared to find the time at some place in a file. A single packet can have
/// a wrong time.
pub const TIME_SAMPLE: usize = 3;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", name_of(.path))]
pub struct OpenError {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// A file or a pipe whose first bytes show that it is a capture.
pub struct CaptureFile {
    pub path: PathBuf,
    /// The time of its first packet, once [`find_start`](Self::find_start) has found one.
    pub starts: Option<Time>,
    /// The batches that have been read so far, and the reader for the rest. It is `None` once the
    /// file has been closed.
    open: Option<(Vec<Batch>, Reader<'static>)>,
}

impl CaptureFile {
    /// Opens an input, and fails if it is no capture.
    pub fn new(path: &Path) -> io::Result<CaptureFile> {
        let reader = reader_for(path, Arc::default())?;
        Ok(CaptureFile {
            path: path.into(),
            starts: None,
            open: Some((Vec::new(), reader)),
        })
    }

    /// Reads up to the first packet, to learn its time.
    pub fn find_start(&mut self) {
        let Some((batches, reader)) = &mut self.open else {
            return;
        };
        while self.starts.is_none()
            && let Some(batch) = reader.next()
        {
            self.starts = start_of(&batch);
            batches.push(with_named_warnings(batch, &self.path));
        }
    }

    /// Closes a file until it is needed, so that thousands need no more than one descriptor. A pipe
    /// must stay open, since it cannot be read twice.
    pub fn close(&mut self) {
        self.open = None;
    }

    /// Returns the batches that have been read already, and a reader for the rest. A file that was
    /// closed is read from its start, and adds its bytes to `progress`.
    pub fn open(
        self,
        progress: &Arc<AtomicU64>,
    ) -> Result<(Vec<Batch>, Reader<'static>), OpenError> {
        if let Some(open) = self.open {
            return Ok(open);
        }
        match reader_for(&self.path, progress.clone()) {
            Ok(reader) => Ok((Vec::new(), reader)),
            Err(cause) => Err(OpenError {
                path: self.path,
                cause,
            }),
        }
    }
}

/// Returns the earliest time of the batch's first few packets, leaving out one that is far from the
/// others.
fn start_of(batch: &Batch) -> Option<Time> {
    const OUTLIER_DISTANCE: Span = Span::seconds(24 * 3600);
    let sample = batch.packets.iter().take(TIME_SAMPLE);
    let mut times: Vec<_> = sample.map(|packet| packet.stamp.time).collect();
    times.sort_unstable();
    let median = *times.get(times.len() / 2)?;
    times
        .into_iter()
        .find(|&time| median.since(time) < OUTLIER_DISTANCE)
}

/// Puts the name of the file before each of the batch's warnings.
pub fn with_named_warnings(mut batch: Batch, path: &Path) -> Batch {
    for warning in &mut batch.warnings {
        *warning = format!("{}: {warning}", name_of(path));
    }
    batch
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Returns what messages call this input.
fn name_of(path: &Path) -> String {
    if is_stdin(path) {
        "standard input".into()
    } else {
        Printable(path.display()).to_string()
    }
}

fn reader_for(path: &Path, progress: Arc<AtomicU64>) -> io::Result<Reader<'static>> {
    if is_stdin(path) {
        Reader::new(io::stdin())
    } else {
        let file = File::open(path)?;
        Reader::new(CountedFile { file, progress })
    }
}

/// A file that adds the number of bytes read to a shared count.
struct CountedFile {
    file: File,
    progress: Arc<AtomicU64>,
}

impl Read for CountedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.progress.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
