//! How colours travel inside a [`Text`], and how they are taken out again.
//!
//! A change of ink is kept within the text as a mark, which is one of Unicode's tag characters.
//! They have no width, so tables align as if they were not there. The wire cannot forge a mark,
//! because its own tag characters are escaped.

use super::ink::stand_in;

use super::{Ink, Text};

/// The first byte of every mark.
const LEAD: u8 = 0xf3;
/// The last byte of the first ink's mark, which is U+E0020.
const FIRST_INK: u8 = 0xa0;
/// This mark says that the glyph after it came from the wire, so `--ascii` leaves it alone.
pub const VERBATIM: char = '\u{e007e}';

/// A tag character in UTF-8.
#[derive(Clone, Copy)]
pub struct Mark(pub [u8; Mark::SIZE]);

impl Mark {
    pub const SIZE: usize = 4;

    pub fn of(ink: Ink) -> Mark {
        Mark([LEAD, 0xa0, 0x80, FIRST_INK + ink as u8])
    }

    /// Returns the mark with which some text starts, if it starts with one.
    pub fn at_start_of(marked: &[u8]) -> Option<Mark> {
        let bytes = *marked.first_chunk()?;
        matches!(bytes, [LEAD, 0xa0, 0x80 | 0x81, _]).then_some(Mark(bytes))
    }

    /// Returns the ink that it changes to. [`VERBATIM`] has none.
    pub fn ink(self) -> Option<Ink> {
        let Mark([_, _, 0x80, last]) = self else {
            return None;
        };
        Ink::ALL.get(last.wrapping_sub(FIRST_INK) as usize).copied()
    }
}

pub fn is_mark(character: char) -> bool {
    ('\u{e0000}'..='\u{e007f}').contains(&character)
}

impl Text {
    /// Returns its stretches of one ink each.
    pub fn spans(&self) -> impl Iterator<Item = (Ink, &str)> {
        self.byte_spans()
            .map(|(ink, span)| (ink, str::from_utf8(span).unwrap_or_default()))
    }

    fn byte_spans(&self) -> impl Iterator<Item = (Ink, &[u8])> {
        let marked = &self.marked[..];
        let mut marks = memchr::memchr_iter(LEAD, marked)
            .filter_map(|at| Some((at, Mark::at_start_of(&marked[at..])?)));
        let mut start = 0;
        let mut ink = Ink::Plain;
        std::iter::from_fn(move || {
            if start == marked.len() {
                return None;
            }
            let Some((end, mark)) = marks.next() else {
                let last = &marked[start..];
                start = marked.len();
                return Some((ink, last));
            };
            let span = (ink, &marked[start..end]);
            ink = mark.ink().unwrap_or(ink);
            start = end + Mark::SIZE;
            Some(span)
        })
    }

    /// Returns the bytes to print, with the inks as escape sequences or left out. If the text has
    /// any marks, those bytes are put together in `output`.
    pub fn for_terminal<'a>(&'a self, colour: bool, output: &'a mut Vec<u8>) -> &'a [u8] {
        if memchr::memchr(LEAD, &self.marked).is_none() {
            return &self.marked;
        }
        output.clear();
        for (ink, span) in self.byte_spans().filter(|(_, span)| !span.is_empty()) {
            if colour && ink != Ink::Plain {
                let [on, off] = ink.escapes();
                output.extend_from_slice(on.as_bytes());
                output.extend_from_slice(span);
                output.extend_from_slice(off.as_bytes());
            } else {
                output.extend_from_slice(span);
            }
        }
        output
    }

    /// Returns the text without its inks.
    pub fn plain(&self) -> String {
        self.spans().map(|(_, span)| span).collect()
    }

    /// Returns a copy with an ASCII stand-in for each of our own glyphs.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marks_are_the_tag_characters() {
        for character in '\u{dff00}'..'\u{e0200}' {
            let mark = Mark::at_start_of(character.to_string().as_bytes());
            assert_eq!(mark.is_some(), is_mark(character), "{character:?}");
        }
        for ink in Ink::ALL {
            assert_eq!(
                Mark::at_start_of(&Mark::of(ink).0).unwrap().ink(),
                Some(ink)
            );
        }
        let verbatim = Mark::at_start_of(VERBATIM.to_string().as_bytes());
        assert_eq!(verbatim.unwrap().ink(), None);
    }
}
