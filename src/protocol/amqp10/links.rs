//! The links of a session, and the performatives that add and remove them: `attach` and `detach`.

use std::hash::BuildHasher;

use foldhash::HashMap;

use super::address::Broker;
use super::composites::{CompositeId, fields};
use super::coverage::Coverage;
use super::credit::Grant;
use super::error::reason_of;
use super::limits::LINKS_COMPARED;
use super::link::Link;
use super::paired::{Key, Pair, PairedTable};
use super::performative::{CommandInfo, Performative, subject_in_session, turn_key};
use super::stray_flows::{Candidate, StrayFlow, StrayFlows};
use crate::limits::Limit;
use crate::model::{Effect, Fault, Outstanding, Purpose, Scope, Side, Turn};
use crate::protocol::Emitter;
use crate::util::budget::Budget;

/// The links of one session.
pub struct Links {
    /// The number by which the analysis knows the session.
    scope: Scope,
    /// Each side has a handle of its own for each link.
    table: PairedTable<Link>,
    /// The links that only one side has attached, by a hash of their name and their sender.
    half_attached: HashMap<u64, Key>,
    /// The flows whose handles stand for no known link.
    stray_flows: StrayFlows,
}

/// Whether the client has already ended the session or closed the connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientState {
    Staying,
    Leaving,
}

impl Links {
    pub fn new(scope: Scope, budget: &Budget) -> Self {
        Links {
            scope,
            table: PairedTable::new(budget),
            half_attached: HashMap::default(),
            stray_flows: StrayFlows::default(),
        }
    }

    /// The link that a side's handle was last known to stand for.
    pub fn find(&mut self, from: Side, handle: u32) -> Option<&mut Link> {
        self.table.find(from, handle).map(|pair| &mut pair.state)
    }

    /// The link behind a handle, unless lost frames may have given the handle to another link.
    fn find_current(
        &mut self,
        from: Side,
        handle: u32,
        coverage: &Coverage,
    ) -> Option<&mut Pair<Link>> {
        let pair = self.table.find(from, handle)?;
        is_current(pair, from, coverage).then_some(pair)
    }

