//! What each command means, given those before it.

mod consuming;

use std::collections::BTreeMap;

use super::consumers::Consumers;
use super::exception::Exception;
use super::format::{Negotiation, Offer};
use super::layout::*;
use super::message::{self, Carrier, Envelope};
use super::object::{Item, Object};
use super::primitives::Primitives;
use crate::limits::{OPENWIRE_AWAITED, OPENWIRE_AWAITED_UNHEARD, OPENWIRE_QUEUE_NAME};
use crate::model::{Kind, *};
use crate::protocol::Out;
use crate::util::budget::Budget;

pub struct Conversation {
    pub negotiation: Negotiation,
    consumers: Consumers,
    /// The client's unanswered requests, by their command ids.
    requests: BTreeMap<i64, (&'static str, Request)>,
    /// Some were dropped before the broker was heard. That matters only if the capture has its side.
    forgot_requests: bool,
    last_publish: u64,
    /// The latest pull asked not to wait for a message.
    pulls_without_waiting: bool,
    heard: Sides<bool>,
}

enum Request {
    Login,
    Publish(u64),
    Commit(Transaction),
    Queue { name: Box<[u8]>, added: bool },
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
            forgot_requests: false,
            last_publish: 0,
            pulls_without_waiting: false,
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
        if self.heard[side] { OPENWIRE_AWAITED.max } else { OPENWIRE_AWAITED_UNHEARD.max }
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
            (Class::Pull, Side::Client) => {
                self.pulls_without_waiting =
                    get!(command, PULL.timeout).int().is_some_and(|timeout| timeout < 0);
                said.tell(Purpose::Flow, &[]);
            }
            _ => on_its_own(said),
        }
    }

    #[inline]
    fn note_request(&mut self, said: &mut Said<'_, '_>) -> Receipt {
        let Some(id) = said.request_id() else { return Receipt::None };
        let (request, receipt) = match said.command.layout.class {
            Class::Connection => (Request::Login, Receipt::None),
            Class::Message => {
                self.last_publish += 1;
                (Request::Publish(self.last_publish), Receipt::Owed(self.last_publish))
            }
            Class::DestinationChange => (queue_change(said).unwrap_or(Request::Other), Receipt::None),
            _ => (Request::Other, Receipt::None),
        };
        self.requests.insert(id, (said.command.layout.name, request));
        if self.requests.len() > self.room(Side::Server) {
            self.requests.pop_first();
            if self.heard[Side::Server] {
                said.out.fault(Fault::Limit(&OPENWIRE_AWAITED));
                said.out.unread();
            } else {
                self.forgot_requests = true;
            }
        }
        receipt
    }

    #[inline]
    fn response(&mut self, said: &mut Said<'_, '_>) {
        let command = said.command;
        if std::mem::take(&mut self.forgot_requests) {
            said.out.fault(Fault::Limit(&OPENWIRE_AWAITED_UNHEARD));
        }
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
                Request::Queue { name, added } => {
                    let change = match added {
                        true => Change::Queue { name: &name, settings: None, ready: None },
                        false => Change::Deleted(Entity::Queue, &name),
                    };
                    said.tell(Purpose::Control, &[Effect::Topology(change)])
                }
                Request::Commit(transaction) => {
                    self.consumers.conclude(transaction, true);
                    said.tell(Purpose::Control, &[Effect::Committed(transaction)])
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
            Request::Commit(transaction) => {
                self.consumers.conclude(transaction, false);
                said.tell(Purpose::Control, &[Effect::Refused(reason), Effect::RolledBack(transaction)]);
            }
            _ => said.tell(Purpose::Control, &[Effect::Refused(reason)]),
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
        let guarded = Guarded(&properties, said.out.secrets());
        let mut effects = vec![Effect::Introduced { properties: &guarded, product, version }];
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
            said.tell(Purpose::Connection, &[Effect::ErrorReported(exception.reason(None))]);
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
    id.id().map(Transaction::named)
}

/// With a prefetch of zero the consumer pulls each message.
fn prefetch(size: Item<'_>) -> Prefetch {
    match size.int() {
        Some(size @ 1..) => Prefetch::Limit(size as u32),
        _ => Prefetch::Unknown,
    }
}

fn queue_change(said: &mut Said<'_, '_>) -> Option<Request> {
    let info = said.command;
    let name = get!(info, DESTINATION_CHANGE.destination).id().filter(|name| is_queue(name))?;
    if name.len() > OPENWIRE_QUEUE_NAME.max {
        said.out.fault(Fault::Limit(&OPENWIRE_QUEUE_NAME));
        return None;
    }
    Some(Request::Queue {
        name: name.into(),
        added: get!(info, DESTINATION_CHANGE.operation_type).int()? == 0,
    })
}

fn is_queue(destination: &[u8]) -> bool {
    destination.starts_with(b"queue:") || destination.starts_with(b"temp-queue:")
}
