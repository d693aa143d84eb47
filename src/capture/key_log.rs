//! Reads a TLS key log, which a client may still be writing.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{Batch, Feed, Input, Pace};
use crate::limits;

pub struct KeyLogFile {
    path: PathBuf,
    /// How much of it has been passed on for good.
    position: u64,
    /// Its length when it was last read.
    length: u64,
    /// Text that has yet to be passed on.
    fresh: Vec<Bytes>,
}

impl KeyLogFile {
    /// Reads nothing yet.
    pub fn new(path: &Path) -> Self {
        KeyLogFile {
            path: path.into(),
            position: 0,
            length: 0,
            fresh: vec![Bytes::new()],
        }
    }

    /// Returns the text that has been added since the last call.
    pub fn read(&mut self) -> io::Result<Bytes> {
        let mut file = File::open(&self.path)?;
        if self.position > 0 {
            file.seek(io::SeekFrom::Start(self.position))?;
        }
        let mut bytes = Vec::new();
        file.take(limits::KEY_LOG.max as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > limits::KEY_LOG.max {
            return Err(io::Error::other(format!(
                "more than the limit of {}",
                limits::KEY_LOG
            )));
        }
        // A last line may be whole without its line end, or half written, so it is read again.
        self.length = self.position + bytes.len() as u64;
        self.position += memchr::memrchr(b'\n', &bytes).map_or(0, |end| end as u64 + 1);
        Ok(self
            .fresh
            .push_mut(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into())
            .clone())
    }

    /// A log that is absent or unreadable for now may be there the next time.
    fn follow(&mut self) {
        let Some(metadata) = self
            .path
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file())
        else {
            return;
        };
        if metadata.len() < self.length {
            self.position = 0;
        }
        if metadata.len() != self.length {
            self.read().ok();
        }
    }
}

/// A feed with a log's secrets ahead of the packets that need them.
pub struct Keyed {
    pub feed: Feed,
    log: Option<KeyLogFile>,
    /// What the feed gave last, while the log's latest lines go ahead of it.
    overtaken: Option<Option<Input>>,
}

impl Keyed {
    pub fn new(feed: Feed, log: Option<KeyLogFile>) -> Self {
        Keyed {
            feed,
            log,
            overtaken: None,
        }
    }
}

impl Iterator for Keyed {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        let Some(log) = &mut self.log else {
            return self.feed.next();
        };
        if let Some(input) = self.overtaken.take() {
            return input;
        }
        let input = self.feed.next();
        log.follow();
        if log.fresh.is_empty() {
            return input;
        }
        self.overtaken = Some(input);
        let (key_logs, keys_may_follow) =
            (std::mem::take(&mut log.fresh), self.feed.pace != Pace::File);
        Some(Input::Batch(Batch {
            key_logs,
            keys_may_follow,
            ..Batch::default()
        }))
    }
}
