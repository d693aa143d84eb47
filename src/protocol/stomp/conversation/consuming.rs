//! Reports subscriptions, their deliveries, and the acks of those.

use std::borrow::Cow;

use super::deliveries::AckMode;
use super::receipts::Request;
use super::{Conversation, emit_command, hash_id, transaction_of};
use crate::model::{
    Acks, Effect, Fault, Kind, Outcome, Outstanding, Prefetch, Purpose, Receipt, Settle, Sharing,
    Source, TakesEffect, Turn,
};
use crate::protocol::Emitter;
use crate::protocol::stomp::broker::{
    Broker, TEMP_QUEUE, queue_address, rabbitmq_consumer_tag, sharing,
};
use crate::protocol::stomp::frame::Frame;
use crate::protocol::stomp::header_name::HeaderName;
use crate::protocol::stomp::headers::Headers;
use crate::protocol::stomp::message::{self, Envelope};
use crate::protocol::stream_offset::start_effect;

/// The tag under which an ack is reported whose delivery we do not know. Real tags start at 1.
const UNKNOWN_TAG: u64 = 0;

/// The headers with which a subscriber to a topic asks for messages from before it subscribed.
const EARLIER_MESSAGE_HEADERS: [&str; 7] = [
    "durable",
    "persistent",
    "auto-delete",
    "activemq.subscriptionName",
    "activemq.retroactive",
    "durable-subscription-name",
    "durable-subscriber-name",
];

impl Conversation {
    /// Reports a `SUBSCRIBE`.
    pub(super) fn subscribe(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        let Some(destination) = headers.get(HeaderName::Destination) else {
            let turn = self.remember_request(frame, Request::Plain(Purpose::Control), out);
            emit_command(frame, Purpose::Control, turn, &[], out);
            return;
        };
        let id = subscription_id(headers).unwrap_or_default();
        let mut queue = self.broker.address(destination);
        // Subscribers that name the queue behind a topic or an exchange share its messages.
        if let Some(name) = headers.get(HeaderName::SharedQueue)
            && matches!(self.broker, Broker::RabbitMq | Broker::Unknown)
            && sharing(&queue, headers) == Sharing::Copies
        {
            queue = queue_address(&name);
        }
        let sharing = sharing(&queue, headers);
        let mode = ack_mode(headers).unwrap_or(AckMode::Auto);
        if let Err(limit) = self.deliveries.subscribe(&id, mode, Some(sharing)) {
            out.fault(Fault::Limit(limit));
        }

        let (acks, prefetch) = match mode {
            AckMode::Auto => (Acks::Automatic, Prefetch::Unlimited),
            _ => (Acks::Manual, self.broker.prefetch(headers)),
        };
        let subscribed = Effect::Subscribed {
            consumer: &id,
            queue: Some(&queue),
            sharing,
            acks,
            prefetch,
        };
        let turn = self.remember_request(frame, Request::Subscribe((*id).into()), out);
        let mut effects = vec![subscribed];
        if queue.starts_with(b"/topic/")
            && sharing == Sharing::Copies
            && headers.find(&EARLIER_MESSAGE_HEADERS).is_none()
        {
            effects.push(Effect::StartsEmpty { consumer: &id });
        }
        if let Some(offset) = headers.get(HeaderName::StreamOffset) {
            effects.extend(start_effect(&id, &offset));
        }
        emit_command(frame, Purpose::Control, turn, &effects, out);
    }

    /// Reports an `UNSUBSCRIBE`.
    pub(super) fn unsubscribe(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let outstanding = match self.broker {
            Broker::ActiveMq | Broker::Artemis => Outstanding::Requeued,
            _ => Outstanding::Kept,
        };
        let id = subscription_id(&frame.headers);
        let effect = id.as_ref().map(|id| self.end_subscription(id, outstanding));
        let turn = self.remember_request(frame, Request::Plain(Purpose::Control), out);
        emit_command(frame, Purpose::Control, turn, effect.as_slice(), out);
    }

