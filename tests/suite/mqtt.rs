//! The decoding of MQTT: its packets, its masks, and streams of which parts were not captured.

use crate::support::mqtt::Version::{V3, V5};
use crate::support::mqtt::{
    Connect, PORT, PUBACK, PUBCOMP, PUBREC, PUBREL, Publish, Talk, ack, packet, string,
    user_property,
};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Flag, Segment, file};
use crate::support::{amqp_inspect, json, of_type, text};
use serde_json::{Value, json};

const SECRET: &str = "s3cret-Pa55";
const DATA: &str = "the application's own words";

pub fn column(records: &[Value], record_type: &str, pointer: &str) -> Value {
    let cell = |record: &&Value| record.pointer(pointer).cloned().unwrap_or_default();
    of_type(records, record_type).iter().map(cell).collect()
}

fn in_single_bytes(capture: &Capture) -> Capture {
    let mut cut = capture.clone();
    cut.segments.clear();
    for whole in &capture.segments {
        if whole.payload.is_empty() {
            cut.segments.push(whole.clone());
        }
        for (index, &byte) in whole.payload.iter().enumerate() {
            cut.segments.push(Segment {
                seq: whole.seq.wrapping_add(index as u32),
                payload: vec![byte],
                ..*whole
            });
        }
    }
    cut
}

/// Removes the segments that hold these bytes.
fn lose(capture: &mut Capture, bytes: &[u8]) {
    let segments = &mut capture.segments;
    segments.retain(|segment| !contains(&segment.payload, bytes));
}

fn contains(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(bytes, part.as_ref()).is_some()
}

fn saved(capture: &Capture, flags: &[&str]) -> Vec<u8> {
    let input = capture.file();
    let mut command = amqp_inspect();
    command.arg(input.path()).args(["-w", "-"]).args(flags);
    command.assert().success().get_output().stdout.clone()
}

fn records_of(capture: &[u8], flags: &[&str]) -> Vec<Value> {
    json(&[&[file(capture).path().to_str().unwrap()], flags].concat())
}

#[test]
fn the_sample_is_healthy_and_its_aliases_are_resolved() {
    let records = json(&["captures/mqtt.pcap", "--show", "all"]);
    assert!(of_type(&records, "finding").is_empty());
    assert_eq!(of_type(&records, "rpc").len(), 1);
    let messages = of_type(&records, "message");
    let deliveries = messages.iter().filter(|it| it["kind"] == "deliver");
    let topics = deliveries.map(|delivery| {
        let is_its_publish = |it: &&&Value| it["id"] == delivery["published_as"];
        let publish = messages.iter().find(is_its_publish).unwrap();
        assert_eq!(publish["body"], delivery["body"]);
        delivery["envelope"]["address"].as_str().unwrap()
    });
    assert_eq!(
        topics.collect::<Vec<_>>().join(" "),
        "home/hall/set replies/phone home/hall/lamp home/hall/lamp home/hall/fan home/hall/fan"
    );
}

#[test]
fn each_level_of_service_is_settled_once_however_the_bytes_arrive() {
    for version in [V3, V5] {
        let mut talk = Talk::logged_in(version, Connect::of("c"));
        let exactly_once = Publish {
            qos: 2,
            ..Publish::new("a/b", 7, "two")
        };
        talk.subscribe("a/#")
            .publish(Publish::new("a/b", 0, "zero"));
        talk.publish(Publish::new("a/b", 7, "one"));
        talk.deliver(Publish::new("a/b", 7, "one"));
        talk.client(&ack(PUBACK, 7)).broker(&ack(PUBACK, 7));
        talk.publish(exactly_once).broker(&ack(PUBREC, 7));
        talk.client(&ack(PUBREL, 7)).broker(&ack(PUBCOMP, 7));
        talk.close();
        for records in [talk.records(), in_single_bytes(&talk.capture).records()] {
            let bodies = column(&records, "message", "/body/text");
            assert_eq!(bodies, json!(["zero", "one", "one", "two"]));
            assert_eq!(column(&records, "settlement", "/message"), json!([3, 2, 4]));
            let outcomes = column(&records, "settlement", "/outcome");
            assert_eq!(outcomes, json!(["ack", "confirm", "confirm"]));
            assert_eq!(column(&records, "finding", "/code"), json!([]));
        }
    }
}

