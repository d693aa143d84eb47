//! Follows a path, such as `body.value.items[0]`, into a record. Nothing off the path is decoded.

use super::condition::{Condition, any_field};
use super::json::test_top_level;
use crate::model::{Field, Fields, Value, Visitor};

/// The steps from a record to one of its values. It is never empty.
pub type Path = Vec<Step>;

/// A key in a map, or an index in a list.
#[derive(Clone, Debug)]
pub struct Step {
    pub name: Box<[u8]>,
    /// The name as a number, if it is one.
    index: Option<usize>,
}

impl Step {
    pub fn new(name: impl AsRef<[u8]>) -> Step {
        let name = name.as_ref();
        Step {
            name: name.into(),
            index: str::from_utf8(name).ok().and_then(|name| name.parse().ok()),
        }
    }
}

/// Returns whether the path consists of just this one name.
pub fn is_only(path: &[Step], name: &str) -> bool {
    matches!(path, [step] if *step.name == *name.as_bytes())
}

/// Returns whether a value at one of the paths meets the condition.
pub fn any_value_meets(
    fields: &dyn Fields,
    paths: &[impl AsRef<[Step]>],
    condition: &Condition,
) -> bool {
    let mut search = Search {
        paths,
        condition,
        found: false,
    };
    fields.walk(&mut search);
    search.found
}

/// Visits the fields of one map, and descends into those with which a path starts.
struct Search<'a, P> {
    paths: &'a [P],
    condition: &'a Condition,
    /// A value has met the condition, so the remaining fields are skipped.
    found: bool,
}

impl<P: AsRef<[Step]>> Search<'_, P> {
    /// Returns the rest of each path that starts with this name.
    fn paths_below(&self, name: &[u8]) -> impl Iterator<Item = &[Step]> {
        self.paths
            .iter()
            .filter_map(|path| path.as_ref().split_first())
            .filter(move |(first, _)| *first.name == *name)
            .map(|(_, rest)| rest)
    }
}

impl<P: AsRef<[Step]>> Visitor for Search<'_, P> {
    fn field(&mut self, field: Field<'_>) {
        if self.found {
            return;
        }
        let found = self
            .paths_below(field.name)
            .any(|rest| meets_at(field.value, rest, self.condition));
        self.found = found;
    }

    fn wants(&self, name: &str) -> bool {
        !self.found && self.paths_below(name.as_bytes()).next().is_some()
    }
}

/// Returns whether what lies at `path` inside `value` meets the condition.
fn meets_at(value: Value<'_>, path: &[Step], condition: &Condition) -> bool {
    let Some((step, rest)) = path.split_first() else {
        return condition.holds(value);
    };
    match value {
        Value::Map(fields) => any_value_meets(fields, &[path], condition),
        Value::List(items) => match step.index {
            Some(index) => {
                let mut indexes = 0..;
                any_field(items, |item| {
                    indexes.next() == Some(index) && meets_at(item.value, rest, condition)
                })
            }
            // Without an index, the step applies to each item.
            None => any_field(items, |item| meets_at(item.value, path, condition)),
        },
        Value::Json(text) => test_top_level(text, &mut |parsed| match parsed {
            // Only a number is still JSON text after parsing, and there is nothing inside it.
            Value::Json(_) => false,
            _ => meets_at(parsed, path, condition),
        }),
        Value::Text(text) if str::from_utf8(text).is_ok() => false,
        // JSON shows bytes, and text that is not UTF-8, as an object with the one key `base64`.
        Value::Text(bytes) | Value::Bytes(bytes) => {
            *step.name == *b"base64" && meets_at(Value::Base64(bytes), rest, condition)
        }
        _ => false,
    }
}
