//! Errors from temporary files, which name their folder so that the user can choose another.

use std::fs::File;
use std::io::{self, Write};

use crate::console::Printable;
use crate::model::FileFailure;

/// Rewords an error to say that it concerns a temporary file, and how to choose another folder.
pub fn in_temporary_file(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    FileFailure::error(format!(
        "cannot keep a temporary file in {}: {error}; set TMPDIR to a folder with room",
        Printable(folder.display())
    ))
}

/// A temporary file whose errors say that it is one.
pub struct TemporaryFile(pub File);

impl Write for TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(in_temporary_file)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
