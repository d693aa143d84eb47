//! Parses a filter by recursive descent. Each rule of this grammar is a method of the parser.
//!
//! ```text
//! or        = and {("||" | "or") and}
//! and       = term {("&&" | "and") term}
//! term      = ("!" | "not") term | "(" or ")" | test
//! test      = path condition
//! path      = name {"." name | "[" value "]"}
//! condition = [comparison value | "contains" value | ("matches" | "~") regex | ["not"] "in" set]
//! set       = "{" {value [".." value] [","]} "}"
//! ```

use std::ops::Range;

use jiff::tz::TimeZone;
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};

use super::condition::{Comparison, Condition};
use super::domain::{self, LiteralUse};
use super::expression::Expression;
use super::literal::{Literal, LiteralRange};
use super::path::{self, Path, Step};
use super::scanner::Scanner;
use super::syntax_error::SyntaxError;
use super::vocabulary;
use crate::limits::NESTING;

/// The spellings of each comparison. They are tried in order, so `<=` must come before `<`.
const COMPARISONS: [([&str; 2], Comparison); 6] = [
    (["==", "eq"], Comparison::Equal),
    (["!=", "ne"], Comparison::NotEqual),
    (["<=", "le"], Comparison::LessOrEqual),
    ([">=", "ge"], Comparison::GreaterOrEqual),
    (["<", "lt"], Comparison::Less),
    ([">", "gt"], Comparison::Greater),
];

/// Parses a whole filter. A time in it that names no zone is taken to be in `default_zone`.
pub fn parse_expression(text: &str, default_zone: &TimeZone) -> Result<Expression, SyntaxError> {
    let mut parser = Parser {
        scanner: Scanner::new(text),
        default_zone,
    };
    if parser.scanner.peek().is_empty() {
        // An "and" without operands is true, so an empty filter matches everything.
        return Ok(Expression::And(Vec::new()));
    }
    let expression = parser.or(0)?;
    if !parser.scanner.peek().is_empty() {
        let what = "an operator, or the end of the filter";
        return Err(parser.scanner.expected(what));
    }
    Ok(expression)
}

/// Parses the name of one field, and returns the paths that it can mean.
pub fn parse_field(text: &str) -> Result<Vec<Path>, SyntaxError> {
    let mut parser = Parser {
        scanner: Scanner::new(text),
        default_zone: &TimeZone::UTC,
    };
    let (_, paths) = parser.field()?;
    if !parser.scanner.peek().is_empty() {
        return Err(parser
            .scanner
            .expected("the name of one field, and nothing after it"));
    }
    Ok(paths)
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    default_zone: &'a TimeZone,
}

