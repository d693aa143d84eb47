//! The ways in which `-w` and `--save-bodies` can fail or be refused.

use std::io;
use std::path::{Path, PathBuf};

use crate::capture::OpenError;
use crate::console::Printable;

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("-w {} would overwrite an input\nChoose another name.", Printable(.0.display()))]
    IsInput(PathBuf),
    #[error(
        "-w {} would replace a file that amqp-inspect did not write\n\
         The name after -w is the output. Choose another, or add --force.",
        Printable(.0.display())
    )]
    NotOurs(PathBuf),
    #[error("{} was left as it is, because {reason}", Printable(.path.display()))]
    OldFileKept { path: PathBuf, reason: &'static str },
    #[error("nothing was saved to {}, because --conn matches no connection", Printable(.0.display()))]
    NoSuchConnection(PathBuf),
    #[error("-w - would write pcapng to the terminal\nName a file, or pipe it to a program.")]
    Terminal,
    #[error(
        "-w with -Y or --channel saves whole connections, so it reads the input twice, which a pipe or \
         a live capture does not allow\nSave everything with -w first and filter that file, or use --conn."
    )]
    NeedsTwoPasses,
    #[error(
        "-b files:N does not say when to start a new file\nAdd -b filesize:KB, -b duration:SECONDS or -b packets:N."
    )]
    NeverRotates,
    #[error("-b rotates files, and -w {} is not one\nName a file, such as mq.pcapng.", Printable(.0.display()))]
    CannotRotate(PathBuf),
    #[error("cannot write {}: {cause}", Printable(.path.display()))]
    Write { path: PathBuf, cause: io::Error },
    #[error(
        "the input changed between the two readings that -w needs, so {} was not completed\n\
         Save from a copy of the input.",
        Printable(.0.display())
    )]
    InputChanged(PathBuf),
    /// The input could not be opened for the second pass.
    #[error(transparent)]
    Reread(#[from] OpenError),
}

/// Returns a function for `map_err` that adds the path to an I/O error.
pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> SaveError {
    move |cause| SaveError::Write {
        path: path.into(),
        cause,
    }
}
