//! One message in the ledger, before and after it is settled.

use std::rc::Rc;

use super::subscription::Subscription;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::correlate::journeys::{DeliveryHistory, GivenBack, Journeys};
use crate::analysis::observation::{Awaited, ChannelStamp};
use crate::model::{MessageId, Outcome, Settlement, Source, Span, Stamp};

/// A delivery that waits for its ack, or a publish that waits for its confirm.
pub struct Entry {
    pub tag: u64,
    pub id: MessageId,
    /// The packet that completed the message.
    pub stamp: Stamp,
    /// The epoch in which it was sent. In a later one, its settlement may have been lost.
    pub epoch: Epoch,
    /// Its publish and its earlier deliveries. This is `None` if it cannot be recognised again.
    pub history: Option<DeliveryHistory>,
    /// The consumer to which it was delivered. A publish has none.
    pub subscription: Option<Rc<Subscription>>,
}

impl Entry {
    /// Describes the message for the findings.
    pub fn as_awaited(&self) -> Awaited<'_> {
        Awaited {
            id: self.id,
            tag: self.tag,
            sent: self.stamp,
            consumer: self.subscription.as_deref().map(Subscription::as_consumer),
        }
    }

    /// Returns whether the message is known to need a settlement. A delivery to a consumer that
    /// subscribed before the capture began may need none.
    pub fn needs_settlement(&self) -> bool {
        self.subscription
            .as_ref()
            .is_none_or(|subscription| subscription.state.borrow().owes_acks())
    }

    /// Returns how long the message has waited for its settlement, not counting the time in which
    /// its consumer was working through earlier deliveries.
    pub fn neglected_for(&self, now: Stamp) -> Span {
        match &self.subscription {
            Some(subscription) => {
                let pace = &subscription.state.borrow().pace;
                now.since(pace.ready_for_delivery_since(self.tag, self.stamp))
            }
            None => now.since(self.stamp),
        }
    }

    /// Returns whether the message needs a settlement, and the capture would have shown one.
    pub fn is_certainly_unsettled(&self, epoch: Epoch) -> bool {
        epoch.has_seen_all_since(self.epoch) && self.needs_settlement()
    }

    /// Returns the consumer whose count of unacked deliveries includes this entry. The counts start
    /// again in each epoch, so an entry from an earlier one has none.
    pub fn counting_subscription(&self, epoch: Epoch) -> Option<&Subscription> {
        self.subscription.as_deref().filter(|_| self.epoch == epoch)
    }

    /// Returns whether the message counts against its channel's shared prefetch, which a get does
    /// not.
    pub fn fills_shared_window(&self, epoch: Epoch) -> bool {
        self.counting_subscription(epoch)
            .is_some_and(|subscription| subscription.tag.is_some())
    }

    /// Takes the entry off its consumer's count of unacked deliveries. Returns the change that the
    /// caller has to make to the channel's count, which is -1 or 0.
    pub fn uncount(&self, epoch: Epoch) -> i32 {
        let Some(subscription) = self.counting_subscription(epoch) else {
            return 0;
        };
        subscription.adjust_unacked(-1, epoch);
        if self.fills_shared_window(epoch) {
            -1
        } else {
            0
        }
    }

    pub fn requeue(&self, journeys: &mut Journeys) {
        self.give_back(GivenBack::Requeued, journeys);
    }

    /// Notes that a delivery has left its consumer and may be seen again. Ignores a publish.
    fn give_back(&self, how: GivenBack, journeys: &mut Journeys) {
        if self.subscription.is_some()
            && let Some(history) = self.history
        {
            journeys.give_back(history, how);
        }
    }
}

/// A message for which a settlement has been sent. It may not have taken effect yet.
pub struct Settled {
    pub(super) entry: Entry,
    pub outcome: Outcome,
    pub(super) requeue: Option<bool>,
    /// Whether the wire has named the message that is settled, or that has been inferred.
    pub(super) pairing: Source,
    /// Where the client proposed the outcome, if it took effect only later.
    pub proposed: Option<ChannelStamp>,
}

impl Settled {
    /// Counts the ack of a delivery, or notes that the delivery has gone back to the broker.
    pub(super) fn take_effect(&self, journeys: &mut Journeys) {
        let Some(subscription) = &self.entry.subscription else {
            return;
        };
        if self.outcome == Outcome::Ack {
            subscription.state.borrow_mut().acked += 1;
        } else if self.requeue == Some(false) {
            self.entry.give_back(GivenBack::Rejected, journeys);
        } else {
            self.entry.requeue(journeys);
        }
    }

    /// Returns the packet of the publish that this confirms, if it is a confirm.
    pub fn published(&self) -> Option<Stamp> {
        self.entry
            .subscription
            .is_none()
            .then_some(self.entry.stamp)
    }

    /// Returns whether a consumer has rejected a delivery, and the broker will not requeue it.
    pub fn is_final_rejection(&self) -> bool {
        let is_rejection = matches!(self.outcome, Outcome::Nack | Outcome::Reject);
        is_rejection && self.requeue != Some(true)
    }

    pub fn to_record(&self) -> Settlement<'_> {
        let subscription = self.entry.subscription.as_deref();
        Settlement {
            message: self.entry.id,
            sent: self.entry.stamp,
            tag: self.entry.tag,
            outcome: self.outcome,
            requeue: self.requeue,
            pairing: self.pairing,
            queue: subscription.and_then(Subscription::queue),
            consumer: subscription.and_then(|subscription| subscription.tag.as_deref()),
        }
    }
}
