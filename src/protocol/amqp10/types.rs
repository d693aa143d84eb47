//! The encoding of the type system: where a value ends, and what it holds.

use super::format_code;
use crate::model::WireType;
use crate::util::cursor::{Cursor, Flaw, Read};

/// What comes before a value's size and data. An array has one constructor for all its elements.
#[derive(Clone, Copy)]
pub struct Constructor<'a> {
    /// A zero byte and a descriptor, for each time that the value is described.
    pub descriptors: &'a [u8],
    /// The format code.
    pub code: u8,
    /// How deeply the value is nested. Each of its descriptors counts as one level.
    pub depth: usize,
}

impl<'a> Constructor<'a> {
    /// Reads the constructor of a value whose container is nested `depth` levels deep.
    pub fn read(cursor: &mut Cursor<'a>, mut depth: usize) -> Read<Self> {
        let start = cursor.position();
        while cursor.rest().first() == Some(&format_code::DESCRIBED) {
            depth = cursor.deeper(depth)?;
            cursor.u8()?;
            let code_position = cursor.position();
            let code = format_code::read(cursor)?;
            if format_code::is_compound(code) {
                let expected = "a number or a symbol as descriptor";
                return Err(Flaw::expected(expected, code_position));
            }
            Constructor::undescribed(code).read_data(cursor)?;
        }
        Ok(Constructor {
            descriptors: cursor.since(start),
            code: format_code::read(cursor)?,
            depth,
        })
    }

    /// The constructor of the next element. In an array that is `shared`, and nothing is read.
    pub fn of_element(shared: Option<Self>, cursor: &mut Cursor<'a>, depth: usize) -> Read<Self> {
        match shared {
            Some(shared) => Ok(shared),
            None => Self::read(cursor, depth),
        }
    }

    fn undescribed(code: u8) -> Self {
        Constructor {
            descriptors: &[],
            code,
            depth: 0,
        }
    }

    /// Returns the size that the value claims for its data, which need not all be there.
    pub fn read_size(&self, cursor: &mut Cursor<'a>) -> Read<usize> {
        match format_code::fixed_width(self.code) {
            Some(width) => Ok(width),
            None => format_code::read_size_or_count(self.code, cursor),
        }
    }

    /// Moves past the value's size and data, and returns a cursor over the data.
    pub fn read_data(&self, cursor: &mut Cursor<'a>) -> Read<Cursor<'a>> {
        let size = self.read_size(cursor)?;
        cursor.within(size)
    }

    /// Returns whether the value has this type, whether or not it is described.
    pub fn is(&self, wire_type: WireType) -> bool {
        format_code::wire_type(self.code) == Some(wire_type)
    }

    pub fn with_data(&self, data: &'a [u8]) -> RawValue<'a> {
        RawValue {
            descriptors: self.descriptors,
            code: self.code,
            data,
        }
    }

    /// The value with empty data, which is enough to ask for its descriptors.
    pub fn without_data(&self) -> RawValue<'a> {
        self.with_data(&[])
    }
}

/// One value, still encoded. A list, map or array has passed the `Checker` before it is walked, so
/// the work of walking it is bounded. The default value is null.
#[derive(Clone, Copy)]
pub struct RawValue<'a> {
    /// A zero byte and a descriptor, for each time that the value is described.
    descriptors: &'a [u8],
    /// The format code.
    pub code: u8,
    /// The bytes after the format code and any size.
    pub data: &'a [u8],
}

impl Default for RawValue<'_> {
    fn default() -> Self {
        Constructor::undescribed(format_code::NULL).without_data()
    }
}

impl<'a> RawValue<'a> {
    /// Returns whether it is a null without a descriptor.
    pub fn is_null(&self) -> bool {
        self.code == format_code::NULL && self.descriptors.is_empty()
    }

    /// The type of the value itself, whether or not it is described.
    pub fn wire_type(&self) -> Option<WireType> {
        format_code::wire_type(self.code)
    }

    pub fn is(&self, wire_type: WireType) -> bool {
        self.wire_type() == Some(wire_type)
    }

    /// The number of bytes in its descriptors and its format code.
    pub fn constructor_length(&self) -> usize {
        self.descriptors.len() + 1
    }

