//! Sessions: begin and end, the numbering of deliveries, dispositions and transactions.

use std::collections::VecDeque;

use std::ops::RangeInclusive;

use super::composites::Id;
use super::coverage::Coverage;
use super::limits::COORDINATOR_REQUESTS;
use super::link::{Links, subject};
use super::management::Management;
use super::paired::{Key, Pair, Paired};
use super::performative::{Meaning, Performative, reason, turn};
use super::types::Item;
use crate::limits::Limit;
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::budget::Budget;

pub struct Sessions(Paired<Session>);

pub struct Session {
    pub scope: Scope,
    pub links: Links,
    pub numbering: Sides<Numbering>,
    pub requests: Requests,
    pub management: Management,
}

impl Sessions {
    pub fn new(budget: &Budget) -> Self {
        Sessions(Paired::new(budget))
    }

    pub fn find(&mut self, side: Side, channel: u16) -> Option<&mut Session> {
        self.0
            .find(side, channel.into())
            .map(|pair| &mut pair.state)
    }

    /// The session that a performative begins or belongs to.
    pub fn of(
        &mut self,
        it: &Performative<'_>,
        out: &Emitter<'_>,
    ) -> Result<&mut Pair<Session>, &'static Limit> {
        let (from, channel) = (out.from, it.channel.into());
        let new = |key| Session::new(key, &out.context.channels);
        let partner = match self
            .0
            .find(from, channel)
            .filter(|pair| !pair.left[from])
            .map(|pair| pair.key)
        {
            _ if it.id == Id::Begin => it.fields[0].uint(),
            // Where the begin was missed, we rely on the habit of answering on the same channel.
            None => Some(channel),
            known => return self.0.get_or_join(known, from, channel, new),
        };
        let partner = partner.and_then(|partner| self.0.key(!from, partner));
        self.0.join(from, channel, partner, new)
    }

    pub fn end(&mut self, channel: u16, from: Side, coverage: &Coverage) {
        self.0.leave(from, channel.into(), coverage.has_sent[!from]);
    }
}

impl Pair<Session> {
    pub fn begin(&self, begin: &Performative<'_>, out: &mut Emitter<'_>) {
        let answers = !begin.fields[0].is_null();
        let effect = (!self.joined[!out.from]).then_some(Effect::ChannelOpened);
        self.emit(begin, answers, effect, out);
    }

    pub fn end(&self, end: &Performative<'_>, out: &mut Emitter<'_>) {
        self.emit(
            end,
            self.left[!out.from],
            Some(Effect::ChannelClosed(reason(end.fields[0]))),
            out,
        );
    }

    fn emit(
        &self,
        it: &Performative<'_>,
        answers: bool,
        effect: Option<Effect<'_>>,
        out: &mut Emitter<'_>,
    ) {
        let (turn, effects) = (it.turn(self.key.into(), answers), effect.as_slice());
        it.emit(
            Meaning {
                turn,
                effects,
                ..Meaning::new(self.state.scope, Purpose::Control)
            },
            out,
        );
    }
}

impl Session {
    fn new(key: Key, budget: &Budget) -> Self {
        let (scope, numbering, requests) = (Scope(key), Sides::default(), Requests::default());
        Session {
            scope,
            links: Links::new(scope, budget),
            numbering,
            requests,
            management: Management::default(),
        }
    }

    pub fn disposition(&mut self, disposition: &Performative<'_>, out: &mut Emitter<'_>) {
        let (from, meaning) = (out.from, Meaning::new(self.scope, Purpose::Settle));
        let [is_receiver, first, last, settled, state, ..] = disposition.fields;
        let (first, last) = (first.uint().unwrap_or(0), last.uint());
        let receiver = if is_receiver.is_true() { from } else { !from };
        let Some(tags) = self.numbering[!receiver].tags(first, last.unwrap_or(first)) else {
            return disposition.emit(meaning, out);
        };
        // Only the receiver's outcome counts, unless the sender rejects it.
        let Some(mut settle) = settle(tags.clone(), state, from).filter(|_| receiver == from)
        else {
            let refusal = (state.id() == Some(Id::Rejected))
                .then(|| state.elements().next().and_then(reason).unwrap_or_default());
            let concluded = settled.is_true().then_some(Effect::Concluded {
                tags,
                receiver,
                refusal,
            });
            return disposition.emit(
                Meaning {
                    effects: concluded.as_slice(),
                    ..meaning
                },
                out,
            );
        };
        if from == Side::Client && !settled.is_true() && settle.takes_effect == TakesEffect::AtOnce
        {
            settle.takes_effect = TakesEffect::WhenConcluded;
        }
        match (from == Side::Server)
            .then(|| self.requests.answer(&settle.tags))
            .flatten()
        {
            None if state.id() == Some(Id::Declared) => disposition.emit(meaning, out),
            None => disposition.emit(
                Meaning {
                    effects: &[Effect::Settled(settle)],
                    ..meaning
                },
                out,
            ),
            Some(Request { tag, commits }) => {
                let verdict = if settle.outcome == Outcome::Confirm {
                    Effect::Committed
                } else {
                    Effect::RolledBack
                };
                let mut effects: Vec<_> = commits.map(verdict).into_iter().collect();
                effects.extend(settle.reason.map(Effect::Refused));
                // A range can also cover the publishes around the request.
                effects.extend((settle.tags != (tag..=tag)).then_some(Effect::Settled(settle)));
                let turn = turn(Id::Transfer, subject(self.scope, tag as u32), true);
                disposition.emit(
                    Meaning {
                        purpose: Purpose::Control,
                        turn,
                        effects: &effects,
                        ..meaning
                    },
                    out,
                );
            }
        }
    }
}

