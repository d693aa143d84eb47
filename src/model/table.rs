//! Owned values, for what must outlive its frame or cannot be read in place.

use serde::{Deserialize, Serialize};

use super::{Field, Fields, Value, Visitor, WireType};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: Box<[u8]>,
    pub node: Node,
    pub wire_type: Option<WireType>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table(pub Vec<Entry>);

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
            Node::Bool(it) => Value::Bool(*it),
            Node::Int(it) => Value::Int(*it),
            Node::Uint(it) => Value::Uint(*it),
            Node::Float(it) => Value::Float(*it),
            Node::Double(it) => Value::Double(*it),
            Node::Text(it) => Value::Text(it),
            Node::Bytes(it) => Value::Bytes(it),
            Node::Json(it) => Value::Json(it),
            Node::List(it) => Value::List(it),
            Node::Map(it) => Value::Map(it),
        }
    }
}

impl From<Value<'_>> for Node {
    fn from(value: Value<'_>) -> Node {
        match value {
            Value::Null => Node::Null,
            Value::Bool(it) => Node::Bool(it),
            Value::Int(it) => Node::Int(it),
            Value::Uint(it) => Node::Uint(it),
            Value::Float(it) => Node::Float(it),
            Value::Double(it) => Node::Double(it),
            Value::Text(it) => Node::Text(it.into()),
            Value::Bytes(it) | Value::Base64(it) => Node::Bytes(it.into()),
            Value::Json(it) => Node::Json(it.into()),
            Value::List(it) => Node::List(Table::copy_of(it)),
            Value::Map(it) => Node::Map(Table::copy_of(it)),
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
