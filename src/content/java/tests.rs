//! Tests of the reader of Java serialization.
//!
//! The streams in tests/data/java were written by OpenJDK 17, from Samples.java beside them.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const LIBRARY: &[u8] = include_bytes!("../../../tests/data/java/library.ser");
const ORDER: &[u8] = include_bytes!("../../../tests/data/java/order.ser");
const DOUBLING: &[u8] = include_bytes!("../../../tests/data/java/doubling.ser");
const PROXIES: &[u8] = include_bytes!("../../../tests/data/java/proxies.ser");

fn json_text(stream: &[u8]) -> String {
    crate::json::to_string(read(stream).unwrap().value())
}

fn value(stream: &[u8]) -> Value {
    serde_json::from_str(&json_text(stream)).unwrap()
}

/// Returns the error for a stream that has these bytes behind its header.
fn error(items: &[&[u8]]) -> String {
    read(&[MAGIC, &items.concat()].concat()).unwrap_err()
}

#[test]
fn an_object_shows_its_fields_and_its_cycles() {
    let fields = json!({
        "id": 7, "Samples$Order.id": "o-1", "grade": "é", "state": "RUNNABLE", "sizes": [1, 2],
        "raw": {"base64": "AP8="}, "note": "a\0😀", "self": {"ref": "Samples$Order"},
        "related": [{"ref": "Samples$Order"}, "a\0😀"],
    });
    assert_eq!(
        value(ORDER),
        json!({"class": "Samples$Order", "fields": fields, "written": [{"base64": "AAAAKg=="}]})
    );
}

#[test]
fn library_classes_show_what_they_stand_for() {
    let library = value(LIBRARY);
    assert_eq!(library["lists"], json!(vec![["a"]; 13]));
    assert_eq!(library["maps"], json!(vec![json!({"1": 2.5}); 8]));
    assert_eq!(
        library["numbers"],
        json!([
            "-123456789012345678901234567890",
            "0",
            "19.90",
            "-0.001",
            "12E+3"
        ])
    );
    assert_eq!(
        library["texts"],
        json!([
            "2023-11-14T22:13:20.123Z",
            "2023-11-14T22:13:20.123456789Z",
            "2023-11-14T22:13:20.000000005Z",
            "2024-02-29",
            "09:00:00",
            "2024-02-29T09:30:15.5",
            "2024-02-29T09:30:00-03:30",
            "2024-02-29T09:30:00+01:00[Europe/Paris]",
            "PT1M30S",
            "P1Y2M3D",
            "00000000-0000-0001-ffff-ffffffffffff",
            "java.lang.String",
        ])
    );
}

#[test]
fn a_proxy_shows_its_first_interface_and_its_handler() {
    let proxy = |class, url| {
        let handler = json!({"class": "Samples$Handler", "fields": {"url": url}});
        json!({"class": class, "fields": {"h": handler}})
    };
    assert_eq!(
        value(PROXIES),
        json!([
            proxy("java.util.List", "a"),
            proxy("java.util.List", "b"),
            proxy("proxy", "a")
        ])
    );
}

#[test]
fn shared_references_cannot_describe_a_billion_values() {
    let shown = json_text(DOUBLING);
    assert!(
        shown.len() < 100_000
            && shown.contains(r#"{"ref":"java.util.ArrayList","truncated":true}"#)
    );
}

#[test]
fn a_long_name_cannot_be_repeated_without_end() {
    // This is an array of 10,001 objects. The first describes a class whose name has 65,535 bytes,
    // and the others refer to that class.
    let array = b"\x75\x72\0\x02[L\0\0\0\0\0\0\0\0\x02\0\0\x78\x70\0\0\x27\x11";
    let first = [
        &b"\x73\x72\xff\xff"[..],
        &[b'n'; 0xffff],
        b"\0\0\0\0\0\0\0\0\x02\0\0\x78\x70",
    ]
    .concat();
    let message = error(&[array, &first, &b"\x73\x71\0\x7e\0\x02".repeat(10_000)]);
    assert_eq!(
        message,
        format!("more than the limit of {}", crate::limits::JAVA_OUTPUT)
    );
}

#[test]
fn claimed_sizes_and_depths_are_not_believed() {
    let huge_string = error(&[b"\x7c", &(1u64 << 46).to_be_bytes()]);
    assert!(huge_string.contains("70368744177664 bytes"));
    let nested_objects = error(&[&[0x73; 200_000]]);
    assert!(nested_objects.contains("levels of nesting"));
    let many_nulls = error(&[&[0x70; 1_000_001]]);
    assert!(many_nulls.contains("values in one"));
    let own_parent = b"\x73\x72\0\x01A\0\0\0\0\0\0\0\0\x02\0\0\x78\x71\0\x7e\0\0";
    assert!(error(&[own_parent]).contains("expected a class"));
}

#[test]
fn a_reset_starts_the_handles_again() {
    // The stream has "a", a reset, "b", a reference to the first handle, and another reset.
    assert_eq!(
        value(&[MAGIC, b"\x74\0\x01a\x79\x74\0\x01b\x71\0\x7e\0\0\x79"].concat()),
        json!(["a", "b", "b"])
    );
}

proptest! {
    #![proptest_config(crate::seeded(512))]
    #[test]
    fn a_damaged_stream_gives_json_or_a_reason(
        changes in prop::collection::vec(any::<(usize, u8)>(), 1..4),
    ) {
        for mut stream in [LIBRARY.to_vec(), ORDER.to_vec(), PROXIES.to_vec()] {
            let size = stream.len();
            for &(at, byte) in &changes {
                stream[at % size] = byte;
            }
            match read(&stream) {
                Ok(node) => {
                    serde_json::from_str::<Value>(&crate::json::to_string(node.value()))?;
                }
                Err(reason) => {
                    prop_assert!(reason.contains("expected") || reason.contains("limit"));
                }
            }
        }
    }
}