#[test]
fn packet_ids_wrap_and_are_used_again() {
    let mut talk = Talk::logged_in(V3, Connect::of("c"));
    for id in [65_535, 1] {
        talk.publish(Publish::new("a/b", id, "x"));
    }
    talk.broker(&ack(PUBACK, 1));
    let again = Publish::new("a/b", 1, "y");
    talk.publish(again).publish(Publish { dup: true, ..again });
    talk.broker(&ack(PUBACK, 65_535)).broker(&ack(PUBACK, 1));
    let records = talk.close().records();
    assert_eq!(column(&records, "settlement", "/message"), json!([2, 1, 3]));
    assert_eq!(column(&records, "finding", "/code"), json!([]));
}

#[test]
fn a_capture_without_the_brokers_direction_has_every_publish_and_no_warning() {
    let mut talk = Talk::logged_in(V3, Connect::of("c"));
    for id in 1..=3000 {
        talk.publish(Publish::new("a/b", id, "x"));
    }
    let segments = &mut talk.close().capture.segments;
    segments.retain(|segment| segment.destination.port() == PORT);
    let records = talk.records();
    assert_eq!(of_type(&records, "message").len(), 3000);
    assert_eq!(column(&records, "finding", "/code"), json!([]));
}

#[test]
fn a_delivery_belongs_to_the_subscription_that_it_matches() {
    let mut talk = Talk::logged_in(V5, Connect::of("c"));
    talk.subscribe_with("plant/#", &[0x0b, 9], 1);
    talk.subscribe("plant/hall/+").subscribe("$share/g/jobs/+");
    talk.deliver(Publish::new("plant/hall/temp", 0, "1"));
    talk.deliver(Publish::new("plant/hall/temp", 0, "1").with(&[0x0b, 9]));
    talk.deliver(Publish::new("jobs/resize", 0, "2"));
    talk.deliver(Publish::new("left/over", 0, "3"));
    let records = talk.close().records();
    assert_eq!(
        column(&records, "message", "/queue"),
        json!(["plant/hall/+", "plant/#", "$share/g/jobs/+", "left/over"])
    );
    assert_eq!(
        column(&records, "consumer", "/queue"),
        json!(["plant/#", "plant/hall/+", "$share/g/jobs/+", null])
    );
}

#[test]
fn each_subscriber_gets_a_copy_and_a_shared_subscription_takes_turns() {
    for (filter, publishes) in [("t/x", [1, 1]), ("$share/g/t/x", [1, 2])] {
        let mut talk = Talk::logged_in(V5, Connect::of("first"));
        let first = talk.subscribe(filter).conn;
        talk.connect(Connect::of("second")).connack(false, 0);
        let message = Publish::new("t/x", 0, "same");
        talk.subscribe(filter).publish(message).publish(message);
        talk.deliver(message).on(first).deliver(message);
        assert_eq!(
            column(&talk.records(), "message", "/published_as"),
            json!([null, null, publishes[0], publishes[1]])
        );
    }
}

#[test]
fn a_user_property_that_is_repeated_keeps_all_its_values() {
    let properties = [("tag", "a"), ("unit", "C"), ("tag", "b")];
    let properties = properties.map(|(name, value)| user_property(name, value));
    let mut talk = Talk::logged_in(V5, Connect::of("c"));
    talk.publish(Publish::new("t", 0, "").with(&properties.concat()));
    assert_eq!(
        column(&talk.records(), "message", "/properties/headers"),
        json!([{"tag": ["a", "b"], "unit": "C"}])
    );
}

#[test]
fn an_alias_is_not_trusted_after_a_loss() {
    let alias = [0x23, 0, 1];
    let mut talk = Talk::logged_in(V5, Connect::of("c"));
    for topic in ["old/topic", "", "new/topic", ""] {
        talk.publish(Publish::new(topic, 0, "x").with(&alias));
    }
    lose(&mut talk.capture, b"new/topic");
    assert_eq!(
        column(&talk.records(), "message", "/envelope/address"),
        json!(["old/topic", "old/topic", null])
    );
}

