//! The part of a file that has been read and not yet passed on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Deref;

use bytes::{Bytes, BytesMut};

/// How much is read at a time. It is small enough to stay in a core's cache.
const CHUNK: usize = 256 * 1024;
/// How many lent buffers are tracked. About that many batches can be on their way through the
/// pipeline.
const MOST_LENT: usize = 16;

/// A read buffer that is lent to a batch, so that packets are not copied. It is used again once
/// that batch has been dropped, because a new buffer would have to be zeroed.
#[derive(Default)]
pub struct Window {
    buffer: BytesMut,
    /// How many bytes at the start of `buffer` hold data.
    filled: usize,
    /// The buffers that batches may still be using, the oldest first.
    lent: VecDeque<Bytes>,
}

impl Window {
    /// Reads once, and returns the number of new bytes.
    pub fn fill(&mut self, source: &mut impl Read) -> io::Result<usize> {
        if self.buffer.len() < self.filled + CHUNK / 2 {
            self.buffer.resize(self.filled + CHUNK, 0);
        }
        loop {
            match source.read(&mut self.buffer[self.filled..]) {
                Ok(count) => {
                    self.filled += count;
                    return Ok(count);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Drops the first `count` bytes.
    pub fn discard(&mut self, count: usize) {
        if count > 0 {
            self.buffer.copy_within(count..self.filled, 0);
            self.filled -= count;
        }
    }

    /// Takes out the first `count` bytes without copying them. The rest moves to another buffer.
    pub fn lend(&mut self, count: usize) -> Bytes {
        let full = std::mem::take(&mut self.buffer).freeze();
        let rest = &full[count..self.filled];

        self.buffer = self.reclaim().unwrap_or_default();
        self.buffer.resize(rest.len().max(CHUNK), 0);
        self.buffer[..rest.len()].copy_from_slice(rest);
        self.filled = rest.len();

        // A buffer that grew for a huge record is not worth keeping.
        if full.len() <= 2 * CHUNK {
            self.lent.push_back(full.clone());
        }
        full.slice(..count)
    }

    /// Takes back the oldest lent buffer, if its batch has been dropped. If it has not, and no more
    /// can be tracked, that buffer is forgotten.
    fn reclaim(&mut self) -> Option<BytesMut> {
        let is_full = self.lent.len() == MOST_LENT;
        let oldest = self
            .lent
            .pop_front_if(|oldest| oldest.is_unique() || is_full)?;
        oldest.try_into_mut().ok()
    }
}

impl Deref for Window {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loan_keeps_its_bytes_while_other_buffers_are_used_again() {
        let file: Vec<u8> = (0..10_000_000u32).map(|at| (at % 251) as u8).collect();
        let mut source = &file[..];
        let mut window = Window::default();
        let mut offset = 0;
        let mut kept = Vec::new();
        for turn in 0.. {
            if window.fill(&mut source).unwrap() == 0 {
                break;
            }
            let loan = window.lend(window.len() - 100);
            assert!(loan == file[offset..][..loan.len()]);
            if turn % 7 == 3 {
                kept.push((offset, loan.clone()));
            }
            offset += loan.len();
        }
        assert_eq!(window[..], file[offset..]);
        assert!(kept.len() > 2);
        for (offset, loan) in kept {
            assert!(loan == file[offset..][..loan.len()]);
        }
    }
}
