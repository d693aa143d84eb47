//! Reads a command into tokens, in the tight or the loose encoding.
//!
//! Any command may fill the cache, so unlike other protocols' they are all read in full. Reading
//! changes nothing but the tokens, so that it can be tried again with more bytes or in another format.

use super::cache::{Cached, Slots};
use super::format::{Fit, Format, Negotiation};
use super::ids;
use super::layout::{self, Class, Kind, Layout, Spec};
use super::limits::IDS;
use super::tokens::{Place, Token, Tokens};
use crate::limits::VALUES;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

pub const MAGIC: &[u8] = b"ActiveMQ";

/// What a command is read from, and how closely it is looked at.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// At the command's type. Its positions count from the frame's start.
    pub cursor: Cursor<'a>,
    /// Of the whole frame, if it has a prefix. The cursor may hold less.
    pub length: Option<usize>,
    pub slots: &'a Slots,
    pub most_tokens: usize,
}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8], length: Option<usize>, slots: &'a Slots) -> Self {
        let mut cursor = Cursor::new(&bytes[..length.unwrap_or(usize::MAX).min(bytes.len())]);
        if length.is_some() {
            cursor.u32().ok();
        }
        Source {
            cursor,
            length,
            slots,
            most_tokens: VALUES.max,
        }
    }

    /// How many bytes reading must have to go on, if the flaw is only that they are not all here.
    pub fn awaits(&self, flaw: Flaw) -> Option<usize> {
        let Problem::Short(needed) = flaw.problem else {
            return None;
        };
        Some(flaw.at + needed).filter(|&end| end <= self.length.unwrap_or(usize::MAX))
    }
}

impl Tokens {
    /// Reads in the agreed format, or else in the likeliest that fits, and returns the frame's length.
    pub fn read(&mut self, source: Source<'_>, negotiation: &mut Negotiation) -> Read<usize> {
        let Some(ceiling) = negotiation.ceiling else {
            return self.read_as(source, negotiation.format, false);
        };
        let fits = |result: Read<usize>| {
            result
                .err()
                .is_none_or(|flaw| source.awaits(flaw).is_some())
        };
        let mut result = self.read_as(source, negotiation.format, true);
        if !fits(result) {
            let first = self.misfit();
            let found = ceiling.find(|format| match format {
                _ if format == negotiation.format => first,
                _ if fits(self.read_as(source, format, true)) => Fit::Yes,
                _ => self.misfit(),
            });
            let format = found.unwrap_or(negotiation.format);
            result = self.read_as(source, format, true);
            if result.is_ok() {
                negotiation.format = format;
            }
        }
        result
    }

    /// A format `on_trial` must also account for every bit.
    pub fn read_as(&mut self, source: Source<'_>, format: Format, on_trial: bool) -> Read<usize> {
        self.clear();
        let mut reader = Reader {
            tokens: self,
            cursor: source.cursor,
            bits: Bits::default(),
            format,
            on_trial,
            source,
        };
        reader.command()?;
        let Reader { cursor, bits, .. } = reader;
        match source
            .length
            .is_none_or(|length| length == cursor.position())
            && (!on_trial || bits.are_spent())
        {
            true => Ok(cursor.position()),
            false => Err(cursor.flaw(Problem::Expected(
                "the frame to end after the command's last field",
            ))),
        }
    }
}

/// The tight encoding keeps all of a command's flags in front of it.
#[derive(Clone, Copy, Default)]
struct Bits<'a> {
    bytes: &'a [u8],
    used: usize,
}

impl<'a> Bits<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Read<Self> {
        let size = match cursor.u8()? {
            size @ ..0x40 => size.into(),
            0xc0 => cursor.u8()?.into(),
            0x80 => cursor.u16()?.into(),
            _ => {
                return Err(Flaw::expected(
                    "the size of a block of flags",
                    cursor.position() - 1,
                ));
            }
        };
        Ok(Bits {
            bytes: cursor.take(size)?,
            used: 0,
        })
    }

    fn next(&mut self) -> Option<bool> {
        let bit = self.bytes.get(self.used / 8)? >> (self.used % 8) & 1;
        self.used += 1;
        Some(bit == 1)
    }

    fn are_spent(mut self) -> bool {
        self.used.div_ceil(8) == self.bytes.len()
            && !std::iter::from_fn(|| self.next()).any(|bit| bit)
    }
}

struct Reader<'t, 'a> {
    tokens: &'t mut Tokens,
    cursor: Cursor<'a>,
    bits: Bits<'a>,
    format: Format,
    on_trial: bool,
    source: Source<'a>,
}

