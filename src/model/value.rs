//! Values that are decoded only while something looks at them.
//!
//! A table is a [`Fields`]: something that can show its entries to a [`Visitor`]. A decoder's tables
//! read the wire's bytes as they go, so nothing is allocated, and nothing is done if nobody asks.

use super::{Secrets, Span, Time, named};

/// The value of a field, borrowed from wherever it was decoded.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(f32),
    Double(f64),
    /// A string. One from the wire need not be UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// A string that is the base64 of these bytes.
    Base64(&'a [u8]),
    /// Valid JSON within the nesting limit, kept as text so that its numbers stay exact.
    Json(&'a str),
    /// A list. Its fields have empty names.
    List(&'a dyn Fields),
    Map(&'a dyn Fields),
}

named! {
    /// How the wire encoded a value, in the words that JMS and AMQP 1.0 use.
    WireType {
        Null = "null",
        Boolean = "boolean",
        Byte = "byte",
        UnsignedByte = "ubyte",
        Short = "short",
        UnsignedShort = "ushort",
        Int = "int",
        UnsignedInt = "uint",
        Long = "long",
        UnsignedLong = "ulong",
        Float = "float",
        Double = "double",
        Decimal = "decimal",
        Char = "char",
        /// Seconds since 1970.
        Timestamp = "timestamp",
        /// Milliseconds since 1970.
        TimestampMillis = "timestamp",
        Uuid = "uuid",
        String = "string",
        Symbol = "symbol",
        Binary = "binary",
        Array = "array",
        List = "list",
        Table = "table",
        Map = "map",
        Described = "described",
    }
}

/// One entry of a table or a list.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: Value<'a>,
    pub wire_type: Option<WireType>,
    /// The bytes that encode the field, or none. They are used only to find the field in its frame,
    /// with `Wire::span_of`.
    pub wire: &'a [u8],
}

impl<'a> Field<'a> {
    pub fn new(name: &'a (impl AsRef<[u8]> + ?Sized), value: impl Into<Value<'a>>) -> Self {
        Field {
            name: name.as_ref(),
            value: value.into(),
            wire_type: None,
            wire: &[],
        }
    }

    pub fn typed(self, wire_type: WireType) -> Self {
        Field {
            wire_type: Some(wire_type),
            ..self
        }
    }

    /// Sets the bytes that encode the field in its frame.
    pub fn at(self, wire: &'a [u8]) -> Self {
        Field { wire, ..self }
    }
}

/// A table or a list. Any `Fn(&mut dyn Visitor)` is one.
pub trait Fields {
    /// Shows each field to the visitor, in the order of the wire. It may be called any number of
    /// times.
    fn walk(&self, visitor: &mut dyn Visitor);

    /// Returns the same fields in a form that can be copied cheaply, if they have one.
    fn encoded(&self) -> Option<Encoded<'_>> {
        None
    }
}

/// Fields that need nothing but one run of bytes to be decoded, so that another thread can decode a
/// copy of those bytes.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    /// These are not masked, so they are only to be copied and walked.
    pub bytes: &'a [u8],
    pub encoding: &'static dyn Encoding,
    pub secrets: Secrets,
}

/// How some fields are laid out in bytes.
pub trait Encoding: Sync {
    /// Shows each field in `bytes` to the visitor. It is called each time that an [`Encoded`] is
    /// walked.
    fn decode(&self, bytes: &[u8], secrets: Secrets, visitor: &mut dyn Visitor);
}

impl Encoded<'_> {
    pub fn with_bytes(self, bytes: &[u8]) -> Encoded<'_> {
        Encoded {
            bytes,
            encoding: self.encoding,
            secrets: self.secrets,
        }
    }
}

impl Fields for Encoded<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.encoding.decode(self.bytes, self.secrets, visitor);
    }

    fn encoded(&self) -> Option<Encoded<'_>> {
        Some(*self)
    }
}

