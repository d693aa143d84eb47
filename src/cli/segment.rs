//! Carries a MetaQ segment file to the analysis.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::capture::Stop;
use crate::console;
use crate::model::{Disclosure, Urgency};
use crate::pipeline::Pipeline;
use crate::protocol::metaq::Segment;

/// How much is read between two looks at the output and at Ctrl-C.
const STRIDE: u64 = 256 * 1024;

/// Only the sink's error ends the run. A running broker can delete a segment at any time.
pub fn read(path: &Path, pipeline: &mut Pipeline<'_>, stop: &Stop) -> io::Result<()> {
    let mut segment = open(path, pipeline.disclosure());
    let analysis = pipeline.analysis();
    while let Ok(open) = &mut segment
        && !open.is_read()
    {
        let advanced = match stop.requested() {
            None => open.advance(STRIDE, analysis),
            Some(_) => Err(io::Error::other("interrupted")),
        };
        segment = advanced.and(segment);
        analysis.sink().flush(Urgency::Later)?;
    }
    if let Err(cause) = segment {
        console::warn(format_args!("cannot read all of {path:?}: {cause}"));
    }
    Ok(())
}

fn open(path: &Path, disclosure: Disclosure) -> io::Result<Segment<File>> {
    let folder = std::path::absolute(path)?
        .with_file_name("")
        .canonicalize()?;
    Segment::new(
        File::open(path)?,
        path,
        &folder.file_name().unwrap_or_default().to_string_lossy(),
        disclosure,
    )
}
