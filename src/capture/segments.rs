//! Finds MetaQ's segment files. They have no magic number and may be empty, so their names must do.

use std::io;
use std::path::{Path, PathBuf};

/// A data folder holds a folder for each partition, which holds the segments.
const DEPTH: usize = 2;

/// A broker that archives its old segments adds `.arc` to their names.
fn is_segment(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    (name.ends_with(b".meta") || name.ends_with(b".meta.arc")) && path.is_file()
}

/// The segments that a path stands for, in order. None, if it may be a capture.
pub fn list(path: &Path, warnings: &mut Vec<String>) -> io::Result<Vec<PathBuf>> {
    let mut segments = Vec::new();
    collect(path, DEPTH, &mut segments, warnings)?;
    if segments.is_empty() && path.is_dir() {
        return Err(io::Error::other(
            "it is a folder, and holds no MetaQ segment (.meta). To read captures, name the files",
        ));
    }
    Ok(segments)
}

fn collect(
    path: &Path,
    depth: usize,
    segments: &mut Vec<PathBuf>,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    if is_segment(path) {
        segments.push(path.into());
    } else if path.as_os_str().as_encoded_bytes().ends_with(b".meta.zip") {
        warnings.push(format!("{path:?} was not read: unzip it first"));
    } else if depth > 0 && path.is_dir() {
        let mut entries = path
            .read_dir()?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(|entry| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let (topic, partition) = name.rsplit_once('-').unwrap_or((&name, ""));
            (
                topic.to_owned(),
                partition.parse::<u32>().ok(),
                entry.clone(),
            )
        });
        for entry in entries {
            if let Err(cause) = collect(&entry, depth - 1, segments, warnings) {
                warnings.push(format!("cannot read {entry:?}: {cause}"));
            }
        }
    }
    Ok(())
}
