//! Words at the end of the command line that are a capture filter, as in `tcpdump port 5672`.

use std::mem;
use std::path::Path;

use clap::error::{Error, ErrorKind};

use super::args::Args;
use crate::console::Printable;

/// The words with which capture filters usually start.
const FIRST_WORDS: [&str; 13] = [
    "port",
    "portrange",
    "host",
    "net",
    "src",
    "dst",
    "tcp",
    "udp",
    "ip",
    "ip6",
    "ether",
    "vlan",
    "not",
];

/// With `-i`, turns the words that clap has taken for files into the capture filter. Without `-i`,
/// returns an error if they look like a capture filter.
pub fn apply(args: &mut Args) -> Result<(), Error> {
    if args.source.interface.is_none() {
        return match args.files.iter().position(|word| starts_filter(word)) {
            Some(start) => Err(refusal(&format!(
                "'{}' is no file, and a capture filter needs -i\n\n  \
                 tip: in a file or a pipe, brokers are recognised on any port. To narrow it, use --conn or -Y",
                Printable(joined(&args.files[start..]))
            ))),
            None => Ok(()),
        };
    }

    let words = mem::take(&mut args.files);
    if words.is_empty() {
        Ok(())
    } else if words.iter().all(|word| word.is_file()) {
        Err(refusal(
            "-i captures live, so it cannot be used with a file to read\n\n  tip: -w FILE saves the packets",
        ))
    } else if args.source.capture_filter.is_some() {
        Err(refusal(&format!(
            "there is a capture filter after -f, and also '{}'\n\n  tip: put the whole filter in quotes",
            Printable(joined(&words))
        )))
    } else {
        args.source.capture_filter = Some(joined(&words));
        Ok(())
    }
}

fn starts_filter(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let first = text.split([' ', '(', '[']).find(|word| !word.is_empty());
    first.is_some_and(|word| FIRST_WORDS.contains(&word)) && !argument.exists()
}

fn joined(words: &[impl AsRef<Path>]) -> String {
    let words = words.iter().map(|word| word.as_ref().to_string_lossy());
    words.collect::<Vec<_>>().join(" ")
}

fn refusal(problem: &str) -> Error {
    Error::raw(ErrorKind::ArgumentConflict, format!("{problem}\n"))
}
