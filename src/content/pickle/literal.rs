//! Reads pickle's numbers, and the escaped strings of its protocol 0.

use super::Object;
use crate::model::Node;

/// Reads a little-endian integer in two's complement. One of more than 128 bits stays bytes.
pub fn binary_integer(bytes: &[u8]) -> Object<'_> {
    let is_negative = bytes.last().is_some_and(|&top| top.cast_signed() < 0);
    let sign_byte = if is_negative { 0xff } else { 0 };
    // An unsigned number that fills 128 bits, such as a UUID, takes one more byte for its sign.
    let significant = match bytes.split_last() {
        Some((0, rest)) => rest,
        _ => bytes,
    };
    let mut wide = [sign_byte; size_of::<u128>()];
    let Some(low) = wide.get_mut(..significant.len()) else {
        return Object::Huge(bytes);
    };
    low.copy_from_slice(significant);
    Object::Scalar(integer(if is_negative {
        i128::from_le_bytes(wide).to_string()
    } else {
        u128::from_le_bytes(wide).to_string()
    }))
}

/// Reads an integer of protocol 0, which writes its booleans as `00` and `01`.
pub fn decimal_integer(line: &[u8]) -> Option<Node> {
    let text = str::from_utf8(line).ok()?;
    let text = text.strip_suffix('L').unwrap_or(text);
    match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        b"00" => Some(Node::Bool(false)),
        b"01" => Some(Node::Bool(true)),
        b"0" => Some(Node::Int(0)),
        [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit) => {
            Some(integer(text.into()))
        }
        _ => None,
    }
}

/// Converts decimal digits. An integer beyond 64 bits stays the text of a JSON number, which holds
/// any size.
fn integer(digits: String) -> Node {
    digits
        .parse()
        .map_or_else(|_| Node::Json(digits.into()), Node::Int)
}

/// Reads Python's `raw-unicode-escape`: Latin-1, with `\uXXXX` and `\UXXXXXXXX` for the rest.
pub fn raw_unicode(mut line: &[u8]) -> Option<Vec<u8>> {
    let mut text = String::new();
    loop {
        let (code, rest) = match line {
            [] => return Some(text.into()),
            [b'\\', b'u', rest @ ..] => hex(rest, 4)?,
            [b'\\', b'U', rest @ ..] => hex(rest, 8)?,
            [byte, rest @ ..] => (u32::from(*byte), rest),
        };
        text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        line = rest;
    }
}

/// Reads the `repr` of a string of Python 2.
pub fn quoted_string(line: &[u8]) -> Option<Vec<u8>> {
    let ([b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"']) = line else {
        return None;
    };
    let mut inner = inner;
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match inner {
            [] => return Some(bytes),
            [b'\\', b'x', rest @ ..] => hex(rest, 2).map(|(code, rest)| (code as u8, rest))?,
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        inner = rest;
    }
}

/// Reads a number of this many hex digits, and returns it with what follows.
fn hex(text: &[u8], digits: usize) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.split_at_checked(digits)?;
    let number = u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    Some((number, rest))
}
