//! The conditions that a filter can put on a field's value, such as `== 5` or `contains "a"`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::json::test_top_level;
use super::literal::{Literal, LiteralRange};
use super::path::{self, Path, any_field};
use crate::json;
use crate::model::{Fields, Value};

#[derive(Clone, Debug)]
pub enum Condition {
    /// The field is named alone, so any value will do.
    Present,
    Compare(Comparison, Literal),
    In(Vec<LiteralRange>),
    NotIn(Vec<LiteralRange>),
    /// Text is searched with the finder. Any other value must be equal to the literal.
    Contains(Box<Finder<'static>>, Literal),
    Matches(Regex),
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// Returns whether the comparison holds. `order` is that of the value against the literal, or
    /// `None` if they cannot be compared.
    fn accepts(self, order: Option<Ordering>) -> bool {
        match self {
            Comparison::Equal => order == Some(Equal),
            Comparison::NotEqual => order != Some(Equal),
            Comparison::Less => order == Some(Less),
            Comparison::LessOrEqual => matches!(order, Some(Less | Equal)),
            Comparison::Greater => order == Some(Greater),
            Comparison::GreaterOrEqual => matches!(order, Some(Greater | Equal)),
        }
    }
}

impl Condition {
    /// Returns whether this is `contains` or `matches`, which search all the content of a value.
    pub fn is_search(&self) -> bool {
        matches!(self, Condition::Contains(..) | Condition::Matches(_))
    }

    /// Returns whether the value at any of the record's `paths` meets the condition.
    pub fn holds_in(&self, record: &dyn Fields, paths: &[Path]) -> bool {
        path::any_value_in(record, paths, &mut |value| self.holds(value))
    }

    /// Returns whether the value meets the condition.
    ///
    /// A list does so if any item does. A search also looks at each key and value of a map.
    pub fn holds(&self, value: Value<'_>) -> bool {
        if let Condition::Present = self {
            return true;
        }
        match value {
            Value::Json(text) => test_top_level(text, &mut |parsed| match parsed {
                // Only a number is still JSON text after parsing.
                Value::Json(_) => self.holds_for_single(parsed),
                _ => self.holds(parsed),
            }),
            Value::List(items) => any_field(items, |item| self.holds(item.value)),
            Value::Map(fields) if self.is_search() => any_field(fields, |field| {
                self.holds(field.name.into()) || self.holds(field.value)
            }),
            // The encoded form is what JSON shows. A search also looks at the bytes themselves.
            Value::Base64(bytes) => {
                (self.is_search() && self.holds(bytes.into()))
                    || self.holds((&BASE64_STANDARD.encode(bytes)).into())
            }
            _ => self.holds_for_single(value),
        }
    }

    /// Tests the value as a whole, without looking into it.
    fn holds_for_single(&self, value: Value<'_>) -> bool {
        match self {
            Condition::Present => true,
            Condition::Compare(comparison, literal) => comparison.accepts(literal.order_of(value)),
            Condition::In(ranges) => ranges.iter().any(|range| range.contains(value)),
            Condition::NotIn(ranges) => !ranges.iter().any(|range| range.contains(value)),
            Condition::Contains(finder, literal) => match value {
                Value::Text(text) | Value::Bytes(text) => finder.find(text).is_some(),
                _ => literal.order_of(value) == Some(Equal),
            },
            Condition::Matches(regex) => match value {
                Value::Text(text) | Value::Bytes(text) => regex.is_match(text),
                Value::Map(_) => false,
                _ => regex.is_match(json::to_string(value).as_bytes()),
            },
        }
    }
}
