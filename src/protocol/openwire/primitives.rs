//! Reads ActiveMQ's maps and lists of "primitives", which are values with a tag for their type. The
//! options of a greeting, the properties of a message, and the bodies of map and stream messages
//! are encoded in this way.

use crate::content::java;
use crate::model::pseudonym::Scalar;
use crate::model::{
    Field, Fields, Masks, Sensitive, Value, Visitor, WireType, is_structural_header,
    names_credential,
};
use crate::util::cursor::{Cursor, Flaw, Read};

// The tags.
const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const BYTE: u8 = 2;
const CHAR: u8 = 3;
const SHORT: u8 = 4;
const INT: u8 = 5;
const LONG: u8 = 6;
const DOUBLE: u8 = 7;
const FLOAT: u8 = 8;
const STRING: u8 = 9;
const BYTES: u8 = 10;
const MAP: u8 = 11;
const LIST: u8 = 12;
const LONG_STRING: u8 = 13;

/// A map or a list that is still encoded. It is decoded each time that it is walked.
#[derive(Clone, Copy)]
pub struct Primitives<'a> {
    cursor: Cursor<'a>,
    shape: Shape,
    /// The number of maps and lists around this one.
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// A count, and then a name and a value for each entry.
    Map,
    /// A count, and then the values.
    List,
    /// Values with no count in front, up to the end of the bytes.
    Stream,
}

/// One entry of a map, or one element of a list.
pub struct Entry<'a> {
    /// The name in modified UTF-8. It is empty in a list.
    pub name: &'a [u8],
    tag: u8,
    /// The bytes of the value, without its tag or its size.
    data: &'a [u8],
    /// All the bytes of the entry.
    wire: &'a [u8],
}

impl<'a> Primitives<'a> {
    /// Takes `bytes` as a map. No bytes at all are an empty map.
    pub fn map(bytes: &'a [u8]) -> Self {
        Primitives {
            cursor: Cursor::new(bytes),
            shape: Shape::Map,
            depth: 0,
        }
    }

    /// Takes `bytes` as the body of a stream message.
    pub fn stream(bytes: &'a [u8]) -> Self {
        Primitives {
            shape: Shape::Stream,
            ..Self::map(bytes)
        }
    }

    /// Takes the bytes at `cursor` as the value of an entry whose tag is `MAP` or `LIST`.
    fn nested(cursor: Cursor<'a>, tag: u8, depth: usize) -> Self {
        let shape = if tag == MAP { Shape::Map } else { Shape::List };
        Primitives {
            cursor,
            shape,
            depth,
        }
    }

    /// Calls `on_entry` for each entry up to the first flaw, and returns a cursor behind the last.
    /// Nested maps and lists are checked in full, but their entries are not passed on.
    pub fn for_each(mut self, mut on_entry: impl FnMut(Entry<'a>)) -> Read<Cursor<'a>> {
        if self.shape == Shape::Stream {
            while !self.cursor.is_empty() {
                on_entry(self.entry()?);
            }
        } else if self.depth > 0 || !self.cursor.is_empty() {
            // The count is signed, and -1 stands for null.
            for _ in 0..self.cursor.i32()? {
                on_entry(self.entry()?);
            }
        }
        Ok(self.cursor)
    }

    /// Checks all the entries, and returns the position behind the last.
    pub fn check(self) -> Read<usize> {
        Ok(self.for_each(|_| {})?.position())
    }

    /// Masks the values whose names mean a credential. It also masks whatever follows a flaw or the
    /// last entry, since that could be anything.
    pub fn hide_credentials(self, masks: &mut Masks<'_>) {
        self.hide_where(masks, |entry| names_credential(entry.name));
    }

    /// Replaces the values of a message's properties by their pseudonyms, up to the first flaw.
    pub fn redact(self, masks: &mut Masks<'_>) {
        let _flaw = self.for_each(|entry| {
            if !is_structural_header(entry.name) {
                entry.hide_values(masks);
            }
        });
    }

    /// Masks the values of the entries that `is_credential` accepts, and any unreadable bytes.
    fn hide_where(self, masks: &mut Masks<'_>, is_credential: fn(&Entry<'_>) -> bool) {
        let bytes = self.cursor.rest();
        // The count comes first.
        let mut decoded = bytes.len().min(size_of::<i32>());
        let result = self.for_each(|entry| {
            decoded += entry.wire.len();
            match entry.tag {
                // The structure stays, so that the masked bytes can still be decoded.
                MAP | LIST if is_credential(&entry) => entry.nested().hide_where(masks, |_| true),
                MAP | LIST => entry.nested().hide_credentials(masks),
                // A boolean is no credential, whatever its name.
                BOOLEAN => {}
                _ if is_credential(&entry) => masks.hide(Sensitive::Credential, entry.data),
                _ => {}
            }
        });
        let undecoded = match result {
            Ok(end) => end.rest(),
            Err(_) => &bytes[decoded..],
        };
        masks.hide(Sensitive::Undecoded, undecoded);
    }

    /// Reads the next entry.
    fn entry(&mut self) -> Read<Entry<'a>> {
        let cursor = &mut self.cursor;
        let start = cursor.position();
        let name_size = if self.shape == Shape::Map {
            cursor.u16()?
        } else {
            0
        };
        let name = cursor.take(name_size.into())?;
        let tag = cursor.u8()?;
        let size = match tag {
            NULL => 0,
            BOOLEAN | BYTE => 1,
            CHAR | SHORT => 2,
            INT | FLOAT => 4,
            LONG | DOUBLE => 8,
            STRING => cursor.u16()?.into(),
            BYTES | LONG_STRING => cursor.u32()? as usize,
            // These state no size, so only reading them shows where they end.
            MAP | LIST => {
                let nested = Self::nested(*cursor, tag, cursor.deeper(self.depth)?);
                nested.check()? - cursor.position()
            }
            _ => {
                return Err(Flaw::expected(
                    "a known type of value",
                    cursor.position() - 1,
                ));
            }
        };
        let data = cursor.take(size)?;
        Ok(Entry {
            name,
            tag,
            data,
            wire: cursor.since(start),
        })
    }
}

