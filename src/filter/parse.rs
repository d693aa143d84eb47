//! The grammar of a filter.
//!
//! ```text
//! any   = all {("||" | "or") all}
//! all   = term {("&&" | "and") term}
//! term  = ("!" | "not") term | "(" any ")" | path [comparison value | ["not"] "in" set]
//! path  = name {"." name | "[" value "]"}
//! set   = "{" {value [".." value] [","]} "}"
//! ```

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::ops::Range;

use jiff::tz::TimeZone;
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use unicode_width::UnicodeWidthStr;

use super::compare::{Condition, Literal};
use super::domain::Use;
use super::path::{Path, Step};
use super::{Expression, domain, vocabulary};
use crate::limits::NESTING;

#[derive(Clone, Debug, thiserror::Error)]
pub struct SyntaxError {
    /// One line, without the filter.
    pub problem: String,
    filter: String,
    pub span: Range<usize>,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let printable = |text: &str| text.replace(char::is_control, " ");
        let indent = " ".repeat(printable(&self.filter[..self.span.start]).width());
        let carets = "^".repeat(printable(&self.filter[self.span.clone()]).width().max(1));
        write!(
            f,
            "{}\n\n  {}\n  {indent}{carets}",
            printable(&self.problem),
            printable(&self.filter)
        )
    }
}

