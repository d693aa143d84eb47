//! Follows a path, such as `body.value.items[0]`, into a record. Nothing off the path is decoded.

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

/// Returns whether any of the paths starts with one of these names.
pub fn any_starts_with(paths: &[Path], names: &[&str]) -> bool {
    let is_named = |path: &Path| names.iter().any(|name| is_only(&path[..1], name));
    paths.iter().any(is_named)
}

/// Decides whether a value is the one that is looked for.
type Test<'a> = dyn FnMut(Value<'_>) -> bool + 'a;

/// Returns whether a value at one of the paths passes the test. None is tested after the first
/// that does.
pub fn any_value_in(
    fields: &dyn Fields,
    paths: &[impl AsRef<[Step]>],
    test: &mut Test<'_>,
) -> bool {
    let mut search = Search {
        paths,
        test,
        found: false,
    };
    fields.walk(&mut search);
    search.found
}

/// Visits the fields of one map, and descends into those with which a path starts.
struct Search<'a, 't, P> {
    paths: &'a [P],
    test: &'a mut Test<'t>,
    /// A value has passed the test, so the remaining fields are skipped.
    found: bool,
}

/// Returns the rest of each path that starts with this name.
fn paths_below<'a>(
    paths: &'a [impl AsRef<[Step]>],
    name: &[u8],
) -> impl Iterator<Item = &'a [Step]> {
    paths
        .iter()
        .filter_map(|path| path.as_ref().split_first())
        .filter(move |(first, _)| *first.name == *name)
        .map(|(_, rest)| rest)
}

impl<P: AsRef<[Step]>> Visitor for Search<'_, '_, P> {
    fn field(&mut self, field: Field<'_>) {
        self.found = self.found
            || paths_below(self.paths, field.name)
                .any(|rest| any_value_at(field.value, rest, self.test));
    }

    fn wants(&self, name: &str) -> bool {
        !self.found && paths_below(self.paths, name.as_bytes()).next().is_some()
    }
}

/// Returns whether something that lies at `path` inside `value` passes the test.
pub fn any_value_at(value: Value<'_>, path: &[Step], test: &mut Test<'_>) -> bool {
    let Some((step, rest)) = path.split_first() else {
        return test(value);
    };
    match value {
        Value::Map(fields) => any_value_in(fields, &[path], test),
        Value::List(items) => match step.index {
            Some(index) => {
                let mut indexes = 0..;
                any_field(items, |item| {
                    indexes.next() == Some(index) && any_value_at(item.value, rest, test)
                })
            }
            // Without an index, the step applies to each item.
            None => any_field(items, |item| any_value_at(item.value, path, test)),
        },
        Value::Json(text) => test_top_level(text, &mut |parsed| match parsed {
            // Only a number is still JSON text after parsing, and there is nothing inside it.
            Value::Json(_) => false,
            _ => any_value_at(parsed, path, test),
        }),
        Value::Text(text) if str::from_utf8(text).is_ok() => false,
        // JSON shows bytes, and text that is not UTF-8, as an object with the one key `base64`.
        Value::Text(bytes) | Value::Bytes(bytes) => {
            *step.name == *b"base64" && any_value_at(Value::Base64(bytes), rest, test)
        }
        _ => false,
    }
}

/// Returns whether any field passes the test. The fields after the first that does are not tested.
pub fn any_field(fields: &dyn Fields, mut test: impl FnMut(Field<'_>) -> bool) -> bool {
    let mut found = false;
    fields.each(|field| found = found || test(field));
    found
}
