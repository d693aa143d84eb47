//! TLS, on sessions that OpenSSL made (see data/tls/record.py).

use std::fs;
use std::io::Write;
use std::process::Command;

use crate::support::running::{BINARY, Running};
use crate::support::wire::{Capture, Flag, Side, file};
use crate::support::*;
use serde_json::Value;

pub const KEYS: &str = "tests/data/tls/sessions.keys";
const READABLE: [&str; 6] = [
    "1.2-resumed",
    "1.2-chacha20",
    "1.2-renegotiated",
    "1.3-resumed",
    "1.3-key-updates",
    "1.3-retried-padded-alpn",
];

type Writes = Vec<(Side, Vec<u8>)>;

pub fn session(name: &str) -> Writes {
    let recording = fs::read(format!("tests/data/tls/{name}.session")).unwrap();
    let (mut writes, mut rest) = (Vec::new(), &recording[..]);
    while let [side, high, low, after @ ..] = rest {
        let bytes;
        (bytes, rest) = after.split_at(u16::from_be_bytes([*high, *low]).into());
        writes.push((
            if *side == 0 {
                Side::Client
            } else {
                Side::Broker
            },
            bytes.to_vec(),
        ));
    }
    writes
}

pub fn capture(port: u16, writes: &[(Side, Vec<u8>)]) -> Capture {
    let mut capture = Capture::default();
    let conn = capture.connect(port);
    writes
        .iter()
        .for_each(|(from, bytes)| capture.send(conn, *from, bytes));
    capture
}

fn read(capture: &Capture, args: &[&str]) -> Vec<Value> {
    json(&[&[capture.file().path().to_str().unwrap()], args].concat())
}

/// The numbers in the bodies.
fn published(records: &[Value]) -> Vec<u32> {
    let bodies = of_type(records, "message")
        .into_iter()
        .map(|it| it["body"]["text"].as_str().unwrap());
    bodies
        .map(|body| body["body ".len()..].parse().unwrap())
        .collect()
}

fn codes(records: &[Value]) -> Vec<&str> {
    of_type(records, "finding")
        .iter()
        .map(|it| it["code"].as_str().unwrap())
        .collect()
}

/// All that the `encrypted` finding says.
fn encrypted(records: &[Value]) -> String {
    assert_eq!(of_type(records, "connection")[0]["protocol"], "tls");
    records
        .iter()
        .find(|it| it["code"] == "encrypted")
        .unwrap()
        .to_string()
}

#[test]
fn every_kind_of_session_is_read_on_any_port_however_it_is_cut() {
    for name in READABLE {
        let whole = session(name);
        let split = whole
            .iter()
            .flat_map(|(from, bytes)| bytes.chunks(3).map(|it| (*from, it.to_vec())))
            .collect();
        for (port, writes) in [(5671, whole), (8443, split)] {
            let records = read(&capture(port, &writes), &["--keylog", KEYS]);
            assert_eq!(
                (published(&records), codes(&records)),
                (Vec::from_iter(0..12), vec![]),
                "{name}"
            );
            let connection = of_type(&records, "connection")[0];
            assert_eq!([&connection["user"], &connection["end"]], ["app", "closed"]);
            assert!(!format!("{records:?}").contains("open-sesame"));
        }
    }
}

#[test]
fn a_real_brokers_session_is_read() {
    let records = json(&["captures/tls.pcap", "--keylog", "captures/tls.keys"]);
    assert_eq!(of_type(&records, "message").len(), 16);
}

#[test]
fn a_proxy_header_may_come_first() {
    let header = (
        Side::Client,
        b"PROXY TCP4 192.0.2.7 10.0.0.1 4000 5671\r\n".to_vec(),
    );
    let capture = capture(5671, &[vec![header], session("1.3-resumed")].concat());
    for (args, messages) in [(&["--keylog", KEYS][..], 12), (&[], 0)] {
        let records = read(&capture, args);
        assert_eq!(
            of_type(&records, "connection")[0]["client"],
            "192.0.2.7:4000"
        );
        assert_eq!(published(&records).len(), messages);
    }
}

