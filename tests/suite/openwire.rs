//! OpenWire: its formats, its cache, loss, credentials and limits.

use std::io::Write;

use crate::support::openwire::*;
use crate::support::wire::{Capture, Side};
use crate::support::*;
use serde_json::{Value, json};

fn column(records: &[Value], record_type: &str, pointer: &str) -> Value {
    of_type(records, record_type)
        .iter()
        .map(|record| record.pointer(pointer).unwrap_or(&Value::Null).clone())
        .collect()
}

fn exchange(format: Format) -> Talk {
    let mut talk = Talk::logged_in(format);
    talk.subscribe(1, &queue("orders"), 10, false);
    for sequence in 1..=2 {
        let message = Message {
            correlation_id: Some("c"),
            ..text_message(sequence, "héllo")
        };
        talk.publish(&message, true);
        talk.respond();
        talk.dispatch(1, &message);
        talk.ack(1, 2, [sequence; 2], &Id::Null);
    }
    talk.close();
    talk
}

#[test]
fn every_format_reads_the_same_with_both_greetings_one_or_none() {
    let essence = |records: &[Value]| {
        ["/jms", "/kind"]
            .map(|it| column(records, "message", it))
            .to_vec()
    };
    let expected = exchange(DEFAULT).capture.records();
    assert_eq!(
        column(&expected, "message", "/jms/body"),
        json!(vec!["héllo"; 4])
    );
    assert_eq!(
        column(&expected, "message", "/jms/headers/JMSMessageID")[0],
        "ID:host-1:1:2:3:1"
    );
    for version in 1..=12 {
        for (tight, cache) in [(true, true), (true, false), (false, true), (false, false)] {
            let format = Format {
                version,
                tight,
                cache,
            };
            // The handshake is three segments, and each greeting two.
            for dropped in [0..0, 0..5, 5..7, 0..7] {
                let mut capture = exchange(format).capture;
                capture.segments.drain(dropped.clone());
                let records = capture.records();
                assert_eq!(
                    essence(&records),
                    essence(&expected),
                    "{format:?} without {dropped:?}"
                );
                assert_eq!(
                    of_type(&records, "settlement").len(),
                    4,
                    "{format:?} without {dropped:?}"
                );
                assert_eq!(
                    column(&records, "connection", "/server"),
                    json!(["10.0.0.1:4000"])
                );
            }
        }
    }
}

#[test]
fn segments_of_one_byte_change_nothing() {
    let whole = exchange(DEFAULT).capture;
    let mut split = whole.clone();
    split.segments = (whole.segments.iter())
        .flat_map(|segment| {
            (0..segment.payload.len().max(1)).map(|at| wire::Segment {
                seq: segment.seq.wrapping_add(at as u32),
                payload: segment.payload.get(at..=at).unwrap_or_default().into(),
                ..segment.clone()
            })
        })
        .collect();
    assert_eq!(
        column(&split.records(), "command", "/args"),
        column(&whole.records(), "command", "/args")
    );
}

#[test]
fn commands_show_their_fields() {
    let mut talk = exchange(DEFAULT);
    talk.refuse("java.io.IOException", "full");
    let records = talk.capture.records();
    let args = |method| {
        &of_type(&records, "command")
            .into_iter()
            .find(|it| it["method"] == method)
            .unwrap()["args"]
    };
    assert_eq!(
        *args("MessageAck"),
        json!({
            "command_id": 4, "response_required": false, "destination": "queue://orders",
            "consumer_id": "ID:host-1:1:1:1", "ack_type": "standard", "first_message_id": "ID:host-1:1:2:3:1",
            "last_message_id": "ID:host-1:1:2:3:1", "message_count": 1,
        })
    );
    let frame = json!({"class": "Broker", "method": "send", "file": "Broker.java", "line": 42});
    assert_eq!(
        args("ExceptionResponse")["exception"],
        json!({"class": "java.io.IOException", "message": "full", "stack_trace": [frame]})
    );
    assert_eq!(args("WireFormatInfo")["options"]["CacheEnabled"], true);
    assert_eq!(
        args("MessageDispatch")["message"]["class"],
        "ActiveMQTextMessage"
    );
    let connection = of_type(&records, "connection")[0];
    assert_eq!(
        ["conn_name", "user", "end"].map(|key| &connection[key]),
        ["billing", "app", "closed"]
    );
}

