//! A sink's failure to write something other than standard output.

use std::io;

/// A failure to write a file, which travels inside an `io::Error`. Its message is a whole sentence
/// that names the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileFailure(String);

impl FileFailure {
    pub fn error(sentence: String) -> io::Error {
        io::Error::other(FileFailure(sentence))
    }

    /// Returns whether the error wraps one of these.
    pub fn is_in(error: &io::Error) -> bool {
        error
            .get_ref()
            .is_some_and(|inner| inner.is::<FileFailure>())
    }
}
