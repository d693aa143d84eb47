//! Reads a serialization stream into a graph of objects. The grammar and the names of the
//! constants are those of the Java Object Serialization Specification.

use super::MAGIC;
use crate::limits::VALUES;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

// The markers that start the items of a stream.
const TC_NULL: u8 = 0x70;
const TC_REFERENCE: u8 = 0x71;
const TC_CLASSDESC: u8 = 0x72;
const TC_OBJECT: u8 = 0x73;
const TC_STRING: u8 = 0x74;
const TC_ARRAY: u8 = 0x75;
const TC_CLASS: u8 = 0x76;
const TC_BLOCKDATA: u8 = 0x77;
const TC_ENDBLOCKDATA: u8 = 0x78;
const TC_RESET: u8 = 0x79;
const TC_BLOCKDATALONG: u8 = 0x7a;
const TC_EXCEPTION: u8 = 0x7b;
const TC_LONGSTRING: u8 = 0x7c;
const TC_PROXYCLASSDESC: u8 = 0x7d;
const TC_ENUM: u8 = 0x7e;

/// A reference names an earlier object by a handle. Handles count up from this number.
const BASE_WIRE_HANDLE: u32 = 0x7e_0000;

// The flags of a class descriptor.
/// The class has a `writeObject` method, which may write more data after the fields.
const SC_WRITE_METHOD: u8 = 1;
const SC_SERIALIZABLE: u8 = 2;
/// The class writes all of its data itself, and has no fields in the stream.
const SC_EXTERNALIZABLE: u8 = 4;
/// An externalizable class writes in blocks. Without them, only the class knows where it ends.
const SC_BLOCK_DATA: u8 = 8;

/// An index into [`Stream::objects`].
pub type ObjectId = usize;

/// The value of a field, an element of an array, or something that was written to the stream.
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
    /// Block data: the untyped bytes of calls such as `writeInt`, between the objects.
    Block(&'a [u8]),
    Object(ObjectId),
}

/// Anything that gets a handle, and so can be referred to again. Text is in modified UTF-8.
pub enum Object<'a> {
    /// An object whose contents are still being read. They may already refer to it.
    Unfinished,
    /// A string, or the name of an enum constant or of a class.
    Text(&'a [u8]),
    /// A `byte[]`.
    Bytes(&'a [u8]),
    /// Any other array, with the name of its class.
    Array(&'a [u8], Vec<Item<'a>>),
    Descriptor(ClassDescriptor<'a>),
    /// An ordinary object, with the data of its topmost superclass first.
    Instance(Vec<ClassData<'a>>),
}

pub struct ClassDescriptor<'a> {
    pub name: &'a [u8],
    flags: u8,
    fields: Vec<FieldDescriptor<'a>>,
    superclass: Option<ObjectId>,
    /// The number of its superclasses, which is limited as nesting is.
    ancestors: usize,
}

#[derive(Clone, Copy)]
struct FieldDescriptor<'a> {
    /// The JVM's letter for the field's type, such as `I` for an `int`.
    type_code: u8,
    name: &'a [u8],
}

/// What one class in an object's hierarchy wrote.
pub struct ClassData<'a> {
    /// The name of the class.
    pub class: &'a [u8],
    /// The names and values of its fields.
    pub fields: Vec<(&'a [u8], Item<'a>)>,
    /// What its `writeObject` or `writeExternal` wrote besides the fields.
    pub annotation: Vec<Item<'a>>,
}

