//! Compresses a message again with its masks applied, into exactly as many bytes as it had.
//!
//! Later messages refer back to a password that has been overwritten. Left as they are, they would
//! inflate wrongly, and would show which of their words the password contains. So we keep the
//! window that a reader of the saved file will have, and leave a message as it is only if it then
//! inflates to exactly its masked text.
//!
//! Filler compresses well, so a new message is mostly shorter, and empty blocks pad it. If it is
//! longer, a client's message takes the four bytes of its masking key as well. Failing that, the
//! message is left out: it becomes nothing but padding.

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::bits::Bits;
use super::{BLANK, shortest};
use crate::model::{Mask, Sensitive};
use crate::stream::layers::websocket::deflate::{Parameters, TAIL};
use crate::stream::layers::websocket::frame::Header;

/// A longer text does better with codes of its own, and would make the exact search slow.
const LONGEST_FOR_FIXED_CODES: usize = 8 * 1024;
/// The compression levels that are tried. Their results differ by a few bits, and the highest level
/// does not always give the shortest.
const LEVELS: [u32; 4] = [6, 9, 7, 4];
/// The room for the two empty blocks that end the compressor's output.
const ROOM_FOR_FLUSHES: usize = 16;
/// The compressor has no smaller window. With this one, it refers back by less than 256 bytes.
const SMALLEST_WINDOW_BITS: u8 = 9;

/// A compressed message as it was sent.
pub struct Original {
    first_header: Header,
    /// The payloads of its frames, unmasked.
    pub deflated: Vec<u8>,
    pub plain: Vec<u8>,
}

/// What is saved in place of a compressed message.
pub struct Rewritten {
    /// What replaces the header of the first frame, if that has given up its key.
    pub first_header: Option<Vec<u8>>,
    /// What replaces the payloads, before masking.
    pub payload: Vec<u8>,
    /// What it was rewritten to hide.
    pub hides: Sensitive,
}

/// Rewrites the messages of one side, in order.
#[derive(Default)]
pub struct Rewriter {
    pub parameters: Parameters,
    /// The end of what the saved messages inflate to.
    history: Vec<u8>,
    /// What the latest mask has hidden.
    last_hidden: Option<Sensitive>,
}

impl Original {
    pub fn new(first_header: Header) -> Self {
        Original {
            first_header,
            deflated: Vec::new(),
            plain: Vec::new(),
        }
    }
}

impl Rewriter {
    pub fn forget_window(&mut self) {
        self.history = Vec::new();
    }

    /// Returns `None` if the message can be saved as it is. The masks' offsets are within the
    /// message's plain text.
    pub fn rewrite(&mut self, original: Original, masks: &[Mask]) -> Option<Rewritten> {
        let Original {
            first_header,
            deflated,
            plain: mut text,
        } = original;
        apply_without_pseudonyms(masks, &mut text);
        let credential = masks.iter().find(|mask| mask.kind == Sensitive::Credential);
        if let Some(mask) = credential.or(masks.first()) {
            self.last_hidden = Some(mask.kind);
        }
        if self.inflates_to(&deflated, &text) {
            self.remember(&text);
            return None;
        }

        let hides = self.last_hidden.unwrap_or(Sensitive::Undecoded);
        let length = deflated.len();
        let fitted = self
            .compress(&text, length)
            .map(|payload| (None, payload))
            .or_else(|| self.compress_over_key(&text, length, &first_header));
        let Some((first_header, payload)) = fitted else {
            return Some(left_out(length));
        };
        self.remember(&text);
        Some(Rewritten {
            first_header,
            payload,
            hides,
        })
    }

    fn window_size(&self) -> usize {
        1 << self.parameters.window_bits
    }

    fn window(&self) -> &[u8] {
        &self.history[self.history.len().saturating_sub(self.window_size())..]
    }

    /// Adds a saved message's text to the history, if later messages may refer back to it.
    fn remember(&mut self, text: &[u8]) {
        if !self.parameters.takes_over_context {
            return;
        }
        let size = self.window_size();
        if self.history.len() > size + size / 2 {
            self.history.drain(..self.history.len() - size);
        }
        self.history
            .extend_from_slice(&text[text.len().saturating_sub(size)..]);
    }

    /// Returns whether a reader of the saved file would inflate the message to exactly this text.
    fn inflates_to(&self, message: &[u8], text: &[u8]) -> bool {
        let mut inflater = Decompress::new(false);
        let mut output = Vec::with_capacity(text.len() + 1);
        let input = [message, &TAIL].concat();
        inflater.set_dictionary(self.window()).is_ok()
            && inflater
                .decompress_vec(&input, &mut output, FlushDecompress::Sync)
                .is_ok()
            && output == text
    }

