//! The shell: how it runs a line, and how a word is written for it.

use std::path::PathBuf;
use std::process::Command;

/// How a user runs a line with the shell, for advice.
pub const INVOCATION: &str = "sh -c '...'";
/// The statuses with which the shell says that it cannot run a command, or cannot find it.
pub const NO_SUCH_COMMAND: &[i32] = &[126, 127];

/// The characters besides letters and digits that a shell takes literally.
const SAFE_PUNCTUATION: &str = "_-+./:@%,";

/// Prepares a shell that runs this line.
pub fn command(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

/// Puts a word in quotes, unless a shell takes it literally without them.
pub fn quoted(word: &str) -> String {
    let is_safe =
        |character: char| character.is_alphanumeric() || SAFE_PUNCTUATION.contains(character);
    if word.chars().all(is_safe) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Writes one word that stands for all files whose paths start and end like this.
pub fn pattern(prefix: &str, suffix: &str) -> String {
    format!("{}*{}", quoted(prefix), quoted(suffix))
}

/// Returns the files that an argument stands for. The shell has expanded its wildcards already.
pub fn expand(argument: PathBuf) -> Vec<PathBuf> {
    vec![argument]
}