#[test]
fn reading_goes_on_after_a_hole() {
    // Counted back from the last publish, with the key update ahead of body 8 among them in the end.
    let cases = [
        ("1.2-resumed", 2..=3, 2),
        ("1.2-chacha20", 2..=2, 1),
        ("1.3-resumed", 1..=5, 5),
        ("1.3-key-updates", 3..=4, 1),
    ];
    for (name, lost, messages) in cases {
        let mut capture = capture(5671, &session(name));
        let from_client = |at: &usize| {
            capture.segments[*at].destination.port() == 5671
                && !capture.segments[*at].payload.is_empty()
        };
        let writes: Vec<_> = (0..capture.segments.len())
            .rev()
            .filter(from_client)
            .skip(1)
            .collect();
        writes[lost]
            .iter()
            .for_each(|&at| drop(capture.segments.remove(at)));
        let records = read(&capture, &["--keylog", KEYS]);
        let published = published(&records);
        assert_eq!(
            (published.len(), published.last()),
            (12 - messages, Some(&11)),
            "{name}"
        );
        assert_eq!(codes(&records), ["capture-gap"], "{name}");
    }
}

#[test]
fn a_damaged_record_costs_only_itself() {
    let mut writes = session("1.3-resumed");
    writes.iter_mut().nth_back(4).unwrap().1[20] ^= 1;
    let records = read(&capture(5671, &writes), &["--keylog", KEYS]);
    assert_eq!(published(&records), [0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11]);
}

#[test]
fn what_cannot_be_read_says_why() {
    let keys = fs::read_to_string(KEYS).unwrap();
    let wrong = String::from_iter(
        keys.lines()
            .map(|line| format!("{}00000000\n", &line[..line.len() - 8])),
    );
    let wrong = file(wrong.as_bytes());
    let wrong = wrong.path().to_str().unwrap();
    for (name, args, words) in [
        (
            "1.3-resumed",
            &[][..],
            &["no key log", "TLS 1.3", "mq.example.com", "SSLKEYLOGFILE"][..],
        ),
        (
            "1.2-resumed",
            &["--keylog", "captures/tls.keys"],
            &["lacks the secrets", "TLS 1.2"],
        ),
        ("1.2-chacha20", &["--keylog", wrong], &["do not decrypt"]),
        ("1.3-key-updates", &["--keylog", wrong], &["do not decrypt"]),
        ("1.2-cbc", &["--keylog", KEYS], &["0xc023", "use TLS 1.3"]),
    ] {
        let finding = encrypted(&read(&capture(5671, &session(name)), args));
        assert!(
            words.iter().all(|word| finding.contains(word)),
            "{name}: {finding}"
        );
    }
}

/// Asserts that the handshake has failed and nothing else is found, and that the finding holds these words.
#[track_caller]
fn assert_fails(records: &[Value], words: &[&str]) {
    assert_eq!(codes(records), ["tls-handshake-failed"]);
    let finding = of_type(records, "finding")[0].to_string();
    assert!(words.iter().all(|word| finding.contains(word)), "{finding}");
}

/// The first `count` writes of a session, and then these.
fn broken_off(name: &str, count: usize, then: &[(Side, Vec<u8>)]) -> Capture {
    capture(5671, &[&session(name)[..count], then].concat())
}

fn record(content_type: u8, body: &[u8]) -> Vec<u8> {
    [&[content_type, 3, 3, 0, body.len() as u8], body].concat()
}

#[test]
fn an_alert_in_the_handshake_is_explained() {
    let alert = |from, code| (from, record(21, &[2, code]));
    let no_certificate = (Side::Client, record(22, &[11, 0, 0, 3, 0, 0, 0]));
    for (count, then, words) in [
        (
            1,
            vec![alert(Side::Broker, 70)],
            ["protocol_version", "no TLS version in common"],
        ),
        (
            1,
            vec![alert(Side::Broker, 40)],
            ["handshake_failure", "cipher suite"],
        ),
        (
            2,
            vec![alert(Side::Client, 48)],
            ["The client ended", "client does not trust"],
        ),
        (
            2,
            vec![no_certificate, alert(Side::Broker, 40)],
            ["no certificate", "requires a client"],
        ),
        // The client's Finished is encrypted, but the answer to it is not.
        (
            3,
            vec![alert(Side::Broker, 48)],
            ["The broker ended", "broker does not trust"],
        ),
    ] {
        for args in [&[][..], &["--keylog", KEYS]] {
            assert_fails(
                &read(&broken_off("1.2-chacha20", count, &then), args),
                &words,
            );
        }
    }
    let untrusted = capture(5671, &session("1.3-untrusted"));
    assert_fails(
        &read(&untrusted, &["--keylog", KEYS]),
        &["unknown_ca", "mq.example.com"],
    );
}

