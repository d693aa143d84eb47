//! Turns [`Value`]s into JSON as docs/json.md spells it.
//!
//! serde_json's formatter writes the structure and the numbers, and its serializer escapes strings.
//! The fields are handed to it one by one as they are decoded, so no record is ever built in memory.

mod formatter;

use std::io::{self, Write};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::Serializer;
use serde_json::ser::{CompactFormatter, Formatter};

use self::formatter::OneSafeLine;
use crate::limits;
use crate::model::{Field, Fields, Put, Value, Visitor};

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

/// Writes a value as JSON on one line, without a line end.
pub fn write<W: Write>(output: &mut W, value: Value<'_>) -> io::Result<()> {
    write_inline(output, value)
}

/// Like [`write`], but inlined into the schema. There a field's name and the type of its value are
/// mostly constants, so that the tests of both fall away.
#[inline(always)]
fn write_inline<W: Write>(output: &mut W, value: Value<'_>) -> io::Result<()> {
    let mut json = OneSafeLine;
    match value {
        Value::Null => json.write_null(output),
        Value::Bool(flag) => json.write_bool(output, flag),
        Value::Int(number) => json.write_i64(output, number),
        Value::Uint(number) => json.write_u64(output, number),
        Value::Float(number) if number.is_finite() => json.write_f32(output, number),
        Value::Double(number) if number.is_finite() => json.write_f64(output, number),
        Value::Float(number) => serialize(output, name_of_non_finite(number.into())),
        Value::Double(number) => serialize(output, name_of_non_finite(number)),
        Value::Text(text) if is_plain(text) => write_plain(output, text),
        Value::Text(bytes) => write_text(output, bytes),
        Value::Bytes(bytes) => write_bytes(output, bytes),
        Value::Base64(bytes) => write_base64(output, bytes),
        Value::Json(text) => json.write_raw_fragment(output, text),
        Value::List(items) => write_array(output, items),
        Value::Map(fields) => write_object(output, fields),
    }
}

fn write_text<W: Write>(output: &mut W, bytes: &[u8]) -> io::Result<()> {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => serialize(output, text),
        Err(_) => write_bytes(output, bytes),
    }
}

fn write_bytes<W: Write>(output: &mut W, bytes: &[u8]) -> io::Result<()> {
    let wrapper = |visitor: &mut dyn Visitor| visitor.put("base64", Value::Base64(bytes));
    write_object(output, &wrapper)
}

fn write_base64<W: Write>(output: &mut W, bytes: &[u8]) -> io::Result<()> {
    OneSafeLine.begin_string(output)?;
    write!(output, "{}", Base64Display::new(bytes, &BASE64_STANDARD))?;
    OneSafeLine.end_string(output)
}

fn write_array<W: Write>(output: &mut W, items: &dyn Fields) -> io::Result<()> {
    let mut json = OneSafeLine;
    json.begin_array(output)?;
    let mut outcome = Ok(());
    let mut is_first = true;
    items.each(|item| {
        if outcome.is_ok() {
            outcome = json
                .begin_array_value(output, is_first)
                .and_then(|()| write(output, item.value));
        }
        is_first = false;
    });
    outcome?;
    json.end_array(output)
}

fn write_object<W: Write>(output: &mut W, fields: &dyn Fields) -> io::Result<()> {
    let mut object = Object::begin(output)?;
    fields.walk(&mut object);
    object.end()
}

/// Writes the fields that it is shown as the members of an object.
pub struct Object<'a, W> {
    output: &'a mut W,
    is_empty: bool,
    /// A visitor cannot fail, so the first failure is kept for [`end`](Self::end).
    failure: Option<io::Error>,
}

impl<'a, W: Write> Object<'a, W> {
    pub fn begin(output: &'a mut W) -> io::Result<Self> {
        CompactFormatter.begin_object(output)?;
        Ok(Object {
            output,
            is_empty: true,
            failure: None,
        })
    }

    /// Starts a run of members without an opening brace. Another object can
    /// [`append`](Self::append) them, once it has a member of its own.
    pub fn continued(output: &'a mut W) -> Self {
        Object {
            output,
            is_empty: false,
            failure: None,
        }
    }

    /// Adds the members that a [`continued`](Self::continued) object has written.
    pub fn append(&mut self, members: &[u8]) -> io::Result<()> {
        self.output.write_all(members)
    }

    pub fn end(self) -> io::Result<()> {
        match self.failure {
            Some(error) => Err(error),
            None => CompactFormatter.end_object(self.output),
        }
    }

    /// Writes a member whose value `write_value` writes.
    pub fn member_with(&mut self, name: &[u8], write_value: impl FnOnce(&mut W)) {
        match self.write_name(name) {
            Ok(()) => write_value(self.output),
            Err(error) => self.failure = Some(error),
        }
    }

    #[inline(always)]
    fn write_name(&mut self, name: &[u8]) -> io::Result<()> {
        let output = &mut *self.output;
        CompactFormatter.begin_object_key(output, self.is_empty)?;
        self.is_empty = false;
        if is_plain(name) {
            write_plain(output, name)?;
        } else {
            serialize_name(&mut *output, name)?;
        }
        CompactFormatter.begin_object_value(output)
    }

    #[inline(always)]
    fn write_member(&mut self, field: &Field<'_>) -> io::Result<()> {
        self.write_name(field.name)?;
        write_inline(self.output, field.value)
    }
}

impl<W: Write> Visitor for Object<'_, W> {
    #[inline(always)]
    fn field(&mut self, field: Field<'_>) {
        if self.failure.is_none()
            && let Err(error) = self.write_member(&field)
        {
            self.failure = Some(error);
        }
    }
}

#[cold]
fn serialize_name(output: impl Write, name: &[u8]) -> io::Result<()> {
    serialize(output, &String::from_utf8_lossy(name))
}

/// Writes any string, with the escapes that it needs.
fn serialize(output: impl Write, text: &str) -> io::Result<()> {
    // Only text beyond printable ASCII can hold a character that `OneSafeLine` has to escape.
    let is_printable_ascii = text
        .bytes()
        .fold(true, |so_far, byte| so_far & (b' '..=b'~').contains(&byte));
    if is_printable_ascii {
        serde_json::to_writer(output, text)?;
    } else {
        serde_json::Serializer::with_formatter(output, OneSafeLine).serialize_str(text)?;
    }
    Ok(())
}

/// Returns whether the text is printable ASCII that needs no escape, as nearly all keys and names
/// are. If those went through [`serialize`] too, `--json` would take 40% longer.
#[inline(always)]
fn is_plain(text: &[u8]) -> bool {
    const IS_PLAIN: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = b' ';
        while byte <= b'~' {
            table[byte as usize] = byte != b'"' && byte != b'\\';
            byte += 1;
        }
        table
    };
    let is_plain = |&byte: &u8| IS_PLAIN[usize::from(byte)];
    // Four bytes are tested with one branch.
    let are_plain = |four: &[u8; 4]| {
        four.iter()
            .fold(true, |so_far, byte| so_far & is_plain(byte))
    };
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().all(are_plain) && are_plain(last),
        None => text.iter().all(is_plain),
    }
}

#[inline(always)]
fn write_plain<W: Write>(output: &mut W, text: &[u8]) -> io::Result<()> {
    OneSafeLine.begin_string(output)?;
    output.write_all(text)?;
    OneSafeLine.end_string(output)
}

/// Returns the string that stands for an infinity or NaN, for which JSON has no number.
fn name_of_non_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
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
