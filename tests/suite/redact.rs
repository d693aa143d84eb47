//! `--redact` lets none of the application's data into any output, and changes no diagnosis.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use memchr::memmem;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::amqp091::{
    Properties, Script, deliver_method, frame, header, publish_method, short, text_entry,
};
use crate::support::planted::{self, BODY, SECRET, has_trace};
use crate::support::{amqp_inspect, json, of_type, text, wire};

/// Shorter values can occur in a file by chance.
const SHORTEST_SOUGHT: usize = 6;

pub fn path_of(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn samples() -> Vec<String> {
    let paths = fs::read_dir("captures")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let captures = paths.filter(|path| path.extension().is_some_and(|it| it == "pcap"));
    captures.map(|path| path.display().to_string()).collect()
}

pub fn saved(args: &[&str]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    text(&[args, &["--redact", "-w", path_of(&file)]].concat());
    file
}

/// All that a run with `--redact` prints and saves.
pub fn outputs(capture: &str, flags: &[&str]) -> Vec<u8> {
    let mut all = fs::read(saved(&[&[capture], flags].concat())).unwrap();
    let bodies = tempfile::tempdir().unwrap();
    let page = bodies.path().join("page.html");
    for output in [
        &["--show", "all", "--full"][..],
        &["--show", "all", "--full", "--json"],
        &["--show", "frames,commands", "--full"],
        &["--save-bodies", bodies.path().to_str().unwrap()],
        &["--html", page.to_str().unwrap()],
    ] {
        all.extend(text(&[&[capture, "--redact"], flags, output].concat()).bytes());
    }
    for file in fs::read_dir(bodies.path()).unwrap() {
        all.extend(fs::read(file.unwrap().path()).unwrap());
    }
    all
}

/// The findings and the journeys, without the sentences and ids that hold pseudonyms.
pub fn diagnosis(args: &[&str]) -> Vec<Value> {
    const FIELDS: &str = "/type /packet /conn /code /count /packets /caused_by /id /kind /queue \
        /published_as /matched_by /envelope /body/size /body/missing /message /outcome /request \
        /reply /latency_ms /method";
    let records = json(&[args, &["--show", "all"]].concat());
    let fields_of = |record: &Value| {
        let fields = FIELDS.split_whitespace();
        fields.map(|name| json!(record.pointer(name))).collect()
    };
    records
        .iter()
        .filter(|record| record["type"] != "stat")
        .map(fields_of)
        .collect()
}

/// Adds the strings in a value that are long enough to be searched for.
fn collect(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Value::Object(entries) => entries.values().for_each(|entry| collect(entry, found)),
        Value::String(text) if text.len() >= SHORTEST_SOUGHT => found.extend([text.clone()]),
        _ => {}
    }
}

/// The application's values in a capture, except for those that are also part of its structure.
fn application_values(capture: &str) -> BTreeSet<String> {
    const PLACES: &str = "/body/text /body/value /jms/body /jms/properties /jms/headers/JMSType \
        /jms/headers/JMSCorrelationID /properties/headers /properties/message_id /properties/type \
        /properties/correlation_id /properties/app_id /properties/subject /properties/group_id \
        /properties/footer /properties/attribute";
    const STRUCTURAL: [&str; 6] = [
        "x-death",
        "x-first-death",
        "x-last-death",
        "JMSDeliveryMode",
        "JMSXUserID",
        "compression",
    ];
    let mut values = BTreeSet::new();
    let mut structure = String::new();
    for mut record in json(&[capture, "--show", "commands,messages"]) {
        if record["protocol"] == "metaq" {
            // The broker makes up these ids.
            structure += &record["properties"]["message_id"].to_string();
        }
        for place in PLACES.split_whitespace() {
            let Some(mut value) = record.pointer_mut(place).map(Value::take) else {
                continue;
            };
            for (name, entry) in value.as_object_mut().into_iter().flatten() {
                structure += name;
                if STRUCTURAL.iter().any(|start| name.starts_with(start)) {
                    structure += &entry.take().to_string();
                }
            }
            collect(&value, &mut values);
        }
        // These repeat the values of messages.
        if record["method"]
            .as_str()
            .is_some_and(|method| method.contains("Message"))
        {
            continue;
        }
        record["conn_name"].take();
        structure += &record.to_string();
    }
    // A capture without messages shows which words are our own.
    structure += &text(&["captures/wrong-password.pcap", "--show", "all", "--json"]);
    values.retain(|value| {
        !structure.contains(value)
            && !value.starts_with("ID:")
            && !value.starts_with("***")
            && value != "TextMessage"
    });
    values
}

