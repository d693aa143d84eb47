//! Converts a listed table, such as a client's properties or an exchange's arguments.

use serde_json::Value;

use crate::model::{Node, Table};

/// Reads a table. The API writes a table as an object, and rabbitmqctl as a list of
/// `[key, type, value]`.
pub fn table(value: &Value) -> Option<Table> {
    let mut table = Table::default();
    match value {
        Value::Object(entries) => {
            for (key, value) in entries {
                table.push(key, plain(value));
            }
        }
        Value::Array(entries) => {
            for entry in entries {
                let [key, field_type, value] = entry.as_array()?.as_slice() else {
                    return None;
                };
                table.push(key.as_str()?, typed(field_type.as_str()?, value));
            }
        }
        _ => return None,
    }
    Some(table)
}

/// Converts a value that comes without its AMQP type.
fn plain(value: &Value) -> Node {
    match value {
        Value::Null => Node::Null,
        Value::Bool(flag) => Node::Bool(*flag),
        Value::Number(number) => (number.as_i64().map(Node::Int))
            .or(number.as_u64().map(Node::Uint))
            .or(number.as_f64().map(Node::Double))
            .unwrap_or(Node::Null),
        Value::String(text) => Node::text(text.as_str()),
        Value::Array(items) => Node::list(items.iter().map(plain)),
        Value::Object(_) => table(value).map_or(Node::Null, Node::Map),
    }
}

/// Converts a value that rabbitmqctl gives with its type.
fn typed(field_type: &str, value: &Value) -> Node {
    match (field_type, value) {
        ("void", _) => Node::Null,
        ("table", _) => table(value).map_or(Node::Null, Node::Map),
        // Each item of an array is a pair of a type and a value. rabbitmqctl may write the list of
        // those pairs as an object.
        ("array", Value::Object(items)) => {
            Node::list(items.iter().map(|(item_type, item)| typed(item_type, item)))
        }
        ("array", Value::Array(items)) => {
            let item = |pair: &Value| Some(typed(pair[0].as_str()?, &pair[1]));
            Node::list(items.iter().filter_map(item))
        }
        _ => plain(value),
    }
}
