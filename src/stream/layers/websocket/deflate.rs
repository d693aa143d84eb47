//! permessage-deflate (RFC 7692): its parameters, and the inflating of one side's messages.
//!
//! A message may refer back to the 32 KiB that its side sent before it. After a late start or a
//! loss, the inflater starts with an empty window. A message that reaches further back then fails,
//! and every other is inflated correctly, so we need not know what was agreed.

use flate2::{Decompress, FlushDecompress, Status};

use super::limits::INFLATED;
use crate::limits::Limit;
use crate::model::Side;
use crate::util::budget::Share;

/// A sender takes these bytes off the end of each message. They complete an empty stored block.
pub const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

const LARGEST_WINDOW_BITS: u8 = 15;
/// About what an inflater takes, with its window.
const INFLATER_MEMORY: usize = 48 * 1024;
const OUTPUT_CHUNK: usize = 32 * 1024;

/// What one side may do when it compresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    /// Whether a message may refer back to earlier ones.
    pub takes_over_context: bool,
    /// The base 2 logarithm of how far back it may refer.
    pub window_bits: u8,
}

impl Default for Parameters {
    fn default() -> Self {
        Parameters {
            takes_over_context: true,
            window_bits: LARGEST_WINDOW_BITS,
        }
    }
}

impl Parameters {
    /// Reads the extensions of a response. Returns `None` if permessage-deflate is not among them.
    pub fn agreed(extensions: &str, role: Side) -> Option<Parameters> {
        let extensions = extensions.to_ascii_lowercase();
        let listed = extensions
            .split(',')
            .find_map(|extension| extension.trim().strip_prefix("permessage-deflate"))?;
        let mut parameters = Parameters::default();
        for parameter in listed.split(';') {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            match name.trim().strip_prefix(role.name()) {
                Some("_no_context_takeover") => parameters.takes_over_context = false,
                Some("_max_window_bits") => {
                    if let Ok(bits @ 8..=LARGEST_WINDOW_BITS) =
                        value.trim_matches([' ', '"']).parse()
                    {
                        parameters.window_bits = bits;
                    }
                }
                _ => {}
            }
        }
        Some(parameters)
    }
}

/// Why a message cannot be inflated.
pub enum Failure {
    /// The data is not valid, or refers to bytes that are not in the window.
    Data,
    Limit(&'static Limit),
}

/// Inflates the messages of one side, in order.
pub struct Inflater {
    /// The decompressor, with its window. It is made when it is first needed, since most
    /// connections do not compress.
    state: Option<Decompress>,
    memory: Share,
    /// How many bytes the current message has given.
    pub inflated: usize,
    /// Whether the current message has ended the deflate stream, so that its other bytes mean
    /// nothing.
    has_stream_ended: bool,
}

impl Inflater {
    pub fn new(memory: Share) -> Self {
        Inflater {
            state: None,
            memory,
            inflated: 0,
            has_stream_ended: false,
        }
    }

    pub fn start_message(&mut self) {
        self.inflated = 0;
        self.has_stream_ended = false;
    }

    pub fn has_window(&self) -> bool {
        self.state.is_some()
    }

    pub fn forget_window(&mut self) {
        self.state = None;
        self.memory.shrink(self.memory.size());
    }

    /// Inflates the next bytes of a message, and calls `on_output` with what they give.
    pub fn feed(
        &mut self,
        mut input: &[u8],
        mut on_output: impl FnMut(&[u8]),
    ) -> Result<(), Failure> {
        if self.has_stream_ended {
            return Ok(());
        }
        if self.state.is_none() {
            self.memory.grow(INFLATER_MEMORY).map_err(Failure::Limit)?;
        }
        let state = self.state.get_or_insert_with(|| Decompress::new(false));
        let mut output = Vec::with_capacity(OUTPUT_CHUNK);
        loop {
            let read_before = state.total_in();
            output.clear();
            let status = state
                .decompress_vec(input, &mut output, FlushDecompress::Sync)
                .map_err(|_| Failure::Data)?;
            input = &input[(state.total_in() - read_before) as usize..];
            self.inflated += output.len();
            if self.inflated > INFLATED.max {
                return Err(Failure::Limit(&INFLATED));
            }
            on_output(&output);

            if status == Status::StreamEnd {
                self.has_stream_ended = true;
                self.forget_window();
                return Ok(());
            }
            // The inflater stops early only when the output is full.
            if output.len() < output.capacity() {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_may_not_inflate_beyond_the_cap() {
        const HELLO: &[u8] = b"\xf2\x48\xcd\xc9\xc9\x07\x00";
        let mut inflater = Inflater::new(crate::util::budget::Budget::default().share());
        inflater.inflated = INFLATED.max - 5;
        let mut feed = |input| inflater.feed(input, |_| {});
        assert!(feed(HELLO).is_ok() && feed(&TAIL).is_ok());
        assert!(matches!(feed(HELLO), Err(Failure::Limit(_))));
    }

    #[test]
    fn each_side_has_its_own_parameters() {
        let agreed = "x-other, Permessage-Deflate; server_no_context_takeover; client_max_window_bits=\"10\"";
        let of = |role| {
            let parameters = Parameters::agreed(agreed, role).unwrap();
            (parameters.takes_over_context, parameters.window_bits)
        };
        assert_eq!(Side::BOTH.map(of), [(true, 10), (false, 15)]);
        assert_eq!(Parameters::agreed("x-other", Side::Client), None);
    }
}
