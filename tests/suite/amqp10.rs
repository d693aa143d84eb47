//! AMQP 1.0: values, links, loss and limits.

use crate::support::amqp10::*;
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Flag};
use serde_json::{Value, json};

fn publishing() -> Talk {
    let mut talk = Talk::begun();
    talk.publisher(0, "orders");
    talk
}

fn published(payloads: &[Bytes]) -> Talk {
    let mut talk = publishing();
    for (id, payload) in (0..).zip(payloads) {
        talk.transfer(Client, 0, id, payload);
    }
    talk
}

#[test]
fn values_of_every_kind() {
    let cases = [
        (vec![0x56, 1], json!(true)),
        (vec![0x44], json!(0)),
        (
            vec![0x80, 255, 255, 255, 255, 255, 255, 255, 255],
            json!(u64::MAX),
        ),
        (vec![0x55, 0x80], json!(-128)),
        (vec![0x61, 0xff, 0xfe], json!(-2)),
        (vec![0x72, 0x7f, 0xc0, 0, 0], json!("NaN")),
        (vec![0x82, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0], json!(1.5)),
        (vec![0x74, 0x31, 0x80, 0x01, 0x3a], json!("3.14")),
        (vec![0x73, 0, 1, 0xf6, 0], json!("😀")),
        (vec![0x83, 0, 0, 0, 0, 0, 0, 1, 0], json!(256)),
        (
            [vec![0x98], (0..16).collect()].concat(),
            json!("00010203-0405-0607-0809-0a0b0c0d0e0f"),
        ),
        (vec![0xa1, 1, 0xff], json!({"base64": "/w=="})),
        (binary(b"hi"), json!({"base64": "aGk="})),
        (vec![0x45], json!([])),
        (vec![0xe0, 2, 3, 0x40], json!([null, null, null])),
        (
            vec![0xe0, 6, 1, 0, 0x53, 7, 0x50, 9],
            json!([{"descriptor": 7, "value": 9}]),
        ),
        (
            compound(
                0xd1,
                4,
                &[uint(1), null(), list(&[flag(true)]), null()].concat(),
            ),
            json!({"1": null, "[true]": null}),
        ),
        (
            [vec![0], symbol("x:y"), described(ACCEPTED, list(&[]))].concat(),
            json!({"descriptor": "x:y", "value": {"descriptor": 0x24, "value": []}}),
        ),
    ];
    let (encoded, expected): (Vec<_>, Vec<_>) = cases
        .into_iter()
        .map(|(it, json)| (described(VALUE, it), json))
        .unzip();
    let talk = published(&encoded);
    assert_eq!(
        talk.select("message", &["/body/value"]),
        Value::from(expected)
    );
    assert_eq!(talk.findings(), [""; 0]);
}

#[test]
fn all_sections_and_joined_bodies() {
    let entry = |code, key| described(code, map(&[(key, uint(1))]));
    let everything = [
        composite(0x70, &[flag(true), null(), uint(500)]),
        entry(0x71, "hop"),
        entry(ANNOTATIONS, "note"),
        composite(PROPERTIES, &[uint(7), null(), string("orders")]),
        entry(0x74, "own"),
        described(DATA, binary(b"one ")),
        described(DATA, binary(b"two")),
        entry(0x78, "sum"),
    ];
    let sequences = [
        composite(SEQUENCE, &[uint(1)]),
        composite(SEQUENCE, &[uint(2)]),
    ];
    let properties = json!({
        "durable": true, "ttl": 500, "message_id": 7, "to": "orders", "headers": {"own": 1},
        "annotations": {"note": 1}, "delivery_annotations": {"hop": 1}, "footer": {"sum": 1},
    });
    assert_eq!(
        published(&[everything.concat(), sequences.concat()])
            .select("message", &["/properties", "/body"]),
        json!([[properties, {"size": 7, "text": "one two"}], [{}, {"size": 28, "format": "amqp", "value": [1, 2]}]])
    );
}

#[test]
fn symbolic_descriptors() {
    let named = |name, value| [vec![0], symbol(name), value].concat();
    let mut talk = Talk::begun();
    talk.link(
        Client,
        0,
        named("amqp:target:list", list(&[string("orders")])),
    );
    let transfer = named("amqp:transfer:list", list(&[uint(0), uint(0)]));
    talk.frame(
        Client,
        &[transfer, named("amqp:amqp-value:*", string("hi"))].concat(),
    );
    talk.dispose(Broker, 0, 0, named("amqp:accepted:list", vec![0x45]));
    assert_eq!(
        talk.select("message", &["/envelope/address", "/body/value"]),
        json!([["orders", "hi"]])
    );
    assert_eq!(talk.select("settlement", &["/outcome"]), json!(["confirm"]));
}

