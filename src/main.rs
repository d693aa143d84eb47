//! The binary alone knows libpcap, so a program that uses the library links without it.

mod libpcap;

fn main() -> std::process::ExitCode {
    amqp_inspect::cli::main(&libpcap::Libpcap)
}
