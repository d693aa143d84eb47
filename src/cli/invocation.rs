//! Names the input, and spells the command that would read it again.

use std::path::Path;

use super::args::Args;
use crate::render::text::kit::Input;

pub fn input(args: &Args) -> Input {
    let paths: Vec<_> = args.files.iter().chain(&args.read).collect();
    let name = match &paths[..] {
        [] => args.source.interface.clone().unwrap_or_default(),
        [only] if only.as_os_str() == "-" => "standard input".into(),
        [only] => only.display().to_string(),
        [first, rest @ ..] => format!("{} and {} more", first.display(), rest.len()),
    };
    // These decide which connections are found, and so their numbers, or what is said of them.
    let mut words: Vec<_> = paths.iter().map(|path| argument(path)).collect();
    words.extend(
        args.source
            .ports
            .iter()
            .map(|port| format!("--port {port}")),
    );
    words.extend(
        args.heartbeat
            .map(|timeout| format!("--heartbeat {}", timeout.as_seconds())),
    );
    words.extend(
        args.key_log
            .path()
            .map(|path| format!("--keylog {}", argument(path))),
    );
    let can_be_read_again =
        !paths.is_empty() && paths.iter().all(|path| path.is_file() || path.is_dir());
    Input {
        name,
        invocation: can_be_read_again.then(|| format!("amqp-inspect {}", words.join(" "))),
    }
}

/// A path as one word for a shell, which cannot be taken for a flag.
fn argument(path: &Path) -> String {
    let path = path.display().to_string();
    let path = if path.starts_with('-') {
        format!("./{path}")
    } else {
        path
    };
    let is_plain = |character: char| character.is_alphanumeric() || "_-+./:@%,".contains(character);
    if path.chars().all(is_plain) {
        path
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}
