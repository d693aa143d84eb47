//! No credential reaches any output, and with `--no-body` no body does.

use etherparse::PacketBuilder;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::export::{fragments, icmp_error, packets, records, vxlan};
use crate::support::planted::{self, BODY, SECRET, has_trace};
use crate::support::wire::{Capture, Flag, Segment, Side, file, pcap};
use crate::support::*;

fn run(capture: &[u8], args: &[&str]) -> Vec<u8> {
    let run = amqp_inspect()
        .arg(file(capture).path())
        .args(args)
        .assert()
        .success();
    run.get_output().stdout.clone()
}

/// The bytes of the hex dumps in a text view.
fn dumped_bytes(text: &[u8]) -> Vec<u8> {
    let is_offset =
        |word: &&str| word.len() >= 4 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
    let mut bytes = Vec::new();
    for mut words in str::from_utf8(text)
        .unwrap()
        .lines()
        .map(|line| line.split_whitespace().peekable())
    {
        if words.next_if(is_offset).is_some() {
            bytes.extend(
                words
                    .take(16)
                    .map_while(|word| u8::from_str_radix(word, 16).ok()),
            );
        }
    }
    bytes
}

fn decoded_base64(value: &Value, bytes: &mut Vec<u8>) {
    use base64::prelude::*;
    match value {
        Value::String(text) => bytes.extend(BASE64_STANDARD.decode(text).unwrap_or_default()),
        Value::Array(items) => items.iter().for_each(|item| decoded_base64(item, bytes)),
        Value::Object(fields) => fields
            .values()
            .for_each(|field| decoded_base64(field, bytes)),
        _ => {}
    }
}

/// All that the views print, with their hex and base64 also decoded.
fn printed(capture: &[u8], args: &[&str]) -> Vec<u8> {
    let text = run(capture, &[&["--show", "all", "--full"], args].concat());
    let lines = run(capture, &[&["--show", "all", "--json"], args].concat());
    let mut all = [dumped_bytes(&text), run(capture, args), text].concat();
    parse(str::from_utf8(&lines).unwrap())
        .iter()
        .for_each(|record| decoded_base64(record, &mut all));
    [all, lines].concat()
}

fn saved(capture: &[u8], args: &[&str]) -> Vec<u8> {
    run(capture, &[&["-w", "-"], args].concat())
}

#[test]
fn no_view_prints_a_planted_secret_unless_asked_to() {
    for (name, capture) in planted::conversations()
        .into_iter()
        .filter(|(name, _)| *name != "other protocols")
    {
        let capture = capture.pcap();
        let shown = printed(&capture, &[]);
        assert!(
            !has_trace(&shown, SECRET) && has_trace(&shown, BODY),
            "{name}"
        );
        assert!(has_trace(
            &dumped_bytes(&run(
                &capture,
                &["--show", "frames", "--full", "--show-secrets"]
            )),
            SECRET
        ));
        assert!(
            has_trace(&run(&capture, &["--json", "--show-secrets"]), SECRET),
            "{name}"
        );
        assert!(
            !has_trace(&printed(&capture, &["--no-body", "--show-secrets"]), BODY),
            "{name}"
        );
    }
}

#[test]
fn a_filter_cannot_test_guesses_at_a_credential() {
    let capture = planted::amqp091().pcap();
    let matches = |args: &[&str]| {
        run(
            &capture,
            &[
                &[
                    "--json",
                    "--show",
                    "messages",
                    "-Y",
                    "headers contains '~^'",
                ],
                args,
            ]
            .concat(),
        )
    };
    assert!(matches(&[]).is_empty() && !matches(&["--show-secrets"]).is_empty());
}

#[test]
fn a_credential_is_masked_as_a_login_is_and_its_neighbours_stay() {
    let first = |capture: Capture, pointer| {
        of_type(&capture.records(), "message")[0]
            .pointer(pointer)
            .cloned()
            .unwrap()
    };
    assert_eq!(
        first(planted::amqp091(), "/properties/headers"),
        json!({"tenant": "acme", "Authorization": "********", "http": {"Cookie": "********"}})
    );
    assert_eq!(
        first(planted::rabbitmq_jms(), "/jms/properties/Authorization"),
        "********"
    );
    assert_eq!(
        first(planted::rabbitmq_jms(), "/jms/property_types/Authorization"),
        "string"
    );
    assert_eq!(
        first(planted::openwire(openwire::DEFAULT), "/jms/properties"),
        json!({"tenant": "acme", "access_token": "********"})
    );
}

