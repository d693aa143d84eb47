//! The effects of a `flow`: the client's credit for a consumer, and the broker's for a publisher.

use super::composites::fields;
use super::coverage::Coverage;
use super::credit::Grant;
use super::link::Link;
use super::performative::{CommandInfo, Performative};
use super::session::Session;
use crate::model::{Effect, Purpose};
use crate::protocol::Emitter;

/// Emits a flow with its effects.
pub fn interpret(
    performative: &Performative<'_>,
    session: &mut Session,
    coverage: &Coverage,
    out: &mut Emitter<'_>,
) {
    let from = out.from;
    let command = CommandInfo::new(session.scope, Purpose::Flow);
    let flow: fields::Flow = performative.fields();
    let grant = flow.link_credit.uint().map(|link_credit| Grant {
        delivery_count: flow.delivery_count.uint(),
        link_credit,
    });
    let mut holds = Vec::from_iter(session.note_window(from, flow.incoming_window));

    // A flow without a handle concerns only the session's windows.
    if let Some(handle) = flow.handle.uint()
        && let Some((link, left_before)) = session.links.of_flow(from, handle, grant, coverage)
    {
        if from == link.sender {
            // A sender that has no messages answers a drain by raising its count, which uses up the
            // credit. Nobody is waiting for that credit, so the flow has no effect.
            if let Some(count) = flow.delivery_count.uint() {
                link.credit.set_delivery_count(count);
            }
        } else if let Some(grant) = grant {
            let left = link.grant(grant, coverage);
            if link.is_subscribed {
                // A consumer that drains asks to be left without credit, so it counts as taking
                // back what it grants.
                let (before, now) = if flow.drain.is_true() {
                    (Some(grant.link_credit), 0)
                } else {
                    (left_before, left)
                };
                emit_credit(performative, command, link, before, now, out);
                return;
            }
            if link.update_hold(coverage) {
                holds.push(link.hold_effect());
            }
        }
    }
    performative.emit(command.with_effects(&holds), out);
}

/// Emits a flow that leaves a consumer with the credit `now`. `before` is what it had until then,
/// if that has not been reported. It shows whether the consumer takes credit back or has run out.
fn emit_credit(
    performative: &Performative<'_>,
    command: CommandInfo<'_>,
    link: &Link,
    before: Option<u32>,
    now: u32,
    out: &mut Emitter<'_>,
) {
    let consumer = link.consumer();
    let credit = |credit| Effect::Credit { consumer, credit };
    let effects: &[Effect<'_>] = match before {
        Some(before) => &[credit(before), credit(now)],
        None => &[credit(now)],
    };
    performative.emit(command.with_effects(effects), out);
}