    /// Splits a described value into its outermost descriptor and the value which that describes.
    pub fn split_descriptor(&self) -> Option<(RawValue<'a>, RawValue<'a>)> {
        let [format_code::DESCRIBED, code, rest @ ..] = self.descriptors else {
            return None;
        };
        let mut cursor = Cursor::new(rest);
        let constructor = Constructor::undescribed(*code);
        let data = constructor.read_data(&mut cursor).ok()?;
        let value = RawValue {
            descriptors: cursor.rest(),
            ..*self
        };
        Some((constructor.with_data(data.rest()), value))
    }

    /// The value without its outermost descriptor, if it has one.
    pub fn strip_descriptor(self) -> RawValue<'a> {
        self.split_descriptor().map_or(self, |(_, value)| value)
    }

    pub fn boolean(&self) -> Option<bool> {
        self.is(WireType::Boolean)
            .then(|| self.code == format_code::TRUE || self.data.iter().any(|&byte| byte != 0))
    }

    pub fn is_true(&self) -> bool {
        self.boolean() == Some(true)
    }

    /// The value of an unsigned integer of any width.
    pub fn unsigned(&self) -> Option<u64> {
        use WireType::{UnsignedByte, UnsignedInt, UnsignedLong, UnsignedShort};
        match self.wire_type()? {
            UnsignedByte | UnsignedShort | UnsignedInt | UnsignedLong => {
                let bytes = self.data.iter();
                Some(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
            }
            _ => None,
        }
    }

    /// The value of an unsigned integer of any width, if it fits 32 bits.
    pub fn uint(&self) -> Option<u32> {
        self.unsigned()?.try_into().ok()
    }

    /// The value of a timestamp, or of any integer that fits.
    pub fn signed(&self) -> Option<i64> {
        use WireType::{Byte, Int, Long, Short, TimestampMillis};
        match self.wire_type()? {
            Byte | Short | Int | Long | TimestampMillis => {
                let (&first, rest) = self.data.split_first()?;
                let sign_extended = i64::from(first as i8);
                let append = |number: i64, &byte: &u8| number << 8 | i64::from(byte);
                Some(rest.iter().fold(sign_extended, append))
            }
            _ => self.unsigned()?.try_into().ok(),
        }
    }

    /// The content of a string, a symbol or a binary.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        format_code::is_variable_width(self.code).then_some(self.data)
    }

    /// The elements of a list or an array, or a map's keys and values in turn. Any other value
    /// has none.
    pub fn elements(&self) -> Elements<'a> {
        let mut elements = Elements {
            data: Cursor::new(self.data),
            remaining: 0,
            shared: None,
        };
        if format_code::is_compound(self.code) {
            let count = format_code::read_size_or_count(self.code, &mut elements.data);
            elements.remaining = count.unwrap_or(0);
        }
        if format_code::is_array(self.code) {
            match Constructor::read(&mut elements.data, 0) {
                Ok(shared) => elements.shared = Some(shared),
                Err(_) => elements.remaining = 0,
            }
        }
        elements
    }

    /// Like [`elements`](Self::elements), but gives each element with the bytes that encode it.
    pub fn encoded_elements(&self) -> impl Iterator<Item = (RawValue<'a>, &'a [u8])> + use<'a> {
        let mut elements = self.elements();
        std::iter::from_fn(move || {
            let start = elements.data.position();
            Some((elements.next()?, elements.data.since(start)))
        })
    }

    /// A map's values under these keys, found in one pass. An absent key gives null.
    pub fn lookup<const N: usize>(&self, keys: [&str; N]) -> [RawValue<'a>; N] {
        let mut values = [RawValue::default(); N];
        let mut elements = self.elements();
        while let Some(key) = elements.next()
            && let Some(value) = elements.next()
        {
            let is_key = |wanted: &&str| key.bytes() == Some(wanted.as_bytes());
            if let Some(index) = keys.iter().position(is_key) {
                values[index] = value;
            }
        }
        values
    }
}

/// The iterator over the elements of a list, a map or an array.
pub struct Elements<'a> {
    data: Cursor<'a>,
    remaining: usize,
    /// The one constructor of an array's elements.
    shared: Option<Constructor<'a>>,
}

impl<'a> Iterator for Elements<'a> {
    type Item = RawValue<'a>;

    fn next(&mut self) -> Option<RawValue<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let constructor = Constructor::of_element(self.shared, &mut self.data, 0).ok()?;
        let data = constructor.read_data(&mut self.data).ok()?;
        Some(constructor.with_data(data.rest()))
    }
}
