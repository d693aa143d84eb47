//! Writes the man page and the shell completions from the definitions of the flags.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::{Args, Document, EXAMPLES, EXIT_STATUS};

const SYNOPSIS: &str = "\
Synopsis:
  amqp-inspect [OPTIONS] FILE...
  amqp-inspect [OPTIONS] -i IFACE";

const SEE_ALSO: &str = "\
See also:
  tshark(1), tcpdump(8), and the manual in /usr/share/doc/amqp-inspect";

pub fn write(document: Document, output: &mut impl Write) -> io::Result<()> {
    match document {
        Document::Man => write_man_page(output),
        Document::Bash => write_completions(Shell::Bash, output),
        Document::Zsh => write_completions(Shell::Zsh, output),
        Document::Fish => write_completions(Shell::Fish, output),
    }
}

fn write_completions(shell: Shell, output: &mut impl Write) -> io::Result<()> {
    // clap_complete panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Args::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    output.write_all(&script)
}

fn write_man_page(output: &mut impl Write) -> io::Result<()> {
    let man = clap_mangen::Man::new(Args::command());
    man.render_title(output)?;
    man.render_name_section(output)?;
    write_man_section(SYNOPSIS, output)?;
    man.render_options_section(output)?;
    write_man_section(EXAMPLES, output)?;
    write_man_section(EXIT_STATUS, output)?;
    write_man_section(SEE_ALSO, output)
}

/// Converts a section of the help to roff. The text is a heading with a colon, followed by indented
/// lines that must not be reflowed.
fn write_man_section(text: &str, output: &mut impl Write) -> io::Result<()> {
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
