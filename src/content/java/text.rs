//! Converts Java's strings and characters to UTF-8.

use std::borrow::Cow;

use crate::model::Node;

/// The first byte of the two in which modified UTF-8 writes U+0000.
const NUL_LEAD: u8 = 0xc0;
/// The first byte of the three in which modified UTF-8 writes a surrogate.
const SURROGATE_LEAD: u8 = 0xed;

/// Converts Java's modified UTF-8 to UTF-8.
///
/// The two differ in that Java writes U+0000 as `C0 80`, and a character above U+FFFF as two
/// surrogates of three bytes each. Bytes that are valid in neither, such as a lone surrogate, stay
/// as they are.
pub fn utf8(modified: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(NUL_LEAD, SURROGATE_LEAD, modified).is_none() {
        return Cow::Borrowed(modified);
    }

    let mut text = Vec::with_capacity(modified.len());
    let mut rest = modified;
    while let [byte, after_byte @ ..] = rest {
        if let [NUL_LEAD, 0x80, after_nul @ ..] = rest {
            text.push(0);
            rest = after_nul;
        } else if let Some((character, after_pair)) = split_surrogate_pair(rest) {
            text.extend(character.encode_utf8(&mut [0; 4]).bytes());
            rest = after_pair;
        } else {
            text.push(*byte);
            rest = after_byte;
        }
    }
    Cow::Owned(text)
}

/// If `bytes` start with a surrogate pair, returns its character and the bytes behind it.
fn split_surrogate_pair(bytes: &[u8]) -> Option<(char, &[u8])> {
    let (high, rest) = split_surrogate(bytes)?;
    let (low, rest) = split_surrogate(rest)?;
    let character = char::decode_utf16([high, low]).next()?.ok()?;
    Some((character, rest))
}

/// If `bytes` start with a surrogate, returns its UTF-16 code unit and the bytes behind it.
fn split_surrogate(bytes: &[u8]) -> Option<(u16, &[u8])> {
    let [
        SURROGATE_LEAD,
        second @ 0xa0..0xc0,
        third @ 0x80..0xc0,
        rest @ ..,
    ] = bytes
    else {
        return None;
    };
    let unit = 0xd000 | u16::from(second & 0x3f) << 6 | u16::from(third & 0x3f);
    Some((unit, rest))
}

/// Converts a Java `char` to a string of one character, or to a number if it is a surrogate.
pub fn character(unit: u16) -> Node {
    match char::from_u32(unit.into()) {
        Some(character) => Node::text(character.to_string()),
        None => Node::Uint(unit.into()),
    }
}
