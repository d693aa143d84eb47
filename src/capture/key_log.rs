//! Reads a TLS key log, which a client may still be writing.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{Batch, Feed, Input, Pace};
use crate::limits::KEY_LOG;
use crate::util::read::read_up_to;

/// A key log, and how much of it has been read.
pub struct KeyLogFile {
    path: PathBuf,
    /// The offset after the last whole line that has been read, at which the next read starts.
    position: u64,
    /// The encoding that its byte order mark names, which later reads do not see again.
    encoding: &'static Encoding,
    /// Its length when it was last read.
    length: u64,
    /// Text that has been read, and that [`FeedWithKeyLog`] has yet to pass on.
    pending: Vec<Bytes>,
}

impl KeyLogFile {
    /// Does not open the file yet, since it may appear later.
    pub fn new(path: &Path) -> Self {
        KeyLogFile {
            path: path.into(),
            position: 0,
            encoding: UTF_8,
            length: 0,
            // Even an empty entry shows the decryptor that a key log was given.
            pending: vec![Bytes::new()],
        }
    }

    /// Returns the text that has been added since the last call, and queues it to be passed on.
    pub fn read(&mut self) -> io::Result<Bytes> {
        let mut file = File::open(&self.path)?;
        if self.position > 0 {
            file.seek(io::SeekFrom::Start(self.position))?;
        }
        let bytes = read_up_to(file, KEY_LOG.max)?
            .ok_or_else(|| io::Error::other(format!("more than the limit of {KEY_LOG}")))?;
        self.length = self.position + bytes.len() as u64;
        if self.position == 0 {
            self.encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
        }
        // A last line without a line end may be whole or half written. So it is passed on now, and
        // read again the next time.
        self.position += length_of_whole_lines(&bytes, self.encoding) as u64;

        let (text, _) = self.encoding.decode_with_bom_removal(&bytes);
        let text = Bytes::from(text.into_owned());
        self.pending.push(text.clone());
        Ok(text)
    }

    /// Reads the log again if its length has changed. Errors are ignored, since a log that is
    /// absent or unreadable now may be there the next time.
    fn follow(&mut self) {
        let metadata = match self.path.metadata() {
            Ok(metadata) if metadata.is_file() => metadata,
            _ => return,
        };
        if metadata.len() < self.length {
            // The log has been truncated or replaced.
            self.position = 0;
        }
        if metadata.len() != self.length {
            self.read().ok();
        }
    }
}

/// Returns the number of bytes up to and including the last line end.
fn length_of_whole_lines(bytes: &[u8], encoding: &'static Encoding) -> usize {
    let line_end: &[u8] = match encoding {
        _ if encoding == UTF_16LE => b"\n\0",
        _ if encoding == UTF_16BE => b"\0\n",
        _ => b"\n",
    };
    let mut units = bytes.chunks_exact(line_end.len());
    let last = units.rposition(|unit| unit == line_end);
    last.map_or(0, |last| (last + 1) * line_end.len())
}

/// A feed into which a key log's new lines are inserted, ahead of the packets that need them.
pub struct FeedWithKeyLog {
    pub feed: Feed,
    log: Option<KeyLogFile>,
    /// The feed's latest result, kept while the log's new lines go first. `Some(None)` is the
    /// feed's end.
    overtaken: Option<Option<Input>>,
}

impl FeedWithKeyLog {
    pub fn new(feed: Feed, log: Option<KeyLogFile>) -> Self {
        FeedWithKeyLog {
            feed,
            log,
            overtaken: None,
        }
    }
}

impl Iterator for FeedWithKeyLog {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        let Some(log) = &mut self.log else {
            return self.feed.next();
        };
        if let Some(input) = self.overtaken.take() {
            return input;
        }
        // The log is read after the packets, so that it has every secret that was logged before
        // them.
        let input = self.feed.next();
        log.follow();
        if log.pending.is_empty() {
            return input;
        }
        self.overtaken = Some(input);
        Some(Input::Batch(Batch {
            key_logs: std::mem::take(&mut log.pending),
            keys_may_follow: self.feed.pace != Pace::File,
            ..Batch::default()
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_log_keeps_its_encoding_however_it_grows() {
        let text = "\u{feff}first\r\nsecond\r\nthird\r\n";
        let little_endian = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let big_endian = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
        for bytes in [text.as_bytes(), &little_endian, &big_endian] {
            for step in 1..bytes.len() {
                let mut file = tempfile::NamedTempFile::new().unwrap();
                let mut log = KeyLogFile::new(file.path());
                let mut whole_lines = String::new();
                for piece in bytes.chunks(step) {
                    file.write_all(piece).unwrap();
                    let read = log.read().unwrap();
                    let lines = str::from_utf8(&read).unwrap().split_inclusive('\n');
                    whole_lines.extend(lines.filter(|line| line.ends_with('\n')));
                }
                assert_eq!(whole_lines, "first\r\nsecond\r\nthird\r\n", "{step}");
            }
        }
    }
}
