//! The man page and shell completions, made from the flags' definitions.

use std::io::{self, Write};

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::args::{Args, EXAMPLES, EXIT_STATUS};

const SYNOPSIS: &str = "\
Synopsis:
  amqp-inspect [OPTIONS] FILE...
  amqp-inspect [OPTIONS] -i IFACE";

const SEE_ALSO: &str = "\
See also:
  tshark(1), tcpdump(8), and the manual in /usr/share/doc/amqp-inspect";

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn write(document: Document, output: &mut impl Write) -> io::Result<()> {
    let shell = match document {
        Document::Man => return man_page(output),
        Document::Bash => Shell::Bash,
        Document::Zsh => Shell::Zsh,
        Document::Fish => Shell::Fish,
    };
    // clap_complete panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Args::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    output.write_all(&script)
}

fn man_page(output: &mut impl Write) -> io::Result<()> {
    let man = clap_mangen::Man::new(Args::command());
    man.render_title(output)?;
    man.render_name_section(output)?;
    section(SYNOPSIS, output)?;
    man.render_options_section(output)?;
    [EXAMPLES, EXIT_STATUS, SEE_ALSO]
        .into_iter()
        .try_for_each(|text| section(text, output))
}

/// A heading with a colon, and indented lines that must not be reflowed.
fn section(text: &str, output: &mut impl Write) -> io::Result<()> {
    let (heading, lines) = text.split_once(":\n  ").unwrap_or_default();
    let lines = lines
        .replace("\n  ", "\n")
        .replace('-', "\\-")
        .replace('\'', "\\(aq");
    writeln!(
        output,
        ".SH \"{}\"\n.nf\n{lines}\n.fi",
        heading.to_uppercase()
    )
}
