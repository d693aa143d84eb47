//! A session's links: attach, flow and detach.

use std::hash::BuildHasher;

use foldhash::HashMap;

use super::address::{Address, Broker};
use super::composites::Id;
use super::coverage::Coverage;
use super::management;
use super::paired::{Key, Pair, Paired};
use super::performative::{Meaning, Performative, reason, turn};
use super::types::Item;
use crate::limits::Limit;
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::budget::{Budget, Buffer};

/// The `snd-settle-mode` of a sender that settles every message itself.
const SETTLED: u32 = 1;

pub struct Links {
    scope: Scope,
    table: Paired<Link>,
    /// By a hash of the name and the sending side.
    unanswered: HashMap<u64, Key>,
}

pub struct Link {
    sender: Side,
    /// Unknown, like all else, when the attach was missed.
    name: Option<Buffer>,
    /// The broker's end: the target of a publisher, or the source of a consumer.
    address: Option<Buffer>,
    pub is_coordinator: bool,
    pub sharing: Sharing,
    /// The broker's attach left out its own end, and a detach is to say why.
    refused: bool,
    subscribed: bool,
    /// When it was attached.
    coverage: Coverage,
    /// The sender's losses when a delivery was last seen to end, or none was under way.
    boundary: Option<u64>,
    /// The sender's delivery-count, and its losses when that was last certain.
    count: Option<(u32, u64)>,
    /// What the client granted before the broker's attach.
    early_credit: Option<u32>,
}

impl Link {
    fn new(sender: Side, coverage: Coverage) -> Self {
        Link {
            sender,
            name: None,
            address: None,
            is_coordinator: false,
            sharing: Sharing::Queue,
            refused: false,
            subscribed: false,
            coverage,
            boundary: None,
            count: None,
            early_credit: None,
        }
    }

    pub fn name(&self) -> Option<&[u8]> {
        self.name.as_deref()
    }

    pub fn address(&self) -> Option<&[u8]> {
        self.address.as_deref()
    }

    /// Returns whether it carries requests to the broker itself, or their answers, and no application's messages.
    pub fn is_for_the_broker(&self) -> bool {
        self.is_coordinator || self.address().is_some_and(management::is_node)
    }

    /// Its address, if the client sends on it.
    pub fn target(&self) -> Option<&[u8]> {
        self.address().filter(|_| self.sender == Side::Client)
    }

    /// The queue that it reads from. The queue behind a topic, or a browsed copy, has a name of the broker's.
    pub fn queue<'a>(&self, source: Option<&'a Address<'_>>) -> Option<&'a [u8]> {
        source
            .filter(|_| self.sharing != Sharing::Copies)
            .and_then(Address::queue)
    }

    /// Returns whether the next transfer is known to start a delivery, if none is being assembled.
    pub fn is_at_boundary(&self, coverage: &Coverage) -> bool {
        self.boundary == Some(coverage.losses[self.sender])
    }

    pub fn end_delivery(&mut self, coverage: &Coverage) {
        self.boundary = Some(coverage.losses[self.sender]);
        self.count = self
            .count
            .map(|(count, losses)| (count.wrapping_add(1), losses));
    }

    /// What the sender may still send. The receiver's grant counts from the deliveries that it has seen.
    fn credit(&self, seen: Option<u32>, granted: u32, coverage: &Coverage) -> u32 {
        let sent = self
            .count
            .filter(|&(_, losses)| losses == coverage.losses[self.sender]);
        let in_flight = sent
            .zip(seen)
            .map_or(0, |((sent, _), seen)| sent.wrapping_sub(seen) as i32);
        granted.saturating_sub(in_flight.max(0) as u32)
    }
}

impl Links {
    pub fn new(scope: Scope, budget: &Budget) -> Self {
        Links {
            scope,
            table: Paired::new(budget),
            unanswered: HashMap::default(),
        }
    }

    /// The link behind a handle, unless lost frames may have given the handle to another.
    fn current(&mut self, from: Side, handle: u32, coverage: &Coverage) -> Option<&mut Pair<Link>> {
        self.table
            .find(from, handle)
            .filter(|Pair { state, left, .. }| {
                let then = &state.coverage;
                let may_have_left =
                    left[from] || left[!from] && then.losses[from] != coverage.losses[from];
                !may_have_left && then.blackouts == coverage.blackouts
            })
    }