/// A stream that is being read. The `depth` that its methods take is that of the nesting so far.
pub struct Stream<'a> {
    pub cursor: Cursor<'a>,
    /// All the objects so far, in the order in which they got their handles.
    pub objects: Vec<Object<'a>>,
    /// The object that the first handle has meant since the last reset.
    first_since_reset: ObjectId,
    /// The number of values so far, which [`VALUES`] limits.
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
            first_since_reset: 0,
            values: 0,
        })
    }

    /// Returns whether another top-level item follows, after reading any resets in front of it.
    pub fn has_more(&mut self) -> bool {
        while self.skip_if(TC_RESET) {
            self.first_since_reset = self.objects.len();
        }
        !self.cursor.is_empty()
    }

    /// Reads an item that starts with a marker: null, block data or an object.
    pub fn item(&mut self, depth: usize) -> Read<Item<'a>> {
        let depth = self.cursor.deeper(depth)?;
        self.count_value()?;
        let at = self.cursor.position();
        let id = match self.cursor.u8()? {
            TC_NULL => return Ok(Item::Null),
            TC_BLOCKDATA => {
                let size = self.cursor.u8()?;
                return self.cursor.take(size.into()).map(Item::Block);
            }
            TC_BLOCKDATALONG => {
                let size = self.cursor.u32()?;
                return self.cursor.take(size as usize).map(Item::Block);
            }
            TC_REFERENCE => {
                let index = self.cursor.u32()?.wrapping_sub(BASE_WIRE_HANDLE);
                let id = self.first_since_reset.saturating_add(index as usize);
                if id >= self.objects.len() {
                    return Err(Flaw::expected("a reference to an earlier object", at));
                }
                id
            }
            TC_STRING => {
                let text = self.utf()?;
                self.add(Object::Text(text))
            }
            TC_LONGSTRING => {
                let size = self.cursor.u64()?.try_into().unwrap_or(usize::MAX);
                let text = self.cursor.take(size)?;
                self.add(Object::Text(text))
            }
            TC_CLASSDESC => self.class_descriptor(depth)?,
            TC_PROXYCLASSDESC => self.proxy_descriptor(depth)?,
            marker @ (TC_OBJECT | TC_ARRAY | TC_ENUM | TC_CLASS) => {
                let class = self
                    .class(depth)?
                    .ok_or(Flaw::expected("a class", at + 1))?;
                // An object gets its handle after its class and before its contents.
                let id = self.add(Object::Unfinished);
                self.objects[id] = match marker {
                    TC_OBJECT => self.instance(class, depth)?,
                    TC_ARRAY => self.array(class, depth)?,
                    TC_ENUM => Object::Text(self.string(depth)?),
                    _ => Object::Text(self.descriptor_of(class)?.name),
                };
                id
            }
            TC_EXCEPTION => {
                return Err(Flaw::expected(
                    "an object, but its writer gave up with an exception",
                    at,
                ));
            }
            _ => return Err(Flaw::expected("the marker of an object", at)),
        };
        Ok(Item::Object(id))
    }

    /// Reads the next byte if it is this marker, and returns whether it was.
    fn skip_if(&mut self, marker: u8) -> bool {
        self.cursor.rest().starts_with(&[marker]) && self.cursor.u8().is_ok()
    }

    fn count_value(&mut self) -> Read<()> {
        self.values += 1;
        if self.values > VALUES.max {
            return Err(self.cursor.flaw(Problem::Beyond(&VALUES)));
        }
        Ok(())
    }

    /// Gives an object the next handle.
    fn add(&mut self, object: Object<'a>) -> ObjectId {
        self.objects.push(object);
        self.objects.len() - 1
    }

    /// Reads what `writeUTF` writes: a size of two bytes, and then the text.
    fn utf(&mut self) -> Read<&'a [u8]> {
        let size = self.cursor.u16()?;
        self.cursor.take(size.into())
    }

    /// Reads an item that must be a string, or a reference to one.
    fn string(&mut self, depth: usize) -> Read<&'a [u8]> {
        let at = self.cursor.position();
        match self.item(depth)? {
            Item::Object(id) if let Object::Text(text) = self.objects[id] => Ok(text),
            _ => Err(Flaw::expected("a string", at)),
        }
    }

    /// Looks up a class. An unfinished descriptor is refused, so no class is its own ancestor.
    fn descriptor_of(&self, class: ObjectId) -> Read<&ClassDescriptor<'a>> {
        match &self.objects[class] {
            Object::Descriptor(descriptor) => Ok(descriptor),
            _ => Err(self.cursor.flaw(Problem::Expected("a class"))),
        }
    }

    /// Reads an item that must be a class descriptor, a reference to one, or null.
    fn class(&mut self, depth: usize) -> Read<Option<ObjectId>> {
        match self.item(depth)? {
            Item::Null => Ok(None),
            Item::Object(id) => self.descriptor_of(id).map(|_| Some(id)),
            _ => Err(self.cursor.flaw(Problem::Expected("a class"))),
        }
    }

    fn class_descriptor(&mut self, depth: usize) -> Read<ObjectId> {
        let id = self.add(Object::Unfinished);
        let name = self.utf()?;
        let _serial_version_uid = self.cursor.u64()?;
        let flags = self.cursor.u8()?;

        let mut fields = Vec::new();
        for _ in 0..self.cursor.u16()? {
            self.count_value()?;
            let type_code = self.cursor.u8()?;
            let name = self.utf()?;
            if is_object_type(type_code) {
                let _class_name = self.string(depth)?;
            }
            fields.push(FieldDescriptor { type_code, name });
        }
        self.objects[id] = self.finish_descriptor(name, flags, fields, depth)?;
        Ok(id)
    }

    /// Reads the descriptor of a dynamic proxy. It has no name, so we use its first interface's.
    fn proxy_descriptor(&mut self, depth: usize) -> Read<ObjectId> {
        let id = self.add(Object::Unfinished);
        let mut name: &[u8] = b"proxy";
        for index in 0..self.cursor.u32()? {
            let interface = self.utf()?;
            if index == 0 {
                name = interface;
            }
        }
        self.objects[id] = self.finish_descriptor(name, SC_SERIALIZABLE, Vec::new(), depth)?;
        Ok(id)
    }

    /// Reads what both kinds of descriptor end with: an annotation, which we do not show, and the
    /// superclass.
    fn finish_descriptor(
        &mut self,
        name: &'a [u8],
        flags: u8,
        fields: Vec<FieldDescriptor<'a>>,
        depth: usize,
    ) -> Read<Object<'a>> {
        self.annotation(depth)?;
        let superclass = self.class(depth)?;
        let ancestors = match superclass {
            Some(id) => self.cursor.deeper(self.descriptor_of(id)?.ancestors)?,
            None => 0,
        };
        Ok(Object::Descriptor(ClassDescriptor {
            name,
            flags,
            fields,
            superclass,
            ancestors,
        }))
    }

    /// Reads items up to the marker that ends them.
    fn annotation(&mut self, depth: usize) -> Read<Vec<Item<'a>>> {
        let mut items = Vec::new();
        while !self.skip_if(TC_ENDBLOCKDATA) {
            items.push(self.item(depth)?);
        }
        Ok(items)
    }

    /// Reads the contents of an ordinary object of this class.
    fn instance(&mut self, class: ObjectId, depth: usize) -> Read<Object<'a>> {
        let ClassDescriptor { name, flags, .. } = *self.descriptor_of(class)?;
        if flags & SC_EXTERNALIZABLE != 0 {
            if flags & SC_BLOCK_DATA == 0 {
                return Err(self
                    .cursor
                    .flaw(Problem::Expected("external data in blocks")));
            }
            let data = ClassData {
                class: name,
                fields: Vec::new(),
                annotation: self.annotation(depth)?,
            };
            return Ok(Object::Instance(vec![data]));
        }

        let superclass_of = |&class: &ObjectId| self.descriptor_of(class).ok()?.superclass;
        let hierarchy: Vec<ObjectId> = std::iter::successors(Some(class), superclass_of).collect();
        let from_the_top = hierarchy.into_iter().rev();
        let classes = from_the_top.map(|class| self.class_data(class, depth));
        classes.collect::<Read<_>>().map(Object::Instance)
    }

    fn class_data(&mut self, class: ObjectId, depth: usize) -> Read<ClassData<'a>> {
        self.count_value()?;
        let descriptor = self.descriptor_of(class)?;
        let has_write_method = descriptor.flags & SC_WRITE_METHOD != 0;
        // A `writeObject` method may leave out the fields. We can see that only if the first field
        // is an object, because block data or the end marker then stands where the object should.
        let fields_are_omitted = has_write_method
            && descriptor
                .fields
                .first()
                .is_some_and(|field| is_object_type(field.type_code))
            && matches!(
                self.cursor.rest(),
                [TC_BLOCKDATA | TC_BLOCKDATALONG | TC_ENDBLOCKDATA, ..]
            );
        let field_count = if fields_are_omitted {
            0
        } else {
            descriptor.fields.len()
        };

        let mut data = ClassData {
            class: descriptor.name,
            fields: Vec::new(),
            annotation: Vec::new(),
        };
        for index in 0..field_count {
            let field = self.descriptor_of(class)?.fields[index];
            data.fields
                .push((field.name, self.value(field.type_code, depth)?));
        }
        if has_write_method {
            data.annotation = self.annotation(depth)?;
        }
        Ok(data)
    }

    /// Reads the elements of an array. The name of its class is `[` and then their type code.
    fn array(&mut self, class: ObjectId, depth: usize) -> Read<Object<'a>> {
        let name = self.descriptor_of(class)?.name;
        let length = self.cursor.u32()?;
        match name {
            b"[B" => self.cursor.take(length as usize).map(Object::Bytes),
            &[b'[', type_code, ..] => {
                let elements = (0..length).map(|_| self.value(type_code, depth));
                Ok(Object::Array(name, elements.collect::<Read<_>>()?))
            }
            _ => Err(self.cursor.flaw(Problem::Expected("the class of an array"))),
        }
    }

    /// Reads the value of a field, or an element of an array.
    fn value(&mut self, type_code: u8, depth: usize) -> Read<Item<'a>> {
        if is_object_type(type_code) {
            return self.item(depth);
        }
        let cursor = &mut self.cursor;
        let primitive = match type_code {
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
        self.count_value()?;
        Ok(primitive)
    }
}

/// Returns whether a type code stands for an object or an array, rather than a primitive.
fn is_object_type(type_code: u8) -> bool {
    matches!(type_code, b'L' | b'[')
}
