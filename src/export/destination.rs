//! The file that `-w` or `--html` names: whether it may be replaced, and when.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::output::Output;
use super::{pcapng, private};
use crate::console::Outlet;
use crate::os::FileKind;
use crate::os::file::{kind_at, make_private};

/// Which existing files may be replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Overwrite {
    /// Only files that are empty, or that are captures which we wrote.
    OurCapture,
    /// Only files that are empty, or that start with these bytes.
    StartingWith(&'static [u8]),
    Any,
}

impl Overwrite {
    fn allows(self, path: &Path) -> io::Result<bool> {
        Ok(match self {
            Overwrite::OurCapture => pcapng::is_ours(File::open(path)?),
            Overwrite::StartingWith(signature) => {
                let mut start = vec![0; signature.len()];
                File::open(path)?.read_exact(&mut start).is_ok() && start == signature
            }
            Overwrite::Any => true,
        })
    }
}

#[derive(Debug)]
pub enum DestinationError {
    /// The file has data that another program wrote.
    NotOurs,
    Io(io::Error),
}

impl From<io::Error> for DestinationError {
    fn from(error: io::Error) -> Self {
        DestinationError::Io(error)
    }
}

/// Gives a new file its final name. The file is written under a temporary name, and deleted unless
/// it is [installed](Self::install).
#[derive(Default)]
pub struct Destination {
    /// This is `None` once the file has its final name, or if the output is written in place.
    staged: Option<Staged>,
}

/// A file that still has its temporary name.
struct Staged {
    temporary: TempPath,
    path: PathBuf,
    previous: Previous,
}

/// What is under the final name until the new file takes it.
#[derive(PartialEq)]
enum Previous {
    Nothing,
    FileWithData,
}

impl Destination {
    /// Opens the output for `path`, and leaves an existing file untouched for now.
    pub fn open(
        path: &Path,
        overwrite: Overwrite,
    ) -> Result<(Destination, Output), DestinationError> {
        let kind = match kind_at(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Self::staged(link_target(path), Previous::Nothing);
            }
            kind => kind?,
        };
        let holds_data = match kind {
            FileKind::Regular => path.metadata()?.len() > 0,
            FileKind::BlockDevice => true,
            FileKind::Pipe | FileKind::Other => false,
        };
        if holds_data && !overwrite.allows(path)? {
            return Err(DestinationError::NotOurs);
        }

        // A rename could replace a read-only file, so the permission is checked by opening it.
        let file = File::options().write(true).open(path)?;
        if kind != FileKind::Regular {
            // A named pipe or a device is written as it is.
            Ok((Destination::default(), Output::Stream(Outlet::of(file))))
        } else if holds_data {
            Self::staged(path.canonicalize()?, Previous::FileWithData)
        } else {
            // An empty file has nothing to lose, so it is written in place.
            make_private(&file);
            Ok((Destination::default(), Output::File(file)))
        }
    }

    /// Creates a temporary file in the folder of `path`, which will later take that name.
    fn staged(
        path: PathBuf,
        previous: Previous,
    ) -> Result<(Destination, Output), DestinationError> {
        let folder = std::path::absolute(&path)?.with_file_name("");
        let (file, temporary) = private::temporary_file(&folder)?.into_parts();
        let staged = Some(Staged {
            temporary,
            path,
            previous,
        });
        Ok((Destination { staged }, Output::File(file)))
    }

    /// Returns whether installing the new file would destroy an old one.
    pub fn would_replace(&self) -> bool {
        self.staged
            .as_ref()
            .is_some_and(|staged| staged.previous == Previous::FileWithData)
    }

    /// Gives the new file its final name. Writing can go on.
    pub fn install(&mut self) -> io::Result<()> {
        if let Some(staged) = self.staged.take() {
            staged.temporary.persist(staged.path)?;
        }
        Ok(())
    }
}

/// Follows symbolic links to a file that does not exist yet, which `canonicalize` cannot do. A path
/// that is no link is returned as it is.
fn link_target(path: &Path) -> PathBuf {
    match path.read_link() {
        Ok(target) => link_target(&path.with_file_name(target)),
        Err(_) => path.into(),
    }
}
