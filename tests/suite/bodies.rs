//! The encodings and formats of bodies. tests/data/bodies/make.py has made the samples with each
//! format's usual library.

use std::fs;
use std::io::Write;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::amqp091::*;
use crate::support::*;

#[cfg(unix)]
mod external;
mod pickle;
mod protobuf;

const SAMPLES: &str = "tests/data/bodies/bodies.pcap";
const ORDER: &[u8] = br#"{"orderId": "A-1001", "amount": 299.5}"#;
const TOO_LARGE: &str = "more than the limit of 144 MiB in one decompressed body";
const TOO_DEEP: &str = "more than the limit of 100 levels of nesting";
const TOO_MANY: &str = "more than the limit of 1,000,000 values in one decoded body or table";

/// A body with its content type and its content encoding. An empty one is not sent.
type Labelled<'a> = (&'a str, &'a str, &'a [u8]);

/// The sample messages whose ids start with `prefix`.
fn samples(prefix: &str, flags: &[&str]) -> Vec<Value> {
    let filter = format!("message_id matches \"^{prefix}\"");
    let messages = json(&[&[SAMPLES, "--show", "messages", "-Y", &filter], flags].concat());
    assert!(!messages.is_empty(), "{prefix}");
    messages
}

fn bytes_of(message: &Value) -> Vec<u8> {
    match message["body"]["text"].as_str() {
        Some(text) => text.into(),
        None => BASE64_STANDARD
            .decode(message["body"]["base64"].as_str().unwrap())
            .unwrap(),
    }
}

