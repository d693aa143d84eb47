//! Copies fields into a byte buffer and reads them back, so that a record can outlive its frame.
//!
//! A field is packed as its name, its span in the record's wire bytes, its wire type, a tag for the
//! kind of its value, and the value. Only this process writes and reads the format, so reading
//! checks nothing.

use bytes::{Buf, BufMut};

use crate::model::{Field, Fields, Named, Value, Visitor, Wire, WireType};

/// A size takes one byte. If that byte is this one, the size follows in four more.
const LONG_SIZE: u8 = u8::MAX;
/// How many bytes [`put_section`] writes ahead of the section's own.
pub const SECTION_HEAD: usize = 5;
const NO_WIRE_TYPE: u8 = u8::MAX;

/// The byte that says which kind of value follows.
mod tag {
    pub const NULL: u8 = b'0';
    pub const BOOL: u8 = b'?';
    pub const INT: u8 = b'i';
    pub const UINT: u8 = b'u';
    pub const FLOAT: u8 = b'f';
    pub const DOUBLE: u8 = b'd';
    pub const TEXT: u8 = b't';
    pub const BYTES: u8 = b'b';
    pub const BASE64: u8 = b'6';
    pub const JSON: u8 = b'j';
    pub const LIST: u8 = b'[';
    pub const MAP: u8 = b'{';
}

pub fn put_size(out: &mut Vec<u8>, size: usize) {
    if size < LONG_SIZE.into() {
        out.push(size as u8);
    } else {
        out.push(LONG_SIZE);
        out.put_u32(size as u32);
    }
}

pub fn take_size(input: &mut &[u8]) -> usize {
    match input.get_u8() {
        LONG_SIZE => input.get_u32() as usize,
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
    out.extend([LONG_SIZE, 0, 0, 0, 0]);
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
        Value::Null => put(tag::NULL, &[]),
        Value::Bool(flag) => put(tag::BOOL, &[flag.into()]),
        Value::Int(number) => put(tag::INT, &number.to_be_bytes()),
        Value::Uint(number) => {
            let zero_bytes = number.leading_zeros() as usize / 8;
            put(tag::UINT, &number.to_be_bytes()[zero_bytes..]);
        }
        Value::Float(number) => put(tag::FLOAT, &number.to_be_bytes()),
        Value::Double(number) => put(tag::DOUBLE, &number.to_be_bytes()),
        Value::Text(text) => put(tag::TEXT, text),
        Value::Bytes(bytes) => put(tag::BYTES, bytes),
        Value::Base64(bytes) => put(tag::BASE64, bytes),
        Value::Json(json) => put(tag::JSON, json.as_bytes()),
        Value::List(items) => {
            out.push(tag::LIST);
            put_section(out, |out| put_fields(out, wire, items));
        }
        Value::Map(fields) => {
            out.push(tag::MAP);
            put_section(out, |out| put_fields(out, wire, fields));
        }
    }
}

/// Reads the fields that [`put_field`] wrote.
#[derive(Clone, Copy)]
pub struct PackedFields<'a> {
    pub encoded: &'a [u8],
    /// The record's wire bytes in one piece. Each field's `wire` is a slice of them.
    pub wire: &'a [u8],
}

impl Fields for PackedFields<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let mut input = self.encoded;
        while !input.is_empty() {
            let name = take_bytes(&mut input);
            let wire = take_span(&mut input, self.wire);
            let wire_type = WireType::ALL.get(usize::from(input.get_u8()));
            let wire_type = wire_type.map(|&(wire_type, _)| wire_type);
            let value_tag = input.get_u8();
            let mut bytes = take_bytes(&mut input);
            let nested = PackedFields {
                encoded: bytes,
                ..*self
            };
            let value = match value_tag {
                tag::BOOL => Value::Bool(bytes == [1]),
                tag::INT => Value::Int(bytes.get_i64()),
                tag::UINT => Value::Uint(bytes.get_uint(bytes.len())),
                tag::FLOAT => Value::Float(bytes.get_f32()),
                tag::DOUBLE => Value::Double(bytes.get_f64()),
                tag::TEXT => Value::Text(bytes),
                tag::BYTES => Value::Bytes(bytes),
                tag::BASE64 => Value::Base64(bytes),
                tag::JSON => str::from_utf8(bytes).map_or(Value::Null, Value::Json),
                tag::LIST => Value::List(&nested),
                tag::MAP => Value::Map(&nested),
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
        let stored: &dyn Fields = &PackedFields {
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
