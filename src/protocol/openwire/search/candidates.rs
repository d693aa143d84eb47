//! Quickly finds the places at which a frame with a size may start.
//!
//! This runs over every TCP stream whose protocol is not known, so it has to be fast on any data.

use crate::protocol::openwire::head::{self, HEAD_LENGTH, SIZE_LENGTH};
use crate::protocol::openwire::layout::Category;
use crate::protocol::openwire::limits::LONGEST_SOUGHT_COMMAND;
use crate::protocol::openwire::table::{self, LAST_COMMAND};

/// The number of places that are tested at once, with one bit of a `u64` for each.
const BLOCK: usize = u64::BITS as usize;

/// Returns, in rising order, the indexes at which a frame of less than 16 MiB may start. Its head
/// has a zero as its first byte, and a command's type as its fifth.
pub fn possible_heads(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let whole = MarkedHeads {
        bytes,
        block_start: 0,
        next_block: 0,
        marks: 0,
    };
    // In the last four bytes, a head is cut off before its type. Only a size of zero rules it out.
    let last_bytes = bytes.len().saturating_sub(SIZE_LENGTH)..bytes.len();
    let cut_off = last_bytes.filter(|&at| bytes[at] == 0 && bytes[at..] != [0; SIZE_LENGTH]);
    whole
        .filter(|&at| is_worth_parsing(&bytes[at..]))
        .chain(cut_off)
}

/// Iterates over the indexes that [`mark_heads`] marks, one block after another.
struct MarkedHeads<'a> {
    bytes: &'a [u8],
    /// The index at which the current block starts.
    block_start: usize,
    /// The index at which the next block starts.
    next_block: usize,
    /// The marks of the current block that have not been returned yet.
    marks: u64,
}

impl Iterator for MarkedHeads<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while self.marks == 0 {
            self.block_start = self.next_block;
            self.next_block += BLOCK;
            self.marks = mark_heads(self.bytes.get(self.block_start..)?);
            if self.marks == 0 {
                // This may be text, which has no zeros at all, so we jump to the next zero.
                self.next_block += memchr::memchr(0, self.bytes.get(self.next_block..)?)?;
            }
        }
        let at = self.block_start + self.marks.trailing_zeros() as usize;
        // This clears the lowest mark.
        self.marks &= self.marks - 1;
        Some(at)
    }
}

/// Tests the first [`BLOCK`] places in `bytes`. Bit `n` of the result is set if byte `n` is zero,
/// and the byte four further on is in the range of the commands' types.
///
/// Binary data is so full of zeros that stopping at each would be slow. This loop has no branches,
/// so the compiler vectorises it.
fn mark_heads(bytes: &[u8]) -> u64 {
    let codes = bytes.get(SIZE_LENGTH..).unwrap_or_default();
    let mut marks = [0; BLOCK];
    for (mark, (&first, &code)) in marks.iter_mut().zip(bytes.iter().zip(codes)) {
        let is_in_range = code.wrapping_sub(1) < LAST_COMMAND;
        *mark = u8::from((first == 0) & is_in_range);
    }

    let (groups, _) = marks.as_chunks();
    groups
        .iter()
        .rfold(0, |bits, &group| bits << 8 | pack_bits(group))
}

/// Packs eight bytes, each of which is 0 or 1, into eight bits. The first byte becomes the lowest.
fn pack_bits(bytes: [u8; 8]) -> u64 {
    // Multiplying by this adds up eight shifted copies, in which byte `n` lands on bit `56 + n`.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    u64::from_le_bytes(bytes).wrapping_mul(GATHER) >> 56
}

/// Rules out most noise by the head alone, and by the next head that its size leads to.
fn is_worth_parsing(bytes: &[u8]) -> bool {
    let Some(head) = bytes.first_chunk() else {
        return true;
    };
    let code = head[HEAD_LENGTH - 1];
    let (Some(length), Some(layout)) = (head::frame_length(head), table::layout_of(code)) else {
        return false;
    };
    let is_possible = match layout.category {
        // A body or a stack trace can have any length.
        Category::Message
        | Category::Dispatch
        | Category::Exception
        | Category::ConnectionError => true,
        Category::WireFormat => head::may_start_greeting(bytes),
        _ => length <= LONGEST_SOUGHT_COMMAND,
    };
    is_possible && bytes.get(length..).is_none_or(head::may_start_command)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::openwire::plausible_noise;

    /// Makes the test of [`possible_heads`] for one place, in the plainest way.
    fn is_possible_head(rest: &[u8]) -> bool {
        rest[0] == 0 && !rest.starts_with(&[0; SIZE_LENGTH]) && is_worth_parsing(rest)
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn testing_in_blocks_misses_no_head(bytes in plausible_noise()) {
            let one_by_one = (0..bytes.len()).filter(|&at| is_possible_head(&bytes[at..]));
            prop_assert!(possible_heads(&bytes).eq(one_by_one));
        }
    }
}
