//! Reads a stream as `ObjectInputStream` does, for a caller that knows what was written to it.

use super::stream::{Item, Stream};
use super::tree::{Progress, Tree};
use crate::model::Entry;
use crate::util::cursor::{Flaw, Problem, Read};

pub struct Input<'a> {
    stream: Stream<'a>,
    progress: Progress,
    /// What is left of the block in hand.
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

    /// Data that may run over several blocks.
    pub fn bytes(&mut self, count: usize) -> Read<Vec<u8>> {
        let mut bytes = Vec::new();
        self.pieces(count, |piece| bytes.extend_from_slice(piece))?;
        Ok(bytes)
    }

    /// Reads `count` bytes of data, and shows `each` their part of each block.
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

    pub fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        self.bytes(N)
            .map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    pub fn utf(&mut self) -> Read<Vec<u8>> {
        let size = self.array().map(u16::from_be_bytes)?;
        Ok(super::utf8(&self.bytes(size.into())?).into_owned())
    }

    /// The object that follows the block in hand.
    pub fn object(&mut self, name: &[u8]) -> Read<Entry> {
        if !self.block.is_empty() {
            return Err(self.flaw("an object"));
        }
        let item = self.stream.item(0)?;
        Tree::new(&self.stream.objects, &mut self.progress).entry(name, item, 0)
    }

    pub fn is_empty(&mut self) -> bool {
        self.block.is_empty() && !self.stream.has_more()
    }

    /// Whatever follows the block in hand, unread.
    pub fn rest(&self) -> &'a [u8] {
        self.stream.cursor.rest()
    }

    pub fn position(&self) -> usize {
        self.stream.cursor.position() - self.block.len()
    }

    pub fn flaw(&self, expected: &'static str) -> Flaw {
        Flaw {
            at: self.position(),
            problem: Problem::Expected(expected),
        }
    }
}
