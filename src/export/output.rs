//! Where saved bytes go, and the error for a file that cannot be written.

use std::fs::File;
use std::io;
use std::path::Path;

use super::ring::Ring;
use crate::console::{Outlet, Printable};
use crate::model::FileFailure;

/// An open output of `-w` or `--html`.
pub enum Output {
    /// A regular file, in which what has been written can be corrected.
    File(File),
    /// A pipe or a device, which can only be appended to.
    Stream(Outlet),
    /// Regular files, one after the other.
    Ring(Ring),
}

/// Returns an error that names the file, so that it is not taken for one of standard output.
pub fn write_failure(path: &Path, cause: &io::Error) -> io::Error {
    FileFailure::error(format!(
        "cannot write {}: {cause}",
        Printable(path.display())
    ))
}
