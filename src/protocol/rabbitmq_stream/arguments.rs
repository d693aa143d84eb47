//! Reads a command's arguments by its layout, and shows them to a visitor.

use super::chunk::{self, Chunk};
use super::frame::HEAD_SIZE;
use super::methods::{Arg, Layout, MOST_ARGUMENTS, Method, Type};
use super::response_code::ResponseCode;
use crate::model::{Field, FieldDefinition, Fields, Holds, Put, Value, Visitor};
use crate::util::cursor::{Cursor, Flaw, Read};

/// The name under which a response code is shown in words.
const STATUS: &str = "status";
/// The name of the time in an offset specification.
const TIMESTAMP: &str = "timestamp";

/// The types of offset specification, in the order of their numbers.
const OFFSET_TYPES: [&str; 6] = ["none", "first", "last", "next", "offset", "timestamp"];
// The two types that are followed by a value.
const BY_OFFSET: u16 = 4;
const BY_TIMESTAMP: u16 = 5;

/// A command whose arguments are known to be well formed.
pub struct Arguments<'a> {
    pub method: Method,
    /// The encoding of each argument in the method's layout. It is empty if the frame lacks it.
    encodings: [&'a [u8]; MOST_ARGUMENTS],
    /// The header of the chunk, if the command is a `deliver`.
    pub chunk: Option<Chunk>,
    /// Where in the frame the arguments end.
    pub end: usize,
}

impl<'a> Arguments<'a> {
    /// Reads the arguments from the start of a frame, which has this `length` in all.
    pub fn read(method: Method, start: &'a [u8], length: usize) -> Read<Self> {
        let mut cursor = Cursor::new(start);
        cursor.take(HEAD_SIZE)?;
        let mut encodings = [&[][..]; MOST_ARGUMENTS];
        let mut chunk = None;
        let mut follows_code = false;
        for (encoding, &(_, value_type)) in encodings.iter_mut().zip(method.layout) {
            // A response may stop behind its code, and an empty map may be left out.
            let is_optional = follows_code || matches!(value_type, Type::Map(_));
            let position = cursor.position();
            if is_optional && position == length {
                break;
            }
            if value_type == Type::ChunkHeader {
                let header = chunk.insert(Chunk::read(&mut cursor)?);
                if header.data.end > length {
                    return Err(Flaw::expected("a chunk that fits in its frame", position));
                }
            } else {
                skip(value_type, &mut cursor)?;
            }
            *encoding = cursor.since(position);
            follows_code = value_type == Type::ResponseCode;
        }
        Ok(Arguments {
            method,
            encodings,
            chunk,
            end: cursor.position(),
        })
    }

    /// Returns the arguments that the frame has, in order.
    pub fn all(&self) -> impl Iterator<Item = (Arg, Argument<'a>)> {
        let layout = self.method.layout.iter().zip(self.encodings);
        let present = layout.filter(|(_, encoding)| !encoding.is_empty());
        present.map(|(&(name, value_type), encoding)| {
            (
                name,
                Argument {
                    value_type,
                    encoding,
                },
            )
        })
    }

