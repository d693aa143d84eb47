//! Checks JSON bodies. They are then passed on as text, so that their numbers stay exact.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::limits::Failure;
use super::{Decoded, Format};
use crate::limits::{Limit, NESTING};
use crate::model::{Node, Value};

/// The number of bytes at the start of a body that [`exceeded_limit`] looks at.
const CHECKED_PREFIX: usize = 1024;

const HIGH_SURROGATES: Range<u16> = 0xd800..0xdc00;
const LOW_SURROGATES: Range<u16> = 0xdc00..0xe000;
const UNICODE_ESCAPE_LENGTH: usize = r"\uXXXX".len();

/// Checks that `text` is JSON that we can pass on.
pub fn read(text: Cow<'_, str>) -> Result<Decoded<'_>, Failure> {
    if is_deeper_than(NESTING.max, text.as_bytes()) {
        return Err(Failure::beyond(&NESTING));
    }
    serde_json::from_str::<IgnoredAny>(&text).map_err(|error| explain(&text, &error))?;
    if has_lone_surrogate(&text) {
        return Err(Failure::Invalid(
            "not valid JSON: an escape holds half a surrogate pair".into(),
        ));
    }
    Ok(match text {
        Cow::Borrowed(text) => Decoded::borrowed(Format::Json, Value::Json(text)),
        Cow::Owned(text) => Decoded::owned(Format::Json, Node::Json(text.into())),
    })
}

/// Words a syntax error. It names `NaN` and `Infinity`, which Python writes although JSON has no
/// such numbers.
fn explain(text: &str, error: &serde_json::Error) -> Failure {
    let (line, column) = (error.line(), error.column());
    let rest = (text.split('\n').nth(line.saturating_sub(1)))
        .and_then(|line| line.get(column.saturating_sub(1)..))
        .unwrap_or_default();
    let word = ["NaN", "Infinity"]
        .into_iter()
        .find(|word| rest.starts_with(word));
    Failure::Invalid(match word {
        Some(word) => format!(
            "not valid JSON: {word} at line {line} column {column} is no JSON number, though Python writes it"
        ),
        None => format!("not valid JSON: {error}"),
    })
}

/// Returns whether bytes follow the grammar of JSON, at any depth.
pub fn is_well_formed(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

/// Returns the limit on nesting if the body looks like JSON and its first bytes already exceed it.
pub fn exceeded_limit(bytes: &[u8]) -> Option<&'static Limit> {
    let start = &bytes[..bytes.len().min(CHECKED_PREFIX)];
    (matches!(start, [b'{' | b'[', ..]) && is_deeper_than(NESTING.max, start)).then_some(&NESTING)
}

pub fn is_deeper_than(levels: usize, json: &[u8]) -> bool {
    // Most bodies are too short or have too few brackets, which is much quicker to find out.
    let may_be_too_deep =
        json.len() > 2 * levels && memchr::memchr2_iter(b'[', b'{', json).nth(levels).is_some();
    if !may_be_too_deep {
        return false;
    }

    let mut depth = 0usize;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > levels {
            return true;
        }
    }
    false
}

/// Returns whether an escape in otherwise valid JSON holds half a surrogate pair. serde_json lets
/// that pass in a value that it ignores, but strict readers of our output would not.
fn has_lone_surrogate(mut json: &str) -> bool {
    while let Some(at) = memchr::memchr(b'\\', json.as_bytes()) {
        let escape = &json[at..];
        let skipped = if escapes_one_of(escape, HIGH_SURROGATES) {
            if !escapes_one_of(&escape[UNICODE_ESCAPE_LENGTH..], LOW_SURROGATES) {
                return true;
            }
            2 * UNICODE_ESCAPE_LENGTH
        } else if escapes_one_of(escape, LOW_SURROGATES) {
            return true;
        } else {
            // The escaped character is skipped too, because it may be a backslash.
            2
        };
        json = &escape[skipped..];
    }
    false
}

/// Returns whether `text` starts with a `\uXXXX` escape for one of these UTF-16 code units.
fn escapes_one_of(text: &str, units: Range<u16>) -> bool {
    let digits = text.strip_prefix(r"\u").and_then(|rest| rest.get(..4));
    digits.is_some_and(|digits| {
        u16::from_str_radix(digits, 16).is_ok_and(|unit| units.contains(&unit))
    })
}
