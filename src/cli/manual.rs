//! The man page and shell completions, made from the flags' definitions.

use std::io::{self, Write};

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::args::Args;

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn write(document: Document, output: &mut impl Write) -> io::Result<()> {
    let shell = match document {
        Document::Man => return clap_mangen::Man::new(Args::command()).render(output),
        Document::Bash => Shell::Bash,
        Document::Zsh => Shell::Zsh,
        Document::Fish => Shell::Fish,
    };
    // clap_complete panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), env!("CARGO_PKG_NAME"), &mut script);
    output.write_all(&script)
}
