//! Java serialization, read as data. No class is ever loaded, so nothing in a stream can run.
//!
//! `stream` reads the graph of objects, and `tree` unfolds it into values, with the help of `library`
//! for the JDK's own classes.

mod input;
mod library;
mod stream;
#[cfg(test)]
mod tests;
mod time;
mod tree;

use std::borrow::Cow;

pub use self::input::Input;
use self::stream::Stream;
use self::tree::{Progress, Tree};
use crate::model::Node;
use crate::util::cursor::{Flaw, Problem, Read};

pub const MAGIC: &[u8] = &[0xac, 0xed, 0, 5];

/// The object in a stream, or a list if it holds several. The error is a sentence for the user.
pub fn read(bytes: &[u8]) -> Result<Node, String> {
    unfold(bytes).map_err(explain)
}

pub fn unfold(bytes: &[u8]) -> Read<Node> {
    let mut stream = Stream::open(bytes)?;
    let mut items = Vec::new();
    while stream.has_more() {
        items.push(stream.item(0)?);
    }
    let mut progress = Progress::new(bytes.len());
    let mut tree = Tree::new(&stream.objects, &mut progress);
    match items[..] {
        [only] => Ok(tree.entry(b"", only, 0)?.node),
        _ => tree.list(items, 0),
    }
}

pub fn explain(Flaw { at, problem }: Flaw) -> String {
    match problem {
        Problem::Beyond(_) => problem.to_string(),
        _ => format!("not valid Java serialization: at byte {at}, {problem}"),
    }
}

/// Turns Java's modified UTF-8, which has `C0 80` for U+0000 and encodes surrogates singly, into UTF-8.
/// What is valid in neither, such as a lone surrogate, stays as it is.
pub fn utf8(modified: &[u8]) -> Cow<'_, [u8]> {
    match memchr::memchr2(0xc0, 0xed, modified).is_none() {
        true => Cow::Borrowed(modified),
        false => Cow::Owned(standardise(modified)),
    }
}

fn standardise(mut modified: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(modified.len());
    let half = |high: u8, low: u8| u32::from(high & 0xf) << 6 | u32::from(low & 0x3f);
    loop {
        modified = match *modified {
            [] => return text,
            [0xc0, 0x80, ref rest @ ..] => {
                text.push(0);
                rest
            }
            [
                0xed,
                a @ 0xa0..0xb0,
                b @ 0x80..0xc0,
                0xed,
                c @ 0xb0..0xc0,
                d @ 0x80..0xc0,
                ref rest @ ..,
            ] => {
                let character =
                    char::from_u32(0x1_0000 + (half(a, b) << 10 | half(c, d))).unwrap_or_default();
                text.extend(character.encode_utf8(&mut [0; 4]).bytes());
                rest
            }
            [byte, ref rest @ ..] => {
                text.push(byte);
                rest
            }
        };
    }
}

/// A `char` is a string of one character, unless it is half a surrogate pair.
pub fn character(unit: u16) -> Node {
    char::from_u32(unit.into()).map_or(Node::Uint(unit.into()), |it| Node::text(it.to_string()))
}