impl Reader<'_, '_> {
    fn command(&mut self) -> Read<()> {
        let (at, code) = (self.cursor.position(), self.cursor.u8()?);
        let layout = layout::of_command(code).ok_or(Flaw::expected("the type of a command", at))?;
        self.tokens.all.push(Token::Object(code, 1));
        let first = self.reserve(layout.fields.len())?;
        if self.format.tight {
            self.bits = Bits::read(&mut self.cursor)?;
        }
        self.fields(layout, first, 0)
    }

    fn reserve(&mut self, count: usize) -> Read<usize> {
        let first = self.tokens.all.len();
        if first + count > self.source.most_tokens {
            return Err(self.cursor.flaw(Problem::Beyond(&VALUES)));
        }
        self.tokens.all.resize(first + count, Token::Unknown);
        Ok(first)
    }

    fn fields(&mut self, layout: &Layout, first: usize, depth: usize) -> Read<()> {
        let depth = self.cursor.deeper(depth)?;
        for (
            to,
            &Spec {
                kind, since, until, ..
            },
        ) in (first..).zip(layout.fields)
        {
            let version = self.format.version;
            if self.on_trial && version >= since {
                let changed = if version > until { until + 1 } else { since };
                self.tokens.alike_since = self.tokens.alike_since.max(changed);
            }
            let is_sent = (since..=until).contains(&version);
            self.tokens.all[to] = if is_sent {
                self.field(kind, to, depth)?
            } else {
                Token::Absent
            };
        }
        Ok(())
    }

    /// The token is to go at `to`, where an object is entered before its fields are read.
    fn field(&mut self, kind: Kind, to: usize, depth: usize) -> Read<Token> {
        Ok(match kind {
            Kind::Flag => Token::Flag(self.flag()?),
            Kind::Byte | Kind::Choice(_) => Token::Int(self.cursor.i8()?.into()),
            Kind::Int => Token::Int(self.cursor.i32()?.into()),
            Kind::Long | Kind::Instant => Token::Int(self.long()?),
            Kind::Text | Kind::Password | Kind::Settings => self.text(kind)?,
            Kind::Bytes | Kind::Primitives | Kind::Content => self.bytes(kind)?,
            Kind::Nested(class) => self.nested(class, to, depth)?,
            Kind::Cached(class) if self.format.cache => self.cached(class, to, depth)?,
            Kind::Cached(class) => self.nested(class, to, depth)?,
            Kind::Array(_) | Kind::Throwable if !self.flag()? => Token::Absent,
            Kind::Array(class) => {
                self.list(depth, |reader, to, depth| reader.nested(class, to, depth))?
            }
            Kind::Throwable => Token::Throwable(self.untyped(&layout::THROWABLE, depth)?),
            Kind::Stack | Kind::Cause => self.trace(kind, depth)?,
            Kind::Magic if self.cursor.take(MAGIC.len())? != MAGIC => {
                return Err(Flaw::expected(
                    "the word ActiveMQ",
                    self.cursor.position() - MAGIC.len(),
                ));
            }
            Kind::Magic | Kind::Derived => Token::Absent,
        })
    }

