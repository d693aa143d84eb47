//! MetaQ's traffic and segment files.

use std::path::Path;

use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Conn, Side};
use crate::support::*;
use serde_json::{Value, json};

const JAVA: i32 = i32::MIN;

fn checksum(data: &[u8]) -> u32 {
    crc32fast::hash(data) & 0x7fff_ffff
}

fn record(id: i64, data: &[u8]) -> Vec<u8> {
    let (length, checksum) = (
        (data.len() as u32).to_be_bytes(),
        checksum(data).to_be_bytes(),
    );
    [&length[..], &checksum, &id.to_be_bytes(), &[0; 4], data].concat()
}

fn put(data: &[u8], opaque: i32) -> Vec<u8> {
    [
        format!(
            "put orders 0 {} 0 {} {opaque}\r\n",
            data.len(),
            checksum(data)
        )
        .as_bytes(),
        data,
    ]
    .concat()
}

fn get(group: &str, offset: usize, opaque: i32) -> Vec<u8> {
    format!("get orders {group} 0 {offset} 4096 {opaque}\r\n").into()
}

fn value(data: &[u8], opaque: i32) -> Vec<u8> {
    [
        format!("value {} {opaque}\r\n", data.len()).as_bytes(),
        data,
    ]
    .concat()
}

fn result(code: u32, text: &str, opaque: i32) -> Vec<u8> {
    format!("result {code} {} {opaque}\r\n{text}", text.len()).into()
}

/// Each turn is sent in segments of `size` bytes.
fn conversation(turns: &[(Side, Vec<u8>)], size: usize) -> Capture {
    let mut capture = Capture::default();
    let conn = capture.connect(9000);
    for (from, bytes) in turns {
        bytes
            .chunks(size)
            .for_each(|piece| capture.send(conn, *from, piece));
    }
    capture
}