    /// The link of a transfer, which is nameless if its attach was missed.
    pub fn sending(
        &mut self,
        from: Side,
        handle: u32,
        coverage: &Coverage,
    ) -> Result<&mut Link, &'static Limit> {
        let known = self
            .current(from, handle, coverage)
            .filter(|it| it.state.sender == from)
            .map(|it| it.key);
        Ok(&mut self
            .table
            .get_or_join(known, from, handle, |_| Link::new(from, *coverage))?
            .state)
    }

    pub fn find(&mut self, from: Side, handle: u32) -> Option<&mut Link> {
        self.table.find(from, handle).map(|pair| &mut pair.state)
    }

    pub fn attach(
        &mut self,
        attach: &Performative<'_>,
        coverage: &Coverage,
        broker: Broker,
        out: &mut Emitter<'_>,
    ) {
        let (from, meaning) = (out.from, Meaning::new(self.scope, Purpose::Control));
        let [
            name,
            _,
            _,
            settle_mode,
            _,
            source,
            target,
            _,
            _,
            initial_count,
        ] = attach.fields;
        let pair = match self.join(attach, coverage, out) {
            Ok(pair) => pair,
            Err(limit) => {
                out.fault(Fault::Limit(limit));
                return attach.emit(meaning, out);
            }
        };

        let link = &mut pair.state;
        let terminus = if link.sender == Side::Client {
            target
        } else {
            source
        };
        link.refused = from == Side::Server && terminus.is_null() && pair.joined[!from];
        let turn = match link.refused {
            true => Turn::Tells,
            false => attach.turn(subject(meaning.scope, pair.key), pair.joined[!from]),
        };
        link.sharing = link.sharing.max(sharing(source));
        link.is_coordinator |= terminus.id() == Some(Id::Coordinator);
        // The client's spelling stands, unless it asked the broker to make up an address.
        let address = terminus
            .elements()
            .next()
            .and_then(|it| it.bytes())
            .filter(|it| !it.is_empty());
        if let Some(address) = address.filter(|_| link.address.is_none() && !link.is_coordinator) {
            link.address = keep(address, out)
                .map_err(|limit| out.fault(Fault::Limit(limit)))
                .ok();
        }
        if from == link.sender {
            link.boundary = Some(coverage.losses[from]);
            link.count = initial_count.uint().zip(link.boundary);
        }

        let is_consumer = link.sender == Side::Server && !link.is_for_the_broker();
        if from == Side::Client || !is_consumer || source.is_null() || pair.left[!from] {
            return attach.emit(Meaning { turn, ..meaning }, out);
        }
        link.subscribed = true;
        let (consumer, address) = (
            name.data,
            link.address().map(|it| Address::parse(it, None, broker)),
        );
        let effects = [
            Effect::Subscribed {
                consumer,
                queue: link.queue(address.as_ref()),
                sharing: link.sharing,
                acks: if settle_mode.uint() == Some(SETTLED) {
                    Acks::Automatic
                } else {
                    Acks::Manual
                },
                prefetch: Prefetch::Unknown,
            },
            Effect::Credit {
                consumer,
                credit: link.early_credit.unwrap_or(0),
            },
        ];
        let effects = &effects[..1 + usize::from(link.early_credit.is_some())];
        attach.emit(
            Meaning {
                turn,
                effects,
                ..meaning
            },
            out,
        );
    }

    /// The two attaches of a link share its name.
    fn join(
        &mut self,
        attach: &Performative<'_>,
        coverage: &Coverage,
        out: &Emitter<'_>,
    ) -> Result<&mut Pair<Link>, &'static Limit> {
        let Links {
            table, unanswered, ..
        } = self;
        let [name, handle, is_receiver, ..] = attach.fields;
        let sender = if is_receiver.is_true() {
            !out.from
        } else {
            out.from
        };
        if unanswered.len() > 2 * table.len() {
            unanswered.retain(|_, key| table.get(*key).is_some());
            unanswered.shrink_to_fit();
        }
        let hash = unanswered.hasher().hash_one((name.data, sender));
        let link = Link {
            name: Some(keep(name.data, out)?),
            ..Link::new(sender, *coverage)
        };
        let pair = table.join(
            out.from,
            handle.uint().unwrap_or(0),
            unanswered.remove(&hash),
            |_| link,
        )?;
        if !pair.joined[!out.from] {
            unanswered.insert(hash, pair.key);
        }
        Ok(pair)
    }

    pub fn flow(&mut self, flow: &Performative<'_>, coverage: &Coverage, out: &mut Emitter<'_>) {
        let (from, meaning) = (out.from, Meaning::new(self.scope, Purpose::Flow));
        let [_, _, _, _, handle, count, granted, ..] =
            flow.fields.each_ref().map(|field| field.uint());
        let link = handle
            .and_then(|handle| self.current(from, handle, coverage))
            .map(|pair| &mut pair.state);
        let effect = link.and_then(|link| {
            if from == link.sender {
                // Credit that a sender drains away for lack of messages leaves nobody waiting.
                link.count = count.zip(Some(coverage.losses[from])).or(link.count);
                return None;
            }
            if !link.subscribed {
                link.early_credit = granted;
                return None;
            }
            Some(Effect::Credit {
                credit: link.credit(count, granted?, coverage),
                consumer: link.name()?,
            })
        });
        flow.emit(
            Meaning {
                effects: effect.as_slice(),
                ..meaning
            },
            out,
        );
    }

    pub fn detach(
        &mut self,
        detach: &Performative<'_>,
        coverage: &Coverage,
        client_is_leaving: bool,
        out: &mut Emitter<'_>,
    ) {
        let (from, mut meaning) = (out.from, Meaning::new(self.scope, Purpose::Control));
        let [handle, _, error, ..] = detach.fields;
        let (handle, refusal) = (handle.uint().unwrap_or(0), reason(error));
        let (mut consumer, mut awaited) = (None, false);
        if let Some(pair) = self
            .table
            .find(from, handle)
            .filter(|pair| pair.state.name.is_some())
        {
            let subject = subject(meaning.scope, pair.key);
            meaning.turn = match (pair.state.refused, from) {
                (true, Side::Server) => turn(Id::Attach, subject, true),
                (true, Side::Client) => Turn::Tells,
                (false, _) => detach.turn(subject, pair.left[!from]),
            };
            awaited =
                coverage.has_sent[!from] && (pair.joined[!from] || coverage.losses[!from] == 0);
            // Unless all that the client sent was seen, the broker may only be answering it.
            let unprompted = pair.joined[!from]
                && !client_is_leaving
                && coverage.is_whole_since(&pair.state.coverage, !from);
            if pair.state.subscribed && (from == Side::Client || unprompted && refusal.is_none()) {
                pair.state.subscribed = false;
                consumer = pair.state.name();
            }
        }
        let unsubscribed = consumer.map(|consumer| Effect::Unsubscribed {
            consumer,
            outstanding: Outstanding::Requeued,
        });
        let effects: Vec<_> = refusal
            .map(Effect::Refused)
            .into_iter()
            .chain(unsubscribed)
            .collect();
        detach.emit(
            Meaning {
                effects: &effects,
                ..meaning
            },
            out,
        );
        self.table.leave(from, handle, awaited);
    }
}

