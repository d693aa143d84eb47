//! Late starts, holes and other traffic: every message that the bytes allow, and no other.

use crate::support::amqp091::*;
use crate::support::wire::Flag::{Ack, Reset};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Segment};
use serde_json::json;

fn message(body: &[u8]) -> Vec<u8> {
    publish(1, "q", Properties::default(), body)
}

#[test]
fn roles_come_from_the_content_when_the_ports_mislead() {
    let mut script = Script::joined(65_000);
    script
        .broker(b"the end of a body\xce")
        .deliver("q", 7, "x")
        .ack(7);
    let connection = &script.records("connection")[0];
    assert_eq!(
        (&connection["server"], &connection["mid_stream"]),
        (&json!("10.0.0.1:65000"), &json!(true))
    );
    assert_eq!(script.column("settlement", "/outcome"), json!(["ack"]));
}

#[test]
fn an_idle_connection_is_known_by_its_heartbeats_on_any_port() {
    let mut script = Script::joined(7000);
    assert_eq!(
        script
            .repeat(3, |it, _| it.idle(30.0))
            .column("connection", "/from_server/heartbeats"),
        json!([3])
    );
}

#[test]
fn a_hole_in_a_body_keeps_the_message_and_the_next() {
    let bytes = message(&[b'x'; 1000]);
    let (start, body) = bytes.split_at(bytes.len() - 1001);
    let mut script = Script::open(60);
    script
        .client(start)
        .client(&body[..100])
        .unseen(|it| it.client(&body[100..400]))
        .client(&body[400..])
        .publish("q", "next");
    assert_eq!(
        script.column("message", "/body"),
        json!([{"size": 1000, "text": "x".repeat(100), "missing": 300}, {"size": 4, "text": "next"}])
    );
}

