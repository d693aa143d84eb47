//! Reads the tokens of a filter: operators, names and values.
//!
//! What counts as a token depends on the place in the grammar. For example, `a.b` is two names in a
//! path but one word as a value. So the parser asks for the kind of token that it expects.

use std::ops::Range;

use super::literal::Literal;
use super::syntax_error::SyntaxError;

/// The characters besides white space that end an unquoted value.
const WORD_DELIMITERS: &str = "()[]{},&|!=<>\"'";

pub struct Scanner<'a> {
    text: &'a str,
    /// How many bytes of the text have been consumed.
    position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Scanner { text, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Skips white space, and returns the position of the next token.
    pub fn token_start(&mut self) -> usize {
        let rest = self.text[self.position..].trim_start();
        self.position = self.text.len() - rest.len();
        self.position
    }

    /// Skips white space, and returns all the text that follows.
    pub fn peek(&mut self) -> &'a str {
        let start = self.token_start();
        &self.text[start..]
    }

    /// Consumes the next token if it has one of these spellings, and returns whether it did.
    pub fn eat(&mut self, spellings: &[&str]) -> bool {
        let rest = self.peek();
        for spelling in spellings {
            if starts_with_token(rest, spelling) {
                self.position += spelling.len();
                return true;
            }
        }
        false
    }

    /// Consumes a token that must come next.
    pub fn require(&mut self, token: &str) -> Result<(), SyntaxError> {
        if self.eat(&[token]) {
            Ok(())
        } else {
            Err(self.expected(&format!("\"{token}\"")))
        }
    }

    /// Consumes one name of a path. It does not skip white space.
    pub fn name(&mut self) -> Result<&'a str, SyntaxError> {
        let rest = &self.text[self.position..];
        let length = rest
            .find(|character| !is_name_character(character))
            .unwrap_or(rest.len());
        if length == 0 {
            let problem = "expected a name; an odd one goes in brackets: [\"a b\"]";
            return Err(self.error_since(self.position, problem));
        }
        self.position += length;
        Ok(&rest[..length])
    }

    /// Consumes a quoted string or an unquoted word.
    pub fn value(&mut self) -> Result<Literal, SyntaxError> {
        let rest = self.peek();
        let without_raw_prefix = rest.strip_prefix('r').unwrap_or(rest);
        if without_raw_prefix.starts_with(['"', '\'']) {
            return self.string().map(Literal::quoted);
        }
        match leading_word(rest) {
            "" | "and" | "or" => Err(self.expected("a value")),
            word => {
                self.position += word.len();
                Ok(Literal::unquoted(word))
            }
        }
    }

    /// Consumes a string in either kind of quotes. After the prefix `r`, it has no escapes.
    fn string(&mut self) -> Result<Vec<u8>, SyntaxError> {
        let source = &self.text.as_bytes()[self.position..];
        let is_raw = source[0] == b'r';
        let quote_index = if is_raw { 1 } else { 0 };
        let quote = source[quote_index];

        let mut rest = &source[quote_index + 1..];
        let mut content = Vec::new();
        while let Some(&byte) = rest.first() {
            if byte == quote {
                self.position = self.text.len() - rest.len() + 1;
                return Ok(content);
            }
            let escape = if is_raw { None } else { leading_escape(rest) };
            let (byte, length) = escape.unwrap_or((byte, 1));
            content.push(byte);
            rest = &rest[length..];
        }
        let span = self.position..self.text.len();
        Err(self.error(span, "this string has no closing quote"))
    }

    /// Returns an error that points at the next token, and says what should be there.
    pub fn expected(&mut self, what: &str) -> SyntaxError {
        let rest = self.peek();
        let length = rest.find(char::is_whitespace).unwrap_or(rest.len());
        let span = self.position..self.position + length;
        self.error(span, format!("expected {what}"))
    }

    /// Returns an error that points at all that has been consumed since the position `start`.
    pub fn error_since(&self, start: usize, problem: impl Into<String>) -> SyntaxError {
        self.error(start..self.position, problem)
    }

    pub fn error(&self, span: Range<usize>, problem: impl Into<String>) -> SyntaxError {
        SyntaxError {
            problem: problem.into(),
            filter: self.text.into(),
            span,
        }
    }
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '$')
}

/// Returns whether the text starts with this token. A keyword may be in capitals, but must not be
/// just the start of a longer name.
fn starts_with_token(text: &str, token: &str) -> bool {
    let Some((start, after)) = text.split_at_checked(token.len()) else {
        return false;
    };
    let name_goes_on = token.ends_with(is_name_character) && after.starts_with(is_name_character);
    start.eq_ignore_ascii_case(token) && !name_goes_on
}

/// Returns the unquoted value at the start of the text. The `..` of a range ends it too.
fn leading_word(text: &str) -> &str {
    let length = text
        .find(|character: char| character.is_whitespace() || WORD_DELIMITERS.contains(character))
        .unwrap_or(text.len());
    let word = &text[..length];
    word.split_once("..").map_or(word, |(low, _)| low)
}

/// Returns the byte that the escape at the start of the text stands for, and the escape's length.
///
/// An unknown escape gives `None` and so keeps its backslash, which lets `"\d"` work in a regular
/// expression.
fn leading_escape(text: &[u8]) -> Option<(u8, usize)> {
    match *text {
        [b'\\', byte @ (b'\\' | b'"' | b'\''), ..] => Some((byte, 2)),
        [b'\\', b'n', ..] => Some((b'\n', 2)),
        [b'\\', b'r', ..] => Some((b'\r', 2)),
        [b'\\', b't', ..] => Some((b'\t', 2)),
        [b'\\', b'x', high, low, ..] => Some((hex_digit(high)? << 4 | hex_digit(low)?, 4)),
        _ => None,
    }
}

fn hex_digit(digit: u8) -> Option<u8> {
    char::from(digit).to_digit(16).map(|value| value as u8)
}
