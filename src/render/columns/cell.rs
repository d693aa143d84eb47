//! Makes text from the wire safe for a terminal and for a spreadsheet.

use std::io::Write;

use crate::console::{Printable, is_unprintable};

/// A spreadsheet reads a formula after one of these. Some also take their full-width forms.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    /// Every control is escaped, and so is the backslash, so that the escapes can be undone.
    OneLine,
    /// Tabs, newlines and backslashes stay as they are.
    WithinQuotes,
}

/// Appends a cell to `output`. An apostrophe goes in front of one that could start a formula.
pub fn write_safely(output: &mut Vec<u8>, cell: &[u8], escapes: Escapes) {
    if could_start_formula(cell, escapes) {
        output.push(b'\'');
    }
    if cell
        .iter()
        .all(|&byte| matches!(byte, b' '..=b'~') && byte != b'\\')
    {
        return output.extend_from_slice(cell);
    }
    // A vector takes every write.
    for chunk in cell.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut bytes = [0; 4];
            let bytes = character.encode_utf8(&mut bytes).as_bytes();
            match (character, escapes) {
                ('\t' | '\n', Escapes::WithinQuotes) => output.extend_from_slice(bytes),
                ('\\', Escapes::OneLine) => output.extend_from_slice(br"\\"),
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
    // Where we add no quotes, it would take off the cell's own, and read on past the cell's end.
    let opens_quotes = escapes == Escapes::OneLine && start.starts_with('"');
    opens_quotes || (start.starts_with(FORMULA_SIGNS) && !is_negative_number(cell))
}

fn is_negative_number(cell: &[u8]) -> bool {
    // Rust would also parse words, such as `-inf`.
    matches!(cell, [b'-', b'0'..=b'9', ..])
        && str::from_utf8(cell).is_ok_and(|text| text.parse::<f64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(cell: &[u8], escapes: Escapes) -> String {
        let mut output = Vec::new();
        write_safely(&mut output, cell, escapes);
        String::from_utf8(output).unwrap()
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
        assert_eq!(written(b"\t=1", Escapes::WithinQuotes), "'\t=1");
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
