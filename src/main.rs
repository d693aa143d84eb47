//! The `amqp-inspect` program.
//!
//! Only this binary uses libpcap, so a program that uses the library links without it.

#[cfg(unix)]
mod libpcap;

use std::process::ExitCode;

use amqp_inspect::cli;

fn main() -> ExitCode {
    #[cfg(unix)]
    let sniffer = libpcap::Libpcap;
    // A program that is linked with Npcap would not start without it.
    #[cfg(windows)]
    let sniffer = cli::live::NoSniffer;
    cli::main(&sniffer)
}
