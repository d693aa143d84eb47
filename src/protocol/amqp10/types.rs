//! The type system's encoding: where a value ends, whether it is sound, and what a plain one holds.

use super::limits::IMPLIED_VALUES;
use crate::limits::{self, Limit};
use crate::model::WireType;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// One encoded value. Those that leave this file have been checked, so walking them is bounded.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// The constructor before its type code: a zero and a descriptor, for each time that it is described.
    descriptors: &'a [u8],
    pub code: u8,
    /// After the type code and any size.
    pub data: &'a [u8],
}

/// By table, since every value asks and a jump would be hard to predict.
pub const fn wire_type(code: u8) -> Option<WireType> {
    const TYPES: [Option<WireType>; 256] = {
        let (mut types, mut code) = ([None; 256], 0);
        while code < types.len() {
            types[code] = defined_type(code as u8);
            code += 1;
        }
        types
    };
    TYPES[code as usize]
}

const fn defined_type(code: u8) -> Option<WireType> {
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

/// The codes from here on hold other values.
const COMPOUND: u8 = 0xc0;
const ARRAY: u8 = 0xe0;

/// A size or a count, which one bit of the type code makes narrow or wide.
pub fn quantity(code: u8, cursor: &mut Cursor<'_>) -> Read<usize> {
    if code & 0x10 == 0 {
        cursor.u8().map(usize::from)
    } else {
        cursor.u32().map(|wide| wide as usize)
    }
}

fn type_code(cursor: &mut Cursor<'_>) -> Read<u8> {
    let at = cursor.position();
    Some(cursor.u8()?)
        .filter(|&code| wire_type(code).is_some())
        .ok_or(Flaw::expected("a known type code", at))
}

/// What comes before a value's data. An array has one for all its elements.
#[derive(Clone, Copy)]
pub struct Constructor<'a> {
    descriptors: &'a [u8],
    code: u8,
    /// Of the value, since each descriptor is a level.
    depth: usize,
}

impl<'a> Constructor<'a> {
    pub fn read(cursor: &mut Cursor<'a>, depth: usize) -> Read<Self> {
        let (length, depth) = match cursor.rest() {
            [1..=255, ..] => (0, depth),
            // The specification's own types have a one-byte number.
            [0, 0x53, _, 1..=255, ..] => (3, cursor.deeper(depth)?),
            _ => Self::measure_descriptors(*cursor, depth)?,
        };
        Ok(Constructor {
            descriptors: cursor.take(length)?,
            code: type_code(cursor)?,
            depth,
        })
    }

    /// `shared` is that of an array.
    fn of_element(shared: Option<Self>, cursor: &mut Cursor<'a>, depth: usize) -> Read<Self> {
        if let Some(shared) = shared {
            Ok(shared)
        } else {
            Self::read(cursor, depth)
        }
    }

    /// Returns their length, and the depth of what they describe.
    fn measure_descriptors(mut cursor: Cursor<'a>, mut depth: usize) -> Read<(usize, usize)> {
        let start = cursor.position();
        while cursor.rest().first() == Some(&0) {
            depth = cursor.deeper(depth)?;
            cursor.u8()?;
            let descriptor = Constructor {
                descriptors: &[],
                code: type_code(&mut cursor)?,
                depth,
            };
            if descriptor.code >= COMPOUND {
                return Err(Flaw::expected(
                    "a number or a symbol as descriptor",
                    cursor.position() - 1,
                ));
            }
            descriptor.data(&mut cursor)?;
        }
        Ok((cursor.position() - start, depth))
    }

    /// The size that the data claims. It need not all be there.
    pub fn size(&self, cursor: &mut Cursor<'a>) -> Read<usize> {
        match self.code >> 4 {
            4 => Ok(0),
            fixed @ 5..=9 => Ok(1 << (fixed - 5)),
            _ => quantity(self.code, cursor),
        }
    }

    fn data(&self, cursor: &mut Cursor<'a>) -> Read<Cursor<'a>> {
        let size = self.size(cursor)?;
        cursor.within(size)
    }

    /// The value without its data, to ask for its descriptor and type.
    pub fn outline(&self) -> Item<'a> {
        Item {
            descriptors: self.descriptors,
            code: self.code,
            data: &[],
        }
    }
}

/// Checks the values of one frame or message, and counts them against the limits.
#[derive(Default)]
pub struct Checker {
    values: usize,
    implied: usize,
    /// The first one inside a value whose own bounds were sound.
    pub flaw: Option<Flaw>,
}

