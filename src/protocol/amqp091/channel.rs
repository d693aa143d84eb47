//! What the methods on one channel mean, given those before them.

use std::collections::VecDeque;

use super::args::Call;
use super::message::{Envelope, Terms};
use super::methods::{Id, Version};
use super::{login, reply};
use crate::cursor::Cursor;
use crate::model::*;

/// Clients wait for each reply, or at most pipeline a few declarations.
const PIPELINED: usize = 256;

#[derive(Default)]
pub struct Channel {
    secrets: Secrets,
    confirms: Confirms,
    transactional: bool,
    /// For the consumers that start from now on.
    prefetch: Prefetch,
    /// What an empty queue name stands for.
    last_queue: Option<Box<[u8]>>,
    /// The payloads of the client's unanswered requests.
    requests: VecDeque<(Id, Box<[u8]>)>,
}

/// Confirms name publishes by a count that is not on the wire.
#[derive(Clone, Copy, Default, PartialEq)]
enum Confirms {
    #[default]
    Off,
    Next(u64),
    Uncounted,
}

/// Receives what a method means.
pub trait Meaning: FnMut(&[Effect<'_>], Option<&Envelope<'_>>) {}
impl<F: FnMut(&[Effect<'_>], Option<&Envelope<'_>>)> Meaning for F {}

impl Channel {
    pub fn new(secrets: Secrets) -> Self {
        Channel { secrets, ..Channel::default() }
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

    #[inline(always)]
    pub fn interpret(
        &mut self,
        id: Id,
        number: u16,
        from: Side,
        call: &Call<'_>,
        payload: &[u8],
        mut tell: impl Meaning,
    ) {
        let transaction = self.transactional.then_some(Transaction(number.into()));
        let [a, b, c, d, e, ..] = call.args;
        match id {
            Id::Publish => {
                let terms = Terms { receipt: self.count_publish(), transaction, ..Terms::NONE };
                tell(&[], Some(&Envelope { terms, ..envelope(Kind::Publish, b.bytes, c.bytes) }));
            }
            Id::Deliver => {
                // A direct reply is never acknowledged, and borrows the tag of the next delivery.
                let direct = e.bytes.starts_with(b"amq.rabbitmq.reply-to.");
                let receipt = if direct { Receipt::None } else { Receipt::Possible(b.number) };
                let terms = Terms { delivery: Some((b.number, c.is_set())), receipt, transaction: None };
                tell(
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
                tell(&[Effect::Settled(Settle { transaction, ..settle(id, call, from) })], None);
            }
            Id::Return => {
                let reason = reply::reason(a.number, b.bytes, None);
                tell(&[Effect::Returned(reason)], Some(&envelope(Kind::Return, c.bytes, d.bytes)));
            }
            _ if from == Side::Client => self.request(call, payload, &mut tell),
            _ => self.reply(Transaction(number.into()), call, &mut tell),
        }
    }

    #[inline]
    fn count_publish(&mut self) -> Receipt {
        let Confirms::Next(tag) = self.confirms else { return Receipt::None };
        self.confirms = Confirms::Next(tag + 1);
        Receipt::Owed(tag)
    }

    fn request(&mut self, call: &Call<'_>, payload: &[u8], tell: &mut dyn Meaning) {
        if call.asks() {
            if self.requests.len() == PIPELINED {
                self.requests.pop_front();
            }
            // What is remembered here is a name and a few arguments. A longer one only loses its effect.
            self.requests.push_back((call.method.id, payload.get(..4096).map_or(payload, |_| &[]).into()));
        }
        let [a, b, c, ..] = call.args;
        let limit = |count| if count == 0 { Prefetch::Unlimited } else { Prefetch::Limit(count as u32) };
        match call.method.id {
            Id::ChannelOpen => {
                *self = Channel { prefetch: Prefetch::Unlimited, ..Channel::new(self.secrets) };
                return tell(&[Effect::ChannelOpened], None);
            }
            Id::Qos if c.is_set() => return tell(&[Effect::SharedPrefetch(limit(b.number))], None),
            Id::Qos => self.prefetch = limit(b.number),
            Id::ConfirmSelect if self.confirms == Confirms::Off => self.confirms = Confirms::Next(1),
            Id::TxSelect | Id::TxCommit | Id::TxRollback => self.transactional = true,
            Id::Recover | Id::RecoverAsync | Id::OldRecover => return tell(&[Effect::Recovered], None),
            Id::Cancel => {
                return tell(
                    &[Effect::Unsubscribed { consumer: a.bytes, outstanding: Outstanding::Kept }],
                    None,
                );
            }
            _ if call.method.id.is_request() && !call.asks() => return self.accepted(call, None, tell),
            _ => return either_side(call, self.secrets, tell),
        }
        tell(&[], None);
    }

    fn reply(&mut self, transaction: Transaction, call: &Call<'_>, tell: &mut dyn Meaning) {
        let position = self.requests.iter().position(|(id, _)| Some(*id) == call.method.answers);
        let payload = position.and_then(|position| self.requests.drain(..=position).next_back());
        let request = payload
            .as_ref()
            .and_then(|(_, payload)| Call::read(Cursor::new(payload), Some(Version::V091)).ok());
        let queue = request.as_ref().and_then(|get| self.queue_named(get.args[1].bytes));
        let [a, b, c, d, ..] = call.args;
        match (call.method.id, &request) {
            (Id::GetOk, _) => {
                let receipt = match &request {
                    Some(get) if get.args[2].is_set() => Receipt::None,
                    Some(_) => Receipt::Owed(a.number),
                    None => Receipt::Possible(a.number),
                };
                let terms = Terms { delivery: Some((a.number, b.is_set())), receipt, transaction: None };
                tell(&[], Some(&Envelope { queue, terms, ..envelope(Kind::Get, c.bytes, d.bytes) }));
            }
            (Id::GetEmpty, _) => tell(&[Effect::EmptyGet { queue }], None),
            (Id::Cancel, _) => {
                tell(&[Effect::Unsubscribed { consumer: a.bytes, outstanding: Outstanding::Kept }], None)
            }
            (Id::TxCommitOk, _) => tell(&[Effect::Committed(transaction)], None),
            (Id::TxRollbackOk, _) => tell(&[Effect::RolledBack(transaction)], None),
            (Id::CloseOk | Id::OpenOk | Id::ChannelCloseOk, _) | (_, None) => {
                either_side(call, self.secrets, tell)
            }
            (_, Some(request)) => self.accepted(request, Some(call), tell),
        }
    }

    fn queue_named<'a>(&'a self, name: &'a [u8]) -> Option<&'a [u8]> {
        if name.is_empty() { self.last_queue.as_deref() } else { Some(name) }
    }

    /// A request takes effect with its reply, or at once if it asks for none.
    fn accepted(&mut self, request: &Call<'_>, reply: Option<&Call<'_>>, tell: &mut dyn Meaning) {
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
        let arguments = if request.method.id == Id::QueueUnbind { fourth.table() } else { fifth.table() };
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
                let acks = if fourth.is_set() { Acks::Automatic } else { Acks::Manual };
                let prefetch = if acks == Acks::Manual { self.prefetch } else { Prefetch::Unlimited };
                return tell(
                    &[Effect::Subscribed { consumer: &answer(second.bytes), queue, acks, prefetch }],
                    None,
                );
            }
            // Deliveries that crossed the request are void too.
            (Id::Recover, _) if request.args[0].is_set() => return tell(&[Effect::Recovered], None),
            (Id::ExchangeDeclare, _) => {
                Change::Exchange { name: name.bytes, settings: settings(third.is_set()) }
            }
            (Id::ExchangeDelete, _) => Change::Deleted(Entity::Exchange, name.bytes),
            (Id::ExchangeBind, _) => Change::Bound(binding((Entity::Exchange, name.bytes))),
            (Id::ExchangeUnbind, _) => Change::Unbound(binding((Entity::Exchange, name.bytes))),
            (Id::QueueDeclare, Some(name @ [_, ..])) => {
                let ready = reply.map(|reply| reply.args[1].number as u32);
                Change::Queue { name, settings: settings(second.is_set()), ready }
            }
            (Id::QueueDelete, Some(queue)) => Change::Deleted(Entity::Queue, queue),
            (Id::QueueBind, Some(queue)) => Change::Bound(binding((Entity::Queue, queue))),
            (Id::QueueUnbind, Some(queue)) => Change::Unbound(binding((Entity::Queue, queue))),
            _ => return tell(&[], None),
        };
        tell(&[Effect::Topology(change)], None);
    }
}

#[inline]
fn envelope<'a>(kind: Kind, exchange: &'a [u8], routing_key: &'a [u8]) -> Envelope<'a> {
    Envelope { kind, exchange, routing_key, consumer: None, queue: None, terms: Terms::NONE }
}

#[inline(always)]
fn settle(id: Id, call: &Call<'_>, from: Side) -> Settle<'static> {
    let [tag, first, second, ..] = call.args;
    let (outcome, multiple, requeue) = match (id, from) {
        (Id::Ack, Side::Client) => (Outcome::Ack, first.is_set(), None),
        (Id::Ack, Side::Server) => (Outcome::Confirm, first.is_set(), None),
        (Id::Nack, Side::Client) => (Outcome::Nack, first.is_set(), Some(second.is_set())),
        (Id::Nack, Side::Server) => (Outcome::ConfirmNack, first.is_set(), None),
        _ => (Outcome::Reject, false, Some(first.is_set())),
    };
    let (tags, strictness) = match (tag.number, multiple) {
        (0, true) => (0..=u64::MAX, Strictness::Lenient),
        (tag, true) => (0..=tag, Strictness::Strict),
        (tag, false) => (tag..=tag, Strictness::Strict),
    };
    Settle { requeue, strictness, ..Settle::new(tags, outcome) }
}

/// The methods whose meaning depends on nothing before them.
fn either_side(call: &Call<'_>, secrets: Secrets, tell: &mut dyn Meaning) {
    let [a, b, c, d, ..] = call.args;
    let reason = || reply::reason(a.number, b.bytes, Version::V091.method(c.number as u16, d.number as u16));
    let table = if call.method.id == Id::Start { c.table() } else { a.table() };
    let properties = Guarded(&table, secrets);
    let introduced = || Effect::Introduced {
        properties: &properties,
        product: table.text("product"),
        version: table.text("version"),
    };
    let effects = match call.method.id {
        Id::Start => [Some(introduced()), table.text("cluster_name").map(Effect::Named), None],
        Id::StartOk => {
            let user = login::of(call).and_then(|login| login.user);
            [
                Some(introduced()),
                table.text("connection_name").map(Effect::Named),
                Some(Effect::LoginOffered { user }),
            ]
        }
        Id::TuneOk => {
            let agreed =
                |side| Some(Effect::HeartbeatAgreed { side, timeout: Span::seconds(c.number as i64) });
            [Some(Effect::FrameMax(b.number as u32)), agreed(Side::Client), agreed(Side::Server)]
        }
        id => {
            let effect = match id {
                Id::Tune => Effect::LoginAccepted,
                Id::Open => Effect::VirtualHost(a.bytes),
                Id::OpenOk => Effect::Established,
                Id::Close => Effect::Goodbye(Some(reason())),
                Id::CloseOk => Effect::Goodbye(None),
                Id::Blocked => Effect::Blocked { reason: a.bytes },
                Id::Unblocked => Effect::Unblocked,
                Id::ChannelClose => Effect::ChannelClosed(Some(reason())),
                Id::ChannelCloseOk => Effect::ChannelClosed(None),
                _ => return tell(&[], None),
            };
            return tell(&[effect], None);
        }
    };
    tell(&effects.into_iter().flatten().collect::<Vec<_>>(), None);
}
