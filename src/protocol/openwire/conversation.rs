//! What each command means, given those before it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::consumers::{self, Consumers, Key};
use super::exception::Exception;
use super::format::{Negotiation, Offer};
use super::layout::*;
use super::message::{self, Carrier, Envelope};
use super::object::{Item, Object};
use super::primitives::Primitives;
use super::unmarshal::Token;
use crate::budget::Budget;
use crate::limits::{OPENWIRE_AWAITED, OPENWIRE_AWAITED_UNHEARD};
use crate::model::{Kind, *};
use crate::protocol::Out;

pub struct Conversation {
    pub negotiation: Negotiation,
    consumers: Consumers,
    /// The client's unanswered requests, by their command ids.
    requests: BTreeMap<i64, (&'static str, Request)>,
    last_publish: u64,
    heard: Sides<bool>,
}

enum Request {
    Login,
    Publish(u64),
    Other,
}

/// A command that has been read, and is about to be told with its meaning.
pub struct Said<'a, 'o> {
    pub command: Object<'a>,
    pub carrier: Carrier<'a>,
    pub out: &'a mut Out<'o>,
}

impl Said<'_, '_> {
    #[inline]
    fn tell(&mut self, purpose: Purpose, effects: &[Effect<'_>]) {
        let command = self.command;
        let turn = match command.layout.class {
            Class::Response | Class::Exception => {
                get!(command, RESPONSE.correlation_id).int().map(|id| Turn::Answers(id as u64))
            }
            _ => self.request_id().map(|id| Turn::Asks(id as u64)),
        };
        self.out.command(Command {
            method: command.layout.name,
            args: &command,
            channel: None,
            scope: Scope::default(),
            purpose,
            turn: turn.unwrap_or(Turn::Tells),
            effects,
            wire: self.carrier.wire,
        });
    }

    /// A keep-alive that asks for a response gets only another keep-alive.
    #[inline]
    fn request_id(&self) -> Option<i64> {
        let command = self.command;
        let asks =
            get!(command, COMMAND.response_required).is_set() && command.layout.class != Class::KeepAlive;
        get!(command, COMMAND.command_id).int().filter(|_| asks)
    }
}

impl Conversation {
    pub fn new(budget: &Budget) -> Self {
        Conversation {
            negotiation: Negotiation::UNSEEN,
            consumers: Consumers::new(budget),
            requests: BTreeMap::new(),
            last_publish: 0,
            heard: Sides::default(),
        }
    }

    /// That side's cache has been forgotten.
    pub fn forget(&mut self, side: Side) {
        if side == Side::Server {
            self.consumers.forget_hidden();
        }
    }

    /// How many things are remembered for `side` to answer.
    #[inline]
    fn room(&self, side: Side) -> usize {
        if self.heard[side] { OPENWIRE_AWAITED.max } else { OPENWIRE_AWAITED_UNHEARD }
    }

    #[inline]
    pub fn hear(&mut self, said: &mut Said<'_, '_>) {
        let (command, from) = (said.command, said.out.from);
        self.heard[from] = true;
        let receipt = if from == Side::Client { self.note_request(said) } else { Receipt::None };
        // Brokers that are joined send each other's commands too. Those are shown, and not booked.
        match (command.layout.class, from) {
            (Class::Message, _) => {
                said.tell(Purpose::Publish, &[]);
                let transaction = transaction(get!(command, MESSAGE.transaction_id));
                let envelope =
                    Envelope { kind: Kind::Publish, consumer: None, queue: None, receipt, transaction };
                message::announce(command, envelope, &said.carrier, said.out);
            }
            (Class::Dispatch, _) => self.dispatch(said),
            (Class::Ack, Side::Client) => self.ack(said),
            (Class::Response | Class::Exception, Side::Server) => self.response(said),
            (Class::WireFormat, _) => self.greeting(said),
            (Class::Consumer, Side::Client) => self.subscribe(said),
            (Class::Remove, Side::Client) => self.remove(said),
            (Class::Transaction, Side::Client) => self.transaction(said),
            _ => on_its_own(said),
        }
    }