#[test]
fn a_saved_file_has_no_secret_and_decodes_as_before() {
    for (name, capture) in planted::conversations() {
        let capture = capture.pcap();
        let file = saved(&capture, &[]);
        assert!(!has_trace(&file, SECRET), "{name}");
        assert_eq!(records(&file), records(&capture), "{name}");
        assert_eq!(has_trace(&file, BODY), name != "other protocols", "{name}");
    }
}

/// What must survive `--no-body`: every record, with only the size of a body.
fn outline(capture: &[u8]) -> Vec<Value> {
    let mut records = parse(str::from_utf8(&run(capture, &["--json", "--no-body"])).unwrap());
    for record in records.iter_mut().filter_map(Value::as_object_mut) {
        // These are read from the body, or matched by it.
        record.retain(|name, _| !["jms", "published_as", "matched_by"].contains(&name.as_str()));
        for table in ["args", "properties"] {
            let fields = record.get_mut(table).and_then(Value::as_object_mut);
            fields
                .into_iter()
                .for_each(|fields| fields.retain(|name, _| !name.starts_with("checksum")));
        }
    }
    records
}

#[test]
fn a_file_saved_without_bodies_decodes_with_the_same_sizes() {
    let samples = [
        "bodies",
        "amqp-1.0-sections",
        "jms-openwire",
        "jms-qpid",
        "jms-rabbitmq",
        "metaq",
        "lost-in-body",
    ];
    let samples = samples.map(|name| {
        (
            name,
            std::fs::read(format!("captures/{name}.pcap")).unwrap(),
        )
    });
    let planted = planted::conversations()
        .into_iter()
        .map(|(name, capture)| (name, capture.pcap()));
    for (name, capture) in planted.chain(samples) {
        let file = saved(&capture, &["--no-body", "--show-secrets"]);
        assert!(!has_trace(&file, BODY), "{name}");
        assert_eq!(outline(&file), outline(&capture), "{name}");
        let frames = dumped_bytes(&run(&capture, &["--show", "frames", "--full", "--no-body"]));
        let records = records(&capture);
        let texts = records
            .iter()
            .filter_map(|record| record["body"]["text"].as_str())
            .filter(|text| text.len() > 12);
        for text in texts.filter(|text| !text.starts_with('\0')) {
            let is_in = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
            assert!(!is_in(&file) && !is_in(&frames), "{name}: {text}");
        }
    }
}

#[test]
fn the_closing_line_counts_what_was_overwritten() {
    let mut capture = planted::amqp091();
    let conn = capture.connect(15672);
    capture.send(conn, Side::Client, b"GET /api/overview");
    let run = amqp_inspect()
        .arg(capture.file().path())
        .args(["-w", "-"])
        .assert()
        .success();
    let expected = format!(
        "amqp-inspect: -: saved {} packets; credentials overwritten in 8 packets; \
         13 bytes of undecoded payload overwritten in 1 packet (--show-secrets keeps everything)\n",
        capture.segments.len()
    );
    assert_eq!(String::from_utf8_lossy(&run.get_output().stderr), expected);
}

#[test]
fn a_stream_that_starts_with_a_keepalive_probe_has_its_masks_in_place() {
    let mut capture = planted::amqp091();
    let start = capture
        .segments
        .iter()
        .position(|segment| has_trace(&segment.payload, BODY))
        .unwrap();
    capture.segments.drain(..start);
    let first = capture.segments[0].clone();
    capture.segments.insert(
        0,
        Segment {
            seq: first.seq.wrapping_sub(1),
            payload: Vec::new(),
            ..first
        },
    );
    let file = saved(&capture.pcap(), &[]);
    assert!(
        !has_trace(&file, SECRET) && memchr::memmem::find(&file, &[b'*'; SECRET.len()]).is_some()
    );
    assert_eq!(records(&file), records(&capture.pcap()));
}

