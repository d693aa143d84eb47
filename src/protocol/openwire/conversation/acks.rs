//! Reports acks, and the ends of the transactions that can hold them.

use std::ops::RangeInclusive;

use super::consumers::{Consumer, MessageKey};
use super::requests::RequestKind;
use super::{Conversation, Received, transaction_of};
use crate::model::{Acks, Effect, Fault, Outcome, Purpose, Settle, Side, TakesEffect, Transaction};
use crate::protocol::Emitter;
use crate::protocol::openwire::layout::get;
use crate::protocol::openwire::limits::{RETRIES_REPORTED, UNANSWERED};
use crate::protocol::openwire::object::Object;
use crate::protocol::openwire::table::{ACK, TRANSACTION};

// The values of a `MessageAck`'s `ack_type` that have an effect.
/// The application has been given the messages. They stay unsettled, but more may be prefetched.
const DELIVERED_ACK: i64 = 0;
/// The messages could not be processed, and are to be dead-lettered.
const POISON_ACK: i64 = 1;
const STANDARD_ACK: i64 = 2;
/// The application has failed on the messages, and the client will hand them to it again.
const REDELIVERED_ACK: i64 = 3;
const INDIVIDUAL_ACK: i64 = 4;
/// The message did not match a durable subscription's selector.
const UNMATCHED_ACK: i64 = 5;
const EXPIRED_ACK: i64 = 6;

// The values of a `TransactionInfo`'s `type` that end a transaction.
const COMMIT_ONE_PHASE: i64 = 2;
const COMMIT_TWO_PHASE: i64 = 3;
const ROLLBACK: i64 = 4;

/// The first tag of a range whose first message we do not know. Real tags start at 1, so the range
/// takes in all of the consumer's earlier dispatches.
const BEFORE_ALL_TAGS: u64 = 0;

/// Which of a consumer's dispatches an ack settles.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// Only the one that its `last_message_id` names.
    LastOnly,
    /// All from its `first_message_id` to its `last_message_id`.
    Range,
}

impl Extent {
    /// The range of tags that an ack of this extent covers, given the tag of its last message.
    fn tags(self, last_tag: u64, ack: Object<'_>, consumer: &Consumer) -> RangeInclusive<u64> {
        match self {
            Extent::LastOnly => last_tag..=last_tag,
            Extent::Range => tags_up_to(last_tag, ack, consumer),
        }
    }
}

impl Conversation {
    /// Reports a client's `MessageAck`.
    pub(super) fn ack(&mut self, received: &mut Received<'_, '_>) {
        let ack = received.command;
        let count = get!(ack, ACK.message_count).int().unwrap_or(0);
        let extent = if count == 1 {
            Extent::LastOnly
        } else {
            Extent::Range
        };
        match get!(ack, ACK.ack_type).int() {
            Some(STANDARD_ACK) => self.settle(received, Outcome::Ack, extent),
            Some(INDIVIDUAL_ACK | UNMATCHED_ACK) => {
                self.settle(received, Outcome::Ack, Extent::LastOnly)
            }
            Some(POISON_ACK | EXPIRED_ACK) => self.settle(received, Outcome::Reject, extent),
            Some(REDELIVERED_ACK) => self.retry(received, extent),
            Some(DELIVERED_ACK) if let Some(consumer) = get!(ack, ACK.consumer_id).id() => {
                let by = count.try_into().unwrap_or(0);
                received.emit(Purpose::Flow, &[Effect::Exempted { consumer, by }]);
            }
            _ => received.emit(Purpose::Flow, &[]),
        }
    }

    /// Reports an ack that settles messages, with the tags that we gave to their dispatches.
    fn settle(&mut self, received: &mut Received<'_, '_>, outcome: Outcome, extent: Extent) {
        let ack = received.command;
        let consumer_id = get!(ack, ACK.consumer_id).id();
        let last_key = MessageKey::of(get!(ack, ACK.last_message_id));
        let found = last_key.and_then(|key| self.consumers.find_dispatch(consumer_id, key));
        let Some((consumer, last_tag)) = found else {
            self.report_unmatched_ack(consumer_id, received.out);
            received.emit(Purpose::Settle, &[]);
            return;
        };

        let tags = extent.tags(last_tag, ack, consumer);
        let transaction = transaction_of(get!(ack, ACK.transaction_id));
        let settled = |tags, consumer| {
            Effect::Settled(Settle {
                // A rejected message is dead-lettered or dropped, and never goes back to its queue.
                requeue: (outcome == Outcome::Reject).then_some(false),
                consumer,
                takes_effect: TakesEffect::within(transaction),
                ..Settle::new(tags, outcome)
            })
        };

        let name = consumer.name();
        let mut unnamed_effects = Vec::new();
        let is_unnamed = consumer.is_unnamed();
        if is_unnamed {
            // With no consumer's name to narrow it, a range would take in other consumers'
            // dispatches. So each tag is settled on its own, and we need to remember them all.
            if *tags.start() == BEFORE_ALL_TAGS && consumer.has_dropped_dispatches {
                received.out.fault(Fault::Limit(&UNANSWERED));
            }
            let each_tag = consumer.tags_in(tags.clone());
            unnamed_effects.extend(each_tag.map(|tag| settled(tag..=tag, None)));
        }

        if let Some(transaction) = transaction {
            if is_unnamed {
                consumer.set_aside(tags.clone());
            }
            let kept = self
                .consumers
                .add_uncommitted_ack(transaction, name.clone(), tags.clone());
            if let Err(limit) = kept {
                received.out.fault(Fault::Limit(limit));
            }
        } else {
            consumer.forget(tags.clone());
        }
        if is_unnamed {
            received.emit(Purpose::Settle, &unnamed_effects);
        } else {
            received.emit(Purpose::Settle, &[settled(tags, Some(&name))]);
        }
    }

