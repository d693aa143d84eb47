//! Reads a command into [`Tokens`], and finds its format by trial if that is not known.
//!
//! Any field of any command may fill a slot of the cache. So here, unlike in the other protocols,
//! every command is read in full. Reading does not change the cache, so it can be tried again with
//! more bytes or in another format.

mod flags;
mod ids;
mod reader;

use self::reader::Reader;
use super::cache::Slots;
use super::format::Format;
use super::negotiation::Negotiation;
use super::tokens::Tokens;
use crate::limits::VALUES;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// What a command is read from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// A cursor that stands at the command's type. Its positions count from the frame's start.
    cursor: Cursor<'a>,
    /// The length of the whole frame, if it starts with its size. The cursor may hold less.
    length: Option<usize>,
    /// The sender's cache, as it was before this command.
    slots: &'a Slots,
    /// Reading fails if the command needs more tokens than this.
    pub max_tokens: usize,
}

impl<'a> Source<'a> {
    /// `bytes` start with the frame, and may hold less than all of it or more. `length` is the one
    /// that the frame states, or `None` if it has no size in front.
    pub fn new(bytes: &'a [u8], length: Option<usize>, slots: &'a Slots) -> Self {
        let end = length.map_or(bytes.len(), |length| length.min(bytes.len()));
        let mut cursor = Cursor::new(&bytes[..end]);
        if length.is_some() {
            // The caller has read the size already.
            cursor.u32().ok();
        }
        Source {
            cursor,
            length,
            slots,
            max_tokens: VALUES.max,
        }
    }

    /// If the flaw is only that the frame has not all arrived, returns how many of its bytes
    /// reading needs to get further. A field that runs past the frame's own end is a real flaw.
    pub fn bytes_needed(&self, flaw: Flaw) -> Option<usize> {
        let Problem::Short(field_size) = flaw.problem else {
            return None;
        };
        let field_end = flaw.at + field_size;
        self.length
            .is_none_or(|length| field_end <= length)
            .then_some(field_end)
    }
}

/// How sure we are of the format in which a command is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    /// The format was agreed in the greetings, or is that of a greeting.
    Known,
    /// To fit, a guessed format must also account for every flag of the tight encoding.
    Guessed,
}

/// Reads a command in the agreed format, or else in the likeliest one that fits, which then becomes
/// the guess in `negotiation`. Returns the frame's length.
pub fn read(source: Source<'_>, negotiation: &mut Negotiation, tokens: &mut Tokens) -> Read<usize> {
    let Some(upper_bound) = negotiation.upper_bound else {
        return read_as(source, negotiation.format, Certainty::Known, tokens);
    };
    // A format also fits if all goes well until the bytes run out.
    let fits = |result: Read<usize>| match result {
        Ok(_) => true,
        Err(flaw) => source.bytes_needed(flaw).is_some(),
    };

    let last_guess = negotiation.format;
    let result = read_as(source, last_guess, Certainty::Guessed, tokens);
    if fits(result) {
        return result;
    }

    let last_guess_mismatch = tokens.mismatch;
    let found = upper_bound.find(|format| {
        if format == last_guess {
            Err(last_guess_mismatch)
        } else if fits(read_as(source, format, Certainty::Guessed, tokens)) {
            Ok(())
        } else {
            Err(tokens.mismatch)
        }
    });

    // If no format fits, the flaw to report is the one that the last guess runs into.
    let format = found.unwrap_or(last_guess);
    let length = read_as(source, format, Certainty::Guessed, tokens)?;
    negotiation.format = format;
    Ok(length)
}

/// Reads a command in this format, and returns the frame's length.
pub fn read_as(
    source: Source<'_>,
    format: Format,
    certainty: Certainty,
    tokens: &mut Tokens,
) -> Read<usize> {
    tokens.clear();
    Reader::new(source, format, certainty, tokens).frame()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::openwire::format::FormatMismatch;
    use crate::protocol::openwire::plausible_noise;

    /// Returns every format, from the likeliest to the least likely.
    fn all_formats() -> Vec<Format> {
        let mut formats = Vec::new();
        Format::FULLEST.find(|format| {
            formats.push(format);
            // This failure rules out no other format.
            Err(FormatMismatch {
                same_since_version: format.version,
                reached_stack_trace: true,
            })
        });
        formats
    }

    fn try_format(source: Source<'_>, format: Format) -> Result<(), FormatMismatch> {
        let mut tokens = Tokens::default();
        match read_as(source, format, Certainty::Guessed, &mut tokens) {
            Ok(_) => Ok(()),
            Err(_) => Err(tokens.mismatch),
        }
    }

    #[test]
    fn noise_is_not_tried_in_formats_that_read_it_alike() {
        // In the loose encoding, this text message of zeros is valid up to its last fields, which
        // differ by version.
        let bytes = [&[0, 0, 1, 0, 28][..], &[0; 300]].concat();
        let slots = Slots::default();
        let source = Source::new(&bytes, Some(260), &slots);

        let mut trials = 0;
        let found = Format::FULLEST.find(|format| {
            trials += 1;
            try_format(source, format)
        });
        assert_eq!(found, None);
        assert_eq!(all_formats().len(), 96);
        assert_eq!(trials, 10);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_format_that_is_skipped_would_not_fit(code in 1..35u8, rest in plausible_noise()) {
            let bytes = [&[code], &rest[..]].concat();
            let slots = Slots::default();
            let source = Source::new(&bytes, None, &slots);

            let fits = |format: &Format| try_format(source, *format).is_ok();
            let first_that_fits = all_formats().into_iter().find(fits);
            let found = Format::FULLEST.find(|format| try_format(source, format));
            prop_assert_eq!(found, first_that_fits);
        }
    }
}
