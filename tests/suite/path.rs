//! What TCP shows: each finding about the path, and the healthy traffic that looks like it.

use std::io::Write;
use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::support::amqp091::*;
use crate::support::of_type;
use crate::support::running::{BINARY, Running};
use crate::support::wire::Flag;
use crate::support::wire::Side::{self, Broker, Client};

/// The findings that these tests are about.
const CODES: [&str; 6] = [
    "peer-unreachable",
    "packet-loss",
    "frame-cut-short",
    "nagle-delay",
    "send-stalled",
    "zero-window",
];

fn findings(script: &Script) -> Vec<Value> {
    let mut findings = script.records("finding");
    findings.retain(|finding| CODES.iter().any(|code| finding["code"] == *code));
    findings
}

/// Asserts that this is the only such finding, and that it holds these words.
#[track_caller]
fn assert_finds(script: &Script, code: &str, words: &[&str]) {
    let findings = findings(script);
    let codes = Vec::from_iter(findings.iter().map(|finding| &finding["code"]));
    assert_eq!(codes, [code]);
    let finding = findings[0].to_string();
    assert!(words.iter().all(|word| finding.contains(word)), "{finding}");
}

#[track_caller]
fn assert_healthy(script: &Script) {
    assert_eq!(findings(script), [] as [Value; 0]);
}

fn message(size: usize) -> Vec<u8> {
    publish(1, "jobs", Properties::default(), &vec![b'x'; size])
}

/// Sends one segment that is not acknowledged yet, and returns its index.
fn send(script: &mut Script, from: Side, bytes: &[u8]) -> usize {
    script.capture.segment(script.conn, from, Flag::Ack, bytes);
    script.capture.segments.len() - 1
}

/// Sends a segment again after each of these waits.
fn retransmit(script: &mut Script, segment: usize, waits: &[f64]) {
    for &wait in waits {
        script.wait(wait).capture.repeat(segment);
    }
}

fn close_window(script: &mut Script, from: Side) {
    script
        .capture
        .segment(script.conn, from, Flag::Ack, &[])
        .window = 0;
}

const BACKOFF: [f64; 6] = [0.2, 0.4, 0.8, 1.6, 3.2, 6.4];

#[test]
fn retransmissions_into_silence_make_a_peer_unreachable() {
    let mut script = Script::open(0);
    let segment = send(&mut script, Client, &message(10));
    retransmit(&mut script, segment, &BACKOFF);
    let words = ["for at least 12.6 s", "6 retransmissions", "host is gone"];
    assert_finds(&script, "peer-unreachable", &words);

    script.tcp(Broker, Flag::Ack);
    assert_finds(&script, "peer-unreachable", &["for 12.6 s", "for a while"]);
}

#[test]
fn a_path_that_fails_one_way_is_told_from_a_dead_one() {
    let mut script = Script::open(0);
    let segment = send(&mut script, Client, &message(10));
    retransmit(&mut script, segment, &BACKOFF);
    let heartbeat = send(&mut script, Broker, HEARTBEAT);
    script.capture.segments[heartbeat].ack = Some(script.capture.segments[segment].seq);
    assert_finds(&script, "peer-unreachable", &["in one direction"]);
}

#[test]
fn a_short_outage_is_no_finding() {
    let mut script = Script::open(0);
    let segment = send(&mut script, Client, &message(10));
    retransmit(&mut script, segment, &BACKOFF[..3]);
    assert_healthy(&script);
    assert_healthy(script.tcp(Broker, Flag::Ack));
}

#[test]
fn probes_of_a_zero_window_are_not_retransmissions() {
    let mut script = Script::open(0);
    close_window(&mut script, Broker);
    let probe = send(&mut script, Client, &[1]);
    retransmit(&mut script, probe, &BACKOFF);
    assert_finds(&script, "zero-window", &[]);
}

/// Publishes 40 messages, and sends every fourth again after `wait`.
fn lossy(wait: f64, pause: f64) -> Script {
    let mut script = Script::open(0);
    for number in 0..40 {
        let segment = send(&mut script, Client, &message(10));
        if number % 4 == 0 {
            retransmit(&mut script, segment, &[wait]);
        }
        script.tcp(Broker, Flag::Ack).wait(pause);
    }
    script
}

