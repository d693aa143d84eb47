//! What it takes for one value to pass a test.

use std::cmp::Ordering;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::address::Addresses;
use super::json;
use super::path::any_field;
use super::time::Moment;
use crate::model::{Named, Severity, Value};

#[derive(Clone, Debug)]
pub enum Condition {
    Present,
    /// Says which results will do. Values that cannot be compared give none.
    Compares(fn(Option<Ordering>) -> bool, Literal),
    /// Within one of these inclusive ranges.
    Among(Vec<(Literal, Literal)>),
    NotAmong(Vec<(Literal, Literal)>),
    Contains(Box<Finder<'static>>, Literal),
    Matches(Regex),
}

impl Condition {
    pub fn is_search(&self) -> bool {
        matches!(self, Condition::Contains(..) | Condition::Matches(_))
    }

    pub fn holds(&self, value: Value<'_>) -> bool {
        match (self, value) {
            (Condition::Present, _) => true,
            (_, Value::Json(text)) => json::open(text, &mut |value| match value {
                Value::Json(_number) => self.holds_for_one(value),
                _ => self.holds(value),
            }),
            (_, Value::List(items)) => any_field(items, |item| self.holds(item.value)),
            (_, Value::Map(fields)) if self.is_search() => any_field(fields, |field| {
                self.holds(field.name.into()) || self.holds(field.value)
            }),
            (_, Value::Base64(bytes)) => {
                self.is_search() && self.holds(bytes.into())
                    || self.holds((&BASE64_STANDARD.encode(bytes)).into())
            }
            _ => self.holds_for_one(value),
        }
    }

    fn holds_for_one(&self, value: Value<'_>) -> bool {
        let within = |(low, high): &(Literal, Literal)| {
            let is_from = low.place_of(value).is_some_and(Ordering::is_ge);
            let is_up_to = high.place_of(value).is_some_and(Ordering::is_le);
            match (&low.sense, &high.sense) {
                (Sense::Time(low), Sense::Time(high)) if low.wraps_to(high) => is_from || is_up_to,
                _ => is_from && is_up_to,
            }
        };
        match (self, value) {
            (Condition::Present, _) => true,
            (Condition::Compares(accepts, literal), _) => accepts(literal.place_of(value)),
            (Condition::Among(ranges), _) => ranges.iter().any(within),
            (Condition::NotAmong(ranges), _) => !ranges.iter().any(within),
            (Condition::Contains(finder, _), Value::Text(text) | Value::Bytes(text)) => {
                finder.find(text).is_some()
            }
            (Condition::Contains(_, literal), _) => {
                literal.place_of(value) == Some(Ordering::Equal)
            }
            (Condition::Matches(regex), Value::Text(text) | Value::Bytes(text)) => {
                regex.is_match(text)
            }
            (Condition::Matches(_), Value::Map(_)) => false,
            (Condition::Matches(regex), _) => {
                regex.is_match(crate::json::to_string(value).as_bytes())
            }
        }
    }
}

/// A value in a filter. Its type is that of whatever it is compared with.
#[derive(Clone, Debug)]
pub struct Literal {
    pub text: Vec<u8>,
    number: Option<Number>,
    /// Without quotes, a number is also compared as one with strings of digits.
    bare: bool,
    sense: Sense,
}

/// What a literal stands for, where its field holds more than plain text or numbers.
#[derive(Clone, Debug)]
pub enum Sense {
    Plain,
    Time(Moment),
    Addresses(Addresses),
    Severity(Severity),
}

impl Literal {
    pub fn quoted(text: Vec<u8>) -> Literal {
        Literal {
            number: Number::parse(&text),
            text,
            bare: false,
            sense: Sense::Plain,
        }
    }

    pub fn bare(word: &str) -> Literal {
        let hex = word
            .strip_prefix("0x")
            .and_then(|digits| i128::from_str_radix(digits, 16).ok());
        let number = hex.map(Number::Whole).or(Number::parse(word.as_bytes()));
        Literal {
            text: word.into(),
            number,
            bare: true,
            sense: Sense::Plain,
        }
    }

    pub fn is_number(&self) -> bool {
        self.number.is_some()
    }

    pub fn meaning(self, sense: Sense) -> Literal {
        Literal { sense, ..self }
    }

    /// Whether the value is less than this, equal or greater.
    fn place_of(&self, value: Value<'_>) -> Option<Ordering> {
        let text = || str::from_utf8(value.as_text()?).ok();
        match (&self.sense, value) {
            (Sense::Plain, _) => self.plain_place_of(value),
            (Sense::Time(moment), Value::Json(seconds)) => {
                let since_1970 = format!("{seconds}s").parse().ok()?;
                Some(moment.place_of(jiff::Timestamp::from_duration(since_1970).ok()?))
            }
            (Sense::Time(moment), _) => Some(moment.place_of(text()?.parse().ok()?)),
            (Sense::Addresses(addresses), _) => Some(addresses.place_of(text()?.parse().ok()?)),
            (Sense::Severity(severity), _) => Some(Severity::named(text()?)?.cmp(severity)),
        }
    }

    fn plain_place_of(&self, value: Value<'_>) -> Option<Ordering> {
        let equal_to = |word: &str| (self.text == word.as_bytes()).then_some(Ordering::Equal);
        let number = match value {
            Value::Null => return equal_to("null"),
            Value::Bool(it) => return equal_to(if it { "true" } else { "false" }),
            Value::Text(text) | Value::Bytes(text) if !self.bare || self.number.is_none() => {
                return Some(text.cmp(&self.text));
            }
            Value::Text(text) | Value::Bytes(text) if text == self.text => {
                return Some(Ordering::Equal);
            }
            Value::Text(text) | Value::Bytes(text) => Number::parse(text)?,
            Value::Json(number) => Number::parse(number.as_bytes())?,
            Value::Int(it) => Number::Whole(it.into()),
            Value::Uint(it) => Number::Whole(it.into()),
            // Widened, a float that JSON shows as 0.1 would be more than that.
            Value::Float(it) => Number::Real(it.to_string().parse().ok()?),
            Value::Double(it) if it.is_nan() => return equal_to("NaN"),
            Value::Double(it) => Number::Real(it),
            Value::Base64(_) | Value::List(_) | Value::Map(_) => return None,
        };
        number.compare(self.number?)
    }
}

#[derive(Clone, Copy, Debug)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    fn parse(text: &[u8]) -> Option<Number> {
        let text = str::from_utf8(text).ok()?;
        let real = || {
            text.parse()
                .ok()
                .filter(|real: &f64| real.is_finite() || text.ends_with("Infinity"))
        };
        text.parse()
            .ok()
            .map(Number::Whole)
            .or_else(|| real().map(Number::Real))
    }

    fn compare(self, other: Number) -> Option<Ordering> {
        match (self, other) {
            (Number::Whole(a), Number::Whole(b)) => Some(a.cmp(&b)),
            (Number::Real(a), Number::Real(b)) => a.partial_cmp(&b),
            // Rounding can only hide a difference, and then the real number is a whole one.
            (Number::Whole(a), Number::Real(b)) => {
                Some((a as f64).partial_cmp(&b)?.then(a.cmp(&(b as i128))))
            }
            (Number::Real(_), Number::Whole(_)) => other.compare(self).map(Ordering::reverse),
        }
    }
}