#[test]
fn a_redacted_sample_has_the_same_findings_and_journeys() {
    for capture in samples() {
        let original = diagnosis(&[&capture]);
        assert!(diagnosis(&[&capture, "--redact"]) == original, "{capture}");
        let redacted = saved(&[&capture]);
        assert!(
            diagnosis(&[path_of(&redacted)]) == original,
            "saved {capture}"
        );
    }
}

#[test]
fn no_value_of_a_sample_is_in_any_output() {
    let mut sought = 0;
    let mut leaks = Vec::new();
    for capture in samples() {
        let values = application_values(&capture);
        let outputs = outputs(&capture, &[]);
        sought += values.len();
        let is_there = |value: &String| memmem::find(&outputs, value.as_bytes()).is_some();
        leaks.extend(
            values
                .into_iter()
                .filter(is_there)
                .map(|value| (capture.clone(), value)),
        );
    }
    assert!(sought > 200, "only {sought} values were sought");
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn planted_text_is_in_no_output_whichever_packet_is_lost() {
    for (name, capture) in planted::conversations() {
        let outputs = outputs(path_of(&capture.file()), &[]);
        assert!(
            !has_trace(&outputs, BODY) && !has_trace(&outputs, SECRET),
            "{name}"
        );
    }

    let mut script = Script::open(60);
    let headers = text_entry("customer", BODY);
    let properties = Properties {
        headers: Some(&headers),
        correlation_id: Some(BODY),
        ..Properties::default()
    };
    let frames = [
        publish_method(1, "jobs"),
        header(1, 80, properties),
        frame(3, 1, BODY.as_bytes()).repeat(2),
    ];
    let start = script.capture.segments.len();
    for piece in frames.concat().chunks(30) {
        script.client(piece);
    }
    script.close();
    for lost in start..script.capture.segments.len() {
        let segment = script.capture.segments.remove(lost);
        assert!(
            !has_trace(&outputs(path_of(&script.capture.file()), &[]), BODY),
            "{lost}"
        );
        script.capture.segments.insert(lost, segment);
    }
}

#[test]
fn bodies_that_are_cut_in_different_places_still_match() {
    let mut script = Script::open(60);
    script.consume("jobs");
    let bodies = ["a", "b", "c"].map(|end| "x".repeat(4999) + end);
    let content = |body: &String, frame_size| {
        let frames = body
            .as_bytes()
            .chunks(frame_size)
            .flat_map(|part| frame(3, 1, part));
        [header(1, 5000, Properties::default()), frames.collect()].concat()
    };
    for body in &bodies {
        script.client(&[publish_method(1, "jobs"), content(body, 4997)].concat());
    }
    for (tag, body) in (1..).zip(bodies.iter().rev()) {
        script.broker(&[deliver_method(1, "jobs", tag, false), content(body, 5000)].concat());
    }
    let redacted = saved(&[path_of(&script.capture.file())]);
    let records = json(&[path_of(&redacted)]);
    let deliveries = &of_type(&records, "message")[3..];
    let published_as = deliveries.iter().map(|message| &message["published_as"]);
    assert_eq!(Vec::from_iter(published_as), [3, 2, 1]);
}

#[test]
fn a_value_has_one_pseudonym_in_a_run_and_another_in_the_next() {
    let mut script = Script::open(60);
    let number = [
        short("account"),
        vec![b'l'],
        4_711_081_542i64.to_be_bytes().into(),
    ]
    .concat();
    let headers = [number, text_entry("customer", "Jane Example")].concat();
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    script.client(
        &[publish_method(1, "jobs"), header(1, 0, properties)]
            .concat()
            .repeat(2),
    );
    let capture = script.capture.file();
    let headers_in = |records: Vec<Value>| -> Vec<Value> {
        let messages = of_type(&records, "message").into_iter();
        messages
            .map(|message| message["properties"]["headers"].clone())
            .collect()
    };

    let file = NamedTempFile::new().unwrap();
    let shown = headers_in(json(&[path_of(&capture), "--redact", "-w", path_of(&file)]));
    assert_eq!(shown[0], shown[1]);
    assert_eq!(headers_in(json(&[path_of(&file)])), shown);
    let next_run = headers_in(json(&[path_of(&capture), "--redact"]));
    let original = headers_in(json(&[path_of(&capture)]));
    for name in ["account", "customer"] {
        assert_ne!(shown[0][name], next_run[0][name]);
        assert_ne!(shown[0][name], original[0][name]);
    }
}

/// Adds each number in a value that is too large to be its own pseudonym by chance, and each `true`.
fn collect_scalars(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_scalars(item, found)),
        Value::Object(entries) => {
            let data = entries.iter().filter(|(name, _)| {
                !name.starts_with("x-")
                    && !name.starts_with("JMS")
                    && *name != "descriptor"
                    && *name != "originalExpiration"
            });
            data.for_each(|(_, entry)| collect_scalars(entry, found));
        }
        Value::Number(number) if number.is_f64() || number.as_f64().unwrap().abs() > 65_536.0 => {
            found.insert(number.to_string());
        }
        Value::Bool(true) => found.extend(["true".into()]),
        _ => {}
    }
}

