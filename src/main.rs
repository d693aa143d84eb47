//! The `amqp-inspect` program.
//!
//! Only this binary uses libpcap, so a program that uses the library links without it.

mod libpcap;

use std::process::ExitCode;

use amqp_inspect::cli;

use crate::libpcap::Libpcap;

fn main() -> ExitCode {
    cli::main(&Libpcap)
}