#[test]
fn jms_without_a_stated_type_and_with_typed_ids() {
    let marks = described(
        ANNOTATIONS,
        map(&[
            ("x-opt-jms-dest", vec![0x51, 1]),
            ("x-opt-jms-reply-to", vec![0x51, 2]),
        ]),
    );
    let with = |id, correlation, content_type, body| {
        let fields = [
            id,
            null(),
            string("news"),
            null(),
            string("r"),
            correlation,
            content_type,
        ];
        [marks.clone(), composite(PROPERTIES, &fields), body].concat()
    };
    let talk = published(&[
        with(
            vec![0x53, 7],
            binary(&[0xab]),
            symbol("text/plain"),
            described(DATA, binary(b"hi")),
        ),
        with(
            string("a"),
            string("ID:AMQP_UUID:b"),
            null(),
            described(VALUE, binary(b"hi")),
        ),
    ]);
    let pointers = [
        "/jms/message_type",
        "/jms/headers/JMSMessageID",
        "/jms/headers/JMSCorrelationID",
        "/jms/body",
    ];
    assert_eq!(
        talk.select("message", &pointers),
        json!([
            ["text", "ID:AMQP_ULONG:7", "ID:AMQP_BINARY:AB", "hi"],
            ["bytes", "ID:AMQP_NO_PREFIX:a", "ID:AMQP_STRING:ID:AMQP_UUID:b", {"base64": "aGk="}],
        ])
    );
    let destinations = talk.select(
        "message",
        &["/jms/headers/JMSDestination", "/jms/headers/JMSReplyTo"],
    );
    assert_eq!(destinations[0], json!(["topic://news", "temp-queue://r"]));
}

#[test]
fn credentials_are_masked_however_the_frame_ends_up() {
    let response = binary(b"\0app\0hunter2");
    let init = sasl(0x41, &[symbol("PLAIN"), response.clone()]);
    let challenged = [
        sasl(0x41, &[symbol("PLAIN")]),
        sasl(0x43, std::slice::from_ref(&response)),
    ]
    .concat();
    let swapped = sasl(0x41, &[response, symbol("PLAIN")]);
    let altered = |at: usize, byte| [&init[..at], &[byte], &init[at + 1..]].concat();
    let (wrong_type, wrong_count) = (altered(5, 0), altered(19, 9));
    for (login, user) in [
        (&init, true),
        (&challenged, true),
        (&swapped, false),
        (&wrong_type, false),
        (&wrong_count, false),
    ] {
        let mut talk = Talk::connect();
        talk.send(Client, SASL_HEADER)
            .send(Broker, SASL_HEADER)
            .send(Client, login);
        assert_eq!(
            talk.select("connection", &["/user"]),
            json!([user.then_some("app")])
        );
        let (file, saved) = (talk.capture.file(), crate::support::wire::file(b""));
        let (path, saved_path) = (
            file.path().to_str().unwrap(),
            saved.path().to_str().unwrap(),
        );
        let shown = crate::support::text(&[path, "--show", "all", "--json", "-w", saved_path]);
        // The base64 of the whole response.
        assert!(!shown.contains("hunter2") && !shown.contains("AGFwcABodW50ZXIy"));
        assert!(
            !std::fs::read(saved_path)
                .unwrap()
                .windows(7)
                .any(|it| it == b"hunter2")
        );
        assert_eq!(
            crate::support::text(&[path, "--json", "--show-secrets"]).contains("AGFwcABodW50ZXIy"),
            user
        );
    }
}