#[test]
fn numbers_and_booleans_are_replaced_in_each_protocol() {
    let scalars = |args: &[&str]| {
        let mut found = BTreeSet::new();
        for message in of_type(&json(args), "message") {
            collect_scalars(&message["properties"]["headers"], &mut found);
            collect_scalars(&message["jms"]["properties"], &mut found);
        }
        found
    };
    for name in ["properties", "jms-qpid", "jms-openwire", "jms-rabbitmq"] {
        let capture = format!("captures/{name}.pcap");
        let original = scalars(&[&capture]);
        assert!(original.len() > 2, "{name}");
        for redacted in [
            scalars(&[&capture, "--redact"]),
            scalars(&[path_of(&saved(&[&capture]))]),
        ] {
            assert_eq!(original.intersection(&redacted).next(), None, "{name}");
        }
    }
}

#[test]
fn a_damaged_message_is_read_as_before() {
    // A snap length takes the flag that says whether an OpenWire message is compressed.
    for capture in [
        "tests/data/openwire/compressed.pcap",
        "captures/jms-qpid.pcap",
    ] {
        let whole = fs::read(capture).unwrap();
        let (head, mut packets) = whole.split_at(24);
        let mut cut = head.to_vec();
        while let Some((header, rest)) = packets.split_first_chunk::<16>() {
            let length = u32::from_le_bytes(header[8..12].try_into().unwrap());
            let kept = length.min(200);
            cut.extend(
                [
                    &header[..8],
                    &kept.to_le_bytes(),
                    &header[12..],
                    &rest[..kept as usize],
                ]
                .concat(),
            );
            packets = &rest[length as usize..];
        }
        let cut = wire::file(&cut);
        let redacted = saved(&[path_of(&cut)]);
        assert!(
            diagnosis(&[path_of(&redacted)]) == diagnosis(&[path_of(&cut)]),
            "{capture}"
        );
        let outputs = outputs(path_of(&cut), &[]);
        for value in application_values(capture) {
            assert!(
                memmem::find(&outputs, value.as_bytes()).is_none(),
                "{value}"
            );
        }
    }
}

#[test]
fn a_serialized_jms_message_keeps_its_view() {
    let views = |capture: &str| -> Vec<Value> {
        let records = json(&[capture]);
        let small = of_type(&records, "message")
            .into_iter()
            .filter(|it| it["body"]["size"].as_u64() < Some(4000));
        let view = |jms: &Value| {
            json!([
                jms["message_type"],
                jms["headers"]["JMSDestination"],
                jms["property_types"]
            ])
        };
        small.map(|message| view(&message["jms"])).collect()
    };
    let capture = "captures/jms-rabbitmq.pcap";
    let redacted = saved(&[capture]);
    assert_eq!(views(path_of(&redacted)), views(capture));
    assert!(!text(&[path_of(&redacted), "--json"]).contains("not valid Java"));
}

#[test]
fn a_filter_selects_by_the_real_value() {
    let filter = r#"message_id == "story-1""#;
    let args = [
        "captures/fanout-topic.pcap",
        "-Y",
        filter,
        "--csv",
        "-e",
        "message_id",
    ];
    let redacted = text(&[&args[..], &["--redact"]].concat());
    assert!(redacted.lines().count() > 1 && !redacted.contains("story-1"));
    assert_eq!(redacted.lines().count(), text(&args).lines().count());
}

#[test]
fn tls_secrets_are_not_saved_even_with_show_secrets() {
    let args = [
        "captures/tls.pcap",
        "--keylog",
        "captures/tls.keys",
        "--show-secrets",
    ];
    assert!(!of_type(&json(&args), "message").is_empty());
    assert!(of_type(&json(&[path_of(&saved(&args))]), "message").is_empty());
}

#[test]
fn stored_messages_are_redacted_and_no_decoder_is_run() {
    let folder = tempfile::tempdir().unwrap();
    let marker = folder.path().join("ran");
    let decoder = format!("touch {}", marker.display());
    let args = [
        "captures/audit-log-0",
        "--json",
        "--redact",
        "--decode-with",
        &decoder,
    ];
    let run = amqp_inspect().args(args).assert().success();
    let said = String::from_utf8_lossy(&run.get_output().stderr);
    assert!(
        said.lines().last().unwrap().contains("addresses, users"),
        "{said}"
    );
    assert!(!Path::exists(&marker));

    let values = application_values("captures/audit-log-0");
    let shown = String::from_utf8_lossy(&run.get_output().stdout);
    assert!(!values.is_empty() && !values.iter().any(|value| shown.contains(value)));
}
