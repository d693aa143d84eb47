//! Text that is safe to show on a terminal. This is the one place where wire text is escaped.

use std::borrow::Cow;
use std::fmt::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::ink::{Ink, stand_in};

/// Ink changes are kept within the text as Unicode's tag characters. They have no width, so tables
/// align as if they were not there, and the wire cannot forge one, since its own are escaped.
const FIRST_INK: u32 = 0xe0020;
/// The glyph after it came from the wire, so `--ascii` leaves it alone.
const VERBATIM: char = '\u{e007e}';

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    pub(super) marked: String,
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
    #[inline(always)]
    pub fn put(&mut self, words: &'static str) -> &mut Self {
        self.marked.push_str(words);
        self
    }

    pub fn separate(&mut self, separator: &'static str) -> &mut Self {
        if self.is_empty() { self } else { self.put(separator) }
    }

    #[inline]
    pub fn append(&mut self, other: &Text) -> &mut Self {
        self.marked.push_str(&other.marked);
        self
    }

    #[inline]
    pub fn wire(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        match str::from_utf8(bytes) {
            Ok(plain) if is_printable(bytes) => self.marked.push_str(plain),
            _ => self.escape_all(bytes),
        }
        self
    }

    #[cold]
    fn escape_all(&mut self, bytes: &[u8]) {
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                self.marked.extend(stand_in(character).map(|_| VERBATIM));
                self.escape(character);
            }
            for byte in chunk.invalid() {
                write!(self.marked, "\\x{byte:02x}").ok();
            }
        }
    }

    /// No more than `limit` bytes of it, and an ellipsis if there are more.
    #[inline]
    pub fn wire_within(&mut self, bytes: &[u8], limit: usize) -> &mut Self {
        if bytes.len() <= limit {
            return self.wire(bytes);
        }
        let starts_a_character = |&at: &usize| bytes[at] & 0xc0 != 0x80;
        let end = (limit.saturating_sub(3)..=limit).rev().find(starts_a_character).unwrap_or(limit);
        self.wire(&bytes[..end]).put("…")
    }

    fn escape(&mut self, character: char) {
        match character {
            '\n' | '\r' | '\t' => self.marked.extend(character.escape_default()),
            '\0'..' ' | '\x7f' => write!(self.marked, "\\x{:02x}", character as u8).unwrap_or(()),
            // C1 controls; marks that reorder or break a line; tags.
            '\u{80}'..='\u{9f}'
            | '\u{61c}'
            | '\u{200e}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{e0000}'..='\u{e007f}' => self.marked.extend(character.escape_unicode()),
            _ => self.marked.push(character),
        }
    }

    pub fn show(&mut self, value: impl fmt::Display) -> &mut Self {
        write!(self, "{value}").ok();
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.marked.push_str(itoa::Buffer::new().format(number));
        self
    }

    /// Right-aligned in `width` columns.
    #[inline]
    pub fn number_in(&mut self, width: usize, number: u64) -> &mut Self {
        self.spaces(width.saturating_sub(number.checked_ilog10().unwrap_or(0) as usize + 1)).number(number)
    }

    /// With zeros in front, up to `count` digits.
    #[inline]
    pub fn digits(&mut self, count: u32, number: u64) -> &mut Self {
        self.marked.push_str(&itoa::Buffer::new().format(10u64.pow(count) + number)[1..]);
        self
    }

    #[inline]
    pub fn spaces(&mut self, count: usize) -> &mut Self {
        const SPACES: &str = "                ";
        (0..count / SPACES.len()).for_each(|_| self.marked.push_str(SPACES));
        self.marked.push_str(&SPACES[..count % SPACES.len()]);
        self
    }

    /// Holds until the next one. A line must end in plain ink.
    #[inline]
    pub fn ink(&mut self, ink: Ink) -> &mut Self {
        if !self.colourless {
            self.marked.extend(char::from_u32(FIRST_INK + ink as u32));
        }
        self
    }

    pub fn paint(&mut self, ink: Ink, value: impl fmt::Display) -> &mut Self {
        if ink == Ink::Plain { self.show(value) } else { self.ink(ink).show(value).ink(Ink::Plain) }
    }

    pub fn in_ink(&self, ink: Ink) -> Text {
        Text::build(|text| text.ink(ink).append(self).ink(Ink::Plain))
    }

    pub fn is_empty(&self) -> bool {
        self.marked.chars().all(is_mark)
    }

    pub fn is_blank(&self) -> bool {
        self.marked.chars().all(|character| character == ' ' || is_mark(character))
    }

    /// In bytes, as a cheap measure of how much has been written.
    #[inline]
    pub fn size(&self) -> usize {
        self.marked.len()
    }

    pub fn clear(&mut self) {
        self.marked.clear();
    }

    /// The columns that its widest line takes.
    pub fn width(&self) -> usize {
        self.marked.split('\n').map(str::width).max().unwrap_or(0)
    }

    pub fn pad_to(&mut self, width: usize) -> &mut Self {
        self.spaces(width.saturating_sub(self.width()))
    }

    pub fn lines(&self) -> impl Iterator<Item = Text> {
        self.marked.lines().map(Text::from_marked)
    }

    /// For keeping it elsewhere. Only [`from_marked`](Self::from_marked) can make use of it.
    pub(in crate::render) fn marked(&self) -> &str {
        &self.marked
    }

    pub(in crate::render) fn from_marked(marked: impl Into<String>) -> Text {
        Text { marked: marked.into(), colourless: false }
    }

    /// Its first line, ending in an ellipsis if that is not all of it within `width`.
    pub fn clip(&self, width: usize) -> Text {
        let line = self.marked.lines().next().unwrap_or_default();
        if line.len() == self.marked.len() && line.width() <= width {
            return self.clone();
        }
        let mut clipped = Text::from_marked(&line[..fitting(line, width.saturating_sub(1))]);
        clipped.put("…").ink(Ink::Plain);
        clipped
    }

    /// Breaks it into lines of at most `width` columns, between words where that leaves no great hole.
    pub fn wrap(&self, width: usize) -> Vec<Text> {
        let (mut lines, mut ink) = (Vec::new(), Ink::Plain);
        for mut rest in self.marked.split('\n') {
            loop {
                let first = rest.char_indices().find(|&(_, it)| !is_mark(it));
                let fits = fitting(rest, width).max(first.map_or(rest.len(), |(at, it)| at + it.len_utf8()));
                let space = (0..rest.len().min(fits + 1)).rfind(|&at| is_break(rest.as_bytes(), at));
                let (line, after) = match space {
                    Some(space) if fits < rest.len() && space > fits / 3 => {
                        (&rest[..space], &rest[space + 1..])
                    }
                    _ => rest.split_at(fits),
                };
                lines.push(Text::from_marked(line).in_ink(ink));
                ink = line.chars().rev().find_map(ink_of).unwrap_or(ink);
                rest = after;
                if rest.is_empty() {
                    break;
                }
            }
        }
        lines
    }

    /// The same in at most `height` lines, of which the last shows if it was cut.
    pub fn wrap_within(&self, width: usize, height: usize) -> Vec<Text> {
        let mut lines = self.wrap(width);
        if lines.len() > height {
            lines.truncate(height);
            if let Some(last) = lines.last_mut() {
                *last = last.put("\n").clip(width);
            }
        }
        lines
    }

    /// Its stretches of one ink each.
    pub fn spans(&self) -> impl Iterator<Item = (Ink, &str)> {
        let mut next = Ink::Plain;
        self.marked.split_inclusive(is_mark).map(move |span| {
            let ink = next;
            next = span.chars().next_back().and_then(ink_of).unwrap_or(ink);
            (ink, span.trim_end_matches(is_mark))
        })
    }

    /// With its inks as escape sequences, or without them.
    pub fn for_terminal(&self, colour: bool) -> Cow<'_, str> {
        if memchr::memchr(0xf3, self.marked.as_bytes()).is_none() {
            return Cow::Borrowed(&self.marked);
        }
        let mut output = String::with_capacity(self.size());
        for (ink, span) in self.spans().filter(|(_, span)| !span.is_empty()) {
            match ink.style() {
                style if colour && ink != Ink::Plain => {
                    write!(output, "{style}{span}{style:#}").unwrap_or(())
                }
                _ => output.push_str(span),
            }
        }
        Cow::Owned(output)
    }

    /// With a stand-in for each of our own glyphs.
    pub fn to_ascii(&self) -> Text {
        let mut verbatim = false;
        let plain = self.marked.chars().map(|character| {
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
        match is_printable(text.as_bytes()) {
            true => self.marked.push_str(text),
            false => text.chars().for_each(|character| self.escape(character)),
        }
        Ok(())
    }
}

#[inline]
fn is_printable(bytes: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 0xff;
    let is_plain = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        (word | word.wrapping_add(ONES) | word.wrapping_sub(ONES * 0x20)) & (ONES * 0x80) == 0
    };
    match bytes.last_chunk() {
        Some(last) => is_plain(last) && bytes.as_chunks().0.iter().all(is_plain),
        None => bytes.iter().all(|byte| (b' '..0x7f).contains(byte)),
    }
}