    /// Returns a message of exactly `length` bytes that inflates to the text.
    fn compress(&self, text: &[u8], length: usize) -> Option<Vec<u8>> {
        let by_library = |level| self.blocks(text, level, length)?.padded_to(length);
        let with_fixed_codes = || {
            (text.len() <= LONGEST_FOR_FIXED_CODES)
                .then(|| shortest::compress(self.window(), text, self.window_size(), length))?
        };
        LEVELS
            .into_iter()
            .find_map(by_library)
            .or_else(with_fixed_codes)
            .filter(|message| self.inflates_to(message, text))
    }

    /// Returns the bytes for the first header and for the payloads, if the text fits once the first
    /// frame has no key. Its payload then starts within the old header.
    fn compress_over_key(
        &self,
        text: &[u8],
        length: usize,
        header: &Header,
    ) -> Option<(Option<Vec<u8>>, Vec<u8>)> {
        header.key?;
        let mut new_header = header.without_key();
        let gained = header.length.checked_sub(new_header.len())?;
        let mut payload = self.compress(text, length + gained)?;
        new_header.extend(payload.drain(..gained));
        Some((Some(new_header), payload))
    }

    /// Compresses the text at one level. Returns `None` if it takes much more than `length` bytes.
    fn blocks(&self, text: &[u8], level: u32, length: usize) -> Option<Bits> {
        let window_bits = self.parameters.window_bits.max(SMALLEST_WINDOW_BITS);
        let mut deflater =
            Compress::new_with_window_bits(Compression::new(level), false, window_bits);
        deflater.set_dictionary(self.window()).ok()?;
        // The two flushes add the empty blocks that show where the others end.
        let mut output = Vec::with_capacity(length + ROOM_FOR_FLUSHES);
        for (input, flush) in [(text, FlushCompress::Partial), (&[], FlushCompress::Sync)] {
            deflater.compress_vec(input, &mut output, flush).ok()?;
            if output.len() == output.capacity() {
                return None;
            }
        }
        Bits::before_empty_blocks(output)
    }
}

/// Applies the masks, with filler in place of the pseudonyms of `--redact`. Those do not compress,
/// so with them many messages would no longer fit.
fn apply_without_pseudonyms(masks: &[Mask], text: &mut [u8]) {
    let mut previous = 0..0;
    for mask in masks {
        // The pseudonym of a body is a second mask, within the one that hides the body.
        let is_pseudonym = mask.kind == Sensitive::Value
            || (mask.kind == Sensitive::Body && previous.contains(&mask.range.start));
        if is_pseudonym {
            Mask::new(mask.kind, mask.range.clone()).apply(text);
        } else {
            mask.apply(text);
            previous = mask.range.clone();
        }
    }
}

/// Returns a message that inflates to nothing. At a few short lengths there is none, and the
/// message does not inflate at all.
fn left_out(length: usize) -> Rewritten {
    let padding = Bits::default().padded_to(length);
    Rewritten {
        first_header: None,
        payload: padding.unwrap_or_else(|| vec![BLANK; length]),
        hides: Sensitive::Undecoded,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_fills_every_length_from_its_shortest_on() {
        let mut rewriter = Rewriter::default();
        rewriter.remember(b"SEND\ndestination:/queue/orders\nreceipt:1\n\n\xe2\x82\xac 12\0");
        let long = [&b"destination:"[..], &[b'*'; 700], b"\xff/queue/"].concat();
        for text in [
            &b"SEND\ndestination:/queue/orders\nreceipt:2\n\n******\0"[..],
            &long,
        ] {
            let fits = |length| {
                rewriter
                    .compress(text, length)
                    .is_some_and(|it| it.len() == length)
            };
            let shortest = (1..30).find(|&length| fits(length)).unwrap();
            assert_eq!((shortest..200).find(|&length| !fits(length)), None);
        }
    }

    #[test]
    fn the_fixed_codes_are_right_for_every_length_and_class_of_distance() {
        let noise =
            (0..20_000u32).map(|n| (n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 24) as u8);
        let mut rewriter = Rewriter::default();
        rewriter.remember(&noise.collect::<Vec<_>>());
        let window = rewriter.window();
        for length in 3..=260 {
            let start = window.len() - length - (length - 3).pow(2) * 2 / 7;
            let text = &window[start..start + length];
            let message = shortest::compress(window, text, 1 << 15, 24).unwrap();
            assert!(rewriter.inflates_to(&message, text), "{length}");
        }
    }
}
