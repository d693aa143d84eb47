//! The types that a method's arguments can have, and how each is read from the wire.

use super::table::Container;
use crate::util::cursor::{Cursor, Read};

/// The type of a method argument or of a content property.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bit,
    Octet,
    Short,
    Long,
    LongLong,
    ShortStr,
    LongStr,
    Table,
}

/// The value of one argument. Its type decides which of the two fields is used.
#[derive(Clone, Copy, Default)]
pub struct Arg<'a> {
    /// The value of a number or a bit.
    pub number: u64,
    /// The content of a string or a table, without its length prefix.
    pub bytes: &'a [u8],
}

impl<'a> Arg<'a> {
    /// Returns whether a bit argument is set.
    pub fn is_set(self) -> bool {
        self.number != 0
    }

    pub fn table(self) -> Container<'a> {
        Container::table(Cursor::new(self.bytes))
    }
}

/// Reads one argument after the other. Neighbouring bit arguments share an octet.
pub struct ArgReader<'a> {
    /// The type of the method's last argument, if the payload may end without that.
    optional: Option<Type>,
    pub cursor: Cursor<'a>,
    /// Where the latest argument starts. For a bit, that is the octet which holds it.
    pub start: Cursor<'a>,
    /// The bits of the shared octet that have not been read, with the next one lowest.
    bits: u8,
    bits_left: u32,
}

impl<'a> ArgReader<'a> {
    pub fn new(optional: Option<Type>, args: Cursor<'a>) -> Self {
        ArgReader {
            optional,
            cursor: args,
            start: args,
            bits: 0,
            bits_left: 0,
        }
    }

    /// Returns whether the next argument, which has this type, is optional and has been left out.
    pub fn lacks(&self, arg_type: Type) -> bool {
        self.cursor.is_empty() && self.optional == Some(arg_type)
    }

    /// Reads the next argument. An optional one that has been left out is empty.
    #[inline(always)]
    pub fn read(&mut self, arg_type: Type) -> Read<Arg<'a>> {
        if self.lacks(arg_type) {
            return Ok(Arg::default());
        }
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

    #[inline]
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
