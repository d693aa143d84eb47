//! Opens the paths on the command line, and turns them into one [`Feed`] of input for the pipeline.

use std::io;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::capture_file::{CaptureFile, OpenError, is_stdin};
use super::merge::Merge;
use super::{Batch, Feed, Input, Pace, Progress, StoredPath, stored};

/// The files and pipes to read.
pub struct Files {
    /// The captures, in the order of their first packets.
    captures: Vec<CaptureFile>,
    /// The files in which a broker has stored messages.
    stored: Vec<StoredPath>,
    /// Why some inputs were left out.
    warnings: Vec<String>,
    /// The sum of the captures' sizes, or `None` if one is a pipe.
    size: Option<u64>,
}

impl Files {
    /// Fails if a path does not exist, or none can be read. If only some cannot be read, the feed
    /// starts with a warning for each.
    pub fn open(paths: &[PathBuf]) -> Result<Files, OpenError> {
        let mut files = Files {
            captures: Vec::new(),
            stored: Vec::new(),
            warnings: Vec::new(),
            size: Some(0),
        };
        let mut errors = Vec::new();
        for path in paths {
            let error = |cause| OpenError {
                path: path.clone(),
                cause,
            };
            let size = size_of_file(path).map_err(error)?;
            let mut capture = match files.add_stored_or_open(path) {
                Ok(Some(capture)) => capture,
                Ok(None) => continue,
                Err(cause) => {
                    errors.push(error(cause));
                    continue;
                }
            };
            if paths.len() > 1 {
                capture.find_start();
            }
            if size.is_some() {
                capture.close();
            }
            files.captures.push(capture);
            files.size = files.size.zip(size).map(|(sum, size)| sum + size);
        }

        if files.captures.is_empty() && files.stored.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        files
            .warnings
            .extend(errors.iter().map(OpenError::to_string));
        files.captures.sort_by_key(|capture| capture.starts);
        Ok(files)
    }

    /// Adds the broker's files that the path stands for. If there are none, it opens the path as a
    /// capture and returns that.
    fn add_stored_or_open(&mut self, path: &Path) -> io::Result<Option<CaptureFile>> {
        let stored = stored::list(path, &mut self.warnings)?;
        if stored.is_empty() {
            return CaptureFile::new(path).map(Some);
        }
        self.stored.extend(stored);
        Ok(None)
    }

    /// Returns a feed of the warnings, then the brokers' files, and then the packets.
    pub fn feed(self) -> Feed {
        let read = Arc::<AtomicU64>::default();
        let inputs = iter::once(Input::Batch(Batch::of_warnings(self.warnings)))
            .chain(self.stored.into_iter().map(Input::Stored))
            .chain(Merge::new(self.captures, read.clone()));
        match self.size {
            Some(size) => {
                let mut feed = Feed::of_files(inputs);
                feed.progress = Some(Progress { size, read });
                feed
            }
            // A pipe can block, so it is read on a thread of its own.
            None => Feed::spawn(Pace::Pipe, |send| {
                for input in inputs {
                    if send(input).is_none() {
                        break;
                    }
                }
            }),
        }
    }
}

/// Returns the size of a regular file, or `None` for anything else, such as a pipe.
fn size_of_file(path: &Path) -> io::Result<Option<u64>> {
    if is_stdin(path) {
        return Ok(None);
    }
    let metadata = path.metadata()?;
    Ok(metadata.is_file().then_some(metadata.len()))
}
