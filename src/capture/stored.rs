//! Finds the files in which a broker keeps messages. They have no magic number and may be empty,
//! so they are known by their names.

use std::io;
use std::path::{Path, PathBuf};

use crate::protocol::{self, Store};

/// How many levels of folders are searched. A broker's data folder holds a folder for each
/// partition, which holds the files.
const FOLDER_DEPTH: usize = 2;

/// A file in which a broker keeps messages.
pub struct StoredPath {
    pub path: PathBuf,
    /// The file's format, and how to read it.
    pub store: Store,
}

/// Returns the stored files that a path stands for, in order. If there are none, it may be a
/// capture.
pub fn list(path: &Path, warnings: &mut Vec<String>) -> io::Result<Vec<StoredPath>> {
    let mut found = Vec::new();
    collect(path, FOLDER_DEPTH, &mut found, warnings)?;
    if found.is_empty() && path.is_dir() {
        let kinds: Vec<_> = protocol::stores()
            .map(|store| format!("{} ({})", store.title, store.suffixes[0]))
            .collect();
        return Err(io::Error::other(format!(
            "it is a folder, and holds no {}. To read captures, name the files",
            kinds.join(" or ")
        )));
    }
    Ok(found)
}

/// Returns the format whose suffix this name has.
fn store_by_name(name: &str) -> Option<Store> {
    protocol::stores().find(|store| store.suffixes.iter().any(|suffix| name.ends_with(suffix)))
}

/// Adds the stored files at `path` to `found`, descending at most `depth` levels of folders.
fn collect(
    path: &Path,
    depth: usize,
    found: &mut Vec<StoredPath>,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    let name = path.to_string_lossy();
    if let Some(store) = store_by_name(&name)
        && path.is_file()
    {
        found.push(StoredPath {
            path: path.into(),
            store,
        });
    } else if name.strip_suffix(".zip").and_then(store_by_name).is_some() {
        warnings.push(format!("{path:?} was not read: unzip it first"));
    } else if depth > 0 && path.is_dir() {
        for entry in sorted_entries(path)? {
            if let Err(cause) = collect(&entry, depth - 1, found, warnings) {
                warnings.push(format!("cannot read {entry:?}: {cause}"));
            }
        }
    }
    Ok(())
}

/// Lists a folder by topic and then by partition number, so that `orders-2` comes before
/// `orders-10`.
fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(|entry| {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let (topic, partition) = name.rsplit_once('-').unwrap_or((&name, ""));
        (
            topic.to_owned(),
            partition.parse::<u32>().ok(),
            entry.clone(),
        )
    });
    Ok(entries)
}
