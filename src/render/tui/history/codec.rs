//! Fields as bytes and back, each with its wire type and its span in the record's bytes.
//!
//! Only this process writes and reads them, so reading checks nothing.

use bytes::{Buf, BufMut};

use crate::model::*;

/// A size of this or more follows in four bytes.
const LONG: u8 = u8::MAX;
pub const SECTION_HEAD: usize = 5;
const NO_WIRE_TYPE: u8 = u8::MAX;

pub fn put_size(out: &mut Vec<u8>, size: usize) {
    out.push(size.min(LONG.into()) as u8);
    if size >= LONG.into() {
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

/// Bytes whose size is known only once they are written.
pub fn put_section(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend([LONG, 0, 0, 0, 0]);
    let start = out.len();
    write(out);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
}

/// Where a slice lies in the wire. One that is not in it comes back empty.
pub fn put_span(out: &mut Vec<u8>, wire: Wire<'_>, slice: &[u8]) {
    let span = wire.span_of(slice).unwrap_or_default();
    put_size(out, span.start);
    put_size(out, span.len());
}

pub fn take_span<'a>(input: &mut &[u8], wire: &'a [u8]) -> &'a [u8] {
    let start = take_size(input);
    &wire[start..start + take_size(input)]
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
        Value::Bool(it) => put(b'?', &[it.into()]),
        Value::Int(it) => put(b'i', &it.to_be_bytes()),
        Value::Uint(it) => put(b'u', &it.to_be_bytes()[it.leading_zeros() as usize / 8..]),
        Value::Float(it) => put(b'f', &it.to_be_bytes()),
        Value::Double(it) => put(b'd', &it.to_be_bytes()),
        Value::Text(it) => put(b't', it),
        Value::Bytes(it) => put(b'b', it),
        Value::Base64(it) => put(b'6', it),
        Value::Json(it) => put(b'j', it.as_bytes()),
        Value::List(fields) | Value::Map(fields) => {
            out.push(if matches!(field.value, Value::List(_)) {
                b'['
            } else {
                b'{'
            });
            put_section(out, |out| fields.each(|field| put_field(out, wire, field)));
        }
    }
}

/// What [`put_field`] wrote. Each field's `wire` is a slice of this `wire`.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub encoded: &'a [u8],
    pub wire: &'a [u8],
}

impl Fields for Stored<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let input = &mut { self.encoded };
        while !input.is_empty() {
            let (name, wire) = (take_bytes(input), take_span(input, self.wire));
            let wire_type = WireType::ALL
                .get(usize::from(input.get_u8()))
                .map(|it| it.0);
            let (tag, mut bytes) = (input.get_u8(), take_bytes(input));
            let nested = Stored {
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
        let stored: &dyn Fields = &Stored {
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
