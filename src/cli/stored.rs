//! Carries the messages of a broker's stored file to the analysis.

use std::fs::File;
use std::io;

use crate::capture::{Stop, StoredPath};
use crate::console;
use crate::model::{Disclosure, Urgency};
use crate::pipeline::Pipeline;
use crate::protocol::{StoreReader, StoredFile};

/// How many bytes are read between two looks at the output and at Ctrl-C.
const STRIDE: u64 = 256 * 1024;

/// Fails only if the output does. A running broker can delete a file at any time, so one that cannot
/// be read gets a warning.
pub fn read(stored: &StoredPath, pipeline: &mut Pipeline<'_>, stop: &Stop) -> io::Result<()> {
    let mut opened = open(stored, pipeline.disclosure());
    let analysis = pipeline.analysis();
    while let Ok(reader) = &mut opened
        && !reader.is_read()
    {
        let advanced = match stop.requested() {
            None => reader.advance(STRIDE, analysis),
            Some(_) => Err(io::Error::other("interrupted")),
        };
        opened = advanced.and(opened);
        analysis.sink().flush(Urgency::Later)?;
    }
    if let Err(cause) = opened {
        console::warn(format_args!(
            "cannot read all of {:?}: {cause}",
            stored.path
        ));
    }
    Ok(())
}

fn open(stored: &StoredPath, disclosure: Disclosure) -> io::Result<Box<dyn StoreReader>> {
    let path = &stored.path;
    let folder = std::path::absolute(path)?
        .with_file_name("")
        .canonicalize()?;
    let file = StoredFile {
        content: Box::new(File::open(path)?),
        path,
        folder: &folder.file_name().unwrap_or_default().to_string_lossy(),
    };
    (stored.store.open)(file, disclosure)
}
