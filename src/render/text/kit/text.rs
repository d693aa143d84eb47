//! Text that is safe to show on a terminal. This is the one place where wire text is escaped.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::ink::{Ink, stand_in};
use crate::console;

/// Ink changes are kept within the text as Unicode's tag characters. They have no width, so tables
/// align as if they were not there, and the wire cannot forge one, since its own are escaped.
const FIRST_INK: u32 = 0xe0020;
/// The glyph after it came from the wire, so `--ascii` leaves it alone.
const VERBATIM: char = '\u{e007e}';
/// The first ink in UTF-8. The others differ in its last byte.
const MARK: [u8; 4] = {
    let mut bytes = [0; 4];
    char::from_u32(FIRST_INK).unwrap().encode_utf8(&mut bytes);
    bytes
};
/// The first byte of every mark.
const MARK_LEAD: u8 = MARK[0];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    /// UTF-8, in bytes so that ASCII from the wire need not be checked twice.
    pub(super) marked: Vec<u8>,
    /// Ink would only be taken out again.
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
    pub fn of(ink: Ink, value: impl fmt::Display) -> Text {
        Text::build(|text| text.paint(ink, value))
    }

    pub fn from_wire(bytes: impl AsRef<[u8]>) -> Text {
        Text::build(|text| text.wire(bytes))
    }

    /// For what will go to a page with or without colour.
    pub fn with_room(bytes: usize, colour: bool) -> Text {
        Text {
            marked: Vec::with_capacity(bytes),
            colourless: !colour,
        }
    }

    pub fn build(write: impl FnOnce(&mut Text) -> &mut Text) -> Text {
        let mut text = Text::default();
        write(&mut text);
        text
    }

    /// The parts that are not empty, with `separator` between them.
    pub fn join(parts: impl IntoIterator<Item = Text>, separator: &'static str) -> Text {
        let mut joined = Text::default();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            joined.separate(separator).append(&part);
        }
        joined
    }

    /// Our own words, which need no escaping.
    pub fn put(&mut self, words: &'static str) -> &mut Self {
        self.push(words.as_bytes())
    }

    fn push(&mut self, safe: &[u8]) -> &mut Self {
        self.marked.extend_from_slice(safe);
        self
    }

    fn push_char(&mut self, safe: char) {
        self.push(safe.encode_utf8(&mut [0; 4]).as_bytes());
    }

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

    /// No more than `limit` bytes of it, and an ellipsis if there are more.
    pub fn wire_within(&mut self, bytes: &[u8], limit: usize) -> &mut Self {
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
            _ if console::is_unprintable(character) => {
                character.escape_unicode().for_each(|it| self.push_char(it))
            }
            _ => self.push_char(character),
        }
    }

    pub fn show(&mut self, value: impl fmt::Display) -> &mut Self {
        write!(self, "{value}").ok();
        self
    }

    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.push(itoa::Buffer::new().format(number).as_bytes())
    }

    /// Right-aligned in `width` columns.
    pub fn number_in(&mut self, width: usize, number: u64) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number).as_bytes();
        self.spaces(width.saturating_sub(digits.len())).push(digits)
    }

    /// With zeros in front, up to `count` digits.
    pub fn digits(&mut self, count: usize, number: u32) -> &mut Self {
        self.push(
            &itoa::Buffer::new()
                .format(10u32.pow(count as u32) + number)
                .as_bytes()[1..=count],
        )
    }

    pub fn spaces(&mut self, count: usize) -> &mut Self {
        self.marked.resize(self.size() + count, b' ');
        self
    }

    /// Holds until the next one. A line must end in plain ink.
    pub fn ink(&mut self, ink: Ink) -> &mut Self {
        if !self.colourless {
            self.push(&(u32::from_be_bytes(MARK) + ink as u32).to_be_bytes());
        }
        self
    }

    pub fn paint(&mut self, ink: Ink, value: impl fmt::Display) -> &mut Self {
        if ink == Ink::Plain {
            self.show(value)
        } else {
            self.ink(ink).show(value).ink(Ink::Plain)
        }
    }

    pub fn in_ink(&self, ink: Ink) -> Text {
        Text::inked(ink, &self.marked)
    }

    pub(super) fn inked(ink: Ink, marked: &[u8]) -> Text {
        let mut text = Text {
            marked: Vec::with_capacity(marked.len() + 8),
            colourless: false,
        };
        text.ink(ink).push(marked).ink(Ink::Plain);
        text
    }

    pub fn is_empty(&self) -> bool {
        self.marked.chunks(MARK.len()).all(|it| {
            it[0] == MARK_LEAD && str::from_utf8(it).is_ok_and(|it| it.starts_with(is_mark))
        })
    }

    pub fn is_blank(&self) -> bool {
        self.marked()
            .chars()
            .all(|character| character == ' ' || is_mark(character))
    }

    /// In bytes, as a cheap measure of how much has been written.
    pub fn size(&self) -> usize {
        self.marked.len()
    }

    pub fn clear(&mut self) {
        self.marked.clear();
    }

    /// For keeping it elsewhere. Only [`from_marked`](Self::from_marked) can make use of it.
    pub(in crate::render) fn marked(&self) -> &str {
        str::from_utf8(&self.marked).unwrap_or_default()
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

    /// Its stretches of one ink each.
    pub fn spans(&self) -> impl Iterator<Item = (Ink, &str)> {
        let (mut rest, mut ink) = (self.marked(), Ink::Plain);
        std::iter::from_fn(move || {
            let is_a_mark = |&at: &usize| rest[at..].starts_with(is_mark);
            let end = memchr::memchr_iter(MARK_LEAD, rest.as_bytes())
                .find(is_a_mark)
                .unwrap_or(rest.len());
            let (span, mut after) = (
                (!rest.is_empty()).then(|| (ink, &rest[..end]))?,
                rest[end..].chars(),
            );
            ink = after.next().and_then(ink_of).unwrap_or(ink);
            rest = after.as_str();
            Some(span)
        })
    }

    /// With its inks as escape sequences, or without them.
    pub fn for_terminal(&self, colour: bool) -> Cow<'_, [u8]> {
        if memchr::memchr(MARK_LEAD, &self.marked).is_none() {
            return Cow::Borrowed(&self.marked);
        }
        let mut output = Vec::with_capacity(self.size());
        for (ink, span) in self.spans().filter(|(_, span)| !span.is_empty()) {
            let [on, off] = if colour { ink.escapes() } else { ["", ""] };
            [on, span, off]
                .iter()
                .for_each(|part| output.extend_from_slice(part.as_bytes()));
        }
        Cow::Owned(output)
    }

    pub fn plain(&self) -> String {
        self.spans().map(|(_, span)| span).collect()
    }

    /// With a stand-in for each of our own glyphs.
    pub fn to_ascii(&self) -> Text {
        let mut verbatim = false;
        let plain = self.marked().chars().map(|character| {
            let kept = verbatim;
            verbatim = character == VERBATIM || verbatim && is_mark(character);
            stand_in(character).filter(|_| !kept).unwrap_or(character)
        });
        Text::from_marked(plain.collect::<String>())
    }
}

impl From<&'static str> for Text {
    fn from(words: &'static str) -> Text {
        Text::from_marked(words)
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match is_printable_ascii(text.as_bytes()) {
            true => _ = self.push(text.as_bytes()),
            false => text.chars().for_each(|character| self.escape(character)),
        }
        Ok(())
    }
}

fn is_printable_ascii(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| (b' '..=b'~').contains(byte))
}

pub(super) fn is_mark(character: char) -> bool {
    ('\u{e0000}'..='\u{e007f}').contains(&character)
}

/// The ink that holds at the end of a line, if it has any.
pub(super) fn last_ink(line: &str) -> Option<Ink> {
    memchr::memrchr_iter(MARK_LEAD, line.as_bytes())
        .find_map(|at| ink_of(line[at..].chars().next()?))
}

fn ink_of(character: char) -> Option<Ink> {
    Ink::ALL
        .get(u32::from(character).checked_sub(FIRST_INK)? as usize)
        .copied()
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
    fn ascii_replaces_our_glyphs_and_not_the_wire_s() {
        assert_eq!(
            Text::plain(&Text::build(|text| text.put("─▶ ×2 ").wire("3×4")).to_ascii()),
            "-> x2 3×4"
        );
    }
}
