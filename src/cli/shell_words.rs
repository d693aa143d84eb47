//! Writes paths as words for a shell, for the commands that the report suggests.

use std::fs;
use std::path::{Path, PathBuf};

use crate::export::RingFiles;
use crate::os::shell::{self, quoted};

/// Names the files of a rotation with a pattern, unless that would match other files too.
pub fn ring_words(ring: &RingFiles) -> String {
    let mut paths = ring.paths();
    paths.retain(|path| path.is_file());
    let (prefix, suffix) = ring.affixes();
    let (prefix, suffix) = (PathBuf::from(prefix), suffix.to_string_lossy());

    let start = prefix.file_name().unwrap_or_default().to_string_lossy();
    let entries = fs::read_dir(prefix.with_file_name(".")).into_iter();
    let matches = entries.flatten().flatten().filter(|entry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        name.starts_with(&*start) && name.ends_with(&*suffix)
    });
    if paths.len() > 1 && matches.count() == paths.len() {
        shell::pattern(&unlike_a_flag(&prefix), &suffix)
    } else {
        shell_words(&paths)
    }
}

pub fn shell_words(paths: &[PathBuf]) -> String {
    let words: Vec<_> = paths.iter().map(|path| shell_word(path)).collect();
    words.join(" ")
}

/// Writes a path as one word for a shell, in a form that cannot be mistaken for a flag.
pub fn shell_word(path: &Path) -> String {
    quoted(&unlike_a_flag(path))
}

fn unlike_a_flag(path: &Path) -> String {
    let mut word = path.display().to_string();
    if word.starts_with('-') {
        word.insert_str(0, "./");
    }
    word
}