#[test]
fn a_blob_message_has_a_url_and_no_body() {
    for format in [
        DEFAULT,
        Format {
            version: 3,
            tight: false,
            cache: false,
        },
    ] {
        let mut talk = Talk::logged_in(format);
        let blob = Message {
            code: BLOB,
            content: None,
            ..text_message(1, "")
        };
        talk.publish(&blob, false);
        talk.dispatch(
            1,
            &Message {
                redeliveries: 2,
                ..blob
            },
        );
        let records = talk.capture.records();
        let [.., sent, dispatched] = of_type(&records, "command")[..] else {
            panic!()
        };
        let fields = json!({"remote_blob_url": BLOB_URL, "mime_type": "image/png", "deleted_by_broker": true});
        assert!(is_part_of(&fields, &sent["args"]), "{sent}");
        assert!(is_part_of(
            &json!({"message": fields, "redelivery_counter": 2}),
            &dispatched["args"]
        ));
        assert_eq!(
            column(&records, "message", "/jms/properties/colour"),
            json!(["red", "red"])
        );
        assert_eq!(column(&records, "message", "/body/size"), json!([0, 0]));
        assert_eq!(column(&records, "finding", "/code"), json!([]));
    }
}

#[test]
fn each_branch_of_an_xa_transaction_ends_by_itself() {
    let [prepare, commit, rollback, end] = [1, 3, 4, 7];
    for format in [
        DEFAULT,
        Format {
            version: 1,
            tight: false,
            cache: false,
        },
    ] {
        let mut talk = Talk::logged_in(format);
        talk.subscribe(1, &queue("orders"), 10, false);
        for branch in [1, 2] {
            talk.dispatch(1, &text_message(branch.into(), "m"));
            talk.ack(1, 2, [branch.into(); 2], &Id::Xa(branch));
            [end, prepare]
                .into_iter()
                .for_each(|step| talk.transaction(&Id::Xa(branch), step));
        }
        // A recovery lists those that are prepared.
        talk.broker(33, |it| {
            it.int(0)
                .flag(true)
                .raw(&[0, 2])
                .nested(&Id::Xa(1))
                .nested(&Id::Xa(2))
        });
        assert_eq!(
            column(&talk.capture.records(), "settlement", "/message"),
            json!([])
        );
        talk.transaction(&Id::Xa(1), rollback);
        talk.transaction(&Id::Xa(2), commit);
        let records = talk.capture.records();
        assert_eq!(column(&records, "settlement", "/message"), json!([2]));
        let [.., listed, _, last] = of_type(&records, "command")[..] else {
            panic!()
        };
        assert_eq!(
            listed["args"]["data"],
            json!(["XID:4660:0aff:01", "XID:4660:0aff:02"])
        );
        assert_eq!(
            [&last["args"]["transaction_id"], &last["args"]["type"]],
            ["XID:4660:0aff:02", "commit-two-phase"]
        );
    }
}

#[test]
fn a_slot_that_may_have_been_overwritten_unseen_is_left_out() {
    let mut talk = Talk::open(DEFAULT);
    let to = |name, sequence| Message {
        destination: queue(name),
        ..text_message(sequence, name)
    };
    talk.publish(&to("a", 1), false);
    talk.unseen(|talk| talk.publish(&to("b", 2), false));
    for (name, sequence) in [("a", 3), ("b", 4), ("c", 5), ("c", 6)] {
        talk.publish(&to(name, sequence), false);
    }
    let records = talk.capture.records();
    assert_eq!(
        column(&records, "message", "/jms/body"),
        json!(["a", "a", "b", "c", "c"])
    );
    let addresses = json!(["queue://a", null, null, "queue://c", "queue://c"]);
    assert_eq!(column(&records, "message", "/envelope/address"), addresses);
}

#[test]
fn slots_are_reused() {
    let mut talk = Talk::open(DEFAULT);
    talk.writers[0].cache_size = 4;
    let names = ["a", "b", "c", "d", "a", "d", "b"];
    for name in names {
        talk.publish(
            &Message {
                destination: queue(name),
                ..text_message(1, name)
            },
            false,
        );
    }
    let addresses = names.map(|name| format!("queue://{name}"));
    assert_eq!(
        column(&talk.capture.records(), "message", "/envelope/address"),
        json!(addresses)
    );
}

