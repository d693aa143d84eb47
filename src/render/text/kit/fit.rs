//! Measures, clips and wraps a [`Text`]. Widths are in terminal columns, and sizes are in bytes.
//!
//! A text holds its changes of ink, or colour, as [marks](super::marks), which take no columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::marks::{Mark, is_mark};
use super::text::printable_ascii_length;
use super::{Ink, Text};

/// One line of a text, which has been measured.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The ink that holds at its start.
    pub ink: Ink,
    /// Its UTF-8, including the marks.
    pub marked: &'a [u8],
    pub width: usize,
}

impl Text {
    /// Returns how many columns its widest line takes.
    pub fn width(&self) -> usize {
        let widths = self.measured_lines().map(|line| line.width);
        widths.max().unwrap_or(0)
    }

    /// Returns its lines, each with its width.
    pub(super) fn measured_lines(&self) -> impl Iterator<Item = Line<'_>> {
        let mut rest = Some(&self.marked[..]);
        let mut ink = Ink::Plain;
        std::iter::from_fn(move || {
            let line = Line::first_of(rest?, &mut ink);
            rest = rest?.get(line.marked.len() + 1..);
            Some(line)
        })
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

    /// Breaks the text into lines of at most `width` columns. It breaks between words, unless that
    /// would leave most of a line empty.
    pub fn wrap(&self, width: usize) -> Vec<Text> {
        self.wrap_first(width, usize::MAX)
    }

    /// Returns the first `count` wrapped lines.
    fn wrap_first(&self, width: usize, count: usize) -> Vec<Text> {
        let lines = self.wrapped(width).take(count);
        lines
            .map(|line| Text::inked(line.ink, line.marked))
            .collect()
    }

    /// Returns the lines of at most `width` columns into which it breaks.
    pub(super) fn wrapped(&self, width: usize) -> impl Iterator<Item = Line<'_>> {
        self.measured_lines()
            .flat_map(move |line| line.wrapped(width))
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

impl<'a> Line<'a> {
    pub const BLANK: Line<'static> = Line {
        ink: Ink::Plain,
        marked: &[],
        width: 0,
    };

    /// Returns the first line of a text that starts in `ink`, and sets that to the ink at the
    /// line's end.
    #[inline]
    fn first_of(text: &'a [u8], ink: &mut Ink) -> Line<'a> {
        let first_ink = *ink;
        let (size, width) = measure_first_line(text, ink);
        Line {
            ink: first_ink,
            marked: &text[..size],
            width,
        }
    }

    /// Returns the line itself if it fits in `width` columns, and otherwise its parts.
    fn wrapped(self, width: usize) -> impl Iterator<Item = Line<'a>> {
        let mut whole = (self.width <= width).then_some(self);
        let mut rest = if whole.is_some() {
            ""
        } else {
            as_str(self.marked)
        };
        let mut ink = self.ink;
        // The rest takes at least this many columns. To measure it for each part would take
        // quadratic time.
        let mut least_width = self.width;
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return whole.take();
            }
            if least_width <= width {
                least_width = line_width(rest);
            }
            let (part, after) = if least_width <= width {
                (rest, "")
            } else {
                split_line(rest, width)
            };
            let part = Line::first_of(part.as_bytes(), &mut ink);
            // A break can also drop a space.
            least_width = least_width.saturating_sub(part.width + 1);
            rest = after;
            Some(part)
        })
    }
}

/// Returns the size and the width of a text's first line, and follows its changes of ink. Most
/// lines hold only ASCII, marks and the glyphs that draw trees and arrows, and need no table of
/// widths.
fn measure_first_line(text: &[u8], ink: &mut Ink) -> (usize, usize) {
    let mut rest = text;
    let mut width = 0;
    let mut has_other_characters = false;
    loop {
        let ascii = printable_ascii_length(rest);
        width += ascii;
        rest = &rest[ascii..];

        if let Some(mark) = Mark::at_start_of(rest) {
            *ink = mark.ink().unwrap_or(*ink);
            rest = &rest[Mark::SIZE..];
            continue;
        }
        match rest {
            [] | [b'\n', ..] => break,
            // These are the glyphs from `─` to `◀`.
            [0xe2, 0x94..=0x96, _, after @ ..] | [0xe2, 0x97, 0x80, after @ ..] => {
                width += 1;
                rest = after;
            }
            [_, after @ ..] => {
                has_other_characters = true;
                rest = after;
            }
        }
    }

    let size = text.len() - rest.len();
    if has_other_characters {
        width = as_str(&text[..size]).width();
    }
    (size, width)
}

fn as_str(marked: &[u8]) -> &str {
    simdutf8::basic::from_utf8(marked).unwrap_or_default()
}

fn line_width(line: &str) -> usize {
    Line::first_of(line.as_bytes(), &mut Ink::Plain).width
}

/// Splits off as much of a line as fits in `width` columns, and returns it and the rest.
fn split_line(text: &str, width: usize) -> (&str, &str) {
    // At least one character is taken, even if it is too wide.
    let first = text
        .char_indices()
        .find(|&(_, character)| !is_mark(character));
    let least = first.map_or(text.len(), |(at, character)| at + character.len_utf8());
    let fits = fitting(text, width).max(least);
    // A break in the first third would leave the line too empty, so a word is broken instead.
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
    let mut at = 0;
    let mut room = width;
    loop {
        // Each byte of ASCII takes one column.
        let end = line.len().min(at + room);
        let ascii = printable_ascii_length(&line.as_bytes()[at..end]);
        at += ascii;
        room -= ascii;

        let Some(character) = line[at..].chars().next() else {
            return at;
        };
        // The emoji selector widens the character before it.
        let needed = character.width().unwrap_or(0) + usize::from(character == '\u{fe0f}');
        if needed > room {
            return at;
        }
        at += character.len_utf8();
        room -= needed;
    }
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

    #[test]
    fn the_rest_of_a_line_is_not_broken_if_it_fits() {
        // The family takes two columns, although each of its members would take two.
        let family = "👨\u{200d}👩\u{200d}👧";
        let text = Text::from_wire(format!("{}ab{family}", "x".repeat(4000)));
        let lines = text.wrap(4);
        assert_eq!(lines.len(), 1001);
        assert_eq!(lines[1000].plain(), format!("ab{family}"));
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