#[test]
fn an_encrypted_alert_is_a_failure_only_inside_the_handshake() {
    let after = |count, from| {
        let alert = (from, record(23, &[7; 19]));
        read(&broken_off("1.3-key-updates", count, &[alert]), &[])
    };
    assert_fails(
        &after(2, Side::Client),
        &["size of an alert", "broker's certificate"],
    );
    assert_fails(
        &after(3, Side::Broker),
        &["size of an alert", "client certificate"],
    );
    assert_is_not_judged(&after(3, Side::Client));
    for (count, from) in [(8, Side::Client), (8, Side::Broker)] {
        assert_eq!(codes(&after(count, from)), ["encrypted"]);
    }
}

#[test]
fn a_reset_is_a_failure_only_inside_the_handshake() {
    let reset_after = |name, count: usize, from| {
        let mut capture = Capture::default();
        let conn = capture.connect(5671);
        for (from, bytes) in &session(name)[..count] {
            capture.send(conn, *from, bytes);
        }
        capture.segment(conn, from, Flag::Reset, &[]);
        read(&capture, &[])
    };
    for name in ["1.2-chacha20", "1.3-key-updates"] {
        for count in [2, 3] {
            assert_is_not_judged(&reset_after(name, count, Side::Client));
        }
        assert_fails(&reset_after(name, 3, Side::Broker), &["The broker ended"]);
        for from in [Side::Client, Side::Broker] {
            assert_eq!(codes(&reset_after(name, 8, from)), ["encrypted"]);
        }
    }
}

/// Asserts that nothing is found, and that the summary leaves open why the client has left.
#[track_caller]
fn assert_is_not_judged(records: &[Value]) {
    assert_eq!(codes(records), [""; 0]);
    let unjudged = of_type(records, "summary")[0]["unjudged"].to_string();
    let words = "whether 10.1.0.1 rejected the broker's certificate or only checked its health";
    assert!(unjudged.contains(words), "{unjudged}");
    assert!(!unjudged.contains("could not be read"), "{unjudged}");
}

/// Has a client connect once a second, exchange these writes and reset.
fn checks(writes: &[(Side, Vec<u8>)]) -> Capture {
    let mut capture = Capture::default();
    for _ in 0..30 {
        let conn = capture.connect(5671);
        for (from, bytes) in writes {
            capture.send(conn, *from, bytes);
        }
        capture.segment(conn, Side::Client, Flag::Reset, &[]);
        capture.wait(1.0);
    }
    capture
}

#[test]
fn health_checks_are_neither_failures_nor_churn() {
    for name in ["1.2-chacha20", "1.3-key-updates"] {
        for args in [&[][..], &["--keylog", KEYS]] {
            // They leave after the broker's hello, after their own part, or after the answer to it.
            for count in 2..=4 {
                assert_is_not_judged(&read(&checks(&session(name)[..count]), args));
            }
        }
        assert!(codes(&read(&checks(&session(name)[..8]), &[])).contains(&"connection-churn"));
    }
}

#[test]
fn checks_that_leave_before_any_answer_are_no_churn() {
    let hello = &session("1.3-key-updates")[..1];
    assert_eq!(codes(&read(&checks(hello), &[])), [""; 0]);
}

#[test]
fn a_check_may_say_goodbye_and_have_the_broker_close_first() {
    for (count, goodbye) in [(2, record(21, &[1, 0])), (4, record(21, &[7; 18]))] {
        let mut capture = Capture::default();
        let conn = capture.connect(5671);
        for (from, bytes) in &session("1.2-chacha20")[..count] {
            capture.send(conn, *from, bytes);
        }
        capture.send(conn, Side::Client, &goodbye);
        capture.segment(conn, Side::Broker, Flag::Fin, &[]);
        assert_is_not_judged(&read(&capture, &[]));
    }
}

#[test]
fn an_alert_in_answer_to_a_known_health_check_is_no_failure() {
    let refused = |random: &[u8]| {
        let mut hello = session("1.2-chacha20").remove(0).1;
        hello[15..][..random.len()].copy_from_slice(random);
        let writes = [(Side::Client, hello), (Side::Broker, record(21, &[2, 40]))];
        read(&checks(&writes), &[])
    };
    for random in [&b"HAPROXYSSLCHK\n"[..], b"NGX_HTTP_CHECK_SSL_HELLO\n"] {
        let records = refused(random);
        assert_eq!(codes(&records), [""; 0]);
        assert!(of_type(&records, "summary")[0]["unjudged"].is_null());
    }
    assert!(codes(&refused(b"any other bytes")).contains(&"tls-handshake-failed"));
}

