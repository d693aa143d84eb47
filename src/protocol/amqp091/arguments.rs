//! Reads the payload of a method frame: which method it is, and the values of its arguments.

use super::methods::{Arg, MAX_ARGS, Method, MethodId, NamedArgs, Type, Version};
use super::table::{Container, TABLE_PREFIX_SIZE};
use crate::model::{Field, Fields, Guarded, Secrets, Value, Visitor};
use crate::util::cursor::{Cursor, Flaw, Read};

/// A method as it was sent, with the values of its arguments.
pub struct MethodCall<'a> {
    pub method: &'static Method,
    /// The arguments in the order of the method's definition, including the reserved ones.
    args: [Arg<'a>; MAX_ARGS],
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
        if let Some(version) = version {
            return MethodCall::read_as(payload, version);
        }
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

        let mut args = [Arg::default(); MAX_ARGS];
        let mut minor_flaw = None;
        let rest = each_arg(method, cursor, |index, arg, start| {
            args[index] = arg;
            let (_, arg_type) = method.args[index];
            if arg_type == Type::Table
                && minor_flaw.is_none()
                && let Err(flaw) = arg.table().check()
            {
                let at = start.position() + TABLE_PREFIX_SIZE + flaw.at;
                minor_flaw = Some(Flaw { at, ..flaw });
            }
        })?;
        if !rest.is_empty() && minor_flaw.is_none() {
            minor_flaw = Some(Flaw::expected(
                "the frame to end after the method's arguments",
                rest.position(),
            ));
        }

        Ok(MethodCall {
            method,
            args,
            minor_flaw,
            payload: payload.rest(),
            encoded_args: cursor.rest(),
        })
    }

    /// The arguments by name. The caller picks the struct that belongs to this method.
    pub fn args<T: NamedArgs<'a>>(&self) -> T {
        T::from_args(&self.args)
    }

    /// The arguments that are tables.
    pub fn tables(&self) -> impl Iterator<Item = Container<'a>> {
        let args = self.method.args.iter().zip(self.args);
        args.filter(|((_, arg_type), _)| *arg_type == Type::Table)
            .map(|(_, arg)| arg.table())
    }

    /// The bytes after the last argument. A correct frame has none.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        each_arg(self.method, Cursor::new(self.encoded_args), |_, _, _| {})
            .map_or(self.encoded_args, |rest| rest.rest())
    }

    /// Returns whether this is a request whose sender waits for a reply.
    pub fn awaits_reply(&self) -> bool {
        let mut args = self.method.args.iter().zip(&self.args);
        self.method.id.is_request()
            && !args.any(|(&(name, _), arg)| name == "no_wait" && arg.is_set())
    }

    /// The arguments as the views read them.
    pub fn as_fields(&self, secrets: Secrets) -> ArgFields<'a> {
        ArgFields {
            method: self.method,
            encoded_args: self.encoded_args,
            secrets,
        }
    }
}

/// Shows a method's arguments to a visitor, except for the reserved ones.
pub struct ArgFields<'a> {
    method: &'static Method,
    encoded_args: &'a [u8],
    secrets: Secrets,
}

impl Fields for ArgFields<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let show = |index: usize, arg: Arg<'_>, mut start: Cursor<'_>| {
            let (name, arg_type) = self.method.args[index];
            if name.is_empty() {
                return;
            }
            let table = arg.table();
            let guarded = Guarded(&table, self.secrets);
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
        // The arguments were checked when the frame was read.
        each_arg(self.method, Cursor::new(self.encoded_args), show).ok();
    }
}

/// Calls `visit` with each argument's index, its value, and a cursor at its first byte. Returns a
/// cursor behind the last argument.
#[inline(always)]
fn each_arg<'a>(
    method: &Method,
    cursor: Cursor<'a>,
    mut visit: impl FnMut(usize, Arg<'a>, Cursor<'a>),
) -> Read<Cursor<'a>> {
    let mut reader = ArgReader {
        cursor,
        start: cursor,
        bits: 0,
        bits_left: 0,
    };
    for (index, &(_, arg_type)) in method.args.iter().enumerate() {
        if reader.cursor.is_empty() && is_absent_in_0_8(method.id, arg_type) {
            continue;
        }
        let arg = reader.read(arg_type)?;
        visit(index, arg, reader.start);
    }
    Ok(reader.cursor)
}

/// AMQP 0-8 lacks the reserved argument of `channel.open-ok`, and the table of `basic.consume`.
fn is_absent_in_0_8(method: MethodId, arg_type: Type) -> bool {
    matches!(
        (method, arg_type),
        (MethodId::ChannelOpenOk, _) | (MethodId::Consume, Type::Table)
    )
}

/// Reads one argument after the other. Neighbouring bit arguments share an octet.
struct ArgReader<'a> {
    cursor: Cursor<'a>,
    /// Where the latest argument starts. For a bit, that is the octet which holds it.
    start: Cursor<'a>,
    /// The bits of the shared octet that have not been read, with the next one lowest.
    bits: u8,
    bits_left: u32,
}

impl<'a> ArgReader<'a> {
    #[inline(always)]
    fn read(&mut self, arg_type: Type) -> Read<Arg<'a>> {
        // Only a bit can continue in the octet of the argument before it.
        if arg_type != Type::Bit || self.bits_left == 0 {
            self.bits_left = 0;
            self.start = self.cursor;
        }
        let mut arg = Arg::default();
        match arg_type {
            Type::Bit => arg.number = self.read_bit()?.into(),
            Type::Octet => arg.number = self.cursor.u8()?.into(),
            Type::Short => arg.number = self.cursor.u16()?.into(),
            Type::Long => arg.number = self.cursor.u32()?.into(),
            Type::LongLong => arg.number = self.cursor.u64()?,
            Type::ShortStr => {
                let length = self.cursor.u8()?;
                arg.bytes = self.cursor.take(length.into())?;
            }
            Type::LongStr | Type::Table => {
                let length = self.cursor.u32()?;
                arg.bytes = self.cursor.take(length as usize)?;
            }
        }
        Ok(arg)
    }

    fn read_bit(&mut self) -> Read<u8> {
        if self.bits_left == 0 {
            self.bits = self.cursor.u8()?;
            self.bits_left = u8::BITS;
        }
        let bit = self.bits & 1;
        self.bits >>= 1;
        self.bits_left -= 1;
        Ok(bit)
    }
}
