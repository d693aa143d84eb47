//! Keeps JSON on one line, and free of characters that a terminal would obey.
//!
//! By itself, serde_json escapes only the C0 controls. It leaves the C1 and bidi controls as they
//! are, and it copies a body's own JSON with its line breaks.

use std::io::{self, Write};

use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

use crate::console;

/// A formatter for compact JSON that escapes every character which a terminal would obey.
pub struct OneSafeLine;

impl Formatter for OneSafeLine {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        output: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        write_escaping_controls(output, fragment)
    }

    /// Tab and the line ends have short escapes. Every other control is written as a number.
    fn write_char_escape<W: Write + ?Sized>(
        &mut self,
        output: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        let escape = match escape {
            CharEscape::Backspace => CharEscape::AsciiControl(0x08),
            CharEscape::FormFeed => CharEscape::AsciiControl(0x0c),
            other => other,
        };
        CompactFormatter.write_char_escape(output, escape)
    }

    /// Valid JSON has tabs and line ends only between its tokens, so they can be dropped.
    fn write_raw_fragment<W: Write + ?Sized>(
        &mut self,
        output: &mut W,
        json: &str,
    ) -> io::Result<()> {
        let mut rest = json;
        while let Some(end) = memchr::memchr3(b'\t', b'\n', b'\r', rest.as_bytes()) {
            write_escaping_controls(output, &rest[..end])?;
            rest = rest[end..].trim_ascii_start();
        }
        write_escaping_controls(output, rest)
    }
}

/// Writes text with `\u` escapes for its unprintable characters. It must have no C0 controls, which
/// serde_json has escaped already.
fn write_escaping_controls<W: Write + ?Sized>(output: &mut W, text: &str) -> io::Result<()> {
    const DELETE: u8 = 0x7f;
    if text.bytes().fold(0, u8::max) < DELETE {
        return output.write_all(text.as_bytes());
    }
    let mut written = 0;
    for (at, control) in text.match_indices(console::is_unprintable) {
        output.write_all(&text.as_bytes()[written..at])?;
        for unit in control.encode_utf16() {
            write!(output, "\\u{unit:04x}")?;
        }
        written = at + control.len();
    }
    output.write_all(&text.as_bytes()[written..])
}
