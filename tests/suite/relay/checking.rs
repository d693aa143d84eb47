//! What the relay's flags refuse or warn of, and the exit status of a run in CI.

use std::io::Write;

use super::{Broker, Relay, log_in, pass, say_goodbye};
use crate::support::amqp_inspect;
use crate::support::amqp091::{method, short};
#[cfg(unix)]
use crate::support::parse;

/// Returns the standard error of a run that has this exit status.
#[track_caller]
fn notices(args: &[&str], status: i32) -> String {
    let mut command = amqp_inspect();
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/relay"));
    let run = command.args(args).assert().code(status);
    String::from_utf8(run.get_output().stderr.clone()).unwrap()
}

/// Like [`notices`], for a relay that no client uses. `scheme` goes before the broker's address.
#[track_caller]
fn idle_relay(scheme: &str, args: &[&str], status: i32) -> String {
    let broker = Broker::new();
    let upstream = format!("{scheme}{}", broker.address());
    notices(
        &[&["--listen", "0", "--upstream", &upstream], args].concat(),
        status,
    )
}

#[test]
fn a_password_in_the_url_is_refused_and_not_repeated() {
    let refusal = idle_relay("amqps://app:hunter2@", &[], 2);
    assert!(
        refusal.contains("never logs in") && !refusal.contains("hunter2"),
        "{refusal}"
    );
}

#[test]
fn a_password_in_the_listening_address_is_not_repeated() {
    let refusal = notices(&["--listen", "amqps://app:hunter2@mq.invalid"], 2);
    assert!(
        refusal.contains("--listen takes a port") && !refusal.contains("hunter2"),
        "{refusal}"
    );
}

#[test]
fn flags_that_cannot_work_are_refused_with_the_reason() {
    for (scheme, flags, reason) in [
        ("", "--upstream-ca ca.pem", "--upstream is in the clear"),
        ("", "--upstream-insecure", "--upstream is in the clear"),
        (
            "tls://",
            "--upstream-ca absent.pem",
            "cannot read \"absent.pem\"",
        ),
        ("tls://", "--upstream-ca key.pem", "holds no certificate"),
        (
            "tls://",
            "--upstream-cert client.pem",
            "holds no private key",
        ),
        (
            "tls://",
            "--upstream-cert client.pem --upstream-key p521.key",
            "P-521 is not supported",
        ),
        (
            "tls://",
            "--upstream-cert version-1.pem --upstream-key key.pem",
            "X.509 version 1",
        ),
        (
            "",
            "--listen-cert broker.pem --listen-key broker.pem",
            "holds no private key",
        ),
        (
            "",
            "--listen-cert broker.pem --listen-key ca.key",
            "is not that of the first certificate",
        ),
        (
            "",
            "--listen-cert broker.pem --listen-key locked.key",
            "without a passphrase",
        ),
        ("", "--allow unacked", "--fail-on"),
        (
            "",
            "--fail-on error --allow unacked,unrotable",
            "the closest is unroutable",
        ),
        (
            "",
            "-- ./no-such-program",
            "cannot run \"./no-such-program\"",
        ),
    ] {
        let refusal = idle_relay(scheme, &flags.split(' ').collect::<Vec<_>>(), 2);
        assert!(refusal.contains(reason), "{flags}: {refusal}");
    }

    let (taken, broker) = (Broker::new(), Broker::new());
    let relay = |upstream: &Broker| {
        notices(
            &[
                "--listen",
                &taken.address(),
                "--upstream",
                &upstream.address(),
            ],
            2,
        )
    };
    assert!(relay(&taken).contains("is the relay itself"));
    assert!(relay(&broker).contains("cannot listen on"));
    let wildcard = taken.address().replace("127.0.0.1", "0.0.0.0");
    let refusal = notices(&["--listen", &taken.address(), "--upstream", &wildcard], 2);
    assert!(refusal.contains("is the relay itself"));
}

