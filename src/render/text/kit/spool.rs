//! Keeps what a complete view cannot show until the end, in a temporary file once there is much of it.

use std::cell::RefCell;

use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::Text;
use crate::views::in_temporary_file;

const IN_MEMORY: usize = 1 << 20;
/// Neither can occur in a `Text`.
const CELL_END: char = '\x1f';
const ROW_END: char = '\x1e';

/// Rows of cells on their way to a [`RowSpool`].
#[derive(Clone, Default)]
pub struct RowBlock(String);

impl RowBlock {
    pub fn push<'a>(&mut self, number: u64, cells: impl IntoIterator<Item = &'a Text>) {
        self.0.push_str(itoa::Buffer::new().format(number));
        for cell in cells {
            self.0.push(CELL_END);
            self.0.push_str(cell.marked());
        }
        self.0.push(ROW_END);
    }

    pub fn append(&mut self, other: &RowBlock) {
        self.0.push_str(&other.0);
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Each row's number and cells.
    pub fn rows(&self) -> impl Iterator<Item = (u64, Vec<Text>)> {
        self.0.split_terminator(ROW_END).map(|row| {
            let mut cells = row.split(CELL_END);
            let number = cells
                .next()
                .and_then(|number| number.parse().ok())
                .unwrap_or_default();
            (number, cells.map(Text::from_marked).collect())
        })
    }
}

/// Gives blocks back in the order of their keys. Only the keys stay in memory.
pub struct RowSpool<K> {
    file: RefCell<SpooledTempFile>,
    /// With each block's offset and size.
    index: Vec<(K, u64, usize)>,
    end: u64,
    error: Option<io::Error>,
}

impl<K> Default for RowSpool<K> {
    fn default() -> Self {
        RowSpool {
            file: RefCell::new(SpooledTempFile::new(IN_MEMORY)),
            index: Vec::new(),
            end: 0,
            error: None,
        }
    }
}

impl<K: Ord + Copy> RowSpool<K> {
    pub fn put(&mut self, key: K, block: &RowBlock) {
        let file = self.file.get_mut();
        match file
            .seek(SeekFrom::Start(self.end))
            .and_then(|_| file.write_all(block.0.as_bytes()))
        {
            Ok(()) => self.index.push((key, self.end, block.size())),
            Err(error) => self.error = Some(in_temporary_file(error)),
        }
        self.end += block.size() as u64;
    }

    /// Returns the latest error since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// Merges in blocks that are `unfinished`. Those with the same key come in the order of their making.
    pub fn blocks(
        &self,
        mut unfinished: Vec<(K, RowBlock)>,
    ) -> impl Iterator<Item = io::Result<(K, RowBlock)>> {
        let mut shelved: Vec<_> = self.index.iter().collect();
        shelved.sort_unstable();
        unfinished.sort_by_key(|(key, _)| *key);
        let (mut shelved, mut unfinished) = (
            shelved.into_iter().peekable(),
            unfinished.into_iter().peekable(),
        );
        std::iter::from_fn(move || {
            match shelved.next_if(|it| unfinished.peek().is_none_or(|(key, _)| it.0 <= *key)) {
                Some(&(key, offset, size)) => Some(
                    self.read(offset, size)
                        .map(|block| (key, block))
                        .map_err(in_temporary_file),
                ),
                None => unfinished.next().map(Ok),
            }
        })
    }

    /// A reader for each block with that key, in the order in which they were put.
    pub fn under(&self, key: K) -> Vec<impl Fn() -> io::Result<RowBlock>> {
        let places = self.index.iter().filter(|it| it.0 == key);
        places
            .map(|&(_, offset, size)| move || self.read(offset, size).map_err(in_temporary_file))
            .collect()
    }

    fn read(&self, offset: u64, size: usize) -> io::Result<RowBlock> {
        let (mut file, mut bytes) = (self.file.borrow_mut(), vec![0; size]);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        String::from_utf8(bytes)
            .map(RowBlock)
            .map_err(io::Error::other)
    }
}
