//! The caps that only some body formats need, and a count of what one body has decoded to.

use std::time::Duration;

use crate::limits::{INFLATED, Limit, MIB, VALUES, limit};
use crate::util::cursor::{Flaw, Problem, Read};

/// A compressed body can hold another, and even itself.
pub const LAYERS: Limit = limit(4, "encodings around one body");
/// What the values of one body may add up to. Shared references can repeat a long string.
pub const OUTPUT: Limit = limit(INFLATED.max, "of output from one body");
/// Far more than any schema, so that a device or a capture given by mistake is not read whole.
pub const SCHEMA_FILE: Limit = limit(32 * MIB, "in one schema");

/// The time that `--decode-with` has for one body. A Java program takes a second or two to start.
pub const DECODER_TIME: Duration = Duration::from_secs(5);
/// A decoder that has overrun its time or its output this often is not run again.
pub const DECODER_OVERRUNS: u32 = 3;
/// This much of a decoder's answers is kept, so that a delivery gets the answer for its publish.
pub const DECODER_ANSWERS: usize = 32 * MIB;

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

pub fn beyond(limit: &'static Limit) -> Flaw {
    Flaw {
        at: 0,
        problem: Problem::Beyond(limit),
    }
}

/// Turns a flaw in a body of this format into a sentence for the user.
pub fn explain(format: &str, Flaw { at, problem }: Flaw) -> String {
    match problem {
        Problem::Beyond(_) => problem.to_string(),
        _ => format!("not valid {format}: at byte {at}, {problem}"),
    }
}
