//! Finds out whether an output path leads to an input or to standard output, under whatever name.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// Standard output is `-`, or a name for it such as `/dev/stdout`.
pub fn is_standard_output(path: &Path) -> bool {
    let own = io::stdout()
        .as_fd()
        .try_clone_to_owned()
        .and_then(|it| File::from(it).metadata());
    let is_same =
        |(own, named): (Metadata, Metadata)| (own.dev(), own.ino()) == (named.dev(), named.ino());
    is_dash(path) || own.ok().zip(path.metadata().ok()).is_some_and(is_same)
}

/// A folder is an input with all that it holds.
pub fn overwrites(output: &Path, input: &Path) -> bool {
    let is_within = || {
        Some(
            output
                .canonicalize()
                .ok()?
                .starts_with(input.canonicalize().ok()?),
        )
    };
    let output_identity = identity(output, io::stdout());
    output_identity.is_some()
        && (output_identity == identity(input, io::stdin()) || is_within() == Some(true))
}

/// The same for all names of one regular file. `-` stands for `standard`.
fn identity(path: &Path, standard: impl AsFd) -> Option<(u64, u64)> {
    let metadata = match is_dash(path) {
        true => standard
            .as_fd()
            .try_clone_to_owned()
            .and_then(|it| File::from(it).metadata()),
        false => path.metadata(),
    };
    metadata
        .ok()
        .filter(Metadata::is_file)
        .map(|metadata| (metadata.dev(), metadata.ino()))
}
