//! MessagePack and CBOR bodies.

use std::io::{self, Read};

use crate::limits::{NESTING, VALUES};
use crate::model::{Node, Table};

pub fn message_pack(bytes: &[u8]) -> Result<Node, String> {
    // rmpv counts two for each level, and more for a string at the bottom.
    let value = read_whole("MessagePack", bytes, |input| {
        rmpv::decode::read_value_with_max_depth(input, 2 * NESTING.max)
    })?;
    Ok(from_message_pack(value))
}

pub fn cbor(bytes: &[u8]) -> Result<Node, String> {
    let value = read_whole("CBOR", bytes, |input| {
        ciborium::de::from_reader_with_recursion_limit(input, NESTING.max)
    })?;
    Ok(from_cbor(value))
}

/// Each value takes at least one read, so counting reads caps what the parser builds.
struct Rationed<'a> {
    bytes: &'a [u8],
    reads: usize,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads += 1;
        if self.reads > VALUES.max {
            Ok(0)
        } else {
            self.bytes.read(buffer)
        }
    }
}

fn read_whole<T, E: std::fmt::Display>(
    format: &str,
    bytes: &[u8],
    parse: impl FnOnce(&mut Rationed<'_>) -> Result<T, E>,
) -> Result<T, String> {
    let mut input = Rationed { bytes, reads: 0 };
    match parse(&mut input) {
        _ if input.reads > VALUES.max => Err(format!("more than the limit of {VALUES}")),
        Err(error) => Err(format!("not valid {format}: {error}")),
        Ok(_) if !input.bytes.is_empty() => Err(format!(
            "not valid {format}: {} bytes follow the value",
            input.bytes.len()
        )),
        Ok(value) => Ok(value),
    }
}

fn map(entries: impl Iterator<Item = (Node, Node)>) -> Node {
    let mut table = Table::default();
    for (key, node) in entries {
        table.push(crate::json::key_text(key.value()), node);
    }
    Node::Map(table)
}

fn tagged(name: &str, tag: Node, value: Node) -> Node {
    map([(Node::text(name), tag), (Node::text("value"), value)].into_iter())
}

fn from_message_pack(value: rmpv::Value) -> Node {
    use rmpv::Value::*;
    match value {
        Nil => Node::Null,
        Boolean(it) => Node::Bool(it),
        Integer(it) => it
            .as_i64()
            .map(Node::Int)
            .or(it.as_u64().map(Node::Uint))
            .unwrap_or(Node::Null),
        F32(it) => Node::Float(it),
        F64(it) => Node::Double(it),
        String(it) => Node::text(it.into_bytes()),
        Binary(it) => Node::Bytes(it.into()),
        Array(items) => Node::list(items.into_iter().map(from_message_pack)),
        Map(entries) => map(entries
            .into_iter()
            .map(|(key, value)| (from_message_pack(key), from_message_pack(value)))),
        Ext(kind, data) => tagged("ext", Node::Int(kind.into()), Node::Bytes(data.into())),
    }
}

fn from_cbor(value: ciborium::Value) -> Node {
    use ciborium::Value::*;
    match value {
        Bool(it) => Node::Bool(it),
        Integer(it) => i64::try_from(it)
            .map_or_else(|_| Node::Json(i128::from(it).to_string().into()), Node::Int),
        Float(it) => Node::Double(it),
        Text(it) => Node::text(it),
        Bytes(it) => Node::Bytes(it.into()),
        Array(items) => Node::list(items.into_iter().map(from_cbor)),
        Map(entries) => map(entries
            .into_iter()
            .map(|(key, value)| (from_cbor(key), from_cbor(value)))),
        Tag(tag, value) => tagged("tag", Node::Uint(tag), from_cbor(*value)),
        _ => Node::Null,
    }
}
