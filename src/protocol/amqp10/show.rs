//! Turns encoded values into the fields that the views read.

use super::composites::CompositeId;
use super::decimal::format_decimal;
use super::id_text::IdText;
use super::types::RawValue;
use crate::json;
use crate::model::{Field, Fields, Put, Value, Visitor, WireType};

/// Where a value comes from, which decides how the described values in it are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// An application chose the value, so a described value is shown as a descriptor and a value.
    Application,
    /// The value is part of the protocol, so its composites are shown with their fields' names.
    Protocol,
}

/// Shows the entries of a list, an array or a map to a visitor.
pub struct Contents<'a> {
    compound: RawValue<'a>,
    origin: Origin,
}

impl Fields for Contents<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let mut elements = self.compound.encoded_elements();
        if !self.compound.is(WireType::Map) {
            for (element, wire) in elements {
                element.show(b"", wire, self.origin, visitor);
            }
            return;
        }
        while let Some((key, _)) = elements.next()
            && let Some((value, wire)) = elements.next()
        {
            if key.is(WireType::String) || key.is(WireType::Symbol) {
                value.show(key.data, wire, self.origin, visitor);
            } else {
                // A key can have any type, but the name of a field is text.
                let name = key.with_value(self.origin, |key, _| json::key_text(key));
                value.show(&name, wire, self.origin, visitor);
            }
        }
    }
}

impl<'a> RawValue<'a> {
    pub fn contents(self, origin: Origin) -> Contents<'a> {
        Contents {
            compound: self,
            origin,
        }
    }

    /// Shows the value to a visitor as one field. `wire` is the bytes that the field points at.
    pub fn show(&self, name: &[u8], wire: &[u8], origin: Origin, visitor: &mut dyn Visitor) {
        self.with_value(origin, |value, wire_type| {
            visitor.field(Field {
                name,
                value,
                wire_type,
                wire,
            })
        });
    }

    /// Shows the fields that are set in a composite, under the names that `id` defines.
    pub fn show_fields(&self, id: CompositeId, visitor: &mut dyn Visitor) {
        let names = id.definition().fields.iter().map(|field| field.name);
        for (name, (field, wire)) in names.zip(self.encoded_elements()) {
            if !field.is_null() && visitor.wants(name) {
                field.show(name.as_bytes(), wire, Origin::Protocol, visitor);
            }
        }
    }

    /// Calls `read` with the decoded value and its type. The value may borrow from this function,
    /// so it cannot be returned.
    pub fn with_value<T>(
        &self,
        origin: Origin,
        read: impl FnOnce(Value<'_>, Option<WireType>) -> T,
    ) -> T {
        if let Some((descriptor, value)) = self.split_descriptor() {
            let fields = |visitor: &mut dyn Visitor| match self.known_composite(origin) {
                Some(id) => self.show_composite(id, visitor),
                None => {
                    descriptor.show(b"descriptor", descriptor.data, origin, visitor);
                    value.show(b"value", value.data, origin, visitor);
                }
            };
            return read(Value::Map(&fields), Some(WireType::Described));
        }

        let wire_type = self.wire_type();
        let read = |value: Value<'_>| read(value, wire_type);
        match wire_type {
            Some(WireType::String | WireType::Symbol) => read(Value::Text(self.data)),
            Some(WireType::Binary) => read(Value::Bytes(self.data)),
            Some(WireType::Boolean) => read(self.is_true().into()),
            Some(WireType::Float) => read(f32::from_bits(self.bits() as u32).into()),
            Some(WireType::Double) => read(f64::from_bits(self.bits() as u64).into()),
            Some(WireType::Decimal) => {
                let text = format_decimal(self.bits(), self.data.len());
                read(Value::Text(text.as_bytes()))
            }
            Some(WireType::Char) => {
                let code_point = self.bits() as u32;
                match char::from_u32(code_point) {
                    Some(character) => {
                        read(Value::Text(character.encode_utf8(&mut [0; 4]).as_bytes()))
                    }
                    None => read(code_point.into()),
                }
            }
            Some(WireType::Uuid) => read(
                IdText::default()
                    .format(*self)
                    .map_or(Value::Null, Value::Text),
            ),
            Some(WireType::List | WireType::Array) => read(Value::List(&self.contents(origin))),
            Some(WireType::Map) => read(Value::Map(&self.contents(origin))),
            // What remains are the integers, the timestamp and null.
            _ => match self.unsigned() {
                Some(number) => read(Value::Uint(number)),
                None => read(self.signed().map_or(Value::Null, Value::Int)),
            },
        }
    }

    /// The composite whose field names this value is to be shown with, if there is one.
    fn known_composite(&self, origin: Origin) -> Option<CompositeId> {
        if origin == Origin::Protocol && self.is(WireType::List) {
            self.composite_id()
        } else {
            None
        }
    }

    fn show_composite(&self, id: CompositeId, visitor: &mut dyn Visitor) {
        // An error, a source and a target need no label, because their field's name already says
        // what they are. Any other composite is one of several that its field can hold, and some
        // have nothing to show but their name.
        if !matches!(
            id,
            CompositeId::Error | CompositeId::Source | CompositeId::Target
        ) {
            visitor.put("type", id.definition().name);
        }
        self.show_fields(id, visitor);
    }

    /// The data of a value with a fixed width, as one big-endian number.
    fn bits(&self) -> u128 {
        let bytes = self.data.iter();
        bytes.fold(0, |bits, &byte| bits << 8 | u128::from(byte))
    }
}
