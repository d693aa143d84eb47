//! The state of one channel, and the effects that its methods have in that state.

use std::ops::RangeInclusive;

use super::arguments::MethodCall;
use super::broker::Broker;
use super::confirms::Confirms;
use super::effects::{close_reason, emit_stateless, settlement};
use super::message::Envelope;
use super::method_emitter::MethodEmitter;
use super::methods::{MethodId, Version, args};
use super::reply;
use super::requests::Requests;
use super::topology::{self, LastQueue};
use crate::limits::Limit;
use crate::model::{
    Acks, DIRECT_REPLY_TO, Effect, Hold, Kind, Outstanding, Prefetch, PublisherSearch, Receipt,
    Scope, Secrets, Sharing, Side, TakesEffect, Transaction, Trouble,
};
use crate::protocol::Context;
use crate::protocol::stream_offset::start_effect;
use crate::util::cursor::Cursor;

/// What the decoder remembers of one channel from one method to the next.
pub struct Channel {
    number: u16,
    broker: Broker,
    secrets: Secrets,
    /// Numbers the publishes, so that the broker's confirms can be paired with them.
    confirms: Confirms,
    /// Whether the client has been seen to use transactions on this channel.
    transactional: bool,
    /// Whether the broker has stopped the client's publishing with `channel.flow`.
    is_flow_stopped: bool,
    /// The prefetch of the consumers that start from now on.
    prefetch: Prefetch,
    /// The queue that was declared last, which an empty queue name stands for.
    last_queue: LastQueue,
    /// The client's requests that the broker has not answered yet.
    requests: Requests,
    /// Picks the first few publishes, which are searched for the name of their publisher.
    publisher_search: PublisherSearch,
}

impl Channel {
    pub fn new(number: u16, broker: Broker, context: &Context) -> Self {
        Channel {
            number,
            broker,
            secrets: context.disclosure.secrets,
            confirms: Confirms::UNKNOWN,
            is_flow_stopped: false,
            transactional: false,
            prefetch: Prefetch::Unknown,
            last_queue: LastQueue(None),
            requests: Requests::new(&context.bytes),
            publisher_search: PublisherSearch::default(),
        }
    }

    /// Forgets the state that lost frames from `side` may have changed.
    pub fn note_loss(&mut self, side: Side) {
        self.requests.clear();
        if side == Side::Client {
            self.prefetch = Prefetch::Unknown;
            self.last_queue = LastQueue(None);
            self.confirms.note_loss();
        }
    }

