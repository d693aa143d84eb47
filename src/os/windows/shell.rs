//! The shell on Windows. The program runs command lines with cmd. The commands that it suggests may
//! be typed into cmd or PowerShell, and neither of those expands wildcards.

use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use glob::MatchOptions;

pub const INVOCATION: &str = "cmd /C \"...\"";
pub const NO_SUCH_COMMAND: &[i32] = &[9009];

/// The characters besides letters and digits that both shells take literally.
const SAFE_PUNCTUATION: &str = r"_-+./:\*";
/// The characters that one of the shells interprets even between double quotes.
const SPECIAL_IN_DOUBLE_QUOTES: [char; 8] = ['"', '“', '”', '„', '$', '`', '%', '!'];
/// PowerShell takes each of these for a single quote.
const SINGLE_QUOTES: [char; 5] = ['\'', '‘', '’', '‚', '‛'];

pub fn command(line: &str) -> Command {
    // /D skips the user's start-up script. With /S, cmd removes the outer quotes and no others.
    let mut command = Command::new("cmd");
    command.raw_arg(format!("/D /S /C \"{line}\""));
    command
}

/// Writes the word for both shells if that is possible, and otherwise for PowerShell.
pub fn quoted(word: &str) -> String {
    let is_safe =
        |character: char| character.is_alphanumeric() || SAFE_PUNCTUATION.contains(character);
    if word.chars().all(is_safe) {
        word.into()
    } else if !word.contains(SPECIAL_IN_DOUBLE_QUOTES) && !word.ends_with('\\') {
        format!("\"{word}\"")
    } else {
        let doubled = |word: String, quote: char| word.replace(quote, &format!("{quote}{quote}"));
        format!("'{}'", SINGLE_QUOTES.into_iter().fold(word.into(), doubled))
    }
}

/// Writes a pattern for file names. The wildcard may be within the quotes, because [`expand`] is
/// what reads it.
pub fn pattern(prefix: &str, suffix: &str) -> String {
    quoted(&format!("{prefix}*{suffix}"))
}

/// Expands `*` and `?`, which no file's name can hold. An argument that matches nothing stays.
pub fn expand(argument: PathBuf) -> Vec<PathBuf> {
    let Some(pattern) = argument.to_str().filter(|text| text.contains(['*', '?'])) else {
        return vec![argument];
    };
    let options = MatchOptions {
        case_sensitive: false,
        ..MatchOptions::new()
    };
    // A name can hold brackets, which would be a class of characters in a pattern.
    let matches = glob::glob_with(&pattern.replace('[', "[[]"), options);
    let paths: Vec<_> = matches.into_iter().flatten().flatten().collect();
    if paths.is_empty() {
        vec![argument]
    } else {
        paths
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_word_gets_the_quotes_that_it_needs() {
        assert_eq!(quoted(r"C:\logs\mq.pcap"), r"C:\logs\mq.pcap");
        assert_eq!(quoted("it's a & b"), r#""it's a & b""#);
        assert_eq!(quoted("it's $HOME"), "'it''s $HOME'");
    }

    #[test]
    fn wildcards_are_expanded_and_brackets_are_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for name in ["mq[1]_2.pcap", "mq[1]_1.pcap", "mq1_3.pcap"] {
            File::create(path(name)).unwrap();
        }
        let expected = ["mq[1]_1.pcap", "mq[1]_2.pcap"].map(path);
        assert_eq!(expand(path("MQ[1]_*.pcap")), expected);
        assert_eq!(expand(path("*.absent")), [path("*.absent")]);
    }
}
