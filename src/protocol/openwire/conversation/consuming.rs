//! Reports the commands that add, change and remove consumers, and that bring them messages.

use super::consumers::{self, MessageKey, ReadMode};
use super::{Conversation, Received, is_queue};
use crate::limits::Limit;
use crate::model::{
    Acks, Effect, Fault, Kind, Outstanding, Prefetch, Purpose, Receipt, Sharing, Side,
};
use crate::protocol::openwire::layout::get;
use crate::protocol::openwire::message::{self, Envelope};
use crate::protocol::openwire::object::{FieldValue, Object};
use crate::protocol::openwire::table::{
    CONSUMER, CONSUMER_CONTROL, DISPATCH, MESSAGE, PULL, REMOVE,
};
use crate::protocol::openwire::tokens::Token;

impl Conversation {
    /// Reports a `ConsumerInfo`, which adds a consumer.
    pub(super) fn subscribe(&mut self, received: &mut Received<'_, '_>) {
        let info = received.command;
        let Some(consumer) = get!(info, CONSUMER.consumer_id).id() else {
            received.emit(Purpose::Control, &[]);
            return;
        };
        let queue = get!(info, CONSUMER.destination).id();
        let mode = if get!(info, CONSUMER.browser).is_true() {
            ReadMode::Browse
        } else {
            ReadMode::Consume
        };
        let acks = expected_acks(info, queue, mode);
        if let Err(limit) = self.consumers.add(consumer, acks, mode) {
            received.out.fault(Fault::Limit(limit));
        }

        let sharing = match mode {
            ReadMode::Browse => Sharing::Copies,
            ReadMode::Consume => queue.map_or(Sharing::Queue, message::sharing),
        };
        let prefetch = prefetch(get!(info, CONSUMER.prefetch_size));
        let subscribed = Effect::Subscribed {
            consumer,
            queue,
            sharing,
            acks,
            prefetch,
        };
        let gets_earlier_messages = mode == ReadMode::Browse
            || sharing == Sharing::Queue
            || !get!(info, CONSUMER.subscription_name).is_null()
            || get!(info, CONSUMER.retroactive).is_true();
        if gets_earlier_messages {
            received.emit(Purpose::Control, &[subscribed]);
        } else {
            received.emit(
                Purpose::Control,
                &[subscribed, Effect::StartsEmpty { consumer }],
            );
        }
    }

    /// Reports a `RemoveInfo`, which closes a producer or a consumer, or a session or a connection
    /// with all its consumers. What those had prefetched goes back to its queue, and that is how a
    /// healthy consumer closes.
    pub(super) fn remove(&mut self, received: &mut Received<'_, '_>) {
        let id = get!(received.command, REMOVE.object_id).id();
        if id.is_none() || self.consumers.has_unnamed() {
            // If either the removed id or some consumer's id is unknown, we cannot tell which
            // consumer has gone.
            received.out.unread();
        }
        let names = id.map(|id| self.consumers.remove(id)).unwrap_or_default();
        let effects: Vec<_> = names.iter().map(|name| unsubscribed(name)).collect();
        received.emit(Purpose::Control, &effects);
    }

    /// Reports a `MessagePull`, by which a consumer without prefetch asks for one message.
    pub(super) fn pull(&mut self, received: &mut Received<'_, '_>) {
        // A negative timeout asks the broker to answer at once.
        let timeout = get!(received.command, PULL.timeout).int();
        self.pulls_without_waiting = timeout.is_some_and(|timeout| timeout < 0);
        received.emit(Purpose::Flow, &[]);
    }

    /// Reports a `MessageDispatch`, and the message that it delivers.
    pub(super) fn dispatch(&mut self, received: &mut Received<'_, '_>) {
        let dispatch = received.command;
        let Some(message) = dispatch.message() else {
            self.empty_dispatch(received);
            return;
        };
        received.emit(Purpose::Deliver, &[]);

        let consumer = get!(dispatch, DISPATCH.consumer_id);
        let mut receipt = Receipt::None;
        if received.out.from == Side::Server && !is_advisory_message(message) {
            match self.remember_dispatch(consumer, message) {
                Ok(given) => receipt = given,
                Err(limit) => received.out.fault(Fault::Limit(limit)),
            }
        }
        let envelope = Envelope {
            kind: Kind::Deliver,
            consumer: consumer.id(),
            queue: get!(dispatch, DISPATCH.destination).id(),
            receipt,
            transaction: None,
            seeks_publisher: false,
        };
        message::emit(message, envelope, &received.frame, received.out);
    }