#[test]
fn repeated_timeouts_are_packet_loss() {
    let words = ["from the client to the broker", "10 of 47", "cost 2 s"];
    assert_finds(&lossy(0.2, 0.01), "packet-loss", &words);
    assert_finds(lossy(0.2, 0.01).only_from(Client), "packet-loss", &[]);
}

#[test]
fn loss_shows_at_the_receiver_too() {
    let mut script = Script::open(0);
    for _ in 0..10 {
        let lost = send(&mut script, Client, &message(10));
        send(&mut script, Client, &message(10));
        retransmit(&mut script, lost, &[0.25]);
        script.capture.segments.remove(lost);
        script.tcp(Broker, Flag::Ack);
    }
    assert_finds(&script, "packet-loss", &["from the client to the broker"]);
}

#[test]
fn copies_probes_and_rare_timeouts_are_not_packet_loss() {
    for (wait, pause) in [(0.0, 0.01), (0.02, 0.01), (0.15, 0.01), (0.2, 10.0)] {
        assert_healthy(&lossy(wait, pause));
    }
}

/// The client has sent the first 500 bytes of a message.
fn half_sent() -> (Script, Vec<u8>) {
    let (mut script, mut start) = (Script::open(0), message(2000));
    let rest = start.split_off(500);
    script.client(&start);
    (script, rest)
}

#[test]
fn a_close_inside_a_frame_cuts_it_short() {
    for flag in [Flag::Fin, Flag::Reset] {
        let (mut script, _) = half_sent();
        script.tcp(Client, flag);
        assert_finds(&script, "frame-cut-short", &["client's", "frame of 2,008"]);
    }
}

#[test]
fn a_frame_that_something_else_cuts_off_is_not_cut_short() {
    assert_healthy(&half_sent().0);
    for flag in [Flag::Fin, Flag::Reset] {
        assert_healthy(half_sent().0.tcp(Broker, flag).tcp(Client, Flag::Fin));
        let (mut script, rest) = half_sent();
        assert_healthy(
            script
                .unseen(|script| script.client(&rest))
                .tcp(Client, flag),
        );
    }
    let (mut script, rest) = half_sent();
    assert_healthy(script.client(&rest).tcp(Client, Flag::Fin));
}

/// Sends 20 messages in two pieces, with these times before and after the first's acknowledgement.
fn in_pieces(message: &[u8], cut: usize, ack_delay: f64, then: f64) -> Script {
    let mut script = Script::open(0);
    for _ in 0..20 {
        send(&mut script, Client, &message[..cut]);
        script.wait(ack_delay).tcp(Broker, Flag::Ack).wait(then);
        script.client(&message[cut..]);
    }
    script
}

#[test]
fn pieces_that_wait_for_a_delayed_ack_show_nagle() {
    for cut in [3, publish_method(1, "jobs").len(), 60] {
        let script = in_pieces(&message(100), cut, 0.04, 0.0);
        assert_finds(
            &script,
            "nagle-delay",
            &["20 times", "40.0 ms", "TCP_NODELAY"],
        );
    }
}

#[test]
fn other_waits_between_pieces_are_not_nagle() {
    let (small, large) = (message(100), message(9000));
    // The ack is prompt, the sender takes its own time, or the congestion window is full.
    assert_healthy(&in_pieces(&small, 60, 0.001, 0.0));
    assert_healthy(&in_pieces(&small, 60, 0.04, 0.03));
    assert_healthy(&in_pieces(&large, 4344, 0.04, 0.0));
    // Each piece is a whole message.
    assert_healthy(&in_pieces(&small.repeat(2), small.len(), 0.04, 0.0));
}

#[test]
fn a_pause_inside_a_message_is_a_stall() {
    let (mut script, rest) = half_sent();
    script.wait(10.0).broker(HEARTBEAT);
    assert_finds(
        &script,
        "send-stalled",
        &["at least 10.0 s", "still answers"],
    );
    assert_finds(script.client(&rest), "send-stalled", &["for 10.0 s"]);

    let mut script = Script::open(0);
    script.client(&publish_method(1, "jobs")).wait(10.0);
    script.client(&content(1, Properties::default(), b"x"));
    assert_finds(&script, "send-stalled", &["may have been down"]);
}

