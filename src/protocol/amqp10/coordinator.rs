//! Transactions: the client's `declare` and `discharge`, and the coordinator's answers.
//!
//! A request travels as a message, but is shown as part of its transfer. A disposition answers it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::composites::{CompositeId, fields};
use super::delivery::{Delivery, Transfer};
use super::limits::COORDINATOR_REQUESTS;
use super::performative::{CommandInfo, Performative, subject_in_session, turn_key};
use super::show::Origin;
use super::types::RawValue;
use crate::model::{
    Effect, Fault, Outcome, Purpose, Scope, Settle, Side, Transaction, Turn, Visitor,
};
use crate::protocol::Emitter;

/// The declares and discharges of one session that the coordinator has not answered.
#[derive(Default)]
pub struct CoordinatorRequests {
    /// The oldest request comes first.
    waiting: VecDeque<Request>,
}

#[derive(Clone, Copy)]
pub struct Request {
    /// The tag of the delivery that carried the request.
    tag: u64,
    /// The transaction that it commits, or `None` for a declare or a rollback.
    commits: Option<Transaction>,
}

impl CoordinatorRequests {
    /// Emits the transfer that completes `request`, which is the body of `delivery`, and keeps the
    /// request if an answer is due.
    pub fn emit_request(
        &mut self,
        request: RawValue<'_>,
        delivery: &Delivery<'_>,
        transfer: &Transfer<'_>,
        out: &mut Emitter<'_>,
    ) {
        let discharged = transaction_of(request);
        let is_rollback = request.fields::<fields::Discharge>().fail.is_true();
        let mut command = CommandInfo::new(delivery.scope, Purpose::Control);

        let awaited_tag = delivery.info.unsettled_tag();
        if let Some(tag) = awaited_tag {
            let commits = if is_rollback { None } else { discharged };
            self.waiting.push_back(Request { tag, commits });
            if self.waiting.len() > COORDINATOR_REQUESTS.max {
                self.waiting.pop_front();
                // A capture without the broker's side shows no answers, and that is no fault.
                if transfer.coverage.has_sent[Side::Server] {
                    out.fault(Fault::Limit(&COORDINATOR_REQUESTS));
                }
            }
            command = command.with_turn(Turn::Asks(request_key(delivery.scope, tag)));
        }

        // A rollback counts at once. A commit waits for its answer, if one is due.
        let effect = match discharged {
            Some(transaction) if is_rollback => Some(Effect::RolledBack(transaction)),
            Some(transaction) if awaited_tag.is_none() => Some(Effect::Committed(transaction)),
            _ => None,
        };
        let extra_args = |visitor: &mut dyn Visitor| {
            request.show(b"request", request.data, Origin::Protocol, visitor)
        };
        let command = command.with_effects(effect.as_slice());
        transfer.performative.emit_with(&extra_args, command, out);
    }

    /// Removes and returns the requests that a disposition of these tags answers, the oldest first.
    pub fn take(&mut self, tags: &RangeInclusive<u64>) -> Vec<Request> {
        let mut answered = Vec::new();
        self.waiting.retain(|request| {
            let is_answered = tags.contains(&request.tag);
            answered.extend(is_answered.then_some(*request));
            !is_answered
        });
        answered
    }
}

/// Emits the disposition with which the coordinator answers `oldest`, and any `later` requests.
pub fn emit_answer(
    disposition: &Performative<'_>,
    oldest: &Request,
    later: &[Request],
    settle: Settle<'_>,
    scope: Scope,
    out: &mut Emitter<'_>,
) {
    let mut effects = Vec::new();
    for transaction in std::iter::once(oldest)
        .chain(later)
        .filter_map(|request| request.commits)
    {
        effects.push(match settle.outcome {
            Outcome::Confirm => Effect::Committed(transaction),
            _ => Effect::RolledBack(transaction),
        });
    }
    effects.extend(settle.reason.map(Effect::Refused));
    // The range can also cover the publishes around the request.
    if settle.tags != (oldest.tag..=oldest.tag) {
        effects.push(Effect::Settled(settle));
    }
    let turn = Turn::Answers(request_key(scope, oldest.tag));
    let command = CommandInfo::new(scope, Purpose::Control).with_turn(turn);
    disposition.emit(command.with_effects(&effects), out);
    // A command answers only one request, and the others must not count as unanswered.
    if !later.is_empty() {
        out.unread();
    }
}

/// The key that pairs the transfer of a request with the disposition that answers it.
fn request_key(scope: Scope, tag: u64) -> u64 {
    turn_key(CompositeId::Transfer, subject_in_session(scope, tag as u32))
}

/// The transaction that a `transactional-state` or a `discharge` names. Other values name none.
pub fn transaction_of(value: RawValue<'_>) -> Option<Transaction> {
    let txn_id = match value.composite_id()? {
        CompositeId::TransactionalState => value.fields::<fields::TransactionalState>().txn_id,
        CompositeId::Discharge => value.fields::<fields::Discharge>().txn_id,
        _ => return None,
    };
    txn_id.bytes().map(Transaction::named)
}
