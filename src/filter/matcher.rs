//! Applies a selection to a stream of records, so that a settlement is tested with its message.
//!
//! No record has both fields of `outcome == reject && body.value.n > 100`, and a message is gone
//! when its settlement comes. So each test of a message's field keeps the ids that have passed it.

use std::ptr;

use super::condition::Condition;
use super::expression::{Expression, Truth};
use super::message_set::MessageSet;
use super::path::{Path, any_starts_with};
use super::undecoded::UndecodedBodies;
use super::{Selection, fields_of};
use crate::model::{Bodies, Fields, MessageId, Record, View};

/// The fields that a settlement or a call takes from its message.
#[rustfmt::skip]
const MESSAGE_FIELDS: &[&str] = &[
    "id", "kind", "vhost", "subscription", "published_as", "matched_by", "envelope", "properties",
    "header_types", "body", "jms",
];
/// The fields that a message shares with a settlement or a call.
const SHARED_FIELDS: &[&str] = &["queue", "consumer_tag", "correlation_id", "reply_to"];

/// Tests records against a selection, and remembers which messages have passed which tests.
pub struct Matcher<'a> {
    selection: &'a Selection,
    /// Whether the filter names fields that only a settlement or an RPC call has.
    asks_about_settlements_or_calls: bool,
    /// The messages that have passed each test. A test is identified by the address of its
    /// condition.
    passed: Vec<(&'a Condition, MessageSet)>,
    /// The bodies that a test needed, but that could not be decoded.
    pub(super) undecoded: UndecodedBodies,
}

impl<'a> Matcher<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let names_requeue = selection.filter.as_ref().is_some_and(|filter| {
            let is_requeue = |paths: &[Path], _: &Condition| any_starts_with(paths, &["requeue"]);
            filter.expression.any_test(&is_requeue)
        });
        Matcher {
            selection,
            asks_about_settlements_or_calls: selection.asks_about(View::Journeys) || names_requeue,
            passed: Vec::new(),
            undecoded: UndecodedBodies::default(),
        }
    }

    /// Returns whether the record satisfies all the flags. It must be given each message once.
    pub fn selects(&mut self, record: &Record<'_>) -> bool {
        let selection = self.selection;
        if selection.evaluate_conn_and_channel(record) != Truth::True {
            return false;
        }
        let Some(filter) = &selection.filter else {
            return true;
        };
        let (expression, fields) = (&filter.expression, fields_of(record, Bodies::Shown));
        match *record {
            Record::Message(_, _, notes) => self.message_matches(expression, &fields, notes.id),
            Record::Settlement(_, settlement) => {
                self.settlement_or_call_matches(expression, &fields, settlement.message)
            }
            Record::Rpc(_, call) => {
                self.settlement_or_call_matches(expression, &fields, call.request.0)
            }
            _ => filter.matches(&fields),
        }
    }

    /// Returns whether a settlement or a call may have come too late to be tested with its message.
    pub(super) fn has_forgotten(&self) -> bool {
        let mut sets = self.passed.iter();
        sets.any(|(_, messages)| messages.was_asked_about_forgotten())
    }

    fn message_matches(
        &mut self,
        expression: &'a Expression,
        fields: &dyn Fields,
        id: MessageId,
    ) -> bool {
        if self.asks_about_settlements_or_calls {
            self.remember(expression, fields, id);
        }
        let truth = expression.combine(&mut |paths, condition| {
            self.undecoded.test(fields, id, paths, condition).into()
        });
        truth == Truth::True
    }

    /// Notes which tests the message passes. Those that cannot change the answer are skipped.
    fn remember(&mut self, expression: &'a Expression, fields: &dyn Fields, id: MessageId) {
        expression.combine(&mut |paths, condition| {
            if !any_starts_with(paths, MESSAGE_FIELDS) {
                Truth::NotApplicable
            } else if self.undecoded.test(fields, id, paths, condition) {
                let index = self.index_of(condition).unwrap_or_else(|| {
                    self.passed.push((condition, MessageSet::default()));
                    self.passed.len() - 1
                });
                self.passed[index].1.insert(id);
                Truth::True
            } else if any_starts_with(paths, SHARED_FIELDS) {
                Truth::NotApplicable
            } else {
                Truth::False
            }
        });
    }

    /// A test holds for a settlement or a call if it holds for its own fields or for its message.
    fn settlement_or_call_matches(
        &self,
        expression: &Expression,
        fields: &dyn Fields,
        message: MessageId,
    ) -> bool {
        let truth = expression.combine(&mut |paths, condition| {
            let index = self.index_of(condition);
            let has_passed = index.is_some_and(|index| self.passed[index].1.contains(message));
            Truth::from(has_passed || condition.holds_in(fields, paths))
        });
        truth == Truth::True
    }

    fn index_of(&self, condition: &Condition) -> Option<usize> {
        let mut tests = self.passed.iter();
        tests.position(|&(known, _)| ptr::eq(known, condition))
    }
}