/// A conversation with a credential in every place that can hold one.
fn with_secrets() -> Talk {
    let authentication = [vec![0x15], string("SCRAM"), vec![0x16], string(SECRET)].concat();
    let user = format!("device?x-amz-customauthorizer-signature={SECRET}");
    let connect = Connect {
        user: &user,
        password: SECRET,
        will: Some(DATA),
        properties: &[user_property("token", SECRET), user_property("site", DATA)].concat(),
        ..Connect::of("c")
    };
    let mut talk = Talk::connected(V5);
    let block = V5.block(&authentication);
    talk.client(&connect.encode(V5));
    talk.broker(&packet(0xf0, &[&[0x18], &block]));
    talk.client(&packet(0xf0, &[&[0x18], &block]));
    talk.broker(&packet(0x20, &[&[0, 0], &block]));
    talk.client(&packet(0xf0, &[&[0x19], &block]));
    talk.broker(&packet(0xf0, &[&[0], &block]));
    let properties = [
        user_property("Authorization", SECRET),
        user_property("note", DATA),
        vec![0x09],
        string(DATA),
    ];
    talk.publish(Publish::new("a/b", 0, DATA).with(&properties.concat()));
    talk.close();
    talk
}

#[test]
fn credentials_are_masked_and_the_saved_file_decodes_as_before() {
    let capture = with_secrets().capture;
    let input = capture.file();
    let everything = [input.path().to_str().unwrap(), "--show", "all", "--full"];
    let shown = |flags: &[&str]| text(&[&everything, flags].concat());
    assert_eq!(shown(&["--json"]).matches(SECRET).count(), 0);
    assert_eq!(shown(&[]).matches(SECRET).count(), 0);
    assert!(shown(&["--json", "--show-secrets"]).contains(SECRET));

    let file = saved(&capture, &[]);
    assert!(!contains(&file, SECRET) && contains(&file, DATA));
    let original = records_of(&capture.pcap(), &[]);
    assert_eq!(column(&original, "finding", "/code"), json!([]));
    for (record_type, pointer) in [("command", "/args"), ("message", "/properties")] {
        assert_eq!(
            column(&records_of(&file, &[]), record_type, pointer),
            column(&original, record_type, pointer)
        );
    }
}

#[test]
fn no_lost_byte_uncovers_a_credential() {
    let whole = in_single_bytes(&with_secrets().capture);
    for lost in (3..whole.segments.len()).step_by(11) {
        let mut capture = whole.clone();
        capture.segments.remove(lost);
        let file = saved(&capture, &[]);
        let shown = records_of(&file, &["--show-secrets"]);
        assert!(!json!(shown).to_string().contains("cret"), "{lost}");
    }
}

#[test]
fn a_connect_with_a_wrong_length_is_malformed_and_keeps_its_password() {
    let connect = Connect {
        password: SECRET,
        ..Connect::of("c")
    };
    let mut bytes = connect.encode(V3);
    // The user's length now takes in the password too.
    let user_length = bytes.len() - SECRET.len() - 6;
    bytes[user_length] += 2 + SECRET.len() as u8;
    let mut talk = Talk::connected(V3);
    let records = talk.client(&bytes).records();
    assert_eq!(column(&records, "finding", "/code"), json!(["malformed"]));
    assert!(!json!(records).to_string().contains(SECRET));
    assert!(!contains(&saved(&talk.capture, &[]), SECRET));
}

#[test]
fn no_body_hides_the_payload_and_the_will() {
    let connect = Connect {
        will: Some(DATA),
        ..Connect::of("c")
    };
    let mut talk = Talk::logged_in(V3, connect);
    talk.publish(Publish::new("a/b", 0, DATA));
    let shown = records_of(&talk.capture.pcap(), &["--no-body"]);
    assert!(!json!(shown).to_string().contains(DATA));
    let file = saved(&talk.capture, &["--no-body"]);
    assert!(!contains(&file, DATA));
    let sizes = column(&records_of(&file, &[]), "message", "/body/size");
    assert_eq!(sizes, json!([DATA.len()]));
}

#[test]
fn redact_leaves_none_of_the_applications_data() {
    let capture = with_secrets().capture;
    let shown = records_of(&capture.pcap(), &["--redact", "--show", "all"]);
    assert!(!json!(shown).to_string().contains(DATA));
    let file = saved(&capture, &["--redact"]);
    assert!(!contains(&file, DATA) && !contains(&file, SECRET));
    for pointer in [
        "/envelope",
        "/properties/headers/Authorization",
        "/body/size",
    ] {
        assert_eq!(
            column(&records_of(&file, &[]), "message", pointer),
            column(&shown, "message", pointer)
        );
    }
}