#[test]
fn a_credential_behind_a_hole_is_not_exported() {
    let init = sasl(0x41, &[symbol("PLAIN"), binary(b"\0app\0hunter2")]);
    for hole in [0..20, 12..20] {
        let mut talk = Talk::connect();
        talk.send(Client, &[SASL_HEADER, &init[..hole.start]].concat())
            .send(Broker, SASL_HEADER);
        talk.send(Client, &init[hole.clone()])
            .lose()
            .send(Client, &init[hole.end..])
            .open(&[], &[]);
        let (file, saved) = (talk.capture.file(), crate::support::wire::file(b""));
        crate::support::text(&[
            file.path().to_str().unwrap(),
            "--json",
            "-w",
            saved.path().to_str().unwrap(),
        ]);
        let saved = std::fs::read(saved.path()).unwrap();
        assert!(
            saved.windows(6).any(|it| it == b"broker")
                && !saved.windows(7).any(|it| it == b"hunter2")
        );
    }
}

#[test]
fn interleaved_and_aborted_deliveries() {
    let (long, given_up) = (message("long", &[b'x'; 40]), message("given up", b"never"));
    let mut talk = publishing();
    talk.publisher(1, "other")
        .part(Client, 0, 0, &long[..10])
        .transfer(Client, 1, 1, &message("short", b""));
    talk.frame(
        Client,
        &[&composite(TRANSFER, &[uint(0)]), &long[10..]].concat(),
    );
    let aborted = [null(), flag(true), null(), null(), null(), flag(true)];
    talk.part(Client, 0, 2, &given_up)
        .transfer_with(Client, 0, 2, &aborted, b"");
    talk.dispose(Broker, 0, 1, composite(ACCEPTED, &[])).close();
    assert_eq!(
        talk.select(
            "message",
            &["/properties/message_id", "/envelope/address", "/body/size"]
        ),
        json!([["short", "other", 0], ["long", "orders", 40]])
    );
    assert_eq!(talk.select("settlement", &["/message"]), json!([2, 1]));
    assert_eq!(talk.findings(), [""; 0]);
}

#[test]
fn only_a_receivers_terminal_outcome_settles_and_ids_wrap() {
    let mut talk = Talk::begun();
    talk.consumer(0, "/queues/a%20b");
    for id in [u32::MAX - 1, u32::MAX, 0, 1, 2] {
        talk.transfer(Broker, 0, id, &message(&id.to_string(), b""));
    }
    talk.say(
        Client,
        DISPOSITION,
        &[
            flag(true),
            uint(2),
            null(),
            flag(false),
            composite(0x23, &[uint(0), vec![0x44]]),
        ],
    );
    talk.say(
        Broker,
        DISPOSITION,
        &[
            flag(false),
            uint(2),
            null(),
            flag(false),
            composite(ACCEPTED, &[]),
        ],
    );
    talk.dispose(Client, u32::MAX, 0, composite(ACCEPTED, &[]));
    talk.settle(Client, u32::MAX - 1, REJECTED)
        .settle(Client, 1, RELEASED)
        .settle(Client, 2, MODIFIED);
    assert_eq!(
        talk.select("settlement", &["/message", "/outcome"]),
        json!([
            [2, "ack"],
            [3, "ack"],
            [1, "reject"],
            [4, "release"],
            [5, "modify"]
        ])
    );
    assert_eq!(
        talk.select("consumer", &["/consumer_tag", "/queue", "/deliveries"]),
        json!([["link-0", "a b", 5]])
    );
}

#[test]
fn an_ack_in_a_transaction_counts_once_it_is_committed() {
    for (fail, answer, outcomes) in [
        (false, ACCEPTED, json!(["ack"])),
        (true, ACCEPTED, json!([])),
        (false, REJECTED, json!([])),
    ] {
        let mut talk = Talk::begun();
        talk.consumer(0, "q").link(Client, 1, composite(0x30, &[]));
        talk.transfer(Client, 1, 0, &described(VALUE, composite(0x31, &[])));
        talk.dispose(Broker, 0, 0, composite(0x33, &[binary(b"tx")]))
            .transfer(Broker, 0, 0, &message("m", b""));
        talk.dispose(
            Client,
            0,
            0,
            composite(0x34, &[binary(b"tx"), composite(ACCEPTED, &[])]),
        );
        talk.transfer(
            Client,
            1,
            1,
            &described(VALUE, composite(0x32, &[binary(b"tx"), flag(fail)])),
        );
        talk.settle(Broker, 1, answer).close();
        assert_eq!(talk.select("settlement", &["/outcome"]), outcomes);
        assert_eq!(talk.select("message", &["/kind"]), json!(["deliver"]));
        assert!(
            talk.select("command", &["/args/request/type"])
                .as_array()
                .unwrap()
                .contains(&json!("discharge"))
        );
        assert_eq!(talk.findings(), [""; 0]);
    }
}

