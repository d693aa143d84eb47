//! How colours are kept inside a [`Text`](super::Text).
//!
//! A change of ink is kept within the text as a mark, which is one of Unicode's tag characters.
//! They have no width, so tables align as if they were not there. The wire cannot forge a mark,
//! because its own tag characters are escaped.

use super::Ink;

/// The first byte of every mark.
pub const LEAD_BYTE: u8 = 0xf3;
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
        Mark([LEAD_BYTE, 0xa0, 0x80, FIRST_INK + ink as u8])
    }

    /// Returns the mark with which some text starts, if it starts with one.
    pub fn at_start_of(marked: &[u8]) -> Option<Mark> {
        let bytes = *marked.first_chunk()?;
        matches!(bytes, [LEAD_BYTE, 0xa0, 0x80 | 0x81, _]).then_some(Mark(bytes))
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
