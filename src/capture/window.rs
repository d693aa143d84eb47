//! The part of a file that has been read and not yet passed on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Deref;

use bytes::{Bytes, BytesMut};

/// Small enough to stay in a core's cache.
const CHUNK: usize = 256 * 1024;
/// About as many as can be on their way through the pipeline.
const LOANS: usize = 16;

/// Buffers are used again once their batch is done with, because a new one has to be zeroed.
#[derive(Default)]
pub struct Window {
    buffer: BytesMut,
    filled: usize,
    /// The oldest first.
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
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => return read.inspect(|count| self.filled += count),
            }
        }
    }

    pub fn discard(&mut self, count: usize) {
        if count > 0 {
            self.buffer.copy_within(count..self.filled, 0);
            self.filled -= count;
        }
    }

    /// Takes out the first `count` bytes.
    pub fn lend(&mut self, count: usize) -> Bytes {
        let full = std::mem::take(&mut self.buffer).freeze();
        let rest = &full[count..self.filled];
        let is_crowded = self.lent.len() == LOANS;
        let returned = self
            .lent
            .pop_front_if(|oldest| oldest.is_unique() || is_crowded);
        self.buffer = returned
            .and_then(|it| it.try_into_mut().ok())
            .unwrap_or_default();
        self.buffer.resize(rest.len().max(CHUNK), 0);
        self.buffer[..rest.len()].copy_from_slice(rest);
        self.filled = rest.len();
        // One that grew for a huge record is not worth keeping.
        self.lent
            .extend((full.len() <= 2 * CHUNK).then(|| full.clone()));
        full.slice(..count)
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
        let (mut window, mut source) = (Window::default(), &file[..]);
        let (mut offset, mut kept) = (0, Vec::new());
        for turn in 0.. {
            if window.fill(&mut source).unwrap() == 0 {
                break;
            }
            let loan = window.lend(window.len() - 100);
            assert!(loan == file[offset..][..loan.len()]);
            kept.extend((turn % 7 == 3).then(|| (offset, loan.clone())));
            offset += loan.len();
        }
        assert_eq!(window[..], file[offset..]);
        assert!(
            kept.len() > 2
                && kept
                    .iter()
                    .all(|(offset, loan)| *loan == file[*offset..][..loan.len()])
        );
    }
}