fn is_mark(character: char) -> bool {
    ('\u{e0000}'..='\u{e007f}').contains(&character)
}

fn ink_of(character: char) -> Option<Ink> {
    Ink::ALL.get(u32::from(character).checked_sub(FIRST_INK)? as usize).copied()
}

/// A space, unless it stands between a number and its unit.
fn is_break(line: &[u8], at: usize) -> bool {
    let unit = line[at + 1..].iter().take(4).take_while(|byte| byte.is_ascii_alphabetic()).count();
    let is_unit = matches!(&line[at + 1..][..unit], b"ms" | b"s" | b"min" | b"B" | b"KiB" | b"MiB");
    line[at] == b' ' && !(is_unit && line[..at].last().is_some_and(u8::is_ascii_digit))
}

/// How many bytes of `line` fit in `width` columns.
fn fitting(line: &str, width: usize) -> usize {
    let mut used = 0;
    let too_wide = line.char_indices().find(|&(_, character)| {
        // The emoji selector widens the character before it.
        used += unicode_width::UnicodeWidthChar::width(character).unwrap_or(0);
        used += usize::from(character == '\u{fe0f}');
        used > width
    });
    too_wide.map_or(line.len(), |(at, _)| at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(text: &Text) -> String {
        text.spans().map(|(_, span)| span).collect()
    }

    #[test]
    fn what_a_terminal_would_obey_is_spelled_out() {
        let hostile = ["a\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{e0025}键".as_bytes(), b"\xff"].concat();
        assert_eq!(plain(&Text::from_wire(hostile)), r"a\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{e0025}键\xff");
        assert_eq!(plain(&text!("<{}>", "\x07")), r"<\x07>");
    }

    #[test]
    fn ascii_replaces_our_glyphs_and_not_the_wire_s() {
        assert_eq!(plain(&Text::build(|text| text.put("─▶ ×2 ").wire("3×4")).to_ascii()), "-> x2 3×4");
    }

    #[test]
    fn ink_takes_no_room_and_carries_over_a_break() {
        let text = text!(Ink::Error, "one two");
        assert_eq!(text.width(), 7);
        assert!(text.wrap(4)[1].spans().any(|span| span == (Ink::Error, "two")));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn wrapping_fits_and_loses_only_spaces(words in "[a-c 键é\x1b]{0,60}", width in 2..20usize) {
            let text = Text::from_wire(words);
            let lines = text.wrap(width);
            prop_assert!(lines.iter().all(|line| line.width() <= width) && text.clip(width).width() <= width);
            prop_assert_eq!(lines.iter().map(plain).collect::<String>().replace(' ', ""), plain(&text).replace(' ', ""));
        }
    }
}
