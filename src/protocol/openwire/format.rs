//! The formats in which commands can be encoded, and the order in which they are tried when the
//! capture does not show which one was agreed.

use super::table::LATEST;

/// The options that decide how a command's fields are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub version: u8,
    /// Whether the encoding is the tight one, rather than the loose one.
    pub tight: bool,
    /// Whether ids and destinations go through the cache.
    pub cache: bool,
    /// Whether exceptions come with their stack traces and causes.
    pub stack_traces: bool,
}

/// What the failure to read a command in one format says about other formats, which saves trying
/// most of them.
#[derive(Clone, Copy)]
pub struct FormatMismatch {
    /// The versions from this one up to the one that was tried have the same fields as far as
    /// reading got, so they would all fail in the same way.
    pub same_since_version: u8,
    /// Whether reading got as far as a stack trace. If not, that option makes no difference.
    pub reached_stack_trace: bool,
}

impl Default for FormatMismatch {
    /// Before any field has been read, nothing distinguishes the formats.
    fn default() -> Self {
        FormatMismatch {
            same_since_version: 1,
            reached_stack_trace: false,
        }
    }
}

impl Format {
    /// The latest version with every option on, which is what ActiveMQ offers by default.
    pub const FULLEST: Format = Format {
        version: LATEST,
        tight: true,
        cache: true,
        stack_traces: true,
    };
    /// The format of a `WireFormatInfo`, which is sent before anything has been agreed.
    pub const GREETING: Format = Format {
        version: 1,
        tight: false,
        cache: false,
        stack_traces: false,
    };

    /// Calls `try_format` with the formats that an offer of this one can lead to, and returns the
    /// first for which it succeeds.
    ///
    /// An agreement can only lower the version and turn options off. The likeliest formats, which
    /// are those closest to the offer, are tried first.
    pub fn find(
        self,
        mut try_format: impl FnMut(Format) -> Result<(), FormatMismatch>,
    ) -> Option<Format> {
        for &tight in outcomes_of(self.tight) {
            for &cache in outcomes_of(self.cache) {
                let encoding = Format {
                    tight,
                    cache,
                    ..self
                };
                if let Some(format) = encoding.find_version(&mut try_format) {
                    return Some(format);
                }
            }
        }
        None
    }

    /// Tries this version and the earlier ones, with and without stack traces. It skips the formats
    /// of which an earlier failure has shown that they would fail too.
    fn find_version(
        self,
        try_format: &mut impl FnMut(Format) -> Result<(), FormatMismatch>,
    ) -> Option<Format> {
        let mut version = self.version;
        while version > 0 {
            let mut ruled_out_since = 1;
            for &stack_traces in outcomes_of(self.stack_traces) {
                let format = Format {
                    version,
                    stack_traces,
                    ..self
                };
                let Err(mismatch) = try_format(format) else {
                    return Some(format);
                };
                ruled_out_since = ruled_out_since.max(mismatch.same_since_version);
                if !mismatch.reached_stack_trace {
                    break;
                }
            }
            version = ruled_out_since - 1;
        }
        None
    }
}

/// Returns the values that an option can have in the agreement, given one side's offer of it.
fn outcomes_of(offered: bool) -> &'static [bool] {
    if offered { &[true, false] } else { &[false] }
}