/// Returns `None` for a state that is not terminal.
fn settle(tags: RangeInclusive<u64>, state: Item<'_>, from: Side) -> Option<Settle<'_>> {
    let (transaction, state) = match transaction_of(state) {
        Some(transaction) => (Some(transaction), state.elements().nth(1)?),
        None => (None, state),
    };
    let id = state.id()?;
    if from == Side::Client {
        let (outcome, requeue) = match id {
            Id::Accepted => (Outcome::Ack, None),
            Id::Rejected => (Outcome::Reject, Some(false)),
            Id::Released => (Outcome::Release, Some(true)),
            // What becomes of a message that is `undeliverable-here` depends on the broker.
            Id::Modified => (
                Outcome::Modify,
                (!state.fields::<2>()[1].is_true()).then_some(true),
            ),
            _ => return None,
        };
        return Some(Settle {
            requeue,
            takes_effect: TakesEffect::within(transaction),
            ..Settle::new(tags, outcome)
        });
    }
    let (outcome, reason) = match id {
        Id::Accepted | Id::Declared => (Outcome::Confirm, None),
        Id::Rejected => (
            Outcome::ConfirmNack,
            state.elements().next().and_then(reason),
        ),
        Id::Released => (Outcome::ConfirmUnroutable, None),
        Id::Modified => (Outcome::ConfirmNack, None),
        _ => return None,
    };
    Some(Settle {
        reason,
        ..Settle::new(tags, outcome)
    })
}

/// The one that a transactional-state or a discharge names.
pub fn transaction_of(item: Item<'_>) -> Option<Transaction> {
    let names_one = matches!(item.id()?, Id::TransactionalState | Id::Discharge);
    item.elements()
        .next()
        .filter(|_| names_one)?
        .bytes()
        .map(Transaction::named)
}

/// Turns one side's delivery-ids, which wrap at 32 bits, into tags that rise.
#[derive(Default)]
pub struct Numbering {
    latest: Option<u64>,
}

impl Numbering {
    /// Returns whether no delivery with this id has begun.
    pub fn is_new(&self, id: u32) -> bool {
        self.latest
            .is_none_or(|latest| id.wrapping_sub(latest as u32) as i32 > 0)
    }

    pub fn begin(&mut self, id: u32) -> u64 {
        let after = |latest: u64| latest.wrapping_add(id.wrapping_sub(latest as u32).into());
        *self.latest.insert(self.latest.map_or(id.into(), after))
    }

    fn tags(&self, first: u32, last: u32) -> Option<RangeInclusive<u64>> {
        let latest = self.latest.unwrap_or(last.into());
        let end = latest.checked_add_signed((last.wrapping_sub(latest as u32) as i32).into())?;
        let span = u64::try_from(last.wrapping_sub(first) as i32).ok()?;
        Some(end.saturating_sub(span)..=end)
    }
}

/// The client's declares and discharges that the coordinator has not answered.
#[derive(Default)]
pub struct Requests(VecDeque<Request>);

pub struct Request {
    pub tag: u64,
    pub commits: Option<Transaction>,
}

impl Requests {
    /// At the limit, the oldest is forgotten.
    pub fn push(&mut self, request: Request) -> Result<(), &'static Limit> {
        self.0.push_back(request);
        if self.0.len() > COORDINATOR_REQUESTS.max {
            self.0.pop_front();
            return Err(&COORDINATOR_REQUESTS);
        }
        Ok(())
    }

    fn answer(&mut self, tags: &RangeInclusive<u64>) -> Option<Request> {
        self.0.remove(
            self.0
                .iter()
                .position(|request| tags.contains(&request.tag))?,
        )
    }
}
