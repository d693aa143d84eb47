fn main() -> std::process::ExitCode {
    amqp_inspect::cli::main()
}
