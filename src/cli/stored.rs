//! Reads a file in which a broker stores messages, and passes them to the analysis.

use std::fs::File;
use std::{io, path};

use crate::capture::{Stop, StoredPath};
use crate::console;
use crate::model::{Disclosure, Urgency};
use crate::pipeline::Pipeline;
use crate::protocol::{StoreReader, StoredFile};

/// How many bytes are read before the output is flushed and Ctrl-C is checked again.
const BYTES_PER_STEP: u64 = 256 * 1024;

/// Reads one stored file, and fails only if the sink does.
///
/// A running broker can delete a file at any time, so one that cannot be read only gets a warning.
pub fn read(stored: &StoredPath, pipeline: &mut Pipeline<'_>, stop: &Stop) -> io::Result<()> {
    let mut reader = match open(stored, pipeline.disclosure()) {
        Ok(reader) => reader,
        Err(cause) => {
            warn_unreadable(stored, &cause);
            return Ok(());
        }
    };
    let analysis = pipeline.analysis();
    while !reader.is_read() {
        let advanced = match stop.requested() {
            None => reader.advance(BYTES_PER_STEP, analysis),
            Some(_) => Err(io::Error::other("interrupted")),
        };
        analysis.sink().flush(Urgency::Later)?;
        if let Err(cause) = advanced {
            warn_unreadable(stored, &cause);
            break;
        }
    }
    Ok(())
}

fn warn_unreadable(stored: &StoredPath, cause: &io::Error) {
    console::warn(format_args!(
        "cannot read all of {:?}: {cause}",
        stored.path
    ));
}

fn open(stored: &StoredPath, disclosure: Disclosure) -> io::Result<Box<dyn StoreReader>> {
    // The reader needs the folder's real name, which a relative path may not contain.
    let folder = path::absolute(&stored.path)?
        .with_file_name("")
        .canonicalize()?;
    let file = StoredFile {
        content: Box::new(File::open(&stored.path)?),
        path: &stored.path,
        folder: &folder.file_name().unwrap_or_default().to_string_lossy(),
    };
    (stored.store.open)(file, disclosure)
}
