//! The flag `--keylog`, and the warnings about a key log that cannot be of use.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use memchr::memmem;

use crate::capture::{Feed, FeedWithKeyLog, KeyLogFile, Pace};
use crate::console::{self, Printable};
use crate::stream::KeyLog;

#[derive(clap::Args)]
pub struct KeyLogFlag {
    /// TLS secrets in the SSLKEYLOGFILE format. It may grow during a live capture
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    keylog: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read the key log {}: {cause}", Printable(.path.display()))]
pub struct KeyLogError {
    path: PathBuf,
    cause: io::Error,
}

impl KeyLogFlag {
    pub fn path(&self) -> Option<&PathBuf> {
        self.keylog.as_ref()
    }

    /// Wraps the feed so that it delivers the key log's secrets ahead of the packets.
    pub fn attach(&self, feed: Feed) -> Result<FeedWithKeyLog, KeyLogError> {
        let Some(path) = self.path() else {
            return Ok(FeedWithKeyLog::new(feed, None));
        };
        let mut log = KeyLogFile::new(path);
        let problem = match log.read() {
            Ok(text) => problem_with_content(&text, feed.pace),
            Err(cause) if feed.pace != Pace::File && cause.kind() == ErrorKind::NotFound => {
                Some("does not exist; it will be read if it appears")
            }
            Err(cause) => {
                let path = path.clone();
                return Err(KeyLogError { path, cause });
            }
        };
        if let Some(problem) = problem {
            let path = Printable(path.display());
            console::warn(format_args!("the key log {path} {problem}"));
        }
        Ok(FeedWithKeyLog::new(feed, Some(log)))
    }
}

/// Returns what is wrong with a key log that holds this text, as the end of a sentence.
fn problem_with_content(text: &[u8], pace: Pace) -> Option<&'static str> {
    let is_empty = text.trim_ascii().is_empty();
    // During a running capture, the client may not have logged its first secret yet.
    let may_get_secrets = pace != Pace::File && (is_empty || text.starts_with(b"#"));
    if KeyLog::has_secrets(text) || may_get_secrets {
        None
    } else if is_empty {
        Some("is empty; the client must be started with key logging on")
    } else if memmem::find(text, b"-----BEGIN").is_some() {
        Some("is a PEM key or certificate, not the session secrets that a client logs")
    } else {
        Some("has no line with a TLS secret, such as CLIENT_RANDOM <64 hex digits> <96 hex digits>")
    }
}
