//! What the methods on one channel mean, given those before them.

use super::args::Call;
use super::broker::Broker;
use super::effects::{Meaning, close_reason, either_side, settle};
use super::message::{Envelope, Terms};
use super::methods::{Id, Version};
use super::reply;
use super::requests::Requests;
use crate::limits::Limit;
use crate::model::*;
use crate::protocol::Context;
use crate::util::cursor::Cursor;

pub struct Channel {
    broker: Broker,
    secrets: Secrets,
    confirms: Confirms,
    transactional: bool,
    /// For the consumers that start from now on.
    prefetch: Prefetch,
    /// What an empty queue name stands for.
    last_queue: Option<Box<[u8]>>,
    requests: Requests,
}

/// Confirms name publishes by a count that is not on the wire.
#[derive(Clone, Copy, PartialEq)]
enum Confirms {
    Off,
    Next(u64),
    Uncounted,
}

impl Channel {
    pub fn new(broker: Broker, context: &Context) -> Self {
        Channel {
            broker,
            secrets: context.disclosure.secrets,
            confirms: Confirms::Off,
            transactional: false,
            prefetch: Prefetch::Unknown,
            last_queue: None,
            requests: Requests::new(&context.bytes),
        }
    }

    fn open(&mut self) {
        (self.confirms, self.transactional) = (Confirms::Off, false);
        (self.prefetch, self.last_queue) = (Prefetch::Unlimited, None);
        self.requests.clear();
    }
    /// Frames from that side were lost.
    pub fn forget(&mut self, side: Side) {
        self.requests.clear();
        if side == Side::Client {
            (self.prefetch, self.last_queue) = (Prefetch::Unknown, None);
            if self.confirms != Confirms::Off {
                self.confirms = Confirms::Uncounted;
            }
        }
    }