#[test]
fn acks_find_their_dispatches_where_the_cache_hides_every_id() {
    let mut talk = Talk::logged_in(DEFAULT);
    for consumer in [1, 2] {
        talk.dispatch(consumer, &text_message(consumer, "early"));
        talk.ack(consumer, 2, [consumer; 2], &Id::Null);
    }
    talk.capture.segments.clear();
    for (consumer, sequence) in [(1, 3), (2, 4), (1, 5)] {
        talk.dispatch(consumer, &text_message(sequence, "late"));
    }
    talk.ack(1, 2, [3, 5], &Id::Null);
    let records = talk.capture.records();
    assert_eq!(
        column(&records, "message", "/consumer_tag"),
        json!([null, null, null])
    );
    assert_eq!(column(&records, "settlement", "/message"), json!([1, 3]));
}

#[test]
fn a_consumer_that_the_cache_hides_acknowledges_again_after_a_rollback() {
    let (standard_ack, commit, rollback) = (2, 2, 4);
    let mut talk = Talk::logged_in(DEFAULT);
    talk.dispatch(1, &text_message(1, "early"));
    talk.ack(1, standard_ack, [1, 1], &Id::Null);
    talk.capture.segments.clear();
    for sequence in 2..=4 {
        talk.dispatch(1, &text_message(sequence, "late"));
    }
    for (number, end) in [(1, rollback), (2, commit)] {
        let transaction = Id::Xa(number);
        talk.ack(1, standard_ack, [2, 3], &transaction);
        talk.ack(1, standard_ack, [2, 4], &transaction);
        talk.transaction(&transaction, end);
    }
    let records = talk.capture.records();
    assert_eq!(column(&records, "settlement", "/message"), json!([1, 2, 3]));
}

#[test]
fn a_hole_in_a_body_costs_only_those_bytes() {
    for (lost, colour) in [(1, json!("red")), (3, Value::Null)] {
        let mut talk = Talk::logged_in(DEFAULT);
        talk.segment_size = 1000;
        let start = talk.capture.segments.len();
        talk.publish(&text_message(1, &"x".repeat(3500)), false);
        talk.publish(&text_message(2, "next"), false);
        let size = talk.capture.segments.remove(start + 2 * lost).payload.len() as u64;
        let records = talk.capture.records();
        let body = &of_type(&records, "message")[0]["body"];
        assert_eq!(body["size"], 3500);
        assert!((size - 60..=size).contains(&body["missing"].as_u64().unwrap()));
        assert_eq!(
            column(&records, "message", "/jms/body"),
            json!([null, "next"])
        );
        assert_eq!(
            column(&records, "message", "/jms/properties/colour"),
            json!([colour, "red"])
        );
        assert_eq!(
            column(&records, "message", "/envelope/address"),
            json!(vec!["queue://orders"; 2])
        );
        assert_eq!(column(&records, "finding", "/code"), json!(["capture-gap"]));
    }
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match part.as_object() {
        Some(part) => part
            .iter()
            .all(|(key, value)| is_part_of(value, &whole[key])),
        None => part == whole,
    }
}

#[test]
fn losing_a_packet_adds_and_alters_no_message() {
    for format in [
        DEFAULT,
        Format {
            version: 9,
            tight: false,
            cache: true,
        },
    ] {
        let mut talk = Talk::logged_in(format);
        talk.segment_size = 150;
        talk.subscribe(1, &queue("orders"), 10, false);
        for sequence in 1..=3 {
            let message = text_message(sequence, &sequence.to_string().repeat(300));
            talk.publish(&message, true);
            talk.respond();
            talk.dispatch(1, &message);
            talk.ack(1, 2, [sequence; 2], &Id::Null);
        }
        talk.capture.wait(60.0);
        talk.close();
        let whole = talk.capture.records();
        for index in (0..talk.capture.segments.len())
            .filter(|&at| !talk.capture.segments[at].payload.is_empty())
        {
            let mut capture = talk.capture.clone();
            capture.segments.remove(index);
            let records = capture.records();
            assert!(of_type(&records, "message").len() >= 5, "without {index}");
            for message in of_type(&records, "message") {
                let fits = |it: &&Value| {
                    ["kind", "jms", "properties"]
                        .iter()
                        .all(|key| is_part_of(&message[key], &it[key]))
                };
                assert!(
                    of_type(&whole, "message").iter().any(fits),
                    "without {index}: {message}"
                );
            }
            assert!(
                of_type(&records, "finding")
                    .iter()
                    .all(|it| it["code"] == "capture-gap"),
                "without {index}"
            );
        }
    }
}