    fn flag(&mut self) -> Read<bool> {
        if self.format.tight {
            return self.bits.next().ok_or(
                self.cursor
                    .flaw(Problem::Expected("more flags than were sent")),
            );
        }
        match self.cursor.u8()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(Flaw::expected(
                "a flag of 0 or 1",
                self.cursor.position() - 1,
            )),
        }
    }

    fn long(&mut self) -> Read<i64> {
        match if self.format.tight {
            (self.flag()?, self.flag()?)
        } else {
            (true, true)
        } {
            (false, false) => Ok(0),
            (false, true) => self.cursor.u16().map(i64::from),
            (true, false) => self.cursor.u32().map(i64::from),
            (true, true) => self.cursor.i64(),
        }
    }

    fn text(&mut self, kind: Kind) -> Read<Token> {
        if !self.flag()? {
            return Ok(Token::Absent);
        }
        if self.format.tight {
            let _is_ascii = self.flag()?;
        }
        let (size, start) = (self.cursor.u16()?.into(), self.cursor.position());
        let text = self.cursor.take(size)?;
        if kind.is_secret(text) {
            self.tokens.passwords.push(start..start + size);
        }
        Ok(Token::Bytes(Place::new(start..start + size)))
    }

    fn bytes(&mut self, kind: Kind) -> Read<Token> {
        if !self.flag()? {
            return Ok(Token::Absent);
        }
        let (size, start) = (self.cursor.i32()?, self.cursor.position());
        let size =
            usize::try_from(size).map_err(|_| Flaw::expected("a size of 0 or more", start - 4))?;
        if matches!(kind, Kind::Content) && self.tokens.content.is_none() {
            self.tokens.content = Some(start..start + size);
            // They are for the properties, an attached structure, and a new value for the cache.
            let mut bits = self.bits;
            self.tokens.ends_plainly =
                matches!([(); 3].map(|()| bits.next()), [_, Some(false), Some(false)]);
        } else if kind == Kind::Content {
            self.tokens.attached_contents.push(start..start + size);
        }
        self.cursor.take(size)?;
        if matches!(kind, Kind::Primitives) {
            self.tokens.maps.push(start..start + size);
        }
        Ok(Token::Bytes(Place::new(start..start + size)))
    }

    fn nested(&mut self, class: Class, to: usize, depth: usize) -> Read<Token> {
        if self.flag()? {
            self.object(class, to, depth)
        } else {
            Ok(Token::Absent)
        }
    }

    fn object(&mut self, class: Class, to: usize, depth: usize) -> Read<Token> {
        let (at, code) = (self.cursor.position(), self.cursor.u8()?);
        let layout = layout::of(code).filter(|layout| class.admits(layout.class));
        let layout = layout.ok_or(Flaw::expected("a type of object that fits its field", at))?;
        self.tokens.markers += 1;
        let first = self.reserve(layout.fields.len())?;
        self.tokens.all[to] = Token::Object(code, first as u32);
        // A broker may pass on a message as it received it, with a size, a type and flags of its own.
        if self.format.tight
            && matches!(layout.class, Class::Message | Class::WireFormat)
            && self.flag()?
        {
            self.cursor.take(5)?;
            let outer = std::mem::replace(&mut self.bits, Bits::read(&mut self.cursor)?);
            self.fields(layout, first, depth)?;
            self.bits = outer;
        } else {
            self.fields(layout, first, depth)?;
        }
        let token = ids::name(self.tokens, self.cursor.since(0), code, layout.class, first);
        self.checked(token)
    }

    fn cached(&mut self, class: Class, to: usize, depth: usize) -> Read<Token> {
        let (is_new, at, slot) = (self.flag()?, self.cursor.position(), self.cursor.u16()?);
        if is_new && (slot < 0x8000 || slot == u16::MAX) {
            let token = self.nested(class, to, depth)?;
            self.tokens.stores.insert(slot, token);
            return Ok(token);
        }
        let Tokens { stores, texts, .. } = self.tokens;
        let token = match (stores.get(&slot), self.source.slots.get(&slot)) {
            _ if slot >= 0x8000 => return Err(Flaw::expected("a slot of the cache", at)),
            (Some(&token @ (Token::Absent | Token::Id(..))), _) => token,
            (Some(_), _) => Token::Unknown,
            (None, None) => Token::Hidden(slot),
            (None, Some(Cached::Null)) => Token::Absent,
            (None, Some(Cached::Id(class, text))) => {
                texts.extend_from_slice(text);
                Token::Id(*class, Place::new(texts.len() - text.len()..texts.len()))
            }
        };
        match token {
            Token::Id(found, _) if !class.admits(found) => Err(Flaw::expected(
                "a slot of the cache that fits its field",
                at,
            )),
            _ => self.checked(token),
        }
    }

    fn checked(&self, token: Token) -> Read<Token> {
        match self.tokens.texts.len() <= IDS.max {
            true => Ok(token),
            false => Err(self.cursor.flaw(Problem::Beyond(&IDS))),
        }
    }

    fn list(
        &mut self,
        depth: usize,
        item: impl Fn(&mut Self, usize, usize) -> Read<Token>,
    ) -> Read<Token> {
        let (depth, count) = (self.cursor.deeper(depth)?, usize::from(self.cursor.u16()?));
        // Each item takes a bit or a byte at the least.
        if count > self.cursor.rest().len() + 8 * self.bits.bytes.len() {
            return Err(self
                .cursor
                .flaw(Problem::Short(self.cursor.rest().len() + 1)));
        }
        let first = self.reserve(count)?;
        for to in first..first + count {
            self.tokens.all[to] = item(self, to, depth)?;
        }
        Ok(Token::List(Place::new(first..first + count)))
    }

    fn untyped(&mut self, layout: &Layout, depth: usize) -> Read<u32> {
        let first = self.reserve(layout.fields.len())?;
        self.fields(layout, first, depth).map(|()| first as u32)
    }

    fn trace(&mut self, kind: Kind, depth: usize) -> Read<Token> {
        self.tokens.met_trace = true;
        match kind {
            _ if !self.format.stack_traces => Ok(Token::Absent),
            Kind::Stack => self.list(depth, |reader, _, depth| {
                reader
                    .untyped(&layout::STACK_FRAME, depth)
                    .map(Token::StackFrame)
            }),
            _ if self.flag()? => self
                .untyped(&layout::THROWABLE, depth)
                .map(Token::Throwable),
            _ => Ok(Token::Absent),
        }
    }
}
