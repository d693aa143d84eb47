//! Measures, clips and wraps text.

use unicode_width::UnicodeWidthStr;

use super::text::{is_mark, last_ink};
use super::{Ink, Text};

impl Text {
    /// Returns how many columns its widest line takes.
    pub fn width(&self) -> usize {
        self.paragraphs().map(line_width).max().unwrap_or(0)
    }

    /// Returns what lies between its line breaks.
    fn paragraphs(&self) -> impl Iterator<Item = &str> {
        let marked = self.marked();
        let ends = memchr::memchr_iter(b'\n', marked.as_bytes()).chain([marked.len()]);
        let mut next_start = 0;
        ends.map(move |end| &marked[std::mem::replace(&mut next_start, end + 1)..end])
    }

    pub fn pad_to(&mut self, width: usize) -> &mut Self {
        self.spaces(width.saturating_sub(self.width()))
    }

    /// Returns its first line within `width`, with an ellipsis if anything is left out.
    pub fn clip(&self, width: usize) -> Text {
        let line = self.marked().lines().next().unwrap_or_default();
        if line.len() == self.size() && line_width(line) <= width {
            return self.clone();
        }
        let mut clipped = Text::from_marked(&line[..fitting(line, width.saturating_sub(1))]);
        clipped.put("…").ink(Ink::Plain);
        clipped
    }

    /// Breaks it into lines of at most `width` columns, between words where that leaves no great hole.
    pub fn wrap(&self, width: usize) -> Vec<Text> {
        self.wrap_first(width, usize::MAX)
    }

    /// Returns the first `count` wrapped lines.
    fn wrap_first(&self, width: usize, count: usize) -> Vec<Text> {
        let lines = self.wrapped(width).take(count);
        lines
            .map(|(ink, line)| Text::inked(ink, line.as_bytes()))
            .collect()
    }

    /// Returns the wrapped lines with their marks, and the ink that holds at the start of each.
    pub(super) fn wrapped(&self, width: usize) -> impl Iterator<Item = (Ink, &str)> {
        let mut paragraphs = self.paragraphs();
        let mut previous = "";
        let mut rest = "";
        let mut ink = Ink::Plain;
        std::iter::from_fn(move || {
            if rest.is_empty() {
                rest = paragraphs.next()?;
            }
            ink = last_ink(previous).unwrap_or(ink);
            (previous, rest) = split_line(rest, width);
            Some((ink, previous))
        })
    }

    /// Wraps it into at most `height` lines. The last ends in an ellipsis if there were more.
    pub fn wrap_within(&self, width: usize, height: usize) -> Vec<Text> {
        let mut lines = self.wrap_first(width, height.saturating_add(1));
        if lines.len() > height {
            lines.truncate(height);
            if let Some(last) = lines.last_mut() {
                *last = last.put("\n").clip(width);
            }
        }
        lines
    }
}

/// Returns how many columns one line takes. Most lines hold only ASCII, marks and the glyphs that
/// draw trees and arrows, and need no table of widths.
pub(super) fn line_width(line: &str) -> usize {
    if line.is_ascii() {
        return line.len();
    }
    let mut width = 0;
    for character in line.chars() {
        if character.is_ascii() || ('─'..='◀').contains(&character) {
            width += 1;
        } else if !is_mark(character) {
            return line.width();
        }
    }
    width
}

/// Splits off as much of a line as fits in `width` columns, and returns it and the rest.
fn split_line(text: &str, width: usize) -> (&str, &str) {
    if text.len() <= width || line_width(text) <= width {
        return (text, "");
    }
    // At least one character is taken, even if it is too wide.
    let first = text
        .char_indices()
        .find(|&(_, character)| !is_mark(character));
    let least = first.map_or(text.len(), |(at, character)| at + character.len_utf8());
    let fits = fitting(text, width).max(least);
    // A space in the first third would leave too great a hole, so a word is broken instead.
    if fits < text.len()
        && let Some(space) = (fits / 3 + 1..=fits).rfind(|&at| is_break(text.as_bytes(), at))
    {
        return (&text[..space], &text[space + 1..]);
    }
    text.split_at(fits)
}

/// Returns whether a line may break here: at a space, unless that is between a number and its unit.
fn is_break(line: &[u8], at: usize) -> bool {
    if line[at] != b' ' {
        return false;
    }
    let unit = line[at + 1..]
        .iter()
        .take(4)
        .take_while(|byte| byte.is_ascii_alphabetic())
        .count();
    let is_unit = matches!(
        &line[at + 1..][..unit],
        b"ms" | b"s" | b"min" | b"B" | b"KiB" | b"MiB"
    );
    !(is_unit && line[..at].last().is_some_and(u8::is_ascii_digit))
}

/// Returns how many bytes of `line` fit in `width` columns.
fn fitting(line: &str, width: usize) -> usize {
    if line.len() <= width {
        return line.len();
    }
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

    #[test]
    fn ink_takes_no_room_and_carries_over_a_break() {
        let text = Text::of(Ink::Error, "one two");
        assert_eq!(text.width(), 7);
        assert!(
            text.wrap(4)[1]
                .spans()
                .any(|span| span == (Ink::Error, "two"))
        );
    }

    #[test]
    fn no_glyph_is_measured_otherwise_than_by_the_table_of_widths() {
        for glyph in '\u{2400}'..'\u{2700}' {
            for line in [format!("a{glyph}"), format!("{glyph}\u{fe0f}")] {
                assert_eq!(line_width(&line), line.width(), "{line}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn wrapping_fits_and_loses_only_spaces(words in "[a-c 键é\x1b]{0,60}", width in 2..20usize) {
            let text = Text::from_wire(words);
            let lines = text.wrap(width);
            prop_assert!(lines.iter().all(|line| line.width() <= width) && text.clip(width).width() <= width);
            prop_assert_eq!(lines.iter().map(Text::plain).collect::<String>().replace(' ', ""), text.plain().replace(' ', ""));
        }
    }
}
