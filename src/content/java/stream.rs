//! The grammar of a serialization stream, read into a graph of objects.

use super::MAGIC;
use crate::limits::VALUES;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

const NULL: u8 = 0x70;
const REFERENCE: u8 = 0x71;
const CLASS_DESCRIPTOR: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const ARRAY: u8 = 0x75;
const CLASS: u8 = 0x76;
const BLOCK: u8 = 0x77;
const END: u8 = 0x78;
const RESET: u8 = 0x79;
const LONG_BLOCK: u8 = 0x7a;
const ABORTED: u8 = 0x7b;
const LONG_STRING: u8 = 0x7c;
const PROXY_DESCRIPTOR: u8 = 0x7d;
const ENUM: u8 = 0x7e;

const FIRST_HANDLE: u32 = 0x7e_0000;

const CUSTOM_WRITER: u8 = 1;
const SERIALIZABLE: u8 = 2;
const EXTERNALIZABLE: u8 = 4;
const IN_BLOCKS: u8 = 8;

/// A place in [`Stream::objects`].
pub type Id = usize;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Null,
    Boolean(bool),
    Byte(i8),
    Char(u16),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    /// What a custom writer wrote besides objects.
    Block(&'a [u8]),
    Object(Id),
}

pub enum Object<'a> {
    /// Its contents are still being read, and may refer to it.
    Unfinished,
    /// A string, or the name of an enum constant or a class.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(&'a [u8], Vec<Item<'a>>),
    Descriptor(Descriptor<'a>),
    /// With the topmost superclass first.
    Instance(Vec<Part<'a>>),
}

pub struct Descriptor<'a> {
    pub name: &'a [u8],
    flags: u8,
    /// Type codes and names.
    fields: Vec<(u8, &'a [u8])>,
    parent: Option<Id>,
    ancestors: usize,
}

/// What one class in an object's hierarchy wrote.
pub struct Part<'a> {
    pub class: &'a [u8],
    pub fields: Vec<(&'a [u8], Item<'a>)>,
    pub annotation: Vec<Item<'a>>,
}

pub struct Stream<'a> {
    pub cursor: Cursor<'a>,
    pub objects: Vec<Object<'a>>,
    /// The object that the first handle has meant since the last reset.
    base: Id,
    values: usize,
}

impl<'a> Stream<'a> {
    pub fn open(bytes: &'a [u8]) -> Read<Self> {
        let mut cursor = Cursor::new(bytes);
        if cursor.take(MAGIC.len()) != Ok(MAGIC) {
            return Err(Flaw::expected("the header AC ED 00 05", 0));
        }
        Ok(Stream {
            cursor,
            objects: Vec::new(),
            base: 0,
            values: 0,
        })
    }

    /// Passes the resets that may come between top-level items.
    pub fn has_more(&mut self) -> bool {
        while self.skip(RESET) {
            self.base = self.objects.len();
        }
        !self.cursor.is_empty()
    }

