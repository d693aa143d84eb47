//! Text that is safe to show on a terminal. This is the one place where wire text is escaped.

use std::fmt::{self, Write};

use super::ink::{Ink, stand_in};
use super::marks::{Mark, VERBATIM, is_mark};
use crate::console;

/// Most texts are a cell or a phrase, and fit in this many bytes without growing.
const USUAL_SIZE: usize = 72;

/// One or more lines with their colours. Its writing methods return it, so that calls can be
/// chained.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    /// The text and its [marks](super::marks) in UTF-8. They are kept as bytes, so that ASCII from
    /// the wire is checked only once.
    pub(super) marked: Vec<u8>,
    /// The text is for an output without colour, so no marks of ink are added.
    pub(super) colourless: bool,
}

/// Like `format!`, with an optional [`Ink`] first. The arguments are escaped.
macro_rules! text {
    ($format:literal $($arguments:tt)*) => {
        $crate::render::text::kit::Text::of($crate::render::text::kit::Ink::Plain, format_args!($format $($arguments)*))
    };
    ($ink:expr, $($arguments:tt)*) => {
        $crate::render::text::kit::Text::of($ink, format_args!($($arguments)*))
    };
}
pub(crate) use text;

impl Text {
    /// Makes an empty text with room for a cell or a phrase.
    pub fn new() -> Text {
        Text::with_capacity(USUAL_SIZE)
    }

    /// Makes the text of a value in one ink. The value is escaped.
    pub fn of(ink: Ink, value: impl fmt::Display) -> Text {
        Text::build(|text| text.paint(ink, value))
    }

    pub fn from_wire(bytes: impl AsRef<[u8]>) -> Text {
        Text::build(|text| text.wire(bytes))
    }

    /// Returns at most `limit` bytes from the wire, escaped, with an ellipsis if there are more.
    pub fn from_wire_up_to(bytes: &[u8], limit: usize) -> Text {
        Text::build(|text| text.wire_up_to(bytes, limit))
    }

    /// Makes an empty text with this capacity, which keeps its inks.
    pub fn with_capacity(bytes: usize) -> Text {
        Text {
            marked: Vec::with_capacity(bytes),
            colourless: false,
        }
    }

    /// Makes a text by writing to an empty one.
    pub fn build(write: impl FnOnce(&mut Text) -> &mut Text) -> Text {
        let mut text = Text::new();
        write(&mut text);
        text
    }

