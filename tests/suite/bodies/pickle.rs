//! Python's pickle, read as data.

use super::*;

fn unpickled(bytes: &[u8]) -> Value {
    body("application/x-python-serialize", "gzip", &gzip(bytes))
}

#[test]
fn every_protocol_gives_the_same_values() {
    let large: Value = (1u128 << 100).to_string().parse().unwrap();
    let expected = json!({
        "scalars": [null, true, -1, 70000, -(1i64 << 40), large, 0.5, "Grüße\n温度", {"base64": "/wA="}],
        "date": "2024-03-15",
        "time": "12:30:05.25",
        "naive": "2024-03-15T12:30:05.25",
        "offset": "2024-03-15T12:30:05.25-03:30",
        "zoneinfo": "2024-03-15T12:30:05.25[Europe/Paris]",
        "pytz": "2024-03-15T12:30:05.25+01:00[Europe/Paris]",
        "duration": "PT24H1M30S",
        "uuid": "f47ac10b-58cc-4372-a567-0e02b2c3d479",
        "decimal": "299.50",
        "collections": [[1], [2], [3], {"a": 4}, {"base64": "/w=="}],
        "shared": [["twice"], ["twice"]],
        "item": {"class": "__main__.Item", "fields": {"sku": "KB-87"}},
        "7": "a key that is a number",
    });
    let messages = samples("pickle", &[]);
    let values: Vec<_> = messages.iter().map(|it| &it["body"]["value"]).collect();
    assert_eq!(values, [&expected; 6]);
    assert_eq!(body("", "", &bytes_of(&messages[4]))["value"], expected);
}

#[test]
fn the_strings_of_python_2_are_text() {
    assert_eq!(
        unpickled(b"(S'a\\n\\xc3\\xa9'\nU\x02hil.")["value"],
        json!(["a\né", "hi"])
    );
}

#[test]
fn a_deque_with_a_largest_length_is_an_array() {
    for pickle in [
        &b"ccollections\ndeque\n)K\x03\x86RK\x01a."[..],
        b"ccollections\ndeque\n]K\x01aK\x03\x86R.",
    ] {
        assert_eq!(unpickled(pickle)["value"], json!([1]));
    }
}

#[test]
fn keys_that_look_alike_stay_apart() {
    let expected = json!({"1 (entry 1)": "x", "1": "y"});
    assert_eq!(unpickled(b"(K\x01Vx\nV1\nVy\nd.")["value"], expected);
    let message_pack = b"\x82\x01\xa1x\xa11\xa1y";
    assert_eq!(body("a/msgpack", "", message_pack)["value"], expected);
}

#[test]
fn a_call_is_shown_and_not_made() {
    assert_eq!(
        unpickled(b"cos\nsystem\n(Vecho hi\ntR.")["value"],
        json!({"class": "os.system", "args": ["echo hi"]})
    );
}

#[test]
fn shared_references_cannot_explode() {
    assert_eq!(unpickled(b"]q\0h\0a.")["value"], json!([{"ref": "list"}]));

    // Each level is a pair of the level below, which makes 2^60 values.
    let doubling = [&b"K\x01"[..], &b"2\x86".repeat(60), b"."].concat();
    let value = unpickled(&doubling)["value"].to_string();
    assert!(
        value.len() < 100_000 && value.contains(r#""truncated":true"#),
        "{value}"
    );
}

#[test]
fn a_pickle_is_held_to_the_limits() {
    let deep = [&b"N"[..], &b"\x85".repeat(500_000), b"."].concat();
    assert_eq!(unpickled(&deep)["decode_error"], TOO_DEEP);
    assert_eq!(unpickled(&b"N".repeat(3_000_000))["decode_error"], TOO_MANY);
    let claimed = unpickled(b"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f.")["decode_error"].take();
    assert!(claimed.as_str().unwrap().ends_with("which does not fit"));
}

#[test]
fn a_damaged_pickle_gives_an_error() {
    assert_damage_is_survived("pickle-[025]", &[]);
}
