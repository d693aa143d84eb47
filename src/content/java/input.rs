//! Reads a stream as `ObjectInputStream` does, for a caller that knows what was written to it.

use super::stream::{Item, Stream};
use super::tree::{Progress, TreeBuilder};
use crate::model::Entry;
use crate::util::cursor::{Flaw, Problem, Read};

/// A stream that is read piece by piece. It holds objects, and between them blocks of untyped data
/// from calls such as `writeInt` and `writeUTF`. One value can run over several blocks.
pub struct Input<'a> {
    stream: Stream<'a>,
    progress: Progress,
    /// The unread part of the current block.
    block: &'a [u8],
}

impl<'a> Input<'a> {
    pub fn open(bytes: &'a [u8]) -> Read<Self> {
        Ok(Input {
            stream: Stream::open(bytes)?,
            progress: Progress::new(bytes.len()),
            block: &[],
        })
    }

    /// Reads `count` bytes of block data.
    pub fn bytes(&mut self, count: usize) -> Read<Vec<u8>> {
        let mut bytes = Vec::new();
        self.pieces(count, |piece| bytes.extend_from_slice(piece))?;
        Ok(bytes)
    }

    /// Reads `count` bytes of block data without copying them. `each` is called with the part of
    /// them that lies in each block.
    pub fn pieces(&mut self, mut count: usize, mut each: impl FnMut(&'a [u8])) -> Read<()> {
        while count > 0 {
            if self.block.is_empty() {
                let flaw = self.flaw("more data");
                let Item::Block(block) = self.stream.item(0)? else {
                    return Err(flaw);
                };
                self.block = block;
            }
            let (taken, rest) = self.block.split_at(self.block.len().min(count));
            each(taken);
            count -= taken.len();
            self.block = rest;
        }
        Ok(())
    }

    /// Reads `N` bytes of block data, such as those of a number.
    pub fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        self.bytes(N)
            .map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    /// Reads what `writeUTF` wrote, and returns it in UTF-8.
    pub fn utf(&mut self) -> Read<Vec<u8>> {
        let size = self.array().map(u16::from_be_bytes)?;
        Ok(super::utf8(&self.bytes(size.into())?).into_owned())
    }

    /// Reads an object into an entry with this name. The current block must have been used up.
    pub fn object(&mut self, name: &[u8]) -> Read<Entry> {
        if !self.block.is_empty() {
            return Err(self.flaw("an object"));
        }
        let item = self.stream.item(0)?;
        TreeBuilder::new(&self.stream.objects, &mut self.progress).entry(name, item, 0)
    }

    /// Returns whether all of the stream has been read.
    pub fn is_empty(&mut self) -> bool {
        self.block.is_empty() && !self.stream.has_more()
    }

    /// Returns the raw bytes of the stream behind the current block.
    pub fn rest(&self) -> &'a [u8] {
        self.stream.cursor.rest()
    }

    /// Returns the offset in the stream of the next byte to be read.
    pub fn position(&self) -> usize {
        self.stream.cursor.position() - self.block.len()
    }

    /// Makes the error which says that something else was `expected` at the current position.
    pub fn flaw(&self, expected: &'static str) -> Flaw {
        Flaw {
            at: self.position(),
            problem: Problem::Expected(expected),
        }
    }
}