    pub fn get(&self, name: Arg) -> Option<Argument<'a>> {
        let (_, argument) = self.all().find(|(own, _)| *own == name)?;
        Some(argument)
    }

    pub fn number(&self, name: Arg) -> Option<u64> {
        self.get(name).map(Argument::number)
    }

    pub fn text(&self, name: Arg) -> Option<&'a [u8]> {
        self.get(name)?.content()
    }

    /// Returns the name of the type of its offset specification.
    pub fn offset_type(&self) -> Option<&'static str> {
        let number = Cursor::new(self.get(Arg::OffsetType)?.encoding)
            .u16()
            .ok()?;
        OFFSET_TYPES.get(usize::from(number)).copied()
    }

    /// Returns the items of a list.
    pub fn items(&self, name: Arg) -> impl Iterator<Item = Argument<'a>> + use<'a> {
        self.get(name)
            .into_iter()
            .flat_map(Argument::elements)
            .map(|(_, item)| item)
    }

    /// Returns the text under this key in the command's properties.
    pub fn property(&self, key: &str) -> Option<&'a [u8]> {
        self.get(Arg::Properties)?.lookup(key)?.content()
    }

    pub fn code(&self) -> Option<ResponseCode> {
        self.get(Arg::ResponseCode).map(Argument::code)
    }

    /// Returns the id of the publisher or the subscription that the command is about.
    pub fn endpoint_id(&self) -> Option<u8> {
        let id = self
            .get(Arg::PublisherId)
            .or_else(|| self.get(Arg::SubscriptionId))?;
        Some(id.number() as u8)
    }

    /// Returns the stream or the super stream that the command is about.
    pub fn stream(&self) -> Option<&'a [u8]> {
        self.text(Arg::Stream)
            .or_else(|| self.text(Arg::SuperStream))
    }
}

impl Fields for Arguments<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        for (name, argument) in self.all() {
            argument.show(name.name().as_bytes(), visitor);
        }
    }
}

/// A well-formed argument, or a part of one.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub value_type: Type,
    encoding: &'a [u8],
}

impl<'a> Argument<'a> {
    /// Returns the value of an unsigned number.
    pub fn number(self) -> u64 {
        let bytes = self.encoding.iter();
        bytes.fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn code(self) -> ResponseCode {
        ResponseCode(self.number() as u16)
    }

    /// Returns a string or bytes without their length, or `None` for a null or any other type.
    pub fn content(self) -> Option<&'a [u8]> {
        let mut cursor = Cursor::new(self.encoding);
        match self.value_type {
            Type::Text => read_text(&mut cursor).ok()?,
            Type::Bytes => read_bytes(&mut cursor).ok()?,
            Type::Rest => Some(self.encoding),
            _ => None,
        }
    }

    /// Returns the parts of a list, a map or a record, with their names. In a list the names are
    /// empty.
    pub fn elements(self) -> impl Iterator<Item = (&'a [u8], Argument<'a>)> {
        let mut cursor = Cursor::new(self.encoding);
        let mut record: Layout = &[];
        match self.value_type {
            Type::Record(layout) => record = layout,
            // The encoding ends with the last element, so the count is not needed.
            _ => drop(cursor.u32()),
        }
        std::iter::from_fn(move || {
            let (name, value_type) = match self.value_type {
                Type::List(item) => (&[][..], *item),
                Type::Map(value) => (read_text(&mut cursor).ok()?.unwrap_or_default(), *value),
                _ => {
                    let &(name, value_type) = record.split_off_first()?;
                    (name.name().as_bytes(), value_type)
                }
            };
            let start = cursor.position();
            skip(value_type, &mut cursor).ok()?;
            let encoding = cursor.since(start);
            Some((
                name,
                Argument {
                    value_type,
                    encoding,
                },
            ))
        })
    }

    /// Returns the part of a map or a record that has this name.
    pub fn lookup(self, name: &str) -> Option<Argument<'a>> {
        let (_, value) = self.elements().find(|(own, _)| *own == name.as_bytes())?;
        Some(value)
    }

    fn show(self, name: &[u8], visitor: &mut dyn Visitor) {
        let mut put = |value: Value<'_>| visitor.field(Field::new(name, value).at(self.encoding));
        match self.value_type {
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => put(self.number().into()),
            Type::I64 => put(Value::Int(self.number() as i64)),
            Type::Flag => put(Value::Bool(self.number() != 0)),
            Type::Text => put(self.content().map_or(Value::Null, Value::Text)),
            Type::Bytes | Type::Rest => put(self.content().map_or(Value::Null, Value::Bytes)),
            Type::List(_) => put(Value::List(&self)),
            Type::Map(_) | Type::Record(_) => put(Value::Map(&self)),
            Type::ResponseCode => {
                put(self.number().into());
                visitor.put_some(STATUS, self.code().name());
            }
            Type::OffsetSpec => {
                let mut cursor = Cursor::new(self.encoding);
                let offset_type = cursor.u16().unwrap_or_default();
                put(OFFSET_TYPES[usize::from(offset_type)].into());
                match offset_type {
                    BY_OFFSET => visitor.put_some(Arg::Offset.name(), cursor.u64().ok()),
                    _ => visitor.put_some(TIMESTAMP, cursor.i64().ok()),
                }
            }
            Type::ChunkHeader => {
                if let Ok(chunk) = Chunk::read(&mut Cursor::new(self.encoding)) {
                    chunk.show(visitor);
                }
            }
        }
    }
}