impl Parser<'_> {
    /// Parses the rule `or`. `depth` counts the enclosing parentheses and negations, so that the
    /// recursion is bounded.
    fn or(&mut self, depth: usize) -> Result<Expression, SyntaxError> {
        let mut operands = vec![self.and(depth)?];
        while self.scanner.eat(&["||", "or"]) {
            operands.push(self.and(depth)?);
        }
        Ok(join(operands, Expression::Or))
    }

    fn and(&mut self, depth: usize) -> Result<Expression, SyntaxError> {
        let mut operands = vec![self.term(depth)?];
        while self.scanner.eat(&["&&", "and"]) {
            operands.push(self.term(depth)?);
        }
        Ok(join(operands, Expression::And))
    }

    fn term(&mut self, depth: usize) -> Result<Expression, SyntaxError> {
        if depth > NESTING.max {
            let problem = format!("more than the limit of {NESTING}");
            return Err(self.scanner.error_since(self.scanner.position(), problem));
        }
        if self.scanner.eat(&["!", "not"]) {
            let operand = self.term(depth + 1)?;
            Ok(Expression::Not(Box::new(operand)))
        } else if self.scanner.eat(&["("]) {
            let inner = self.or(depth + 1)?;
            self.scanner.require(")")?;
            Ok(inner)
        } else {
            self.test()
        }
    }

    /// Returns a path as it was typed, and the full paths that it can mean.
    fn field(&mut self) -> Result<(Path, Vec<Path>), SyntaxError> {
        let (typed_path, spans) = self.path()?;
        let paths = vocabulary::resolve(&typed_path).map_err(|unknown| {
            let span = spans[unknown.step].clone();
            self.scanner.error(span, unknown.problem)
        })?;
        Ok((typed_path, paths))
    }

    fn test(&mut self) -> Result<Expression, SyntaxError> {
        let (typed_path, paths) = self.field()?;
        let condition = self.condition(&paths)?;

        // A search of `body` looks at its content, and not at fields such as its format.
        if condition.is_search() && path::is_only(&typed_path, "body") {
            return Ok(Expression::Test(vocabulary::body_content(), condition));
        }
        Ok(Expression::Test(paths, condition))
    }

    /// Returns the path, and where each of its steps stands in the filter.
    fn path(&mut self) -> Result<(Path, Vec<Range<usize>>), SyntaxError> {
        if !self.scanner.peek().starts_with(char::is_alphabetic) {
            return Err(self.scanner.expected("a field, such as routing_key"));
        }
        let mut steps = vec![self.name()?];
        loop {
            let start = self.scanner.position();
            if self.scanner.eat(&["."]) {
                steps.push(self.name()?);
            } else if self.scanner.eat(&["["]) {
                let key = self.scanner.value()?;
                self.scanner.require("]")?;
                steps.push((Step::new(key.text), start..self.scanner.position()));
            } else {
                return Ok(steps.into_iter().unzip());
            }
        }
    }

    fn name(&mut self) -> Result<(Step, Range<usize>), SyntaxError> {
        let start = self.scanner.position();
        let name = self.scanner.name()?;
        Ok((Step::new(name), start..self.scanner.position()))
    }

    /// Parses the condition on the field at `paths`.
    fn condition(&mut self, paths: &[Path]) -> Result<Condition, SyntaxError> {
        if let Some(comparison) = self.comparison() {
            let usage = match comparison {
                Comparison::Equal | Comparison::NotEqual => LiteralUse::Equality,
                _ => LiteralUse::Bound,
            };
            Ok(Condition::Compare(comparison, self.value(paths, usage)?))
        } else if self.scanner.eat(&["contains"]) {
            let needle = self.scanner.value()?;
            let finder = Finder::new(&needle.text).into_owned();
            Ok(Condition::Contains(Box::new(finder), needle))
        } else if self.scanner.eat(&["matches", "~"]) {
            Ok(Condition::Matches(self.regex()?))
        } else if self.scanner.eat(&["in"]) {
            Ok(Condition::In(self.set(paths)?))
        } else if self.scanner.eat(&["not"]) {
            self.scanner.require("in")?;
            Ok(Condition::NotIn(self.set(paths)?))
        } else if self.scanner.peek().starts_with('=') {
            Err(self.scanner.expected("=="))
        } else {
            Ok(Condition::Present)
        }
    }

    fn comparison(&mut self) -> Option<Comparison> {
        for (spellings, comparison) in COMPARISONS {
            if self.scanner.eat(&spellings) {
                return Some(comparison);
            }
        }
        None
    }

    fn set(&mut self, paths: &[Path]) -> Result<Vec<LiteralRange>, SyntaxError> {
        self.scanner.require("{")?;
        let mut ranges = Vec::new();
        loop {
            let low = self.value(paths, LiteralUse::Equality)?;
            let high = if self.scanner.eat(&[".."]) {
                self.value(paths, LiteralUse::Equality)?
            } else {
                low.clone()
            };
            ranges.push(LiteralRange { low, high });
            self.scanner.eat(&[","]);

            // Where no value can follow, the error should be about the missing brace.
            let rest = self.scanner.peek();
            if rest.is_empty() || rest.starts_with(['}', ')', '&', '|']) {
                self.scanner.require("}")?;
                return Ok(ranges);
            }
        }
    }

    /// Parses a regular expression. As in Wireshark, it ignores case.
    fn regex(&mut self) -> Result<Regex, SyntaxError> {
        let start = self.scanner.token_start();
        let Ok(pattern) = String::from_utf8(self.scanner.value()?.text) else {
            let problem = r#"a regular expression matches a byte with r"(?-u)\xff""#;
            return Err(self.scanner.error_since(start, problem));
        };
        RegexBuilder::new(&pattern)
            .case_insensitive(true)
            .build()
            .map_err(|error| {
                self.scanner
                    .error_since(start, describe_regex_error(&error))
            })
    }

    /// Parses a value, and checks that the field at one of the `paths` can hold it.
    fn value(&mut self, paths: &[Path], usage: LiteralUse) -> Result<Literal, SyntaxError> {
        let start = self.scanner.token_start();
        let literal = self.scanner.value()?;
        domain::interpret(paths, literal, usage, self.default_zone)
            .map_err(|problem| self.scanner.error_since(start, problem))
    }
}

/// Joins the operands with the operator, unless there is only one.
fn join(mut operands: Vec<Expression>, operator: fn(Vec<Expression>) -> Expression) -> Expression {
    if operands.len() == 1 {
        operands.remove(0)
    } else {
        operator(operands)
    }
}

/// Words an error in a regular expression. The regex crate's message quotes the pattern, so only
/// its last line, which has the reason, is kept.
fn describe_regex_error(error: &regex::Error) -> String {
    let message = error.to_string();
    let last_line = message.lines().last().unwrap_or_default();
    let reason = last_line.trim_start_matches("error: ");
    format!("bad regular expression: {reason}")
}
