//! The flags that users of tshark and tcpdump type by habit. They work, or name our equivalent.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgAction, Error};

use super::output::OutputArgs;
use crate::console::{self, Printable};
use crate::model::View;

#[derive(clap::Args)]
pub struct TsharkFlags {
    /// We never resolve names, and always flush a running capture's lines.
    #[arg(short = 'n', short_aliases = ['l', 'U'], action = ArgAction::Count, hide = true)]
    _already_so: u8,

    #[arg(short = 'T', value_name = "FORMAT", value_parser = format, hide = true, conflicts_with = "tui")]
    format: Option<Format>,

    #[arg(short = 'V', hide = true, conflicts_with = "tui")]
    details: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
}

fn format(name: &str) -> Result<Format, &'static str> {
    match name {
        "text" => Ok(Format::Text),
        "json" | "ek" => Ok(Format::Json),
        _ => Err("use --json, and pick fields with jq"),
    }
}

impl TsharkFlags {
    pub fn apply(&self, output: &mut OutputArgs) {
        output.json |= self.format == Some(Format::Json);
        if self.details && !output.json {
            output.show.push(View::Messages);
        }
    }
}

/// A file's name can be mistaken for a flag or a value, which clap would print as it is.
pub fn escape_arguments(mut error: Error) -> Error {
    let escaped = Vec::from_iter(error.context().filter_map(|(kind, value)| match value {
        ContextValue::String(text) if text.contains(console::is_unprintable) => {
            Some((kind, Printable(text).to_string()))
        }
        _ => None,
    }));
    for (kind, text) in escaped {
        error.insert(kind, ContextValue::String(text));
        // The tip repeats the argument.
        error.remove(ContextKind::Suggested);
    }
    error
}

/// Replaces clap's tip where we know what was meant.
pub fn explain(mut error: Error) -> Error {
    let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg) else {
        return error;
    };
    let tip = match (error.kind(), flag.as_str()) {
        (ErrorKind::ArgumentConflict, "--interface <IFACE>") => {
            "a capture filter goes after -f, as in -f 'port 5672'"
        }
        (ErrorKind::UnknownArgument, flag) => match flag {
            "-x" | "-X" => "--show frames --full prints each frame's bytes",
            "-A" | "-v" | "-O" => {
                "--show messages prints each message with its body, and --full cuts nothing"
            }
            "-q" => "--show summary prints only the verdict",
            "-z" => {
                "--show findings, connections or stats prints what -z expert, conv or io,stat would"
            }
            "-e" | "-E" | "-j" | "-J" => "use --json, and pick fields with jq",
            "-R" | "-2" => "-Y is the display filter, and needs no second pass",
            "-d" => {
                "protocols are recognised by content on any port, and --port names the broker's"
            }
            "-a" | "-G" => "--duration and -c stop a capture",
            "-t" => "--time chooses relative, utc or local times",
            "-s" | "-B" => "live captures always keep whole packets, in a buffer of 64 MiB",
            "-o" => "--keylog FILE gives TLS secrets",
            _ => return error,
        },
        _ => return error,
    };
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![tip.into()]),
    );
    error
}