    #[inline]
    fn note_request(&mut self, said: &Said<'_, '_>) -> Receipt {
        let Some(id) = said.request_id() else { return Receipt::None };
        let (request, receipt) = match said.command.layout.class {
            Class::Connection => (Request::Login, Receipt::None),
            Class::Message => {
                self.last_publish += 1;
                (Request::Publish(self.last_publish), Receipt::Owed(self.last_publish))
            }
            _ => (Request::Other, Receipt::None),
        };
        self.requests.insert(id, (said.command.layout.name, request));
        if self.requests.len() > self.room(Side::Server) {
            self.requests.pop_first();
        }
        receipt
    }

    #[inline]
    fn response(&mut self, said: &mut Said<'_, '_>) {
        let command = said.command;
        let request = get!(command, RESPONSE.correlation_id).int().and_then(|id| self.requests.remove(&id));
        let (culprit, request) =
            request.map_or((None, Request::Other), |(name, request)| (Some(name), request));
        if command.layout.class == Class::Response {
            return match request {
                Request::Login => {
                    said.tell(Purpose::Connection, &[Effect::LoginAccepted, Effect::Established])
                }
                Request::Publish(tag) => {
                    said.tell(Purpose::Settle, &[Effect::Settled(Settle::new(tag..=tag, Outcome::Confirm))])
                }
                Request::Other => said.tell(Purpose::Control, &[]),
            };
        }
        let exception = Exception::of(get!(command, EXCEPTION.exception));
        let reason = exception.reason(culprit);
        match request {
            Request::Login => said.tell(Purpose::Connection, &[Effect::LoginRefused(reason)]),
            Request::Publish(tag) => {
                let settle = Settle { reason: Some(reason), ..Settle::new(tag..=tag, Outcome::ConfirmNack) };
                said.tell(Purpose::Settle, &[Effect::Settled(settle), Effect::Refused(reason)]);
            }
            Request::Other => said.tell(Purpose::Control, &[Effect::Refused(reason)]),
        }
    }

    fn greeting(&mut self, said: &mut Said<'_, '_>) {
        let properties = Primitives::map(get!(said.command, WIRE_FORMAT.options).bytes().unwrap_or_default());
        let (mut product, mut version) = (None, None);
        let checked = properties.check(|option| match option.name {
            b"ProviderName" => product = option.text(),
            b"ProviderVersion" => version = option.text(),
            _ => {}
        });
        let mut effects = vec![Effect::Introduced { properties: &properties, product, version }];
        if let Err(flaw) = checked {
            said.out.flaw(said.carrier.placed(get!(said.command, WIRE_FORMAT.options), flaw));
        } else if let Some(agreed) = self.negotiation.offer(said.out.from, Offer::of(said.command)) {
            effects
                .extend(Side::BOTH.map(|side| Effect::HeartbeatAgreed { side, timeout: agreed.inactivity }));
            effects.push(Effect::HeartbeatDeferred(agreed.initial_delay));
            effects.extend(agreed.frame_max.try_into().map(Effect::FrameMax));
        }
        said.tell(Purpose::Connection, &effects);
    }

    fn subscribe(&mut self, said: &mut Said<'_, '_>) {
        let info = said.command;
        let Some(consumer) = get!(info, CONSUMER.consumer_id).id() else {
            return said.tell(Purpose::Control, &[]);
        };
        let (queue, is_browser) =
            (get!(info, CONSUMER.destination).id(), get!(info, CONSUMER.browser).is_set());
        // A client in DUPS_OK mode acknowledges a topic's messages in batches, and the wire does not say so.
        let acks = match queue {
            _ if is_browser || queue.is_some_and(is_advisory) => Acks::Automatic,
            _ if get!(info, CONSUMER.optimized_acknowledge).is_set() => Acks::Batched,
            Some(queue) if queue.starts_with(b"queue:") || queue.starts_with(b"temp-queue:") => Acks::Manual,
            _ => Acks::Batched,
        };
        if let Err(limit) = self.consumers.add(consumer, acks, is_browser) {
            said.out.fault(Fault::Limit(limit));
        }
        let prefetch = prefetch(get!(info, CONSUMER.prefetch_size));
        said.tell(Purpose::Control, &[Effect::Subscribed { consumer, queue, acks, prefetch }]);
    }

