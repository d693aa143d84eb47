//! Maps and lists of tagged values: options, properties, and the bodies of map and stream messages.

use crate::content::java;
use crate::model::{Field, Fields, Masks, Sensitive, Value, Visitor, WireType, names_credential};
use crate::util::cursor::{Cursor, Flaw, Read};

const BOOLEAN: u8 = 1;
const STRING: u8 = 9;
const BYTES: u8 = 10;
const MAP: u8 = 11;
const LIST: u8 = 12;
const LONG_STRING: u8 = 13;

#[derive(Clone, Copy)]
pub struct Primitives<'a> {
    cursor: Cursor<'a>,
    shape: Shape,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Map,
    List,
    /// Values with no count, up to the end.
    Stream,
}

pub struct Entry<'a> {
    pub name: &'a [u8],
    tag: u8,
    data: &'a [u8],
    wire: &'a [u8],
}

impl<'a> Primitives<'a> {
    pub fn map(bytes: &'a [u8]) -> Self {
        Primitives {
            cursor: Cursor::new(bytes),
            shape: Shape::Map,
            depth: 0,
        }
    }

    pub fn stream(bytes: &'a [u8]) -> Self {
        Primitives {
            shape: Shape::Stream,
            ..Self::map(bytes)
        }
    }

    /// Checks every level, and shows `notice` the entries of this one up to the first flaw.
    pub fn check(mut self, mut notice: impl FnMut(Entry<'a>)) -> Read<Cursor<'a>> {
        let counted = self.shape != Shape::Stream && !(self.depth == 0 && self.cursor.is_empty());
        let mut left = if counted { self.cursor.i32()? } else { 0 };
        while if counted {
            left > 0
        } else {
            !self.cursor.is_empty()
        } {
            left = left.saturating_sub(1);
            notice(self.entry()?);
        }
        Ok(self.cursor)
    }

    /// Masks the values whose names mean a credential, and whatever follows a flaw or the last entry.
    pub fn hide_credentials(self, masks: &mut Masks<'_>) {
        self.hide(masks, |entry| names_credential(entry.name));
    }

    fn hide(self, masks: &mut Masks<'_>, is_credential: fn(&Entry<'_>) -> bool) {
        let mut readable = self.cursor.rest().len().min(size_of::<i32>());
        let checked = self.check(|entry| {
            readable += entry.wire.len();
            let nested = Primitives::nested(Cursor::new(entry.data), entry.tag, 1);
            match entry.tag {
                MAP | LIST if is_credential(&entry) => nested.hide(masks, |_| true),
                MAP | LIST => nested.hide_credentials(masks),
                tag if tag != BOOLEAN && is_credential(&entry) => {
                    masks.hide(Sensitive::Credential, entry.data)
                }
                _ => {}
            }
        });
        masks.hide(
            Sensitive::Undecoded,
            checked.map_or(&self.cursor.rest()[readable..], |end| end.rest()),
        );
    }

    fn entry(&mut self) -> Read<Entry<'a>> {
        let (start, cursor) = (self.cursor.position(), &mut self.cursor);
        let name_size = if self.shape == Shape::Map {
            cursor.u16()?
        } else {
            0
        };
        let (name, tag) = (cursor.take(name_size.into())?, cursor.u8()?);
        let size = match tag {
            0 => 0,
            1 | 2 => 1,
            3 | 4 => 2,
            5 | 8 => 4,
            6 | 7 => 8,
            STRING => cursor.u16()?.into(),
            BYTES | LONG_STRING => cursor.u32()? as usize,
            MAP | LIST => {
                Self::nested(*cursor, tag, cursor.deeper(self.depth)?).end()? - cursor.position()
            }
            _ => {
                return Err(Flaw::expected(
                    "a known type of value",
                    cursor.position() - 1,
                ));
            }
        };
        Ok(Entry {
            name,
            tag,
            data: cursor.take(size)?,
            wire: cursor.since(start),
        })
    }

    fn nested(cursor: Cursor<'a>, tag: u8, depth: usize) -> Self {
        Primitives {
            cursor,
            shape: if tag == MAP { Shape::Map } else { Shape::List },
            depth,
        }
    }

    fn end(self) -> Read<usize> {
        self.check(drop).map(|cursor| cursor.position())
    }
}

impl<'a> Entry<'a> {
    pub fn text(&self) -> Option<&'a [u8]> {
        matches!(self.tag, STRING | LONG_STRING).then_some(self.data)
    }

    fn show(&self, visitor: &mut dyn Visitor) -> Read<()> {
        let (text, character);
        let data = &mut Cursor::new(self.data);
        let nested = Primitives::nested(*data, self.tag, 1);
        let (value, wire_type) = match self.tag {
            1 => ((data.u8()? != 0).into(), WireType::Boolean),
            2 => (data.i8()?.into(), WireType::Byte),
            3 => {
                character = java::character(data.u16()?);
                (character.value(), WireType::Char)
            }
            4 => (data.i16()?.into(), WireType::Short),
            5 => (data.i32()?.into(), WireType::Int),
            6 => (data.i64()?.into(), WireType::Long),
            7 => (data.f64()?.into(), WireType::Double),
            8 => (data.f32()?.into(), WireType::Float),
            STRING | LONG_STRING => {
                text = java::utf8(self.data);
                (Value::Text(&text), WireType::String)
            }
            BYTES => (Value::Bytes(self.data), WireType::Binary),
            MAP => (Value::Map(&nested), WireType::Map),
            LIST => (Value::List(&nested), WireType::List),
            _ => (Value::Null, WireType::Null),
        };
        visitor.field(
            Field::new(&java::utf8(self.name), value)
                .typed(wire_type)
                .at(self.wire),
        );
        Ok(())
    }
}

impl Fields for Primitives<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.check(|entry| entry.show(visitor).unwrap_or(())).ok();
    }
}