    /// Reports a dispatch with no message, which ends a browse, or a pull that found nothing.
    fn empty_dispatch(&self, received: &mut Received<'_, '_>) {
        let dispatch = received.command;
        let consumer_id = get!(dispatch, DISPATCH.consumer_id).id();
        let consumer = consumer_id.and_then(|id| self.consumers.get(id));
        let ends_browse = consumer.is_some_and(|consumer| consumer.mode == ReadMode::Browse);
        // A pull that waited at the broker is not polling, so it does not count as an empty get.
        if self.pulls_without_waiting && !ends_browse {
            let queue = get!(dispatch, DISPATCH.destination).id();
            received.emit(Purpose::Flow, &[Effect::EmptyGet { queue }]);
        } else {
            received.emit(Purpose::Flow, &[]);
        }
    }

    /// Gives a dispatched message a tag, and remembers it for its consumer's ack. There is no
    /// receipt if too little is known of the consumer or the message to match an ack with it.
    fn remember_dispatch(
        &mut self,
        consumer: FieldValue<'_>,
        message: Object<'_>,
    ) -> Result<Receipt, &'static Limit> {
        let Some(key) = MessageKey::of(get!(message, MESSAGE.message_id)) else {
            return Ok(Receipt::None);
        };
        let capacity = self.most_unanswered_by(Side::Client);
        if let Some(id) = consumer.id() {
            self.consumers.dispatch(id, key, capacity)
        } else if let Token::UnseenSlot(slot) = consumer.token {
            self.consumers
                .dispatch(&consumers::placeholder_name(slot), key, capacity)
        } else {
            Ok(Receipt::None)
        }
    }
}

/// Reports a `ConsumerControl`, which closes a consumer or changes its prefetch.
pub fn control_consumer(received: &mut Received<'_, '_>) {
    let control = received.command;
    let Some(consumer) = get!(control, CONSUMER_CONTROL.consumer_id).id() else {
        received.emit(Purpose::Control, &[]);
        return;
    };
    let effect = if get!(control, CONSUMER_CONTROL.close).is_true() {
        unsubscribed(consumer)
    } else {
        let prefetch = prefetch(get!(control, CONSUMER_CONTROL.prefetch));
        Effect::Resized { consumer, prefetch }
    };
    received.emit(Purpose::Control, &[effect]);
}

fn unsubscribed(consumer: &[u8]) -> Effect<'_> {
    Effect::Unsubscribed {
        consumer,
        outstanding: Outstanding::Requeued,
    }
}

/// Returns how the consumer that a `ConsumerInfo` adds can be expected to acknowledge messages.
fn expected_acks(info: Object<'_>, destination: Option<&[u8]>, mode: ReadMode) -> Acks {
    if mode == ReadMode::Browse || destination.is_some_and(is_advisory_topic) {
        Acks::Automatic
    } else if get!(info, CONSUMER.optimized_acknowledge).is_true() {
        Acks::Batched
    } else if destination.is_some_and(is_queue) {
        Acks::Manual
    } else {
        // A client in DUPS_OK mode acknowledges a topic's messages in batches, and the wire does
        // not say which mode it is in.
        Acks::Batched
    }
}

/// Reads the size of a prefetch. A size of zero sets no limit that could be reached, because the
/// consumer then pulls each message.
fn prefetch(size: FieldValue<'_>) -> Prefetch {
    match size.int() {
        Some(size @ 1..) => Prefetch::Limit(size as u32),
        _ => Prefetch::Unknown,
    }
}

/// Returns whether a destination carries advisories, which are the broker's notices of its own
/// events. Clients acknowledge those only now and then, if at all.
fn is_advisory_topic(destination: &[u8]) -> bool {
    destination.starts_with(b"topic://ActiveMQ.Advisory.")
}

/// Returns whether a message is an advisory. Its destination may be unknown, but the structure that
/// an advisory carries shows it too.
fn is_advisory_message(message: Object<'_>) -> bool {
    let destination = get!(message, MESSAGE.destination).id();
    get!(message, MESSAGE.data_structure).object().is_some()
        || destination.is_some_and(is_advisory_topic)
}
