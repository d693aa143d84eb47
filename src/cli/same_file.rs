//! Finds out whether an output path leads to an input or to standard output, under whatever name.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Identifies a file. It is the same for all of the file's names.
#[derive(PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(metadata: &Metadata) -> FileId {
        FileId {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}

/// Returns the metadata of the file behind a stream, such as standard output.
pub fn stream_metadata(stream: impl AsFd) -> io::Result<Metadata> {
    let descriptor = stream.as_fd().try_clone_to_owned()?;
    File::from(descriptor).metadata()
}

/// Returns whether the path is `-`, or another name for standard output such as `/dev/stdout`.
pub fn is_standard_output(path: &Path) -> bool {
    if is_dash(path) {
        return true;
    }
    match (stream_metadata(io::stdout()), path.metadata()) {
        (Ok(stdout), Ok(named)) => FileId::of(&stdout) == FileId::of(&named),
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
fn regular_file_id(path: &Path, dash_stream: impl AsFd) -> Option<FileId> {
    let metadata = if is_dash(path) {
        stream_metadata(dash_stream).ok()?
    } else {
        path.metadata().ok()?
    };
    metadata.is_file().then(|| FileId::of(&metadata))
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}
