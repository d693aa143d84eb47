//! The flags that users of tshark and tcpdump type by habit.
//!
//! A few of them work as hidden flags. For the others, the usage error names our equivalent.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgAction, Error};

use super::output_args::OutputArgs;
use crate::model::View;

#[derive(clap::Args)]
pub struct TsharkFlags {
    /// We never resolve names, and always flush a running capture's lines.
    #[arg(short = 'n', short_aliases = ['l', 'U'], action = ArgAction::Count, hide = true)]
    _no_effect: u8,

    #[arg(short = 'T', value_name = "FORMAT", value_parser = parse_format, hide = true, conflicts_with = "tui")]
    format: Option<Format>,

    #[arg(short = 'V', hide = true, conflicts_with = "tui")]
    details: bool,
}

/// The values of `-T` that have an equivalent here.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    /// `-e` asks for columns by itself.
    Fields,
}

fn parse_format(name: &str) -> Result<Format, &'static str> {
    match name {
        "text" => Ok(Format::Text),
        "json" | "ek" => Ok(Format::Json),
        "fields" => Ok(Format::Fields),
        _ => Err("expected fields, json or text"),
    }
}

impl TsharkFlags {
    /// Turns `-T json` into `--json`, and `-V` into `--show messages`.
    pub fn apply(&self, output: &mut OutputArgs) -> Result<(), Error> {
        if self.format.is_some_and(|format| format != Format::Fields) && output.columns.are_wanted()
        {
            let problem = "-e goes with -T fields or --csv; pick fields out of JSON with jq\n";
            return Err(Error::raw(ErrorKind::ArgumentConflict, problem));
        }
        output.json |= self.format == Some(Format::Json);
        if self.details && !output.json {
            output.show.push(View::Messages);
        }
        Ok(())
    }
}

/// Replaces clap's tip in a usage error, if the error comes from a habit that we know.
pub fn add_tip(mut error: Error) -> Error {
    let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg) else {
        return error;
    };
    let tip = match error.kind() {
        // tcpdump takes its filter as plain arguments, which are files to us unless there is -i.
        ErrorKind::ArgumentConflict if is_file_with_relay(&error) => Some(
            "the relay takes no file and no capture filter; -Y narrows what it shows, and a command goes after --",
        ),
        ErrorKind::UnknownArgument => tip_for_unknown_flag(flag),
        _ => None,
    };
    if let Some(tip) = tip {
        let tips = ContextValue::StyledStrs(vec![tip.into()]);
        error.insert(ContextKind::Suggested, tips);
    }
    error
}

/// Returns whether the error is about a file name that was given together with `--listen`.
fn is_file_with_relay(error: &Error) -> bool {
    let names = |start: &str| {
        let mut arguments = error.context();
        arguments.any(|(_, argument)| argument.to_string().starts_with(start))
    };
    names("--listen ") && names("[FILE]")
}

fn tip_for_unknown_flag(flag: &str) -> Option<&'static str> {
    let tip = match flag {
        "-x" | "-X" => "--show frames --full prints each frame's bytes",
        "-A" | "-v" | "-O" => {
            "--show messages prints each message with its body, and --full cuts nothing"
        }
        "-q" => "--show summary prints only the verdict",
        "-z" => {
            "--show findings, connections or stats prints what -z expert, conv or io,stat would"
        }
        "-j" | "-J" => "-e prints a field, and jq picks fields out of --json",
        "-R" | "-2" => "-Y is the display filter, and needs no second pass",
        "-d" => "protocols are recognised by content on any port, and --port names the broker's",
        "-a" => "--duration and -c stop a capture",
        "-C" | "-G" | "-W" => "-b filesize:KB, -b duration:SECONDS and -b files:N rotate -w",
        "-t" => "--time chooses relative, utc or local times",
        "-s" | "-B" => "live captures always keep whole packets, in a buffer of 64 MiB",
        "-o" => "--keylog FILE gives TLS secrets",
        _ => return None,
    };
    Some(tip)
}