#[test]
fn a_pause_that_tcp_explains_is_no_stall() {
    assert_healthy(
        Script::open(0)
            .publish("jobs", "x")
            .wait(10.0)
            .publish("jobs", "y"),
    );

    let (mut script, rest) = half_sent();
    close_window(&mut script, Broker);
    script.wait(10.0).tcp(Broker, Flag::Ack).client(&rest);
    assert_finds(&script, "zero-window", &[]);

    // The bytes so far have not been acknowledged.
    let (mut script, rest) = half_sent();
    send(&mut script, Client, &rest[..100]);
    assert_healthy(
        script
            .wait(10.0)
            .tcp(Broker, Flag::Ack)
            .client(&rest[100..]),
    );

    // The rest was lost before the point of capture, as the client's next packet shows.
    let (mut script, rest) = half_sent();
    let lost = send(&mut script, Client, &rest);
    script.wait(1.0).tcp(Client, Flag::Ack);
    retransmit(&mut script, lost, &[3.0]);
    script.capture.segments.remove(lost);
    assert_healthy(script.tcp(Broker, Flag::Ack));
}

/// Holds nothing but probes of the server's zero window, which are further apart than an idle
/// connection is remembered.
fn probed(port: u16) -> Script {
    let mut script = Script::joined(port);
    for _ in 0..3 {
        script.wait(121.0).tcp(Client, Flag::Ack);
        close_window(&mut script, Broker);
    }
    script
}

#[test]
fn trouble_on_a_brokers_port_needs_no_decoded_byte() {
    assert_finds(&probed(5672), "zero-window", &["at least 242 s"]);
    assert_eq!(
        probed(5672).column("connection", "/protocol"),
        json!(["tcp"])
    );
    assert_eq!(probed(8080).column("connection", "/protocol"), json!([]));

    let mut script = Script::joined(5672);
    let segment = send(&mut script, Client, b"the middle of a body");
    retransmit(&mut script, segment, &BACKOFF);
    assert_finds(&script, "peer-unreachable", &["6 retransmissions"]);
}

#[test]
fn a_running_capture_announces_trouble_without_waiting_for_a_frame() {
    let mut script = Script::joined(5672);
    // Scripts begin at this time, and a pipe counts as running if its packets are recent.
    script.wait(UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - 1.7e9);
    close_window(script.tcp(Client, Flag::Ack), Broker);
    let mut running = Running::start(Command::new(BINARY).args(["-", "--json"]));
    let mut pipe = running.0.stdin.take().unwrap();
    pipe.write_all(&script.capture.pcap()).unwrap();
    let first = running.output().records().next().unwrap();
    assert_eq!(first["code"], "zero-window");
    assert_eq!(first["ongoing"], true);
}

#[test]
fn trouble_from_before_the_first_frame_is_kept() {
    let mut script = probed(5672);
    script.tcp(Broker, Flag::Ack);
    script.repeat(3, |script, _| script.publish("jobs", "x"));
    assert_finds(&script, "zero-window", &["for 242 s"]);
    assert_eq!(script.column("connection", "/published"), json!([3]));
}

#[test]
fn a_health_check_is_no_connection() {
    let mut script = Script::joined(5672);
    script.conn = script.capture.connect(5672);
    script.tcp(Client, Flag::Fin).tcp(Broker, Flag::Fin);
    close_window(&mut script, Client);
    let records = script.capture.records();
    assert_eq!(of_type(&records, "connection").len(), 0);
    assert_eq!(of_type(&records, "finding").len(), 0);
}

#[test]
fn a_greeting_after_the_servers_fin_is_a_connection() {
    let mut script = Script::joined(9999);
    script.conn = script.capture.connect(9999);
    script.tcp(Broker, Flag::Fin).client(b"AMQP\0\0\x09\x01");
    assert_eq!(script.column("connection", "/ended_by"), json!(["server"]));
}

#[test]
fn a_publish_without_a_header_is_not_only_blamed_on_threads() {
    let mut script = Script::open(0);
    script
        .client(&publish_method(1, "jobs"))
        .publish("jobs", "x");
    let findings = script.records("finding");
    let finding = findings
        .iter()
        .find(|it| it["code"] == "interleaved-frames");
    assert!(
        finding.unwrap()["cause"]
            .to_string()
            .contains("lacks its header frame")
    );
}
