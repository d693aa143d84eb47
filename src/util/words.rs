//! Looks at short text eight bytes at a time. For names, a call into libc costs more than the work.

pub const WORD: usize = 8;
const ONES: u64 = u64::MAX / 0xff;
const TOP_BITS: u64 = ONES * 0x80;

/// Up to eight bytes, padded with dots.
#[inline(always)]
pub fn word_of(bytes: &[u8]) -> u64 {
    const PADDING: u64 = ONES * b'.' as u64;
    if let Some(word) = bytes.first_chunk() {
        return u64::from_le_bytes(*word);
    }
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((first, last)) => {
            let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(*half)));
            PADDING << (8 * bytes.len()) | first | last << (8 * (bytes.len() - 4))
        }
        None => bytes
            .iter()
            .rev()
            .fold(PADDING, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Sets the top bit of the first byte that is not in `lowest..=b'~'`, and of none before it.
#[inline(always)]
pub fn outside(word: u64, lowest: u8) -> u64 {
    (word | word.wrapping_add(ONES) | word.wrapping_sub(ONES * u64::from(lowest))) & TOP_BITS
}

/// Sets the top bit of each byte that is `byte`, and of no other, as far as the word is ASCII.
#[inline(always)]
pub fn each(word: u64, byte: u8) -> u64 {
    !(word ^ (ONES * u64::from(byte))).wrapping_add(ONES * 0x7f) & TOP_BITS
}

/// Returns whether all bytes are in `lowest..=b'~'`.
#[inline(always)]
pub fn all_from(lowest: u8, mut bytes: &[u8]) -> bool {
    let last = word_of(&bytes[bytes.len().saturating_sub(WORD)..]);
    while let Some((word, rest @ [_, ..])) = bytes.split_first_chunk() {
        if outside(u64::from_le_bytes(*word), lowest) != 0 {
            return false;
        }
        bytes = rest;
    }
    outside(last, lowest) == 0
}

#[inline(always)]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        // Names that differ mostly do so at their ends.
        a.last_chunk::<N>() == b.last_chunk() && a.first_chunk::<N>() == b.first_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            0 => true,
            4..8 => ends::<4>(a, b),
            8..16 => ends::<8>(a, b),
            16..=32 => ends::<16>(a, b),
            _ => a == b,
        }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn one_changed_byte_is_seen_anywhere(text in "[!-~]{1,40}", at: proptest::sample::Index, byte: u8) {
        let mut changed = text.clone().into_bytes();
        *at.get_mut(&mut changed) = byte;
        assert!(all_from(b'!', text.as_bytes()) && equal(text.as_bytes(), text.as_bytes()));
        assert_eq!(all_from(b' ', &changed), (b' '..=b'~').contains(&byte));
        assert_eq!(all_from(b'!', &changed), byte.is_ascii_graphic());
        assert_eq!(equal(text.as_bytes(), &changed), text.as_bytes() == changed);
    }
}
