//! Reads a whole file into memory, unless it is too large.

use std::io::{self, Read};

/// Reads `source` to its end. Returns `None` as soon as it has given more than `max` bytes, so a
/// pipe or a device that never ends is refused too.
pub fn read_up_to(source: impl Read, max: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(max as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= max).then_some(bytes))
}