    /// What a consumer had prefetched goes back, which is how a healthy one closes.
    fn remove(&mut self, said: &mut Said<'_, '_>) {
        let id = get!(said.command, REMOVE.object_id).id();
        if id.is_none() || self.consumers.has_hidden() {
            // Any consumer may be the one that has gone.
            said.out.unread();
        }
        let names = id.map(|id| self.consumers.remove(id)).unwrap_or_default();
        let gone = |consumer| Effect::Unsubscribed { consumer, outstanding: Outstanding::Requeued };
        said.tell(Purpose::Control, &names.iter().map(|name| gone(name)).collect::<Vec<_>>());
    }

    fn transaction(&mut self, said: &mut Said<'_, '_>) {
        let id = transaction(get!(said.command, TRANSACTION.transaction_id));
        match (id, get!(said.command, TRANSACTION.type).int()) {
            (Some(id), Some(step @ (2..=4))) => {
                let committed = step != 4;
                self.consumers.conclude(id, committed);
                said.tell(
                    Purpose::Control,
                    &[if committed { Effect::Committed(id) } else { Effect::RolledBack(id) }],
                );
            }
            _ => said.tell(Purpose::Control, &[]),
        }
    }

    #[inline]
    fn dispatch(&mut self, said: &mut Said<'_, '_>) {
        let command = said.command;
        let (consumer, queue) =
            (get!(command, DISPATCH.consumer_id), get!(command, DISPATCH.destination).id());
        let Some(message) = command.message() else {
            // It ends a browse, or a pull that found nothing.
            let ends_browse =
                consumer.id().and_then(|id| self.consumers.get(id)).is_some_and(|it| it.is_browser);
            return said.tell(Purpose::Flow, (!ends_browse).then_some(Effect::EmptyGet { queue }).as_slice());
        };
        said.tell(Purpose::Deliver, &[]);
        let slot =
            if let Token::Hidden(slot) = consumer.token { Some(consumers::hidden(slot)) } else { None };
        let name = consumer.id().or(slot.as_ref().map(|slot| &slot[..]));
        let is_owed = said.out.from == Side::Server
            && get!(message, MESSAGE.data_structure).object().is_none()
            && !get!(message, MESSAGE.destination).id().is_some_and(is_advisory);
        let receipt = match name.zip(Key::of(get!(message, MESSAGE.message_id))).filter(|_| is_owed) {
            Some((name, key)) => self.consumers.dispatch(name, key, self.room(Side::Client)),
            None => Ok(Receipt::None),
        };
        let receipt = receipt.map_err(|limit| said.out.fault(Fault::Limit(limit))).unwrap_or(Receipt::None);
        let envelope =
            Envelope { kind: Kind::Deliver, consumer: consumer.id(), queue, receipt, transaction: None };
        message::announce(message, envelope, &said.carrier, said.out);
    }