    pub fn item(&mut self, depth: usize) -> Read<Item<'a>> {
        let depth = self.cursor.deeper(depth)?;
        self.count()?;
        let at = self.cursor.position();
        let id = match self.cursor.u8()? {
            NULL => return Ok(Item::Null),
            BLOCK => {
                return self
                    .cursor
                    .u8()
                    .and_then(|size| self.cursor.take(size.into()))
                    .map(Item::Block);
            }
            LONG_BLOCK => {
                return self
                    .cursor
                    .u32()
                    .and_then(|size| self.cursor.take(size as usize))
                    .map(Item::Block);
            }
            REFERENCE => {
                let id = self
                    .base
                    .saturating_add(self.cursor.u32()?.wrapping_sub(FIRST_HANDLE) as usize);
                self.objects
                    .get(id)
                    .ok_or(Flaw::expected("a reference to an earlier object", at))?;
                id
            }
            STRING => {
                let text = self.utf()?;
                self.add(Object::Text(text))
            }
            LONG_STRING => {
                let size = self.cursor.u64()?.try_into().unwrap_or(usize::MAX);
                let text = self.cursor.take(size)?;
                self.add(Object::Text(text))
            }
            marker @ (CLASS_DESCRIPTOR | PROXY_DESCRIPTOR) => self.descriptor(marker, depth)?,
            marker @ (OBJECT | ARRAY | ENUM | CLASS) => {
                let class = self
                    .class(depth)?
                    .ok_or(Flaw::expected("a class", at + 1))?;
                let id = self.add(Object::Unfinished);
                self.objects[id] = match marker {
                    OBJECT => self.instance(class, depth)?,
                    ARRAY => self.array(class, depth)?,
                    ENUM => Object::Text(self.string(depth)?),
                    _ => Object::Text(self.described(class)?.name),
                };
                id
            }
            ABORTED => {
                return Err(Flaw::expected(
                    "an object, but its writer gave up with an exception",
                    at,
                ));
            }
            _ => return Err(Flaw::expected("the marker of an object", at)),
        };
        Ok(Item::Object(id))
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.cursor.rest().starts_with(&[marker]) && self.cursor.u8().is_ok()
    }

    fn count(&mut self) -> Read<()> {
        self.values += 1;
        if self.values > VALUES.max {
            Err(self.cursor.flaw(Problem::Beyond(&VALUES)))
        } else {
            Ok(())
        }
    }

    fn add(&mut self, object: Object<'a>) -> Id {
        self.objects.push(object);
        self.objects.len() - 1
    }

    fn utf(&mut self) -> Read<&'a [u8]> {
        let size = self.cursor.u16()?;
        self.cursor.take(size.into())
    }

    fn string(&mut self, depth: usize) -> Read<&'a [u8]> {
        let at = self.cursor.position();
        match self.item(depth)? {
            Item::Object(id) if let Object::Text(text) = self.objects[id] => Ok(text),
            _ => Err(Flaw::expected("a string", at)),
        }
    }

    /// An unfinished descriptor is refused, so no class is its own ancestor.
    fn described(&self, class: Id) -> Read<&Descriptor<'a>> {
        match &self.objects[class] {
            Object::Descriptor(descriptor) => Ok(descriptor),
            _ => Err(self.cursor.flaw(Problem::Expected("a class"))),
        }
    }

    fn class(&mut self, depth: usize) -> Read<Option<Id>> {
        match self.item(depth)? {
            Item::Null => Ok(None),
            Item::Object(id) => self.described(id).map(|_| Some(id)),
            _ => Err(self.cursor.flaw(Problem::Expected("a class"))),
        }
    }

    fn descriptor(&mut self, marker: u8, depth: usize) -> Read<Id> {
        let id = self.add(Object::Unfinished);
        let (mut name, mut flags, mut fields) = (&b"proxy"[..], SERIALIZABLE, Vec::new());
        if marker == PROXY_DESCRIPTOR {
            // A proxy goes by the name of its first interface.
            for index in 0..self.cursor.u32()? {
                let interface = self.utf()?;
                name = if index == 0 { interface } else { name };
            }
        } else {
            (name, _, flags) = (self.utf()?, self.cursor.u64()?, self.cursor.u8()?);
            for _ in 0..self.cursor.u16()? {
                self.count()?;
                let field = (self.cursor.u8()?, self.utf()?);
                if matches!(field.0, b'L' | b'[') {
                    self.string(depth)?;
                }
                fields.push(field);
            }
        }
        self.annotation(depth)?;
        let parent = self.class(depth)?;
        let ancestors = parent.map_or(Ok(0), |parent| {
            self.cursor.deeper(self.described(parent)?.ancestors)
        })?;
        self.objects[id] = Object::Descriptor(Descriptor {
            name,
            flags,
            fields,
            parent,
            ancestors,
        });
        Ok(id)
    }

    fn annotation(&mut self, depth: usize) -> Read<Vec<Item<'a>>> {
        let mut items = Vec::new();
        while !self.skip(END) {
            items.push(self.item(depth)?);
        }
        Ok(items)
    }

    fn instance(&mut self, class: Id, depth: usize) -> Read<Object<'a>> {
        let Descriptor { name, flags, .. } = *self.described(class)?;
        if flags & EXTERNALIZABLE != 0 {
            if flags & IN_BLOCKS == 0 {
                return Err(self
                    .cursor
                    .flaw(Problem::Expected("external data in blocks")));
            }
            let annotation = self.annotation(depth)?;
            return Ok(Object::Instance(vec![Part {
                class: name,
                fields: Vec::new(),
                annotation,
            }]));
        }
        let lineage: Vec<Id> =
            std::iter::successors(Some(class), |&class| self.described(class).ok()?.parent)
                .collect();
        let parts = lineage
            .into_iter()
            .rev()
            .map(|class| self.part(class, depth));
        parts.collect::<Read<_>>().map(Object::Instance)
    }

    fn part(&mut self, class: Id, depth: usize) -> Read<Part<'a>> {
        self.count()?;
        let Descriptor {
            name,
            flags,
            ref fields,
            ..
        } = *self.described(class)?;
        let custom = flags & CUSTOM_WRITER != 0;
        // A custom writer may leave out its fields. That shows only where the first would be an object.
        let omitted = custom
            && matches!(fields.first(), Some((b'L' | b'[', _)))
            && matches!(self.cursor.rest(), [BLOCK | LONG_BLOCK | END, ..]);
        let mut part = Part {
            class: name,
            fields: Vec::new(),
            annotation: Vec::new(),
        };
        for index in 0..if omitted { 0 } else { fields.len() } {
            let (code, name) = self.described(class)?.fields[index];
            part.fields.push((name, self.value(code, depth)?));
        }
        if custom {
            part.annotation = self.annotation(depth)?;
        }
        Ok(part)
    }

    fn array(&mut self, class: Id, depth: usize) -> Read<Object<'a>> {
        let name = self.described(class)?.name;
        match (name, self.cursor.u32()?) {
            (b"[B", length) => self.cursor.take(length as usize).map(Object::Bytes),
            (&[b'[', code, ..], length) => Ok(Object::Array(
                name,
                (0..length)
                    .map(|_| self.value(code, depth))
                    .collect::<Read<_>>()?,
            )),
            _ => Err(self.cursor.flaw(Problem::Expected("the class of an array"))),
        }
    }

    fn value(&mut self, code: u8, depth: usize) -> Read<Item<'a>> {
        let cursor = &mut self.cursor;
        let primitive = match code {
            b'L' | b'[' => return self.item(depth),
            b'Z' => Item::Boolean(cursor.u8()? != 0),
            b'B' => Item::Byte(cursor.i8()?),
            b'C' => Item::Char(cursor.u16()?),
            b'S' => Item::Short(cursor.i16()?),
            b'I' => Item::Int(cursor.i32()?),
            b'J' => Item::Long(cursor.i64()?),
            b'F' => Item::Float(cursor.f32()?),
            b'D' => Item::Double(cursor.f64()?),
            _ => return Err(cursor.flaw(Problem::Expected("a field of a known type"))),
        };
        self.count().map(|()| primitive)
    }
}