#[test]
fn tls_is_saved_whole_on_any_port() {
    let mut capture = Capture::default();
    let conn = capture.join(8443);
    let record = [&b"\x17\x03\x03\x00\x28"[..], BODY.as_bytes()].concat();
    for side in [Side::Client, Side::Broker, Side::Client] {
        record
            .repeat(3)
            .chunks(50)
            .for_each(|part| capture.send(conn, side, part));
    }
    let sent = Vec::from_iter(capture.segments.iter().map(Segment::ethernet));
    assert_eq!(packets(&saved(&capture.pcap(), &[])), sent);
}

#[test]
fn tls_secrets_are_left_out_with_no_body() {
    let args = [
        "captures/tls.pcap",
        "--keylog",
        "captures/tls.keys",
        "--show-secrets",
        "--no-body",
        "-w",
        "-",
    ];
    let run = amqp_inspect().args(args).assert().success();
    assert_eq!(
        of_type(&records(&run.get_output().stdout), "message").len(),
        0
    );
}

fn udp(port: u16, header: &[u8], frame: &[u8]) -> Vec<u8> {
    let mut packet = Vec::new();
    let udp = PacketBuilder::ethernet2([6; 6], [8; 6])
        .ipv4([192, 0, 2, 1], [192, 0, 2, 2], 64)
        .udp(999, port);
    udp.write(&mut packet, &[header, frame].concat()).unwrap();
    packet
}

/// Ways for a frame to reach a capture. We know some of them, and must be safe in all.
const WRAPPINGS: [Wrap; 12] = [
    |frame, _| vec![frame.to_vec()],
    |frame, _| vec![frame.to_vec()],
    |frame, _| vec![vxlan(frame)],
    |frame, _| vec![frame.to_vec(), icmp_error(frame)],
    fragments,
    |frame, id| fragments(&vxlan(frame), id).into_iter().rev().collect(),
    |frame, _| vec![udp(37008, &[1, 0, 0, 1, 1], frame)],
    |frame, _| vec![udp(2152, &[0x30, 0xff, 0, 0, 0, 0, 0, 1], &frame[14..])],
    |frame, _| vec![udp(4000, b"no tunnel that anyone knows", frame)],
    // It is on the port of VXLAN, but is not VXLAN.
    |frame, _| vec![udp(4789, &[], &frame[54..])],
    |frame, _| vec![[&frame[..12], &[0x99, 0x99], frame].concat()],
    // A device has put a copy of the payload behind the packet.
    |frame, _| vec![[frame, &frame[54..], &[0; 5]].concat()],
];

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_planted_secret_is_saved_however_the_capture_is_mangled(
        conversation: Index,
        size in prop_oneof![Just(usize::MAX), 5..90usize],
        wrapping: Index,
        lost in prop::collection::vec(any::<Index>(), 0..8),
        swaps in prop::collection::vec((any::<Index>(), 1..9usize), 0..12),
        copies in prop::collection::vec(any::<Index>(), 0..6),
        late_start in prop::option::of(any::<Index>()),
        early_end in prop::option::weighted(0.2, any::<Index>()),
        no_body: bool,
    ) {
        let (name, capture) = conversation.get(&planted::conversations()).clone();
        let pieces = capture.segments.iter().flat_map(|segment| cut(segment, size));
        let wrap = wrapping.get(&WRAPPINGS);
        let mut sent = Vec::new();
        for (segment, id) in pieces.zip(1..) {
            sent.extend(wrap(&segment.ethernet(), id).into_iter().map(|packet| (segment.micros, packet)));
        }
        for copy in copies {
            let at = copy.index(sent.len());
            sent.insert(at + copy.index(sent.len() - at), sent[at].clone());
        }
        lost.iter().for_each(|place| drop(sent.remove(place.index(sent.len()))));
        for (place, distance) in swaps {
            let at = place.index(sent.len() - distance);
            sent.swap(at, at + distance);
        }
        sent.drain(..late_start.map_or(0, |place| place.index(sent.len())));
        sent.truncate(early_end.map_or(sent.len(), |place| 1 + place.index(sent.len())));

        let capture = pcap(1, sent.clone());
        let file = saved(&capture, if no_body { &["--no-body"] } else { &[] });
        prop_assert!(!has_trace(&file, SECRET), "{name}");
        prop_assert!(!no_body || !has_trace(&file, BODY), "{name}");
        prop_assert!(packets(&file).iter().map(Vec::len).eq(sent.iter().map(|(_, packet)| packet.len())), "{name}");
        if !no_body {
            prop_assert_eq!(records(&file), records(&capture), "{}", name);
        }
    }
}

