//! The wire types of a message's headers, which JSON values alone do not tell.

use crate::model::{Field, Put, Record, Value, Visitor, WireType};

/// Shows `header_types`, if the record is a message with headers.
pub fn header_types(record: &Record<'_>, visitor: &mut dyn Visitor) {
    let Record::Message(_, message, _) = record else {
        return;
    };
    if !visitor.wants("header_types") {
        return;
    }
    message.properties.get("headers", |headers| {
        let Value::Map(headers) = headers else { return };
        let types = |visitor: &mut dyn Visitor| {
            headers.each(|header| {
                if let Some(name) = header.wire_type.map(WireType::name) {
                    visitor.field(Field::new(header.name, name));
                }
            });
        };
        visitor.put("header_types", Value::Map(&types));
    });
}