/// Shows the entries up to the first flaw. The decoder has reported that flaw already.
impl Fields for Primitives<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.for_each(|entry| {
            entry.show(visitor).ok();
        })
        .ok();
    }
}

impl<'a> Entry<'a> {
    /// Returns the value if it is a string, in modified UTF-8.
    pub fn text(&self) -> Option<&'a [u8]> {
        matches!(self.tag, STRING | LONG_STRING).then_some(self.data)
    }

    /// Returns the value of an entry whose tag is `MAP` or `LIST`. Its true depth was checked when
    /// the entry was read, so here it only has to count as nested.
    fn nested(&self) -> Primitives<'a> {
        Primitives::nested(Cursor::new(self.data), self.tag, 1)
    }

    /// Replaces the value with its pseudonym, or each of the values in a map or a list.
    fn hide_values(&self, masks: &mut Masks<'_>) {
        match self.tag {
            MAP | LIST => {
                let _checked = self.nested().for_each(|entry| entry.hide_values(masks));
            }
            BOOLEAN => masks.hide_value(Scalar::Boolean, self.data),
            BYTE | SHORT | INT | LONG => masks.hide_value(Scalar::Signed, self.data),
            CHAR => masks.hide_value(Scalar::Unsigned, self.data),
            FLOAT | DOUBLE => masks.hide_value(Scalar::Float, self.data),
            _ => masks.hide_value(Scalar::Text, self.data),
        }
    }

    fn show(&self, visitor: &mut dyn Visitor) -> Read<()> {
        let name = java::utf8(self.name);
        let mut show = |value: Value<'_>, wire_type| {
            visitor.field(Field::new(&name, value).typed(wire_type).at(self.wire));
        };
        let mut data = Cursor::new(self.data);
        match self.tag {
            BOOLEAN => show((data.u8()? != 0).into(), WireType::Boolean),
            BYTE => show(data.i8()?.into(), WireType::Byte),
            CHAR => show(java::character(data.u16()?).value(), WireType::Char),
            SHORT => show(data.i16()?.into(), WireType::Short),
            INT => show(data.i32()?.into(), WireType::Int),
            LONG => show(data.i64()?.into(), WireType::Long),
            DOUBLE => show(data.f64()?.into(), WireType::Double),
            FLOAT => show(data.f32()?.into(), WireType::Float),
            STRING | LONG_STRING => show(Value::Text(&java::utf8(self.data)), WireType::String),
            BYTES => show(Value::Bytes(self.data), WireType::Binary),
            MAP => show(Value::Map(&self.nested()), WireType::Map),
            LIST => show(Value::List(&self.nested()), WireType::List),
            _ => show(Value::Null, WireType::Null),
        }
        Ok(())
    }
}