fn cut(segment: &Segment, size: usize) -> Vec<Segment> {
    if segment.payload.is_empty() || segment.flag != Flag::Ack {
        return vec![segment.clone()];
    }
    let piece = |(index, part): (usize, &[u8])| {
        let seq = segment.seq.wrapping_add((index * size.min(1 << 16)) as u32);
        Segment {
            seq,
            payload: part.into(),
            ..segment.clone()
        }
    };
    segment
        .payload
        .chunks(size)
        .enumerate()
        .map(piece)
        .collect()
}

#[test]
fn a_management_body_is_searched_for_credentials() {
    use crate::support::amqp10::{
        PROPERTIES, Talk, VALUE, binary, composite, described, list, map, null, string,
    };
    use crate::support::wire::Side::{Broker, Client};
    let request = composite(
        PROPERTIES,
        &[
            string("1"),
            null(),
            string("/queues/q"),
            string("PUT"),
            string("$me"),
        ],
    );
    let arguments = map(&[(
        "arguments",
        map(&[("x-password", string(SECRET)), ("x-note", string("kept"))]),
    )]);
    let scheduled = map(&[(
        "messages",
        list(&[map(&[(
            "message",
            binary(format!("{SECRET}{BODY}").as_bytes()),
        )])]),
    )]);
    for (node, body) in [("/management", arguments), ("q/$management", scheduled)] {
        let (mut talk, payload) = (
            Talk::begun(),
            [request.clone(), described(VALUE, body)].concat(),
        );
        talk.publisher(0, node)
            .consumer(1, node)
            .transfer(Client, 0, 0, &payload)
            .transfer(Broker, 1, 0, &payload);
        let capture = talk.capture.pcap();
        for args in [&[][..], &["--no-body"]] {
            let (file, shown) = (saved(&capture, args), printed(&capture, args));
            assert!(
                !has_trace(&file, SECRET) && !has_trace(&shown, SECRET),
                "{node} {args:?}"
            );
            assert_eq!(
                [has_trace(&file, "kept\0"), has_trace(&shown, "kept\0")],
                [node == "/management"; 2]
            );
        }
        assert_eq!(records(&saved(&capture, &[])), records(&capture));
    }
}

#[test]
fn no_body_hides_the_arguments_that_celery_repeats_in_its_headers() {
    use crate::support::amqp091::{Properties, Script, text_entry};
    let headers = text_entry("argsrepr", BODY);
    let task = Properties {
        headers: Some(&headers),
        content_type: Some("application/json"),
        ..Properties::default()
    };
    let capture = Script::open(60)
        .publish_with("celery", task, b"[1]")
        .capture
        .pcap();
    assert!(
        has_trace(&printed(&capture, &[]), BODY)
            && !has_trace(&printed(&capture, &["--no-body"]), BODY)
    );
    let file = saved(&capture, &["--no-body"]);
    assert!(!has_trace(&file, BODY) && !has_trace(&run(&file, &["--json"]), "decode_error"));
}

#[cfg(unix)]
#[test]
fn standard_output_is_known_by_any_name() {
    let capture = planted::conversations()[0].1.pcap();
    assert_eq!(run(&capture, &["-w", "/dev/stdout"]), saved(&capture, &[]));
}

/// Turns a frame and its number into the packets that carry it.
type Wrap = fn(&[u8], u16) -> Vec<Vec<u8>>;