#[test]
fn only_a_risk_gets_a_warning() {
    assert!(!idle_relay("", &["--", "true"], 0).contains("warning"));
    assert!(idle_relay("", &["--json", "--", "true"], 0).contains("No traffic has passed"));
    assert!(
        idle_relay("tls://", &["--upstream-insecure", "--", "true"], 0).contains("is not verified")
    );
}

#[cfg(unix)]
#[test]
fn the_status_of_a_command_that_fails_is_ours() {
    assert!(idle_relay("", &["--", "sh", "-c", "exit 7"], 7).contains("the command failed"));
    idle_relay("", &["--fail-on", "error", "--", "sh", "-c", "exit 7"], 7);
    idle_relay("", &["--", "sh", "-c", "kill -KILL $$"], 137);
    assert!(
        idle_relay("", &["--duration", "0.1", "--", "sleep", "100"], 143).contains("terminated")
    );
}

#[cfg(unix)]
#[test]
fn the_command_gets_its_words_as_they_are_and_stays_out_of_json() {
    let broker = Broker::new();
    let script = r#"echo "$0 $AMQP_INSPECT_LISTEN""#;
    let mut command = amqp_inspect();
    command.args([
        "--listen",
        "0",
        "--upstream",
        &broker.address(),
        "--json",
        "--",
        "sh",
        "-c",
        script,
        "$HOME *",
    ]);
    let output = command.assert().success().get_output().clone();
    assert_eq!(
        parse(str::from_utf8(&output.stdout).unwrap())[0]["type"],
        "summary"
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("$HOME * 127.0.0.1:"));
}

#[test]
fn without_a_running_source_two_dashes_still_only_end_the_flags() {
    amqp_inspect()
        .args(["--", "captures/hello.pcap"])
        .assert()
        .success();
}

/// Runs a relay while its command lasts, with a client whose channel the broker closes.
fn run_with_channel_error(args: &[&str]) -> (Option<i32>, String) {
    let listener = Broker::new();
    let mut relay = Relay::start(
        &listener.address(),
        &[args, &["--", "head", "-n1"]].concat(),
    );
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    log_in(&mut client, &mut broker, 60);
    let not_found = short("NOT_FOUND - no queue 'jobs' in vhost '/'");
    pass(
        &mut broker,
        &mut client,
        &method(1, 20, 40, &[&[1, 148], &not_found, &[0, 60, 0, 20]]),
    );
    pass(&mut client, &mut broker, &method(1, 20, 41, &[]));
    say_goodbye(&mut client, &mut broker);
    drop((client, broker));

    writeln!(relay.process.0.stdin.as_ref().unwrap()).unwrap();
    (relay.process.status().code(), relay.notices.collect())
}

#[test]
fn a_failure_names_its_findings_even_if_a_filter_hides_them() {
    let (status, notices) =
        run_with_channel_error(&["--fail-on", "warning", "--json", "-Y", "packet == 0"]);
    assert_eq!(status, Some(1));
    assert!(
        notices.contains("channel-error: ") && notices.contains("no queue 'jobs'"),
        "{notices}"
    );
    assert!(
        !notices.contains("more)"),
        "an early announcement was counted: {notices}"
    );
}

#[test]
fn only_the_allowed_findings_are_exempt() {
    let status = |allowed| run_with_channel_error(&["--fail-on", "warning", "--allow", allowed]).0;
    assert_eq!(status("unacked,channel-error"), Some(0));
    assert_eq!(status("unacked"), Some(1));
}

#[test]
fn no_broker_traffic_does_not_pass() {
    assert!(idle_relay("", &["--fail-on", "error", "--", "true"], 2).contains("no broker traffic"));

    let file = tempfile::NamedTempFile::new().unwrap();
    let header_of_pcap = &std::fs::read("captures/hello.pcap").unwrap()[..24];
    std::fs::write(&file, header_of_pcap).unwrap();
    let path = file.path().to_str().unwrap();
    assert!(notices(&[path, "--json"], 0).contains("--listen"));
    assert!(notices(&[path, "--fail-on", "error"], 2).contains("no broker traffic"));
}
