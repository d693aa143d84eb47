//! A real client through the relay, to a real RabbitMQ that accepts only TLS with a client certificate.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::support::of_type;
use crate::support::running::BINARY;
use crate::{Broker, SCRIPTS};

const CERTIFICATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/relay");
const TRUSTING: &str = "--upstream amqps://localhost --upstream-ca ca.pem";
const WITH_CERTIFICATE: &str = "--upstream-cert client.pem --upstream-key key.pem";

/// One test at a time has it, since each relay takes the port 5672 that it leaves free.
fn tls_broker() -> MutexGuard<'static, Broker> {
    static BROKER: LazyLock<Mutex<Broker>> = LazyLock::new(|| {
        Mutex::new(Broker::new(&format!(
            "listeners.tcp = none
             listeners.ssl.default = 5671
             ssl_options.cacertfile = {CERTIFICATES}/ca.pem
             ssl_options.certfile = {CERTIFICATES}/broker.pem
             ssl_options.keyfile = {CERTIFICATES}/key.pem
             ssl_options.verify = verify_peer
             ssl_options.fail_if_no_peer_cert = true"
        )))
    });
    BROKER.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Run {
    status: Option<i32>,
    records: Vec<Value>,
    notices: String,
}

/// Runs the program with these flags, and with a client that exchanges 20 messages as its command.
fn around_client(broker: &Broker, prefix: &[&str], flags: &str) -> Run {
    let client = format!("{SCRIPTS}/client.py");
    let mut command = [prefix, &["env", "-C", CERTIFICATES, BINARY, "--json"]].concat();
    command.extend(flags.split(' '));
    command.extend(["--", "/usr/bin/python3", &client, "exchange", "20"]);
    let mut process = broker.start(&command);
    let notices = process.errors();
    Run {
        records: process.output().records().collect(),
        notices: notices.collect::<Vec<_>>().join("\n"),
        status: process.status().code(),
    }
}

/// The relay runs with none of root's capabilities.
fn relay(flags: &str) -> Run {
    around_client(
        &tls_broker(),
        &["setpriv", "--bounding-set=-all", "--inh-caps=-all"],
        flags,
    )
}

fn assert_whole_exchange(run: &Run) {
    assert_eq!(run.status, Some(0), "{}", run.notices);
    let summary = of_type(&run.records, "summary")[0];
    for count in ["published", "confirmed", "delivered", "acked"] {
        assert_eq!(summary[count], 20, "{count}");
    }
    let ends: Vec<_> = of_type(&run.records, "connection")
        .iter()
        .map(|connection| &connection["end"])
        .collect();
    assert_eq!(ends, ["closed"; 2]);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn a_client_in_the_clear_reaches_a_broker_that_takes_only_tls() {
    let run = relay(&format!(
        "--listen 5672 {TRUSTING} {WITH_CERTIFICATE} --fail-on warning"
    ));
    assert_whole_exchange(&run);
    assert_eq!(
        of_type(&run.records, "message")[0]["properties"]["headers"]["city"],
        "杭州"
    );
    assert!(!run.notices.contains("warning"), "{}", run.notices);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn listening_beyond_loopback_gets_its_warnings() {
    let run = relay(&format!(
        "--listen 0.0.0.0:5672 {TRUSTING} {WITH_CERTIFICATE}"
    ));
    assert_whole_exchange(&run);
    for warning in ["beyond loopback and in the clear", "is lent the identity"] {
        assert!(run.notices.contains(warning), "{}", run.notices);
    }
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn each_failure_upstream_is_the_one_finding() {
    // The namespace has no route, so no query for the name can leave it.
    for (upstream, code, words) in [
        (TRUSTING, "tls-handshake-failed", "certificate_required"),
        (
            "--upstream amqps://localhost",
            "tls-handshake-failed",
            "is not trusted",
        ),
        ("--upstream localhost:5671", "protocol-mismatch", "TLS"),
        ("--upstream localhost:5670", "connection-refused", ":5670"),
        (
            "--upstream mq.invalid:5671",
            "upstream-unreachable",
            "could not resolve",
        ),
    ] {
        let run = relay(&format!("--listen 5672 {upstream}"));
        assert_eq!(run.status, Some(1), "{}", run.notices);
        let mut findings = of_type(&run.records, "finding");
        findings.retain(|finding| finding["ongoing"] != true);
        assert!(
            matches!(findings[..], [only] if only["code"] == code && only["summary"].to_string().contains(words)),
            "{upstream}: {findings:#?}"
        );
    }
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn a_live_capture_runs_a_command_too() {
    assert_whole_exchange(&around_client(
        &crate::broker(),
        &[],
        "-i lo --fail-on warning",
    ));
}
