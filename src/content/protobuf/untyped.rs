//! Shows a message without its schema: keyed by field number, with a repeated field as a list.

use super::wire::{self, Fields, Raw};
use crate::content::labels::is_plain_text;
use crate::content::limits::{Budget, beyond};
use crate::content::one_or_list;
use crate::limits::NESTING;
use crate::model::{Node, Table};
use crate::util::cursor::{Cursor, Problem, Read};

/// Bytes that have a higher field number than this are taken to parse only by chance.
const HIGHEST_LIKELY_NUMBER: u32 = 9999;
/// The highest field number whose tag takes one byte. Nearly every message has such a field.
const HIGHEST_SHORT_NUMBER: u32 = 15;
/// An unlabelled body is protobuf only if it has a string of this length somewhere.
const CONVINCING_TEXT: usize = 4;
/// A message can take this many levels of the value: its own map, and the list of a repeated field.
pub const LEVELS_PER_MESSAGE: usize = 2;

pub fn message(input: Cursor<'_>, depth: usize, budget: &mut Budget) -> Read<Node> {
    let fields = wire::split(&[input], budget)?;
    by_number(fields, depth, budget).map(Node::Map)
}

/// Reads an unlabelled body that is not text, if it has the marks of a real message: likely
/// numbers in rising order, and a string. Many short runs of bytes would merely parse.
pub fn guess(bytes: &[u8]) -> Option<Node> {
    let budget = &mut Budget::default();
    let fields = wire::split(&[Cursor::new(bytes)], budget).ok()?;
    let starts_low = *fields.keys().next()? <= HIGHEST_SHORT_NUMBER;
    let is_in_order = fields.values().flatten().is_sorted_by_key(|field| field.at);
    if !(starts_low && is_in_order && is_likely(&fields)) {
        return None;
    }
    let node = Node::Map(by_number(fields, 0, budget).ok()?);
    has_text(&node).then_some(node)
}

fn has_text(node: &Node) -> bool {
    match node {
        Node::Text(text) => text.len() >= CONVINCING_TEXT,
        Node::List(table) | Node::Map(table) => table.0.iter().any(|entry| has_text(&entry.node)),
        _ => false,
    }
}

/// Returns whether the fields look like those of a real message, with no high number and no group.
fn is_likely(fields: &Fields<'_>) -> bool {
    let mut occurrences = fields.values().flatten();
    fields.keys().all(|&number| number <= HIGHEST_LIKELY_NUMBER)
        && !occurrences.any(|field| matches!(field.raw, Raw::Group(_)))
}

/// Shows each field under its number. `depth` is the number of levels above the message.
pub fn by_number(fields: Fields<'_>, depth: usize, budget: &mut Budget) -> Read<Table> {
    let depth = depth + LEVELS_PER_MESSAGE;
    if depth >= NESTING.max {
        return Err(beyond(&NESTING));
    }
    let mut table = Table::default();
    for (number, occurrences) in fields {
        let values = occurrences.iter().map(|it| value(it.raw, depth, budget));
        let values = values.collect::<Read<_>>()?;
        table.push(number.to_string(), one_or_list(values));
    }
    Ok(table)
}

fn value(raw: Raw<'_>, depth: usize, budget: &mut Budget) -> Read<Node> {
    // The wire does not tell an integer of fixed size from a float, so both readings are shown.
    let mut both = |readings: [(&str, Node); 2]| {
        let mut table = Table::default();
        for (name, node) in readings {
            budget.spend(0)?;
            table.push(name, node);
        }
        Ok(Node::Map(table))
    };
    match raw {
        // A negative number is far more common than one that needs all 64 bits.
        Raw::Varint(number) => Ok(Node::Int(number.cast_signed())),
        Raw::Fixed32(bits) => both([
            ("fixed32", Node::Uint(bits.into())),
            ("float", Node::Float(f32::from_bits(bits))),
        ]),
        Raw::Fixed64(bits) => both([
            ("fixed64", Node::Uint(bits)),
            ("double", Node::Double(f64::from_bits(bits))),
        ]),
        Raw::Group(content) => message(content, depth, budget),
        Raw::Delimited(content) => delimited(content, depth, budget),
    }
}

/// Shows bytes as a string if they are plain text, or else as a message if they are a likely one.
pub fn delimited(content: Cursor<'_>, depth: usize, budget: &mut Budget) -> Read<Node> {
    let bytes = content.rest();
    let is_text = is_plain_text(bytes);
    // A line feed is also the tag of a string in field 1, with which many messages start.
    if !is_text || bytes.starts_with(b"\n") {
        match wire::split(&[content], budget) {
            Ok(fields) if is_likely(&fields) => {
                return by_number(fields, depth, budget).map(Node::Map);
            }
            Err(flaw) if matches!(flaw.problem, Problem::Beyond(_)) => return Err(flaw),
            _ => {}
        }
    }
    Ok(if is_text {
        Node::text(bytes)
    } else {
        Node::Bytes(bytes.into())
    })
}
