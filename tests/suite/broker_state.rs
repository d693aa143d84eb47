//! The flag `--broker-state`: the inputs with which it works, and its errors.

use std::fs;

use crate::support::{amqp_inspect, json, of_type};

const CAPTURE: &str = "captures/hello.pcap";
const API: &str = "tests/data/broker-state/3.10.api.json";
const CTL: &str = "tests/data/broker-state/4.2.ctl.json";

/// Returns the error of a run that must fail before it prints anything.
fn error_of(args: &[&str]) -> String {
    let run = amqp_inspect().args(args).assert().code(2).stdout("");
    String::from_utf8(run.get_output().stderr.clone()).unwrap()
}

fn error_for_state(content: impl AsRef<[u8]>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.json");
    fs::write(&path, content).unwrap();
    let error = error_of(&[
        CAPTURE,
        "--broker-state",
        API,
        "--broker-state",
        path.to_str().unwrap(),
    ]);
    assert!(error.contains("saved.json: "), "{error}");
    error
}

#[test]
fn the_state_of_another_broker_changes_no_message() {
    let plain = json(&[CAPTURE]);
    let with_state = json(&[CAPTURE, "--broker-state", API, "--broker-state", CTL]);
    assert!(!of_type(&plain, "message").is_empty());
    assert_eq!(of_type(&with_state, "message"), of_type(&plain, "message"));
}

#[cfg(unix)]
#[test]
fn the_capture_or_the_state_may_come_from_a_pipe() {
    for (piped, args) in [
        (CAPTURE, ["-", "--broker-state", API]),
        (API, [CAPTURE, "--broker-state", "/dev/stdin"]),
    ] {
        amqp_inspect()
            .args(args)
            .pipe_stdin(piped)
            .unwrap()
            .assert()
            .success();
    }
}

#[cfg(unix)]
#[test]
fn a_state_from_a_pipe_lasts_for_both_passes_of_saving() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.pcapng");
    let saved = saved.to_str().unwrap();
    amqp_inspect()
        .args([
            CAPTURE,
            "--broker-state",
            "/dev/stdin",
            "--channel",
            "1",
            "-w",
            saved,
        ])
        .pipe_stdin(API)
        .unwrap()
        .assert()
        .success();
    assert_eq!(
        of_type(&json(&[saved]), "message").len(),
        of_type(&json(&[CAPTURE]), "message").len()
    );
}

#[test]
fn saving_never_overwrites_a_state() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state.json");
    fs::copy(API, &state).unwrap();
    let path = state.to_str().unwrap();
    let error = error_of(&[CAPTURE, "--broker-state", path, "-w", path, "--force"]);
    assert!(error.contains("would overwrite an input"), "{error}");
    assert_eq!(fs::read(state).unwrap(), fs::read(API).unwrap());
}

#[test]
fn another_form_is_named_and_gets_the_right_commands() {
    for (content, cause) in [
        ("", "it is empty"),
        ("\u{feff}\r\n", "it is empty"),
        (
            "Listing connections ...\nuser\tpeer_host\n",
            "rabbitmqctl's tables",
        ),
        (
            "Timeout: 60.0 seconds ...\nListing queues for vhost / ...\n",
            "rabbitmqctl's tables",
        ),
        ("[]\n<rabbit@mq.1.2.0>\tguest\n", "rabbitmqctl's tables"),
        (
            "Reporting server status of node rabbit@mq ...\n",
            "`rabbitmqctl report`",
        ),
        ("<!doctype html>\n<html></html>", "an HTML page"),
        (
            r#"{"rabbit_version":"4.2.5","queues":[],"exchanges":[],"bindings":[]}"#,
            "export of definitions",
        ),
        (
            r#"[]{"error":"Object Not Found","reason":"Not Found"}"#,
            "the error \"Not Found\"",
        ),
        (
            r#"[{"user":"u","peer_host":[10,0,0,1],"peer_port":1,"state":"running"}]"#,
            "connections lack the columns",
        ),
        (
            r#"[{"pid":"p","user":"u","consumer_count":1,"messages_unacknowledged":0}]"#,
            "channels lack the columns",
        ),
        (
            r#"[{"source_name":"a","destination_name":"b"}]"#,
            "bindings lack the columns",
        ),
        (
            r#"[{"name":"/","tracing":false,"messages":3}]"#,
            "does not list connections",
        ),
        ("[1, 2]", "does not list connections"),
        ("[]\n[\n{name: 1}]", "line 3 is not JSON"),
        (
            "[]\nError: unable to perform an operation",
            "line 2 is not JSON",
        ),
    ] {
        let error = error_for_state(content);
        assert!(error.contains(cause), "{content}: {error}");
        assert!(
            error.contains("curl -u USER") && error.contains("list_consumers"),
            "{error}"
        );
    }
    assert!(error_for_state(fs::read(CAPTURE).unwrap()).contains("line 1 is not JSON"));
}

#[test]
fn the_commands_in_the_error_are_those_in_the_docs() {
    let docs = fs::read_to_string("docs/broker-state.md").unwrap();
    let error = error_for_state("");
    let commands: Vec<_> = error
        .lines()
        .filter(|line| line.starts_with("  "))
        .collect();
    assert!(!commands.is_empty());
    for command in commands {
        assert!(docs.contains(command.trim()), "{command}");
    }
}

#[test]
fn a_refusal_of_the_api_is_quoted_without_its_control_characters() {
    for spelling in ["not_authorised", "not_authorized"] {
        let error = error_for_state(format!(
            r#"{{"error":"{spelling}","reason":"Login\u001b failed"}}"#
        ));
        assert!(error.contains(r#""Login\x1b failed""#), "{error}");
        assert!(error.contains("monitoring"), "{error}");
    }
}

#[test]
fn a_truncated_or_missing_file_is_an_error() {
    assert!(error_for_state(&fs::read(API).unwrap()[..500]).contains("cut short"));
    let error = error_of(&[CAPTURE, "--broker-state", "absent.json"]);
    let cause = fs::read("absent.json").unwrap_err();
    assert!(error.contains(&format!("absent.json: {cause}")), "{error}");
}

#[test]
fn a_state_that_is_given_as_a_capture_gets_the_flag_s_name() {
    for state in [API, CTL] {
        let error = error_of(&[state]);
        assert!(error.contains("put --broker-state before it"), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn an_endless_file_is_read_only_to_the_limit() {
    let error = error_of(&[CAPTURE, "--broker-state", "/dev/zero"]);
    assert!(error.contains("limit of 512 MiB"), "{error}");
}