fn column(records: &[Value], record_type: &str, pointer: &str) -> Value {
    of_type(records, record_type)
        .iter()
        .map(|it| it.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

#[test]
fn the_sample_is_healthy_and_each_fetch_finds_its_put() {
    let records = json(&["captures/metaq.pcap"]);
    let messages = of_type(&records, "message");
    let deliveries: Vec<_> = messages
        .iter()
        .filter(|it| it["kind"] == "deliver")
        .collect();
    assert!(deliveries.len() > 5 && of_type(&records, "finding").is_empty());
    for delivery in deliveries {
        let put = messages
            .iter()
            .find(|it| it["id"] == delivery["published_as"])
            .unwrap();
        assert_eq!(put["body"], delivery["body"]);
        assert_eq!(
            put["properties"]["attribute"],
            delivery["properties"]["attribute"]
        );
        assert_eq!(delivery["properties"]["checksum_ok"], true);
    }
}

#[test]
fn replies_come_in_any_order_and_any_pieces() {
    let log = [record(-7, b"same"), record(-6, b"same")].concat();
    let turns = [
        (Client, [put(b"same", 1), put(b"same", 2)].concat()),
        (
            Broker,
            [result(200, "-6 0 24", 2), result(200, "-7 0 0", 1)].concat(),
        ),
        (Client, [get("a", 0, 3), get("b", 0, 4)].concat()),
        (Broker, [value(&log, 4), value(&log[..45], 3)].concat()),
    ];
    for size in [1, 7, 1000] {
        let records = conversation(&turns, size).records();
        assert_eq!(column(&records, "settlement", "/message"), json!([2, 1]));
        assert_eq!(
            column(&records, "message", "/envelope/group"),
            json!([null, null, "b", "b", "a"])
        );
        assert_eq!(
            column(&records, "message", "/envelope/offset"),
            json!([null, null, 0, 24, 0])
        );
        assert_eq!(
            column(&records, "message", "/published_as"),
            json!([null, null, 1, 2, 1])
        );
        assert_eq!(column(&records, "finding", "/code"), json!([]));
    }
}

#[test]
fn a_record_that_is_fetched_again_goes_back_to_the_same_put() {
    let mut turns = vec![(Client, put(b"once", 0)), (Broker, result(200, "5 0 0", 0))];
    for opaque in 1..=2 {
        turns.extend([
            (Client, get("a", 0, opaque)),
            (Broker, value(&record(5, b"once"), opaque)),
        ]);
    }
    assert_eq!(
        column(
            &conversation(&turns, 1000).records(),
            "message",
            "/published_as"
        ),
        json!([null, 1, 1])
    );
}

#[test]
fn only_a_refusal_is_an_error() {
    let codes = |request: Vec<u8>, code, text| {
        let turns = [(Client, request), (Broker, result(code, text, 1))];
        column(&conversation(&turns, 1000).records(), "finding", "/code")
    };
    assert_eq!(
        codes(get("a", 9, 1), 404, "Could not find message at position 9"),
        json!([])
    );
    assert_eq!(codes(get("a", 9, 1), 301, "100"), json!([]));
    assert_eq!(
        codes(get("a", 9, 1), 404, "The topic `orders` is not exists"),
        json!(["channel-error"])
    );
    assert_eq!(codes(put(b"x", 1), 403, "closed")[0], "channel-error");
}

#[test]
fn a_wrong_checksum_is_reported_with_both_values() {
    let records = conversation(&[(Client, b"put t 0 9 0 5 1\r\n123456789".into())], 1000).records();
    assert_eq!(
        column(&records, "message", "/properties/checksum_ok"),
        json!([false])
    );
    let finding = of_type(&records, "finding")[0];
    assert_eq!(finding["code"], "checksum-mismatch");
    assert!(
        finding["summary"].as_str().unwrap().contains("1274296614"),
        "{finding}"
    );
}

#[test]
fn no_view_shows_the_checksum_of_a_body_that_is_left_out() {
    let mut damaged_put = put(b"1234", 1);
    *damaged_put.last_mut().unwrap() = b'5';
    let turns = [
        (Client, damaged_put),
        (Client, get("audit", 0, 2)),
        (Broker, value(&record(7, b"1234"), 2)),
    ];
    let file = conversation(&turns, 1000).file();
    let path = file.path().to_str().unwrap();
    let checksums_shown = |flags: &[&str]| {
        let records = json(&[&[path, "--show", "all"], flags].concat());
        assert!(column(&records, "finding", "/code")[0] == "checksum-mismatch");
        let output = Value::from(records).to_string();
        [b"1234", b"1235"].map(|body| output.contains(&checksum(body).to_string()))
    };
    assert_eq!(checksums_shown(&[]), [true, true]);
    assert_eq!(checksums_shown(&["--no-body"]), [false, false]);
    assert_eq!(checksums_shown(&["--redact"]), [false, false]);
}

#[test]
fn an_attribute_that_does_not_fit_leaves_the_data_as_the_body() {
    let records = conversation(&[(Client, b"put t 0 6 1 1\r\n\x7fabcde".into())], 1000).records();
    assert_eq!(
        column(&records, "message", "/body/text"),
        json!(["\x7fabcde"])
    );
    assert_eq!(column(&records, "finding", "/code"), json!(["malformed"]));
}

#[test]
fn decoding_goes_on_after_an_endless_line_or_a_huge_length() {
    for (bad, code) in [
        (format!("put {}", "x".repeat(300_000)), "limit-reached"),
        ("put t 0 2147483647 0 2\r\n".into(), "limit-reached"),
        ("put t 0 2147483648 0 2\r\n".into(), "malformed"),
        ("put t 0 -1 0 2\r\n".into(), "malformed"),
    ] {
        let turns = [put(b"before", 1), bad.into(), put(b"after", 3)].map(|bytes| (Client, bytes));
        let records = conversation(&turns, 1400).records();
        assert_eq!(
            column(&records, "message", "/body/text"),
            json!(["before", "after"])
        );
        assert_eq!(column(&records, "finding", "/code"), json!([code]));
    }
}

#[test]
fn other_text_protocols_are_never_a_connection() {
    let talks: [&[&str]; 6] = [
        &[
            "version\r\n",
            "VERSION 1.6\r\n",
            "stats items\r\n",
            "STAT a 1\r\nEND\r\n",
            "quit\r\n",
        ],
        &[
            "get a b 0 1 2048 3\r\nget a b 0 1 2048 4\r\n",
            "VALUE a 0 9\r\nvalue 0 1\r\nEND\r\n",
        ],
        &[
            "PUT /value HTTP/1.1\r\nContent-Length: 19\r\n\r\nput t 0 2 0 1\r\nabcd",
            "HTTP/1.1 200 OK\r\n\r\n",
        ],
        &[
            "*2\r\n$3\r\nget\r\n$1\r\nk\r\n",
            "$18\r\nresult 200 2 1\r\nok\r\n",
        ],
        &[
            "DATA\r\n",
            "354 go\r\n",
            "the value 5 10\r\nis the result 200 0 1\r\n",
            "250 ok\r\n",
            "quit\r\n",
        ],
        &["put 0 0 60 5\r\nhello\r\n", "INSERTED 1\r\n"],
    ];
    let mut capture = Capture::default();
    for (talk, start) in talks
        .iter()
        .flat_map(|talk| (0..talk.len()).map(move |start| (talk, start)))
    {
        let conns = [capture.join(8123)]
            .into_iter()
            .chain((start == 0).then(|| capture.connect(8123)));
        for conn in conns.collect::<Vec<_>>() {
            for (turn, text) in talk.iter().enumerate().skip(start) {
                capture.send(conn, [Client, Broker][turn % 2], text.as_bytes());
            }
        }
    }
    assert_eq!(
        column(&capture.records(), "summary", "/connections"),
        json!([0])
    );
}

#[test]
fn a_lost_packet_adds_and_alters_no_message() {
    let mut turns = Vec::new();
    for (round, opaque) in (0..3).map(|round| (round, JAVA + 2 * round)) {
        let data = format!(
            "{round}: put fake 0 4 0 7\r\nfake, value 24 8\r\n{}.",
            "text ".repeat(8)
        );
        let log = [record(round.into(), data.as_bytes()), record(9, b"last")].concat();
        turns.extend([
            (Client, put(data.as_bytes(), opaque)),
            (Broker, result(200, "1 0 0", opaque)),
        ]);
        turns.extend([
            (Client, get("a", round as usize * 200, opaque + 1)),
            (Broker, value(&log, opaque + 1)),
        ]);
    }
    let whole = conversation(&turns, 48);
    let all = whole.records();
    let within = |part: &Value, whole: &Value| {
        part.as_object()
            .unwrap()
            .iter()
            .all(|(key, it)| whole[key] == *it)
    };
    for lost in (0..whole.segments.len()).filter(|&at| !whole.segments[at].payload.is_empty()) {
        let mut capture = whole.clone();
        capture.segments.remove(lost);
        let records = capture.records();
        assert!(
            of_type(&records, "message").len() >= 7,
            "without packet {lost}"
        );
        assert!(
            of_type(&records, "finding")
                .iter()
                .all(|it| it["code"] == "capture-gap"),
            "{lost}"
        );
        for message in of_type(&records, "message") {
            let text = message["body"]["text"].as_str().unwrap();
            let is_original = |original: &&Value| {
                ["envelope", "properties"]
                    .iter()
                    .all(|key| within(&message[key], &original[key]))
                    && original["body"]["size"] == message["body"]["size"]
                    && original["body"]["text"].as_str().unwrap().starts_with(text)
                    && (message["body"]["size"] == text.len()
                        || message["body"]["missing"].is_u64())
            };
            assert!(
                of_type(&all, "message").iter().any(is_original),
                "without packet {lost}: {message}"
            );
        }
    }
}

/// A get and its value of 100 records of 100 bytes, in segments of 250 bytes after the line, and an idle get.
fn fetch_without(lost: &[usize], start: fn(&mut Capture, u16) -> Conn) -> Vec<Value> {
    let log: Vec<u8> = (0..100)
        .flat_map(|id| record(id + 1, format!("{id:080}").as_bytes()))
        .collect();
    let mut capture = Capture::default();
    let conn = start(&mut capture, 8123);
    capture.send(conn, Client, &get("a", 5000, JAVA));
    let first = capture.segments.len();
    capture.send(conn, Broker, format!("value 10000 {JAVA}\r\n").as_bytes());
    log.chunks(250)
        .for_each(|piece| capture.send(conn, Broker, piece));
    let pieces: Vec<_> = (first..capture.segments.len())
        .filter(|&at| !capture.segments[at].payload.is_empty())
        .collect();
    for opaque in JAVA + 1..JAVA + 3 {
        capture.send(conn, Client, &get("a", 15_000, opaque));
        capture.send(
            conn,
            Broker,
            &result(404, "Could not find message at position 15000", opaque),
        );
    }
    lost.iter()
        .rev()
        .for_each(|&piece| drop(capture.segments.remove(pieces[piece])));
    capture.records()
}

fn ids(records: &[Value]) -> Vec<u64> {
    let id = |it: &&Value| {
        it["properties"]["message_id"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    of_type(records, "message").iter().map(id).collect()
}

#[test]
fn records_behind_holes_in_a_value_keep_their_offsets() {
    // Bytes 250 to 500 and 1000 to 1250.
    let records = fetch_without(&[2, 5], Capture::connect);
    assert_eq!(
        ids(&records),
        Vec::from_iter((1..=100).filter(|id| ![4, 5, 11, 12, 13].contains(id)))
    );
    for (message, id) in of_type(&records, "message").iter().zip(ids(&records)) {
        assert_eq!(message["envelope"]["offset"], 4900 + 100 * id);
        let expected = if id == 3 {
            json!([50, null])
        } else {
            json!([null, true])
        };
        assert_eq!(
            json!([
                message["body"]["missing"],
                message["properties"]["checksum_ok"]
            ]),
            expected
        );
    }
    assert_eq!(column(&records, "finding", "/code"), json!(["capture-gap"]));
}

#[test]
fn records_of_a_value_without_its_line_have_no_place() {
    for start in [Capture::connect, Capture::join] {
        let records = fetch_without(&[0, 1], start);
        assert_eq!(ids(&records), Vec::from_iter(4..=100));
        assert_eq!(
            column(&records, "message", "/envelope"),
            json!(vec![json!({}); 97])
        );
    }
}

fn write(folder: &Path, name: &str, bytes: &[u8]) {
    std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    std::fs::write(folder.join(name), bytes).unwrap();
}

fn read_segment(bytes: &[u8]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "t-0/00000000000000001000.meta", bytes);
    json(&[folder.path().to_str().unwrap()])
}

/// Four records of 32 bytes each.
fn log() -> Vec<u8> {
    (1..=4)
        .flat_map(|id| record(id, format!("message no {id}").as_bytes()))
        .collect()
}

#[test]
fn a_data_folder_is_read_in_order() {
    let folder = tempfile::tempdir().unwrap();
    for name in [
        "a-b-10/00000000000000000000.meta",
        "a-b-2/00000000000000000021.meta",
        "a-b-2/00000000000000000000.meta.arc",
        "a-b-2/notes.txt",
        "moved/copy.meta",
    ] {
        write(folder.path(), name, &record(1, b"x"));
    }
    write(folder.path(), "a-b-2/00000000000000000042.meta", b"");
    let place =
        |partition, offset| json!({"topic": "a-b", "partition": partition, "offset": offset});
    let records = json(&[folder.path().to_str().unwrap()]);
    assert_eq!(
        column(&records, "message", "/envelope"),
        json!([place(2, 0), place(2, 21), place(10, 0), {}])
    );

    let mut inside = amqp_inspect();
    inside
        .current_dir(folder.path().join("a-b-2"))
        .args(["00000000000000000021.meta", "--json"]);
    let records = parse(&String::from_utf8_lossy(
        &inside.assert().success().get_output().stdout,
    ));
    assert_eq!(
        column(&records, "message", "/envelope"),
        json!([place(2, 21)])
    );
}

#[test]
fn a_folder_without_segments_is_an_error() {
    let failed = amqp_inspect().arg("docs").assert().code(2);
    assert!(String::from_utf8_lossy(&failed.get_output().stderr).contains("no MetaQ segment"));
}

#[test]
fn the_sample_segment_has_one_damaged_record() {
    let records = json(&["captures/audit-log-0", "-Y", "checksum_ok == false || code"]);
    assert_eq!(
        column(&records, "message", "/envelope/topic"),
        json!(["audit-log"])
    );
    assert_eq!(
        column(&records, "finding", "/code"),
        json!(["checksum-mismatch"])
    );
}

#[test]
fn a_damaged_length_loses_no_record() {
    // Too short, exactly one record too long, beyond the file, negative, and in the last record.
    for (at, byte) in [(35, 2), (35, 44), (33, 1), (32, 0x80), (99, 2), (98, 1)] {
        let mut log = log();
        log[at] = byte;
        let records = read_segment(&log);
        assert_eq!(
            column(&records, "message", "/envelope/offset"),
            json!([1000, 1032, 1064, 1096])
        );
        assert_eq!(
            column(&records, "message", "/body/size"),
            json!([12, 12, 12, 12])
        );
        assert_eq!(column(&records, "finding", "/code"), json!(["malformed"]));
    }
}

#[test]
fn neighbours_with_damaged_data_are_both_shown() {
    let mut log = log();
    (log[60], log[90]) = (b'?', b'?');
    let records = read_segment(&log);
    assert_eq!(
        column(&records, "message", "/properties/checksum_ok"),
        json!([true, false, false, true])
    );
}

#[test]
fn zeros_and_noise_are_skipped() {
    let noise = (0..75_000u32).flat_map(|seed| crc32fast::hash(&seed.to_le_bytes()).to_be_bytes());
    for filler in [vec![0; 4099], noise.skip(4).collect()] {
        let records = read_segment(&[log(), filler, log()].concat());
        assert_eq!(
            column(&records, "message", "/properties/checksum_ok"),
            json!(vec![true; 8])
        );
        assert_eq!(column(&records, "finding", "/code"), json!(["malformed"]));
    }
}

#[test]
fn a_torn_tail_is_reported_with_its_offset() {
    for size in [97, 116, 127] {
        let records = read_segment(&log()[..size]);
        assert_eq!(of_type(&records, "message").len(), 3);
        let summary = of_type(&records, "finding")[0]["summary"].as_str().unwrap();
        assert!(
            summary.contains("torn") && summary.contains("96"),
            "{summary}"
        );
    }
}

#[test]
fn requests_forgotten_before_the_first_reply_are_reported_when_it_comes() {
    let turns = [
        (
            Client,
            (0..=65_536)
                .flat_map(|number| get("a", 0, JAVA + number))
                .collect(),
        ),
        (Broker, value(&record(1, b"m"), JAVA)),
    ];
    for (turns, codes) in [
        (&turns[..1], json!([])),
        (&turns[..], json!(["limit-reached"])),
    ] {
        let records = json(&[
            conversation(turns, 60_000).file().path().to_str().unwrap(),
            "--show",
            "findings",
        ]);
        assert_eq!(column(&records, "finding", "/code"), codes);
    }
}
