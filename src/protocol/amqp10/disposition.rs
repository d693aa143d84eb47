//! The effects of a `disposition`, which states the outcome of a range of deliveries.

use std::ops::RangeInclusive;

use super::composites::{CompositeId, fields};
use super::coordinator::{self, transaction_of};
use super::coverage::Coverage;
use super::error::reason_of;
use super::performative::{CommandInfo, Performative};
use super::session::Session;
use super::types::RawValue;
use crate::model::{Effect, Outcome, Purpose, Reason, Settle, Side, TakesEffect};
use crate::protocol::Emitter;

/// Emits a disposition with its effects.
pub fn interpret(
    performative: &Performative<'_>,
    session: &mut Session,
    coverage: &Coverage,
    out: &mut Emitter<'_>,
) {
    let from = out.from;
    let command = CommandInfo::new(session.scope, Purpose::Settle);
    let disposition: fields::Disposition = performative.fields();
    let state = disposition.state;
    // A role of true stands for the receiver.
    let receiver = if disposition.role.is_true() {
        from
    } else {
        !from
    };
    let first = disposition.first.uint().unwrap_or(0);
    let last = disposition.last.uint().unwrap_or(first);
    let Some(tags) = session.delivery_ids[!receiver].tags(first, last) else {
        performative.emit(command, out);
        return;
    };

    // We have not seen this delivery on this session. Either it was among the lost frames, or it is
    // on another session, and we have paired the two sides' channels wrongly.
    if coverage.losses[!receiver] > 0 && session.delivery_ids[!receiver].is_ahead(first) {
        out.unread();
    }

    let outcome = if from == receiver {
        settlement(tags.clone(), state, from)
    } else {
        None
    };
    let Some(mut settle) = outcome else {
        // Only an outcome from the receiver settles deliveries. Any other disposition merely ends
        // the exchange about them, although a sender may reject the outcome that the receiver
        // proposed.
        let is_rejected = state.composite_id() == Some(CompositeId::Rejected);
        let concluded = Effect::Concluded {
            tags,
            receiver,
            refusal: is_rejected.then(|| rejection_reason(state).unwrap_or_default()),
        };
        let effect = disposition.settled.is_true().then_some(concluded);
        performative.emit(command.with_effects(effect.as_slice()), out);
        return;
    };

    // An outcome that the client leaves unsettled is a proposal, which the broker can refuse.
    if from == Side::Client
        && !disposition.settled.is_true()
        && settle.takes_effect == TakesEffect::AtOnce
    {
        settle.takes_effect = TakesEffect::WhenConcluded;
    }

    if from == Side::Server
        && let [oldest, later @ ..] = &session.coordinator_requests.take(&settle.tags)[..]
    {
        coordinator::emit_answer(performative, oldest, later, settle, session.scope, out);
    } else if state.composite_id() == Some(CompositeId::Declared) {
        // This answers a declare that was missed, and so confirms no message.
        performative.emit(command, out);
    } else {
        performative.emit(command.with_effects(&[Effect::Settled(settle)]), out);
    }
}

/// What a receiver's delivery state does to these deliveries. Returns `None` if the state is not an
/// outcome. The client settles deliveries, and the broker confirms publishes.
fn settlement(
    tags: RangeInclusive<u64>,
    state: RawValue<'_>,
    receiver: Side,
) -> Option<Settle<'_>> {
    let transaction = transaction_of(state);
    let outcome = match transaction {
        Some(_) => state.fields::<fields::TransactionalState>().outcome,
        None => state,
    };
    match receiver {
        Side::Client => Some(Settle {
            takes_effect: TakesEffect::within(transaction),
            ..client_settlement(tags, outcome)?
        }),
        Side::Server => broker_settlement(tags, outcome),
    }
}

fn client_settlement(tags: RangeInclusive<u64>, state: RawValue<'_>) -> Option<Settle<'_>> {
    let (outcome, requeue) = match state.composite_id()? {
        CompositeId::Accepted => (Outcome::Ack, None),
        CompositeId::Rejected => (Outcome::Reject, Some(false)),
        CompositeId::Released => (Outcome::Release, Some(true)),
        CompositeId::Modified => {
            let modified: fields::Modified = state.fields();
            if modified.undeliverable_here.is_true() {
                // Whether such a message is requeued depends on the broker.
                (Outcome::Modify, None)
            } else {
                (Outcome::Modify, Some(true))
            }
        }
        _ => return None,
    };
    Some(Settle {
        requeue,
        ..Settle::new(tags, outcome)
    })
}

fn broker_settlement(tags: RangeInclusive<u64>, state: RawValue<'_>) -> Option<Settle<'_>> {
    let (outcome, reason) = match state.composite_id()? {
        CompositeId::Accepted | CompositeId::Declared => (Outcome::Confirm, None),
        CompositeId::Rejected => (Outcome::ConfirmNack, rejection_reason(state)),
        CompositeId::Released => (Outcome::ConfirmUnroutable, None),
        CompositeId::Modified => (Outcome::ConfirmNack, None),
        _ => return None,
    };
    Some(Settle {
        reason,
        ..Settle::new(tags, outcome)
    })
}

fn rejection_reason(rejected: RawValue<'_>) -> Option<Reason<'_>> {
    reason_of(rejected.fields::<fields::Rejected>().error)
}