    /// The link on which `from` sends a transfer. If its attach was missed, a nameless link is
    /// created for it.
    pub fn of_transfer(
        &mut self,
        from: Side,
        handle: u32,
        coverage: &Coverage,
    ) -> Result<&mut Link, &'static Limit> {
        if let Some(pair) = self.find_current(from, handle, coverage)
            && pair.state.sender == from
        {
            let key = pair.key;
            return Ok(&mut self.table.entry(key).state);
        }
        let create = |_| Link::nameless(from, handle, *coverage);
        Ok(&mut self.table.join(from, handle, None, create)?.state)
    }

    /// Applies an `attach`, and emits it with its effects.
    pub fn attach(
        &mut self,
        performative: &Performative<'_>,
        coverage: &Coverage,
        broker: Broker,
        out: &mut Emitter<'_>,
    ) {
        let from = out.from;
        let scope = self.scope;
        let command = CommandInfo::new(scope, Purpose::Control);
        let attach: fields::Attach = performative.fields();
        let pair = match self.join(&attach, coverage, out) {
            Ok(pair) => pair,
            Err(limit) => {
                out.fault(Fault::Limit(limit));
                performative.emit(command, out);
                return;
            }
        };

        let link = &mut pair.state;
        let is_answer = pair.joined[!from];
        link.note_attach(&attach, coverage, out);
        link.is_refused =
            from == Side::Server && is_answer && link.broker_terminus(&attach).is_null();

        let key = turn_key(CompositeId::Attach, subject_in_session(scope, pair.key));
        let command = command.with_turn(if link.is_refused {
            // The detach that follows counts as the answer, because it gives the reason.
            Turn::OneWay
        } else if is_answer {
            Turn::Answers(key)
        } else if waits_for_any_session(attach.source.fields()) {
            Turn::OneWay
        } else if from == Side::Server && coverage.losses[Side::Client] > 0 {
            // This most likely answers an attach that was missed.
            Turn::OneWay
        } else {
            Turn::Asks(key)
        });

        // A consumer starts when the broker attaches a source, unless the client has given up.
        let starts_consumer = from == Side::Server
            && link.sender == Side::Server
            && !link.is_control_link()
            && !attach.source.is_null()
            && !pair.left[Side::Client];
        if starts_consumer {
            link.is_subscribed = true;
            let source = link.parsed_address(broker);
            let effects = link.subscription_effects(&attach, source.as_ref());
            performative.emit(command.with_effects(&effects), out);
        } else {
            let is_attached = is_answer && !link.is_refused;
            let hold = (is_attached && link.update_hold(coverage)).then(|| link.hold_effect());
            performative.emit(command.with_effects(hold.as_slice()), out);
        }
    }

    /// Gives the attach's handle to the link of that name which the peer has attached, or else to
    /// a new link.
    fn join(
        &mut self,
        attach: &fields::Attach<'_>,
        coverage: &Coverage,
        out: &Emitter<'_>,
    ) -> Result<&mut Pair<Link>, &'static Limit> {
        let from = out.from;
        let handle = attach.handle.uint().unwrap_or(0);
        self.stray_flows.forget(from, handle);
        // A role of true stands for the receiver.
        let sender = if attach.role.is_true() { !from } else { from };

        // A link that is dropped without an answer leaves its entry behind. Purge those at times.
        if self.half_attached.len() > 2 * self.table.len() {
            self.half_attached
                .retain(|_, key| self.table.contains(*key));
            self.half_attached.shrink_to_fit();
        }

        let hash = self
            .half_attached
            .hasher()
            .hash_one((attach.name.data, sender));
        let link = Link::named(attach.name.data, sender, *coverage, out)?;
        let partner = self.half_attached.remove(&hash);
        let pair = self.table.join(from, handle, partner, |_| link)?;
        if !pair.joined[!from] {
            self.half_attached.insert(hash, pair.key);
        }
        Ok(pair)
    }

    /// Returns the link that a flow's handle stands for.
    ///
    /// If the attach was missed, this flow may be the one that reveals the link. In that case, the
    /// credit that the link had left before this flow is returned too.
    pub fn of_flow(
        &mut self,
        from: Side,
        handle: u32,
        grant: Option<Grant>,
        coverage: &Coverage,
    ) -> Option<(&mut Link, Option<u32>)> {
        if let Some(pair) = self.find_current(from, handle, coverage) {
            let key = pair.key;
            return Some((&mut self.table.entry(key).state, None));
        }
        let flow = StrayFlow {
            grant: grant?,
            candidates: self.candidates(!from, coverage)?,
        };
        let found = self.stray_flows.identify(from, handle, flow)?;
        let link = &mut self.table.join_existing(from, handle, found.key).state;
        link.is_subscribed = link.sender == Side::Server && !link.is_control_link();
        Some((link, Some(found.credit_left)))
    }

    /// The links on which this side sends, and whose receiver's handle is unknown. Returns `None`
    /// if the session has too many links to compare.
    fn candidates(&self, sender: Side, coverage: &Coverage) -> Option<Vec<Candidate>> {
        let links = self.table.joined_only_by(sender, LINKS_COMPARED)?;
        let candidates = links
            .filter(|pair| pair.state.sender == sender && is_current(pair, sender, coverage))
            .map(|pair| Candidate {
                key: pair.key,
                handle: pair.state.sender_handle,
                deliveries: pair.state.deliveries,
            });
        Some(candidates.collect())
    }

    /// Applies a `detach`, and emits it with its effects.
    pub fn detach(
        &mut self,
        performative: &Performative<'_>,
        coverage: &Coverage,
        client: ClientState,
        out: &mut Emitter<'_>,
    ) {
        let from = out.from;
        let command = CommandInfo::new(self.scope, Purpose::Control);
        let detach: fields::Detach = performative.fields();
        let handle = detach.handle.uint().unwrap_or(0);
        let refusal = reason_of(detach.error);
        let mut effects = Vec::from_iter(refusal.map(Effect::Refused));

        self.stray_flows.forget(from, handle);
        let pair = self.table.find(from, handle);
        let Some(pair) = pair.filter(|pair| pair.state.name().is_some() || pair.joined[!from])
        else {
            // The attach was missed, so the peer's detach cannot be matched with this one.
            performative.emit(command.with_effects(&effects), out);
            self.table.remove(from, handle);
            // We also cannot tell which unsettled deliveries this detach requeues.
            if from == Side::Client {
                out.unread();
            }
            return;
        };

        // The broker cancels a consumer with a detach that has no error and answers nothing. That
        // is certain only if everything that the client sent has been seen.
        let is_cancelled_by_broker = refusal.is_none()
            && pair.joined[!from]
            && client == ClientState::Staying
            && coverage.is_whole_since(&pair.state.coverage_at_start, !from);
        let ends_consumer =
            pair.state.is_subscribed && (from == Side::Client || is_cancelled_by_broker);
        pair.state.is_subscribed &= !ends_consumer;
        pair.state.is_detached = true;
        if pair.state.update_hold(coverage) {
            effects.push(pair.state.hold_effect());
        }
        if ends_consumer {
            effects.push(Effect::Unsubscribed {
                consumer: pair.state.consumer(),
                outstanding: Outstanding::Requeued,
            });
        }
        let can_match_answer = pair.joined[!from] || coverage.losses[!from] == 0;
        let turn = if can_match_answer {
            detach_turn(pair, self.scope, from)
        } else {
            Turn::OneWay
        };
        performative.emit(command.with_turn(turn).with_effects(&effects), out);
        // The link may be a consumer whose attach was lost. Its unsettled deliveries are then
        // requeued without our noticing.
        if from == Side::Client && !ends_consumer && coverage.losses[from] > 0 {
            out.unread();
        }

        // Keep the link for the peer's detach only if that can be seen and matched with it.
        if coverage.has_sent[!from] && can_match_answer {
            self.table.leave(from, handle);
        } else {
            self.table.remove(from, handle);
        }
    }
}

