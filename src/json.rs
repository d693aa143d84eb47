//! Writes values as JSON.
//!
//! serde_json's `Serializer` would do, but it leaves the C1 controls, which terminals obey, as they are,
//! and it cannot pass on a body's own JSON from several lines to one.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::model::{Field, Fields, Value, Visitor};

/// Output is passed on in pieces of about this size, even from within one long value.
const PIECE: usize = 128 * 1024;

pub struct Writer<W> {
    buffer: Vec<u8>,
    output: W,
    error: Option<io::Error>,
    /// Within a list, names are left out.
    in_list: bool,
}

/// A value as JSON on one line.
pub fn to_string(value: Value<'_>) -> String {
    let mut writer = Writer::new(Vec::new());
    writer.value(value);
    writer.output.append(&mut writer.buffer);
    String::from_utf8(writer.output).unwrap_or_default()
}

/// The name that a value has as the key of a map: a string's own text, or else its JSON.
pub fn key_text(key: Value<'_>) -> Vec<u8> {
    // Keys within keys would double in length at each level, as their quotes are escaped again.
    const LONGEST: usize = 4096;
    key.as_text().map_or_else(|| to_string(key).bytes().take(LONGEST).collect(), <[u8]>::to_vec)
}

/// Every field is written with a comma after it, and a closing bracket takes the last comma's place.
impl<W: Write> Visitor for Writer<W> {
    #[inline]
    fn field(&mut self, field: Field<'_>) {
        if !self.in_list {
            if is_plain(field.name) {
                self.buffer.push(b'"');
                self.buffer.extend_from_slice(field.name);
                self.buffer.extend_from_slice(b"\":");
            } else {
                self.string(&String::from_utf8_lossy(field.name));
                self.buffer.push(b':');
            }
        }
        self.value(field.value);
        self.buffer.push(b',');
    }
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Writer { buffer: Vec::new(), output, error: None, in_list: false }
    }

    /// Writes one object and a line end.
    #[inline]
    pub fn line(&mut self, fields: impl FnOnce(&mut Self)) {
        self.buffer.push(b'{');
        fields(self);
        self.close(b'}');
        self.buffer.push(b'\n');
        self.spill();
    }

    /// Adds fields that [`fragment`] has written.
    #[inline]
    pub fn splice(&mut self, fragment: &[u8]) {
        self.buffer.extend_from_slice(fragment);
    }

    /// Gives the first error since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.pass_on();
        self.check().and_then(|()| self.output.flush())
    }

    #[inline]
    fn spill(&mut self) {
        if self.buffer.len() >= PIECE {
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        if self.error.is_none() {
            self.error = self.output.write_all(&self.buffer).err();
        }
        self.buffer.clear();
    }

    #[inline]
    fn close(&mut self, bracket: u8) {
        self.buffer.pop_if(|last| *last == b',');
        self.buffer.push(bracket);
    }

    #[inline]
    fn value(&mut self, value: Value<'_>) {
        match value {
            Value::Null => self.splice(b"null"),
            Value::Bool(true) => self.splice(b"true"),
            Value::Bool(false) => self.splice(b"false"),
            Value::Int(number) => self.splice(itoa::Buffer::new().format(number).as_bytes()),
            Value::Uint(number) => self.splice(itoa::Buffer::new().format(number).as_bytes()),
            Value::Float(number) => self.float(number),
            Value::Double(number) => self.float(number),
            Value::Text(text) if text.len() < PIECE && is_plain(text) => {
                self.buffer.push(b'"');
                self.splice(text);
                self.buffer.push(b'"');
            }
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

    fn container(&mut self, &[open, close]: &[u8; 2], fields: &dyn Fields) {
        self.spill();
        self.buffer.push(open);
        let outer = std::mem::replace(&mut self.in_list, open == b'[');
        fields.walk(self);
        self.in_list = outer;
        self.close(close);
    }

    fn float<F: Into<f64> + serde::Serialize + Copy>(&mut self, number: F) {
        match number.into() {
            f64::INFINITY => self.string("Infinity"),
            f64::NEG_INFINITY => self.string("-Infinity"),
            wide if wide.is_nan() => self.string("NaN"),
            _ => serde_json::to_writer(&mut self.buffer, &number).unwrap_or(()),
        }
    }

    fn wrapped_base64(&mut self, bytes: &[u8]) {
        self.splice(b"{\"base64\":");
        self.base64(bytes);
        self.buffer.push(b'}');
    }

    fn base64(&mut self, bytes: &[u8]) {
        self.buffer.push(b'"');
        for piece in bytes.chunks(PIECE / 4 * 3) {
            self.spill();
            let start = self.buffer.len();
            self.buffer.resize(start + piece.len().div_ceil(3) * 4, 0);
            BASE64_STANDARD.encode_slice(piece, &mut self.buffer[start..]).ok();
        }
        self.buffer.push(b'"');
    }

    fn string(&mut self, text: &str) {
        self.buffer.push(b'"');
        self.rewrite(text, &IN_STRING);
        self.buffer.push(b'"');
    }

    /// Valid JSON has line ends and tabs only between tokens, and other controls only within strings.
    fn embed(&mut self, json: &str) {
        if json.len() < PIECE && json.bytes().fold(true, |plain, byte| plain & (b' '..0x7f).contains(&byte)) {
            self.splice(json.as_bytes());
        } else {
            self.rewrite(json, &IN_JSON);
        }
    }

    fn rewrite(&mut self, mut text: &str, rules: &[Rule; 256]) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE));
            let mut bytes = piece.as_bytes();
            self.spill();
            while let Some(at) = bytes.iter().position(|&byte| rules[usize::from(byte)] != Rule::Keep) {
                self.splice(&bytes[..at]);
                let (byte, after) = (bytes[at], &bytes[at + 1..]);
                bytes = after;
                match rules[usize::from(byte)] {
                    Rule::Short(letter) => self.splice(&[b'\\', letter]),
                    Rule::Numeric => self.numeric_escape(byte),
                    Rule::PerhapsC1 if after[0] < 0xa0 => {
                        self.numeric_escape(after[0]);
                        bytes = &after[1..];
                    }
                    Rule::PerhapsC1 | Rule::Keep => self.buffer.push(byte),
                    Rule::Drop => bytes = after.trim_ascii_start(),
                }
            }
            self.splice(bytes);
            text = rest;
        }
    }

    fn numeric_escape(&mut self, code: u8) {
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        self.splice(&[b'\\', b'u', b'0', b'0', digit(code >> 4), digit(code & 15)]);
    }
}

