//! Chooses the records to show. It runs after the analysis, so it never changes a diagnosis.
//!
//! A [`Filter`] is an expression over the fields in `schema`, and docs/filters.md is its manual.
//! A [`Selection`] adds `--conn` and `--channel`, and a [`FilterSink`] applies one on the way to a sink.

mod address;
mod compare;
mod domain;
mod filter_sink;
mod handshakes;
mod json;
mod parse;
mod path;
mod selection;
mod time;
mod vocabulary;

use std::str::FromStr;

use jiff::tz::TimeZone;

pub use filter_sink::{Audience, FilterSink};
pub use parse::SyntaxError;
pub use selection::{Conn, Selection};

use self::compare::Condition;
use self::path::Path;
use crate::model::Fields;
use crate::schema::definitions::Definitions;

/// An empty one matches everything.
#[derive(Clone, Debug)]
pub struct Filter {
    /// As it was typed.
    pub text: String,
    expression: Expression,
}

#[derive(Clone, Debug)]
enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    /// A name without its prefix can stand for several paths, and one that passes is enough.
    Test(Vec<Path>, Condition),
}

/// The order makes "and" the least of its parts, and "or" the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    No,
    /// The question is about another type of record.
    Moot,
    Yes,
}

impl From<bool> for Verdict {
    fn from(holds: bool) -> Verdict {
        if holds { Verdict::Yes } else { Verdict::No }
    }
}

impl FromStr for Filter {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Filter, SyntaxError> {
        Filter::parse(text, &TimeZone::UTC)
    }
}

impl Filter {
    /// `zone` is that of the times in `text` which name none.
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Filter, SyntaxError> {
        Ok(Filter {
            text: text.into(),
            expression: parse::expression(text, zone)?,
        })
    }

    pub fn in_zone(self, zone: &TimeZone) -> Filter {
        Filter::parse(&self.text, zone).unwrap_or(self)
    }

    pub fn matches(&self, record: &dyn Fields) -> bool {
        self.expression.judge(record, None) == Verdict::Yes
    }

    /// Tests of any other field than those in `topics` are moot.
    fn judge(&self, record: &dyn Fields, topics: &[Definitions]) -> Verdict {
        self.expression.judge(record, Some(topics))
    }
}

impl Expression {
    fn judge(&self, record: &dyn Fields, topics: Option<&[Definitions]>) -> Verdict {
        let join =
            |parts: &[Expression], neutral, decisive, pick: fn(Verdict, Verdict) -> Verdict| {
                let step = |so_far, part: &Expression| {
                    if so_far == decisive {
                        so_far
                    } else {
                        pick(so_far, part.judge(record, topics))
                    }
                };
                parts.iter().fold(neutral, step)
            };
        match self {
            Expression::All(parts) => join(parts, Verdict::Yes, Verdict::No, Verdict::min),
            Expression::Any(parts) => join(parts, Verdict::No, Verdict::Yes, Verdict::max),
            Expression::Not(inner) => match inner.judge(record, topics) {
                Verdict::Moot => Verdict::Moot,
                verdict => (verdict == Verdict::No).into(),
            },
            Expression::Test(paths, condition) => {
                let is_among = |path: &Path, topics: &[Definitions]| {
                    let mut fields = topics.iter().copied().flatten();
                    fields.any(|field| field.name.as_bytes() == &*path[0].name)
                };
                match topics {
                    Some(topics) if !paths.iter().all(|path| is_among(path, topics)) => {
                        Verdict::Moot
                    }
                    _ => path::any(record, paths, condition).into(),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
