//! Helpers for the tests that run the real binary.

// Each test file uses a different part.
#![allow(dead_code)]

pub mod amqp091;
pub mod amqp10;
pub mod mqtt;
pub mod openwire;
pub mod planted;
pub mod rabbitmq_stream;
pub mod running;
pub mod stomp;
pub mod websocket;
pub mod wire;

use assert_cmd::Command;
use serde_json::Value;

pub const NULL_DEVICE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// The binary, run from the project's root with an environment that does not affect its output.
pub fn amqp_inspect() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-inspect"));
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env_remove("COLUMNS")
        .env_remove("CLICOLOR_FORCE");
    command.timeout(std::time::Duration::from_secs(120));
    command
}

/// The standard output of a successful run.
pub fn text(args: &[&str]) -> String {
    String::from_utf8(
        amqp_inspect()
            .args(args)
            .assert()
            .success()
            .get_output()
            .stdout
            .clone(),
    )
    .unwrap()
}

/// The records of a successful run with `--json`.
pub fn json(args: &[&str]) -> Vec<Value> {
    parse(&text(&[args, &["--json"]].concat()))
}

pub fn parse(lines: &str) -> Vec<Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn of_type<'a>(records: &'a [Value], record_type: &str) -> Vec<&'a Value> {
    records
        .iter()
        .filter(|record| record["type"] == record_type)
        .collect()
}

/// Property tests run the same cases every time. `PROPTEST_CASES` asks for more.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5672);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    }
}