/// Looks at fields one by one. Any `FnMut(Field)` is one.
pub trait Visitor {
    /// Called for each field. A nested table is walked only if the visitor itself walks it.
    fn field(&mut self, field: Field<'_>);

    /// Asked before a costly field is worked out. If the answer is false, the field may be left
    /// out.
    fn wants(&self, _name: &str) -> bool {
        true
    }
}

impl<F: Fn(&mut dyn Visitor)> Fields for F {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self(visitor);
    }
}

impl<F: FnMut(Field<'_>)> Visitor for F {
    fn field(&mut self, field: Field<'_>) {
        self(field);
    }
}

/// This lets code that is generic over its visitor be given any one.
impl Visitor for &mut dyn Visitor {
    fn field(&mut self, field: Field<'_>) {
        (**self).field(field);
    }

    fn wants(&self, name: &str) -> bool {
        (**self).wants(name)
    }
}

/// Shorthand for showing plain fields to a visitor.
pub trait Put: Visitor {
    #[inline(always)]
    fn put<'a>(&mut self, name: &'a str, value: impl Into<Value<'a>>) {
        self.field(Field::new(name, value));
    }

    /// Shows the field only if it has a value.
    #[inline(always)]
    fn put_some<'a>(&mut self, name: &'a str, value: Option<impl Into<Value<'a>>>) {
        if let Some(value) = value {
            self.put(name, value);
        }
    }
}

impl<V: Visitor + ?Sized> Put for V {}

pub const NO_FIELDS: &dyn Fields = &|_: &mut dyn Visitor| {};

impl dyn Fields + '_ {
    pub fn each(&self, mut visit: impl FnMut(Field<'_>)) {
        self.walk(&mut visit);
    }

    /// Applies `read` to the first field of that name.
    pub fn get<T>(&self, name: &str, read: impl FnOnce(Value<'_>) -> T) -> Option<T> {
        struct Lookup<'a, F, T> {
            name: &'a str,
            read: Option<F>,
            found: Option<T>,
        }
        impl<F: FnOnce(Value<'_>) -> T, T> Visitor for Lookup<'_, F, T> {
            fn field(&mut self, field: Field<'_>) {
                if let Some(read) = self.read.take_if(|_| field.name == self.name.as_bytes()) {
                    self.found = Some(read(field.value));
                }
            }

            fn wants(&self, name: &str) -> bool {
                name == self.name
            }
        }
        let mut lookup = Lookup {
            name,
            read: Some(read),
            found: None,
        };
        self.walk(&mut lookup);
        lookup.found
    }

    /// Returns the string of that name, with anything that is not UTF-8 replaced.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name, |value| value.as_text().map(lossy)).flatten()
    }
}

impl<'a> Value<'a> {
    pub fn as_text(self) -> Option<&'a [u8]> {
        if let Value::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_int(self) -> Option<i64> {
        match self {
            Value::Int(number) => Some(number),
            Value::Uint(number) => number.try_into().ok(),
            _ => None,
        }
    }
}

/// Converts wire text for use in a sentence. The result is still unsafe for a terminal.
pub fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

macro_rules! conversions {
    ($($from:ty => |$it:ident| $value:expr;)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    bool => |value| Value::Bool(value);
    i8 => |value| Value::Int(value.into());
    i16 => |value| Value::Int(value.into());
    i32 => |value| Value::Int(value.into());
    i64 => |value| Value::Int(value);
    u8 => |value| Value::Uint(value.into());
    u16 => |value| Value::Uint(value.into());
    u32 => |value| Value::Uint(value.into());
    u64 => |value| Value::Uint(value);
    usize => |value| Value::Uint(value as u64);
    f32 => |value| Value::Float(value);
    f64 => |value| Value::Double(value);
    &'a [u8] => |value| Value::Text(value);
    &'a str => |value| Value::Text(value.as_bytes());
    &'a String => |value| Value::Text(value.as_bytes());
    Time => |value| Span(value.0).into();
    // A span is given in seconds, as an integer if they are whole.
    Span => |value| match value.0 % 1_000_000_000 {
        0 => Value::Int(value.0 / 1_000_000_000),
        _ => Value::Double(value.as_seconds()),
    };
}