    /// Applies a method to the channel, and emits it with its effects. Returns an error if the
    /// method answers a request that could not be kept. The method has been emitted even then.
    pub fn interpret(
        &mut self,
        call: &MethodCall<'_>,
        from: Side,
        out: &mut MethodEmitter<'_, '_>,
    ) -> Result<(), &'static Limit> {
        match call.method.id {
            MethodId::Publish => self.publish(call.args(), out),
            MethodId::Deliver => deliver(call.args(), out),
            MethodId::Return => self.returned(call.args(), out),
            MethodId::Ack | MethodId::Nack | MethodId::Reject => self.settle(call, from, out),
            _ if from == Side::Client => self.client_method(call, out),
            _ => {
                let request = match call.method.answers {
                    Some(request_id) => self.requests.take(request_id),
                    None => Ok(None),
                };
                let payload = request.as_ref().ok().and_then(Option::as_deref);
                self.broker_method(call, payload.and_then(read_request).as_ref(), out);
                request?;
            }
        }
        Ok(())
    }

    fn publish(&mut self, publish: args::Publish<'_>, out: &mut MethodEmitter<'_, '_>) {
        let mut envelope = Envelope::new(Kind::Publish, publish.exchange, publish.routing_key);
        // A channel cannot have both transactions and confirms.
        if self.transactional {
            envelope.info.transaction = Some(self.transaction());
        } else {
            envelope.info.receipt = self.confirms.publish();
        }
        envelope.info.seeks_publisher = self.publisher_search.includes_next();
        out.emit_with_content(&[], &envelope);
    }

    fn returned(&self, returned: args::Return<'_>, out: &mut MethodEmitter<'_, '_>) {
        let mut envelope = Envelope::new(Kind::Return, returned.exchange, returned.routing_key);
        if is_direct_reply(envelope.routing_key) && self.broker.returns_delivered_replies() {
            // The reply may have been delivered as well, so this return proves no failure.
            envelope.info.sharing = Sharing::Copies;
            out.emit_with_content(&[], &envelope);
        } else {
            let reason = reply::reason(returned.reply_code.number, returned.reply_text.bytes, None);
            out.emit_with_content(&[Effect::Returned(reason)], &envelope);
        }
    }

    fn settle(&mut self, call: &MethodCall<'_>, from: Side, out: &mut MethodEmitter<'_, '_>) {
        let mut settle = settlement(call, from);
        if from == Side::Server {
            let pairing = self.confirms.confirm(*settle.tags.end());
            settle.pairing = pairing.source;
            if let Some(tags) = pairing.given_up {
                out.emit(&[give_up(tags), Effect::Settled(settle)]);
                return;
            }
        } else if self.transactional {
            settle.takes_effect = TakesEffect::AtCommit(self.transaction());
        }
        out.emit(&[Effect::Settled(settle)]);
    }

    /// Interprets a client's method that neither carries nor settles a message.
    #[cold]
    fn client_method(&mut self, call: &MethodCall<'_>, out: &mut MethodEmitter<'_, '_>) {
        if call.awaits_reply() {
            self.requests.add(call.method.id, call.payload);
        }
        match call.method.id {
            MethodId::ChannelOpen => {
                self.reset();
                out.emit(&[Effect::ChannelOpened]);
            }
            MethodId::Qos => self.qos(call.args(), out),
            MethodId::ConfirmSelect => out.emit(self.confirms.select().map(give_up).as_slice()),
            // A rollback or a commit shows that `tx.select` was sent, even if it was missed.
            MethodId::TxSelect | MethodId::TxRollback => {
                self.transactional = true;
                out.emit(&[]);
            }
            MethodId::TxCommit => {
                self.transactional = true;
                out.emit(&[Effect::Committing(self.transaction())]);
            }
            MethodId::Recover | MethodId::RecoverAsync | MethodId::OldRecover => {
                out.emit(&[Effect::Recovered])
            }
            MethodId::Cancel => cancel(call.args(), out),
            id if id.is_request() && !call.awaits_reply() => self.apply_request(call, None, out),
            _ => emit_stateless(call, self.secrets, out),
        }
    }

    /// Returns to the state of a channel that has just been opened.
    fn reset(&mut self) {
        self.confirms = Confirms::OFF;
        self.is_flow_stopped = false;
        self.transactional = false;
        self.prefetch = Prefetch::Unlimited;
        self.last_queue = LastQueue(None);
        self.requests.clear();
    }

    fn qos(&mut self, qos: args::Qos<'_>, out: &mut MethodEmitter<'_, '_>) {
        let prefetch = match qos.prefetch_count.number {
            0 => Prefetch::Unlimited,
            count => Prefetch::Limit(count as u32),
        };
        if qos.global.is_set() && self.broker.shares_global_prefetch() {
            out.emit(&[Effect::SharedPrefetch(prefetch)]);
        } else {
            // A limit for each consumer also lifts the channel's own.
            self.prefetch = prefetch;
            out.emit(&[Effect::SharedPrefetch(Prefetch::Unlimited)]);
        }
    }

    /// Interprets any other method of the broker's. `request` is what it answers, if that was seen.
    #[cold]
    fn broker_method(
        &mut self,
        call: &MethodCall<'_>,
        request: Option<&MethodCall<'_>>,
        out: &mut MethodEmitter<'_, '_>,
    ) {
        match call.method.id {
            MethodId::GetOk => self.get_ok(call.args(), request.map(MethodCall::args), out),
            MethodId::GetEmpty => {
                let get = request.map(MethodCall::args::<args::Get>);
                let queue = get.and_then(|get| self.last_queue.resolve(get.queue.bytes));
                out.emit(&[Effect::EmptyGet { queue }]);
            }
            MethodId::Cancel => cancel(call.args(), out),
            MethodId::Flow => self.flow(call.args(), out),
            MethodId::TxCommitOk => out.emit(&[Effect::Committed(self.transaction())]),
            MethodId::TxRollbackOk => out.emit(&[Effect::RolledBack(self.transaction())]),
            MethodId::ChannelClose => {
                let mut reason = close_reason(call);
                if reason.trouble == Trouble::NotFound
                    && self.awaits_passive_declare(reason.culprit)
                {
                    reason.trouble = Trouble::Absent;
                }
                out.emit(&[Effect::ChannelClosed(Some(reason))]);
            }
            MethodId::CloseOk | MethodId::OpenOk | MethodId::ChannelCloseOk => {
                emit_stateless(call, self.secrets, out);
            }
            _ => match request {
                Some(request) => self.apply_request(request, Some(call), out),
                None => emit_stateless(call, self.secrets, out),
            },
        }
    }

    /// Interprets the broker's `channel.flow`, which stops or restarts the client's publishing.
    fn flow(&mut self, flow: args::Flow<'_>, out: &mut MethodEmitter<'_, '_>) {
        let was_stopped = std::mem::replace(&mut self.is_flow_stopped, !flow.active.is_set());
        match (was_stopped, self.is_flow_stopped) {
            (false, true) => out.emit(&[Effect::PublishingHeld(Hold::Session)]),
            (true, false) => out.emit(&[Effect::PublishingResumed(Hold::Session)]),
            _ => out.emit(&[]),
        }
    }

    fn get_ok(
        &self,
        get_ok: args::GetOk<'_>,
        get: Option<args::Get<'_>>,
        out: &mut MethodEmitter<'_, '_>,
    ) {
        let tag = get_ok.delivery_tag.number;
        let mut envelope = Envelope::new(Kind::Get, get_ok.exchange, get_ok.routing_key);
        envelope.queue = get.and_then(|get| self.last_queue.resolve(get.queue.bytes));
        envelope.info.delivery_tag = Some(tag);
        envelope.info.redelivered = get_ok.redelivered.is_set();
        envelope.info.receipt = match get {
            Some(get) if get.no_ack.is_set() => Receipt::None,
            Some(_) => Receipt::Owed(tag),
            None => Receipt::Possible(tag),
        };
        out.emit_with_content(&[], &envelope);
    }

    /// Applies a request that the broker has accepted. A request takes effect with its reply, or
    /// at once if it asks for none.
    fn apply_request(
        &mut self,
        request: &MethodCall<'_>,
        reply: Option<&MethodCall<'_>>,
        out: &mut MethodEmitter<'_, '_>,
    ) {
        match request.method.id {
            MethodId::Consume => self.consume(request.args(), reply.map(MethodCall::args), out),
            // The deliveries that crossed the request on the wire are requeued too.
            MethodId::Recover if request.args::<args::Recover>().requeue.is_set() => {
                out.emit(&[Effect::Recovered]);
            }
            id => {
                if id == MethodId::QueueDeclare {
                    // The reply has the name that the broker made up, if the request gave none.
                    let queue = match reply {
                        Some(reply) => reply.args::<args::QueueDeclareOk>().queue,
                        None => request.args::<args::QueueDeclare>().queue,
                    };
                    self.last_queue = LastQueue(Some(queue.bytes.into()));
                }
                topology::emit_change(request, reply, &self.last_queue, self.secrets, out);
            }
        }
    }

    fn consume(
        &self,
        consume: args::Consume<'_>,
        consume_ok: Option<args::ConsumeOk<'_>>,
        out: &mut MethodEmitter<'_, '_>,
    ) {
        // The reply has the tag that the broker made up, if the request gave none.
        let consumer_tag = consume_ok.map_or(consume.consumer_tag, |reply| reply.consumer_tag);
        let offset = consume.arguments.table().find("x-stream-offset");
        let sharing = match offset {
            Some(_) => Sharing::Stream,
            None => Sharing::Queue,
        };
        let (acks, prefetch) = if consume.no_ack.is_set() {
            (Acks::Automatic, Prefetch::Unlimited)
        } else {
            (Acks::Manual, self.prefetch)
        };
        let mut effects = vec![Effect::Subscribed {
            consumer: consumer_tag.bytes,
            queue: self.last_queue.resolve(consume.queue.bytes),
            sharing,
            acks,
            prefetch,
        }];
        effects.extend(offset.and_then(|offset| start_effect(consumer_tag.bytes, offset.text()?)));
        out.emit(&effects);
    }

    /// Returns whether the request that the broker must answer next is a passive declaration,
    /// made with the method of this name.
    fn awaits_passive_declare(&self, method_name: Option<&str>) -> bool {
        let Some(request) = self.requests.oldest().and_then(read_request) else {
            return false;
        };
        let passive = match request.method.id {
            MethodId::QueueDeclare => request.args::<args::QueueDeclare>().passive,
            MethodId::ExchangeDeclare => request.args::<args::ExchangeDeclare>().passive,
            _ => return false,
        };
        passive.is_set() && method_name == Some(request.method.name)
    }

    /// A channel has one transaction at a time, so the channel's number identifies it.
    fn transaction(&self) -> Transaction {
        Transaction::OfChannel(Scope(self.number.into()))
    }
}

