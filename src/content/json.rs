//! JSON bodies. They are checked, and then passed on as the text they are.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::{Content, Decoded, Format};
use crate::limits::{Limit, NESTING};
use crate::model::{Node, Value};

pub fn read(text: Cow<'_, str>) -> Result<Decoded<'_>, String> {
    if is_too_deep(text.as_bytes()) {
        return Err(format!("more than the limit of {NESTING}"));
    }
    serde_json::from_str::<IgnoredAny>(&text)
        .map_err(|error| format!("not valid JSON: {error}"))?;
    if has_lone_surrogate(&text) {
        return Err("not valid JSON: an escape holds half a surrogate pair".into());
    }
    let content = match text {
        Cow::Borrowed(text) => Content::Borrowed(Value::Json(text)),
        Cow::Owned(text) => Content::Owned(Node::Json(text.into())),
    };
    Ok(Decoded {
        format: Format::Json,
        content,
    })
}

pub fn limit_in_sight(bytes: &[u8]) -> Option<&'static Limit> {
    let start = &bytes[..bytes.len().min(1024)];
    (matches!(start, [b'{' | b'[', ..]) && is_too_deep(start)).then_some(&NESTING)
}

fn is_too_deep(json: &[u8]) -> bool {
    if json.len() <= 2 * NESTING.max
        || memchr::memchr2_iter(b'[', b'{', json)
            .nth(NESTING.max)
            .is_none()
    {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > NESTING.max
    })
}

/// serde_json lets these pass in a value that it ignores, and strict readers of our output would not.
fn has_lone_surrogate(mut json: &str) -> bool {
    let unit = |escape: &str| u16::from_str_radix(escape.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(at) = memchr::memchr(b'\\', json.as_bytes()) {
        let length = match unit(&json[at..]) {
            Some(0xd800..0xdc00) if matches!(unit(&json[at + 6..]), Some(0xdc00..0xe000)) => 12,
            Some(0xd800..0xe000) => return true,
            _ => 2,
        };
        json = &json[at + length..];
    }
    false
}