    /// It fails if the method answers a request that could not be kept.
    pub fn interpret(
        &mut self,
        id: Id,
        number: u16,
        from: Side,
        call: &Call<'_>,
        payload: &[u8],
        mut emit: impl Meaning,
    ) -> Result<(), &'static Limit> {
        let own_transaction = Transaction::OfChannel(Scope(number.into()));
        let transaction = self.transactional.then_some(own_transaction);
        let [a, b, c, d, e, ..] = call.args;
        match id {
            Id::Publish => {
                let terms = Terms {
                    receipt: self.count_publish(),
                    transaction,
                    ..Terms::NONE
                };
                emit(
                    &[],
                    Some(&Envelope {
                        terms,
                        ..envelope(Kind::Publish, b.bytes, c.bytes)
                    }),
                );
            }
            Id::Deliver => {
                // A direct reply is never acknowledged, and borrows the tag of the next delivery.
                let receipt = if is_direct_reply(e.bytes) {
                    Receipt::None
                } else {
                    Receipt::Possible(b.number)
                };
                let terms = Terms {
                    delivery: Some((b.number, c.is_set())),
                    receipt,
                    ..Terms::NONE
                };
                emit(
                    &[],
                    Some(&Envelope {
                        consumer: Some(a.bytes),
                        terms,
                        ..envelope(Kind::Deliver, d.bytes, e.bytes)
                    }),
                );
            }
            Id::Ack | Id::Nack | Id::Reject => {
                if from == Side::Server && self.confirms == Confirms::Off {
                    self.confirms = Confirms::Uncounted;
                }
                let takes_effect =
                    TakesEffect::within(transaction.filter(|_| from == Side::Client));
                emit(
                    &[Effect::Settled(Settle {
                        takes_effect,
                        ..settle(id, call, from)
                    })],
                    None,
                );
            }
            Id::Return if is_direct_reply(d.bytes) && self.broker.returns_delivered_replies() => {
                let terms = Terms {
                    sharing: Sharing::Copies,
                    ..Terms::NONE
                };
                emit(
                    &[],
                    Some(&Envelope {
                        terms,
                        ..envelope(Kind::Return, c.bytes, d.bytes)
                    }),
                );
            }
            Id::Return => {
                let reason = reply::reason(a.number, b.bytes, None);
                emit(
                    &[Effect::Returned(reason)],
                    Some(&envelope(Kind::Return, c.bytes, d.bytes)),
                );
            }
            _ if from == Side::Client => self.request(own_transaction, call, payload, &mut emit),
            _ => {
                let request = call
                    .method
                    .answers
                    .map_or(Ok(None), |id| self.requests.take(id));
                self.reply(
                    own_transaction,
                    call,
                    request.as_ref().ok().and_then(Option::as_deref),
                    &mut emit,
                );
                request?;
            }
        }
        Ok(())
    }

    fn count_publish(&mut self) -> Receipt {
        let Confirms::Next(tag) = self.confirms else {
            return Receipt::None;
        };
        self.confirms = Confirms::Next(tag + 1);
        Receipt::Owed(tag)
    }

    fn request(
        &mut self,
        transaction: Transaction,
        call: &Call<'_>,
        payload: &[u8],
        emit: &mut dyn Meaning,
    ) {
        if call.asks() {
            self.requests.add(call.method.id, payload);
        }
        let [a, b, c, ..] = call.args;
        let limit = |count| {
            if count == 0 {
                Prefetch::Unlimited
            } else {
                Prefetch::Limit(count as u32)
            }
        };
        match call.method.id {
            Id::ChannelOpen => {
                self.open();
                return emit(&[Effect::ChannelOpened], None);
            }
            Id::Qos if c.is_set() && self.broker.shares_global_prefetch() => {
                return emit(&[Effect::SharedPrefetch(limit(b.number))], None);
            }
            // A limit for each consumer also lifts the channel's own.
            Id::Qos => {
                self.prefetch = limit(b.number);
                return emit(&[Effect::SharedPrefetch(Prefetch::Unlimited)], None);
            }
            Id::ConfirmSelect if self.confirms == Confirms::Off => {
                self.confirms = Confirms::Next(1)
            }
            Id::TxSelect | Id::TxRollback => self.transactional = true,
            Id::TxCommit => {
                self.transactional = true;
                return emit(&[Effect::Committing(transaction)], None);
            }
            Id::Recover | Id::RecoverAsync | Id::OldRecover => {
                return emit(&[Effect::Recovered], None);
            }
            Id::Cancel => {
                return emit(
                    &[Effect::Unsubscribed {
                        consumer: a.bytes,
                        outstanding: Outstanding::Kept,
                    }],
                    None,
                );
            }
            _ if call.method.id.is_request() && !call.asks() => {
                return self.accepted(call, None, emit);
            }
            _ => return either_side(call, self.secrets, emit),
        }
        emit(&[], None);
    }

    fn reply(
        &mut self,
        transaction: Transaction,
        call: &Call<'_>,
        request: Option<&[u8]>,
        emit: &mut dyn Meaning,
    ) {
        let request = request.and_then(read_request);
        let queue = request
            .as_ref()
            .and_then(|get| self.queue_named(get.args[1].bytes));
        let [a, b, c, d, ..] = call.args;
        match (call.method.id, &request) {
            (Id::GetOk, _) => {
                let receipt = match &request {
                    Some(get) if get.args[2].is_set() => Receipt::None,
                    Some(_) => Receipt::Owed(a.number),
                    None => Receipt::Possible(a.number),
                };
                let terms = Terms {
                    delivery: Some((a.number, b.is_set())),
                    receipt,
                    ..Terms::NONE
                };
                emit(
                    &[],
                    Some(&Envelope {
                        queue,
                        terms,
                        ..envelope(Kind::Get, c.bytes, d.bytes)
                    }),
                );
            }
            (Id::GetEmpty, _) => emit(&[Effect::EmptyGet { queue }], None),
            (Id::Cancel, _) => emit(
                &[Effect::Unsubscribed {
                    consumer: a.bytes,
                    outstanding: Outstanding::Kept,
                }],
                None,
            ),
            (Id::TxCommitOk, _) => emit(&[Effect::Committed(transaction)], None),
            (Id::TxRollbackOk, _) => emit(&[Effect::RolledBack(transaction)], None),
            (Id::ChannelClose, _) => {
                let mut reason = close_reason(call);
                if reason.trouble == Trouble::NotFound && self.awaits_probe(reason.culprit) {
                    reason.trouble = Trouble::Absent;
                }
                emit(&[Effect::ChannelClosed(Some(reason))], None);
            }
            (Id::CloseOk | Id::OpenOk | Id::ChannelCloseOk, _) | (_, None) => {
                either_side(call, self.secrets, emit)
            }
            (_, Some(request)) => self.accepted(request, Some(call), emit),
        }
    }

    /// Returns whether the request that the broker must answer next is a passive declaration by this method.
    fn awaits_probe(&self, method: Option<&str>) -> bool {
        let request = self
            .requests
            .oldest()
            .and_then(read_request)
            .filter(|it| Some(it.method.name) == method);
        request.is_some_and(|request| match request.method.id {
            Id::QueueDeclare => request.args[2].is_set(),
            Id::ExchangeDeclare => request.args[3].is_set(),
            _ => false,
        })
    }

    fn queue_named<'a>(&'a self, name: &'a [u8]) -> Option<&'a [u8]> {
        if name.is_empty() {
            self.last_queue.as_deref()
        } else {
            Some(name)
        }
    }

    /// A request takes effect with its reply, or at once if it asks for none.
    fn accepted(&mut self, request: &Call<'_>, reply: Option<&Call<'_>>, emit: &mut dyn Meaning) {
        let [_, name, second, third, fourth, fifth, ..] = request.args;
        let answer = |own: &[u8]| reply.map_or(own, |reply| reply.args[0].bytes).to_vec();
        let secrets = self.secrets;
        let settings = |visitor: &mut dyn Visitor| {
            request.arguments(secrets).walk(&mut |field: Field<'_>| {
                if !matches!(field.name, b"exchange" | b"queue" | b"passive" | b"no_wait") {
                    visitor.field(field);
                }
            });
        };
        let settings = |passive: bool| (!passive).then_some(&settings as &dyn Fields);
        let arguments = if request.method.id == Id::QueueUnbind {
            fourth.table()
        } else {
            fifth.table()
        };
        let arguments = Guarded(&arguments, secrets);
        let binding = |destination| Binding {
            source: second.bytes,
            destination,
            routing_key: third.bytes,
            arguments: &arguments,
        };
        if request.method.id == Id::QueueDeclare {
            self.last_queue = Some(answer(name.bytes).into());
        }
        let change = match (request.method.id, self.queue_named(name.bytes)) {
            (Id::Consume, queue) => {
                let acks = if fourth.is_set() {
                    Acks::Automatic
                } else {
                    Acks::Manual
                };
                let prefetch = if acks == Acks::Manual {
                    self.prefetch
                } else {
                    Prefetch::Unlimited
                };
                let offset = request.args[7].table().find("x-stream-offset");
                let sharing = if offset.is_some() {
                    Sharing::Stream
                } else {
                    Sharing::Queue
                };
                return emit(
                    &[Effect::Subscribed {
                        consumer: &answer(second.bytes),
                        queue,
                        sharing,
                        acks,
                        prefetch,
                    }],
                    None,
                );
            }
            // Deliveries that crossed the request are void too.
            (Id::Recover, _) if request.args[0].is_set() => {
                return emit(&[Effect::Recovered], None);
            }
            (Id::ExchangeDeclare, _) => Change::Exchange {
                name: name.bytes,
                settings: settings(third.is_set()),
            },
            (Id::ExchangeDelete, _) => Change::Deleted(Entity::Exchange, name.bytes),
            (Id::ExchangeBind, _) => Change::Bound(binding((Entity::Exchange, name.bytes))),
            (Id::ExchangeUnbind, _) => Change::Unbound(binding((Entity::Exchange, name.bytes))),
            (Id::QueueDeclare, Some(name @ [_, ..])) => {
                let ready = reply.map(|reply| reply.args[1].number as u32);
                Change::Queue {
                    name,
                    settings: settings(second.is_set()),
                    ready,
                }
            }
            (Id::QueueDelete, Some(queue)) => Change::Deleted(Entity::Queue, queue),
            (Id::QueueBind, Some(queue)) => Change::Bound(binding((Entity::Queue, queue))),
            (Id::QueueUnbind, Some(queue)) => Change::Unbound(binding((Entity::Queue, queue))),
            _ => return emit(&[], None),
        };
        emit(&[Effect::Topology(change)], None);
    }
}

fn read_request(payload: &[u8]) -> Option<Call<'_>> {
    Call::read(Cursor::new(payload), Some(Version::V091)).ok()
}

fn is_direct_reply(routing_key: &[u8]) -> bool {
    routing_key
        .strip_prefix(DIRECT_REPLY_TO)
        .is_some_and(|suffix| suffix.starts_with(b"."))
}

fn envelope<'a>(kind: Kind, exchange: &'a [u8], routing_key: &'a [u8]) -> Envelope<'a> {
    Envelope {
        kind,
        exchange,
        routing_key,
        consumer: None,
        queue: None,
        terms: Terms::NONE,
    }
}
