//! Several files or pipes, read as one capture.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::merge::{self, Merge};
use super::{Batch, Feed, Input, Pace, Progress, Reader, StoredPath, stored};
use crate::console::Printable;
use crate::model::{Span, Time};

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", name_of(.path))]
pub struct OpenError {
    pub path: PathBuf,
    pub cause: io::Error,
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn name_of(path: &Path) -> String {
    if is_stdin(path) {
        "standard input".into()
    } else {
        Printable(path.display()).to_string()
    }
}

/// The inputs, in the order of their first packets.
pub struct Files {
    parts: Vec<Part>,
    stored: Vec<StoredPath>,
    /// Why some inputs were left out.
    warnings: Vec<String>,
    /// The sum of their sizes, unless one is a pipe.
    pub size: Option<u64>,
    /// How much of that has been read.
    pub progress: Arc<AtomicU64>,
}

pub(super) struct Part {
    pub path: PathBuf,
    /// Known only where there are several inputs.
    pub starts: Option<Time>,
    /// A pipe cannot be opened twice. Files are, so that thousands need no more than one descriptor.
    open: Option<(Vec<Batch>, Reader<'static>)>,
}

impl Files {
    /// Fails if a path does not exist, or none is a capture.
    pub fn open(paths: &[PathBuf]) -> Result<Files, OpenError> {
        let mut files = Files {
            parts: Vec::new(),
            stored: Vec::new(),
            warnings: Vec::new(),
            size: Some(0),
            progress: Arc::default(),
        };
        let mut refusals = Vec::new();
        for path in paths {
            let refusal = |cause| OpenError {
                path: path.clone(),
                cause,
            };
            let metadata = (!is_stdin(path))
                .then(|| path.metadata())
                .transpose()
                .map_err(refusal)?;
            let size = metadata
                .filter(|metadata| metadata.is_file())
                .map(|metadata| metadata.len());
            let survey = || Part::survey(path, size.is_some(), paths.len() > 1);
            let listed = stored::list(path, &mut files.warnings);
            match listed
                .and_then(|listed| Ok((listed.is_empty().then(survey).transpose()?, listed)))
            {
                Ok((None, listed)) => files.stored.extend(listed),
                Ok((Some(part), _)) => {
                    files.size = files.size.zip(size).map(|(sum, size)| sum + size);
                    files.parts.push(part);
                }
                Err(cause) => refusals.push(refusal(cause)),
            }
        }
        if files.parts.is_empty() && files.stored.is_empty() && !refusals.is_empty() {
            return Err(refusals.swap_remove(0));
        }
        files
            .warnings
            .extend(refusals.iter().map(OpenError::to_string));
        files.parts.sort_by_key(|part| part.starts);
        Ok(files)
    }

    pub fn feed(self) -> Feed {
        let Some(size) = self.size else {
            return Feed::spawn(Pace::Pipe, |send| {
                self.read().try_for_each(send).unwrap_or(())
            });
        };
        let progress = Progress {
            size,
            read: self.progress.clone(),
        };
        let mut feed = Feed::of_files(self.read());
        feed.progress = Some(progress);
        feed
    }

    fn read(self) -> impl Iterator<Item = Input> + Send {
        let Files {
            parts,
            stored,
            warnings,
            progress,
            ..
        } = self;
        let warnings = Input::Batch(Batch::of_warnings(warnings));
        [warnings]
            .into_iter()
            .chain(stored.into_iter().map(Input::Stored))
            .chain(Merge::new(parts, progress))
    }
}

impl Part {
    /// Returns what has been read of it already, and a reader for the rest.
    pub fn open(
        self,
        progress: &Arc<AtomicU64>,
    ) -> Result<(Vec<Batch>, Reader<'static>), OpenError> {
        let Part { path, open, .. } = self;
        let reopen = || Ok((Vec::new(), reader_for(&path, progress.clone())?));
        open.map_or_else(reopen, Ok).map_err(|cause| OpenError {
            path: path.clone(),
            cause,
        })
    }

    fn survey(path: &Path, reopens: bool, needs_order: bool) -> io::Result<Part> {
        let mut reader = reader_for(path, Arc::default())?;
        let (mut early, mut starts) = (Vec::new(), None);
        while needs_order && starts.is_none() {
            let Some(batch) = reader.next() else { break };
            starts = start_of(&batch);
            early.push(merge::named(batch, path));
        }
        Ok(Part {
            path: path.into(),
            starts,
            open: (!reopens).then_some((early, reader)),
        })
    }
}

/// The time of the first packet, unless that is a stray from long before or after the next ones.
fn start_of(batch: &Batch) -> Option<Time> {
    const STRAY: Span = Span::seconds(24 * 3600);
    let mut times: Vec<_> = batch
        .packets
        .iter()
        .take(merge::SAMPLE)
        .map(|packet| packet.stamp.time)
        .collect();
    times.sort_unstable();
    let middle = *times.get(times.len() / 2)?;
    times.into_iter().find(|&time| middle.since(time) < STRAY)
}

fn reader_for(path: &Path, progress: Arc<AtomicU64>) -> io::Result<Reader<'static>> {
    if is_stdin(path) {
        Reader::new(io::stdin())
    } else {
        Reader::new(Counted(File::open(path)?, progress))
    }
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
