//! The block of bits in which the tight encoding keeps all of a command's flags. ActiveMQ calls it
//! a `BooleanStream`.

use crate::util::cursor::{Cursor, Flaw, Read};

/// A first byte below this is itself the size of the block.
const SHORT_SIZES_END: u8 = 0x40;
/// This first byte says that the size is in the next byte.
const SIZE_IN_ONE_BYTE: u8 = 0xc0;
/// This first byte says that the size is in the next two bytes.
const SIZE_IN_TWO_BYTES: u8 = 0x80;

/// The flags of one command. Besides its boolean fields, they say which fields are null, how long
/// its numbers are, and which values are new to the cache.
#[derive(Clone, Copy, Default)]
pub struct FlagBlock<'a> {
    bytes: &'a [u8],
    /// The number of bits that have been read.
    used: usize,
}

impl<'a> FlagBlock<'a> {
    pub fn read(cursor: &mut Cursor<'a>) -> Read<Self> {
        let at = cursor.position();
        let size = match cursor.u8()? {
            size @ ..SHORT_SIZES_END => size.into(),
            SIZE_IN_ONE_BYTE => cursor.u8()?.into(),
            SIZE_IN_TWO_BYTES => cursor.u16()?.into(),
            _ => return Err(Flaw::expected("the size of a block of flags", at)),
        };
        Ok(FlagBlock {
            bytes: cursor.take(size)?,
            used: 0,
        })
    }

    /// Returns the number of bits in the block, whether they have been read or not.
    pub fn bit_count(&self) -> usize {
        8 * self.bytes.len()
    }

    /// Reads the next flag, or returns `None` if the block has ended. Each byte is read from its
    /// lowest bit up.
    pub fn next_flag(&mut self) -> Option<bool> {
        let byte = self.bytes.get(self.used / 8)?;
        let bit = (byte >> (self.used % 8)) & 1;
        self.used += 1;
        Some(bit == 1)
    }

    /// Returns whether all that is left are the zeros that pad the last byte.
    pub fn is_used_up(mut self) -> bool {
        let is_in_last_byte = self.used.div_ceil(8) == self.bytes.len();
        is_in_last_byte && std::iter::from_fn(|| self.next_flag()).all(|flag| !flag)
    }
}
