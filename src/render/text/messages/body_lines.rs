//! Lays out a body in lines: text and XML as they are, JSON indented, and anything else as hex.

use std::ops::ControlFlow::{self, Continue};

use crate::limits;
use crate::render::text::kit::{Ink, Text, value};
use crate::views::messages::{Content, Form};

/// A JSON object or array of at most this many bytes stays on one line.
const INLINE_JSON_BYTES: usize = 44;
/// JSON is indented by this many spaces for each level, up to a limit.
const INDENT: usize = 2;
const MAX_INDENTED_LEVELS: usize = 20;
/// A longer line is broken, so that no more than this has to be escaped and held at once.
const PIECE_BYTES: usize = limits::BODY_IN_A_CELL;

/// Is called with each line in turn, and returns `Break` if it wants no more.
type LineSink<'a> = &'a mut dyn FnMut(&Text) -> ControlFlow<()>;

/// Calls `emit` with each line of the content, and returns `Break` if `emit` did.
/// `hex_width` is the number of bytes in a line of hex.
pub fn for_each_line(
    content: &Content<'_>,
    hex_width: usize,
    emit: LineSink<'_>,
) -> ControlFlow<()> {
    let bytes = &*content.bytes;
    let mut line = Text::new();
    match content.form {
        Form::Json => indent_json(bytes, line, emit)?,
        Form::Text | Form::Xml => {
            for piece in bytes.split(|&byte| byte == b'\n').flat_map(pieces) {
                line.clear();
                emit(line.wire(piece))?;
            }
        }
        Form::Binary => {
            for (index, chunk) in bytes.chunks(hex_width).enumerate() {
                line.clear();
                value::hex_line(&mut line, index * hex_width, chunk, hex_width);
                emit(&line)?;
            }
        }
    }
    Continue(())
}

/// Splits a line into pieces of about [`PIECE_BYTES`], between characters where it is UTF-8.
/// An empty line has one empty piece.
fn pieces(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_continuation_byte = |byte: &u8| byte & 0xc0 == 0x80;
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let line = rest?;
        if line.len() <= PIECE_BYTES {
            return rest.take();
        }
        let end = (PIECE_BYTES..PIECE_BYTES + char::MAX_LEN_UTF8)
            .find(|&end| !line.get(end).is_some_and(is_continuation_byte))
            .unwrap_or(PIECE_BYTES);
        let (piece, after) = line.split_at(end);
        rest = (!after.is_empty()).then_some(after);
        Some(piece)
    })
}

/// Indents valid JSON token by token, so that its numbers and the order of its keys stay as they
/// were sent.
fn indent_json(json: &[u8], mut line: Text, emit: LineSink<'_>) -> ControlFlow<()> {
    let mut break_line = |line: &mut Text, depth: usize| {
        emit(line)?;
        line.clear();
        line.spaces(INDENT * depth.min(MAX_INDENTED_LEVELS));
        Continue(())
    };
    // These count the open objects and arrays that take several lines, and those that stay on one.
    let mut depth = 0usize;
    let mut inline_depth = 0usize;

    let mut rest = json.trim_ascii();
    while let [first_byte, after @ ..] = rest {
        let mut after = after;
        match first_byte {
            b'{' | b'[' => {
                line.put(if *first_byte == b'{' { "{" } else { "[" });
                if inline_depth > 0 || fits_on_one_line(rest) {
                    inline_depth += 1;
                } else {
                    depth += 1;
                    break_line(&mut line, depth)?;
                }
            }
            b'}' | b']' => {
                if inline_depth > 0 {
                    inline_depth -= 1;
                } else {
                    depth = depth.saturating_sub(1);
                    break_line(&mut line, depth)?;
                }
                line.put(if *first_byte == b'}' { "}" } else { "]" });
            }
            b',' if inline_depth == 0 => break_line(line.put(","), depth)?,
            b',' => _ = line.put(", "),
            b':' => _ = line.put(": "),
            _ => {
                let scalar;
                (scalar, after) = rest.split_at(scalar_length(rest));
                let is_key = after.trim_ascii_start().starts_with(b":");
                for (index, piece) in pieces(scalar).enumerate() {
                    if index > 0 {
                        break_line(&mut line, 0)?;
                    }
                    if is_key {
                        line.ink(Ink::Accent).wire(piece).ink(Ink::Plain);
                    } else {
                        line.wire(piece);
                    }
                }
            }
        }
        rest = after.trim_ascii_start();
    }
    break_line(&mut line, 0)
}

/// Returns the length of the string, number or word with which `json` starts.
fn scalar_length(json: &[u8]) -> usize {
    if json.starts_with(b"\"") {
        return string_length(json);
    }
    let is_delimiter = |byte: &u8| {
        matches!(byte, b'{' | b'}' | b'[' | b']' | b',' | b':') || byte.is_ascii_whitespace()
    };
    json.iter().position(is_delimiter).unwrap_or(json.len())
}

/// Returns the length of the string with which `json` starts, including its quotes.
fn string_length(json: &[u8]) -> usize {
    let mut index = 1;
    while let Some(byte) = json.get(index) {
        match byte {
            b'"' => return index + 1,
            b'\\' => index += 2,
            _ => index += 1,
        }
    }
    json.len()
}

/// Returns whether the object or array with which `json` starts is short enough for one line.
fn fits_on_one_line(json: &[u8]) -> bool {
    let mut rest = &json[..json.len().min(INLINE_JSON_BYTES)];
    let mut depth = 0;
    while let Some(first_byte) = rest.first() {
        let mut length = 1;
        match first_byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return true,
            b'}' | b']' => depth -= 1,
            b'"' => length = string_length(rest),
            _ => {}
        }
        rest = &rest[length..];
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_indented_and_otherwise_as_sent() {
        let json = br#" {"z":1.10,"quote":"a\"},[\\","items":[{"n":12345678901234567890123},[]],"empty":{}}"#;
        let mut lines = Vec::new();
        let flow = indent_json(json, Text::new(), &mut |line| {
            lines.push(line.plain());
            Continue(())
        });
        assert!(flow.is_continue());
        assert_eq!(
            lines,
            [
                "{",
                r#"  "z": 1.10,"#,
                r#"  "quote": "a\"},[\\","#,
                r#"  "items": [{"n": 12345678901234567890123}, []],"#,
                r#"  "empty": {}"#,
                "}"
            ]
        );
    }
}
