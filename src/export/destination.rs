//! The file that `-w` names: whether it may be replaced, and when.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::pcapng::{self, Output};
use super::private;
use crate::console::Outlet;

/// Which existing files may be replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Overwrite {
    /// Those that are empty, and those that we wrote.
    Ours,
    Any,
}

#[derive(Debug)]
pub enum DestinationError {
    NotOurs,
    Io(io::Error),
}

impl From<io::Error> for DestinationError {
    fn from(error: io::Error) -> Self {
        DestinationError::Io(error)
    }
}

/// A new capture is written under a temporary name, and deleted unless it is [installed](Self::install).
#[derive(Default)]
pub struct Destination {
    /// The temporary name and the final one.
    staged: Option<(TempPath, PathBuf)>,
    has_old_content: bool,
}

impl Destination {
    pub fn open(
        path: &Path,
        overwrite: Overwrite,
    ) -> Result<(Destination, Output), DestinationError> {
        let existing = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Self::staged(link_target(path), false);
            }
            existing => existing?,
        };
        if holds_data(&existing)
            && overwrite == Overwrite::Ours
            && !pcapng::is_ours(File::open(path)?)
        {
            return Err(DestinationError::NotOurs);
        }
        // A rename could replace a read-only file, so the permission is checked by opening it.
        let file = File::options().write(true).open(path)?;
        match (existing.is_file(), holds_data(&existing)) {
            (true, true) => Self::staged(path.canonicalize()?, true),
            (true, false) => {
                private::restrict(&file);
                Ok((Destination::default(), Output::File(file)))
            }
            (false, _) => Ok((Destination::default(), Output::Stream(Outlet::of(file)))),
        }
    }

    fn staged(
        path: PathBuf,
        has_old_content: bool,
    ) -> Result<(Destination, Output), DestinationError> {
        let folder = std::path::absolute(&path)?.with_file_name("");
        let (file, temporary) = private::temporary_file(&folder)?.into_parts();
        Ok((
            Destination {
                staged: Some((temporary, path)),
                has_old_content,
            },
            Output::File(file),
        ))
    }

    /// Returns whether installing the new capture would destroy an old one.
    pub fn would_replace(&self) -> bool {
        self.has_old_content && self.staged.is_some()
    }

    /// Gives the new capture its final name. Writing can go on.
    pub fn install(&mut self) -> io::Result<()> {
        self.staged.take().map_or(Ok(()), |(temporary, path)| {
            temporary.persist(path).map_err(|it| it.error)
        })
    }
}

fn holds_data(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.len() > 0 || metadata.file_type().is_block_device()
}

/// Where a symbolic link to a file that does not exist yet points, or else the path itself.
fn link_target(path: &Path) -> PathBuf {
    path.read_link().map_or(path.into(), |target| {
        link_target(&path.with_file_name(target))
    })
}
