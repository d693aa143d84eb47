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
use crate::model::{Kind, *};
use crate::protocol::Emitter;
use crate::protocol::openwire::limits::{AWAITED, AWAITED_UNHEARD, QUEUE_NAME};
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
    has_sent: Sides<bool>,
}

enum Request {
    Login,
    Publish(u64),
    Commit(Transaction),
    Queue { name: Box<[u8]>, added: bool },
    Other,
}

/// A command that has been read, and is about to be emitted with its meaning.
pub struct Received<'a, 'o> {
    pub command: Object<'a>,
    pub carrier: Carrier<'a>,
    pub out: &'a mut Emitter<'o>,
}

impl Received<'_, '_> {
    fn emit(&mut self, purpose: Purpose, effects: &[Effect<'_>]) {
        let command = self.command;
        let turn = match command.layout.class {
            Class::Response | Class::Exception => get!(command, RESPONSE.correlation_id)
                .int()
                .map(|id| Turn::Answers(id as u64)),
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
    fn request_id(&self) -> Option<i64> {
        let command = self.command;
        let asks = get!(command, COMMAND.response_required).is_set()
            && command.layout.class != Class::KeepAlive;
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
            has_sent: Sides::default(),
        }
    }

    /// That side's cache has been forgotten.
    pub fn forget(&mut self, side: Side) {
        if side == Side::Server {
            self.consumers.forget_hidden();
        }
    }

    /// How many things are remembered for `side` to answer.
    fn room(&self, side: Side) -> usize {
        if self.has_sent[side] {
            AWAITED.max
        } else {
            AWAITED_UNHEARD.max
        }
    }

    pub fn receive(&mut self, received: &mut Received<'_, '_>) {
        let (command, from) = (received.command, received.out.from);
        self.has_sent[from] = true;
        let receipt = if from == Side::Client {
            self.note_request(received)
        } else {
            Receipt::None
        };
        // Brokers that are joined send each other's commands too. Those are shown, and not booked.
        match (command.layout.class, from) {
            (Class::Message, _) => {
                received.emit(Purpose::Publish, &[]);
                let transaction = transaction(get!(command, MESSAGE.transaction_id));
                let envelope = Envelope {
                    kind: Kind::Publish,
                    consumer: None,
                    queue: None,
                    receipt,
                    transaction,
                };
                message::announce(command, envelope, &received.carrier, received.out);
            }
            (Class::Dispatch, _) => self.dispatch(received),
            (Class::Ack, Side::Client) => self.ack(received),
            (Class::Response | Class::Exception, Side::Server) => self.response(received),
            (Class::WireFormat, _) => self.greeting(received),
            (Class::Consumer, Side::Client) => self.subscribe(received),
            (Class::Remove, Side::Client) => self.remove(received),
            (Class::Transaction, Side::Client) => self.transaction(received),
            (Class::Pull, Side::Client) => {
                self.pulls_without_waiting = get!(command, PULL.timeout)
                    .int()
                    .is_some_and(|timeout| timeout < 0);
                received.emit(Purpose::Flow, &[]);
            }
            _ => on_its_own(received),
        }
    }

    fn note_request(&mut self, received: &mut Received<'_, '_>) -> Receipt {
        let Some(id) = received.request_id() else {
            return Receipt::None;
        };
        let (request, receipt) = match received.command.layout.class {
            Class::Connection => (Request::Login, Receipt::None),
            Class::Message => {
                self.last_publish += 1;
                (
                    Request::Publish(self.last_publish),
                    Receipt::Owed(self.last_publish),
                )
            }
            Class::DestinationChange => (
                queue_change(received).unwrap_or(Request::Other),
                Receipt::None,
            ),
            _ => (Request::Other, Receipt::None),
        };
        self.requests
            .insert(id, (received.command.layout.name, request));
        if self.requests.len() > self.room(Side::Server) {
            self.requests.pop_first();
            if self.has_sent[Side::Server] {
                received.out.fault(Fault::Limit(&AWAITED));
                received.out.unread();
            } else {
                self.forgot_requests = true;
            }
        }
        receipt
    }

    fn response(&mut self, received: &mut Received<'_, '_>) {
        let command = received.command;
        if std::mem::take(&mut self.forgot_requests) {
            received.out.fault(Fault::Limit(&AWAITED_UNHEARD));
        }
        let request = get!(command, RESPONSE.correlation_id)
            .int()
            .and_then(|id| self.requests.remove(&id));
        let (culprit, request) = request.map_or((None, Request::Other), |(name, request)| {
            (Some(name), request)
        });
        if command.layout.class == Class::Response {
            return match request {
                Request::Login => received.emit(
                    Purpose::Connection,
                    &[Effect::LoginAccepted, Effect::Established],
                ),
                Request::Publish(tag) => received.emit(
                    Purpose::Settle,
                    &[Effect::Settled(Settle::new(tag..=tag, Outcome::Confirm))],
                ),
                Request::Queue { name, added } => {
                    let change = match added {
                        true => Change::Queue {
                            name: &name,
                            settings: None,
                            ready: None,
                        },
                        false => Change::Deleted(Entity::Queue, &name),
                    };
                    received.emit(Purpose::Control, &[Effect::Topology(change)])
                }
                Request::Commit(transaction) => {
                    self.consumers.conclude(transaction, true);
                    received.emit(Purpose::Control, &[Effect::Committed(transaction)])
                }
                Request::Other => received.emit(Purpose::Control, &[]),
            };
        }
        let exception = Exception::of(get!(command, EXCEPTION.exception));
        let reason = exception.reason(culprit);
        match request {
            Request::Login => received.emit(Purpose::Connection, &[Effect::LoginRefused(reason)]),
            Request::Publish(tag) => {
                let settle = Settle {
                    reason: Some(reason),
                    ..Settle::new(tag..=tag, Outcome::ConfirmNack)
                };
                received.emit(
                    Purpose::Settle,
                    &[Effect::Settled(settle), Effect::Refused(reason)],
                );
            }
            Request::Commit(transaction) => {
                self.consumers.conclude(transaction, false);
                received.emit(
                    Purpose::Control,
                    &[Effect::Refused(reason), Effect::RolledBack(transaction)],
                );
            }
            _ => received.emit(Purpose::Control, &[Effect::Refused(reason)]),
        }
    }

    fn greeting(&mut self, received: &mut Received<'_, '_>) {
        let properties = Primitives::map(
            get!(received.command, WIRE_FORMAT.options)
                .bytes()
                .unwrap_or_default(),
        );
        let (mut product, mut version) = (None, None);
        let checked = properties.check(|option| match option.name {
            b"ProviderName" => product = option.text(),
            b"ProviderVersion" => version = option.text(),
            _ => {}
        });
        let guarded = Guarded(&properties, received.out.secrets());
        let mut effects = vec![Effect::Introduced {
            properties: &guarded,
            product,
            version,
        }];
        if let Err(flaw) = checked {
            received.out.flaw(
                received
                    .carrier
                    .placed(get!(received.command, WIRE_FORMAT.options), flaw),
            );
        } else if let Some(agreed) = self
            .negotiation
            .offer(received.out.from, Offer::of(received.command))
        {
            effects.extend(Side::BOTH.map(|side| Effect::HeartbeatAgreed {
                side,
                timeout: agreed.inactivity,
            }));
            effects.push(Effect::HeartbeatDeferred(agreed.initial_delay));
            effects.extend(agreed.frame_max.try_into().map(Effect::FrameMax));
        }
        received.emit(Purpose::Connection, &effects);
    }
}

/// The commands whose meaning depends on nothing before them.
fn on_its_own(received: &mut Received<'_, '_>) {
    let command = received.command;
    match (command.layout.class, received.out.from) {
        (Class::KeepAlive, _) => {
            received.emit(Purpose::KeepAlive, &[]);
            received.out.heartbeat();
        }
        (Class::Broker, _) => {
            let name = get!(command, BROKER.broker_name).text();
            received.emit(
                Purpose::Connection,
                name.as_deref().map(Effect::Named).as_slice(),
            );
        }
        (Class::Connection, Side::Client) => {
            let (name, user) = (
                get!(command, CONNECTION.client_id).text(),
                get!(command, CONNECTION.user_name).text(),
            );
            let mut effects = vec![Effect::LoginOffered {
                user: user.as_deref(),
            }];
            effects.extend(name.as_deref().map(Effect::Named));
            received.emit(Purpose::Connection, &effects);
        }
        (Class::Shutdown, Side::Client) => received.emit(
            Purpose::Connection,
            &[Effect::Recovered, Effect::Goodbye(None)],
        ),
        (Class::Shutdown, Side::Server) => {
            received.emit(Purpose::Connection, &[Effect::Goodbye(None)])
        }
        (Class::ConnectionError, _) => {
            let exception = Exception::of(get!(command, CONNECTION_ERROR.exception));
            received.emit(
                Purpose::Connection,
                &[Effect::ErrorReported(exception.reason(None))],
            );
        }
        (Class::ConsumerControl, _) => {
            let effect =
                get!(command, CONSUMER_CONTROL.consumer_id)
                    .id()
                    .map(
                        |consumer| match get!(command, CONSUMER_CONTROL.close).is_set() {
                            true => Effect::Unsubscribed {
                                consumer,
                                outstanding: Outstanding::Requeued,
                            },
                            false => Effect::Resized {
                                consumer,
                                prefetch: prefetch(get!(command, CONSUMER_CONTROL.prefetch)),
                            },
                        },
                    );
            received.emit(Purpose::Control, effect.as_slice());
        }
        (Class::ConnectionControl, _) => received.emit(Purpose::Connection, &[]),
        (Class::Pull | Class::ProducerAck, _) => received.emit(Purpose::Flow, &[]),
        (Class::Ack, _) => received.emit(Purpose::Settle, &[]),
        _ => received.emit(Purpose::Control, &[]),
    }
}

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

fn queue_change(received: &mut Received<'_, '_>) -> Option<Request> {
    let info = received.command;
    let name = get!(info, DESTINATION_CHANGE.destination)
        .id()
        .filter(|name| is_queue(name))?;
    if name.len() > QUEUE_NAME.max {
        received.out.fault(Fault::Limit(&QUEUE_NAME));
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
