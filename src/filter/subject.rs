//! Works out which views a filter or a column is about, from the fields and the types of record
//! that it names.

use super::condition::{Comparison, Condition};
use super::path::{self, Path};
use super::{FieldName, Filter};
use crate::model::{Named, TallyType, View};

/// The names by which a filter or a column refers to the records of one view.
struct Subject {
    /// The view that has these records.
    view: View,
    /// Their values of the field `type`.
    types: &'static [&'static str],
    /// The fields that are typical of them.
    fields: &'static [&'static str],
}

#[rustfmt::skip]
const SUBJECTS: [Subject; 6] = [
    Subject { view: View::Frames, types: &["frame"], fields: &["frame_type"] },
    Subject {
        view: View::Messages,
        types: &["message"],
        fields: &["kind", "envelope", "properties", "header_types", "body", "jms"],
    },
    Subject {
        view: View::Journeys,
        types: &["settlement", "rpc"],
        fields: &["outcome", "latency_ms", "message", "request", "reply"],
    },
    Subject {
        view: View::Stats,
        types: &["stat", "consumer"],
        fields: &[
            "ack_mode", "prefetch", "deliveries", "max_unacked", "stalled_seconds", "rank",
            "count_at_most", "per_second", "peak_per_second", "step_seconds", "series", "p50_ms",
            "p90_ms", "p99_ms", "max_ms", "p50_bytes", "p90_bytes", "p99_bytes", "max_bytes",
            "max_packet", "left_out", "waiting", "longest_waiting_ms",
        ],
    },
    Subject {
        view: View::Topology,
        types: &["exchange", "queue", "binding"],
        fields: &[
            "declared", "deleted", "exchange_type", "ready", "consumers", "source_type",
            "destination_type", "example_keys", "route_delivered",
        ],
    },
    Subject {
        view: View::Summary,
        types: &["summary"],
        fields: &["connections", "findings", "errors", "warnings", "dropped", "unjudged", "range"],
    },
];

impl Subject {
    fn of(view: View) -> Option<&'static Subject> {
        SUBJECTS.iter().find(|subject| subject.view == view)
    }

    fn has_field_at(&self, paths: &[Path]) -> bool {
        path::any_starts_with(paths, self.fields)
    }

    /// Returns whether the test is one like `type == settlement`.
    fn has_type_in(&self, paths: &[Path], condition: &Condition) -> bool {
        (self.types.iter()).any(|name| asks_for_type(name, paths, condition))
    }
}

fn asks_for_type(name: &str, paths: &[Path], condition: &Condition) -> bool {
    let is_equality = matches!(
        condition,
        Condition::Compare(Comparison::Equal, _) | Condition::In(_)
    );
    is_equality && path::is_only(&paths[0], "type") && condition.holds(name.into())
}

impl Filter {
    /// Returns a type of record that the filter asks for, but cannot select, because such records
    /// are added up from those that have passed it.
    pub(super) fn tally_asked_for(&self) -> Option<&'static str> {
        TallyType::names().find(|name| {
            self.expression
                .any_test(&|paths, condition| asks_for_type(name, paths, condition))
        })
    }

    /// Returns whether it names the records of this view, by their type or by a field of theirs.
    pub fn asks_about(&self, view: View) -> bool {
        Subject::of(view).is_some_and(|subject| {
            self.expression.any_test(&|paths, condition| {
                subject.has_field_at(paths) || subject.has_type_in(paths, condition)
            })
        })
    }
}

impl FieldName {
    /// Returns whether this field is typical of the records of this view.
    pub fn asks_about(&self, view: View) -> bool {
        Subject::of(view).is_some_and(|subject| subject.has_field_at(&self.paths))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_of_a_subject_can_be_named() {
        for subject in &SUBJECTS {
            for name in subject.fields {
                let field: FieldName = name.parse().unwrap();
                assert!(field.asks_about(subject.view), "{name}");
            }
        }
    }
}