#[test]
fn a_late_start_works_out_the_version_on_any_port() {
    let payloads: [&[u8]; 4] = [b"{\"a\":1}", b"", b"\0\0\0\x07", b"\x02\x01\x01"];
    for version in [V3, V5] {
        let mut talk = Talk::joined(version, 9000);
        for payload in payloads {
            talk.publish(Publish::new("plant/temp", 0, payload));
        }
        let sizes = column(&talk.records(), "message", "/body/size");
        assert_eq!(sizes, json!([7, 0, 4, 3]), "{version:?}");
    }
}

#[test]
fn a_stream_is_joined_although_no_segment_starts_with_a_packet() {
    let payload = "x".repeat(85);
    let stream = (1..=40).flat_map(|id| Publish::new("plant/temp", id, &payload).encode(V3));
    let mut talk = Talk::joined(V3, PORT);
    // Each packet has 101 bytes.
    for segment in stream.skip(50).collect::<Vec<_>>().chunks(505) {
        talk.client(segment);
    }
    assert_eq!(of_type(&talk.records(), "message").len(), 39);
}

#[test]
fn an_idle_connection_is_known_by_its_pings() {
    let mut talk = Talk::joined(V3, 9000);
    for _ in 0..4 {
        talk.ping().wait(20.0);
    }
    let records = talk.records();
    assert_eq!(of_type(&records, "command").len(), 8);
    assert_eq!(column(&records, "connection", "/heartbeat"), json!([20]));
    assert_eq!(column(&records, "finding", "/code"), json!([]));
}