#[test]
fn the_password_is_in_no_output() {
    let mut talk = Talk::logged_in(DEFAULT);
    let advisory = Message {
        code: 23,
        content: None,
        tells_of_login: true,
        ..text_message(1, "")
    };
    talk.dispatch(1, &advisory);
    let holders: Vec<_> = (0..talk.capture.segments.len())
        .filter(|&at| {
            String::from_utf8_lossy(&talk.capture.segments[at].payload).contains(PASSWORD)
        })
        .collect();
    assert_eq!(holders.len(), 2);
    let file = talk.capture.file();
    let shown = json(&[file.path().to_str().unwrap(), "--show-secrets"]);
    assert_eq!(
        column(&shown, "message", "/properties/data_structure/password"),
        json!([PASSWORD])
    );

    let damages: [fn(&mut Vec<u8>); 4] = [
        |_| (),
        |it| it[4] = 77,
        |it| it[5] = 1,
        |it| it.truncate(it.len() - 2),
    ];
    for (holder, damage) in holders
        .iter()
        .flat_map(|&holder| damages.map(|damage| (holder, damage)))
    {
        let mut capture = talk.capture.clone();
        damage(&mut capture.segments[holder].payload);
        let (file, saved) = (capture.file(), tempfile::NamedTempFile::new().unwrap());
        let (input, output) = (
            file.path().to_str().unwrap(),
            saved.path().to_str().unwrap(),
        );
        let printed = text(&[input, "--json", "--show", "all", "--full", "-w", output]);
        let saved = std::fs::read(output).unwrap();
        assert!(!printed.contains(PASSWORD) && !String::from_utf8_lossy(&saved).contains(PASSWORD));
    }
}

#[test]
fn other_traffic_is_not_taken_for_it() {
    let mut capture = Capture::default();
    let mut state = 1u64;
    let mut noise = |size: usize, mask: u8| -> Vec<u8> {
        let mut next = || {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            if state >> 63 == 0 {
                0
            } else {
                (state >> 40) as u8 & mask
            }
        };
        (0..size).map(|_| next()).collect()
    };
    for mask in [0xff, 0x1f, 0x0b, 0x03] {
        let conn = capture.join(61616);
        (0..200).for_each(|_| capture.send(conn, Side::Client, &noise(1400, mask)));
    }
    // Protocol buffers behind a length look much like a keep-alive.
    let conn = capture.join(61616);
    (0..5).for_each(|_| capture.send(conn, Side::Broker, b"\0\0\0\0\x06\x0a\x04abc\0"));
    assert_eq!(
        column(&capture.records(), "connection", "/protocol"),
        json!([])
    );
}

#[test]
fn an_idle_connection_is_recognised_by_its_keep_alives() {
    let mut talk = Talk::open(DEFAULT);
    talk.capture.segments.clear();
    [Side::Client, Side::Broker]
        .repeat(2)
        .into_iter()
        .for_each(|side| talk.keep_alive(side));
    assert_eq!(
        column(
            &talk.capture.records(),
            "connection",
            "/from_client/heartbeats"
        ),
        json!([2])
    );
}

#[test]
fn a_malformed_command_costs_nothing_else() {
    let damages: [fn(&mut Vec<u8>); 3] = [|it| it[4] = 77, |it| it[1] = 9, |it| it[5] = 1];
    for damage in damages {
        let mut talk = Talk::logged_in(Format {
            cache: false,
            ..DEFAULT
        });
        let start = talk.capture.segments.len();
        (1..=2).for_each(|sequence| {
            talk.publish(&text_message(sequence, &sequence.to_string()), false)
        });
        damage(&mut talk.capture.segments[start].payload);
        let records = talk.capture.records();
        assert_eq!(column(&records, "finding", "/code"), json!(["malformed"]));
        assert_eq!(column(&records, "message", "/jms/body"), json!(["2"]));
    }
}

#[test]
fn a_zlib_bomb_stops_at_the_limit() {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..160).for_each(|_| zlib.write_all(&vec![0; 1 << 20]).unwrap());
    let content = Some(zlib.finish().unwrap());
    let mut talk = Talk::logged_in(DEFAULT);
    talk.publish(
        &Message {
            code: 27,
            compressed: true,
            content,
            ..text_message(1, "")
        },
        false,
    );
    talk.publish(&text_message(2, "next"), false);
    let records = json(&[talk.capture.file().path().to_str().unwrap(), "--no-body"]);
    assert_eq!(
        column(&records, "message", "/body/truncated"),
        json!([true, null])
    );
    assert_eq!(
        column(&records, "finding", "/code"),
        json!(["limit-reached"])
    );
}