#[test]
fn a_hello_without_an_answer_is_a_connection_that_is_not_called_encrypted() {
    let hello = session("1.3-resumed").remove(0).1;
    for (before, after) in [
        (None, None),
        (None, Some(Flag::Reset)),
        (Some(Flag::Fin), None),
    ] {
        let mut capture = Capture::default();
        let conn = capture.connect(5671);
        before.map(|flag| capture.segment(conn, Side::Broker, flag, &[]));
        capture.send(conn, Side::Client, &hello);
        capture.wait(10.0);
        after.map(|flag| capture.segment(conn, Side::Broker, flag, &[]));
        let records = read(&capture, &[]);
        let connection = of_type(&records, "connection")[0];
        assert_eq!(connection["mid_stream"], false);
        assert_eq!(
            connection["ended_by"] == "server",
            before.or(after).is_some()
        );
        let codes = codes(&records);
        assert!(
            codes.iter().all(|code| *code == "handshake-unanswered"),
            "{codes:?}"
        );
    }
}

#[test]
fn an_encrypted_connection_joined_late_still_shows_its_reset() {
    let mut capture = Capture::default();
    let conn = capture.join(5671);
    let writes = session("1.3-resumed");
    capture.send(conn, Side::Client, &writes[11].1[9..]);
    writes[12..]
        .iter()
        .for_each(|(from, bytes)| capture.send(conn, *from, bytes));
    capture.segment(conn, Side::Broker, Flag::Reset, &[]);
    let records = read(&capture, &["--keylog", KEYS]);
    assert!(encrypted(&records).contains("handshake was not captured"));
    let connection = of_type(&records, "connection")[0];
    assert_eq!(
        [&connection["end"], &connection["ended_by"]],
        ["reset", "server"]
    );
    assert_eq!(connection["mid_stream"], true);
}

#[test]
fn tls_without_keys_is_a_brokers_only_by_its_port_or_alpn() {
    let connections =
        |name, args| of_type(&read(&capture(443, &session(name)), args), "connection").len();
    assert_eq!(connections("1.3-resumed", &[]), 0);
    assert_eq!(connections("1.3-resumed", &["--port", "443"]), 1);
    assert_eq!(connections("1.3-retried-padded-alpn", &[]), 1);
}

#[test]
fn tls_on_one_side_only_is_a_mismatch() {
    let (hello, header) = (
        session("1.3-resumed").remove(0).1,
        b"AMQP\0\0\x09\x01".to_vec(),
    );
    let alert = vec![21, 3, 3, 0, 2, 2, 10];
    for (port, sent, answer) in [(5672, hello, header.clone()), (5671, header, alert)] {
        let capture = capture(port, &[(Side::Client, sent), (Side::Broker, answer)]);
        assert_eq!(
            codes(&read(&capture, &["--keylog", KEYS])),
            ["protocol-mismatch"]
        );
    }
}

#[test]
fn a_key_log_may_come_from_windows_or_lack_its_handshake_secrets() {
    let keys = fs::read_to_string(KEYS).unwrap();
    let windows = format!("\u{feff}{}# the end", keys.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let traffic = keys
        .lines()
        .filter(|line| !line.contains("HANDSHAKE"))
        .collect::<Vec<_>>()
        .join("\n");
    for log in [windows.into_bytes(), utf16, traffic.into_bytes()] {
        let records = read(
            &capture(5671, &session("1.3-key-updates")),
            &["--keylog", file(&log).path().to_str().unwrap()],
        );
        assert_eq!((published(&records).len(), codes(&records)), (12, vec![]));
    }
}

#[test]
fn a_missing_or_useless_key_log_is_named() {
    let (empty, pem) = (file(b""), file(b"-----BEGIN PRIVATE KEY-----\n"));
    for (log, status, words) in [
        ("absent.keys", 2, "cannot read the key log absent.keys"),
        (empty.path().to_str().unwrap(), 0, "is empty"),
        (pem.path().to_str().unwrap(), 0, "is a PEM key"),
        ("captures/hello.pcap", 0, "no line with a TLS secret"),
    ] {
        let run = amqp_inspect()
            .args(["captures/tls.pcap", "--json", "--keylog", log])
            .assert()
            .code(status);
        assert!(
            String::from_utf8_lossy(&run.get_output().stderr).contains(words),
            "{log}"
        );
    }
}

#[test]
fn a_key_log_may_appear_while_a_pipe_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("late.keys");
    let mut running = Running::start(
        Command::new(BINARY)
            .args(["-", "--json", "--keylog"])
            .arg(&log),
    );
    let (pcap, mut pipe) = (
        capture(5671, &session("1.3-key-updates")).pcap(),
        running.0.stdin.take().unwrap(),
    );
    pipe.write_all(&pcap[..24]).unwrap();
    assert!(running.errors().next().unwrap().contains("does not exist"));
    fs::copy(KEYS, &log).unwrap();
    pipe.write_all(&pcap[24..]).unwrap();
    assert!(
        running
            .output()
            .records()
            .any(|record| record["body"]["text"] == "body 11")
    );
}