    /// Joins the parts that are not empty, with `separator` between them.
    pub fn join(parts: impl IntoIterator<Item = Text>, separator: &'static str) -> Text {
        let mut joined = Text::default();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            if joined.marked.is_empty() {
                joined.marked = part.marked;
            } else {
                joined.put(separator).append(&part);
            }
        }
        joined
    }

    /// Appends words of our own, which need no escaping.
    #[inline]
    pub fn put(&mut self, words: &'static str) -> &mut Self {
        self.push(words.as_bytes())
    }

    #[inline]
    pub(super) fn push(&mut self, safe: &[u8]) -> &mut Self {
        self.marked.extend_from_slice(safe);
        self
    }

    fn push_char(&mut self, safe: char) {
        self.push(safe.encode_utf8(&mut [0; 4]).as_bytes());
    }

    /// Appends the separator, unless the text is still empty.
    pub fn separate(&mut self, separator: &'static str) -> &mut Self {
        if self.is_empty() {
            self
        } else {
            self.put(separator)
        }
    }

    pub fn append(&mut self, other: &Text) -> &mut Self {
        self.push(&other.marked)
    }

    /// Appends bytes from the wire, with anything escaped that a terminal would obey or that is not
    /// UTF-8.
    #[inline]
    pub fn wire(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        if is_printable_ascii(bytes) {
            self.push(bytes)
        } else {
            self.escape_all(bytes)
        }
    }

    fn escape_all(&mut self, bytes: &[u8]) -> &mut Self {
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                if stand_in(character).is_some() {
                    self.push_char(VERBATIM);
                }
                self.escape(character);
            }
            for byte in chunk.invalid() {
                self.marked.extend(byte.escape_ascii());
            }
        }
        self
    }

    /// Like [`wire`](Self::wire), but appends no more than `limit` bytes, and an ellipsis if there
    /// are more.
    pub fn wire_up_to(&mut self, bytes: &[u8], limit: usize) -> &mut Self {
        if bytes.len() <= limit {
            return self.wire(bytes);
        }
        let starts_a_character = |&at: &usize| bytes[at] & 0xc0 != 0x80;
        let end = (limit.saturating_sub(3)..=limit)
            .rev()
            .find(starts_a_character)
            .unwrap_or(limit);
        self.wire(&bytes[..end]).put("…")
    }

    fn escape(&mut self, character: char) {
        match character {
            '\0'..' ' | '\x7f' => self.marked.extend((character as u8).escape_ascii()),
            _ if console::is_unprintable(character) => self
                .marked
                .extend(character.escape_unicode().to_string().bytes()),
            _ => self.push_char(character),
        }
    }

    /// Appends a formatted value, escaped.
    pub fn show(&mut self, value: impl fmt::Display) -> &mut Self {
        write!(self, "{value}").ok();
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.push(itoa::Buffer::new().format(number).as_bytes())
    }

    /// Appends a number, aligned to the right in `width` columns.
    pub fn number_in(&mut self, width: usize, number: u64) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number).as_bytes();
        self.spaces(width.saturating_sub(digits.len())).push(digits)
    }

    /// Appends a number as `count` digits, with zeros in front.
    #[inline]
    pub fn digits(&mut self, count: usize, number: u32) -> &mut Self {
        // A leading 1, which is then left off, keeps the zeros.
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(10u32.pow(count as u32) + number);
        self.push(&digits.as_bytes()[1..=count])
    }

    #[inline]
    pub fn spaces(&mut self, count: usize) -> &mut Self {
        self.marked.resize(self.size() + count, b' ');
        self
    }

    /// Changes the ink for all that follows. A line must end in plain ink.
    #[inline]
    pub fn ink(&mut self, ink: Ink) -> &mut Self {
        if !self.colourless {
            self.push(&Mark::of(ink).0);
        }
        self
    }

    /// Appends a value in one ink, and then goes back to plain.
    pub fn paint(&mut self, ink: Ink, value: impl fmt::Display) -> &mut Self {
        if ink == Ink::Plain {
            self.show(value)
        } else {
            self.ink(ink).show(value).ink(Ink::Plain)
        }
    }

    /// Appends words of our own in an ink other than plain, and then goes back to plain.
    pub fn put_in(&mut self, ink: Ink, words: &'static str) -> &mut Self {
        self.ink(ink).put(words).ink(Ink::Plain)
    }

    /// Returns a copy that starts in this ink.
    pub fn in_ink(&self, ink: Ink) -> Text {
        Text::inked(ink, &self.marked)
    }

    pub(super) fn inked(ink: Ink, marked: &[u8]) -> Text {
        let mut text = Text {
            marked: Vec::with_capacity(marked.len() + 2 * Mark::SIZE),
            colourless: false,
        };
        text.ink(ink).push(marked).ink(Ink::Plain);
        text
    }

    /// Returns whether it holds nothing but marks.
    pub fn is_empty(&self) -> bool {
        let mut characters = self.marked.chunks(Mark::SIZE);
        characters.all(|bytes| Mark::at_start_of(bytes).is_some())
    }

    /// Returns whether it holds nothing but marks and spaces.
    pub fn is_blank(&self) -> bool {
        self.marked()
            .chars()
            .all(|character| character == ' ' || is_mark(character))
    }

    /// Returns whether it holds an ellipsis, as it does where something was cut.
    pub fn has_ellipsis(&self) -> bool {
        !self.marked.is_ascii() && self.marked().contains('…')
    }

    /// Returns its size in bytes, as a cheap measure of how much has been written.
    pub fn size(&self) -> usize {
        self.marked.len()
    }

    pub fn clear(&mut self) {
        self.marked.clear();
    }

    /// Empties it, to be used again for an output with or without colour.
    pub fn reset(&mut self, colour: bool) {
        self.clear();
        self.colourless = !colour;
    }

    /// Ends a line, without any spaces at its end.
    pub fn end_line(&mut self) {
        while self.marked.pop_if(|last| *last == b' ').is_some() {}
        self.put("\n");
    }

    /// Returns the text with its marks, which [`from_marked`](Self::from_marked) turns back into a
    /// `Text`.
    pub(in crate::render) fn marked(&self) -> &str {
        simdutf8::basic::from_utf8(&self.marked).unwrap_or_default()
    }

    pub(in crate::render) fn from_marked(marked: impl Into<String>) -> Text {
        Text {
            marked: marked.into().into_bytes(),
            colourless: false,
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = Text> {
        self.marked().lines().map(Text::from_marked)
    }
}

impl From<&'static str> for Text {
    fn from(words: &'static str) -> Text {
        Text::from_marked(words)
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if is_printable_ascii(text.as_bytes()) {
            self.push(text.as_bytes());
        } else {
            for character in text.chars() {
                self.escape(character);
            }
        }
        Ok(())
    }
}

fn is_printable_ascii(bytes: &[u8]) -> bool {
    bytes
        .iter()
        .fold(true, |so_far, byte| so_far & (b' '..=b'~').contains(byte))
}

/// Returns how many bytes of printable ASCII there are at the start.
pub(super) fn printable_ascii_length(bytes: &[u8]) -> usize {
    let (chunks, _) = bytes.as_chunks::<8>();
    let whole = chunks.iter().take_while(|chunk| is_printable_ascii(*chunk));
    let skipped = 8 * whole.count();
    let rest = bytes[skipped..].iter();
    skipped + rest.take_while(|byte| (b' '..=b'~').contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_obey_is_spelled_out() {
        let hostile = [
            "a\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{e0025}键".as_bytes(),
            b"\xff",
        ]
        .concat();
        assert_eq!(
            Text::plain(&Text::from_wire(hostile)),
            r"a\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{e0025}键\xff"
        );
        assert_eq!(Text::plain(&text!("<{}>", "\x07")), r"<\x07>");
    }

    #[test]
    fn any_byte_that_is_not_printable_ascii_is_found_wherever_it_lies() {
        for (filler, length) in [(b' ', 5), (b'~', 8), (b' ', 19), (b'~', 19)] {
            for (at, byte) in (0..length).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut bytes = vec![filler; length];
                bytes[at] = byte;
                let is_printable = (b' '..=b'~').contains(&byte);
                let expected = if is_printable { length } else { at };
                assert_eq!(printable_ascii_length(&bytes), expected, "{bytes:?}");
            }
        }
    }

    #[test]
    fn ascii_replaces_our_glyphs_and_not_the_wire_s() {
        assert_eq!(
            Text::plain(&Text::build(|text| text.put("─▶ ×2 ").wire("3×4")).to_ascii()),
            "-> x2 3×4"
        );
    }
}
