//! Every file that is saved starts as a temporary one, which only its owner can read.

use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::os::file::make_private;

/// Creates a private file that is deleted unless it is given its final name in the same folder.
pub fn temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    let created = tempfile::Builder::new()
        .prefix(".amqp-inspect-")
        .suffix(".partial")
        .tempfile_in(folder);
    // tempfile's error names the temporary file, which means nothing to the user.
    let file = created.map_err(|error| io::Error::from(error.kind()))?;
    make_private(file.as_file());
    Ok(file)
}
