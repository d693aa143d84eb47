//! The values that are written in a filter, and how a field's value compares with them.

use std::cmp::Ordering;

use jiff::Timestamp;

use super::address::AddressPattern;
use super::time::TimePattern;
use crate::model::{Named, Severity, Value};

/// A value in a filter. It has no type of its own, but takes that of what it is compared with.
#[derive(Clone, Debug)]
pub struct Literal {
    pub text: Vec<u8>,
    /// The text as a number, if it is one.
    number: Option<Number>,
    is_quoted: bool,
    kind: LiteralKind,
}

/// How a literal is compared. That depends on the field, which may hold more than plain text.
#[derive(Clone, Debug)]
pub enum LiteralKind {
    /// It is compared as text, as a number, or as one of `true`, `false` and `null`.
    Plain,
    Time(TimePattern),
    Address(AddressPattern),
    Severity(Severity),
}

impl Literal {
    pub fn quoted(text: Vec<u8>) -> Literal {
        Literal {
            number: Number::parse(&text),
            text,
            is_quoted: true,
            kind: LiteralKind::Plain,
        }
    }

    /// Only an unquoted word can be a hexadecimal number.
    pub fn unquoted(word: &str) -> Literal {
        let number = match word.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok().map(Number::Integer),
            None => Number::parse(word.as_bytes()),
        };
        Literal {
            text: word.into(),
            number,
            is_quoted: false,
            kind: LiteralKind::Plain,
        }
    }

    pub fn is_number(&self) -> bool {
        self.number.is_some()
    }

    pub fn with_kind(self, kind: LiteralKind) -> Literal {
        Literal { kind, ..self }
    }

    /// Returns whether `value` is less than this literal, equal to it or greater. Returns `None` if
    /// the two cannot be compared.
    pub fn order_of(&self, value: Value<'_>) -> Option<Ordering> {
        match &self.kind {
            LiteralKind::Plain => self.plain_order_of(value),
            LiteralKind::Time(time) => Some(time.order_of(as_timestamp(value)?)),
            LiteralKind::Address(pattern) => Some(pattern.order_of(as_str(value)?.parse().ok()?)),
            LiteralKind::Severity(severity) => Some(Severity::named(as_str(value)?)?.cmp(severity)),
        }
    }

    fn plain_order_of(&self, value: Value<'_>) -> Option<Ordering> {
        match value {
            Value::Null => self.equal_if_spelt("null"),
            Value::Bool(true) => self.equal_if_spelt("true"),
            Value::Bool(false) => self.equal_if_spelt("false"),
            Value::Text(text) | Value::Bytes(text) => self.order_of_text(text),
            Value::Json(number) => self.order_of_number(Number::parse(number.as_bytes())?),
            Value::Int(integer) => self.order_of_number(Number::Integer(integer.into())),
            Value::Uint(integer) => self.order_of_number(Number::Integer(integer.into())),
            // It is converted through text, because an `f32` that JSON shows as 0.1 would be
            // greater than 0.1 as an `f64`.
            Value::Float(float) => {
                self.order_of_number(Number::Float(float.to_string().parse().ok()?))
            }
            Value::Double(float) if float.is_nan() => self.equal_if_spelt("NaN"),
            Value::Double(float) => self.order_of_number(Number::Float(float)),
            Value::Base64(_) | Value::List(_) | Value::Map(_) => None,
        }
    }

    /// Compares with a value that has no order, and can only be equal to its own name.
    fn equal_if_spelt(&self, word: &str) -> Option<Ordering> {
        (self.text == word.as_bytes()).then_some(Ordering::Equal)
    }

    /// Text is compared byte by byte, except that an unquoted number reads the text as a number.
    fn order_of_text(&self, text: &[u8]) -> Option<Ordering> {
        if self.is_quoted || !self.is_number() {
            Some(text.cmp(&self.text))
        } else if text == self.text {
            Some(Ordering::Equal)
        } else {
            self.order_of_number(Number::parse(text)?)
        }
    }

    fn order_of_number(&self, number: Number) -> Option<Ordering> {
        number.compare(self.number?)
    }
}

fn as_str(value: Value<'_>) -> Option<&str> {
    str::from_utf8(value.as_text()?).ok()
}

/// A record gives a time either as seconds since 1970 or as RFC 3339 text.
fn as_timestamp(value: Value<'_>) -> Option<Timestamp> {
    if let Value::Json(seconds) = value {
        let since_1970 = format!("{seconds}s").parse().ok()?;
        Timestamp::from_duration(since_1970).ok()
    } else {
        as_str(value)?.parse().ok()
    }
}

/// A member of a set, such as `3..10`. It includes both ends, which are the same for one value.
#[derive(Clone, Debug)]
pub struct LiteralRange {
    pub low: Literal,
    pub high: Literal,
}

impl LiteralRange {
    pub fn contains(&self, value: Value<'_>) -> bool {
        let is_at_least_low = self.low.order_of(value).is_some_and(Ordering::is_ge);
        let is_at_most_high = self.high.order_of(value).is_some_and(Ordering::is_le);
        if self.crosses_midnight() {
            is_at_least_low || is_at_most_high
        } else {
            is_at_least_low && is_at_most_high
        }
    }

    fn crosses_midnight(&self) -> bool {
        match (&self.low.kind, &self.high.kind) {
            (LiteralKind::Time(low), LiteralKind::Time(high)) => low.crosses_midnight_to(high),
            _ => false,
        }
    }
}

/// A number that is compared exactly, at any size that a protocol can send.
#[derive(Clone, Copy, Debug)]
enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    fn parse(text: &[u8]) -> Option<Number> {
        let text = str::from_utf8(text).ok()?;
        if let Ok(integer) = text.parse() {
            return Some(Number::Integer(integer));
        }
        // Rust also parses words such as "inf" and "nan", which should stay text.
        let float: f64 = text.parse().ok()?;
        (float.is_finite() || text.ends_with("Infinity")).then_some(Number::Float(float))
    }

    fn compare(self, other: Number) -> Option<Ordering> {
        match (self, other) {
            (Number::Integer(left), Number::Integer(right)) => Some(left.cmp(&right)),
            (Number::Float(left), Number::Float(right)) => left.partial_cmp(&right),
            // Rounding the integer can only make the two seem equal. The float has no fraction
            // then, so they are compared again as integers.
            (Number::Integer(integer), Number::Float(float)) => {
                let as_floats = (integer as f64).partial_cmp(&float)?;
                Some(as_floats.then(integer.cmp(&(float as i128))))
            }
            (Number::Float(_), Number::Integer(_)) => other.compare(self).map(Ordering::reverse),
        }
    }
}