#[test]
fn a_delivery_is_matched_with_its_publish_by_rabbitmqs_route() {
    let body = described(DATA, binary(b"same"));
    let routed = |key| {
        described(
            ANNOTATIONS,
            map(&[("x-exchange", string("x")), ("x-routing-key", string(key))]),
        )
    };
    let mut talk = Talk::begun();
    talk.publisher(0, "/exchanges/x/a")
        .publisher(1, "/exchange/x/b")
        .consumer(2, "/queues/q");
    talk.transfer(Client, 0, 0, &body)
        .transfer(Client, 1, 1, &body);
    talk.transfer(Broker, 2, 0, &[routed("b"), body].concat());
    assert_eq!(
        talk.select("message", &["/published_as", "/queue"])[2],
        json!([2, "q"])
    );
}

#[test]
fn it_is_recognised_on_any_port_in_mid_stream_and_from_one_side() {
    let mut capture = Capture::default();
    let mut talk = Talk {
        broker_channel_offset: 10,
        conn: capture.join(9000),
        capture,
        channel: 0,
    };
    talk.send(Broker, b"the end of an earlier body");
    for id in 5..9 {
        talk.transfer(Broker, 0, id, &message("m", b"hi"));
    }
    talk.capture
        .segments
        .retain(|segment| segment.source.port() == 9000);
    let expected = [5, 6, 7, 8].map(|id| json!(["deliver", {"delivery_id": id, "settled": false}]));
    assert_eq!(
        talk.select("message", &["/kind", "/envelope"]),
        json!(expected)
    );
    assert_eq!(
        talk.select("connection", &["/protocol", "/mid_stream"]),
        json!([["amqp-1.0", true]])
    );
    assert_eq!(talk.findings(), [""; 0]);
}

#[test]
fn other_traffic_with_a_like_frame_head_is_not_taken_for_it() {
    let mut capture = Capture::default();
    let conn = capture.join(5672);
    for _ in 0..5 {
        capture.send(conn, Client, &frame(0, b"\0\x53\x14 is no list"));
    }
    assert_eq!(
        crate::support::of_type(&capture.records(), "connection").len(),
        0
    );
}

#[test]
fn no_lost_segment_adds_or_alters_a_message() {
    let mut talk = publishing();
    let start = talk.capture.segments.len();
    let streamed = [
        message("streamed", b"first"),
        described(DATA, binary(b"second")),
    ];
    talk.part(Client, 0, 0, &streamed[0])
        .transfer(Client, 0, 0, &streamed[1]);
    for id in 1..3 {
        let whole = message(&id.to_string(), &[b'a' + id as u8; 90]);
        talk.part(Client, 0, id, &whole[..50])
            .part(Client, 0, id, &whole[50..80])
            .transfer(Client, 0, id, &whole[80..]);
    }
    talk.transfer(Client, 0, 3, &message("last", b"end"))
        .close();
    let pointers = [
        "/envelope",
        "/properties",
        "/body/size",
        "/body/text",
        "/body/missing",
    ];
    let all = talk.select("message", &pointers);
    let segments = talk.capture.segments.clone();
    let sent: Vec<_> = (start..segments.len())
        .filter(|&at| !segments[at].payload.is_empty())
        .take(8)
        .collect();
    for lost in
        (0..sent.len()).flat_map(|first| (first + 1..=sent.len()).map(move |end| first..end))
    {
        talk.capture.segments = segments.clone();
        sent[lost.clone()]
            .iter()
            .rev()
            .for_each(|&at| drop(talk.capture.segments.remove(at)));
        let shown = talk.select("message", &pointers);
        for message in shown.as_array().unwrap() {
            let original = all
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it[0] == message[0])
                .unwrap();
            assert_eq!(
                (&message[1], &message[2]),
                (&original[1], &original[2]),
                "{lost:?}"
            );
            let (text, whole) = (message[3].as_str().unwrap(), original[3].as_str().unwrap());
            assert!(
                whole.starts_with(text) && message[4].is_null() == (text == whole),
                "{lost:?}"
            );
        }
        assert_eq!(
            shown.as_array().unwrap().last(),
            all.as_array().unwrap().last()
        );
        assert!(
            talk.findings()
                .iter()
                .all(|code| code == "capture-gap" || code == "unconfirmed")
        );
    }
}

