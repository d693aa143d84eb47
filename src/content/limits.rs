//! The caps that only some body formats need, and a count of what one body has decoded to.

use std::io;
use std::time::Duration;

use crate::limits::{INFLATED, Limit, MIB, VALUES, limit};
use crate::util::cursor::{Flaw, Problem, Read};

/// How many encodings are undone. A compressed body can hold another, and even itself.
pub const ENCODINGS: Limit = limit(4, "encodings around one body");
/// What the values of one body may add up to. Shared references can repeat a long string.
pub const OUTPUT: Limit = limit(INFLATED.max, "of output from one body");
/// The largest XML body. A document is held several times over: as text, as a value, and indented.
pub const XML_DOCUMENT: Limit = limit(32 * MIB, "in one XML document");
/// What the data of all the events in a body may add up to: decoded, decompressed, and as JSON.
pub const EVENT_DATA: Limit = limit(16 * MIB, "of data in the CloudEvents of one body");
/// The largest file for `--proto`. It is far more than any schema needs, and keeps a device or a
/// capture that was given by mistake from being read whole.
pub const SCHEMA_FILE: Limit = limit(32 * MIB, "in one schema");

/// The time that `--decode-with` has for one body. A Java program takes a second or two to start.
pub const DECODER_TIME: Duration = Duration::from_secs(5);
/// A decoder that has overrun its time or its output this often is not run again.
pub const DECODER_OVERRUNS: u32 = 3;
/// This much of a decoder's answers is kept, so that a delivery gets the answer for its publish.
pub const DECODER_ANSWERS: usize = 32 * MIB;

/// Why a body could not be read. Each holds a sentence for the user.
pub enum Failure {
    /// It is not what it was taken for.
    Invalid(String),
    /// It may be valid, but goes beyond one of our caps.
    Beyond(String),
}

impl Failure {
    pub fn beyond(limit: &Limit) -> Self {
        Failure::Beyond(format!("more than the limit of {limit}"))
    }
}

impl From<Failure> for String {
    fn from((Failure::Invalid(sentence) | Failure::Beyond(sentence)): Failure) -> String {
        sentence
    }
}

/// Converts the outcome of reading a body in a format that was only guessed. If the body is not
/// valid, the guess was wrong, which gives `None` and is no error.
pub fn guessed<T>(outcome: Result<T, Failure>) -> Result<Option<T>, String> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Failure::Invalid(_)) => Ok(None),
        Err(Failure::Beyond(sentence)) => Err(sentence),
    }
}

/// How many more bytes one body may decode to. The bytes of a step that fails are used up too.
pub struct Room {
    pub limit: &'static Limit,
    left: usize,
}

impl Room {
    pub fn new(limit: &'static Limit) -> Self {
        Room {
            limit,
            left: limit.max,
        }
    }

    pub fn left(&self) -> usize {
        self.left
    }

    /// Uses up this many bytes. If fewer are left, it fails with `FileTooLarge` and leaves none.
    pub fn take(&mut self, size: usize) -> io::Result<()> {
        let left = self.left.checked_sub(size);
        self.left = left.unwrap_or(0);
        left.map(drop).ok_or(io::ErrorKind::FileTooLarge.into())
    }
}

/// Counts the values that are made of one body, and their size, against the caps.
#[derive(Default)]
pub struct Budget {
    values: usize,
    size: usize,
}

impl Budget {
    /// The bytes that a value counts for, besides its name and its text.
    const VALUE_OVERHEAD: usize = 32;

    /// Counts one value, whose name and text have this size.
    pub fn spend(&mut self, size: usize) -> Read<()> {
        self.values += 1;
        self.size += Self::VALUE_OVERHEAD + size;
        if self.values > VALUES.max {
            Err(beyond(&VALUES))
        } else if self.size > OUTPUT.max {
            Err(beyond(&OUTPUT))
        } else {
            Ok(())
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

/// Returns the error for a body that exceeds this limit, at no particular position.
pub fn beyond(limit: &'static Limit) -> Flaw {
    Flaw {
        at: 0,
        problem: Problem::Beyond(limit),
    }
}

/// Puts a flaw in a body of this format into words.
pub fn explain(format: &str, Flaw { at, problem }: Flaw) -> Failure {
    match problem {
        Problem::Beyond(limit) => Failure::beyond(limit),
        _ => Failure::Invalid(format!("not valid {format}: at byte {at}, {problem}")),
    }
}
