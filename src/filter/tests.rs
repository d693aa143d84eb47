//! Parses filters, and runs them on one sample message.

use std::cell::Cell;

use proptest::prelude::*;

use super::*;
use crate::model::{Put, Value, Visitor};
use crate::seeded;

/// Walks the fields of a message that has a value of each awkward kind.
fn sample_message(visitor: &mut dyn Visitor) {
    let headers = |visitor: &mut dyn Visitor| {
        visitor.put("big", u64::MAX);
        visitor.put("odd", (1i64 << 53) + 1);
        visitor.put("tenth", 0.1f32);
        visitor.put("none", Value::Null);
        visitor.put("raw", Value::Bytes(b"\xff\x00"));
        visitor.put(
            "x-death",
            Value::Json(r#"[{"count": 2, "keys": ["a", "b"]}, {"count": 7}]"#),
        );
    };
    let properties = |visitor: &mut dyn Visitor| {
        visitor.put("type", "order");
        visitor.put("expiration", "300000");
        visitor.put("headers", Value::Map(&headers));
    };
    let body = |visitor: &mut dyn Visitor| {
        visitor.put("base64", Value::Base64(b"\xffPNG"));
        visitor.put("format", "json");
        visitor.put(
            "value",
            Value::Json(r#" {"id": 9007199254740993, "caf\u00e9": "a\"b", "n": {"ok": true}} "#),
        );
    };
    visitor.put("type", "message");
    visitor.put(
        "envelope",
        Value::Map(&|visitor: &mut dyn Visitor| visitor.put("routing_key", "order.created")),
    );
    visitor.put("properties", Value::Map(&properties));
    visitor.put("body", Value::Map(&body));
}

fn matches_sample(filter: &str) -> bool {
    let parsed: Filter = filter.parse().unwrap_or_else(|error| panic!("{error}"));
    parsed.matches(&sample_message)
}

#[track_caller]
fn assert_each_line_matches(filters: &str) {
    for filter in filters.lines() {
        assert!(matches_sample(filter), "{filter}");
    }
}

#[track_caller]
fn assert_no_line_matches(filters: &str) {
    for filter in filters.lines() {
        assert!(!matches_sample(filter), "{filter}");
    }
}

fn error(filter: &str) -> String {
    filter.parse::<Filter>().unwrap_err().to_string()
}

#[test]
fn filters_that_match_the_sample() {
    assert_each_line_matches(
        r#"
        routing_key == order.created && envelope.routing_key eq 'order.created'
        routing_key matches "^ORDER\.\w+$" and routing_key ~ "r\\.c" AND routing_key contains "r.c"
        type == message && properties.type == order
        queue || routing_key && !queue
        not (queue and routing_key)
        !(queue == "a")
        expiration > 99999 && expiration < "99999"
        headers.big == 18446744073709551615 && headers.big == 0xffffffffffffffff && headers.big > -1
        headers.odd > 9007199254740992.0 && headers.odd != 9007199254740992
        headers.tenth == 0.1 && headers.none == null && headers.none
        headers.raw == "\xff\x00" && headers.raw.base64 == "/wA="
        headers["x-death"][1].count == 7 && headers.x-death.count == 2 && headers.x-death.keys == b
        headers.x-death.count in {5..7} && headers.odd not in {1, 2 3}
        body.value.id == 9007199254740993 && body.value.café == "a\"b" && body.value.n.ok == true
        body contains PNG && body.base64 == "/1BORw==" && body contains "café" && headers contains x-death"#,
    );
}

#[test]
fn filters_that_do_not_match_the_sample() {
    assert_no_line_matches(
        r#"queue != "a"
        queue not in {a}
        (routing_key || queue) && queue
        type == command
        routing_key > 5
        routing_key contains "ORDER"
        routing_key matches "(?-i)ORDER"
        body.value.id == 9007199254740992
        body.value.id.more
        body contains json
        headers.x-death[0].count == 7
        headers.x-death[2]
        headers.x-death.count matches "^3""#,
    );
}

#[test]
fn an_error_points_at_its_place() {
    assert_eq!(
        error("queue == \"键\" && routing_kye"),
        "unknown field \"routing_kye\"; the nearest is \"routing_key\"\n\n  \
         queue == \"键\" && routing_kye\n                   ^^^^^^^^^^^"
    );
    for (filter, problem) in [
        ("body.sise > 1", "nearest is \"body.size\""),
        ("JMSType", "nearest is \"jms.headers.JMSType\""),
        ("header.a", "nearest is \"headers\""),
        ("properties.routing_key", "nearest is \"routing_key\""),
        ("method.name", "unknown field \"method.name\""),
        ("queue = 1", "expected =="),
        ("queue ==", "expected a value"),
        ("queue == && id", "expected a value"),
        ("(queue", "expected \")\""),
        ("queue in {a, b", "expected \"}\""),
        ("queue id", "expected an operator"),
        ("queue == \"a", "no closing quote"),
        ("queue matches \"(\"", "unclosed group"),
        (&"(".repeat(100_000), "100 levels of nesting"),
        (&"!".repeat(100_000), "100 levels of nesting"),
    ] {
        assert!(
            error(filter).contains(problem),
            "{filter}: {}",
            error(filter)
        );
    }
}

#[test]
fn a_body_is_decoded_only_if_it_is_named() {
    let decodes = |filter: &str| {
        let decoded = Cell::new(false);
        let body = |visitor: &mut dyn Visitor| decoded.set(visitor.wants("value"));
        filter
            .parse::<Filter>()
            .unwrap()
            .matches(&|visitor: &mut dyn Visitor| visitor.put("body", Value::Map(&body)));
        decoded.get()
    };
    assert!(!decodes("body"));
    assert!(!decodes("body.size > 1"));
    assert!(!decodes("queue && body.value"));
    assert!(decodes("body.value.a"));
}

proptest! {
    #![proptest_config(seeded(512))]
    #[test]
    fn any_text_parses_or_gives_an_error_with_a_caret(
        text in r#"(headers|body|\.|\[|\]|\(|\)|\{|\}|"|r|\\|x|é|1|\.\.| in | not |==|!|&&| matches |,| ){0,12}"#
    ) {
        match text.parse::<Filter>() {
            Ok(filter) if text.trim().is_empty() => prop_assert!(filter.matches(&sample_message)),
            Ok(filter) => {
                let opposite: Filter = format!("!({text})").parse()?;
                prop_assert_ne!(filter.matches(&sample_message), opposite.matches(&sample_message));
            }
            Err(error) => prop_assert!(error.to_string().ends_with('^')),
        }
    }
}
