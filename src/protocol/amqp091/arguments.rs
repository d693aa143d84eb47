//! Reads the payload of a method frame: which method it is, and the values of its arguments.

use super::arg_reader::{Arg, ArgReader, Type};
use super::methods::{Method, NamedArgs, Version};
use super::table::{Container, TABLE_PREFIX_SIZE};
use crate::model::{Encoded, Encoding, Field, Guarded, Secrets, Value, Visitor};
use crate::util::cursor::{Cursor, Flaw, Read};

/// A method as it was sent. Its arguments have been checked, and are read when they are asked for.
pub struct MethodCall<'a> {
    pub method: &'static Method,
    /// A flaw that left the arguments readable.
    pub minor_flaw: Option<Flaw>,
    /// The whole payload of the frame.
    pub payload: &'a [u8],
    /// The part of the payload that follows the class id and the method id.
    encoded_args: &'a [u8],
}

impl<'a> MethodCall<'a> {
    /// Reads a method frame's payload. If the version is unknown, a payload that is not flawless
    /// 0-9-1 is tried as 0-8.
    #[inline(always)]
    pub fn read(payload: Cursor<'a>, version: Option<Version>) -> Read<Self> {
        match version {
            Some(version) => MethodCall::read_as(payload, version),
            None => MethodCall::read_as_any_version(payload),
        }
    }

    fn read_as_any_version(payload: Cursor<'a>) -> Read<Self> {
        let is_flawless = |call: &MethodCall<'_>| call.minor_flaw.is_none();
        let call = MethodCall::read_as(payload, Version::V091);
        if call.as_ref().is_ok_and(is_flawless) {
            return call;
        }
        match MethodCall::read_as(payload, Version::V08) {
            Ok(older) if is_flawless(&older) => Ok(older),
            _ => call,
        }
    }

    #[inline(always)]
    fn read_as(payload: Cursor<'a>, version: Version) -> Read<Self> {
        let mut cursor = payload;
        let class_id = cursor.u16()?;
        let method_id = cursor.u16()?;
        let Some(method) = version.method(class_id, method_id) else {
            let at = payload.position();
            return Err(Flaw::expected("a known class and method", at));
        };

        let rest = (method.skip_args)(cursor)?;
        let mut minor_flaw = None;
        if method.has_table {
            minor_flaw = first_flaw_in_tables(method, cursor);
        }
        if !rest.is_empty() && minor_flaw.is_none() {
            minor_flaw = Some(Flaw::expected(
                "the frame to end after the method's arguments",
                rest.position(),
            ));
        }

        Ok(MethodCall {
            method,
            minor_flaw,
            payload: payload.rest(),
            encoded_args: cursor.rest(),
        })
    }

    /// The arguments by name. The caller picks the struct that belongs to this method.
    #[inline(always)]
    pub fn args<T: NamedArgs<'a>>(&self) -> T {
        T::read(Cursor::new(self.encoded_args)).unwrap_or_default()
    }

    /// Calls `visit` with each argument that is a table.
    pub fn each_table(&self, mut visit: impl FnMut(Container<'a>)) {
        each_arg(
            self.method,
            Cursor::new(self.encoded_args),
            |_, arg_type, arg, _| {
                if arg_type == Type::Table {
                    visit(arg.table());
                }
            },
        );
    }

    /// The bytes after the last argument. A correct frame has none.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        (self.method.skip_args)(Cursor::new(self.encoded_args))
            .map_or(self.encoded_args, |rest| rest.rest())
    }

    /// Returns whether this is a request whose sender waits for a reply.
    #[inline]
    pub fn awaits_reply(&self) -> bool {
        self.method.id.is_request() && !self.has_no_wait()
    }

    fn has_no_wait(&self) -> bool {
        let mut has_no_wait = false;
        each_arg(
            self.method,
            Cursor::new(self.encoded_args),
            |name, _, arg, _| {
                has_no_wait |= name == "no_wait" && arg.is_set();
            },
        );
        has_no_wait
    }

    /// The arguments as the views read them.
    pub fn as_fields(&self, secrets: Secrets) -> Encoded<'a> {
        Encoded {
            bytes: self.encoded_args,
            encoding: self.method,
            secrets,
        }
    }
}

/// Shows a method's arguments to a visitor, except for the reserved ones.
impl Encoding for Method {
    fn decode(&self, encoded_args: &[u8], secrets: Secrets, visitor: &mut dyn Visitor) {
        let show = |name: &str, arg_type, arg: Arg<'_>, mut start: Cursor<'_>| {
            if name.is_empty() {
                return;
            }
            let table = arg.table();
            let guarded = Guarded(&table, secrets);
            // The fixed size is that of a number, or of the length prefix of a string or a table.
            let (value, fixed_size) = match arg_type {
                Type::Bit => (arg.is_set().into(), 1),
                Type::Octet => (arg.number.into(), 1),
                Type::Short => (arg.number.into(), 2),
                Type::Long => (arg.number.into(), 4),
                Type::LongLong => (arg.number.into(), 8),
                Type::ShortStr => (Value::Text(arg.bytes), 1),
                Type::LongStr => (Value::Text(arg.bytes), 4),
                Type::Table => (Value::Map(&guarded), TABLE_PREFIX_SIZE),
            };
            let wire = start.take(fixed_size + arg.bytes.len()).unwrap_or_default();
            visitor.field(Field::new(name, value).at(wire));
        };
        each_arg(self, Cursor::new(encoded_args), show);
    }
}

fn first_flaw_in_tables(method: &Method, args: Cursor<'_>) -> Option<Flaw> {
    let mut first = None;
    each_arg(method, args, |_, arg_type, arg, start| {
        if arg_type == Type::Table
            && first.is_none()
            && let Err(flaw) = arg.table().check()
        {
            let at = start.position() + TABLE_PREFIX_SIZE + flaw.at;
            first = Some(Flaw { at, ..flaw });
        }
    });
    first
}

/// Calls `visit` with each argument's name, type and value, and a cursor at its first byte. The
/// arguments must have been checked.
fn each_arg<'a>(
    method: &Method,
    args: Cursor<'a>,
    mut visit: impl FnMut(&'static str, Type, Arg<'a>, Cursor<'a>),
) {
    let mut reader = ArgReader::new(method.id.optional_arg(), args);
    for &(name, arg_type) in method.args {
        if !reader.lacks(arg_type)
            && let Ok(arg) = reader.read(arg_type)
        {
            visit(name, arg_type, arg, reader.start);
        }
    }
}