#[test]
fn only_the_connection_that_lacks_its_secret_waits_for_it() {
    for late in ["1.3-key-updates", "1.2-chacha20"] {
        let (writes, keys) = (session(late), fs::read_to_string(KEYS).unwrap());
        let random =
            String::from_iter(writes[0].1[11..43].iter().map(|byte| format!("{byte:02x}")));
        let (withheld, known): (Vec<_>, Vec<_>) =
            keys.lines().partition(|line| line.contains(&random));
        let mut log = file(b"");
        writeln!(log, "{}", known.join("\n")).unwrap();
        let mut capture = Capture::default();
        for writes in [writes, session("1.3-resumed")] {
            let conn = capture.connect(5671);
            writes
                .iter()
                .for_each(|(from, bytes)| capture.send(conn, *from, bytes));
            [Side::Client, Side::Broker]
                .into_iter()
                .for_each(|from| _ = capture.segment(conn, from, Flag::Fin, &[]));
        }
        let mut running = Running::start(
            Command::new(BINARY)
                .args(["-", "--json", "--keylog"])
                .arg(log.path()),
        );
        let (mut pipe, mut output) = (running.0.stdin.take().unwrap(), running.output());
        let mut next_connection =
            || Vec::from_iter(output.records().take_while(|it| it["type"] != "connection"));
        pipe.write_all(&capture.pcap()).unwrap();
        assert_eq!(published(&next_connection()).len(), 12);
        writeln!(log, "{}", withheld.join("\n")).unwrap();
        let records = next_connection();
        assert_eq!(
            (published(&records), codes(&records)),
            (Vec::from_iter(0..12), vec![]),
            "{late}"
        );
    }
}

#[test]
fn a_connection_that_has_waited_for_its_secret_is_saved_whole() {
    let (mut capture, saved) = (Capture::default(), file(b""));
    let conn = capture.connect(5671);
    session("1.3-resumed")
        .iter()
        .for_each(|(from, bytes)| capture.send(conn, *from, bytes));
    [Side::Client, Side::Broker]
        .into_iter()
        .for_each(|from| _ = capture.segment(conn, from, Flag::Fin, &[]));
    let (mut run, path) = (amqp_inspect(), saved.path().to_str().unwrap());
    run.args([
        "-",
        "--keylog",
        "captures/tls.keys",
        "--conn",
        "1",
        "-w",
        path,
    ]);
    run.write_stdin(capture.pcap()).assert().success();
    assert_eq!(published(&json(&[path, "--keylog", KEYS])).len(), 12);
}

#[test]
fn a_pipe_that_ends_gives_up_on_a_secret() {
    let pcap = capture(5671, &session("1.3-resumed")).pcap();
    let run = amqp_inspect()
        .args(["-", "--json", "--keylog", "captures/tls.keys"])
        .write_stdin(pcap)
        .assert();
    assert!(
        encrypted(&parse(&String::from_utf8_lossy(&run.get_output().stdout)))
            .contains("lacks the secrets")
    );
}

#[test]
fn other_protocols_are_read_inside_tls() {
    let records = read(
        &capture(5671, &session("1.3-amqp-1.0")),
        &["--keylog", KEYS],
    );
    assert_eq!(of_type(&records, "connection")[0]["protocol"], "amqp-1.0");
    assert_eq!(published(&records), [0]);
}

#[test]
fn a_silence_is_judged_without_keys() {
    let (mut capture, writes) = (Capture::default(), session("1.3-resumed"));
    let conn = capture.connect(5671);
    writes[..12]
        .iter()
        .for_each(|(from, bytes)| capture.send(conn, *from, bytes));
    for _ in 0..5 {
        capture.wait(2.0);
        capture.send(conn, Side::Broker, &writes[writes.len() - 1].1);
    }
    capture.segment(conn, Side::Broker, Flag::Reset, &[]);
    let records = read(&capture, &["--heartbeat", "3"]);
    let gaps = of_type(&records, "heartbeat_gap");
    assert_eq!(
        Vec::from_iter(gaps.iter().map(|gap| [&gap["from"], &gap["ended_by"]])),
        [["client", "reset"]]
    );
    assert!(codes(&records).contains(&"heartbeat-missed"));
}
