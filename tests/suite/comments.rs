//! `-w` from a file puts each finding as a comment on the packets that it cites.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::process::{Command, Output, Stdio};

use pcap_parser::{Block, OptionCode};

use crate::support::amqp091::Script;
use crate::support::mqtt::Version::V3;
use crate::support::mqtt::{Connect, Talk};
use crate::support::running::BINARY;
use crate::support::wire::{Capture, Flag, Segment, Side, file};
use crate::support::{amqp_inspect, json, of_type};
use crate::tls;

const DOUBLE_ACK: &str = "captures/double-ack.pcap";

/// Each comment in a pcapng file, with the number of its packet.
fn comments(mut file: &[u8]) -> Vec<(u64, String)> {
    let mut found = Vec::new();
    let mut number = 0;
    while !file.is_empty() {
        let (rest, block) = pcap_parser::parse_block_le(file).unwrap();
        if let Block::EnhancedPacket(packet) = block {
            number += 1;
            for option in packet
                .options
                .iter()
                .filter(|it| it.code == OptionCode::Comment)
            {
                let text = option.value[..option.len.into()].to_vec();
                found.push((number, String::from_utf8(text).unwrap()));
            }
        }
        file = rest;
    }
    found
}

fn piped(args: &[&str]) -> Vec<(u64, String)> {
    let run = amqp_inspect()
        .args(args)
        .args(["-w", "-"])
        .assert()
        .success();
    comments(&run.get_output().stdout)
}

#[test]
fn each_finding_is_on_exactly_the_packets_that_it_cites() {
    // The backlog is concluded only at the end, and the outage belongs to no connection.
    for capture in [
        DOUBLE_ACK,
        "captures/backlog.pcap",
        "captures/broker-restart.pcap",
    ] {
        let mut expected = BTreeSet::new();
        for finding in of_type(&json(&[capture]), "finding") {
            let [severity, code, summary] =
                ["severity", "code", "summary"].map(|name| finding[name].as_str().unwrap());
            for packet in finding["packets"].as_array().unwrap() {
                expected.insert((
                    packet.as_u64().unwrap(),
                    format!("{severity} {code}: {summary}"),
                ));
            }
        }
        let without_evidence = |(packet, comment): (u64, String)| {
            (packet, comment.split(" | ").next().unwrap().to_string())
        };
        let found = BTreeSet::from_iter(piped(&[capture]).into_iter().map(without_evidence));
        assert!(!found.is_empty(), "{capture}");
        assert_eq!(found, expected, "{capture}");
    }
}

#[test]
fn rotated_files_get_comments_without_numbers() {
    let numbered = regex::Regex::new(r"packet \d").unwrap();
    let whole = piped(&[DOUBLE_ACK]);
    assert!(whole.iter().any(|(_, comment)| numbered.is_match(comment)));

    let folder = tempfile::tempdir().unwrap();
    let mut rotate = amqp_inspect();
    rotate.args([DOUBLE_ACK, "-b", "packets:5", "-w"]);
    rotate
        .arg(folder.path().join("part.pcapng"))
        .assert()
        .success();
    let files = fs::read_dir(folder.path()).unwrap();
    let rotated = files.flat_map(|file| comments(&fs::read(file.unwrap().path()).unwrap()));

    let found = Vec::from_iter(rotated);
    assert_eq!(found.len(), whole.len());
    assert!(!found.iter().any(|(_, comment)| numbered.is_match(comment)));
    assert!(mentions(&found, "in this packet"));
}

fn mentions(comments: &[(u64, String)], words: &str) -> bool {
    comments.iter().any(|(_, comment)| comment.contains(words))
}

fn saved_with(capture: &Capture, args: &[&str]) -> Vec<(u64, String)> {
    piped(&[&[capture.file().path().to_str().unwrap()], args].concat())
}

#[test]
fn a_decrypted_connection_has_comments_only_if_its_keys_are_saved() {
    let mut capture = tls::capture(5671, &tls::session("1.3-key-updates"));
    let sent =
        |segment: &Segment| segment.destination.port() == 5671 && !segment.payload.is_empty();
    let last_sent = capture.segments.iter().rposition(sent).unwrap();
    // The client's goodbye gives way to a reset.
    capture.segments.truncate(last_sent - 8);
    let reset = capture.segments.last_mut().unwrap();
    reset.flag = Flag::Reset;
    reset.payload.clear();

    let with_keys = saved_with(&capture, &["--keylog", tls::KEYS, "--show-secrets"]);
    assert!(mentions(&with_keys, "abrupt-disconnect"), "{with_keys:?}");
    assert_eq!(saved_with(&capture, &["--keylog", tls::KEYS]), []);

    // The keys can also come inside the input.
    let mut embed = amqp_inspect();
    let input = capture.file();
    embed.arg(input.path());
    let embedded = embed.args(["--keylog", tls::KEYS, "--show-secrets", "-w", "-"]);
    let embedded = file(&embedded.output().unwrap().stdout);
    assert_eq!(piped(&[embedded.path().to_str().unwrap()]), []);
}