fn sharing(source: Item<'_>) -> Sharing {
    let [.., distribution_mode, filter, _, _, capabilities] = source.fields::<11>();
    // RabbitMQ's streams are read from an offset, and so are Azure's Event Hubs.
    let is_offset = |filter: Item<'_>| {
        let selector = filter
            .described()
            .and_then(|(_, selector)| selector.bytes());
        filter.bytes() == Some(b"rabbitmq:stream-offset-spec")
            || selector.is_some_and(|it| it.starts_with(b"amqp.annotation.x-opt-"))
    };
    if filter.elements().any(is_offset) {
        return Sharing::Stream;
    }
    let is_topic =
        |capability: Item<'_>| matches!(capability.bytes(), Some(b"topic" | b"temporary-topic"));
    let gets_copies = distribution_mode.bytes() == Some(b"copy")
        || capabilities.elements().chain([capabilities]).any(is_topic);
    if gets_copies {
        Sharing::Copies
    } else {
        Sharing::Queue
    }
}

/// Tells apart the requests about each thing in each session.
pub fn subject(scope: Scope, number: u32) -> u64 {
    u64::from(scope.0) << 32 | u64::from(number)
}

fn keep(text: &[u8], out: &Emitter<'_>) -> Result<Buffer, &'static Limit> {
    let mut buffer = out.context.bytes.buffer();
    buffer.append(text).map(|()| buffer)
}
