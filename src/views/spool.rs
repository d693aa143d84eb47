//! Keeps any number of rows until the capture has ended, in a temporary file once they are many.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

use super::temporary_file::in_temporary_file;

/// Rows move to a file once they take this many bytes.
const IN_MEMORY: usize = 1 << 20;

/// Gives rows back in the order of their keys. Only the keys stay in memory.
pub struct Spool<K, T> {
    file: RefCell<SpooledTempFile>,
    index: Vec<(K, Place)>,
    /// The size of the file.
    end: u64,
    error: Option<io::Error>,
    rows: PhantomData<T>,
}

/// Where a row lies in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    offset: u64,
    size: usize,
}

impl<K, T> Default for Spool<K, T> {
    fn default() -> Self {
        Spool {
            file: RefCell::new(SpooledTempFile::new(IN_MEMORY)),
            index: Vec::new(),
            end: 0,
            error: None,
            rows: PhantomData,
        }
    }
}

impl<K: Ord + Copy, T: Serialize + DeserializeOwned> Spool<K, T> {
    /// Adds a row. If that fails, the error is kept for [`check`](Self::check).
    pub fn put(&mut self, key: K, row: &T) {
        match self.append(row) {
            Ok(place) => self.index.push((key, place)),
            Err(error) => self.error = Some(in_temporary_file(error)),
        }
    }

    /// Returns the latest error since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// Returns all rows, merged with the `unfinished` ones that the caller still holds. Rows with
    /// the same key come in the order in which they were put, and the unfinished ones last.
    pub fn rows(&self, mut unfinished: Vec<(K, T)>) -> impl Iterator<Item = io::Result<(K, T)>> {
        let mut spooled = self.index.clone();
        spooled.sort_unstable();
        unfinished.sort_by_key(|(key, _)| *key);
        let mut spooled = spooled.into_iter().peekable();
        let mut unfinished = unfinished.into_iter().peekable();
        std::iter::from_fn(move || {
            let next_unfinished = unfinished.peek().map(|(key, _)| *key);
            match spooled.next_if(|(key, _)| next_unfinished.is_none_or(|next| *key <= next)) {
                Some((key, place)) => Some(self.read(place).map(|row| (key, row))),
                None => unfinished.next().map(Ok),
            }
        })
    }

    /// Returns a reader for each row with this key, in the order in which they were put.
    pub fn readers(&self, key: K) -> Vec<impl Fn() -> io::Result<T>> {
        let found = self.index.iter().filter(|(other, _)| *other == key);
        found.map(|&(_, place)| move || self.read(place)).collect()
    }

    fn append(&mut self, row: &T) -> io::Result<Place> {
        let bytes = postcard::to_stdvec(row).map_err(io::Error::other)?;
        let place = Place {
            offset: self.end,
            size: bytes.len(),
        };
        let file = self.file.get_mut();
        file.seek(SeekFrom::Start(place.offset))?;
        file.write_all(&bytes)?;
        self.end += bytes.len() as u64;
        Ok(place)
    }

    fn read(&self, place: Place) -> io::Result<T> {
        let mut file = self.file.borrow_mut();
        let mut bytes = vec![0; place.size];
        file.seek(SeekFrom::Start(place.offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(in_temporary_file)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
