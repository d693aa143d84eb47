//! AMQP 0-9-1's values and bodies, and the credentials that must stay out of sight.

use std::io::Write;

use crate::support::amqp091::*;
use crate::support::*;
use serde_json::{Value, json};

fn publishes(capture: &str) -> Vec<Value> {
    json(&[capture, "--show", "messages"])
        .into_iter()
        .filter(|message| message["kind"] == "publish")
        .collect()
}

fn body_of(content_type: Option<&str>, content_encoding: Option<&str>, bytes: &[u8]) -> Value {
    let properties = Properties {
        content_type,
        content_encoding,
        ..Properties::default()
    };
    Script::joined(5672)
        .publish_with("q", properties, bytes)
        .column("message", "/body")[0]
        .take()
}

#[test]
fn every_field_type_has_its_exact_value() {
    let headers = &publishes("captures/properties.pcap")[1]["properties"]["headers"];
    let expected = json!({
        "b": -128, "B": 255, "s": -32768, "u": 65535, "I": i32::MIN, "i": u32::MAX, "l": i64::MIN, "l-big": 9_007_199_254_740_993_i64,
        "D": "3.14", "D-small": "0.0005", "D-negative": "-19.99", "S-not-utf8": {"base64": "Y2Fm6SD//g=="}, "x-ascii": {"base64": "YWJj"},
        "A": [1, "two", true, null, [3, 4], {"k": "v"}], "T": 1_710_489_600, "F-empty": {}, "V": null, "键": "CJK key",
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(headers.get(name), Some(value), "{name}");
    }
}

#[test]
fn every_encoding_of_one_document_gives_the_same_value() {
    let messages = publishes("captures/bodies.pcap");
    let body = |id: &str| {
        &messages
            .iter()
            .find(|message| message["properties"]["message_id"] == id)
            .unwrap()["body"]
    };
    assert_eq!(body("unlabelled-json")["value"]["sensor"], "温度-7");
    for id in [
        "gzip-json",
        "deflate-json",
        "zstd-json",
        "msgpack",
        "x-msgpack",
        "cbor",
        "pretty-json",
    ] {
        assert_eq!(body(id)["value"], body("unlabelled-json")["value"], "{id}");
    }
    assert_eq!(body("latin1")["value"], "Grüße aus Köln, café 5 £");
    for id in ["broken-json", "broken-gzip"] {
        assert!(
            body(id)["decode_error"].is_string() && body(id).get("value").is_none(),
            "{id}"
        );
    }
}

#[test]
fn bodies_are_read_as_their_producers_label_them() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"caf\xe9").unwrap();
    assert_eq!(
        body_of(
            Some("text/plain"),
            Some("gzip:ISO-8859-1"),
            &gzip.finish().unwrap()
        )["value"],
        "café"
    );
    assert_eq!(
        body_of(
            Some("Application/Problem+JSON; charset=\"utf-16le\""),
            None,
            b"[\x001\0]\0"
        )["value"],
        json!([1])
    );
    assert_eq!(
        body_of(Some("TEXT/plain"), Some("ISO-8859-1"), b"caf\xe9")["value"],
        "café"
    );
    assert_eq!(
        body_of(Some("application/json"), None, b"\xef\xbb\xbf{}")["value"],
        json!({})
    );
    assert_eq!(
        body_of(Some("application/msgpack"), None, b"\x81\x01\xc4\x01\xff")["value"],
        json!({"1": {"base64": "/w=="}})
    );
    assert_eq!(
        body_of(None, None, b"[INFO] started"),
        json!({"size": 14, "text": "[INFO] started"})
    );
    assert_eq!(
        body_of(Some("application/json"), None, b""),
        json!({"size": 0, "text": ""})
    );
    assert!(body_of(Some("application/json"), None, br#""\ud800""#)["decode_error"].is_string());
}

#[test]
fn an_unknown_field_type_loses_only_the_rest_of_its_table() {
    let headers = [&short("good")[..], b"b\x07", &short("bad"), b"?abc"].concat();
    let mut script = Script::open(60);
    script.publish_with(
        "q",
        Properties {
            headers: Some(&headers),
            message_id: Some("m"),
            ..Properties::default()
        },
        b"x",
    );
    assert_eq!(
        script.column("message", "/properties"),
        json!([{"headers": {"good": 7}, "message_id": "m"}])
    );
    assert_eq!(script.column("finding", "/code"), json!(["malformed"]));
}

#[test]
fn older_versions_keep_their_own_method_numbers() {
    let methods = |greeting: &[u8], frames: &[Vec<u8>]| {
        let mut script = Script::joined(5672);
        script
            .client(greeting)
            .client(&frames.concat())
            .column("command", "/method")
    };
    let (recover, consume) = (
        method(1, 60, 100, &[&[1]]),
        method(1, 60, 20, &[&[0, 0], &short("q"), &[0, 0]]),
    );
    let close = method(0, 10, 60, &[&[0, 200, 0, 0, 0, 0, 0]]);
    assert_eq!(
        methods(b"AMQP\x01\x01\x08\0", &[recover.clone(), consume, close]),
        json!(["basic.recover", "basic.consume", "connection.close"])
    );
    assert_eq!(
        methods(b"AMQP\x01\x01\0\x09", std::slice::from_ref(&recover)),
        json!(["basic.recover"])
    );
    assert_eq!(
        methods(b"AMQP\0\0\x09\x01", &[recover]),
        json!(["basic.recover-async"])
    );
}

#[test]
fn every_kind_of_credential_is_masked_unless_asked_for() {
    let secrets = |flags: &[&str]| {
        let commands =
            json(&[&["captures/every-method.pcap", "--show", "commands"], flags].concat());
        let secret = |command: &Value| {
            command["args"]
                .get("response")
                .or(command["args"].get("new_secret"))
                .cloned()
        };
        commands.iter().filter_map(secret).collect::<Vec<_>>()
    };
    assert_eq!(secrets(&[]), ["********"; 5]);
    assert!(
        secrets(&["--show-secrets"])
            .iter()
            .all(|secret| secret != "********")
    );
}
