//! Values as the fields that views read.

use std::io::Write;

use super::composites::Id;
use super::types::{Item, wire_type};
use crate::json;
use crate::model::{Field, Fields, Put, Value, Visitor, WireType};

/// Whose values they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vocabulary {
    /// Every described value is a descriptor and a value.
    Application,
    /// The composites of the specification have their fields' names.
    Protocol,
}

/// The entries of a list, an array or a map.
pub struct Contents<'a>(pub Item<'a>, pub Vocabulary);

impl Fields for Contents<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let Contents(item, vocabulary) = *self;
        let mut elements = item.encoded_elements();
        if !item.is(WireType::Map) {
            return elements
                .for_each(|(element, wire)| element.show(b"", wire, vocabulary, visitor));
        }
        while let (Some((key, _)), Some((value, wire))) = (elements.next(), elements.next()) {
            if key.is(WireType::String) || key.is(WireType::Symbol) {
                value.show(key.data, wire, vocabulary, visitor);
            } else {
                let name = key.with_value(vocabulary, |key, _| json::key_text(key));
                value.show(&name, wire, vocabulary, visitor);
            }
        }
    }
}

impl Item<'_> {
    pub fn show(
        &self,
        name: &[u8],
        wire: &[u8],
        vocabulary: Vocabulary,
        visitor: &mut dyn Visitor,
    ) {
        self.with_value(vocabulary, |value, wire_type| {
            visitor.field(Field {
                name,
                value,
                wire_type,
                wire,
            })
        });
    }

    /// The fields of a composite that are set.
    pub fn show_fields(&self, id: Id, visitor: &mut dyn Visitor) {
        let names = id.definition().fields.iter().map(|field| field.name);
        for (name, (field, wire)) in names.zip(self.encoded_elements()) {
            if !field.is_null() && visitor.wants(name) {
                field.show(name.as_bytes(), wire, Vocabulary::Protocol, visitor);
            }
        }
    }

    pub fn with_value<T>(
        &self,
        vocabulary: Vocabulary,
        read: impl FnOnce(Value<'_>, Option<WireType>) -> T,
    ) -> T {
        if let Some((descriptor, value)) = self.described() {
            let known = self
                .id()
                .filter(|_| vocabulary == Vocabulary::Protocol && self.is(WireType::List));
            let fields = |visitor: &mut dyn Visitor| match known {
                Some(id @ (Id::Error | Id::Source | Id::Target)) => self.show_fields(id, visitor),
                // Several types can stand in these places, and some have nothing but their name.
                Some(id) => {
                    visitor.put("type", id.definition().name);
                    self.show_fields(id, visitor);
                }
                None => {
                    descriptor.show(b"descriptor", descriptor.data, vocabulary, visitor);
                    value.show(b"value", value.data, vocabulary, visitor);
                }
            };
            return read(Value::Map(&fields), Some(WireType::Described));
        }
        let (contents, mut text, decimal_text);
        let value = match wire_type(self.code) {
            Some(WireType::String | WireType::Symbol) => Value::Text(self.data),
            Some(WireType::Binary) => Value::Bytes(self.data),
            Some(WireType::Boolean) => self.is_true().into(),
            Some(WireType::Float) => f32::from_bits(bits(self.data) as u32).into(),
            Some(WireType::Double) => f64::from_bits(bits(self.data) as u64).into(),
            Some(WireType::Decimal) => {
                decimal_text = decimal(self.data);
                (&decimal_text).into()
            }
            Some(WireType::Char) => {
                text = IdText::default();
                let code = bits(self.data) as u32;
                char::from_u32(code)
                    .map_or(code.into(), |it| (&*it.encode_utf8(&mut text.0)).into())
            }
            Some(WireType::Uuid) => {
                text = IdText::default();
                text.of(*self).map_or(Value::Null, Value::Text)
            }
            Some(compound @ (WireType::List | WireType::Array | WireType::Map)) => {
                contents = Contents(*self, vocabulary);
                if compound == WireType::Map {
                    Value::Map(&contents)
                } else {
                    Value::List(&contents)
                }
            }
            _ => self
                .unsigned()
                .map(Value::Uint)
                .or(self.signed().map(Value::Int))
                .unwrap_or(Value::Null),
        };
        read(value, wire_type(self.code))
    }
}

fn bits(data: &[u8]) -> u128 {
    data.iter()
        .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// Room for a uuid or a number as text.
pub struct IdText([u8; 36]);

impl Default for IdText {
    fn default() -> Self {
        IdText([b'-'; 36])
    }
}

impl IdText {
    /// A message id of any of its four types.
    pub fn of<'a>(&'a mut self, id: Item<'a>) -> Option<&'a [u8]> {
        if id.is(WireType::Uuid) {
            let digits = id.data.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            for (place, digit) in (0..36)
                .filter(|place| ![8, 13, 18, 23].contains(place))
                .zip(digits)
            {
                self.0[place] = b"0123456789abcdef"[usize::from(digit)];
            }
            return Some(&self.0);
        }
        let Some(number) = id.unsigned() else {
            return id.bytes();
        };
        let length = (&mut self.0[..])
            .write(itoa::Buffer::new().format(number).as_bytes())
            .ok()?;
        Some(&self.0[..length])
    }
}

/// An IEEE 754 decimal with a binary integer coefficient.
fn decimal(data: &[u8]) -> String {
    /// With more zeros than this after the point, an exponent is easier to read.
    const PLAIN_PLACES: i32 = 40;
    let (exponent_bits, bias, precision) = match data.len() {
        4 => (8, 101, 7),
        8 => (10, 398, 16),
        _ => (14, 6176, 34),
    };
    let (bits, unsigned_width) = (bits(data), data.len() * 8 - 1);
    let sign = if bits >> unsigned_width == 1 { "-" } else { "" };
    let low = |value: u128, count: usize| value & ((1 << count) - 1);
    let (width, implied) = match low(bits >> (unsigned_width - 5), 5) {
        0b11111 => return "NaN".into(),
        0b11110 => return format!("{sign}Infinity"),
        0b11000.. => (unsigned_width - exponent_bits - 2, 0b100),
        _ => (unsigned_width - exponent_bits, 0),
    };
    let exponent = low(bits >> width, exponent_bits) as i32 - bias;
    // The standard reads a coefficient with too many digits as zero.
    let coefficient =
        Some(implied << width | low(bits, width)).filter(|&it| it < 10u128.pow(precision));
    let coefficient = coefficient.unwrap_or(0);
    match -exponent {
        0 => format!("{sign}{coefficient}"),
        places @ 1..=PLAIN_PLACES => {
            let digits = format!("{coefficient:0width$}", width = places as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{coefficient}E{exponent:+}"),
    }
}

#[cfg(test)]
mod tests {
    use super::decimal;

    #[test]
    fn decimals_of_every_form() {
        for (bits, text) in [
            (0x3180_013a_u32, "3.14"),
            (0xb100_0005, "-0.005"),
            (0x3280_0007, "7"),
            (0x3380_0007, "7E+2"),
            (0x0000_0001, "1E-101"),
            (0x6cb8_967f, "9999999"),
            (0x6cb8_9680, "0"),
            (0xf800_0000, "-Infinity"),
            (0x7c00_0000, "NaN"),
        ] {
            assert_eq!(decimal(&bits.to_be_bytes()), text);
        }
    }
}