    /// Reports a redelivered ack. Each dispatch gets an effect of its own, because those of other
    /// consumers may lie between them.
    fn retry(&mut self, received: &mut Received<'_, '_>, extent: Extent) {
        let ack = received.command;
        let consumer_id = get!(ack, ACK.consumer_id).id();
        let last_key = MessageKey::of(get!(ack, ACK.last_message_id));
        let found = last_key.and_then(|key| self.consumers.find_dispatch(consumer_id, key));
        let mut effects = Vec::new();
        if let Some((consumer, last_tag)) = found {
            let tags = consumer.tags_in(extent.tags(last_tag, ack, consumer));
            effects.extend(
                tags.take(RETRIES_REPORTED)
                    .map(|tag| Effect::Retried { tags: tag..=tag }),
            );
        }
        received.emit(Purpose::Flow, &effects);
    }

    /// Reports what follows from an ack whose last message matches no dispatch that we remember.
    fn report_unmatched_ack(&self, consumer_id: Option<&[u8]>, out: &mut Emitter<'_>) {
        let consumer = consumer_id.and_then(|id| self.consumers.get(id));
        // We keep no dispatches for a consumer that need not acknowledge them.
        if consumer.is_some_and(|consumer| consumer.acks == Acks::Automatic) {
            return;
        }
        if let Some(limit) = self.consumers.limit_behind_unmatched_ack(consumer_id) {
            out.fault(Fault::Limit(limit));
        }
        // The ack may end at a dispatch that we never saw, and so cover some that we do remember.
        // That cannot be so if its dispatch is an old one that we dropped.
        if consumer.is_none_or(|consumer| !consumer.has_dropped_dispatches) {
            out.unread();
        }
    }

    /// Reports a client's `TransactionInfo`.
    pub(super) fn transaction(&mut self, received: &mut Received<'_, '_>) {
        let info = received.command;
        let transaction = transaction_of(get!(info, TRANSACTION.transaction_id));
        let effect = match (transaction, get!(info, TRANSACTION.type).int()) {
            (Some(transaction), Some(COMMIT_ONE_PHASE | COMMIT_TWO_PHASE)) => {
                Some(self.commit(transaction, received.request_id()))
            }
            (Some(transaction), Some(ROLLBACK)) => {
                self.consumers.roll_back(transaction);
                Some(Effect::RolledBack(transaction))
            }
            _ => None,
        };
        received.emit(Purpose::Control, effect.as_slice());
    }

    /// Returns the effect of a client's request to commit.
    ///
    /// The broker can still refuse a commit, and then rolls it back. So if we can expect to see its
    /// response, the outcome waits for that. Otherwise we take the commit to succeed.
    fn commit(&mut self, transaction: Transaction, request_id: Option<i64>) -> Effect<'static> {
        if self.has_sent[Side::Server]
            && let Some(request) = request_id.and_then(|id| self.requests.get_mut(&id))
        {
            request.kind = RequestKind::Commit(transaction);
            Effect::Committing(transaction)
        } else {
            self.consumers.commit(transaction);
            Effect::Committed(transaction)
        }
    }
}

/// Returns the tags from that of an ack's first message to `last_tag`, with the lower one first.
fn tags_up_to(last_tag: u64, ack: Object<'_>, consumer: &Consumer) -> RangeInclusive<u64> {
    let first_tag = MessageKey::of(get!(ack, ACK.first_message_id))
        .and_then(|key| consumer.tag_of(key))
        .unwrap_or(BEFORE_ALL_TAGS);
    first_tag.min(last_tag)..=first_tag.max(last_tag)
}
