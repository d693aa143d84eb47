//! What a saved capture of the stream protocol hides, and that it still decodes.

use serde_json::Value;

use crate::rabbitmq_stream::column;
use crate::support::amqp10::{DATA, binary, described, map, string};
use crate::support::planted::{BODY, SECRET, has_trace};
use crate::support::rabbitmq_stream::*;
use crate::support::wire::Capture;
use crate::support::wire::Side::{Broker, Client};
use crate::support::{self, of_type};

const CUSTOMER: &str = "customer-4711";

fn planted_message(number: u32) -> Bytes {
    let headers = map(&[("authorization", string(SECRET)), ("for", string(CUSTOMER))]);
    let body = format!("{BODY} {number}");
    [
        described(0x74, headers),
        described(DATA, binary(body.as_bytes())),
    ]
    .concat()
}

/// Thirty messages in each kind of sub-entry, and two by themselves, are published and delivered.
fn planted() -> Capture {
    let messages: Vec<_> = (0..30).map(planted_message).collect();
    let mut entries: Vec<_> = (UNCOMPRESSED..=ZSTD)
        .map(|kind| sub_entry(kind, &messages))
        .collect();
    entries.extend([entry(&messages[0]), entry(BODY.as_bytes())]);

    let mut talk = Talk::greeted();
    talk.login(SECRET, OK).tune().call(OPEN, &[name("/")], OK);
    talk.publisher("s")
        .subscribe("s", 5, &[("filter.0", CUSTOMER), ("api-key", SECRET)]);
    talk.send(Client, &publish(1, &entries))
        .send(Broker, &confirm(1..8));
    let filtered = counted([[long(8), name(CUSTOMER), entry(b"x")].concat()]);
    talk.send(Client, &versioned(PUBLISH, 2, &[vec![0], filtered]));
    talk.send(Broker, &confirm([8]))
        .send(Broker, &deliver(0, None, &entries));
    talk.close().capture.clone()
}

/// Saves a capture. Returns the file's bytes, and all its records with their secrets shown.
fn saved(capture: &Capture, flags: &[&str]) -> (Bytes, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (capture.file(), folder.path().join("saved.pcapng"));
    let output = output.to_str().unwrap();
    support::text(&[&[input.path().to_str().unwrap(), "-w", output], flags].concat());
    let records = support::json(&[output, "--show", "all", "--show-secrets"]);
    (std::fs::read(output).unwrap(), records)
}

fn holds((bytes, records): &(Bytes, Vec<Value>), planted: &str) -> bool {
    let shown = serde_json::to_string(records).unwrap();
    shown.contains(planted) || memchr::memmem::find(bytes, planted.as_bytes()).is_some()
}

#[test]
fn a_saved_file_hides_what_it_should_and_decodes_as_the_original_does() {
    let capture = planted();
    let original = capture.records();
    assert!(!serde_json::to_string(&original).unwrap().contains(SECRET));
    for (flags, keeps_bodies, keeps_values) in [
        (&[][..], true, true),
        (&["--no-body"], false, true),
        (&["--redact"], false, false),
    ] {
        let file = saved(&capture, flags);
        assert!(!holds(&file, SECRET), "{flags:?}");
        assert_eq!(holds(&file, BODY), keeps_bodies, "{flags:?}");
        assert_eq!(holds(&file, CUSTOMER), keeps_values, "{flags:?}");

        let (_, records) = file;
        assert_eq!(of_type(&records, "finding").len(), 0, "{flags:?}");
        let body = if keeps_bodies { "/body" } else { "/body/size" };
        for pointer in ["/envelope", body] {
            let [found, expected] = [&records, &original].map(|it| column(it, "message", pointer));
            assert!(found == expected, "{flags:?} {pointer}");
        }
    }
}

#[test]
fn nothing_leaks_whichever_segment_is_lost() {
    let mut whole = planted();
    let in_three = |segment: &support::wire::Segment| {
        let size = segment.payload.len().div_ceil(3).max(1);
        let pieces = (0..segment.payload.len().max(1)).step_by(size).map(|at| {
            let mut piece = segment.clone();
            piece.seq = piece.seq.wrapping_add(at as u32);
            piece.payload = segment
                .payload
                .iter()
                .skip(at)
                .take(size)
                .copied()
                .collect();
            piece
        });
        pieces.collect::<Vec<_>>()
    };
    whole.segments = whole.segments.iter().flat_map(in_three).collect();
    for lost in (0..whole.segments.len()).filter(|&at| whole.segments[at].payload.len() > 15) {
        let mut capture = whole.clone();
        capture.segments.remove(lost);
        let file = saved(&capture, &["--no-body"]);
        assert!(!holds(&file, SECRET) && !holds(&file, BODY), "{lost}");
        assert!(
            !has_trace(&file.0, SECRET) && !has_trace(&file.0, BODY),
            "{lost}"
        );
        let codes = column(&file.1, "finding", "/code");
        assert!(
            codes.iter().all(|code| code == "capture-gap"),
            "{lost}: {codes:?}"
        );
    }
}

#[test]
fn a_login_with_a_wrong_length_is_masked_as_a_whole() {
    for stated in [5, 5000] {
        let data = [int(stated), format!("\0app\0{SECRET}").into()].concat();
        let mut talk = Talk::greeted();
        talk.ask(SASL_AUTHENTICATE, &[name("PLAIN"), data]);
        assert!(!has_trace(&saved(&talk.capture, &[]).0, SECRET), "{stated}");
    }
}

#[test]
fn a_wrong_checksum_stays_wrong() {
    let mut chunk = deliver(0, None, &[entry(&planted_message(0))]);
    *chunk.last_mut().unwrap() = b'!';
    let mut talk = Talk::opened();
    talk.subscribe("s", 5, &[]).send(Broker, &chunk);
    let (_, records) = saved(&talk.capture, &["--no-body"]);
    assert_eq!(column(&records, "finding", "/code"), ["checksum-mismatch"]);
}
