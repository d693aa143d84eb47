//! Input that claims too much. The cause is named, and the next message is still read.

use std::io::Write;

use crate::support::amqp091::*;
use crate::support::of_type;
use crate::support::wire::{Flag, Side};
use serde_json::{Value, json};

/// The first message and the finding, after checking that a further message survives.
fn outcome(script: &mut Script) -> (Value, Value) {
    script.open_channel(2).publish("q", "after");
    crate::support::text(&[
        script.capture.file().path().to_str().unwrap(),
        "--show",
        "all",
    ]);
    let (mut messages, findings) = (script.records("message"), script.records("finding"));
    assert!(
        messages
            .iter()
            .any(|message| message["body"]["text"] == "after")
    );
    assert_eq!(findings.len(), 1, "{findings:#?}");
    (messages.swap_remove(0), findings[0].clone())
}

#[test]
fn a_table_nested_15_000_deep() {
    let headers: Vec<u8> = (0..15_000u32)
        .rev()
        .flat_map(|inside| [&b"\x01kF"[..], &(7 * inside).to_be_bytes()].concat())
        .collect();
    let properties = Properties {
        headers: Some(&headers),
        message_id: Some("deep"),
        ..Properties::default()
    };
    let (message, finding) = outcome(Script::open(60).publish_with("q", properties, b"x"));
    assert_eq!(
        (&message["properties"]["message_id"], &finding["code"]),
        (&json!("deep"), &json!("limit-reached"))
    );
}

#[test]
fn json_nested_200_000_deep() {
    let properties = Properties {
        content_type: Some("application/json"),
        ..Properties::default()
    };
    let (message, finding) = outcome(Script::open(60).publish_with(
        "q",
        properties,
        &[[b'['; 200_000], [b']'; 200_000]].concat(),
    ));
    assert_eq!(
        message["body"]["decode_error"],
        "more than the limit of 100 levels of nesting"
    );
    assert_eq!(finding["code"], "limit-reached");
}

#[test]
fn a_gzip_body_that_inflates_beyond_the_limit() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..145).for_each(|_| gzip.write_all(&vec![0; 1 << 20]).unwrap());
    let properties = Properties {
        content_encoding: Some("gzip"),
        ..Properties::default()
    };
    let (message, finding) =
        outcome(Script::open(60).publish_with("q", properties, &gzip.finish().unwrap()));
    assert_eq!(
        message["body"]["decode_error"],
        "more than the limit of 144 MiB in one decompressed body"
    );
    assert_eq!(finding["code"], "limit-reached");
}

#[test]
fn a_frame_that_claims_4_gb() {
    for frame_type in [1, 2, 3, 8] {
        let (_, finding) = outcome(
            Script::open(60).client(&[frame_type, 0, 1, 0xff, 0xff, 0xff, 0xf0, 0, 60, 0, 40]),
        );
        assert_eq!(finding["code"], "malformed");
    }
}

#[test]
fn a_body_promised_on_every_channel() {
    let promise = |channel| {
        [
            publish_method(channel, "q"),
            header(channel, 1 << 40, Properties::default()),
        ]
        .concat()
    };
    let mut script = Script::joined(5672);
    script
        .client(&(2..=u16::MAX).flat_map(promise).collect::<Vec<_>>())
        .publish("q", "after");
    let capture = script.capture.file();
    let shown = crate::support::json(&[
        capture.path().to_str().unwrap(),
        "--show",
        "messages",
        "-Y",
        "body.size < 9 || channel == 65535",
    ]);
    let bodies: Vec<_> = shown.iter().map(|message| &message["body"]).collect();
    assert_eq!(
        bodies,
        [
            &json!({"size": 5, "text": "after"}),
            &json!({"size": 1u64 << 40, "text": "", "missing": 1u64 << 40})
        ]
    );
}

#[test]
fn binary_bodies_that_claim_more_than_they_hold() {
    let claims: [(&str, &[u8]); 4] = [
        ("application/msgpack", b"\xdd\xff\xff\xff\xff"),
        ("application/msgpack", &[0x91; 3000]),
        ("application/cbor", b"\x5b\x7f\xff\xff\xff\xff\xff\xff\xff"),
        ("application/cbor", &[0x81; 3000]),
    ];
    for (content_type, body) in claims {
        let properties = Properties {
            content_type: Some(content_type),
            ..Properties::default()
        };
        assert!(
            Script::open(60)
                .publish_with("q", properties, body)
                .column("message", "/body/decode_error")[0]
                .is_string()
        );
    }
}

