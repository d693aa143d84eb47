//! Decodes MessagePack and CBOR bodies, within our limits on nesting and on the number of values.

use std::io::{self, Read};

use super::keys::map;
use crate::limits::{NESTING, VALUES};
use crate::model::Node;

/// Decodes a body that is one MessagePack value. The error is a sentence for the user.
pub fn message_pack(bytes: &[u8]) -> Result<Node, String> {
    // rmpv counts a depth of two for each level, and more for a string at the bottom.
    let value = read_whole("MessagePack", bytes, |input| {
        rmpv::decode::read_value_with_max_depth(input, 2 * NESTING.max)
    })?;
    Ok(from_message_pack(value))
}

/// Decodes a body that is one CBOR value. The error is a sentence for the user.
pub fn cbor(bytes: &[u8]) -> Result<Node, String> {
    let value = read_whole("CBOR", bytes, |input| {
        ciborium::de::from_reader_with_recursion_limit(input, NESTING.max)
    })?;
    Ok(from_cbor(value))
}

/// A reader that reports the end of its input after [`VALUES`] reads. Each value takes at least
/// one read, so this caps what a parser builds.
struct CountingReader<'a> {
    bytes: &'a [u8],
    reads: usize,
    /// The parser has asked for bytes after the last.
    has_run_out: bool,
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads += 1;
        self.has_run_out |= self.bytes.is_empty() && !buffer.is_empty();
        if self.reads > VALUES.max {
            Ok(0)
        } else {
            self.bytes.read(buffer)
        }
    }
}

/// Runs `parse`, and requires it to use up `bytes`. `format` is the format's name in an error.
fn read_whole<T, E: std::fmt::Display>(
    format: &str,
    bytes: &[u8],
    parse: impl FnOnce(&mut CountingReader<'_>) -> Result<T, E>,
) -> Result<T, String> {
    let mut input = CountingReader {
        bytes,
        reads: 0,
        has_run_out: false,
    };
    let parsed = parse(&mut input);
    if input.reads > VALUES.max {
        return Err(format!("more than the limit of {VALUES}"));
    }
    if parsed.is_err() && input.has_run_out {
        return Err(format!("not valid {format}: it is cut short"));
    }
    let value = parsed.map_err(|error| format!("not valid {format}: {error}"))?;
    let unread = input.bytes.len();
    if unread > 0 {
        return Err(format!(
            "not valid {format}: {unread} bytes follow the value"
        ));
    }
    Ok(value)
}

/// Builds the map that shows a MessagePack extension or a CBOR tag: `{name: tag, "value": value}`.
fn tagged(name: &str, tag: Node, value: Node) -> Node {
    map([(Node::text(name), tag), (Node::text("value"), value)])
}

fn from_message_pack(value: rmpv::Value) -> Node {
    use rmpv::Value;
    match value {
        Value::Nil => Node::Null,
        Value::Boolean(flag) => Node::Bool(flag),
        Value::Integer(number) => match number.as_i64() {
            Some(signed) => Node::Int(signed),
            None => number.as_u64().map_or(Node::Null, Node::Uint),
        },
        Value::F32(number) => Node::Float(number),
        Value::F64(number) => Node::Double(number),
        Value::String(text) => Node::text(text.into_bytes()),
        Value::Binary(bytes) => Node::Bytes(bytes.into()),
        Value::Array(items) => Node::list(items.into_iter().map(from_message_pack)),
        Value::Map(entries) => map(entries
            .into_iter()
            .map(|(key, value)| (from_message_pack(key), from_message_pack(value)))),
        Value::Ext(kind, data) => tagged("ext", Node::Int(kind.into()), Node::Bytes(data.into())),
    }
}

fn from_cbor(value: ciborium::Value) -> Node {
    use ciborium::Value;
    match value {
        Value::Bool(flag) => Node::Bool(flag),
        Value::Integer(number) => match i64::try_from(number) {
            Ok(signed) => Node::Int(signed),
            // CBOR's integers have 65 bits, and the text of a JSON number holds any of them.
            Err(_) => Node::Json(i128::from(number).to_string().into()),
        },
        Value::Float(number) => Node::Double(number),
        Value::Text(text) => Node::text(text),
        Value::Bytes(bytes) => Node::Bytes(bytes.into()),
        Value::Array(items) => Node::list(items.into_iter().map(from_cbor)),
        Value::Map(entries) => map(entries
            .into_iter()
            .map(|(key, value)| (from_cbor(key), from_cbor(value)))),
        Value::Tag(tag, value) => tagged("tag", Node::Uint(tag), from_cbor(*value)),
        _ => Node::Null,
    }
}