#[test]
fn a_comment_quotes_nothing_from_the_brokers_state() {
    let capture = "captures/stuck-consumer.pcap";
    let with_state = [
        capture,
        "--broker-state",
        "captures/stuck-consumer.state.json",
    ];
    let summaries = |args: &[&str]| -> Vec<String> {
        let records = json(args);
        let findings = of_type(&records, "finding").into_iter();
        findings
            .map(|it| it["summary"].as_str().unwrap().into())
            .collect()
    };
    let mut only_with_state = summaries(&with_state);
    let without_state = summaries(&[capture]);
    only_with_state.retain(|summary| !without_state.contains(summary));
    assert!(!only_with_state.is_empty());
    let found = piped(&with_state);
    assert!(
        !only_with_state
            .iter()
            .any(|summary| mentions(&found, summary))
    );
}

#[test]
fn a_comment_quotes_nothing_from_packets_that_are_left_out() {
    let mut script = Script::open(60);
    script.publish("other", "x").close().reconnect();
    script.consume("payroll").wait(10.0);
    script.deliver("payroll", 1, "x").ack(1).ack(1);

    // The comments give the numbers that the packets have in the saved file.
    let selected = saved_with(&script.capture, &["--conn", "2"]);
    let first_ack = selected[0].0;
    assert!(first_ack < saved_with(&script.capture, &[])[0].0);
    assert!(
        mentions(&selected, &format!("packet {first_ack}")),
        "{selected:?}"
    );

    let mut talk = Talk::logged_in(V3, Connect::of("meter-4711"));
    let first = talk.conn;
    talk.wait(10.0)
        .connect(Connect::of("meter-4711"))
        .connack(false, 0);
    talk.on(first).hang_up(Side::Broker);
    assert!(mentions(
        &saved_with(&talk.capture, &[]),
        "session-taken-over"
    ));
    assert_eq!(saved_with(&talk.capture, &["--conn", "1"]), []);
    assert!(!mentions(
        &saved_with(&talk.capture, &["--since", "5s"]),
        "session-taken-over"
    ));
}

#[test]
fn wire_text_in_a_comment_is_escaped() {
    let mut script = Script::open(60);
    script.consume("jobs\x1b[2J");
    for tag in 1..=30 {
        script.redeliver("jobs\x1b[2J", tag, "poison").requeue(tag);
    }
    let file = script.capture.file();
    let found = piped(&[file.path().to_str().unwrap()]);
    assert!(found.iter().any(|(_, comment)| comment.contains("[2J")));
    assert!(!found.iter().any(|(_, comment)| comment.contains('\x1b')));
}

/// A capture whose JSON is too long to fit in a pipe.
fn long_capture(queue: &str, messages: usize) -> tempfile::NamedTempFile {
    let mut script = Script::open(60);
    let body = "x".repeat(1000);
    for _ in 0..messages {
        script.publish(queue, &body);
    }
    script.capture.file()
}

/// Saves a capture of 8,000 messages, and puts another in its place during the first pass.
fn save_while_replacing(replacement: tempfile::NamedTempFile) -> (Output, Option<Vec<u8>>) {
    let input = long_capture("jobs", 8000);
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.pcapng");
    let mut command = Command::new(BINARY);
    command.arg(input.path()).args(["--json", "-w"]).arg(&saved);
    let piped = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    fs::rename(replacement.path(), input.path()).unwrap();
    (child.wait_with_output().unwrap(), fs::read(saved).ok())
}

#[test]
fn an_input_that_changes_between_the_passes_is_not_saved() {
    let (run, saved) = save_while_replacing(long_capture("mail", 8000));
    assert!(String::from_utf8_lossy(&run.stderr).contains("the input changed"));
    assert_eq!((run.status.code(), saved), (Some(2), None));
}

#[test]
fn an_input_that_grows_is_saved_as_far_as_it_was_analysed() {
    let (run, saved) = save_while_replacing(long_capture("jobs", 9000));
    assert!(run.status.success());
    let saved = file(&saved.unwrap());
    let records = json(&[saved.path().to_str().unwrap(), "--show", "summary"]);
    assert_eq!(records.last().unwrap()["published"], 8000);
}