/// Writes some fields once, into `text`, so that many lines can [`splice`](Writer::splice) them in.
pub fn fragment(text: &mut Vec<u8>, fields: impl FnOnce(&mut Writer<&mut Vec<u8>>)) {
    let mut spilled = Vec::new();
    let mut writer = Writer::new(&mut spilled);
    text.clear();
    writer.buffer = std::mem::take(text);
    fields(&mut writer);
    *text = writer.buffer;
    text.splice(..0, spilled);
}

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Keep,
    Short(u8),
    Numeric,
    /// The first byte of U+0080 to U+00BF.
    PerhapsC1,
    Drop,
}

static IN_JSON: [Rule; 256] = {
    let mut rules = [Rule::Keep; 256];
    (rules[0x7f], rules[0xc2]) = (Rule::Numeric, Rule::PerhapsC1);
    (rules[0x09], rules[0x0a], rules[0x0d]) = (Rule::Drop, Rule::Drop, Rule::Drop);
    rules
};

static IN_STRING: [Rule; 256] = {
    let mut rules = IN_JSON;
    let mut control = 0;
    while control < 0x20 {
        rules[control] = Rule::Numeric;
        control += 1;
    }
    (rules[0x09], rules[0x0a], rules[0x0d]) = (Rule::Short(b't'), Rule::Short(b'n'), Rule::Short(b'r'));
    (rules[b'"' as usize], rules[b'\\' as usize]) = (Rule::Short(b'"'), Rule::Short(b'\\'));
    rules
};

/// Whether it is ASCII that needs no escape.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    text.iter()
        .fold(true, |plain, &byte| plain & (b' '..0x7f).contains(&byte) & (byte != b'"') & (byte != b'\\'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn controls_never_stand_as_they_are() {
        assert_eq!(to_string("a\u{1b}[0m\u{9b}\u{7f}\n\"£".into()), r#""a\u001b[0m\u009b\u007f\n\"£""#);
        assert_eq!(to_string(Value::Json("{\r\n  \"k\": \"\u{9b} £\"\n}")), r#"{"k": "\u009b £"}"#);
    }

    #[test]
    fn what_json_lacks_has_a_stated_form() {
        assert_eq!(to_string(Value::Text(b"caf\xe9")), r#"{"base64":"Y2Fm6Q=="}"#);
        assert_eq!(to_string(Value::Double(f64::NEG_INFINITY)), r#""-Infinity""#);
        assert_eq!(to_string(Value::Float(0.1)), "0.1");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn serde_json_reads_back_any_string(text in "(?s).{0,80}") {
            prop_assert_eq!(serde_json::from_str::<String>(&to_string((&text).into()))?, text);
        }
    }
}
