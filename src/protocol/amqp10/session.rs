//! Sessions: their `begin` and `end`, and the state that each of them holds.

use super::composites::{CompositeId, fields};
use super::coordinator::CoordinatorRequests;
use super::coverage::Coverage;
use super::error::reason_of;
use super::limits::LINKS_COMPARED;
use super::links::Links;
use super::management::ManagementRequests;
use super::paired::{Key, Pair, PairedTable};
use super::performative::{CommandInfo, Performative, turn_key};
use super::serial::DeliveryIds;
use super::types::RawValue;
use crate::limits::Limit;
use crate::model::{Effect, Hold, Purpose, Scope, Side, Sides, Turn};
use crate::protocol::Emitter;
use crate::util::budget::Budget;

/// The sessions of a connection. Each side has a channel number of its own for each of them.
pub struct Sessions {
    table: PairedTable<Session>,
}

/// The state of one session.
pub struct Session {
    /// The number by which the analysis knows the session.
    pub scope: Scope,
    pub links: Links,
    /// The delivery-ids that each side has used as a sender.
    pub delivery_ids: Sides<DeliveryIds>,
    pub coordinator_requests: CoordinatorRequests,
    pub management_requests: ManagementRequests,
    /// Whether the broker's incoming window is zero, so that the client can send no transfer.
    is_held: bool,
}

impl Session {
    fn new(key: Key, budget: &Budget) -> Self {
        let scope = Scope(key);
        Session {
            scope,
            links: Links::new(scope, budget),
            delivery_ids: Sides::default(),
            coordinator_requests: CoordinatorRequests::default(),
            management_requests: ManagementRequests::default(),
            is_held: false,
        }
    }

    /// Notes the incoming window in a begin or a flow. Returns an effect if the broker has shut
    /// its window, or opened it again.
    pub fn note_window(&mut self, from: Side, window: RawValue<'_>) -> Option<Effect<'static>> {
        if from == Side::Client || self.is_held == (window.uint() == Some(0)) {
            return None;
        }
        self.is_held = !self.is_held;
        Some(if self.is_held {
            Effect::PublishingHeld(Hold::Session)
        } else {
            Effect::PublishingResumed(Hold::Session)
        })
    }
}

impl Sessions {
    pub fn new(budget: &Budget) -> Self {
        Sessions {
            table: PairedTable::new(budget),
        }
    }

    pub fn find(&mut self, side: Side, channel: u16) -> Option<&mut Session> {
        let pair = self.table.find(side, channel.into())?;
        Some(&mut pair.state)
    }

    /// The session that a performative begins or belongs to.
    pub fn find_or_create(
        &mut self,
        performative: &Performative<'_>,
        out: &Emitter<'_>,
    ) -> Result<&mut Pair<Session>, &'static Limit> {
        let from = out.from;
        let channel = u32::from(performative.head.channel);
        let create = |key| Session::new(key, &out.context.channels);

        let remote_channel = if performative.id == CompositeId::Begin {
            performative.fields::<fields::Begin>().remote_channel.uint()
        } else if let Some(pair) = self.table.find(from, channel)
            && !pair.left[from]
        {
            let key = pair.key;
            return Ok(self.table.entry(key));
        } else {
            // The begin was missed, so assume that both sides use the same channel, as most do.
            Some(channel)
        };
        let partner = remote_channel.and_then(|channel| self.table.key(!from, channel));
        self.table.join(from, channel, partner, create)
    }

    /// Returns whether a channel may be this side's end of a session that we know only by the other
    /// side's channel. Its frames may then answer that session's without our noticing.
    pub fn may_be_mispaired(&mut self, from: Side, channel: u16) -> bool {
        let pair = self.table.find(from, channel.into());
        pair.is_some_and(|pair| !pair.joined[!from])
            && self
                .table
                .joined_only_by(!from, LINKS_COMPARED)
                .is_none_or(|mut others| others.next().is_some())
    }

    /// Notes a side's `end`. The session stays for the answer, if the capture can show one.
    pub fn end(&mut self, channel: u16, from: Side, coverage: &Coverage) {
        if coverage.has_sent[!from] {
            self.table.leave(from, channel.into());
        } else {
            self.table.remove(from, channel.into());
        }
    }
}

impl Pair<Session> {
    pub fn emit_begin(&mut self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        let begin: fields::Begin = performative.fields();
        let key = turn_key(CompositeId::Begin, self.key.into());
        let turn = if begin.remote_channel.is_null() {
            Turn::Asks(key)
        } else {
            Turn::Answers(key)
        };
        // Only the first of a session's two begins opens it.
        let mut effects =
            Vec::from_iter((!self.joined[!out.from]).then_some(Effect::ChannelOpened));
        effects.extend(self.state.note_window(out.from, begin.incoming_window));
        let command = CommandInfo::new(self.state.scope, Purpose::Control).with_turn(turn);
        performative.emit(command.with_effects(&effects), out);
    }

    pub fn emit_end(&self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        let fields::End { error } = performative.fields();
        let key = turn_key(CompositeId::End, self.key.into());
        let turn = if self.left[!out.from] {
            Turn::Answers(key)
        } else {
            Turn::Asks(key)
        };
        let effects = [Effect::ChannelClosed(reason_of(error))];
        let command = CommandInfo::new(self.state.scope, Purpose::Control).with_turn(turn);
        performative.emit(command.with_effects(&effects), out);
    }
}
