//! Sessions: their `begin` and `end`, and the state that each of them holds.

use super::composites::{CompositeId, fields};
use super::coordinator::CoordinatorRequests;
use super::coverage::Coverage;
use super::error::reason_of;
use super::links::Links;
use super::management::ManagementRequests;
use super::paired::{Key, Pair, PairedTable};
use super::performative::{CommandInfo, Performative, turn_key};
use super::serial::DeliveryIds;
use crate::limits::Limit;
use crate::model::{Effect, Purpose, Scope, Side, Sides, Turn};
use crate::protocol::Emitter;
use crate::util::budget::Budget;

/// The sessions of a connection. Each side has a channel number of its own for each of them.
pub struct Sessions {
    table: PairedTable<Session>,
}

pub struct Session {
    pub scope: Scope,
    pub links: Links,
    /// The delivery-ids that each side has used as a sender.
    pub delivery_ids: Sides<DeliveryIds>,
    pub coordinator_requests: CoordinatorRequests,
    pub management_requests: ManagementRequests,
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
        }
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
    pub fn emit_begin(&self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        let begin: fields::Begin = performative.fields();
        let key = turn_key(CompositeId::Begin, self.key.into());
        let turn = if begin.remote_channel.is_null() {
            Turn::Asks(key)
        } else {
            Turn::Answers(key)
        };
        // Only the first of a session's two begins opens it.
        let effect = (!self.joined[!out.from]).then_some(Effect::ChannelOpened);
        let command = CommandInfo::new(self.state.scope, Purpose::Control).with_turn(turn);
        performative.emit(command.with_effects(effect.as_slice()), out);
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
