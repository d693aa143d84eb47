//! A method's arguments.

use super::methods::{Id, Method, Type, Version};
use super::table::Container;
use crate::model::{Field, Fields, Guarded, Secrets, Value, Visitor};
use crate::util::cursor::{Cursor, Flaw, Read};

/// One argument: a number or a bit, or else a string or a table.
#[derive(Clone, Copy, Default)]
pub struct Arg<'a> {
    pub number: u64,
    pub bytes: &'a [u8],
}

impl<'a> Arg<'a> {
    pub fn is_set(self) -> bool {
        self.number != 0
    }

    pub fn table(self) -> Container<'a> {
        Container::table(Cursor::new(self.bytes))
    }
}

pub struct Call<'a> {
    pub method: &'static Method,
    /// In the order of the method's definition, reserved ones too.
    pub args: [Arg<'a>; 9],
    /// A flaw that left the arguments readable.
    pub minor_flaw: Option<Flaw>,
    encoded: &'a [u8],
}

impl<'a> Call<'a> {
    /// Reads a method frame's payload. Without a version, whatever is not 0-9-1 may be 0-8.
    pub fn read(payload: Cursor<'a>, version: Option<Version>) -> Read<Self> {
        let is_sound = |call: &Call<'_>| call.minor_flaw.is_none();
        let call = Call::read_as(payload, version.unwrap_or(Version::V091));
        if version.is_some() || call.as_ref().is_ok_and(is_sound) {
            return call;
        }
        Call::read_as(payload, Version::V08)
            .ok()
            .filter(is_sound)
            .map_or(call, Ok)
    }

    fn read_as(mut payload: Cursor<'a>, version: Version) -> Read<Self> {
        let start = payload.position();
        let method = version.method(payload.u16()?, payload.u16()?);
        Call::of(
            method.ok_or(Flaw::expected("a known class and method", start))?,
            payload,
        )
    }

    /// Reads what follows the class and method numbers.
    fn of(method: &'static Method, encoded: Cursor<'a>) -> Read<Self> {
        let (mut args, mut minor_flaw) = ([Arg::default(); 9], None);
        let rest = each_arg(method, encoded, |index, arg, cursor| {
            args[index] = arg;
            if method.args[index].1 == Type::Table && minor_flaw.is_none() {
                let flaw = arg.table().check_quietly().err();
                minor_flaw = flaw.map(|flaw| Flaw {
                    at: cursor.position() + 4 + flaw.at,
                    ..flaw
                });
            }
        })?;
        if !rest.is_empty() && minor_flaw.is_none() {
            minor_flaw = Some(Flaw::expected(
                "the frame to end after the method's arguments",
                rest.position(),
            ));
        }
        Ok(Call {
            method,
            args,
            minor_flaw,
            encoded: encoded.rest(),
        })
    }

    pub fn tables(&self) -> impl Iterator<Item = Container<'a>> {
        let args = self.method.args.iter().zip(self.args);
        args.filter(|((_, kind), _)| *kind == Type::Table)
            .map(|(_, arg)| arg.table())
    }

    /// The bytes after the last argument.
    pub fn surplus(&self) -> &'a [u8] {
        each_arg(self.method, Cursor::new(self.encoded), |_, _, _| {})
            .map_or(self.encoded, |rest| rest.rest())
    }

    /// Returns whether the sender waits for a reply.
    pub fn asks(&self) -> bool {
        self.method.id.is_request()
            && !self
                .method
                .args
                .iter()
                .zip(self.args)
                .any(|(&(name, _), arg)| name == "no_wait" && arg.is_set())
    }

    pub fn arguments(&self, secrets: Secrets) -> Arguments<'a> {
        Arguments {
            method: self.method,
            encoded: self.encoded,
            secrets,
        }
    }
}

pub struct Arguments<'a> {
    method: &'static Method,
    encoded: &'a [u8],
    secrets: Secrets,
}

impl Fields for Arguments<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let method = self.method;
        each_arg(
            method,
            Cursor::new(self.encoded),
            |index, arg, mut start| {
                let (name, kind) = method.args[index];
                let (table, guarded);
                let (value, size) = match kind {
                    _ if name.is_empty() => return,
                    Type::Bit => (arg.is_set().into(), 1),
                    Type::Octet => (arg.number.into(), 1),
                    Type::Short => (arg.number.into(), 2),
                    Type::Long => (arg.number.into(), 4),
                    Type::LongLong => (arg.number.into(), 8),
                    Type::ShortStr => (Value::Text(arg.bytes), 1),
                    Type::LongStr => (Value::Text(arg.bytes), 4),

                    Type::Table => {
                        table = arg.table();
                        guarded = Guarded(&table, self.secrets);
                        (Value::Map(&guarded), 4)
                    }
                };
                visitor.field(
                    Field::new(name, value)
                        .at(start.take(size + arg.bytes.len()).unwrap_or_default()),
                );
            },
        )
        .ok();
    }
}

/// Calls `visit` with each argument's index, value and place. Returns what follows them.
fn each_arg<'a>(
    method: &Method,
    cursor: Cursor<'a>,
    mut visit: impl FnMut(usize, Arg<'a>, Cursor<'a>),
) -> Read<Cursor<'a>> {
    let mut reader = ArgReader {
        cursor,
        start: cursor,
        bits: 1,
    };
    for (index, &(_, kind)) in method.args.iter().enumerate() {
        if let Some(arg) = reader.next(method.id, kind)? {
            visit(index, arg, reader.start);
        }
    }
    Ok(reader.cursor)
}

struct ArgReader<'a> {
    cursor: Cursor<'a>,
    /// Of the latest argument.
    start: Cursor<'a>,
    /// Neighbouring bits share an octet. A 1 above those that are left marks their end.
    bits: u16,
}

impl<'a> ArgReader<'a> {
    fn next(&mut self, method: Id, kind: Type) -> Read<Option<Arg<'a>>> {
        let ArgReader {
            cursor,
            start,
            bits,
        } = self;
        if kind != Type::Bit || *bits == 1 {
            // 0-8 lacks the reserved argument of channel.open-ok, and the table of basic.consume.
            if cursor.is_empty()
                && matches!(
                    (method, kind),
                    (Id::ChannelOpenOk, _) | (Id::Consume, Type::Table)
                )
            {
                return Ok(None);
            }
            (*bits, *start) = (1, *cursor);
        }
        let mut arg = Arg::default();
        match kind {
            Type::Bit => {
                if *bits == 1 {
                    *bits = 0x100 | u16::from(cursor.u8()?);
                }
                (arg.number, *bits) = ((*bits & 1).into(), *bits >> 1);
            }
            Type::Octet => arg.number = cursor.u8()?.into(),
            Type::Short => arg.number = cursor.u16()?.into(),
            Type::Long => arg.number = cursor.u32()?.into(),
            Type::LongLong => arg.number = cursor.u64()?,
            Type::ShortStr => {
                arg.bytes = cursor.u8().and_then(|length| cursor.take(length.into()))?
            }
            Type::LongStr | Type::Table => {
                arg.bytes = cursor
                    .u32()
                    .and_then(|length| cursor.take(length as usize))?
            }
        }
        Ok(Some(arg))
    }
}