    /// Ends a subscription, and returns the effect of that. `outstanding` says what becomes of its
    /// unacknowledged deliveries.
    pub(super) fn end_subscription<'a>(
        &mut self,
        id: &'a [u8],
        outstanding: Outstanding,
    ) -> Effect<'a> {
        if outstanding == Outstanding::Requeued {
            self.deliveries.forget(id, 0..=u64::MAX);
        }
        self.deliveries.remove_if_settled(id);
        Effect::Unsubscribed {
            consumer: id,
            outstanding,
        }
    }

    /// Reports a `MESSAGE`, and the message that it delivers.
    pub(super) fn deliver(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        // With this, ActiveMQ tells a browser that it has seen all of the queue.
        if headers.is(HeaderName::Browser, "end") && frame.body.size == 0 {
            emit_command(frame, Purpose::Flow, Turn::OneWay, &[], out);
            return;
        }
        if self.broker == Broker::Unknown {
            self.broker = Broker::by_message_id(headers);
        }
        let consumer = self.subscription_of(headers);
        let receipt = self.remember_delivery(&consumer, headers, out);
        emit_command(frame, Purpose::Deliver, Turn::OneWay, &[], out);

        let destination = headers.get(HeaderName::Destination).unwrap_or_default();
        let address = self.broker.address(destination);
        let subscription = self.deliveries.subscription(&consumer);
        let known_sharing = subscription.and_then(|subscription| subscription.sharing);
        let envelope = Envelope {
            kind: Kind::Deliver,
            broker: self.broker,
            address: &address,
            consumer: Some(&consumer),
            sharing: known_sharing.unwrap_or_else(|| sharing(&address, headers)),
            receipt,
            transaction: None,
            seeks_publisher: false,
        };
        message::emit(frame, envelope, out);
    }

    /// Returns the id of the subscription that a `MESSAGE` belongs to. In STOMP 1.0 it may have
    /// none, and then goes by its destination, which can be a pattern.
    fn subscription_of<'a>(&self, headers: &Headers<'a>) -> Cow<'a, [u8]> {
        if let Some(id) = headers.get(HeaderName::Subscription) {
            // Artemis makes up an id from the destination.
            return match id.strip_prefix(b"subscription/") {
                Some(destination) if self.deliveries.subscription(destination).is_some() => {
                    Cow::Owned(destination.into())
                }
                _ => id,
            };
        }
        // RabbitMQ makes the tag of such a consumer from its destination.
        if let Some(destination) =
            rabbitmq_consumer_tag(headers).and_then(|tag| tag.strip_prefix(b"Q_"))
        {
            return Cow::Borrowed(destination);
        }
        match self.deliveries.only_subscription() {
            Some(only) if only.sharing.is_some() => Cow::Owned(only.id.to_vec()),
            _ => headers.get(HeaderName::Destination).unwrap_or_default(),
        }
    }

    /// Gives a delivery its tag, unless it needs no ack.
    fn remember_delivery(
        &mut self,
        consumer: &[u8],
        headers: &Headers<'_>,
        out: &mut Emitter<'_>,
    ) -> Receipt {
        // Some clients put an ack mode on what they send, and brokers pass it on.
        let ack_id = headers
            .get(HeaderName::Ack)
            .filter(|_| ack_mode(headers).is_none());
        let known = self.deliveries.subscription(consumer);
        let mode = match known {
            Some(subscription) => subscription.mode,
            // RabbitMQ makes this subscription itself, when a message asks for replies there.
            None if consumer.starts_with(TEMP_QUEUE) => AckMode::Auto,
            // These brokers send this header only where an ack is needed.
            None if ack_id.is_some()
                && matches!(self.broker, Broker::RabbitMq | Broker::ActiveMq) =>
            {
                AckMode::EitherClient
            }
            None => AckMode::Unknown,
        };
        if mode == AckMode::Auto {
            return Receipt::None;
        }
        let Some(id) = ack_id.or_else(|| headers.get(HeaderName::MessageId)) else {
            return Receipt::None;
        };

        let subscribed = match known {
            Some(_) => Ok(()),
            None => self.deliveries.subscribe(consumer, mode, None),
        };
        match subscribed.and_then(|()| self.deliveries.add(consumer, hash_id(&id))) {
            Ok(tag) if mode == AckMode::Unknown => Receipt::Possible(tag),
            Ok(tag) => Receipt::Owed(tag),
            Err(limit) => {
                out.fault(Fault::Limit(limit));
                out.unread();
                Receipt::None
            }
        }
    }

    /// Reports an `ACK` or a `NACK`.
    pub(super) fn settle(&mut self, frame: &Frame<'_>, outcome: Outcome, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        // STOMP 1.2 quotes `id`, and earlier versions `message-id`. Some clients send both.
        let subscription = headers.get(HeaderName::Subscription);
        let mut ids = [HeaderName::Id, HeaderName::MessageId]
            .into_iter()
            .filter_map(|name| headers.get(name));
        let mut acked = ids.find_map(|id| {
            self.deliveries
                .acked_by(hash_id(&id), subscription.as_deref())
        });
        let is_nack = outcome == Outcome::Nack;
        // ActiveMQ rejects only the one message, whatever the mode.
        if let Some(acked) = acked
            .as_mut()
            .filter(|_| is_nack && self.broker == Broker::ActiveMq)
        {
            acked.tags = *acked.tags.end()..=*acked.tags.end();
        }

        let transaction = transaction_of(frame);
        let settle = |tags, pairing| {
            Effect::Settled(Settle {
                requeue: self.broker.requeues(headers).filter(|_| is_nack),
                consumer: acked.as_ref().map(|acked| &*acked.subscription),
                takes_effect: TakesEffect::within(transaction),
                pairing,
                ..Settle::new(tags, outcome)
            })
        };
        let effects: &[_] = match &acked {
            None => &[settle(UNKNOWN_TAG..=UNKNOWN_TAG, Source::Wire)],
            // The ack names only its last delivery. That it covers the earlier ones may be
            // inferred.
            Some(acked) => {
                let (&first, &last) = (acked.tags.start(), acked.tags.end());
                let named = settle(last..=last, Source::Wire);
                if first == last {
                    &[named]
                } else {
                    &[settle(first..=last - 1, acked.pairing), named]
                }
            }
        };
        let turn = self.remember_request(frame, Request::Plain(Purpose::Settle), out);
        emit_command(frame, Purpose::Settle, turn, effects, out);

        match (acked, transaction) {
            (Some(acked), Some(transaction)) => {
                self.deliveries.add_uncommitted_ack(transaction, acked)
            }
            (Some(acked), None) => self.deliveries.forget(&acked.subscription, acked.tags),
            // The ledger may still wait for the ack of a delivery that we have forgotten.
            (None, _) if self.deliveries.take_forgotten() => out.unread(),
            (None, _) => {}
        }
    }
}

/// Returns the id in a `SUBSCRIBE` or an `UNSUBSCRIBE`, for which STOMP 1.0 can use the
/// destination.
fn subscription_id<'a>(headers: &Headers<'a>) -> Option<Cow<'a, [u8]>> {
    headers
        .get(HeaderName::Id)
        .or_else(|| headers.get(HeaderName::Destination))
}

/// Returns the mode in the `ack` header, or `None` if that is absent or holds something else.
fn ack_mode(headers: &Headers<'_>) -> Option<AckMode> {
    match headers.raw(HeaderName::Ack)?.trim_ascii() {
        b"auto" => Some(AckMode::Auto),
        b"client" => Some(AckMode::Client),
        b"client-individual" => Some(AckMode::ClientIndividual),
        _ => None,
    }
}
