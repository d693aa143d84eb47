//! Bounded copies of names and values from the wire, for rows that outlive their frame.
//!
//! An excerpt is made for a `room`, which is the most bytes of it that a renderer will show. If the
//! original is larger, the excerpt is a little larger than its room too. So a renderer can treat it
//! like the original, and will see that it has to mark a cut.

use serde::{Deserialize, Serialize};

use crate::model::{Entry, Fields, Node, Route, Table, Value};

/// The usual room for a name, in bytes. More than this would not fit on a line.
pub const NAME_ROOM: usize = 120;
/// A value inside a table has at least this much room, however full the table is.
const LEAST_NESTED_ROOM: usize = 24;
/// A renderer needs at least this many bytes to separate two entries of a table.
const SEPARATOR_SIZE: usize = 2;

/// Copies the start of a string.
pub fn bytes(original: &[u8], room: usize) -> Box<[u8]> {
    start(original, room).into()
}

/// Returns the part of a string that its excerpt holds.
pub fn start(original: &[u8], room: usize) -> &[u8] {
    &original[..original.len().min(room.saturating_add(1))]
}

/// Copies the start of a value. A table that was cut ends in one null entry, which lies beyond the
/// room and stands for the rest. JSON that was cut is no longer valid.
pub fn value(original: Value<'_>, room: usize) -> Node {
    let (node, _) = value_with_size(original, room);
    node
}

/// Returns an excerpt, and the fewest bytes in which it could be shown.
fn value_with_size(original: Value<'_>, room: usize) -> (Node, usize) {
    match original {
        Value::Text(text) => (Node::Text(bytes(text, room)), text.len()),
        Value::Bytes(data) | Value::Base64(data) => (Node::Bytes(bytes(data, room)), data.len()),
        Value::Json(json) => {
            let end = json.ceil_char_boundary(room.saturating_add(1));
            (Node::Json(json[..end].into()), json.len())
        }
        Value::List(fields) => {
            let (table, size) = table_with_size(fields, room);
            (Node::List(table), size)
        }
        Value::Map(fields) => {
            let (table, size) = table_with_size(fields, room);
            (Node::Map(table), size)
        }
        scalar => (scalar.into(), 1),
    }
}

/// Copies entries until they would fill the room. Also returns how much of the room they take.
fn table_with_size(fields: &dyn Fields, room: usize) -> (Table, usize) {
    let mut table = Table::default();
    let mut used = 0;
    let mut is_cut = false;
    fields.each(|field| {
        if used >= room {
            is_cut = true;
            return;
        }
        let (node, size) = value_with_size(field.value, (room - used).max(LEAST_NESTED_ROOM));
        if !table.0.is_empty() {
            used += SEPARATOR_SIZE;
        }
        used += field.name.len() + size;
        table.0.push(Entry {
            name: bytes(field.name, room.max(NAME_ROOM)),
            node,
            wire_type: field.wire_type,
        });
    });

    if is_cut {
        table.push("", Node::Null);
    }
    table.0.shrink_to_fit();
    (table, used)
}

/// A [`Route`] whose names are excerpts with a room of [`NAME_ROOM`].
#[derive(Clone, Serialize, Deserialize)]
pub struct RouteExcerpt {
    exchange: Option<Box<[u8]>>,
    key: Box<[u8]>,
}

impl RouteExcerpt {
    pub fn of(route: Route<'_>) -> Self {
        RouteExcerpt {
            exchange: route.exchange.map(|exchange| bytes(exchange, NAME_ROOM)),
            key: bytes(route.key, NAME_ROOM),
        }
    }

    pub fn as_route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.key,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_value_has_a_small_excerpt() {
        let long_text = Node::text("x".repeat(10_000));
        assert_eq!(value(long_text.value(), 4), Node::text("xxxxx"));

        let long_list = Node::list((0..10_000).map(Node::Int));
        let kept = [Node::Int(0), Node::Int(1), Node::Null];
        assert_eq!(value(long_list.value(), 4), Node::list(kept));
    }

    #[test]
    fn unlimited_room_keeps_everything() {
        let list = Node::list([Node::text("x".repeat(10_000)), Node::Json("[1]".into())]);
        assert_eq!(value(list.value(), usize::MAX), list);
    }
}