fn deliver(deliver: args::Deliver<'_>, out: &mut MethodEmitter<'_, '_>) {
    let tag = deliver.delivery_tag.number;
    let mut envelope = Envelope::new(Kind::Deliver, deliver.exchange, deliver.routing_key);
    envelope.consumer = Some(deliver.consumer_tag.bytes);
    envelope.info.delivery_tag = Some(tag);
    envelope.info.redelivered = deliver.redelivered.is_set();
    // A direct reply is never acknowledged, and borrows the tag of the next delivery.
    if !is_direct_reply(envelope.routing_key) {
        envelope.info.receipt = Receipt::Possible(tag);
    }
    out.emit_with_content(&[], &envelope);
}

fn cancel(cancel: args::Cancel<'_>, out: &mut MethodEmitter<'_, '_>) {
    out.emit(&[Effect::Unsubscribed {
        consumer: cancel.consumer_tag.bytes,
        outstanding: Outstanding::Kept,
    }]);
}

/// The effect that ends the wait for these publishes' confirms.
fn give_up(tags: RangeInclusive<u64>) -> Effect<'static> {
    Effect::Concluded {
        tags,
        receiver: Side::Server,
        refusal: None,
    }
}

/// Decodes the payload of a request that was kept until its reply.
fn read_request(payload: &[u8]) -> Option<MethodCall<'_>> {
    MethodCall::read(Cursor::new(payload), Some(Version::V091)).ok()
}

/// Returns whether a routing key is one that RabbitMQ made up for its direct reply-to.
fn is_direct_reply(routing_key: &[u8]) -> bool {
    routing_key
        .strip_prefix(DIRECT_REPLY_TO)
        .is_some_and(|suffix| suffix.starts_with(b"."))
}
