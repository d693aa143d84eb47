//! `--keylog`.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use crate::capture::{Feed, KeyLogFile, Keyed, Pace};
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

    /// Has the feed bring the log's secrets ahead of the packets.
    pub fn attach(&self, feed: Feed) -> Result<Keyed, KeyLogError> {
        let Some(path) = self.path() else {
            return Ok(Keyed::new(feed, None));
        };
        let (mut log, may_grow) = (KeyLogFile::new(path), feed.pace != Pace::File);
        let complaint = match log.read() {
            Ok(text) if KeyLog::has_secrets(&text) => None,
            Ok(text) if text.trim_ascii().is_empty() || text.starts_with(b"#") && may_grow => {
                (!may_grow).then_some("is empty; the client must be started with key logging on")
            }
            Ok(text) if memchr::memmem::find(&text, b"-----BEGIN").is_some() => {
                Some("is a PEM key or certificate, not the session secrets that a client logs")
            }
            Ok(_) => Some(
                "has no line with a TLS secret, such as CLIENT_RANDOM <64 hex digits> <96 hex digits>",
            ),
            Err(cause) if may_grow && cause.kind() == ErrorKind::NotFound => {
                Some("does not exist; it will be read if it appears")
            }
            Err(cause) => {
                return Err(KeyLogError {
                    path: path.clone(),
                    cause,
                });
            }
        };
        if let Some(complaint) = complaint {
            console::warn(format_args!(
                "the key log {} {complaint}",
                Printable(path.display())
            ));
        }
        Ok(Keyed::new(feed, Some(log)))
    }
}
