//! The format codes, one of which starts every value and says how the value is encoded.
//!
//! The upper four bits of a code give the size of the data, or say how that size is written.

use crate::model::WireType;
use crate::util::cursor::{Cursor, Flaw, Read};

/// This byte stands in the place of a format code, and says that a descriptor follows.
pub const DESCRIBED: u8 = 0x00;
pub const NULL: u8 = 0x40;
pub const TRUE: u8 = 0x41;
pub const FALSE: u8 = 0x42;
pub const SMALL_ULONG: u8 = 0x53;
/// The binary whose size takes one byte.
pub const VBIN8: u8 = 0xa0;
/// From [`VBIN8`] on, this bit says that sizes and counts take four bytes instead of one.
pub const WIDE: u8 = 0x10;

const FIRST_COMPOUND: u8 = 0xc0;
const FIRST_ARRAY: u8 = 0xe0;

/// The type that a code encodes, or `None` if the specification does not define the code.
pub const fn wire_type(code: u8) -> Option<WireType> {
    Some(match code {
        0x40 => WireType::Null,
        0x41 | 0x42 | 0x56 => WireType::Boolean,
        0x50 => WireType::UnsignedByte,
        0x60 => WireType::UnsignedShort,
        0x43 | 0x52 | 0x70 => WireType::UnsignedInt,
        0x44 | 0x53 | 0x80 => WireType::UnsignedLong,
        0x51 => WireType::Byte,
        0x61 => WireType::Short,
        0x54 | 0x71 => WireType::Int,
        0x55 | 0x81 => WireType::Long,
        0x72 => WireType::Float,
        0x82 => WireType::Double,
        0x74 | 0x84 | 0x94 => WireType::Decimal,
        0x73 => WireType::Char,
        0x83 => WireType::TimestampMillis,
        0x98 => WireType::Uuid,
        0xa0 | 0xb0 => WireType::Binary,
        0xa1 | 0xb1 => WireType::String,
        0xa3 | 0xb3 => WireType::Symbol,
        0x45 | 0xc0 | 0xd0 => WireType::List,
        0xc1 | 0xd1 => WireType::Map,
        0xe0 | 0xf0 => WireType::Array,
        _ => return None,
    })
}

/// Returns whether a count and elements follow the code. The empty list 0x45 has neither.
pub fn is_compound(code: u8) -> bool {
    code >= FIRST_COMPOUND
}

pub fn is_array(code: u8) -> bool {
    code >= FIRST_ARRAY
}

/// Returns whether the code is that of a binary, a string or a symbol.
pub fn is_variable_width(code: u8) -> bool {
    (VBIN8..FIRST_COMPOUND).contains(&code)
}

/// The size of the data that follows a code, or `None` if that size is written before the data.
pub fn fixed_width(code: u8) -> Option<usize> {
    match code >> 4 {
        0x4 => Some(0),
        0x5 => Some(1),
        0x6 => Some(2),
        0x7 => Some(4),
        0x8 => Some(8),
        0x9 => Some(16),
        _ => None,
    }
}

/// Returns whether the code is the whole value, as it is for null, true and zero.
pub fn has_no_data(code: u8) -> bool {
    fixed_width(code) == Some(0)
}

/// Reads a format code that the specification defines.
pub fn read(cursor: &mut Cursor<'_>) -> Read<u8> {
    let position = cursor.position();
    let code = cursor.u8()?;
    match wire_type(code) {
        Some(_) => Ok(code),
        None => Err(Flaw::expected("a known type code", position)),
    }
}

/// Reads a size or a count, in the width that `code` gives it.
pub fn read_size_or_count(code: u8, cursor: &mut Cursor<'_>) -> Read<usize> {
    if code & WIDE == 0 {
        Ok(cursor.u8()?.into())
    } else {
        Ok(cursor.u32()? as usize)
    }
}
