//! Decoding RabbitMQ's stream protocol: commands, entries, recognition and damage.

use serde_json::{Value, json};

use crate::support::amqp10::message;
use crate::support::rabbitmq_stream::*;
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Flag, Side};
use crate::support::{self, of_type};

/// Returns the value at a JSON pointer in each record of a type.
pub fn column(records: &[Value], record_type: &str, pointer: &str) -> Vec<Value> {
    let records = of_type(records, record_type).into_iter();
    records
        .map(|record| record.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

fn numbered(number: u64) -> Bytes {
    message(&format!("m-{number}"), format!("body {number}").as_bytes())
}

fn entries(numbers: std::ops::Range<u64>) -> Vec<Bytes> {
    numbers.map(|number| entry(&numbered(number))).collect()
}

/// Sends a frame of which the capture lacks a part.
fn send_with_hole(talk: &mut Talk, from: Side, frame: &[u8], hole: std::ops::Range<usize>) {
    talk.send(from, &frame[..hole.start]);
    talk.capture
        .segment(talk.conn, from, Flag::Ack, &frame[hole.clone()]);
    talk.capture.segments.pop();
    talk.send(from, &frame[hole.end..]);
}

#[test]
fn the_sample_is_healthy_and_each_delivery_has_its_publish() {
    let records = support::json(&["captures/streams.pcap"]);
    assert_eq!(of_type(&records, "finding").len(), 0);
    let links = column(&records, "message", "/published_as");
    assert_eq!(links.len(), 54);
    assert_eq!(links.iter().filter(|link| !link.is_null()).count(), 27);
}

#[test]
fn every_compression_gives_its_messages_and_one_confirm_settles_them() {
    for (compression, label) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let batch = [sub_entry(compression, &[numbered(0), numbered(1)])];
        let mut talk = Talk::opened();
        talk.publisher("s").subscribe("s", 5, &[]);
        talk.send(Client, &publish(7, &batch))
            .send(Broker, &confirm([7]));
        talk.send(Broker, &deliver(40, None, &batch)).close();

        let records = talk.capture.records();
        assert_eq!(
            column(&records, "message", "/envelope"),
            [
                json!({"address": "s", "publishing_id": 7, "compression": label}),
                json!({"address": "s", "publishing_id": 7, "compression": label}),
                json!({"address": "s", "offset": 40, "compression": label}),
                json!({"address": "s", "offset": 41, "compression": label}),
            ]
        );
        assert_eq!(
            column(&records, "message", "/body/text")[2..],
            ["body 0", "body 1"]
        );
        assert_eq!(column(&records, "settlement", "/outcome"), ["confirm"; 2]);
        assert_eq!(of_type(&records, "finding").len(), 0, "{label}");
    }
}

#[test]
fn a_message_in_the_senders_own_format_is_a_body() {
    let mut talk = Talk::opened();
    let raw = [entry(b"plain text"), entry(b"\0\0\0\0\x07avro"), entry(b"")];
    talk.publisher("s").send(Client, &publish(1, &raw));
    let records = talk.send(Broker, &confirm(1..4)).close().capture.records();
    assert_eq!(column(&records, "message", "/body/size"), [10, 9, 0]);
    assert_eq!(of_type(&records, "finding").len(), 0);
}

#[test]
fn version_2_of_publish_has_filter_values() {
    let item = |id, filter: Bytes| [long(id), filter, entry(&numbered(id))].concat();
    let items = counted([item(1, name("emea")), item(2, short(u16::MAX))]);
    let mut talk = Talk::opened();
    talk.publisher("s")
        .send(Client, &versioned(PUBLISH, 2, &[vec![0], items]));
    let values = column(
        &talk.capture.records(),
        "message",
        "/properties/filter_value",
    );
    assert_eq!(values, [json!("emea"), Value::Null]);
}

#[test]
fn arguments_are_shown_by_name() {
    let mut talk = Talk::opened();
    talk.ask(31, &[name("s"), short(5), long(1234), properties(&[])]);
    talk.answer(31, OK, &[short(4), long(17)]);
    talk.ask(28, &[name("s")]);
    talk.answer(
        28,
        OK,
        &[counted([[name("first_chunk_id"), long(u64::MAX)].concat()])],
    );
    talk.ask(24, &[name("eu"), name("orders")]);
    talk.answer(24, OK, &[counted([name("orders-eu")])]);
    talk.send(Broker, &frame(40, &[name("from a later release")]));

    let records = talk.capture.records();
    let arguments = column(&records, "command", "/args");
    let [resolve, resolved, _, stats, _, routed, unknown] = arguments.last_chunk().unwrap();
    assert_eq!(resolve["offset_type"], "timestamp");
    assert_eq!(resolve["timestamp"], 1234);
    assert_eq!(resolved["offset"], 17);
    assert_eq!(stats["stats"], json!({"first_chunk_id": -1}));
    assert_eq!(routed["streams"], json!(["orders-eu"]));
    assert_eq!(*unknown, json!({"key": 40, "version": 1}));
    assert_eq!(of_type(&records, "finding").len(), 0);
}

#[test]
fn a_super_stream_joins_the_topology() {
    let lists = [["orders-eu", "orders-us"], ["eu", "us"]].map(|list| counted(list.map(name)));
    let arguments = properties(&[("max-age", "7D")]);
    let mut talk = Talk::opened();
    talk.call(
        CREATE_SUPER_STREAM,
        &[name("orders"), lists.concat(), arguments],
        OK,
    );
    let file = talk.capture.file();
    let topology = support::text(&[file.path().to_str().unwrap(), "--show", "topology"]);
    for expected in ["super-stream", "orders-eu", "orders-us", "max-age"] {
        assert!(topology.contains(expected), "{expected}: {topology}");
    }
}

#[test]
fn an_open_connection_is_recognised_by_any_of_its_frequent_frames() {
    let batch = [sub_entry(LZ4, &[numbered(0)])];
    let raw = [entry(b"one"), entry(b"two")];
    for (from, frame) in [
        (Client, publish(1, &entries(0..9))),
        (Client, publish(1, &batch)),
        (Client, publish(1, &raw)),
        (Client, credit(1)),
        (Client, frame(HEARTBEAT, &[])),
        (Broker, confirm(1..900)),
        (Broker, deliver(0, None, &batch)),
        (Broker, deliver(0, Some(0), &raw)),
    ] {
        let mut talk = Talk::joined();
        talk.send(from, &[b"the end of an earlier frame", &frame[..]].concat());
        let records = talk.send(from, &frame).send(from, &frame).capture.records();
        assert_eq!(
            column(&records, "connection", "/protocol"),
            ["rabbitmq-stream"]
        );
        assert_eq!(of_type(&records, "frame").len(), 3, "{frame:?}");
    }
}

#[test]
fn other_traffic_is_no_connection() {
    // Kafka's requests also start with a size, a key and a version.
    let kafka = |key, version, client: &str| {
        versioned(key, version, &[int(1), name(client), name("PLAIN"), int(0)])
    };
    let mut samples: Vec<Bytes> = Vec::new();
    for key in 1..32 {
        samples.extend([
            kafka(key, 1, ""),
            kafka(key, 1, "app"),
            kafka(key, 2, "app"),
        ]);
    }
    let noise = |number: usize| crc32fast::hash(&int(number));
    samples.extend([
        (0..50_000)
            .flat_map(|number| noise(number).to_be_bytes())
            .collect(),
        (0..50_000)
            .flat_map(|number| short(noise(number) as u16 % 24))
            .collect(),
        (0..50_000)
            .flat_map(|number| int(noise(number) as usize % 24))
            .collect(),
        // Half of these bytes are zero, and the others are small.
        (0..300_000)
            .map(|number| (noise(number) % 8).saturating_sub(4) as u8)
            .collect(),
        b"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n".into(),
        b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n".into(),
        b"B\0\0\0\x14\0\0\0\x02\0\x01\0\x01\0\0\0\x01\0\x01".into(),
    ]);
    let mut capture = Capture::default();
    for sample in &samples {
        for conn in [capture.connect(7001), capture.join(7001)] {
            for _ in 0..4 {
                capture.send(conn, Client, sample);
            }
        }
    }
    assert_eq!(of_type(&capture.records(), "connection").len(), 0);
}

#[test]
fn a_hole_costs_only_the_messages_that_it_touches() {
    let size = entry(&numbered(0)).len();
    let mut talk = Talk::opened();
    talk.publisher("s").subscribe("s", 5, &[]);
    // Each hole starts at the last byte of the second message, and ends inside the fourth.
    let chunk = deliver(100, None, &entries(0..8));
    let start = chunk.len() - 6 * size - 1;
    send_with_hole(&mut talk, Broker, &chunk, start..start + size + 10);
    let published = publish(100, &entries(0..8));
    let start = published.len() - 6 * (size + 8) - 1;
    send_with_hole(&mut talk, Client, &published, start..start + size + 30);

    talk.send(Broker, &confirm(100..108));

    let records = talk.close().capture.records();
    let kept = [100, 101, 104, 105, 106, 107];
    assert_eq!(column(&records, "message", "/envelope/offset")[..6], kept);
    assert_eq!(
        column(&records, "message", "/envelope/publishing_id")[6..],
        kept
    );
    assert_eq!(column(&records, "message", "/body/text")[2], "body 4");
    assert_eq!(column(&records, "message", "/body/missing")[1], 1);
    assert!(
        column(&records, "finding", "/code")
            .iter()
            .all(|code| code == "capture-gap")
    );
}

#[test]
fn a_stream_keeps_its_name_across_a_loss_unless_its_id_may_have_been_reused() {
    let address_after = |lose: fn(&mut Talk)| {
        let mut talk = Talk::opened();
        lose(talk.publisher("old"));
        talk.send(Client, &publish(9, &entries(0..1))).close();
        column(&talk.capture.records(), "message", "/envelope/address")
    };
    let a_publish = |talk: &mut Talk| {
        talk.capture
            .segment(talk.conn, Client, Flag::Ack, &publish(1, &entries(0..1)));
        talk.capture.segments.pop();
    };
    let the_requests = |talk: &mut Talk| {
        let before = talk.capture.segments.len();
        talk.call(DELETE_PUBLISHER, &[vec![0]], OK).publisher("new");
        let mut later = talk.capture.segments.split_off(before);
        later.retain(|segment| segment.source.port() == 5552);
        talk.capture.segments.extend(later);
    };
    assert_eq!(address_after(a_publish), ["old"]);
    assert_eq!(address_after(the_requests), [Value::Null]);
}

#[test]
fn what_is_malformed_is_reported_and_the_rest_is_read() {
    let mut bad_gzip = sub_entry(GZIP, &[numbered(0)]);
    *bad_gzip.last_mut().unwrap() ^= 1;
    let mut wrong_count = sub_entry(UNCOMPRESSED, &[]);
    wrong_count[2] = 3;
    for bad in [
        publish(1, &[bad_gzip]),
        publish(1, &[wrong_count]),
        publish(1, &[sub_entry(7, &[numbered(0)])]),
        publish(1, &[int(1000)]),
        frame(CREATE, &[int(1), name("s"), int(u32::MAX as usize)]),
        frame(SUBSCRIBE, &[int(1), vec![0], name("s"), short(9), short(1)]),
        b"not a frame at all".into(),
    ] {
        let mut talk = Talk::opened();
        talk.publisher("s").send(Client, &bad);
        talk.send(Client, &publish(2, &entries(5..6)))
            .send(Broker, &confirm([2]));
        let records = talk.close().capture.records();
        assert_eq!(
            column(&records, "finding", "/code"),
            ["malformed"],
            "{bad:?}"
        );
        assert_eq!(column(&records, "message", "/body/text"), ["body 5"]);
    }
}

#[test]
fn the_sub_entries_of_a_frame_share_one_limit() {
    let large = sub_entry(ZSTD, &[vec![b'x'; 50 << 20]]);
    let mut talk = Talk::opened();
    talk.publisher("s")
        .send(Client, &publish(1, &[large.clone(), large.clone(), large]));
    let file = talk.close().capture.file();
    let records = support::json(&[file.path().to_str().unwrap(), "--no-body"]);
    assert_eq!(of_type(&records, "message").len(), 2);
    assert_eq!(column(&records, "finding", "/code"), ["limit-reached"]);
}