/// Returns whether a side's handle still stands for this link. Lost frames may have given it to
/// another.
fn is_current(pair: &Pair<Link>, side: Side, coverage: &Coverage) -> bool {
    let at_start = &pair.state.coverage_at_start;
    // If the peer has detached, this side's own detach may be among its lost frames.
    let has_lost_frames = at_start.losses[side] != coverage.losses[side];
    let may_have_detached = pair.left[side] || (pair.left[!side] && has_lost_frames);
    let both_lost_frames = at_start.two_sided_losses != coverage.two_sided_losses;
    !may_have_detached && !both_lost_frames
}

/// Returns whether a source asks Azure Service Bus for the next session that has messages. The
/// attach is then a long poll, which is answered only when there is one.
fn waits_for_any_session(source: fields::Source<'_>) -> bool {
    let mut filters = source.filter.elements();
    filters.any(|key| key.bytes() == Some(b"com.microsoft:session-filter"))
        && filters
            .next()
            .is_some_and(|session| session.strip_descriptor().is_null())
}

/// Pairs a detach with the peer's detach, or with the attach that it refuses.
fn detach_turn(pair: &Pair<Link>, scope: Scope, from: Side) -> Turn {
    let subject = subject_in_session(scope, pair.key);
    if pair.state.is_refused {
        match from {
            Side::Server => Turn::Answers(turn_key(CompositeId::Attach, subject)),
            Side::Client => Turn::OneWay,
        }
    } else if pair.left[!from] {
        Turn::Answers(turn_key(CompositeId::Detach, subject))
    } else {
        Turn::Asks(turn_key(CompositeId::Detach, subject))
    }
}
