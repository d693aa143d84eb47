//! Copies the start of a value from the wire, so that what is kept stays small whatever its size.
//!
//! An excerpt holds a little more than is shown. That is how a renderer knows that it was cut.

use crate::model::{Entry, Fields, Node, Table, Value};

/// An entry of a table or a list takes at least this many bytes to show, with its separator.
const ENTRY_BYTES: usize = 3;

/// Returns the first `room` bytes of a string, and one more if there is one.
pub fn of_bytes(bytes: &[u8], room: usize) -> &[u8] {
    &bytes[..bytes.len().min(room.saturating_add(1))]
}

/// Returns a copy of enough of a value to fill `room` bytes.
pub fn of_value(value: Value<'_>, room: usize) -> Node {
    let mut copier = Copier {
        room,
        // A renderer finishes the nested entry in which its room runs out, so it may need more.
        budget: room.saturating_mul(2),
    };
    copier.value(value)
}

struct Copier {
    /// The room for any one string.
    room: usize,
    /// How many more bytes of the whole value are to be copied.
    budget: usize,
}

impl Copier {
    fn value(&mut self, value: Value<'_>) -> Node {
        match value {
            Value::Text(text) => Node::Text(self.bytes(text)),
            Value::Bytes(bytes) | Value::Base64(bytes) => Node::Bytes(self.bytes(bytes)),
            Value::Json(json) => {
                let end = json.ceil_char_boundary(self.room.saturating_add(1));
                self.spend(end);
                Node::Json(json[..end].into())
            }
            Value::List(entries) => Node::List(self.entries(entries)),
            Value::Map(entries) => Node::Map(self.entries(entries)),
            scalar => scalar.into(),
        }
    }

    fn bytes(&mut self, bytes: &[u8]) -> Box<[u8]> {
        let start = of_bytes(bytes, self.room);
        self.spend(start.len());
        start.into()
    }

    /// The entries that lie beyond the budget are replaced by a single null.
    fn entries(&mut self, fields: &dyn Fields) -> Table {
        let mut table = Table::default();
        let mut has_more = false;
        fields.each(|field| {
            if self.budget == 0 {
                has_more = true;
                return;
            }
            self.spend(ENTRY_BYTES);
            table.0.push(Entry {
                name: self.bytes(field.name),
                node: self.value(field.value),
                wire_type: field.wire_type,
            });
        });
        if has_more {
            table.push("", Node::Null);
        }
        table
    }

    fn spend(&mut self, bytes: usize) {
        self.budget = self.budget.saturating_sub(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_value_is_cut_and_shows_that_it_has_more() {
        let list = Node::list((0..1000).map(|_| Node::text([b'a'; 1000])));
        let start = || Node::text([b'a'; 11]);
        assert_eq!(
            of_value(list.value(), 10),
            Node::list([start(), start(), Node::Null])
        );
        assert_eq!(of_value(list.value(), usize::MAX), list);
    }
}