type Parsed<T> = Result<T, SyntaxError>;
type Comparison = ([&'static str; 2], fn(Option<Ordering>) -> bool);

const COMPARISONS: [Comparison; 6] = [
    (["==", "eq"], |order| order == Some(Equal)),
    (["!=", "ne"], |order| order != Some(Equal)),
    (["<=", "le"], |order| matches!(order, Some(Less | Equal))),
    ([">=", "ge"], |order| matches!(order, Some(Greater | Equal))),
    (["<", "lt"], |order| order == Some(Less)),
    ([">", "gt"], |order| order == Some(Greater)),
];

pub(super) fn expression(text: &str, zone: &TimeZone) -> Parsed<Expression> {
    let mut parser = Parser { text, at: 0, zone };
    if parser.rest().is_empty() {
        return Ok(Expression::All(Vec::new()));
    }
    let expression = parser.any(0)?;
    match parser.rest() {
        "" => Ok(expression),
        _ => Err(parser.expected("an operator, or the end of the filter")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    /// That of a time which names none.
    zone: &'a TimeZone,
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_-$".contains(c)
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.all(depth)?];
        while self.eat(&["||", "or"]) {
            parts.push(self.all(depth)?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expression::Any(parts)
        })
    }

    fn all(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.term(depth)?];
        while self.eat(&["&&", "and"]) {
            parts.push(self.term(depth)?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expression::All(parts)
        })
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > NESTING.max {
            Err(self.error(
                self.at..self.at,
                format!("more than the limit of {NESTING}"),
            ))
        } else if self.eat(&["!", "not"]) {
            Ok(Expression::Not(Box::new(self.term(depth + 1)?)))
        } else if self.eat(&["("]) {
            let inner = self.any(depth + 1)?;
            self.require(")").map(|()| inner)
        } else {
            self.test()
        }
    }

    fn test(&mut self) -> Parsed<Expression> {
        let (path, spans): (Vec<_>, Vec<_>) = self.path()?.into_iter().unzip();
        let paths = vocabulary::resolve(&path)
            .map_err(|unknown| self.error(spans[unknown.step].clone(), unknown.problem))?;
        let condition = self.condition(&paths)?;
        let is_about_content =
            condition.is_search() && matches!(&path[..], [only] if *only.name == *b"body");
        Ok(Expression::Test(
            if is_about_content {
                vocabulary::body_content()
            } else {
                paths
            },
            condition,
        ))
    }

    fn path(&mut self) -> Parsed<Vec<(Step, Range<usize>)>> {
        if !self.rest().starts_with(char::is_alphabetic) {
            return Err(self.expected("a field, such as routing_key"));
        }
        let mut steps = vec![self.name()?];
        loop {
            let start = self.at;
            if self.eat(&["."]) {
                steps.push(self.name()?);
            } else if self.eat(&["["]) {
                let key = self.value()?;
                self.require("]")?;
                steps.push((Step::new(key.text), start..self.at));
            } else {
                return Ok(steps);
            }
        }
    }

    fn name(&mut self) -> Parsed<(Step, Range<usize>)> {
        let rest = &self.text[self.at..];
        let (start, length) = (self.at, rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
        if length == 0 {
            return Err(self.error(
                start..start,
                "expected a name; an odd one goes in brackets: [\"a b\"]",
            ));
        }
        self.at += length;
        Ok((Step::new(&rest[..length]), start..self.at))
    }

    fn condition(&mut self, paths: &[Path]) -> Parsed<Condition> {
        Ok(
            if let Some(&(_, accepts)) = COMPARISONS
                .iter()
                .find(|(spellings, _)| self.eat(spellings))
            {
                let used = if accepts(Some(Less)) == accepts(Some(Greater)) {
                    Use::Match
                } else {
                    Use::Bound
                };
                Condition::Compares(accepts, self.value_of(paths, used)?)
            } else if self.eat(&["contains"]) {
                let needle = self.value()?;
                Condition::Contains(Box::new(Finder::new(&needle.text).into_owned()), needle)
            } else if self.eat(&["matches", "~"]) {
                Condition::Matches(self.regex()?)
            } else if self.eat(&["in"]) {
                Condition::Among(self.set(paths)?)
            } else if self.eat(&["not"]) {
                self.require("in")?;
                Condition::NotAmong(self.set(paths)?)
            } else if self.rest().starts_with('=') {
                return Err(self.expected("=="));
            } else {
                Condition::Present
            },
        )
    }

    fn set(&mut self, paths: &[Path]) -> Parsed<Vec<(Literal, Literal)>> {
        self.require("{")?;
        let mut ranges = Vec::new();
        loop {
            let low = self.value_of(paths, Use::Match)?;
            let high = if self.eat(&[".."]) {
                self.value_of(paths, Use::Match)?
            } else {
                low.clone()
            };
            ranges.push((low, high));
            self.eat(&[","]);
            if self.rest().is_empty() || self.rest().starts_with(['}', ')', '&', '|']) {
                return self.require("}").map(|()| ranges);
            }
        }
    }

    /// As in Wireshark, it ignores case.
    fn regex(&mut self) -> Parsed<Regex> {
        let start = self.text.len() - self.rest().len();
        let pattern = String::from_utf8(self.value()?.text).map_err(|_| {
            self.error(
                start..self.at,
                r#"a regular expression matches a byte with r"(?-u)\xff""#,
            )
        })?;
        RegexBuilder::new(&pattern)
            .case_insensitive(true)
            .build()
            .map_err(|error| {
                let error = error.to_string();
                let reason = error
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                self.error(start..self.at, format!("bad regular expression: {reason}"))
            })
    }

    /// A value that one of these fields can hold.
    fn value_of(&mut self, paths: &[Path], used: Use) -> Parsed<Literal> {
        let start = self.text.len() - self.rest().len();
        domain::interpret(paths, self.value()?, used, self.zone)
            .map_err(|problem| self.error(start..self.at, problem))
    }

    fn value(&mut self) -> Parsed<Literal> {
        let rest = self.rest();
        if rest
            .strip_prefix('r')
            .unwrap_or(rest)
            .starts_with(['"', '\''])
        {
            return self.string().map(Literal::quoted);
        }
        let word = rest
            .split(|c: char| c.is_whitespace() || "()[]{},&|!=<>\"'".contains(c))
            .next();
        match word.and_then(|word| word.split("..").next()) {
            None | Some("" | "and" | "or") => Err(self.expected("a value")),
            Some(word) => {
                self.at += word.len();
                Ok(Literal::bare(word))
            }
        }
    }

    /// An unknown escape keeps its backslash, so that `"\d"` means what it should in a regular expression.
    fn string(&mut self) -> Parsed<Vec<u8>> {
        let source = &self.text.as_bytes()[self.at..];
        let raw = source[0] == b'r';
        let (quote, mut rest) = (source[usize::from(raw)], &source[usize::from(raw) + 1..]);
        let mut text = Vec::new();
        let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|digit| digit as u8);
        loop {
            let (byte, length) = match rest {
                [] => {
                    return Err(
                        self.error(self.at..self.text.len(), "this string has no closing quote")
                    );
                }
                [byte, ..] if *byte == quote => break,
                [byte, ..] if raw => (*byte, 1),
                [b'\\', byte @ (b'\\' | b'"' | b'\''), ..] => (*byte, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', b'x', high, low, ..] => hex(high)
                    .zip(hex(low))
                    .map_or((b'\\', 1), |(high, low)| (high << 4 | low, 4)),
                [byte, ..] => (*byte, 1),
            };
            text.push(byte);
            rest = &rest[length..];
        }
        self.at = self.text.len() - rest.len() + 1;
        Ok(text)
    }

    /// Passes over white space, and gives what follows.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    /// Takes the token, if one of its spellings is next. A word must be whole, and may be in capitals.
    fn eat(&mut self, spellings: &[&str]) -> bool {
        let rest = self.rest();
        let is_next = |token: &&&str| {
            rest.split_at_checked(token.len())
                .is_some_and(|(start, after)| {
                    start.eq_ignore_ascii_case(token)
                        && !(token.ends_with(is_in_name) && after.starts_with(is_in_name))
                })
        };
        spellings
            .iter()
            .find(is_next)
            .map(|token| self.at += token.len())
            .is_some()
    }

    fn require(&mut self, token: &str) -> Parsed<()> {
        if self.eat(&[token]) {
            Ok(())
        } else {
            Err(self.expected(&format!("\"{token}\"")))
        }
    }

    fn expected(&mut self, what: &str) -> SyntaxError {
        let token = self
            .rest()
            .split(char::is_whitespace)
            .next()
            .unwrap_or_default();
        self.error(self.at..self.at + token.len(), format!("expected {what}"))
    }

    fn error(&self, span: Range<usize>, problem: impl Into<String>) -> SyntaxError {
        SyntaxError {
            problem: problem.into(),
            filter: self.text.into(),
            span,
        }
    }
}
