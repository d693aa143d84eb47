//! Makes text from the wire safe for a terminal and for a spreadsheet.

use std::io::Write;

use crate::console::{Printable, is_unprintable};

/// A spreadsheet reads a formula after one of these. Some also take their full-width forms.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Which characters of a cell are escaped.
#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    /// Every control is escaped, and so is the backslash, so that the escapes can be undone.
    OneLine,
    /// Tabs, newlines and backslashes stay as they are.
    WithinQuotes,
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub escapes: Escapes,
    pub separator: u8,
}

impl Dialect {
    /// Returns whether a spreadsheet could start a cell after this character. Excel splits CSV at
    /// commas or at semicolons, as its locale says. If it picks the wrong one, it also overlooks
    /// our quotes, so they are no protection.
    fn may_split_at(self, character: char) -> bool {
        match character {
            ';' => true,
            ',' => !matches!(self.separator, b',' | b'\t'),
            '\t' | '\n' => self.escapes == Escapes::WithinQuotes,
            _ => false,
        }
    }
}

/// Appends a cell to `output`. An apostrophe goes in front of whatever could start a formula.
pub fn write_safely(output: &mut Vec<u8>, cell: &[u8], dialect: Dialect) {
    let escapes = dialect.escapes;
    if could_start_formula(cell, escapes) {
        output.push(b'\'');
    }
    let may_split_at_comma = dialect.may_split_at(',');
    let is_harmless = |byte: &u8| match byte {
        b'\\' | b';' => false,
        b',' => !may_split_at_comma,
        _ => matches!(byte, b' '..=b'~'),
    };
    if cell.iter().all(is_harmless) {
        return output.extend_from_slice(cell);
    }
    let is_numbers = cell.split(|&byte| byte == b',').all(is_number);
    // Only blanks and quotes have come since a place where the cell could be split.
    let mut is_after_split = false;
    for chunk in cell.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_after_split && !is_numbers && FORMULA_SIGNS.contains(&character) {
                output.push(b'\'');
            }
            is_after_split = dialect.may_split_at(character)
                || (is_after_split && (character.is_whitespace() || character == '"'));
            let mut bytes = [0; 4];
            let bytes = character.encode_utf8(&mut bytes).as_bytes();
            match (character, escapes) {
                ('\t' | '\n', Escapes::WithinQuotes) => output.extend_from_slice(bytes),
                ('\\', Escapes::OneLine) => output.extend_from_slice(br"\\"),
                // Writing to a vector cannot fail.
                _ if is_unprintable(character) => _ = write!(output, "{}", Printable(character)),
                _ => output.extend_from_slice(bytes),
            }
        }
        output.extend(chunk.invalid().escape_ascii());
    }
}

fn could_start_formula(cell: &[u8], escapes: Escapes) -> bool {
    if cell.first().is_none_or(u8::is_ascii_alphanumeric) {
        return false;
    }
    let start = cell.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // A spreadsheet may skip blanks, and a byte order mark at the start of the file.
    let start = start
        .trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    // If we add no quotes, a spreadsheet takes the cell's own first quote as an opening one. It
    // removes that quote, and can read on past the cell's end.
    let opens_quotes = escapes == Escapes::OneLine && start.starts_with('"');
    opens_quotes || (start.starts_with(FORMULA_SIGNS) && !is_number(cell))
}

fn is_number(cell: &[u8]) -> bool {
    // Rust would also parse words, such as `-inf`.
    matches!(cell, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..])
        && str::from_utf8(cell).is_ok_and(|text| text.parse::<f64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(cell: &[u8], escapes: Escapes) -> String {
        written_between(b',', cell, escapes)
    }

    fn written_between(separator: u8, cell: &[u8], escapes: Escapes) -> String {
        let mut output = Vec::new();
        write_safely(&mut output, cell, Dialect { escapes, separator });
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn no_formula_starts_where_another_locale_would_split_the_cell() {
        for (separator, cell, expected) in [
            (b',', "a;=1+1", "a;'=1+1"),
            (b',', "a; \"@x;-1", "a; \"'@x;'-1"),
            (b',', "a\n=1\t+1", "a\n'=1\t'+1"),
            (b',', "text/plain; a=1,-b", "text/plain; a=1,-b"),
            (b';', "a,=1+1", "a,'=1+1"),
            (b';', "1,-2", "1,-2"),
        ] {
            let written = written_between(separator, cell.as_bytes(), Escapes::WithinQuotes);
            assert_eq!(written, expected);
        }
    }

    #[test]
    fn no_cell_starts_a_formula_and_numbers_stay() {
        for formula in [
            "=1+1",
            "+1",
            "-1+1",
            "@SUM(A1)",
            "  =1",
            "＝1",
            "-inf",
            "-",
            "-1,-2",
            "\u{feff}=1",
        ] {
            for escapes in [Escapes::OneLine, Escapes::WithinQuotes] {
                assert_eq!(written(formula.as_bytes(), escapes), format!("'{formula}"));
            }
        }
        for harmless in ["-1", "-0.5", "-1e-7", "a=1", "", "{\"a\":1}", "é"] {
            assert_eq!(written(harmless.as_bytes(), Escapes::OneLine), harmless);
        }
        assert_eq!(written(b"\"=1\"", Escapes::OneLine), "'\"=1\"");
        assert_eq!(written(b"\t=1", Escapes::WithinQuotes), "'\t'=1");
    }

    #[test]
    fn controls_and_stray_bytes_are_escaped() {
        let cell = b"a\tb\n\r\\\x1b[2J\xff\xe2\x80\xae";
        assert_eq!(
            written(cell, Escapes::OneLine),
            r"a\tb\n\r\\\x1b[2J\xff\u{202e}"
        );
        assert_eq!(
            written(cell, Escapes::WithinQuotes),
            "a\tb\n\\r\\\\x1b[2J\\xff\\u{202e}"
        );
    }
}
