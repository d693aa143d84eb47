//! Shows a message by its schema: keyed by the names in the `.proto`, with enums by their names.

use jiff::Timestamp;
use prost_reflect::prost::encoding::WireType;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::untyped::{self, LEVELS_PER_MESSAGE};
use super::wire::{self, Fields, Occurrence, Raw};
use crate::content::limits::{Budget, beyond};
use crate::limits::NESTING;
use crate::model::{Node, Table};
use crate::util::cursor::{Cursor, Flaw, Read};

/// Reads one message, which the wire may have in several `parts` that are merged. `depth` is the
/// number of levels above it.
pub fn message(
    message_type: &MessageDescriptor,
    parts: &[Cursor<'_>],
    depth: usize,
    budget: &mut Budget,
) -> Read<Node> {
    let inner_depth = depth + LEVELS_PER_MESSAGE;
    if inner_depth >= NESTING.max {
        return Err(beyond(&NESTING));
    }
    let mut fields = wire::split(parts, budget)?;
    if let Some(node) = well_known(message_type, &fields, inner_depth, budget)? {
        return Ok(node);
    }

    let mut table = Table::default();
    for field in message_type.fields() {
        let occurrences = fields.remove(&field.number()).unwrap_or_default();
        let is_repeated = field.is_list() || field.is_map();
        // A plain field of proto3 is not sent when it is zero, so its absence is a value too.
        let is_zero = !is_repeated && (!field.supports_presence() || message_type.is_map_entry());
        if occurrences.is_empty() && !is_zero {
            continue;
        }
        if occurrences.is_empty() {
            budget.spend(field.name().len())?;
        }
        let node = if is_repeated {
            repeated(&field, &occurrences, inner_depth, budget)?
        } else {
            single(&field.kind(), &occurrences, inner_depth, budget)?
        };
        table.push(field.name(), node);
    }
    // What is left is unknown to this version of the schema.
    table.0.extend(untyped::by_number(fields, depth, budget)?.0);
    Ok(Node::Map(table))
}

/// Shows a `Timestamp` as a time, and an `Any` as the message in it if the schema has its type.
fn well_known(
    message_type: &MessageDescriptor,
    fields: &Fields<'_>,
    depth: usize,
    budget: &mut Budget,
) -> Read<Option<Node>> {
    let last = |number| Some(fields.get(&number)?.last()?.raw);
    let integer = |number| match last(number) {
        Some(Raw::Varint(value)) => Some(value.cast_signed()),
        Some(_) => None,
        None => Some(0),
    };
    match (message_type.full_name(), last(1), last(2)) {
        ("google.protobuf.Timestamp", ..) => {
            let time = integer(1)
                .zip(integer(2))
                .and_then(|(seconds, nanos)| Timestamp::new(seconds, nanos.try_into().ok()?).ok());
            Ok(time.map(|time| Node::text(time.to_string())))
        }
        ("google.protobuf.Any", Some(Raw::Delimited(url)), Some(Raw::Delimited(content))) => {
            let name = str::from_utf8(url.rest())
                .ok()
                .and_then(|url| url.rsplit('/').next());
            let pool = message_type.parent_pool();
            let mut table = Table::default();
            table.push("type_url", Node::text(url.rest()));
            let value = match name.and_then(|name| pool.get_message_by_name(name)) {
                Some(inner_type) => message(&inner_type, &[content], depth, budget)?,
                None => untyped::delimited(content, depth, budget)?,
            };
            table.push("value", value);
            Ok(Some(Node::Map(table)))
        }
        _ => Ok(None),
    }
}

/// Reads a repeated field or a map. Numbers may be packed, several to an occurrence.
fn repeated(
    field: &FieldDescriptor,
    occurrences: &[Occurrence<'_>],
    depth: usize,
    budget: &mut Budget,
) -> Read<Node> {
    let kind = field.kind();
    let mut items = Vec::new();
    for &occurrence in occurrences {
        match occurrence.raw {
            Raw::Delimited(mut packed) if kind.wire_type() != WireType::LengthDelimited => {
                while !packed.is_empty() {
                    budget.spend(0)?;
                    let raw = wire::value(&mut packed, kind.wire_type())?;
                    items.push(scalar(&kind, Occurrence { raw, ..occurrence })?);
                }
            }
            _ => items.push(single(&kind, &[occurrence], depth, budget)?),
        }
    }
    Ok(if field.is_map() {
        map(items)
    } else {
        Node::list(items)
    })
}

/// Converts the entries of a map, which the wire has as a list of messages, each with a key and a
/// value.
fn map(pairs: Vec<Node>) -> Node {
    let mut table = Table::default();
    for pair in pairs {
        if let Node::Map(Table(entries)) = pair
            && let mut entries = entries.into_iter()
            && let (Some(key), Some(value)) = (entries.next(), entries.next())
        {
            table.push(crate::json::key_text(key.node.value()), value.node);
        }
    }
    Node::Map(table)
}

/// Reads a field that has one value. If it was sent more than once, the last scalar counts, and
/// messages are merged. If it was not sent, it is zero.
fn single(
    kind: &Kind,
    occurrences: &[Occurrence<'_>],
    depth: usize,
    budget: &mut Budget,
) -> Read<Node> {
    let Kind::Message(message_type) = kind else {
        let raw = match kind.wire_type() {
            WireType::Varint => Raw::Varint(0),
            WireType::ThirtyTwoBit => Raw::Fixed32(0),
            WireType::SixtyFourBit => Raw::Fixed64(0),
            _ => Raw::Delimited(Cursor::new(&[])),
        };
        let zero = Occurrence { at: 0, raw };
        return scalar(kind, occurrences.last().copied().unwrap_or(zero));
    };
    let parts = occurrences.iter().map(|occurrence| match occurrence.raw {
        Raw::Delimited(part) | Raw::Group(part) => Ok(part),
        _ => Err(mismatch(occurrence)),
    });
    let parts = parts.collect::<Read<Vec<_>>>()?;
    message(message_type, &parts, depth, budget)
}

fn scalar(kind: &Kind, occurrence: Occurrence<'_>) -> Read<Node> {
    Ok(match (kind, occurrence.raw) {
        (Kind::Bool, Raw::Varint(number)) => Node::Bool(number != 0),
        (Kind::Int32, Raw::Varint(number)) => Node::Int((number as i32).into()),
        (Kind::Int64, Raw::Varint(number)) => Node::Int(number.cast_signed()),
        (Kind::Uint32 | Kind::Uint64, Raw::Varint(number)) => Node::Uint(number),
        // These are sent in zigzag order: 0, -1, 1, -2, and so on.
        (Kind::Sint32 | Kind::Sint64, Raw::Varint(number)) => {
            Node::Int((number >> 1).cast_signed() ^ -(number & 1).cast_signed())
        }
        (Kind::Enum(names), Raw::Varint(number)) => match names.get_value(number as i32) {
            Some(value) => Node::text(value.name()),
            None => Node::Int((number as i32).into()),
        },
        (Kind::Fixed32, Raw::Fixed32(bits)) => Node::Uint(bits.into()),
        (Kind::Sfixed32, Raw::Fixed32(bits)) => Node::Int(bits.cast_signed().into()),
        (Kind::Float, Raw::Fixed32(bits)) => Node::Float(f32::from_bits(bits)),
        (Kind::Fixed64, Raw::Fixed64(bits)) => Node::Uint(bits),
        (Kind::Sfixed64, Raw::Fixed64(bits)) => Node::Int(bits.cast_signed()),
        (Kind::Double, Raw::Fixed64(bits)) => Node::Double(f64::from_bits(bits)),
        (Kind::String, Raw::Delimited(text)) => Node::text(text.rest()),
        (Kind::Bytes, Raw::Delimited(bytes)) => Node::Bytes(bytes.rest().into()),
        _ => return Err(mismatch(&occurrence)),
    })
}

fn mismatch(occurrence: &Occurrence<'_>) -> Flaw {
    Flaw::expected(
        "a field of the type that the schema gives it",
        occurrence.at,
    )
}
