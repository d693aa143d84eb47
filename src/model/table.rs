//! Owned values, for what must outlive its frame or cannot be read in place.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Field, Fields, Value, Visitor, WireType};

/// An owned [`Value`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(f32),
    Double(f64),
    Text(Box<[u8]>),
    Bytes(Box<[u8]>),
    Json(Box<str>),
    List(Table),
    Map(Table),
}

/// An owned [`Field`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: Box<[u8]>,
    pub node: Node,
    pub wire_type: Option<WireType>,
}

/// An owned table or list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table(pub Vec<Entry>);

/// A table that is kept for long and seldom read. It is serialized into one allocation, which its
/// clones share.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedTable(Rc<[u8]>);

impl Node {
    pub fn text(text: impl Into<Vec<u8>>) -> Node {
        Node::Text(text.into().into())
    }

    pub fn list(items: impl IntoIterator<Item = Node>) -> Node {
        let entries = items.into_iter().map(|node| Entry {
            name: Box::default(),
            node,
            wire_type: None,
        });
        Node::List(Table(entries.collect()))
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Node::Null => Value::Null,
            Node::Bool(inner) => Value::Bool(*inner),
            Node::Int(inner) => Value::Int(*inner),
            Node::Uint(inner) => Value::Uint(*inner),
            Node::Float(inner) => Value::Float(*inner),
            Node::Double(inner) => Value::Double(*inner),
            Node::Text(inner) => Value::Text(inner),
            Node::Bytes(inner) => Value::Bytes(inner),
            Node::Json(inner) => Value::Json(inner),
            Node::List(inner) => Value::List(inner),
            Node::Map(inner) => Value::Map(inner),
        }
    }
}

impl From<Value<'_>> for Node {
    fn from(value: Value<'_>) -> Node {
        match value {
            Value::Null => Node::Null,
            Value::Bool(inner) => Node::Bool(inner),
            Value::Int(inner) => Node::Int(inner),
            Value::Uint(inner) => Node::Uint(inner),
            Value::Float(inner) => Node::Float(inner),
            Value::Double(inner) => Node::Double(inner),
            Value::Text(inner) => Node::Text(inner.into()),
            Value::Bytes(inner) | Value::Base64(inner) => Node::Bytes(inner.into()),
            Value::Json(inner) => Node::Json(inner.into()),
            Value::List(inner) => Node::List(Table::copy_of(inner)),
            Value::Map(inner) => Node::Map(Table::copy_of(inner)),
        }
    }
}

impl Table {
    pub fn copy_of(fields: &dyn Fields) -> Table {
        let mut entries = Vec::new();
        fields.each(
            |Field {
                 name,
                 value,
                 wire_type,
                 ..
             }| {
                entries.push(Entry {
                    name: name.into(),
                    node: value.into(),
                    wire_type,
                });
            },
        );
        Table(entries)
    }

    pub fn push(&mut self, name: impl AsRef<[u8]>, node: Node) {
        self.0.push(Entry {
            name: name.as_ref().into(),
            node,
            wire_type: None,
        });
    }

    pub fn fields(&self) -> &dyn Fields {
        self
    }
}

impl Fields for Table {
    fn walk(&self, visitor: &mut dyn Visitor) {
        for Entry {
            name,
            node,
            wire_type,
        } in &self.0
        {
            visitor.field(Field {
                name,
                value: node.value(),
                wire_type: *wire_type,
                wire: &[],
            });
        }
    }
}

impl PackedTable {
    pub fn of(table: &Table) -> PackedTable {
        let bytes = postcard::to_stdvec(table).expect("every table can be serialized");
        PackedTable(bytes.into())
    }

    pub fn fields(&self) -> &dyn Fields {
        self
    }
}

impl Fields for PackedTable {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let table: Table = postcard::from_bytes(&self.0).expect("it was packed from a table");
        table.walk(visitor);
    }
}
