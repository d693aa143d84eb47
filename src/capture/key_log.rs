//! Reads a TLS key log, which a client may still be writing.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Batch, Feed, Input, Pace};
use crate::limits;

/// A client logs its secrets just after it has used them, and the log may travel on from there.
const DELAY: Duration = Duration::from_secs(2);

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
        KeyLogFile { path: path.into(), position: 0, length: 0, fresh: vec![Bytes::new()] }
    }

    /// Gives the text that has been added since the last call.
    pub fn read(&mut self) -> io::Result<Bytes> {
        let mut file = File::open(&self.path)?;
        if self.position > 0 {
            file.seek(io::SeekFrom::Start(self.position))?;
        }
        let mut bytes = Vec::new();
        file.take(limits::KEY_LOG.max as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limits::KEY_LOG.max {
            return Err(io::Error::other(format!("more than the limit of {}", limits::KEY_LOG)));
        }
        // A last line may be whole without its line end, or half written, so it is read again.
        self.length = self.position + bytes.len() as u64;
        self.position += memchr::memrchr(b'\n', &bytes).map_or(0, |end| end as u64 + 1);
        Ok(self.fresh.push_mut(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into()).clone())
    }

    /// A log that is absent or unreadable for now may be there the next time.
    fn follow(&mut self) {
        let Some(metadata) = self.path.metadata().ok().filter(|metadata| metadata.is_file()) else { return };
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
    /// Inputs that wait for the log to catch up, and since when.
    delayed: VecDeque<(Instant, Input)>,
    delayed_bytes: usize,
}

impl Keyed {
    pub fn new(feed: Feed, log: Option<KeyLogFile>) -> Self {
        Keyed { feed, log, delayed: VecDeque::new(), delayed_bytes: 0 }
    }
}

impl Iterator for Keyed {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        let Some(log) = &mut self.log else { return self.feed.next() };
        let size = |input: &Input| if let Input::Batch(batch) = input { batch.footprint() } else { 0 };
        let delay = if self.feed.pace == Pace::File { Duration::ZERO } else { DELAY };
        while self.delayed.front().is_none_or(|(since, _)| since.elapsed() < delay)
            && self.delayed_bytes < limits::AWAITING_SECRETS
            && let Some(input) = self.feed.next()
        {
            self.delayed_bytes += size(&input);
            self.delayed.push_back((Instant::now(), input));
        }
        if let Some((_, Input::Batch(_))) = self.delayed.front() {
            log.follow();
        }
        if !log.fresh.is_empty() {
            return Some(Input::Batch(Batch {
                key_logs: std::mem::take(&mut log.fresh),
                ..Batch::default()
            }));
        }
        let (_, input) = self.delayed.pop_front()?;
        self.delayed_bytes -= size(&input);
        Some(input)
    }
}