impl Fields for Argument<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        for (name, element) in self.elements() {
            element.show(name, visitor);
        }
    }
}

/// Lists the fields under which the arguments of a layout are shown.
pub fn definitions(layout: Layout) -> Vec<FieldDefinition> {
    let mut definitions = Vec::new();
    for &(argument, value_type) in layout {
        let name = argument.name();
        let mut add = |name, holds| definitions.push(FieldDefinition { name, holds });
        match value_type {
            Type::U8 | Type::U16 | Type::U32 | Type::U64 | Type::I64 => add(name, Holds::Number),
            Type::List(Type::U16 | Type::U64) => add(name, Holds::Number),
            Type::Flag => add(name, Holds::Flag),
            Type::Text | Type::Bytes | Type::Rest | Type::List(Type::Text) => {
                add(name, Holds::Text)
            }
            Type::List(_) | Type::Map(_) | Type::Record(_) => add(name, Holds::Table),
            Type::ResponseCode => {
                add(name, Holds::Number);
                add(STATUS, Holds::Text);
            }
            Type::OffsetSpec => {
                add(name, Holds::Text);
                add(Arg::Offset.name(), Holds::Number);
                add(TIMESTAMP, Holds::Number);
            }
            Type::ChunkHeader => definitions.extend(chunk::FIELDS),
        }
    }
    definitions
}

/// Reads a string. A negative length means null.
pub fn read_text<'a>(cursor: &mut Cursor<'a>) -> Read<Option<&'a [u8]>> {
    let length = usize::try_from(cursor.i16()?).ok();
    length.map(|length| cursor.take(length)).transpose()
}

fn read_bytes<'a>(cursor: &mut Cursor<'a>) -> Read<Option<&'a [u8]>> {
    let length = usize::try_from(cursor.i32()?).ok();
    length.map(|length| cursor.take(length)).transpose()
}

/// Moves past one value, and checks it.
fn skip(value_type: Type, cursor: &mut Cursor<'_>) -> Read<()> {
    let size = match value_type {
        Type::U8 | Type::Flag => 1,
        Type::U16 | Type::ResponseCode => 2,
        Type::U32 => 4,
        Type::U64 | Type::I64 => 8,
        Type::ChunkHeader => chunk::HEADER_SIZE,
        Type::Rest => cursor.rest().len(),
        Type::Text => return read_text(cursor).map(drop),
        Type::Bytes => return read_bytes(cursor).map(drop),
        Type::OffsetSpec => match cursor.u16()? {
            BY_OFFSET | BY_TIMESTAMP => 8,
            ..BY_OFFSET => 0,
            _ => return Err(Flaw::expected("an offset type", cursor.position() - 2)),
        },
        // Each element takes some bytes, so a false count soon runs into the end of the frame.
        Type::List(item) => return (0..cursor.u32()?).try_for_each(|_| skip(*item, cursor)),
        Type::Map(value) => {
            return (0..cursor.u32()?).try_for_each(|_| {
                read_text(cursor)?;
                skip(*value, cursor)
            });
        }
        Type::Record(layout) => return layout.iter().try_for_each(|&(_, part)| skip(part, cursor)),
    };
    cursor.take(size).map(drop)
}
