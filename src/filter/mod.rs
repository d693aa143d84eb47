//! Chooses the records to show. It runs after the analysis, so it never changes a diagnosis.
//!
//! A [`Filter`] is an expression over the fields in `schema`, and docs/filters.md is its manual.
//! A [`Selection`] combines a filter with `--conn` and `--channel`. A [`FilterSink`] applies a
//! selection to the records on their way to another sink, and a [`RangeSink`] does the same for a
//! [`TimeRange`]. A [`FieldReader`] gives the values of the fields that a filter could name.

mod address;
mod condition;
mod conn;
mod conn_search;
mod domain;
mod expression;
mod field;
mod filter_sink;
mod handshakes;
mod json;
mod literal;
mod matcher;
mod message_set;
mod missed_messages;
mod parse;
mod path;
mod path_tree;
mod range;
mod range_sink;
mod scanner;
mod selection;
mod subject;
mod syntax_error;
#[cfg(test)]
mod tests;
mod time;
mod undecoded;
mod vocabulary;

use std::str::FromStr;

use jiff::tz::TimeZone;

pub use field::{Cell, CellContent, FieldName, FieldReader, Occurrence};
pub use filter_sink::{FilterSink, OutputKind};
pub use matcher::Matcher;
pub use message_set::MessageSet;
pub use range::{Bound, TimeRange};
pub use range_sink::RangeSink;
pub use selection::Selection;
pub use syntax_error::SyntaxError;

use self::expression::{Expression, Truth};
use crate::model::{Bodies, Fields, Record, Visitor};
use crate::schema::{self, Described};

/// Returns all the fields that can be named, including those that JSON has only with `--full`.
fn fields_of(record: &Record<'_>, bodies: Bodies) -> impl Fields {
    move |mut visitor: &mut dyn Visitor| show_fields(record, bodies, &mut visitor)
}

/// Shows a visitor the same fields as [`fields_of`] returns. It is generic because a visitor whose
/// type is known skips a field at less cost.
fn show_fields(record: &Record<'_>, bodies: Bodies, visitor: &mut impl Visitor) {
    Described(*record, bodies).show(visitor);
    schema::header_types(record, visitor);
}

/// A display filter, as given to `-Y`. An empty filter matches everything.
#[derive(Clone, Debug)]
pub struct Filter {
    /// The filter as it was typed.
    pub text: String,
    expression: Expression,
}

impl Filter {
    /// Parses a filter. A time in it that names no zone is taken to be in `zone`.
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Filter, SyntaxError> {
        Ok(Filter {
            text: text.into(),
            expression: parse::parse_expression(text, zone)?,
        })
    }

    /// Parses the filter again with another default zone. If that fails, it stays as it is.
    pub fn in_zone(self, zone: &TimeZone) -> Filter {
        Filter::parse(&self.text, zone).unwrap_or(self)
    }

    pub fn matches(&self, record: &dyn Fields) -> bool {
        self.expression.evaluate(record, None) == Truth::True
    }
}

impl FromStr for Filter {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Filter, SyntaxError> {
        Filter::parse(text, &TimeZone::UTC)
    }
}