impl Checker {
    /// Reads the data that follows `constructor`. A compound keeps the elements before any flaw.
    pub fn item<'a>(
        &mut self,
        constructor: Constructor<'a>,
        cursor: &mut Cursor<'a>,
    ) -> Read<Item<'a>> {
        let data = constructor.data(cursor)?;
        let mut item = Item {
            data: data.rest(),
            ..constructor.outline()
        };
        if item.code >= COMPOUND
            && let Err(flaw) = self.compound(constructor, data)
        {
            item.data = &item.data[..flaw.at - data.position()];
            self.flaw.get_or_insert(flaw);
        }
        Ok(item)
    }

    fn compound(&mut self, outer: Constructor<'_>, mut data: Cursor<'_>) -> Read<()> {
        let (start, depth) = (data, data.deeper(outer.depth)?);
        let count = quantity(outer.code, &mut data)?;
        // Some encoders leave out the constructor of an empty array.
        let is_array = outer.code >= ARRAY && (count > 0 || !data.is_empty());
        let shared = is_array
            .then(|| Constructor::read(&mut data, depth))
            .transpose()?;
        let beyond = |limit: &'static Limit| Err(start.flaw(Problem::Beyond(limit)));
        if let Some(shared) = shared {
            // A long descriptor is repeated for each element when they are shown.
            let weight = usize::from(shared.code >> 4 == 4) + shared.descriptors.len() / 256;
            self.implied = self.implied.saturating_add(count.saturating_mul(weight));
            if weight > 0 && self.implied > IMPLIED_VALUES.max {
                return beyond(&IMPLIED_VALUES);
            }
        } else if count % 2 == 1 && wire_type(outer.code) == Some(WireType::Map) {
            return Err(start.flaw(Problem::Expected("a value for each key of a map")));
        }
        for _ in 0..count {
            self.values += 1;
            if self.values > limits::VALUES.max {
                return beyond(&limits::VALUES);
            }
            let element = Constructor::of_element(shared, &mut data, depth)?;
            let inner = element.data(&mut data)?;
            if element.code >= COMPOUND {
                self.compound(element, inner)?;
            }
        }
        match data.is_empty() {
            true => Ok(()),
            false => Err(data.flaw(Problem::Expected(
                "a list, map or array to end after its last element",
            ))),
        }
    }
}

impl Default for Item<'_> {
    fn default() -> Self {
        Item {
            descriptors: &[],
            code: 0x40,
            data: &[],
        }
    }
}

impl<'a> Item<'a> {
    pub fn is_null(&self) -> bool {
        self.code == 0x40 && self.descriptors.is_empty()
    }

    /// Of the value itself, described or not.
    pub fn is(&self, expected: WireType) -> bool {
        wire_type(self.code) == Some(expected)
    }

    /// Returns whether it is a list, a map or an array.
    pub fn is_compound(&self) -> bool {
        self.code >= COMPOUND
    }

    pub fn constructor_length(&self) -> usize {
        self.descriptors.len() + 1
    }

    /// Its outermost descriptor, and the value that this describes.
    pub fn described(&self) -> Option<(Item<'a>, Item<'a>)> {
        let (&code, rest) = self.descriptors.get(1..)?.split_first()?;
        let mut cursor = Cursor::new(rest);
        let descriptor = Constructor {
            descriptors: &[],
            code,
            depth: 0,
        };
        let data = descriptor.data(&mut cursor).ok()?.rest();
        Some((
            Item {
                data,
                ..descriptor.outline()
            },
            Item {
                descriptors: cursor.rest(),
                ..*self
            },
        ))
    }

    pub fn flag(&self) -> Option<bool> {
        self.is(WireType::Boolean)
            .then(|| self.code == 0x41 || self.data.iter().any(|&byte| byte != 0))
    }

    pub fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    pub fn unsigned(&self) -> Option<u64> {
        matches!(
            self.code,
            0x43 | 0x44 | 0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80
        )
        .then(|| {
            self.data
                .iter()
                .fold(0, |number, &byte| number << 8 | u64::from(byte))
        })
    }

    pub fn uint(&self) -> Option<u32> {
        self.unsigned()?.try_into().ok()
    }

    /// Any integer that fits, or a timestamp.
    pub fn signed(&self) -> Option<i64> {
        match (self.code, self.data) {
            (0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 | 0x83, [first, rest @ ..]) => {
                Some(rest.iter().fold(i64::from(*first as i8), |number, &byte| {
                    number << 8 | i64::from(byte)
                }))
            }
            _ => self.unsigned()?.try_into().ok(),
        }
    }

    /// Of a string, a symbol or a binary.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        (0xa0..COMPOUND).contains(&self.code).then_some(self.data)
    }

    /// Those of a list or an array, or a map's keys and values.
    pub fn elements(&self) -> Elements<'a> {
        let mut data = Cursor::new(if self.code >= COMPOUND {
            self.data
        } else {
            &[]
        });
        let left = quantity(self.code, &mut data).unwrap_or(0);
        match (self.code >= ARRAY)
            .then(|| Constructor::read(&mut data, 0))
            .transpose()
        {
            Ok(shared) => Elements { data, left, shared },
            Err(_) => Elements {
                data,
                left: 0,
                shared: None,
            },
        }
    }

    /// The same, each with its encoding.
    pub fn encoded_elements(&self) -> impl Iterator<Item = (Item<'a>, &'a [u8])> + use<'a> {
        let mut elements = self.elements();
        std::iter::from_fn(move || {
            let start = elements.data.position();
            Some((elements.next()?, elements.data.since(start)))
        })
    }

    /// The first fields of a composite. Those left out at its end are null.
    pub fn fields<const N: usize>(&self) -> [Item<'a>; N] {
        let (mut fields, mut elements) = ([Item::default(); N], self.elements());
        for field in &mut fields {
            let Some(item) = elements.next() else { break };
            *field = item;
        }
        fields
    }

    /// A map's values under these keys, or null.
    pub fn lookup<const N: usize>(&self, keys: [&str; N]) -> [Item<'a>; N] {
        let (mut values, mut elements) = ([Item::default(); N], self.elements());
        while let (Some(key), Some(value)) = (elements.next(), elements.next()) {
            if let Some(index) = keys
                .iter()
                .position(|it| key.bytes() == Some(it.as_bytes()))
            {
                values[index] = value;
            }
        }
        values
    }
}

pub struct Elements<'a> {
    data: Cursor<'a>,
    left: usize,
    shared: Option<Constructor<'a>>,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        self.left = self.left.checked_sub(1)?;
        let element = Constructor::of_element(self.shared, &mut self.data, 0).ok()?;
        Some(Item {
            data: element.data(&mut self.data).ok()?.rest(),
            ..element.outline()
        })
    }
}
