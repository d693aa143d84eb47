//! Carries a MetaQ segment file to the analysis.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::analysis::Analysis;
use crate::capture::Stop;
use crate::model::Urgency;
use crate::protocol::metaq::Segment;

/// How much is read between two looks at the output and at Ctrl-C.
const STRIDE: u64 = 256 * 1024;

/// Only the sink's error ends the run. A running broker can delete a segment at any time.
pub fn read(path: &Path, analysis: &mut Analysis<'_>, stop: &Stop) -> io::Result<()> {
    let mut segment = open(path);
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
        writeln!(io::stderr(), "amqp-inspect: warning: cannot read all of {path:?}: {cause}").ok();
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<Segment<File>> {
    let folder = std::path::absolute(path)?.with_file_name("").canonicalize()?;
    Segment::new(File::open(path)?, path, &folder.file_name().unwrap_or_default().to_string_lossy())
}