#[test]
fn nesting_stops_at_the_limit() {
    let mut talk = Talk::logged_in(Format {
        tight: false,
        cache: false,
        ..DEFAULT
    });
    let lists = [&b"\x0c\0\0\0\x01".repeat(50_000)[..], b"\0"].concat();
    talk.publish(
        &Message {
            properties: map(&[("a", b"\x01\x01"), ("b", &lists)]),
            ..text_message(1, "kept")
        },
        false,
    );
    talk.broker(31, |it| {
        (0..50_000)
            .fold(it.int(1), |it, _| it.flag(true).none(2).raw(&[0, 0]))
            .none(1)
    });
    talk.dispatch(1, &text_message(2, "next"));
    let records = talk.capture.records();
    assert_eq!(
        column(&records, "message", "/jms/body"),
        json!(["kept", "next"])
    );
    assert_eq!(
        column(&records, "message", "/jms/properties")[0],
        json!({"a": true})
    );
    let findings = of_type(&records, "finding");
    assert!(
        !findings.is_empty()
            && findings
                .iter()
                .all(|finding| finding["code"] == "limit-reached")
    );
}

/// What each `limit-reached` says.
fn limits_reached(talk: &Talk) -> String {
    let records = json(&[
        talk.capture.file().path().to_str().unwrap(),
        "--show",
        "findings",
    ]);
    let reached = records.iter().filter(|it| it["code"] == "limit-reached");
    reached.map(|it| it["summary"].as_str().unwrap()).collect()
}

#[test]
fn acks_that_wait_for_their_transactions_stop_at_the_limit() {
    let mut talk = Talk::logged_in(Format {
        cache: false,
        ..DEFAULT
    });
    talk.dispatch(1, &text_message(1, "m"));
    (0..=65_536).for_each(|number| talk.ack(1, 2, [1, 1], &Id::Transaction(number)));
    assert!(limits_reached(&talk).contains("65,536 OpenWire acks waiting"));
}

#[test]
fn what_was_forgotten_before_a_side_first_spoke_is_reported_when_it_does() {
    let unheard = |script: fn(&mut Talk, i64)| {
        let mut talk = Talk::logged_in(DEFAULT);
        script(&mut talk, 0);
        talk.capture.segments.clear();
        (1..=2100).for_each(|sequence| script(&mut talk, sequence));
        assert_eq!(limits_reached(&talk), "");
        talk
    };
    let mut talk = unheard(|talk, sequence| talk.publish(&text_message(sequence, "m"), true));
    talk.respond();
    assert!(limits_reached(&talk).contains("not been heard"));
    for range in [[1, 1], [1, 2100]] {
        let mut talk = unheard(|talk, sequence| talk.dispatch(1, &text_message(sequence, "m")));
        talk.ack(1, 2, range, &Id::Null);
        assert!(
            limits_reached(&talk).contains("dispatches to one consumer"),
            "{range:?}"
        );
    }
}

#[test]
fn the_search_for_a_hidden_consumer_stops_at_the_limit() {
    for consumers in [64, 65] {
        let mut talk = Talk::logged_in(DEFAULT);
        (1..=consumers).for_each(|consumer| talk.dispatch(consumer, &text_message(0, "early")));
        talk.capture.segments.clear();
        (1..=consumers)
            .for_each(|consumer| talk.dispatch(consumer, &text_message(consumer, "late")));
        talk.ack(consumers, 2, [consumers; 2], &Id::Null);
        assert_eq!(
            of_type(&talk.capture.records(), "settlement").len(),
            usize::from(consumers == 64)
        );
        assert_eq!(
            limits_reached(&talk).contains("consumers searched"),
            consumers == 65
        );
    }
}

#[test]
fn a_new_queues_name_stops_at_the_limit() {
    let mut talk = Talk::logged_in(DEFAULT);
    let name = queue(&"q".repeat(600));
    talk.client(8, true, |it| {
        it.cached(&Id::Connection)
            .cached(&name)
            .raw(&[0])
            .long(0)
            .none(1)
    });
    talk.respond();
    assert!(limits_reached(&talk).contains("name of an OpenWire queue"));
}
