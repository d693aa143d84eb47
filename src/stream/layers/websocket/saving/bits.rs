//! Deflate blocks as bits (RFC 1951), and their padding to an exact length with empty blocks.

use crate::stream::layers::websocket::deflate::TAIL;

/// The three bits that start a block with the fixed codes, which is not the last block.
pub const FIXED_BLOCK: u32 = 0b010;
/// The three bits that start a block that is not compressed, and is not the last.
const STORED_BLOCK: u32 = 0b000;
pub const BLOCK_HEADER_BITS: usize = 3;
/// In a fixed block, this many zeros are the code for its end.
pub const END_OF_BLOCK_BITS: usize = 7;
const EMPTY_FIXED_BITS: usize = BLOCK_HEADER_BITS + END_OF_BLOCK_BITS;
/// An empty stored block that starts at a whole byte.
const EMPTY_STORED: [u8; 5] = [0, 0, 0, 0xff, 0xff];
/// With this many bytes to spare, empty blocks can fill any length.
const ENOUGH_TO_PAD: usize = 16;

/// Bits in deflate's order, which starts at the lowest of each byte.
#[derive(Clone, Default)]
pub struct Bits {
    bytes: Vec<u8>,
    count: usize,
}

impl Bits {
    /// Takes the blocks from a compressor's output, which must end with an empty fixed block and an
    /// empty stored one. Those two show at which bit the others end.
    pub fn before_empty_blocks(mut bytes: Vec<u8>) -> Option<Bits> {
        let blocks = bytes.strip_suffix(&TAIL)?;
        let last = blocks.iter().rposition(|&byte| byte != 0)?;
        // The last bit that is set is the second of the empty fixed block.
        let set_bit = blocks[last].ilog2() as usize;
        let count = (last * 8 + set_bit).checked_sub(1)?;
        bytes[last] ^= 1 << set_bit;
        bytes.truncate(count.div_ceil(8));
        Some(Bits { bytes, count })
    }

    /// Appends the `width` lowest bits of `value`, the lowest first.
    pub fn push(&mut self, value: u32, width: usize) {
        for bit in 0..width {
            if self.count.is_multiple_of(8) {
                self.bytes.push(0);
            }
            self.bytes[self.count / 8] |= ((value >> bit & 1) as u8) << (self.count % 8);
            self.count += 1;
        }
    }

    /// Returns how many bits are left in a message of `length` bytes, if the blocks fit. A message
    /// ends with the header of a stored block.
    pub fn room_in(&self, length: usize) -> Option<usize> {
        (length * 8).checked_sub(self.count + BLOCK_HEADER_BITS)
    }

    /// Returns a message of exactly `length` bytes that holds these blocks, or `None` if they are
    /// too long, or leave a few bits that no empty block fills.
    pub fn padded_to(mut self, length: usize) -> Option<Vec<u8>> {
        // Most of the padding goes first, so that the data still ends in the message's last packet.
        let spare_bytes = self.room_in(length)? / 8;
        let mut message =
            EMPTY_STORED.repeat(spare_bytes.saturating_sub(ENOUGH_TO_PAD) / EMPTY_STORED.len());
        let length = length - message.len();

        // Less than a byte may be left over, since a stored block skips to the next whole byte.
        while self.room_in(length)? >= 8 {
            let fills_up = self.room_in(length)? % EMPTY_FIXED_BITS < 8;
            self.push(FIXED_BLOCK, EMPTY_FIXED_BITS);
            if !fills_up {
                self.push(STORED_BLOCK, BLOCK_HEADER_BITS);
                self.bytes.extend(TAIL);
                self.count = self.bytes.len() * 8;
            }
        }
        self.push(STORED_BLOCK, BLOCK_HEADER_BITS);
        message.extend(self.bytes);
        Some(message)
    }
}