#[test]
fn requests_that_pile_up_unanswered() {
    let [commit, commit_ok] = [20, 21].map(|id| method(1, 90, id, &[]));
    let mut script = Script::open(60);
    (2..34).for_each(|channel| _ = script.client(&method(channel, 90, 20, &[]).repeat(2048)));
    script
        .client(&commit)
        .broker(&commit_ok)
        .wait(5.0)
        .client(&commit)
        .broker(&commit_ok);
    let latencies = script
        .records("command")
        .into_iter()
        .filter(|it| it["method"] == "tx.commit-ok");
    assert!(
        latencies
            .map(|it| it["latency_ms"].as_f64().unwrap() < 1000.0)
            .eq([true, true])
    );
    let (_, finding) = outcome(&mut script);
    let summary = finding["summary"].as_str().unwrap();
    assert!(
        summary.starts_with("The limit of 65,536 unanswered requests"),
        "{summary}"
    );
}

#[test]
fn requests_that_pile_up_on_one_channel() {
    let [commit, commit_ok] = [20, 21].map(|id| method(1, 90, id, &[]));
    let (_, finding) = outcome(
        Script::open(60)
            .client(&commit.repeat(4097))
            .broker(&commit_ok),
    );
    let summary = finding["summary"].as_str().unwrap();
    assert!(
        summary.starts_with("The limit of 4,096 unanswered requests on one AMQP 0-9-1 channel"),
        "{summary}"
    );
}

fn shown(script: &Script, views: &str) -> Vec<Value> {
    let capture = script.capture.file();
    crate::support::json(&[capture.path().to_str().unwrap(), "--show", views])
}

#[test]
fn a_connection_of_which_one_side_was_captured_ends_10_s_after_its_fin() {
    let order_of_ends = |seconds| {
        let mut script = Script::open(60);
        let first = script.conn;
        script.reconnect().publish("q", "x");
        script.tcp(Side::Client, Flag::Fin).wait(seconds);
        script.on(first).publish("q", "x").only_from(Side::Client);
        script.column("connection", "/conn")
    };
    // Those that are left end with the capture, in the order in which they began.
    assert_eq!(order_of_ends(9.0), json!([1, 2]));
    assert_eq!(order_of_ends(11.0), json!([2, 1]));
}

#[test]
fn the_connections_that_were_silent_longest_are_dropped() {
    const KEPT: usize = 16_384;
    let mut script = Script::joined(5672);
    let message = publish(1, "q", Properties::default(), b"x");
    let capture = &mut script.capture;
    let silent = Vec::from_iter((0..KEPT + 2).map(|_| capture.join(5672)));
    for &conn in &silent {
        capture.segment(conn, Side::Client, Flag::Ack, &message);
    }
    capture.wait(31.0 * 60.0);
    for &conn in &silent[..5] {
        capture.segment(conn, Side::Client, Flag::Ack, &message);
    }

    let records = shown(&script, "findings,summary");
    let findings = of_type(&records, "finding");
    let [finding] = findings[..] else {
        panic!("{findings:#?}")
    };
    let summary = finding["summary"].as_str().unwrap();
    assert!(
        summary.starts_with("The limit of 16,384 connections that are silent"),
        "{summary}"
    );
    // The first two have come back as new ones.
    assert_eq!(records.last().unwrap()["connections"], KEPT + 2 + 2);
}

#[test]
fn a_channel_remembers_4_settlements_once_all_together_have_too_many() {
    // With this many acks, a channel takes room for 64, of which 60 count towards the 32,768.
    const ACKS: u64 = 33;
    let settle = |script: &mut Script, channel| {
        let delivery = |tag| {
            [
                deliver_method(channel, "q", tag, false),
                content(channel, Properties::default(), b""),
            ]
            .concat()
        };
        let deliveries = Vec::from_iter((1..=ACKS).flat_map(delivery));
        let acks = Vec::from_iter((1..=ACKS).flat_map(|tag| ack(channel, tag, false)));
        script
            .open_channel(channel)
            .broker(&deliveries)
            .client(&acks);
    };
    let mut script = Script::open(60);
    let last = 32_768_u32.div_ceil(60) as u16 + 4;
    (2..=last).for_each(|channel| settle(&mut script, channel));
    for (channel, tag) in [(2, 1), (last - 1, ACKS - 3), (last, ACKS - 4)] {
        script.client(&ack(channel, tag, false));
    }

    let records = shown(&script, "findings");
    let double_acks = records
        .iter()
        .filter(|it| it["code"] == "unknown-delivery-tag");
    let cited = double_acks.map(|it| {
        (
            it["channel"].as_u64().unwrap() as u16,
            it["packets"].as_array().unwrap().len(),
        )
    });
    assert_eq!(Vec::from_iter(cited), [(2, 2), (last - 1, 2), (last, 1)]);
}
