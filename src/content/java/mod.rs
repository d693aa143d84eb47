//! Reads Java serialization as data. No class is ever loaded, so nothing in a stream can run.
//!
//! `stream` reads the graph of objects, and `tree` unfolds that graph into values. `library` and
//! `time` know what the JDK's own classes stand for. `input` is for a caller that knows what was
//! written to a stream, and reads it piece by piece.

mod input;
mod library;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod tree;

pub use self::input::Input;
use self::stream::Stream;
pub use self::text::{character, utf8};
use self::tree::{Progress, TreeBuilder};
use crate::model::Node;
use crate::util::cursor::{Flaw, Read};

/// The first bytes of every stream: `STREAM_MAGIC` and `STREAM_VERSION`.
pub const MAGIC: &[u8] = &[0xac, 0xed, 0, 5];

/// Does the same as [`unfold`], but its error is a sentence for the user.
pub fn read(bytes: &[u8]) -> Result<Node, String> {
    unfold(bytes).map_err(explain)
}

/// Reads a whole stream. Returns the object in it, or a list if it does not hold exactly one.
pub fn unfold(bytes: &[u8]) -> Read<Node> {
    let mut stream = Stream::open(bytes)?;
    let mut items = Vec::new();
    while stream.has_more() {
        items.push(stream.item(0)?);
    }

    let mut progress = Progress::new(bytes.len());
    let mut tree = TreeBuilder::new(&stream.objects, &mut progress);
    match items[..] {
        [only] => Ok(tree.entry(b"", only, 0)?.node),
        _ => tree.list(items, 0),
    }
}

/// Turns a flaw in a stream into a sentence for the user.
pub fn explain(flaw: Flaw) -> String {
    super::limits::explain("Java serialization", flaw).into()
}
