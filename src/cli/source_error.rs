//! The ways in which the files, the interface or the relay can fail to open.

use crate::capture::OpenError;
use crate::capture::live::LiveError;
use crate::capture::relay::{RelayError, Target, TargetError, TlsError};

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    File(#[from] OpenError),
    #[error(transparent)]
    Live(#[from] LiveError),
    #[error(transparent)]
    Relay(#[from] RelayError),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(
        "the flags for TLS towards the broker do not apply, since --upstream is in the clear\nFor TLS, write it as tls://{0}."
    )]
    TlsFlagsWithoutTls(Target),
    #[error(
        "nothing to read\nName a capture file, - for standard input, an interface with -i, or a relay with --listen; see --help."
    )]
    NoInput,
    #[error(
        "-f filters a live capture, so it needs -i\nTo filter a file or a pipe, use -Y or --conn."
    )]
    FilterWithoutInterface,
    #[error("--duration ends a live capture or a pipe\nTo read only the start of a file, use -c.")]
    DurationOfFile,
}
