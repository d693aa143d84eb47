//! Subscriptions, dispatches, acks and the transactions that hold them.

use super::{Conversation, Received, Request, is_queue, prefetch, transaction};
use crate::model::*;
use crate::protocol::openwire::consumers::{self, Key};
use crate::protocol::openwire::layout::{
    ACK, CONSUMER, DISPATCH, MESSAGE, REMOVE, TRANSACTION, get,
};
use crate::protocol::openwire::limits::AWAITED;
use crate::protocol::openwire::message::{self, Envelope};
use crate::protocol::openwire::tokens::Token;

impl Conversation {
    pub(super) fn subscribe(&mut self, received: &mut Received<'_, '_>) {
        let info = received.command;
        let Some(consumer) = get!(info, CONSUMER.consumer_id).id() else {
            return received.emit(Purpose::Control, &[]);
        };
        let (queue, is_browser) = (
            get!(info, CONSUMER.destination).id(),
            get!(info, CONSUMER.browser).is_set(),
        );
        // A client in DUPS_OK mode acknowledges a topic's messages in batches, and the wire does not say so.
        let acks = match queue {
            _ if is_browser || queue.is_some_and(is_advisory) => Acks::Automatic,
            _ if get!(info, CONSUMER.optimized_acknowledge).is_set() => Acks::Batched,
            Some(queue) if is_queue(queue) => Acks::Manual,
            _ => Acks::Batched,
        };
        if let Err(limit) = self.consumers.add(consumer, acks, is_browser) {
            received.out.fault(Fault::Limit(limit));
        }
        let prefetch = prefetch(get!(info, CONSUMER.prefetch_size));
        let sharing = if is_browser {
            Sharing::Copies
        } else {
            queue.map_or(Sharing::Queue, message::sharing)
        };
        received.emit(
            Purpose::Control,
            &[Effect::Subscribed {
                consumer,
                queue,
                sharing,
                acks,
                prefetch,
            }],
        );
    }

    /// What a consumer had prefetched goes back, which is how a healthy one closes.
    pub(super) fn remove(&mut self, received: &mut Received<'_, '_>) {
        let id = get!(received.command, REMOVE.object_id).id();
        if id.is_none() || self.consumers.has_hidden() {
            // Any consumer may be the one that has gone.
            received.out.unread();
        }
        let names = id.map(|id| self.consumers.remove(id)).unwrap_or_default();
        let gone = |consumer| Effect::Unsubscribed {
            consumer,
            outstanding: Outstanding::Requeued,
        };
        received.emit(
            Purpose::Control,
            &names.iter().map(|name| gone(name)).collect::<Vec<_>>(),
        );
    }

    pub(super) fn transaction(&mut self, received: &mut Received<'_, '_>) {
        let id = transaction(get!(received.command, TRANSACTION.transaction_id));
        let awaited = received
            .request_id()
            .and_then(|id| self.requests.get_mut(&id))
            .filter(|_| self.has_sent[Side::Server]);
        match (id, get!(received.command, TRANSACTION.type).int()) {
            // The broker can still refuse a commit, and then rolls it back.
            (Some(id), Some(2 | 3)) if let Some((_, request)) = awaited => {
                *request = Request::Commit(id);
                received.emit(Purpose::Control, &[Effect::Committing(id)]);
            }
            (Some(id), Some(step @ (2..=4))) => {
                let committed = step != 4;
                self.consumers.conclude(id, committed);
                received.emit(
                    Purpose::Control,
                    &[if committed {
                        Effect::Committed(id)
                    } else {
                        Effect::RolledBack(id)
                    }],
                );
            }
            _ => received.emit(Purpose::Control, &[]),
        }
    }

