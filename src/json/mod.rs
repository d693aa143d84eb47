//! Turns [`Value`]s into JSON, which serde_json writes.

mod formatter;

use std::io::{self, Write};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::ser::{Error, SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use self::formatter::OneSafeLine;
use crate::limits;
use crate::model::{Fields, Value};

/// Writes a value as JSON on one line, without a line end.
pub fn write(output: impl Write, value: Value<'_>) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::with_formatter(output, OneSafeLine);
    Ok(Json(value).serialize(&mut serializer)?)
}

/// Returns a value as JSON on one line.
pub fn to_string(value: Value<'_>) -> String {
    let mut json = Vec::new();
    // A vector takes every write.
    write(&mut json, value).ok();
    String::from_utf8(json).unwrap_or_default()
}

/// Returns the name that a value has as the key of a map: a string's own text, or else its JSON.
pub fn key_text(key: Value<'_>) -> Vec<u8> {
    match key.as_text() {
        Some(text) => text.to_vec(),
        None => to_string(key).bytes().take(limits::KEY).collect(),
    }
}

/// A value as docs/json.md spells it.
struct Json<'a>(Value<'a>);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(flag) => serializer.serialize_bool(flag),
            Value::Int(number) => serializer.serialize_i64(number),
            Value::Uint(number) => serializer.serialize_u64(number),
            Value::Float(number) if number.is_finite() => serializer.serialize_f32(number),
            Value::Double(number) if number.is_finite() => serializer.serialize_f64(number),
            Value::Float(number) => serializer.serialize_str(name_of_non_finite(number.into())),
            Value::Double(number) => serializer.serialize_str(name_of_non_finite(number)),
            Value::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => serializer.serialize_str(text),
                Err(_) => Json(Value::Bytes(bytes)).serialize(serializer),
            },
            Value::Bytes(bytes) => serializer.collect_map([("base64", Json(Value::Base64(bytes)))]),
            Value::Base64(bytes) => {
                serializer.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD))
            }
            Value::Json(json) => {
                let raw: &RawValue = serde_json::from_str(json).map_err(S::Error::custom)?;
                raw.serialize(serializer)
            }
            Value::List(items) => {
                let mut list = serializer.serialize_seq(None)?;
                try_each(items, |_, item| list.serialize_element(&item))?;
                list.end()
            }
            Value::Map(fields) => {
                let mut map = serializer.serialize_map(None)?;
                try_each(fields, |name, value| match str::from_utf8(name) {
                    Ok(name) => map.serialize_entry(name, &value),
                    Err(_) => map.serialize_entry(&String::from_utf8_lossy(name), &value),
                })?;
                map.end()
            }
        }
    }
}

/// JSON has no number for these, so they are written as strings.
fn name_of_non_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

/// Calls `write` with the name and value of each field, until it fails.
fn try_each<E>(
    fields: &dyn Fields,
    mut write: impl FnMut(&[u8], Json<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    fields.each(|field| {
        if outcome.is_ok() {
            outcome = write(field.name, Json(field.value));
        }
    });
    outcome
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Field, Visitor};

    #[test]
    fn controls_never_stand_as_they_are() {
        assert_eq!(
            to_string("a\u{1b}[0m\u{9b}\u{7f}\n\"£".into()),
            r#""a\u001b[0m\u009b\u007f\n\"£""#
        );
        assert_eq!(
            to_string(Value::Json("{\r\n  \"k\": \"\u{9b} £\"\n}")),
            r#"{"k": "\u009b £"}"#
        );
    }

    #[test]
    fn bidi_controls_and_tags_are_escaped_in_names_strings_and_embedded_json() {
        let table = |visitor: &mut dyn Visitor| {
            visitor.field(Field::new("\u{202e}é", "\u{61c}\u{2066}\u{e0041}—"))
        };
        assert_eq!(
            to_string(Value::Map(&table)),
            r#"{"\u202eé":"\u061c\u2066\udb40\udc41—"}"#
        );
        assert_eq!(to_string(Value::Json("[\"\u{200f}\"]")), r#"["\u200f"]"#);
    }

    #[test]
    fn what_json_lacks_has_a_stated_form() {
        assert_eq!(
            to_string(Value::Text(b"caf\xe9")),
            r#"{"base64":"Y2Fm6Q=="}"#
        );
        assert_eq!(
            to_string(Value::Double(f64::NEG_INFINITY)),
            r#""-Infinity""#
        );
        assert_eq!(to_string(Value::Float(0.1)), "0.1");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn serde_json_reads_back_any_string(text in r#"(?s).{0,80}|["\\a ]{0,200}"#) {
            prop_assert_eq!(serde_json::from_str::<String>(&to_string((&text).into()))?, text);
        }
    }
}
