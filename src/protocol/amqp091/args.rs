//! A method's arguments.

use super::methods::{Id, Method, Type, Version};
use super::table::Container;
use crate::cursor::{Cursor, Flaw, Read};
use crate::model::{Field, Secrets, Value, Visitor};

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

/// Nearly all traffic is three methods. Given one as a constant, the compiler unrolls the walk over its arguments.
macro_rules! specialised {
    ($of:expr, |$method:ident| $work:expr) => {
        specialised!($of, $method, $work, Publish Deliver Ack)
    };
    ($of:expr, $method:ident, $work:expr, $($id:ident)*) => {
        match $of {
            $(Method { id: Id::$id, .. } => {
                let $method = Id::$id.method();
                $work
            })*
            $method => $work,
        }
    };
}

pub struct Call<'a> {
    pub method: &'static Method,
    /// In the order of the method's definition, reserved ones too.
    pub args: [Arg<'a>; 9],
    /// A flaw that left the arguments readable.
    pub blemish: Option<Flaw>,
    encoded: Cursor<'a>,
}

impl<'a> Call<'a> {
    /// Reads a method frame's payload. Without a version, whatever is not 0-9-1 may be 0-8.
    pub fn read(payload: Cursor<'a>, version: Option<Version>) -> Read<Self> {
        let mut call = Call::blank(payload);
        call.fill(version).map(|()| call)
    }

    /// A call is large, so the decoder has one filled in place.
    #[inline(always)]
    pub fn blank(payload: Cursor<'a>) -> Self {
        Call { method: Id::Start.method(), args: Default::default(), blemish: None, encoded: payload }
    }

    #[inline]
    pub fn fill(&mut self, version: Option<Version>) -> Read<()> {
        let payload = self.encoded;
        let outcome = self.fill_as(version.unwrap_or(Version::V091));
        if version.is_none() && (outcome.is_err() || self.blemish.is_some()) {
            let mut old = Call::blank(payload);
            if old.fill_as(Version::V08).is_ok() && old.blemish.is_none() {
                *self = old;
                return Ok(());
            }
        }
        outcome
    }

    fn fill_as(&mut self, version: Version) -> Read<()> {
        let start = self.encoded.position();
        let Some(method) = version.method(self.encoded.u16()?, self.encoded.u16()?) else {
            return Err(Flaw::expected("a known class and method", start));
        };
        self.method = method;
        specialised!(method, |method| self.fill_args(method))
    }

    #[inline(always)]
    fn fill_args(&mut self, method: &'static Method) -> Read<()> {
        let rest = each_arg(
            method,
            self.encoded,
            #[inline(always)]
            |index, arg, cursor| {
                self.args[index] = arg;
                if method.args[index].1 == Type::Table && self.blemish.is_none() {
                    let flaw = arg.table().check(|_| ()).err();
                    self.blemish = flaw.map(|flaw| Flaw { at: cursor.position() + 4 + flaw.at, ..flaw });
                }
            },
        )?;
        if !rest.is_empty() {
            self.blemish.get_or_insert(Flaw::expected(
                "the frame to end after the method's arguments",
                rest.position(),
            ));
        }
        Ok(())
    }

    /// Whether the sender waits for a reply.
    #[inline]
    pub fn asks(&self) -> bool {
        self.method.id.is_request()
            && !self
                .method
                .args
                .iter()
                .zip(self.args)
                .any(|(&(name, _), arg)| name == "no_wait" && arg.is_set())
    }

    pub fn walk(&self, secrets: Secrets, visitor: &mut dyn Visitor) {
        specialised!(self.method, |method| self.walk_as(method, secrets, visitor));
    }

    #[inline(always)]
    fn walk_as(&self, method: &'static Method, secrets: Secrets, visitor: &mut dyn Visitor) {
        each_arg(
            method,
            self.encoded,
            #[inline(always)]
            |index, arg, mut start| {
                let (name, kind) = method.args[index];
                let table = arg.table();
                let (value, size) = match kind {
                    _ if name.is_empty() => return,
                    Type::Bit => (arg.is_set().into(), 1),
                    Type::Octet => (arg.number.into(), 1),
                    Type::Short => (arg.number.into(), 2),
                    Type::Long => (arg.number.into(), 4),
                    Type::LongLong => (arg.number.into(), 8),
                    Type::ShortStr => (Value::Text(arg.bytes), 1),
                    Type::LongStr => (Value::Text(arg.bytes), 4),
                    Type::Secret => (secrets.guard(Value::Text(arg.bytes)), 4),
                    Type::Table => (Value::Map(&table), 4),
                };
                visitor.field(
                    Field::new(name, value).at(start.take(size + arg.bytes.len()).unwrap_or_default()),
                );
            },
        )
        .ok();
    }
}

/// Calls `visit` with each argument's index, value and place. Returns what follows them.
#[inline(always)]
fn each_arg<'a>(
    method: &Method,
    mut cursor: Cursor<'a>,
    mut visit: impl FnMut(usize, Arg<'a>, Cursor<'a>),
) -> Read<Cursor<'a>> {
    // Neighbouring bits share an octet. A 1 above those that are left marks their end.
    let (mut bits, mut start) = (1u16, cursor);
    for (index, &(_, kind)) in method.args.iter().enumerate() {
        if kind != Type::Bit || bits == 1 {
            // 0-8 lacks the reserved argument of channel.open-ok, and the table of basic.consume.
            if cursor.is_empty()
                && matches!((method.id, kind), (Id::ChannelOpenOk, _) | (Id::Consume, Type::Table))
            {
                break;
            }
            (bits, start) = (1, cursor);
        }
        let mut arg = Arg::default();
        match kind {
            Type::Bit => {
                if bits == 1 {
                    bits = 0x100 | u16::from(cursor.u8()?);
                }
                (arg.number, bits) = ((bits & 1).into(), bits >> 1);
            }
            Type::Octet => arg.number = cursor.u8()?.into(),
            Type::Short => arg.number = cursor.u16()?.into(),
            Type::Long => arg.number = cursor.u32()?.into(),
            Type::LongLong => arg.number = cursor.u64()?,
            Type::ShortStr => arg.bytes = cursor.u8().and_then(|length| cursor.take(length.into()))?,
            Type::LongStr | Type::Secret | Type::Table => {
                arg.bytes = cursor.u32().and_then(|length| cursor.take(length as usize))?
            }
        }
        visit(index, arg, start);
    }
    Ok(cursor)
}
