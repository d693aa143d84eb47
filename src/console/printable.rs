//! Escapes text that we did not write, so that it cannot control the terminal.

use std::fmt::{self, Display, Write};

/// Returns whether a terminal would obey this character, or let it reorder or hide other text.
pub fn is_unprintable(character: char) -> bool {
    match character {
        // These marks and isolates change the direction of text.
        '\u{61c}' | '\u{200e}'..='\u{200f}' | '\u{2066}'..='\u{2069}' => true,
        // These are the line and paragraph separators, and the overrides of direction.
        '\u{2028}'..='\u{202e}' => true,
        // Tag characters are invisible.
        '\u{e0000}'..='\u{e007f}' => true,
        _ => character.is_control(),
    }
}

/// Displays a file's name or other foreign text on one line, with unprintable characters escaped.
pub struct Printable<T>(pub T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for character in self.0.to_string().chars() {
            if !is_unprintable(character) {
                f.write_char(character)?;
            } else if character.is_ascii() {
                write!(f, "{}", (character as u8).escape_ascii())?;
            } else {
                write!(f, "{}", character.escape_unicode())?;
            }
        }
        Ok(())
    }
}
