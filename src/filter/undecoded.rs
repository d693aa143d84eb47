//! Counts the bodies that a filter needed but that could not be decoded, for a warning that they
//! were skipped.

use std::cell::OnceCell;

use super::condition::Condition;
use super::path::Path;
use crate::console::Printable;
use crate::model::{Count, Field, Fields, MessageId, Value, Visitor, lossy};

#[derive(Default)]
pub struct UndecodedBodies {
    count: u64,
    /// The first of them, and why it has no value.
    first: Option<(MessageId, String)>,
    /// The message that was counted last. Several tests can ask for the same body, which counts
    /// once.
    latest: Option<MessageId>,
}

impl UndecodedBodies {
    /// Runs a test on a message, and notes if it failed on a body that could not be decoded.
    pub fn test(
        &mut self,
        message: &dyn Fields,
        id: MessageId,
        paths: &[Path],
        condition: &Condition,
    ) -> bool {
        if !paths.iter().any(is_in_body_value) {
            return condition.holds_in(message, paths);
        }
        let reason = OnceCell::new();
        let holds = condition.holds_in(&watched(message, &reason), paths);
        if let Some(reason) = reason.into_inner()
            && !holds
            && self.latest.replace(id) != Some(id)
        {
            self.count += 1;
            self.first.get_or_insert((id, reason));
        }
        holds
    }

    /// Returns `None` if every body could be decoded.
    pub fn warning(&self) -> Option<String> {
        let (MessageId(id), reason) = self.first.as_ref()?;
        let (bodies, which) = match self.count {
            1 => ("body", "it"),
            _ => ("bodies", "the first"),
        };
        Some(format!(
            "{} {bodies} could not be decoded for the filter; {which} is that of message {id}: {}",
            Count(self.count),
            Printable(reason)
        ))
    }
}

fn is_in_body_value(path: &Path) -> bool {
    matches!(&path[..], [body, value, ..] if *body.name == *b"body" && *value.name == *b"value")
}

/// Wraps a message's fields, so that a walk of them sets `reason` if it meets a field that says why
/// the body has no value. That spares decoding the body once more to find the reason.
fn watched<'a>(fields: &'a dyn Fields, reason: &'a OnceCell<String>) -> impl Fields + 'a {
    move |visitor: &mut dyn Visitor| fields.walk(&mut Watcher { visitor, reason })
}

struct Watcher<'a> {
    visitor: &'a mut dyn Visitor,
    reason: &'a OnceCell<String>,
}

impl Visitor for Watcher<'_> {
    fn field(&mut self, field: Field<'_>) {
        match (field.name, field.value) {
            (b"body", Value::Map(body)) => {
                let body = watched(body, self.reason);
                return self.visitor.field(Field::new("body", Value::Map(&body)));
            }
            (b"decode_error", Value::Text(error)) => _ = self.reason.set(lossy(error)),
            (b"missing", _) => _ = self.reason.set("the capture lacks a part of it".into()),
            (b"truncated", _) => _ = self.reason.set("it was cut short at a limit".into()),
            _ => {}
        }
        self.visitor.field(field);
    }

    fn wants(&self, name: &str) -> bool {
        self.visitor.wants(name)
    }
}