#[test]
fn a_hole_damages_one_message_and_no_other() {
    let payload = ["a", "b", "c"].map(|letter| letter.repeat(1000)).concat();
    let bytes = Publish::new("a/b", 1, &payload).encode(V3);
    let mut talk = Talk::logged_in(V3, Connect::of("c"));
    for segment in bytes.chunks(1010) {
        talk.client(segment);
    }
    talk.broker(&ack(PUBACK, 1));
    talk.publish(Publish::new("a/b", 0, "next")).close();
    lose(&mut talk.capture, b"bbbb");
    let records = talk.records();
    assert_eq!(column(&records, "message", "/body/size"), json!([3000, 4]));
    assert_eq!(column(&records, "message", "/body/missing")[0], 1010);
    assert_eq!(column(&records, "finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn an_ack_that_a_search_passes_over_leaves_nothing_unacked() {
    let mut talk = Talk::joined(V3, PORT);
    talk.deliver(Publish::new("a/b", 1, "x"));
    talk.client(&[b"the end of a payload", &ack(PUBACK, 1)[..], b"\x01"].concat());
    assert_eq!(
        column(&talk.close().records(), "finding", "/code"),
        json!([])
    );
}

#[test]
fn answers_that_came_before_the_protocol_was_known_are_not_missed() {
    let mut talk = Talk::joined(V3, PORT);
    talk.broker(&ack(PUBREL, 20));
    talk.client(&Vec::from_iter((1..=20).flat_map(|id| ack(PUBCOMP, id))));
    talk.deliver(Publish::new("a/b", 0, "x")).wait(8.0).close();
    assert_eq!(column(&talk.records(), "finding", "/code"), json!([]));
}

#[test]
fn a_user_property_behind_a_hole_is_not_taken_for_a_publish() {
    // The id of a user property, 0x26, is here also the number of bytes that follow it.
    let properties = [user_property("a", "call-1"), user_property("user", "me")];
    let bytes = Publish::new("a/b", 0, &[b'x'; 28])
        .with(&properties.concat())
        .encode(V5);
    let mut talk = Talk::logged_in(V5, Connect::of("c"));
    talk.client(&bytes[..8]).client(&bytes[8..]).close();
    lose(&mut talk.capture, b"a/b");
    assert_eq!(column(&talk.records(), "message", "/envelope"), json!([]));
}

#[test]
fn a_lost_connect_does_not_hide_the_connection() {
    let mut talk = Talk::logged_in(V5, Connect::of("c"));
    talk.publish(Publish::new("a/b", 1, "x"));
    talk.broker(&ack(PUBACK, 1)).close();
    lose(&mut talk.capture, b"MQTT");
    let records = talk.records();
    assert_eq!(column(&records, "message", "/body/text"), json!(["x"]));
    assert_eq!(column(&records, "finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn a_malformed_packet_is_reported_and_the_next_is_read() {
    let too_many_filters = [string("a"), vec![0]].concat().repeat(100_001);
    let cases = [
        (b"\x36\x02\0\0".to_vec(), "malformed"),
        (b"\x30\xff\xff\xff\xff\x01".to_vec(), "malformed"),
        (b"\x30\x03\0\x09a".to_vec(), "malformed"),
        (b"\x30\x03\0\0\0".to_vec(), "malformed"),
        (b"\x30\x06\0\x01a\x02\x7f\x01".to_vec(), "malformed"),
        (b"\xc0\xff\xff\x7f".to_vec(), "malformed"),
        (b"\xd0\0".to_vec(), "malformed"),
        (Publish::new("a/#", 0, "x").encode(V5), "malformed"),
        (
            packet(0x82, &[&[0, 1, 0], &too_many_filters]),
            "limit-reached",
        ),
    ];
    for (bytes, code) in cases {
        let mut talk = Talk::logged_in(V5, Connect::of("c"));
        talk.client(&bytes).publish(Publish::new("a/b", 0, "next"));
        let records = talk.close().records();
        let start = &bytes[..bytes.len().min(8)];
        let codes = column(&records, "finding", "/code");
        assert_eq!(codes, json!([code]), "{start:?}");
        let last = of_type(&records, "message").pop().unwrap();
        assert_eq!(last["body"]["text"], "next", "{start:?}");
    }
}

#[test]
fn other_traffic_never_becomes_a_connection() {
    let mut state = 5672_u64;
    let mut random = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 56) as u8
    };
    let noise: Vec<u8> = std::iter::repeat_with(&mut random).take(300_000).collect();
    let sparse = noise.iter().map(|&byte| byte * u8::from(random() < 80));
    let floats = (0..5000).flat_map(|step| (2.032 + step as f32 * 1e-6).to_be_bytes());
    let streams = [
        sparse.collect(),
        floats.collect(),
        (0..70_000_u32).flat_map(u32::to_le_bytes).collect(),
        (0..70_000_u32).flat_map(u32::to_be_bytes).collect(),
        b"\x20\x02\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0".repeat(50),
        b"2024-05-01 12:00:03 INFO 200 GET /api/v1/orders/7 0.31 ms\n".repeat(200),
        b"*3\r\n$3\r\nSET\r\n$5\r\na/b/c\r\n$2\r\n20\r\n".repeat(200),
        b"D\0\0\0\x15\0\x02\0\0\0\x0220\0\0\0\x05a/b/c".repeat(200),
        b"\0\0\0\x20\0\0\0\x09\0\0\x30\x11\0\x0aproducer-1\0\0\x01\0\0\x75\x30\0\0\0\0\0"
            .repeat(200),
        b"\xac\xed\0\x05t\0\x05item1t\0\x05a/b/1t\0\x05a/b/2t\0\x04done".repeat(200),
        noise,
    ];
    let mut capture = Capture::default();
    for stream in &streams {
        for size in [4, 7, 61, 1448] {
            for conn in [
                capture.join(9000),
                capture.join(PORT),
                capture.connect(9000),
            ] {
                for (index, segment) in stream.chunks(size).take(600).enumerate() {
                    let side = if index / 100 % 2 == 0 { Client } else { Broker };
                    capture.segment(conn, side, Flag::Ack, segment);
                }
            }
        }
    }
    let mut records = capture.records();
    records.retain(|record| record["protocol"] == "mqtt");
    assert_eq!(column(&records, "connection", "/client"), json!([]));
}

#[test]
fn a_late_start_keeps_the_zero_with_which_a_binary_payload_begins() {
    let sizes = |version, payloads: &[&[u8]]| {
        let mut talk = Talk::joined(version, PORT);
        for payload in payloads {
            talk.publish(Publish::new("plant/temp", 0, payload));
        }
        column(&talk.records(), "message", "/body/size")
    };
    let binary: [&[u8]; 4] = [b"\0\0\0\x07", b"\0A", b"\0", b"\0\x01\xf4\xff"];
    assert_eq!(sizes(V3, &binary), json!([4, 2, 1, 4]));
    assert_eq!(sizes(V5, &[b"1", b"ON", binary[0]]), json!([1, 2, 4]));
    assert_eq!(sizes(V5, &[b"\x08\x01\x12\x0bboiler room"]), json!([15]));
}

#[test]
fn a_body_is_marked_until_a_packet_shows_the_version() {
    let reading = b"\xfe\x81\x90\x01";
    let expiry = [0x02, 0, 0, 0, 60];
    let mut talk = Talk::joined(V5, PORT);
    talk.publish(Publish::new("plant/temp", 0, reading))
        .publish(Publish::new("plant/temp", 0, &reading[..3]))
        .publish(Publish::new("plant/temp", 0, reading).with(&expiry))
        .publish(Publish::new("plant/temp", 0, &reading[..3]));
    let records = talk.records();
    assert_eq!(
        column(&records, "message", "/body/size"),
        json!([4, 4, 4, 3])
    );
    assert_eq!(
        column(&records, "message", "/envelope/ambiguous_body"),
        json!([
            "may lack a leading zero",
            "may have an extra leading zero",
            null,
            null
        ])
    );
    assert_eq!(
        column(&records, "command", "/args/inferred_version"),
        json!([null, null, 5, 5])
    );
}

#[test]
fn a_later_packet_in_the_first_segment_shows_the_version() {
    for (version, first) in [(V5, &b"\xfe\x81\x90"[..]), (V3, b"\0\xfe\x81")] {
        let payloads = [first, b"{\"a\":1}"];
        let packets = payloads.map(|it| Publish::new("plant/temp", 0, it).encode(version));
        let records = Talk::joined(version, PORT)
            .client(&packets.concat())
            .records();
        assert_eq!(column(&records, "message", "/body/size"), json!([3, 7]));
        assert_eq!(
            column(&records, "message", "/envelope/ambiguous_body"),
            json!([null, null])
        );
    }
}

#[test]
fn a_user_name_that_is_a_token_is_masked_and_not_saved() {
    let web_token = format!("eyJ{SECRET}");
    for (user, password) in [(SECRET, ""), (&web_token, "unused")] {
        let connect = Connect {
            user,
            password,
            ..Connect::of("meter")
        };
        let capture = Talk::logged_in(V3, connect).close().capture.file();
        let saved = file(b"");
        let [capture, saved] = [&capture, &saved].map(|file| file.path().to_str().unwrap());
        assert!(!text(&[capture, "--json", "--show", "all", "-w", saved]).contains(SECRET));
        assert!(!String::from_utf8_lossy(&std::fs::read(saved).unwrap()).contains(SECRET));
        assert!(text(&[capture, "--json", "--show-secrets"]).contains(SECRET));
    }

    let with_method = [&[0x15][..], &string("SCRAM-SHA-1")].concat();
    for (user, password, properties) in [
        ("app", "pw", &[][..]),
        ("app", "", &with_method),
        ("hub/meter/?api-version=2021-04-12", "", &[]),
    ] {
        let connect = Connect {
            user,
            password,
            properties,
            ..Connect::of("meter")
        };
        let records = Talk::logged_in(V5, connect).close().records();
        assert_eq!(column(&records, "connection", "/user"), json!([user]));
    }
}

#[test]
fn too_many_alike_subscriptions_are_reported() {
    for (count, codes) in [(256, json!([])), (257, json!(["limit-reached"]))] {
        let mut talk = Talk::logged_in(V3, Connect::of("gateway"));
        for device in 0..count {
            talk.subscribe(&format!("plant/+/{device}"));
        }
        assert_eq!(column(&talk.close().records(), "finding", "/code"), codes);
    }
}

#[test]
fn topics_that_differ_only_in_dots_and_slashes_are_two_routes() {
    let mut talk = Talk::logged_in(V3, Connect::of("sensor"));
    for topic in ["a/b", "a.b", "a.b"] {
        talk.publish(Publish::new(topic, 0, DATA));
    }
    let capture = file(&talk.close().capture.pcap());
    let report = text(&[capture.path().to_str().unwrap()]);
    assert!(report.contains("a/b and others"), "{report}");
    assert!(report.contains("publish ×2"), "{report}");
}

#[test]
fn a_client_that_publishes_and_leaves_before_any_answer_is_churn() {
    let mut capture = Capture::default();
    for _ in 0..30 {
        let conn = capture.connect(PORT);
        capture.send(conn, Client, &Connect::of("sensor").encode(V3));
        capture.send(conn, Client, &Publish::new("a", 0, DATA).encode(V3));
        capture.segment(conn, Client, Flag::Fin, &[]);
        capture.wait(0.1);
    }
    let capture = file(&capture.pcap());
    let records = json(&[capture.path().to_str().unwrap()]);
    let codes = column(&records, "finding", "/code");
    assert!(
        codes
            .as_array()
            .unwrap()
            .contains(&json!("connection-churn")),
        "{codes}"
    );
}
