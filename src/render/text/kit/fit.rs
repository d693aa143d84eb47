//! Measures, clips and wraps text.

use unicode_width::UnicodeWidthStr;

use super::text::{is_mark, last_ink};
use super::{Ink, Text};

impl Text {
    /// The columns that its widest line takes.
    pub fn width(&self) -> usize {
        self.marked().split('\n').map(str::width).max().unwrap_or(0)
    }

    pub fn pad_to(&mut self, width: usize) -> &mut Self {
        self.spaces(width.saturating_sub(self.width()))
    }

    /// Its first line, ending in an ellipsis if that is not all of it within `width`.
    pub fn clip(&self, width: usize) -> Text {
        let line = self.marked().lines().next().unwrap_or_default();
        if line.len() == self.size() && line.width() <= width {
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

    fn wrap_first(&self, width: usize, count: usize) -> Vec<Text> {
        let (mut lines, mut ink) = (Vec::new(), Ink::Plain);
        for mut rest in self.marked().split('\n') {
            loop {
                let first = rest.char_indices().find(|&(_, it)| !is_mark(it));
                let fits = fitting(rest, width)
                    .max(first.map_or(rest.len(), |(at, it)| at + it.len_utf8()));
                let space = || (fits / 3 + 1..=fits).rfind(|&at| is_break(rest.as_bytes(), at));
                let (line, after) = match (fits < rest.len()).then(space).flatten() {
                    Some(space) => (&rest[..space], &rest[space + 1..]),
                    None => rest.split_at(fits),
                };
                lines.push(Text::inked(ink, line.as_bytes()));
                ink = last_ink(line).unwrap_or(ink);
                rest = after;
                if lines.len() == count {
                    return lines;
                }
                if rest.is_empty() {
                    break;
                }
            }
        }
        lines
    }

    /// The same in at most `height` lines, of which the last shows if it was cut.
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

/// A space, unless it stands between a number and its unit.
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

/// How many bytes of `line` fit in `width` columns.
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
