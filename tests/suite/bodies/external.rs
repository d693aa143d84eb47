//! `--decode-with`.

#[cfg(target_os = "linux")]
use std::process::Command;
#[cfg(target_os = "linux")]
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::*;
#[cfg(target_os = "linux")]
use crate::support::running::{BINARY, Running};

const AVRO: &str = "avro/binary";

fn through(command: &str, bytes: &[u8]) -> Value {
    decoded(&[(AVRO, "", bytes)], &["--decode-with", command]).remove(0)
}

/// Returns how often the decoder is run for these bodies.
fn runs(bodies: &[Labelled<'_>], flags: &[&str]) -> usize {
    let log = tempfile::NamedTempFile::new().unwrap();
    let command = format!("echo run | tee -a {}", log.path().display());
    shown(bodies, &[flags, &["--decode-with", &command]].concat());
    fs::read_to_string(log.path()).unwrap().lines().count()
}

#[cfg(target_os = "linux")]
fn eventually(is_done: impl Fn() -> bool) -> bool {
    (0..400).any(|_| {
        sleep(Duration::from_millis(50));
        is_done()
    })
}

#[test]
fn the_output_is_json_or_text() {
    assert_eq!(through("tr A-Z a-z", b"\x01HI")["value"], "\x01hi");
    let unwrapped = through("tail -c +2", &gzip(&[b"\0", ORDER].concat()));
    assert_eq!(
        (&unwrapped["format"], &unwrapped["value"]),
        (&json!("external"), &order())
    );
    assert!(!shown(&[(AVRO, "", b"\x1b[2J")], &["--decode-with", "cat"]).contains('\x1b'));
}

#[test]
fn a_body_is_only_ever_input() {
    let text = "'; echo $(id) {} \"$0\"";
    assert_eq!(
        through("cat; echo $# {}", text.as_bytes())["value"],
        format!("{text}0 {{}}")
    );
}

#[test]
fn it_runs_once_for_a_body_and_only_when_needed() {
    let twice: [Labelled<'_>; 3] = [
        (AVRO, "", b"\xff1"),
        (AVRO, "", b"\xff2"),
        (AVRO, "", b"\xff1"),
    ];
    assert_eq!(runs(&twice, &["-Y", "body.format && body.value == run"]), 2);
    assert_eq!(runs(&twice, &["--no-body", "-Y", "body.value"]), 0);
    assert_eq!(runs(&twice, &["-Y", "body.size > 2"]), 0);
    assert_eq!(runs(&[("", "", ORDER), ("text/plain", "", b"hi")], &[]), 0);
    assert_eq!(
        runs(
            &[("application/json", "", b"\xff"), ("", "gzip", b"\xfe")],
            &[]
        ),
        2
    );
}

#[test]
fn full_pipes_do_not_block() {
    let large = gzip(&vec![b'x'; 1 << 20]);
    let echoed = through("tee /dev/stderr", &large);
    assert_eq!(echoed["value"].as_str().unwrap().len(), 1 << 20);
    assert_eq!(through("echo 1", &large)["value"], 1);
}

#[test]
fn a_failure_is_a_decode_error() {
    let error = |command| {
        through(command, b"\xff")["decode_error"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        error(r"printf 'Traceback\nbad key\n  at x\n' >&2; exit 3"),
        "the decoder failed (exit status: 3): bad key"
    );
    assert_eq!(error("true"), "the decoder printed nothing");
    assert!(error("./no-such-decoder").starts_with("the decoder could not be run: "));
    assert!(error("cat /dev/zero").contains("more than the limit of 144 MiB"));
}

#[test]
fn a_decoder_that_hangs_is_given_up() {
    let numbers: Vec<_> = (0..1000u32).map(u32::to_be_bytes).collect();
    let bodies: Vec<Labelled<'_>> = numbers.iter().map(|it| (AVRO, "", &it[..])).collect();
    let start = Instant::now();
    let results = decoded(&bodies[1..], &["--decode-with", "sleep 100"]);
    assert!(start.elapsed() < Duration::from_secs(60));
    assert_eq!(
        results[2]["decode_error"],
        "the decoder did not finish within 5 s"
    );
    for result in &results[3..] {
        assert!(
            result["decode_error"]
                .as_str()
                .unwrap()
                .contains("given up")
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_that_a_decoder_starts_is_left_behind() {
    let has_ended = |id: &str| {
        let status = fs::read_to_string(format!("/proc/{}/status", id.trim()));
        status.ok().is_none_or(|status| status.contains("zombie"))
    };
    let id = through("sleep 100 & echo $!", b"\xff")["value"]
        .as_u64()
        .unwrap();
    assert!(eventually(|| has_ended(&id.to_string())));

    let (capture, log) = (
        capture_of(&[(AVRO, "", b"\xff")]),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let command = format!("sleep 100 & echo $! > {}; wait", log.path().display());
    let mut program = Command::new(BINARY);
    let mut running =
        Running::start(
            program
                .arg(capture.path())
                .args(["--json", "--decode-with", &command]),
        );
    let id = || fs::read_to_string(log.path()).unwrap();
    assert!(eventually(|| !id().is_empty()));
    running.0.kill().unwrap();
    assert!(eventually(|| has_ended(&id())));
}
