//! Describes the input for the report: its name, and the command that would read it again.

use std::path::{Path, PathBuf};

use super::args::Args;
use crate::render::text::kit::Input;

/// The characters besides letters and digits that a shell takes literally.
const SHELL_SAFE_PUNCTUATION: &str = "_-+./:@%,";

pub fn describe_input(args: &Args) -> Input {
    let paths = args.input_paths();
    let name = match &paths[..] {
        [] => match args.source.relay.target() {
            Some(target) => format!("relay to {target}"),
            None => args.source.interface.clone().unwrap_or_default(),
        },
        [only] if only.as_os_str() == "-" => "standard input".into(),
        [only] => only.display().to_string(),
        [first, rest @ ..] => format!("{} and {} more", first.display(), rest.len()),
    };
    let can_be_read_again =
        !paths.is_empty() && paths.iter().all(|path| path.is_file() || path.is_dir());
    let relay_flags = args.source.relay.flags();
    let invocation = match &args.save.write {
        _ if can_be_read_again => Some(command_line(args, &paths)),
        // The saved file has the same connections and packets, unless some were left out.
        Some(saved)
            if saved.is_file() && args.selection.is_everything() && args.source.is_live() =>
        {
            Some(command_line(args, std::slice::from_ref(saved)))
        }
        _ if !relay_flags.is_empty() => Some(format!("amqp-inspect {}", relay_flags.join(" "))),
        _ => None,
    };
    Input {
        name,
        invocation,
        is_relay: !relay_flags.is_empty(),
    }
}

/// Returns a command that reads the same files with the same results.
///
/// It repeats only the flags that decide which connections are found, and so their numbers, or
/// what is found about them.
fn command_line(args: &Args, paths: &[PathBuf]) -> String {
    let mut words: Vec<_> = paths.iter().map(|path| shell_word(path)).collect();
    for port in &args.source.ports {
        words.push(format!("--port {port}"));
    }
    if let Some(timeout) = args.heartbeat {
        words.push(format!("--heartbeat {}", timeout.as_seconds()));
    }
    if let Some(path) = args.key_log.path() {
        words.push(format!("--keylog {}", shell_word(path)));
    }
    format!("amqp-inspect {}", words.join(" "))
}

/// Writes a path as one word for a shell, in a form that cannot be mistaken for a flag.
pub fn shell_word(path: &Path) -> String {
    let mut word = path.display().to_string();
    if word.starts_with('-') {
        word.insert_str(0, "./");
    }
    let is_safe =
        |character: char| character.is_alphanumeric() || SHELL_SAFE_PUNCTUATION.contains(character);
    if word.chars().all(is_safe) {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
