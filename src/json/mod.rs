//! Writes values as JSON.
//!
//! serde_json's `Serializer` would do, but it leaves the C1 and bidi controls, which terminals obey, as they are,
//! and it cannot pass on a body's own JSON from several lines to one.

mod text;

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use self::text::{Text, Within};
use crate::model::{Field, Fields, Value, Visitor};

/// Output is passed on in pieces of about this size, even from within one long value.
const PIECE: usize = 64 * 1024;

pub struct Writer<W> {
    text: Text,
    output: W,
    error: Option<io::Error>,
    /// Within a list, names are left out.
    in_list: bool,
}

/// A value as JSON on one line.
pub fn to_string(value: Value<'_>) -> String {
    let mut writer = Writer::new(Vec::new());
    writer.value(value);
    writer.pass_on();
    String::from_utf8(writer.output).unwrap_or_default()
}

/// The name that a value has as the key of a map: a string's own text, or else its JSON.
pub fn key_text(key: Value<'_>) -> Vec<u8> {
    // Keys within keys would double in length at each level, as their quotes are escaped again.
    const LONGEST: usize = 4096;
    key.as_text().map_or_else(
        || to_string(key).bytes().take(LONGEST).collect(),
        <[u8]>::to_vec,
    )
}

impl<W: Write> Visitor for Writer<W> {
    #[inline(always)]
    fn field(&mut self, field: Field<'_>) {
        if !self.in_list && !self.text.try_plain(field.name, b':') {
            self.odd_name(field.name);
        }
        match field.value {
            Value::Text(text) if self.text.try_plain(text, b',') => return,
            Value::Bool(true) => return self.text.push(b"true,"),
            Value::Bool(false) => return self.text.push(b"false,"),
            Value::Uint(digit @ ..10) => return self.text.push(&[b'0' + digit as u8, b',']),
            Value::Uint(number) => self
                .text
                .push(itoa::Buffer::new().format(number).as_bytes()),
            value => self.value(value),
        }
        self.text.push(b",");
    }
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Writer {
            text: Text::default(),
            output,
            error: None,
            in_list: false,
        }
    }

    /// Writes one object and a line end.
    #[inline]
    pub fn line(&mut self, fields: impl FnOnce(&mut Self)) {
        self.text.push(b"{");
        fields(self);
        self.text.close(b'}');
        self.text.push(b"\n");
        self.spill();
    }

    /// Adds what is JSON already.
    #[inline(always)]
    pub fn splice(&mut self, fragment: &[u8]) {
        self.text.push(fragment);
    }

    /// The output, which has then been given all that was written.
    #[inline]
    pub fn output(&mut self) -> &mut W {
        self.pass_on();
        &mut self.output
    }

    /// What has been written and not yet passed on, which is all of anything short.
    #[inline]
    pub fn unspilled(&self) -> &[u8] {
        self.text.as_bytes()
    }

    pub fn clear(&mut self) {
        self.text.clear();
    }

    /// Returns the first error since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.pass_on();
        self.check().and_then(|()| self.output.flush())
    }

    #[inline]
    pub fn spill(&mut self) {
        if self.text.size() >= PIECE {
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        if self.error.is_none() {
            self.error = self.output.write_all(self.text.as_bytes()).err();
        }
        self.text.clear();
    }

    #[cold]
    fn odd_name(&mut self, name: &[u8]) {
        self.string(&String::from_utf8_lossy(name));
        self.text.push(b":");
    }

    #[inline(never)]
    pub fn value(&mut self, value: Value<'_>) {
        match value {
            Value::Null => self.splice(b"null"),
            Value::Bool(true) => self.splice(b"true"),
            Value::Bool(false) => self.splice(b"false"),
            Value::Int(number) => self.splice(itoa::Buffer::new().format(number).as_bytes()),
            Value::Uint(number) => self.splice(itoa::Buffer::new().format(number).as_bytes()),
            Value::Float(number) => self.float(number),
            Value::Double(number) => self.float(number),
            Value::Text(text) => match str::from_utf8(text) {
                Ok(text) => self.string(text),
                Err(_) => self.wrapped_base64(text),
            },
            Value::Bytes(bytes) => self.wrapped_base64(bytes),
            Value::Base64(bytes) => self.base64(bytes),
            Value::Json(json) => self.embed(json),
            Value::List(fields) => self.container(b"[]", fields),
            Value::Map(fields) => self.container(b"{}", fields),
        }
    }

    #[inline]
    fn container(&mut self, &[open, close]: &[u8; 2], fields: &dyn Fields) {
        self.spill();
        self.text.push(&[open]);
        let outer = std::mem::replace(&mut self.in_list, open == b'[');
        fields.walk(self);
        self.in_list = outer;
        self.text.close(close);
    }

    #[inline(never)]
    fn float<F: Into<f64> + serde::Serialize + Copy>(&mut self, number: F) {
        match number.into() {
            f64::INFINITY => self.string("Infinity"),
            f64::NEG_INFINITY => self.string("-Infinity"),
            wide if wide.is_nan() => self.string("NaN"),
            _ => self.splice(
                serde_json::to_string(&number)
                    .unwrap_or_default()
                    .as_bytes(),
            ),
        }
    }

    #[inline(never)]
    fn wrapped_base64(&mut self, bytes: &[u8]) {
        self.splice(b"{\"base64\":");
        self.base64(bytes);
        self.splice(b"}");
    }

    #[inline(never)]
    fn base64(&mut self, bytes: &[u8]) {
        self.splice(b"\"");
        for piece in bytes.chunks(PIECE / 4 * 3) {
            self.spill();
            BASE64_STANDARD
                .encode_slice(piece, self.text.extend(piece.len().div_ceil(3) * 4))
                .ok();
        }
        self.splice(b"\"");
    }

    #[inline(never)]
    fn string(&mut self, text: &str) {
        self.splice(b"\"");
        self.escape(text, Within::String);
        self.splice(b"\"");
    }

    #[inline(never)]
    fn embed(&mut self, json: &str) {
        self.escape(json, Within::Json);
    }

    #[inline(always)]
    fn escape(&mut self, mut text: &str, within: Within) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE));
            self.spill();
            self.text.escape(piece, within);
            text = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
