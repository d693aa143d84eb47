//! Finds out whether an output path leads to an input or to standard output, under whatever name.

use std::io;
use std::path::Path;

use crate::os::file::{self, Stream};
use crate::os::{FileId, FileKind};

/// Returns whether standard output has been redirected to a regular file.
pub fn is_stdout_a_file() -> bool {
    regular_stream_id(io::stdout()).is_some()
}

/// Returns whether the path is `-`, or another name for standard output such as `/dev/stdout`.
pub fn is_standard_output(path: &Path) -> bool {
    if is_dash(path) {
        return true;
    }
    let stdout = file::duplicate(io::stdout()).and_then(|stdout| file::id_of(&stdout));
    match (stdout, file::id_at(path)) {
        (Ok(stdout), Ok(named)) => stdout == named,
        _ => false,
    }
}

/// Returns whether writing to `output` would overwrite `input`, or a file in the folder `input`.
pub fn overwrites(output: &Path, input: &Path) -> bool {
    let Some(output_id) = regular_file_id(output, io::stdout()) else {
        return false;
    };
    regular_file_id(input, io::stdin()) == Some(output_id) || is_within(output, input)
}

fn is_within(path: &Path, folder: &Path) -> bool {
    match (path.canonicalize(), folder.canonicalize()) {
        (Ok(path), Ok(folder)) => path.starts_with(folder),
        _ => false,
    }
}

/// Returns `None` unless the path names a regular file. The path `-` stands for `dash_stream`.
fn regular_file_id(path: &Path, dash_stream: impl Stream) -> Option<FileId> {
    if is_dash(path) {
        return regular_stream_id(dash_stream);
    }
    let is_regular = file::kind_at(path).ok()? == FileKind::Regular;
    file::id_at(path).ok().filter(|_| is_regular)
}

fn regular_stream_id(stream: impl Stream) -> Option<FileId> {
    let opened = file::duplicate(stream).ok()?;
    let is_regular = file::kind_of(&opened).ok()? == FileKind::Regular;
    file::id_of(&opened).ok().filter(|_| is_regular)
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}