    #[inline]
    fn ack(&mut self, said: &mut Said<'_, '_>) {
        let ack = said.command;
        let (named, count) =
            (get!(ack, ACK.consumer_id).id(), get!(ack, ACK.message_count).int().unwrap_or(0));
        let (outcome, requeue, is_range) = match get!(ack, ACK.ack_type).int() {
            Some(2) => (Outcome::Ack, None, count != 1),
            Some(4 | 5) => (Outcome::Ack, None, false),
            Some(1 | 6) => (Outcome::Reject, Some(false), count != 1),
            Some(0) => {
                let widened = |consumer| Effect::Widened { consumer, by: count.try_into().unwrap_or(0) };
                return said.tell(Purpose::Flow, named.map(widened).as_slice());
            }
            _ => return said.tell(Purpose::Flow, &[]),
        };
        let found = Key::of(get!(ack, ACK.last_message_id)).and_then(|key| {
            let holder = self.consumers.holder(named, key)?;
            Some((holder.tag(key)?, holder))
        });
        let Some((last, holder)) = found else {
            match named.map(|name| self.consumers.get(name)) {
                Some(Some(consumer)) if consumer.overflowed => {
                    said.out.fault(Fault::Limit(&OPENWIRE_AWAITED))
                }
                Some(Some(consumer)) if consumer.acks == Acks::Automatic => {}
                // It may cover dispatches that we know, up to one that we do not.
                _ => said.out.unread(),
            }
            return said.tell(Purpose::Settle, &[]);
        };
        let first = || Key::of(get!(ack, ACK.first_message_id)).and_then(|key| holder.tag(key)).unwrap_or(0);
        let first = if is_range { first() } else { last };
        let (tags, name) = (first.min(last)..=first.max(last), holder.name());
        let transaction = transaction(get!(ack, ACK.transaction_id));
        let settled = |tags, consumer| {
            Effect::Settled(Settle { requeue, consumer, transaction, ..Settle::new(tags, outcome) })
        };
        if consumers::is_hidden(&name) {
            // With no name to go by, a range would take in other consumers' dispatches.
            let mut effects = Vec::new();
            holder.settle(tags, |tag| effects.push(settled(tag..=tag, None)));
            return said.tell(Purpose::Settle, &effects);
        }
        match transaction {
            Some(transaction) => self.consumers.stage(transaction, name.clone(), tags.clone()),
            None => holder.settle(tags.clone(), drop),
        }
        said.tell(Purpose::Settle, &[settled(tags, Some(&name))]);
    }
}

/// The commands whose meaning depends on nothing before them.
fn on_its_own(said: &mut Said<'_, '_>) {
    let command = said.command;
    match (command.layout.class, said.out.from) {
        (Class::KeepAlive, _) => {
            said.tell(Purpose::KeepAlive, &[]);
            said.out.heartbeat();
        }
        (Class::Broker, _) => {
            let name = get!(command, BROKER.broker_name).text();
            said.tell(Purpose::Connection, name.as_deref().map(Effect::Named).as_slice());
        }
        (Class::Connection, Side::Client) => {
            let (name, user) =
                (get!(command, CONNECTION.client_id).text(), get!(command, CONNECTION.user_name).text());
            let mut effects = vec![Effect::LoginOffered { user: user.as_deref() }];
            effects.extend(name.as_deref().map(Effect::Named));
            said.tell(Purpose::Connection, &effects);
        }
        (Class::Shutdown, Side::Client) => {
            said.tell(Purpose::Connection, &[Effect::Recovered, Effect::Goodbye(None)])
        }
        (Class::Shutdown, Side::Server) => said.tell(Purpose::Connection, &[Effect::Goodbye(None)]),
        (Class::ConnectionError, _) => {
            let exception = Exception::of(get!(command, CONNECTION_ERROR.exception));
            said.tell(Purpose::Connection, &[Effect::ConnectionFailed(exception.reason(None))]);
        }
        (Class::ConsumerControl, _) => {
            let effect = get!(command, CONSUMER_CONTROL.consumer_id).id().map(|consumer| {
                match get!(command, CONSUMER_CONTROL.close).is_set() {
                    true => Effect::Unsubscribed { consumer, outstanding: Outstanding::Requeued },
                    false => Effect::Resized {
                        consumer,
                        prefetch: prefetch(get!(command, CONSUMER_CONTROL.prefetch)),
                    },
                }
            });
            said.tell(Purpose::Control, effect.as_slice());
        }
        (Class::ConnectionControl, _) => said.tell(Purpose::Connection, &[]),
        (Class::Pull | Class::ProducerAck, _) => said.tell(Purpose::Flow, &[]),
        (Class::Ack, _) => said.tell(Purpose::Settle, &[]),
        _ => said.tell(Purpose::Control, &[]),
    }
}

#[inline]
fn transaction(id: Item<'_>) -> Option<Transaction> {
    id.id().map(|id| Transaction(FixedState::default().hash_one(id)))
}

/// With a prefetch of zero the consumer pulls each message.
fn prefetch(size: Item<'_>) -> Prefetch {
    match size.int() {
        Some(size @ 1..) => Prefetch::Limit(size as u32),
        _ => Prefetch::Unknown,
    }
}

/// Clients acknowledge these only now and then, if at all.
#[inline]
fn is_advisory(destination: &[u8]) -> bool {
    destination.starts_with(b"topic://ActiveMQ.Advisory.")
}
