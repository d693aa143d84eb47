//! Follows a path into a record, and decodes nothing that lies off it.

use super::compare::Condition;
use super::json;
use crate::model::{Field, Fields, Value, Visitor};

/// Never empty.
pub type Path = Vec<Step>;

#[derive(Clone, Debug)]
pub struct Step {
    pub name: Box<[u8]>,
    /// The name as a number, for use on a list.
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

/// Returns whether a value at one of the paths meets the condition.
pub fn any(fields: &dyn Fields, paths: &[impl AsRef<[Step]>], condition: &Condition) -> bool {
    let mut search = Search {
        paths,
        condition,
        found: false,
    };
    fields.walk(&mut search);
    search.found
}

struct Search<'a, P> {
    paths: &'a [P],
    condition: &'a Condition,
    found: bool,
}

impl<P: AsRef<[Step]>> Search<'_, P> {
    /// The rest of each path that starts with this name.
    fn beyond(&self, name: &[u8]) -> impl Iterator<Item = &[Step]> {
        let paths = self
            .paths
            .iter()
            .filter_map(|path| path.as_ref().split_first());
        paths
            .filter(move |(first, _)| *first.name == *name)
            .map(|(_, rest)| rest)
    }
}

impl<P: AsRef<[Step]>> Visitor for Search<'_, P> {
    fn field(&mut self, Field { name, value, .. }: Field<'_>) {
        self.found = self.found
            || self
                .beyond(name)
                .any(|rest| follow(value, rest, self.condition));
    }

    fn wants(&self, name: &str) -> bool {
        !self.found && self.beyond(name.as_bytes()).next().is_some()
    }
}

fn follow(value: Value<'_>, path: &[Step], condition: &Condition) -> bool {
    let Some((step, rest)) = path.split_first() else {
        return condition.holds(value);
    };
    match value {
        Value::Map(fields) => any(fields, &[path], condition),
        Value::List(items) => {
            let mut places = 0..;
            any_field(items, |item| match step.index {
                Some(_) => places.next() == step.index && follow(item.value, rest, condition),
                None => follow(item.value, path, condition),
            })
        }
        Value::Json(text) => json::open(text, &mut |value| {
            !matches!(value, Value::Json(_)) && follow(value, path, condition)
        }),
        // JSON shows what is not UTF-8 as an object with this one key.
        Value::Text(text) if str::from_utf8(text).is_ok() => false,
        Value::Text(bytes) | Value::Bytes(bytes) => {
            *step.name == *b"base64" && follow(Value::Base64(bytes), rest, condition)
        }
        _ => false,
    }
}

pub fn any_field(fields: &dyn Fields, mut test: impl FnMut(Field<'_>) -> bool) -> bool {
    let mut found = false;
    fields.each(|field| found = found || test(field));
    found
}
