//! The JMS view, on OpenWire and from RabbitMQ's client. The captures are of one program on each.

use crate::support::wire::{Capture, Side};
use crate::support::*;
use serde_json::{Value, json};

const OPENWIRE: &str = "captures/jms-openwire.pcap";
const RABBITMQ: &str = "captures/jms-rabbitmq.pcap";

fn published(file: &str) -> Vec<Value> {
    let records = json(&[file]);
    let messages = of_type(&records, "message")
        .into_iter()
        .filter(|message| message["kind"] == "publish");
    messages.map(|message| message["jms"].clone()).collect()
}

#[test]
fn headers_and_typed_properties() {
    for file in [OPENWIRE, RABBITMQ] {
        let Value::Object(text) = &published(file)[0] else {
            panic!("no JMS view in {file}")
        };
        let headers = &text["headers"];
        assert_eq!(headers.as_object().unwrap().len(), 10);
        assert_eq!(
            [
                "JMSDestination",
                "JMSDeliveryMode",
                "JMSCorrelationID",
                "JMSType"
            ]
            .map(|name| &headers[name]),
            ["queue://orders", "PERSISTENT", "corr-0001", "order.created"]
        );
        assert!(
            headers["JMSReplyTo"]
                .as_str()
                .unwrap()
                .starts_with("temp-queue://")
        );
        assert_eq!(
            headers["JMSExpiration"].as_i64(),
            headers["JMSTimestamp"].as_i64().map(|sent| sent + 600_000)
        );
        for (name, value, wire_type) in [
            ("vip", json!(true), "boolean"),
            ("tier", json!(-7), "byte"),
            ("region", json!(-1234), "short"),
            ("quantity", json!(123456), "int"),
            ("account", json!(9007199254740993i64), "long"),
            ("discount", json!(0.15), "float"),
            ("total", json!(1234.5678), "double"),
            ("mood", json!("shipped 🚚🎉"), "string"),
        ] {
            assert_eq!(
                (&text["properties"][name], &text["property_types"][name]),
                (&value, &json!(wire_type))
            );
        }
    }
}

#[test]
fn five_kinds_of_body_read_the_same_on_every_wire() {
    let bodies = |file: &str| -> Vec<_> {
        published(file)
            .iter()
            .take(5)
            .map(|jms| (jms["message_type"].clone(), jms["body"].clone()))
            .collect()
    };
    let expected = bodies(OPENWIRE);
    assert_eq!(
        expected.iter().map(|it| &it.0).collect::<Vec<_>>(),
        ["text", "map", "bytes", "stream", "object"]
    );
    assert_eq!(expected[0].1, "Hello, JMS! 你好 😀");
    assert_eq!(expected[1].1["aChar"], "é");
    assert_eq!(expected[2].1, json!({"base64": "AAEC/v8AAAAMAARKb2hu"}));
    assert_eq!(expected[3].1[7], i64::MIN);
    assert_eq!(
        expected[4].1["fields"]["shipTo"]["fields"]["city"],
        "Hangzhou"
    );
    assert_eq!(bodies(RABBITMQ), expected);
    for format in ["v1", "loose-v5", "no-size-prefix", "compressed"] {
        assert_eq!(
            bodies(&format!("tests/data/openwire/{format}.pcap")),
            expected,
            "{format}"
        );
    }
}

#[test]
fn a_plain_rabbitmq_message_has_its_headers_in_the_table() {
    let messages = published("tests/data/jms-plain.pcap");
    assert_eq!(messages[0]["body"], "plain text, no envelope 你好");
    assert_eq!(messages[0]["headers"]["JMSPriority"], 6);
    assert_eq!(messages[0]["property_types"]["tier"], "byte");
    assert!(messages[0]["properties"]["JMSPriority"].is_null());
    assert_eq!(messages[1]["body"], json!({"base64": "AAH/"}));
    assert!(
        published("captures/properties.pcap")
            .iter()
            .all(Value::is_null)
    );
}

/// The record of a 0-9-1 message with this body, labelled as a serialized object.
fn serialized(body: &[u8]) -> Value {
    let frame = |kind, payload: &[u8]| {
        [
            &[kind, 0, 1],
            &(payload.len() as u32).to_be_bytes()[..],
            payload,
            &[0xce],
        ]
        .concat()
    };
    let size = (body.len() as u64).to_be_bytes();
    let header = [
        &[0, 60, 0, 0],
        &size[..],
        b"\x80\0\x24application/x-java-serialized-object",
    ]
    .concat();
    let mut capture = Capture::default();
    let conn = capture.join(5672);
    let frames = [
        frame(1, b"\0\x3c\0\x28\0\0\0\x01q\0"),
        frame(2, &header),
        frame(3, body),
    ];
    capture.send(conn, Side::Client, &frames.concat());
    of_type(&capture.records(), "message")[0].clone()
}

#[test]
fn any_serialized_body_is_read_as_data() {
    let message = serialized(include_bytes!("../data/java/order.ser"));
    assert_eq!(
        [
            &message["body"]["format"],
            &message["body"]["value"]["class"]
        ],
        ["java", "Samples$Order"]
    );
    assert!(message["jms"].is_null());
    let error =
        serialized(b"\xac\xed\0\x05\x7c\0\0\x40\0\0\0\0\0")["body"]["decode_error"].to_string();
    assert!(
        error.contains("not valid Java serialization: at byte 13"),
        "{error}"
    );
}

#[test]
fn a_broken_rabbitmq_envelope_says_why_and_keeps_what_came_before() {
    let class = b"\0\x2ecom.rabbitmq.jms.client.message.RMQTextMessage";
    let data = [&class[..], b"\0\0\0\0\0\0\xff\xff\xff\xff\0\x01n\x02\x07"].concat();
    let jms = &serialized(&[b"\xac\xed\0\x05\x77", &[data.len() as u8][..], &data].concat())["jms"];
    assert_eq!(
        (&jms["message_type"], &jms["properties"]),
        (&json!("text"), &json!({"n": 7}))
    );
    assert!(
        jms["decode_error"]
            .as_str()
            .unwrap()
            .contains("does not fit")
    );
}

#[test]
fn a_filter_finds_an_amqp_10_object_message_that_cannot_be_read() {
    let mut capture = std::fs::read("captures/jms-qpid.pcap").unwrap();
    let stream_header = b"\xac\xed\x00\x05";
    let start = memchr::memmem::find(&capture, stream_header).unwrap();
    capture[start + stream_header.len()] = 0;
    let file = crate::support::wire::file(&capture);
    let path = file.path().to_str().unwrap();

    let found = json(&[path, "--show", "messages", "-Y", "jms.decode_error"]);
    assert_eq!(found.len(), 1);
    assert_eq!(found[0]["jms"]["message_type"], "object");
}