#[test]
fn a_hole_in_a_body_is_counted_and_keeps_the_place() {
    let transfer = [
        composite(TRANSFER, &[uint(0), uint(0)]),
        message("holed", &[b'x'; 100]),
    ]
    .concat();
    let bytes = frame(0, &transfer);
    let (start, rest) = bytes.split_at(bytes.len() - 97);
    let mut talk = publishing();
    talk.send(Client, start)
        .send(Client, &rest[..40])
        .lose()
        .send(Client, &rest[40..]);
    talk.transfer(Client, 0, 1, &described(DATA, binary(b"next")));
    assert_eq!(
        talk.select("message", &["/body"]),
        json!([{"size": 100, "text": "xxx", "missing": 40}, {"size": 4, "text": "next"}])
    );
}

#[test]
fn a_handle_that_may_have_changed_hands_has_no_address() {
    let mut talk = publishing();
    talk.detach(Client, 0, null())
        .lose()
        .detach(Broker, 0, null());
    talk.attach(Client, Client, 0, terminus(0x29, "new"))
        .lose()
        .attach(Broker, Client, 0, terminus(0x29, "new"));
    talk.transfer(Client, 0, 0, &message("m", b""));
    assert_eq!(
        talk.select("message", &["/envelope"]),
        json!([{"delivery_id": 0, "settled": false}])
    );
}

#[test]
fn values_beyond_a_limit_cost_only_themselves() {
    let nulls = compound(0xf0, u32::MAX as usize, &[0x40]);
    let nested = (0..200).fold(null(), |inner, _| list(&[inner]));
    let redescribed = (0..200).fold(null(), |inner, _| described(1, inner));
    for value in [nulls, nested, redescribed] {
        let headers = described(0x74, map(&[("kept", uint(1)), ("bomb", value.clone())]));
        let talk = published(&[
            described(VALUE, value),
            [headers, described(DATA, binary(b"body"))].concat(),
        ]);
        assert_eq!(
            talk.select(
                "message",
                &["/properties/headers", "/body/value", "/body/truncated"]
            ),
            json!([[null, null, true], [{"kept": 1}, null, null]])
        );
        assert_eq!(talk.findings(), ["limit-reached"]);
    }
}

#[test]
fn links_count_against_the_limit_until_they_are_detached() {
    let attach = |handle| {
        frame(
            0,
            &composite(ATTACH, &[string(""), uint(handle), flag(false)]),
        )
    };
    let detach = |handle| frame(0, &composite(DETACH, &[uint(handle)]));
    for detaches in [false, true] {
        let mut capture = Capture::default();
        let conn = capture.join(5672);
        let each = |handle| {
            [
                attach(handle),
                if detaches { detach(handle) } else { Vec::new() },
            ]
            .concat()
        };
        for chunk in (0..132_000)
            .flat_map(each)
            .collect::<Bytes>()
            .chunks(60_000)
        {
            capture.segment(conn, Client, Flag::Ack, chunk);
        }
        let findings = crate::support::json(&[
            capture.file().path().to_str().unwrap(),
            "--show",
            "findings",
        ]);
        assert_eq!(
            findings.iter().any(|it| it["code"] == "limit-reached"),
            !detaches
        );
    }
}

#[test]
fn unanswered_declares_stop_at_the_limit() {
    for count in [256, 257] {
        let mut talk = Talk::begun();
        talk.link(Client, 1, composite(0x30, &[]));
        (0..count).for_each(|id| {
            _ = talk.transfer(Client, 1, id, &described(VALUE, composite(0x31, &[])))
        });
        assert_eq!(
            talk.findings(),
            Vec::from_iter((count > 256).then_some("limit-reached"))
        );
    }
}

#[test]
fn the_samples_are_healthy() {
    for (sample, messages, with_jms) in [("amqp-1.0-sections", 10, 0), ("jms-qpid", 28, 28)] {
        let records = crate::support::json(&[&format!("captures/{sample}.pcap")]);
        let found = crate::support::of_type(&records, "message");
        assert_eq!(
            (
                found.len(),
                found.iter().filter(|it| it["jms"].is_object()).count()
            ),
            (messages, with_jms)
        );
        assert!(
            crate::support::of_type(&records, "finding")
                .iter()
                .all(|it| it["severity"] == "info")
        );
    }
}