    pub(super) fn dispatch(&mut self, received: &mut Received<'_, '_>) {
        let command = received.command;
        let (consumer, queue) = (
            get!(command, DISPATCH.consumer_id),
            get!(command, DISPATCH.destination).id(),
        );
        let Some(message) = command.message() else {
            // It ends a browse, or a pull that found nothing. A pull that waited at the broker is no poll.
            let ends_browse = consumer
                .id()
                .and_then(|id| self.consumers.get(id))
                .is_some_and(|it| it.is_browser);
            let ends_poll = self.pulls_without_waiting && !ends_browse;
            return received.emit(
                Purpose::Flow,
                ends_poll.then_some(Effect::EmptyGet { queue }).as_slice(),
            );
        };
        received.emit(Purpose::Deliver, &[]);
        let slot = if let Token::Hidden(slot) = consumer.token {
            Some(consumers::hidden(slot))
        } else {
            None
        };
        let name = consumer.id().or(slot.as_ref().map(|slot| &slot[..]));
        let is_owed = received.out.from == Side::Server
            && get!(message, MESSAGE.data_structure).object().is_none()
            && !get!(message, MESSAGE.destination)
                .id()
                .is_some_and(is_advisory);
        let receipt = match name
            .zip(Key::of(get!(message, MESSAGE.message_id)))
            .filter(|_| is_owed)
        {
            Some((name, key)) => self.consumers.dispatch(name, key, self.room(Side::Client)),
            None => Ok(Receipt::None),
        };
        let receipt = receipt
            .map_err(|limit| received.out.fault(Fault::Limit(limit)))
            .unwrap_or(Receipt::None);
        let envelope = Envelope {
            kind: Kind::Deliver,
            consumer: consumer.id(),
            queue,
            receipt,
            transaction: None,
        };
        message::announce(message, envelope, &received.carrier, received.out);
    }

    pub(super) fn ack(&mut self, received: &mut Received<'_, '_>) {
        let ack = received.command;
        let (named, count) = (
            get!(ack, ACK.consumer_id).id(),
            get!(ack, ACK.message_count).int().unwrap_or(0),
        );
        let (outcome, requeue, is_range) = match get!(ack, ACK.ack_type).int() {
            Some(2) => (Outcome::Ack, None, count != 1),
            Some(4 | 5) => (Outcome::Ack, None, false),
            Some(1 | 6) => (Outcome::Reject, Some(false), count != 1),
            Some(0) => {
                let widened = |consumer| Effect::Widened {
                    consumer,
                    by: count.try_into().unwrap_or(0),
                };
                return received.emit(Purpose::Flow, named.map(widened).as_slice());
            }
            _ => return received.emit(Purpose::Flow, &[]),
        };
        let found = Key::of(get!(ack, ACK.last_message_id)).and_then(|key| {
            let holder = self.consumers.holder(named, key)?;
            Some((holder.tag(key)?, holder))
        });
        let Some((last, holder)) = found else {
            let consumer = named.and_then(|name| self.consumers.get(name));
            if consumer.is_none_or(|consumer| consumer.acks != Acks::Automatic) {
                if let Some(limit) = self.consumers.limit_met(named) {
                    received.out.fault(Fault::Limit(limit));
                }
                if consumer.is_none_or(|consumer| !consumer.overflowed) {
                    // It may cover dispatches that we know, up to one that we do not.
                    received.out.unread();
                }
            }
            return received.emit(Purpose::Settle, &[]);
        };
        let first = || {
            Key::of(get!(ack, ACK.first_message_id))
                .and_then(|key| holder.tag(key))
                .unwrap_or(0)
        };
        let first = if is_range { first() } else { last };
        let (tags, name) = (first.min(last)..=first.max(last), holder.name());
        let transaction = transaction(get!(ack, ACK.transaction_id));
        let settled = |tags, consumer| {
            let takes_effect = TakesEffect::within(transaction);
            Effect::Settled(Settle {
                requeue,
                consumer,
                takes_effect,
                ..Settle::new(tags, outcome)
            })
        };
        if consumers::is_hidden(&name) {
            // With no name to go by, a range would take in other consumers' dispatches.
            if first == 0 && holder.overflowed {
                received.out.fault(Fault::Limit(&AWAITED));
            }
            let mut effects = Vec::new();
            holder.settle(tags, |tag| effects.push(settled(tag..=tag, None)));
            return received.emit(Purpose::Settle, &effects);
        }
        match transaction {
            Some(transaction) => {
                let staged = self
                    .consumers
                    .stage(transaction, name.clone(), tags.clone());
                staged.unwrap_or_else(|limit| received.out.fault(Fault::Limit(limit)))
            }
            None => holder.settle(tags.clone(), drop),
        }
        received.emit(Purpose::Settle, &[settled(tags, Some(&name))]);
    }
}

/// Clients acknowledge these only now and then, if at all.
fn is_advisory(destination: &[u8]) -> bool {
    destination.starts_with(b"topic://ActiveMQ.Advisory.")
}