#[test]
fn a_delivery_whose_end_was_lost_is_not_taken_for_unacked() {
    let bytes = [
        deliver_method(1, "q", 1, false),
        content(1, Properties::default(), &[b'x'; 99]),
    ]
    .concat();
    let (start, end) = bytes.split_at(bytes.len() - 50);
    let mut script = Script::open(60);
    script
        .consume("q")
        .broker(start)
        .unseen(|it| it.broker(end))
        .ack(1)
        .close();
    assert_eq!(script.column("finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn a_publish_whose_end_marker_was_lost_is_not_taken_for_unconfirmed() {
    let bytes = message(b"whole");
    let (start, end) = bytes.split_at(bytes.len() - 1);
    let mut script = Script::open(60);
    script
        .confirms()
        .client(start)
        .unseen(|it| it.client(end))
        .confirm(1)
        .close();
    assert_eq!(script.column("message", "/body/text"), json!(["whole"]));
    assert_eq!(script.column("finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn an_ack_for_a_delivery_whose_end_marker_was_lost_is_no_error() {
    let bytes = [
        deliver_method(1, "q", 1, false),
        content(1, Properties::default(), b"whole"),
    ]
    .concat();
    let (start, end) = bytes.split_at(bytes.len() - 1);
    let mut script = Script::open(60);
    script
        .consume("q")
        .broker(start)
        .unseen(|it| it.broker(end))
        .ack(1)
        .close();
    assert_eq!(script.column("finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn frames_inside_a_body_are_not_taken_for_messages() {
    let bytes = message(
        &[
            b"quoted: ",
            &message(b"invented")[..],
            HEARTBEAT,
            b" and so on",
        ]
        .concat(),
    );
    let (start, rest) = bytes.split_at(
        bytes
            .windows(6)
            .position(|bytes| bytes == b"quoted")
            .unwrap(),
    );
    assert_eq!(
        Script::joined(5672)
            .client(rest)
            .publish("q", "real")
            .column("message", "/body/text"),
        json!(["real"])
    );
    let mut lossy = Script::open(60);
    assert_eq!(
        lossy
            .unseen(|it| it.client(start))
            .client(rest)
            .publish("q", "real")
            .column("message", "/body/text"),
        json!(["real"])
    );
}

#[test]
fn a_protocol_header_inside_a_body_is_no_mismatch() {
    let mut script = Script::joined(5672);
    script
        .broker(HEARTBEAT)
        .broker(b"AMQP\0\0\x09\x01 and so on\xce")
        .deliver("q", 7, "x");
    assert_eq!(script.column("finding", "/code"), json!([]));
    assert_eq!(
        Script::joined(5672)
            .broker(b"AMQPLAIN PLAIN")
            .deliver("q", 7, "x")
            .column("message", "/body/text"),
        json!(["x"])
    );
}

#[test]
fn a_method_is_not_joined_to_the_content_of_a_later_one() {
    let content = |body| content(1, Properties::default(), body);
    let mut script = Script::open(60);
    script
        .client(&publish_method(1, "first"))
        .unseen(|it| it.client(&[content(b"1"), publish_method(1, "second")].concat()));
    script
        .client(HEARTBEAT)
        .client(&content(b"2"))
        .publish("third", "3");
    assert_eq!(
        script.column("message", "/envelope/routing_key"),
        json!(["third"])
    );
    assert_eq!(script.column("finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn a_one_sided_capture_gives_up_a_hole_by_time() {
    let mut script = Script::open(60);
    script
        .unseen(|it| it.publish("q", "lost"))
        .publish("q", "held")
        .wait(5.0);
    let other = script.capture.join(5672);
    script.capture.send(other, Client, &message(b"later"));
    assert_eq!(
        script.only_from(Client).column("message", "/body/text"),
        json!(["held", "later"])
    );
}

#[test]
fn a_retransmission_fills_a_hole_that_the_network_made() {
    let mut script = Script::open(60);
    let lost = script
        .capture
        .segment(script.conn, Client, Ack, &message(b"one"))
        .clone();
    script.capture.segments.pop();
    script
        .capture
        .segment(script.conn, Client, Ack, &message(b"two"));
    script.capture.segments.push(Segment {
        micros: lost.micros + 4_000_000,
        ..lost
    });
    assert_eq!(
        script.column("message", "/body/text"),
        json!(["one", "two"])
    );
    assert_eq!(script.column("finding", "/code"), json!([]));
}

#[test]
fn keepalive_probes_are_no_data_no_hole_and_no_sign_of_life() {
    let probed = |mut script: Script, payload: &[u8]| {
        script.wait(4.0);
        let mut probe = script
            .capture
            .segment(script.conn, Client, Ack, &[])
            .clone();
        (probe.seq, probe.payload) = (probe.seq.wrapping_sub(1), payload.into());
        *script.capture.segments.last_mut().unwrap() = probe;
        script
            .tcp(Broker, Ack)
            .wait(4.0)
            .publish("q", "x")
            .broker(HEARTBEAT);
        assert_eq!(script.column("message", "/body/text"), json!(["x"]));
        script.column("finding", "/code")
    };
    for payload in [&b""[..], b"\0"] {
        assert_eq!(probed(Script::joined(5672), payload), json!([]));
        assert_eq!(
            probed(Script::open(3), payload),
            json!(["heartbeat-missed", "heartbeat-missed"])
        );
    }
}

#[test]
fn reused_ports_are_a_new_connection() {
    let mut capture = Script::open(60).publish("q", "x").close().capture.clone();
    let again = capture.segments.iter().map(|it| Segment {
        micros: it.micros + 1_000_000,
        ..it.clone()
    });
    capture.segments.extend(again.collect::<Vec<_>>());
    let records = capture.records();
    assert_eq!(
        crate::support::of_type(&records, "message")
            .iter()
            .map(|message| &message["conn"])
            .collect::<Vec<_>>(),
        [1, 2]
    );
}

#[test]
fn a_proxy_header_names_the_real_client() {
    let mut capture = Capture::default();
    let mut script = Script {
        conn: capture.connect(5672),
        capture,
        channel: 1,
    };
    script
        .client(b"PROXY TCP4 198.51.100.7 10.0.0.1 4000 5672\r\nAM")
        .client(b"QP\0\0\x09\x01");
    let connection = &script.records("connection")[0];
    assert_eq!(
        (&connection["client"], &connection["proxy"]),
        (&json!("198.51.100.7:4000"), &json!("10.1.0.1:40000"))
    );
}

#[test]
fn other_traffic_is_never_a_connection_even_on_a_brokers_port() {
    let mut state = 1u64;
    let mut noise = |mask: u8| {
        let mut byte = || {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 56) as u8 & mask
        };
        (0..300_000).map(|_| byte()).collect::<Vec<u8>>()
    };
    let download = [
        b"HTTP/1.1 200 OK\r\n\r\n",
        &std::fs::read("captures/hello.pcap").unwrap()[..],
    ]
    .concat();
    let postgres =
        b"Q\0\0\0\x0dselect 1\0T\0\0\0\x21\0\x01?column?\0\0\0\0\0\0\0\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0"
            .to_vec();
    let mysql = b"\x01\0\0\x01\x01\x08\0\0\x02\0\0\0\0\x02\0\0\0".to_vec();
    let mut capture = Capture::default();
    for payload in [noise(0xff), noise(0x09), download, postgres, mysql] {
        for conn in [capture.join(5672), capture.connect(5672), capture.join(80)] {
            payload
                .chunks(1448)
                .for_each(|segment| capture.send(conn, Broker, segment));
        }
    }
    let refused = capture.join(80);
    capture
        .segment(refused, Client, crate::support::wire::Flag::Syn, &[])
        .ack = None;
    capture.segment(refused, Broker, Reset, &[]);
    let records = capture.records();
    assert_eq!(
        (
            &records.last().unwrap()["connections"],
            &records.last().unwrap()["findings"]
        ),
        (&json!(0), &json!(0))
    );
}