fn capture_of(bodies: &[Labelled<'_>]) -> tempfile::NamedTempFile {
    let mut script = Script::joined(5672);
    for &(content_type, encoding, bytes) in bodies {
        let properties = Properties {
            content_type: Some(content_type).filter(|it| !it.is_empty()),
            content_encoding: Some(encoding).filter(|it| !it.is_empty()),
            ..Properties::default()
        };
        script.publish_with("q", properties, bytes);
    }
    script.capture.file()
}

/// The messages view of these bodies.
fn shown(bodies: &[Labelled<'_>], flags: &[&str]) -> String {
    let capture = capture_of(bodies);
    text(
        &[
            &[capture.path().to_str().unwrap(), "--show", "messages"],
            flags,
        ]
        .concat(),
    )
}

fn decoded(bodies: &[Labelled<'_>], flags: &[&str]) -> Vec<Value> {
    let messages = parse(&shown(bodies, &[flags, &["--json"]].concat()));
    messages
        .into_iter()
        .map(|mut it| it["body"].take())
        .collect()
}

fn body(content_type: &str, encoding: &str, bytes: &[u8]) -> Value {
    decoded(&[(content_type, encoding, bytes)], &[]).remove(0)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn order() -> Value {
    serde_json::from_slice(ORDER).unwrap()
}

#[test]
fn every_encoding_gives_the_same_document() {
    let messages = samples("encoded", &[]);
    assert_eq!(messages.len(), 13);
    for message in messages {
        assert_eq!(message["body"]["value"], order(), "{message}");
    }
}

#[test]
fn celery_tasks_are_read_with_each_compression_and_serializer() {
    let filter = "headers.task && body.value[0][0].amount > 299";
    let messages = json(&[SAMPLES, "--show", "messages", "-Y", filter]);
    let formats: Vec<_> = messages.iter().map(|it| &it["body"]["format"]).collect();
    assert_eq!(formats, [["json"; 5], ["pickle"; 5]].concat());
}

#[test]
fn compression_with_a_magic_number_needs_no_label() {
    let with_magic = "encoded-(snappy-|lz4$|bzip2|xz)";
    let mut compressed: Vec<_> = samples(with_magic, &[]).iter().map(bytes_of).collect();
    compressed.extend([gzip(ORDER), zstd::encode_all(ORDER, 1).unwrap()]);
    let bodies: Vec<Labelled<'_>> = compressed.iter().map(|it| ("", "", &it[..])).collect();
    let values: Vec<_> = decoded(&bodies, &[])
        .iter()
        .map(|it| it["value"].clone())
        .collect();
    assert_eq!(values, vec![order(); 7]);
}

#[test]
fn a_wrong_encoding_gives_way_to_json_and_to_a_magic_number() {
    let labels = ["base64", "br", "snappy", "lz4", "xz", "bzip2"];
    let mut bodies = labels
        .map(|label| ("application/json", label, ORDER))
        .to_vec();
    let with_magic = samples("encoded-(snappy-|lz4$|bzip2|xz)", &[]);
    let mut compressed: Vec<_> = with_magic.iter().map(bytes_of).collect();
    compressed.push(zstd::encode_all(ORDER, 1).unwrap());
    bodies.extend(compressed.iter().map(|it| ("", "gzip", &it[..])));
    let results = decoded(&bodies, &[]);
    assert_eq!(results.len(), 12);
    for result in results {
        assert_eq!(result["value"], order(), "{result}");
    }
}

#[test]
fn every_frame_of_an_lz4_body_is_read() {
    let frames = ORDER.chunks(10).flat_map(|piece| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(piece).unwrap();
        encoder.finish().unwrap()
    });
    assert_eq!(
        body("", "lz4", &frames.collect::<Vec<_>>())["value"],
        order()
    );
}

/// Returns each body that is cut short, and each in which one byte is changed.
fn damaged(bytes: &[u8]) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let cut = (1..bytes.len()).map(|length| bytes[..length].to_vec());
    let changed = (0..bytes.len()).flat_map(|at| {
        [0x01, 0x80, 0xff].map(|bits| {
            let mut copy = bytes.to_vec();
            copy[at] ^= bits;
            copy
        })
    });
    (cut.collect(), changed.collect())
}

/// Requires a value or an error, and never both, for each damaged copy of the sample messages.
fn assert_damage_is_survived(prefix: &str, flags: &[&str]) {
    for message in samples(prefix, &[]) {
        let label = |name: &str| message["properties"][name].as_str().unwrap_or_default();
        let (cut, changed) = damaged(&bytes_of(&message));
        let bodies: Vec<Labelled<'_>> = (cut.iter().chain(&changed))
            .map(|bytes| (label("content_type"), label("content_encoding"), &bytes[..]))
            .collect();
        let results = decoded(&bodies, flags);
        assert_eq!(results.len(), bodies.len());
        assert!(
            results[cut.len() / 2]["decode_error"].is_string(),
            "{message}"
        );
        for result in results {
            let has = |name| result.get(name).is_some();
            assert_ne!(has("value"), has("decode_error"), "{result}");
        }
    }
}

#[test]
fn a_damaged_encoding_gives_an_error() {
    assert_damage_is_survived("encoded", &[]);
    let error = &body("", "", &gzip(ORDER)[..20])["decode_error"];
    assert!(error.as_str().unwrap().starts_with("not valid gzip"));
    let error = &body("", "base64", b"not base64!")["decode_error"];
    assert!(error.as_str().unwrap().starts_with("not valid base64"));
}

#[test]
fn an_error_names_its_cause_once_and_in_plain_words() {
    let cut = &gzip(ORDER)[..20];
    let cases: [(Labelled<'_>, &str); 8] = [
        (("", "gzip", cut), "gzip: it is cut short"),
        (
            ("a/msgpack", "", b"\x92\x01"),
            "MessagePack: it is cut short",
        ),
        (("a/cbor", "", b"\x82\x01"), "CBOR: it is cut short"),
        (("", "snappy", b"\x05\xff\xff"), "snappy: corrupt input"),
        (
            ("", "bzip2", b"\xff\xff\xff\xff"),
            "bzip2: bz2 header missing",
        ),
        (
            ("a/json", "", br#"{"a": NaN}"#),
            "JSON: NaN at line 1 column 7 is no JSON number",
        ),
        (
            ("a/json", "", b"[1,\n-Infinity]"),
            "JSON: Infinity at line 2 column 2 is no JSON number",
        ),
        (
            ("a/json", "", br#"["\ud83d"]"#),
            "JSON: an escape holds half a surrogate pair",
        ),
    ];
    let results = decoded(&cases.map(|(body, _)| body), &[]);
    for (index, (_, cause)) in cases.iter().enumerate() {
        let error = results[index]["decode_error"].as_str().unwrap();
        assert!(error.starts_with(&format!("not valid {cause}")), "{error}");
    }
}

#[test]
fn a_bomb_stops_at_the_limit() {
    for message in samples("bomb", &[]) {
        assert_eq!(message["body"]["decode_error"], TOO_LARGE);
    }

    let mebibyte = vec![0; 1 << 20];
    let mut snappy = snap::write::FrameEncoder::new(Vec::new());
    snappy.write_all(&mebibyte).unwrap();
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    lz4.write_all(&mebibyte).unwrap();
    for piece in [
        snappy.into_inner().unwrap(),
        lz4.finish().unwrap(),
        gzip(&mebibyte),
    ] {
        assert_eq!(
            body("", "", &gzip(&piece.repeat(145)))["decode_error"],
            TOO_LARGE
        );
    }
}

#[test]
fn a_body_beyond_a_limit_says_so_without_a_label() {
    let json = "[".repeat(150) + &"]".repeat(150);
    let xml = "<a>".repeat(60) + &"</a>".repeat(60);
    let pickle = [&b"\x80\x02N"[..], &b"\x85".repeat(150), b"."].concat();
    for bytes in [json.as_bytes(), xml.as_bytes(), &pickle] {
        assert_eq!(body("", "", bytes)["decode_error"], TOO_DEEP);
    }
    let only_brackets = "[".repeat(300);
    assert_eq!(
        body("", "", only_brackets.as_bytes()).get("decode_error"),
        None
    );
}

#[test]
fn a_size_that_is_only_claimed_is_not_believed() {
    assert_eq!(
        body("", "snappy", b"\xff\xff\xff\xff\x0f\0x")["decode_error"],
        "not valid snappy: it states a size that it cannot hold"
    );
    assert!(body("", "lz4", b"\xff\xff\xff\xff\x10x")["decode_error"].is_string());
}

#[test]
fn encodings_within_encodings_are_limited() {
    let wrapped = |times| (0..times).fold(ORDER.to_vec(), |bytes, _| gzip(&bytes));
    assert_eq!(body("", "", &wrapped(4))["value"], order());
    assert_eq!(
        body("", "", &wrapped(5))["decode_error"],
        "more than the limit of 4 encodings around one body"
    );
}

#[test]
fn an_encoding_that_we_lack_is_named_if_it_matters() {
    let unsupported = r#"the encoding "lzo" is not supported"#;
    assert_eq!(body("", "lzo", b"\x8f\xff")["decode_error"], unsupported);
    assert_eq!(
        body("application/json", "lzo", b"\x8f\xff")["decode_error"],
        format!("{unsupported} (not valid UTF-8)")
    );
    assert_eq!(body("application/json", "json", ORDER)["value"], order());
    assert_eq!(body("", "binary", b"\x8f\xff").get("decode_error"), None);
    assert!(!shown(&[("", "\x1b[2J", b"\xff")], &[]).contains('\x1b'));
}

#[test]
fn an_object_or_an_array_is_json_whatever_its_label() {
    let labels = [
        "application/octet-stream",
        "text/plain; charset=utf-8",
        "application/xml",
        "a/b",
    ];
    let bodies = labels.map(|label| (label, "", ORDER));
    assert_eq!(
        decoded(&bodies, &["-Y", "body.value.amount > 299"]).len(),
        4
    );
    assert_eq!(body("a/b", "", b"\xef\xbb\xbf [1]")["value"], json!([1]));
}

#[test]
fn text_is_not_taken_for_what_it_happens_to_parse_as() {
    let texts = [
        "42",
        "true",
        "\"a\"",
        "hi",
        "dGVzdA==",
        "x^2",
        "N.",
        "<3",
        "<a>b</a> c",
        "[1] x",
        "\n\tA-1001 ok",
    ];
    for label in ["", "text/plain", "application/octet-stream"] {
        let results = decoded(&texts.map(|text| (label, "", text.as_bytes())), &[]);
        assert_eq!(
            results,
            texts.map(|text| json!({"size": text.len(), "text": text}))
        );
    }
}

#[test]
fn random_bytes_are_in_no_format() {
    let hashes: Vec<_> = (0..20_000u32)
        .map(|seed| ring::digest::digest(&ring::digest::SHA512, &seed.to_be_bytes()))
        .collect();
    let bodies: Vec<Labelled<'_>> = (hashes.iter().zip((2..=64).cycle()))
        .map(|(hash, length)| ("", "", &hash.as_ref()[..length]))
        .collect();
    assert_eq!(
        shown(
            &bodies,
            &["--json", "-Y", "body.format || body.decode_error"]
        ),
        ""
    );
}

#[test]
fn xml_is_a_tree_for_filters_and_indented_for_people() {
    let xml = br#"<order id="A&amp;1">  <item>a &lt; &#98;</item><item><![CDATA[<c>]]></item>
        <gift/><note lang="en">hi</note></order>"#;
    assert_eq!(
        body("text/xml", "", xml)["value"],
        json!({"order": {"@id": "A&1", "item": ["a < b", "<c>"], "gift": "", "note": {"@lang": "en", "#text": "hi"}}})
    );
    let view = shown(
        &[("", "", xml)],
        &["-Y", r#"body.value.order["@id"] == "A&1""#],
    );
    for line in [
        "B, XML",
        "┆ <order ",
        "┆   <item>a &lt; &#98;</item> ",
        "┆   <gift/> ",
        "┆ </order> ",
    ] {
        assert!(view.contains(line), "{line} in {view}");
    }
}

#[test]
fn xml_is_read_in_its_own_character_set() {
    let latin1 = b"<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9</a>".to_vec();
    let misdeclared = "<?xml version='1.0' encoding='utf-16'?><a>café</a>".into();
    let utf16 = "\u{feff}<a>café</a>"
        .encode_utf16()
        .flat_map(u16::to_be_bytes);
    for xml in [latin1, misdeclared, utf16.collect()] {
        assert_eq!(body("", "", &xml)["value"], json!({"a": "café"}));
    }
}

#[test]
fn hostile_xml_is_harmless() {
    let xml = |text: &str| body("application/xml", "gzip", &gzip(text.as_bytes()));
    let entities =
        r#"<!DOCTYPE a [<!ENTITY b "&c;&c;"><!ENTITY c SYSTEM "Cargo.toml">]><a>&b;&c;</a>"#;
    assert_eq!(xml(entities)["value"], json!({"a": "&b;&c;"}));
    assert_eq!(xml(&"<a>".repeat(100_000))["decode_error"], TOO_DEEP);
    assert_eq!(xml(&"<a/>".repeat(1_000_001))["decode_error"], TOO_MANY);
    assert_eq!(
        xml("<a><b>")["decode_error"],
        "not valid XML: <b> is not closed"
    );
    for broken in ["<a></b>", "<a/><a/>", "<a b></a>", "text", "<a>&#0;</a>"] {
        assert!(xml(broken)["decode_error"].is_string(), "{broken}");
    }
    assert!(!shown(&[("text/xml", "", b"<a>\x1b[2J</a>")], &[]).contains('\x1b'));
}

#[test]
fn the_data_of_a_cloud_event_is_decoded() {
    let event = |content_type: &str, base64: &str| {
        let event =
            json!({"specversion": "1.0", "datacontenttype": content_type, "data_base64": base64});
        let label = "application/cloudevents+json";
        body(label, "", event.to_string().as_bytes())["value"].take()
    };
    let base64 = BASE64_STANDARD.encode(gzip(ORDER));
    let opened = event("application/json", &base64);
    assert_eq!(
        (&opened["data"], &opened["data_base64"]),
        (&order(), &json!(base64))
    );
    assert_eq!(event("text/plain", "aGk=")["data"], "hi");
    assert!(event("text/plain", "?")["decode_error"].is_string());

    let other = json!({"data_base64": "aGk="});
    assert_eq!(body("", "", other.to_string().as_bytes())["value"], other);
}

fn event_with(data: &[u8]) -> Value {
    json!({"specversion": "1.0", "data_base64": BASE64_STANDARD.encode(data)})
}

/// Returns zstd frames that hold this many mebibytes of one byte.
fn mebibytes_of(byte: u8, count: usize) -> Vec<u8> {
    zstd::encode_all(&vec![byte; 1 << 20][..], 1)
        .unwrap()
        .repeat(count)
}

#[test]
fn each_event_of_a_batch_gets_its_data() {
    let plain = json!({"specversion": "1.0", "data": 1});
    let batch = json!([event_with(ORDER), plain, event_with(b"hi")]);
    let events = body("", "", format!("{batch:#}").as_bytes())["value"].take();
    assert_eq!(events[0]["data"], order());
    assert_eq!(events[1], plain);
    assert_eq!(events[2]["data"], "hi");
}

#[test]
fn the_events_of_a_body_share_one_limit() {
    let too_much = "more than the limit of 16 MiB of data in the CloudEvents of one body";
    let opened = |events: Value| body("", "", events.to_string().as_bytes())["value"].take();
    // The first is too large to decompress, and the second to write as JSON.
    for size in [140, 14] {
        let event = opened(event_with(&mebibytes_of(0, size)));
        assert_eq!(event["decode_error"], too_much);
    }

    let large = mebibytes_of(0, 10);
    let cut = event_with(&large[..large.len() - 1]);
    let events = opened(json!([cut, cut, cut]));
    assert_eq!(events[1]["decode_error"], too_much);
    assert_eq!(events[2], cut);

    let deep = "[".repeat(100) + &"]".repeat(100);
    assert_eq!(
        opened(event_with(deep.as_bytes()))["decode_error"],
        TOO_DEEP
    );
}

#[test]
fn a_huge_xml_document_is_refused() {
    let tag = |tag: &str| zstd::encode_all(tag.as_bytes(), 1).unwrap();
    let xml = [tag("<a>"), mebibytes_of(b'x', 33), tag("</a>")].concat();
    assert_eq!(
        body("text/xml", "", &xml)["decode_error"],
        "more than the limit of 32 MiB in one XML document"
    );
}

#[test]
fn the_labels_of_amqp_1_0_count_too_and_jms_text_is_decoded() {
    use crate::support::amqp10::*;
    use crate::support::wire::Side::Client;
    const APPLICATION_PROPERTIES: u8 = 0x74;

    let compressed = [
        described(
            APPLICATION_PROPERTIES,
            map(&[("compression", string("br"))]),
        ),
        described(DATA, binary(&bytes_of(&samples("encoded-brotli", &[])[0]))),
    ];
    let with_subject = [
        composite(PROPERTIES, &[null(), null(), null(), string("shop.Money")]),
        described(DATA, binary(b"\x12\x03CHF")),
    ];
    let jms_text = [
        described(ANNOTATIONS, map(&[("x-opt-jms-msg-type", vec![0x51, 5])])),
        described(VALUE, string("<a><b>c</b></a>")),
    ];
    let mut talk = Talk::begun();
    talk.publisher(0, "orders");
    for (id, sections) in (0..).zip([compressed, with_subject, jms_text]) {
        talk.transfer(Client, 0, id, &sections.concat());
    }
    let capture = talk.capture.file();
    let schema = "tests/data/bodies/protos/shop/money.proto";
    let view = text(&[
        capture.path().to_str().unwrap(),
        "--show",
        "messages",
        "--proto",
        schema,
    ]);
    for part in [
        r#""amount": 299.5"#,
        r#""currency": "CHF""#,
        "┆   <b>c</b> ",
    ] {
        assert!(view.contains(part), "{part} in {view}");
    }
}

#[test]
fn a_saved_body_is_named_by_its_format_and_its_encoding() {
    let folder = tempfile::tempdir().unwrap();
    samples(
        "celery-pickle-bzip2",
        &["--save-bodies", folder.path().to_str().unwrap()],
    );
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    assert!(read("000007-publish.pickle.bz2").starts_with(b"BZh"));
    assert!(read("000007-publish.pickle").starts_with(b"\x80"));
}

#[cfg(unix)]
#[test]
fn the_examples_in_the_docs_show_messages() {
    let docs = fs::read_to_string("docs/bodies.md").unwrap();
    let examples: Vec<_> = docs
        .lines()
        .filter_map(|line| line.strip_prefix("amqp-inspect "))
        .collect();
    assert!(!examples.is_empty());
    for arguments in examples {
        let line = format!("\"$0\" {arguments}");
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", &line, running::BINARY]).output().unwrap();
        let view = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && view.contains("Body"),
            "{arguments}"
        );
    }
}
