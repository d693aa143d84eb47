//! Copies fields into a byte buffer and reads them back, so that a record can outlive its frame.
//!
//! A field is packed as its name, its span in the record's wire bytes, its wire type, a tag for the
//! kind of its value, and the value. Only this process writes and reads the format, so reading checks
//! nothing.

use bytes::{Buf, BufMut};

use crate::model::{Field, Fields, Named, Value, Visitor, Wire, WireType};

/// A size takes one byte. If that byte is this one, the size follows in four more.
const LONG: u8 = u8::MAX;
/// How many bytes [`put_section`] writes ahead of the section's own.
pub const SECTION_HEAD: usize = 5;
const NO_WIRE_TYPE: u8 = u8::MAX;

pub fn put_size(out: &mut Vec<u8>, size: usize) {
    if size < LONG.into() {
        out.push(size as u8);
    } else {
        out.push(LONG);
        out.put_u32(size as u32);
    }
}

pub fn take_size(input: &mut &[u8]) -> usize {
    match input.get_u8() {
        LONG => input.get_u32() as usize,
        size => size.into(),
    }
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_size(out, bytes.len());
    out.extend_from_slice(bytes);
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let size = take_size(input);
    input.split_off(..size).unwrap_or_default()
}

/// Like [`put_bytes`], for bytes whose size is known only once `write` has written them.
pub fn put_section(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend([LONG, 0, 0, 0, 0]);
    let start = out.len();
    write(out);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
}

/// Writes where `slice` lies in `wire`. A slice that is not in it is read back as an empty one.
pub fn put_span(out: &mut Vec<u8>, wire: Wire<'_>, slice: &[u8]) {
    let span = wire.span_of(slice).unwrap_or_default();
    put_size(out, span.start);
    put_size(out, span.len());
}

pub fn take_span<'a>(input: &mut &[u8], wire: &'a [u8]) -> &'a [u8] {
    let start = take_size(input);
    &wire[start..start + take_size(input)]
}

pub fn put_fields(out: &mut Vec<u8>, wire: Wire<'_>, fields: &dyn Fields) {
    fields.each(|field| put_field(out, wire, field));
}

pub fn put_field(out: &mut Vec<u8>, wire: Wire<'_>, field: Field<'_>) {
    put_bytes(out, field.name);
    put_span(out, wire, field.wire);
    out.push(
        field
            .wire_type
            .map_or(NO_WIRE_TYPE, |wire_type| wire_type as u8),
    );
    let mut put = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        put_bytes(out, bytes);
    };
    match field.value {
        Value::Null => put(b'0', &[]),
        Value::Bool(flag) => put(b'?', &[flag.into()]),
        Value::Int(number) => put(b'i', &number.to_be_bytes()),
        Value::Uint(number) => {
            let zero_bytes = number.leading_zeros() as usize / 8;
            put(b'u', &number.to_be_bytes()[zero_bytes..]);
        }
        Value::Float(number) => put(b'f', &number.to_be_bytes()),
        Value::Double(number) => put(b'd', &number.to_be_bytes()),
        Value::Text(text) => put(b't', text),
        Value::Bytes(bytes) => put(b'b', bytes),
        Value::Base64(bytes) => put(b'6', bytes),
        Value::Json(json) => put(b'j', json.as_bytes()),
        Value::List(items) => {
            out.push(b'[');
            put_section(out, |out| put_fields(out, wire, items));
        }
        Value::Map(fields) => {
            out.push(b'{');
            put_section(out, |out| put_fields(out, wire, fields));
        }
    }
}

/// Reads the fields that [`put_field`] wrote.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub encoded: &'a [u8],
    /// The record's wire bytes in one piece. Each field's `wire` is a slice of them.
    pub wire: &'a [u8],
}

impl Fields for Packed<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let mut input = self.encoded;
        while !input.is_empty() {
            let name = take_bytes(&mut input);
            let wire = take_span(&mut input, self.wire);
            let wire_type = WireType::ALL.get(usize::from(input.get_u8()));
            let wire_type = wire_type.map(|&(wire_type, _)| wire_type);
            let tag = input.get_u8();
            let mut bytes = take_bytes(&mut input);
            let nested = Packed {
                encoded: bytes,
                ..*self
            };
            let value = match tag {
                b'?' => Value::Bool(bytes == [1]),
                b'i' => Value::Int(bytes.get_i64()),
                b'u' => Value::Uint(bytes.get_uint(bytes.len())),
                b'f' => Value::Float(bytes.get_f32()),
                b'd' => Value::Double(bytes.get_f64()),
                b't' => Value::Text(bytes),
                b'b' => Value::Bytes(bytes),
                b'6' => Value::Base64(bytes),
                b'j' => str::from_utf8(bytes).map_or(Value::Null, Value::Json),
                b'[' => Value::List(&nested),
                b'{' => Value::Map(&nested),
                _ => Value::Null,
            };
            visitor.field(Field {
                name,
                value,
                wire_type,
                wire,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{NO_FIELDS, Put, Table};

    #[test]
    fn every_kind_of_value_comes_back_with_its_type_and_span() {
        let (bytes, long) = ([7; 600], "x".repeat(255));
        let fields = |v: &mut dyn Visitor| {
            v.field(
                Field::new("placed", -5)
                    .typed(WireType::Described)
                    .at(&bytes[300..560]),
            );
            let values = [
                Value::Null,
                true.into(),
                0u8.into(),
                u64::MAX.into(),
                1.5f32.into(),
                2.5f64.into(),
            ];
            v.put(
                &long,
                Value::List(&|v: &mut dyn Visitor| values.iter().for_each(|&it| v.put("", it))),
            );
            v.put("empty", Value::Map(NO_FIELDS));
            [Value::Text(b"\xff"), Value::Bytes(b""), Value::Json("[1]")]
                .iter()
                .for_each(|&it| v.put("", it));
        };
        let (mut encoded, parts) = (Vec::new(), [&bytes[..]]);
        fields(&mut |field: Field<'_>| put_field(&mut encoded, Wire::new(&parts), field));
        let stored: &dyn Fields = &Packed {
            encoded: &encoded,
            wire: &bytes,
        };
        assert_eq!(Table::copy_of(stored), Table::copy_of(&fields));
        let mut spans = Vec::new();
        stored.each(|field| {
            spans.extend(
                Wire::new(&parts)
                    .span_of(field.wire)
                    .map(|it| (it.start, it.end)),
            )
        });
        assert_eq!(spans, [(300, 560)]);
    }
}
