//! Handles a connection's messages, and writes their records.

use super::ledger::MessageFacts;
use super::shared::Shared;
use super::tracker::{Tracker, snapshot};
use crate::analysis::correlate::rpc::SeenMessage;
use crate::analysis::observation::{At, Observation};
use crate::content;
use crate::model::{
    Fault, Kind, Message, MessageNotes, Origin, Published, Record, RouteHash, Sharing, Side, Stamp,
};

impl Tracker {
    #[inline(always)]
    pub fn message(
        &mut self,
        from: Side,
        stamp: Stamp,
        message: &Message<'_>,
        shared: &mut Shared<'_>,
    ) {
        self.path.message(from, &mut self.judge);
        if self.connection.is_repeat {
            return;
        }
        let id = shared.next_message_id();
        let route = RouteHash::of(message.route);
        let common_route = message.translated_route.map_or(route, RouteHash::of);
        let captured_size = message.body.size.saturating_sub(message.body.missing);
        self.connection.totals.count(message.kind, captured_size);

        let (ledger, mut context) = self.ledger_and_context(from, stamp, shared);
        let facts = ledger.add_message(message, id, common_route, &mut context);
        if message.body.missing > 0 {
            // A hole at the end of a message shows only when its sender goes on. By then the
            // message may have been settled, so its entry must not count as unsettled.
            self.epoch.note_loss();
        }

        let published = match &facts.history {
            Some(history) if message.kind != Kind::Publish => shared.journeys.published(history),
            _ => None,
        };
        let published = published.map(|published| Published {
            was_retained: facts
                .subscription
                .as_ref()
                .is_some_and(|subscription| subscription.is_sent_as_retained(published.stamp)),
            ..published
        });
        let notes = MessageNotes {
            id,
            protocol: self.connection.opening.protocol,
            route,
            queue: source_queue(message, &facts),
            subscription: facts.subscribed_queue(),
            published,
            acks: facts.acks,
            window: facts.window,
        };
        self.report_message(message, published, from, stamp);
        if message.kind == Kind::Publish {
            self.count_publish(message, common_route, stamp, shared);
        } else {
            self.count_delivery(message, common_route, &facts, published, stamp, shared);
        }

        let origin = Origin {
            connection: &self.connection,
            from,
            channel: message.channel,
            stamp,
        };
        shared
            .sink
            .record(&Record::Message(Some(origin), message, &notes));

        if shared.calls.is_relevant(message) {
            let seen = SeenMessage {
                origin,
                message,
                notes: &notes,
                vhost: self.ledger.vhost,
            };
            let snapshot = || snapshot(&mut self.snapshot, origin.connection);
            shared
                .calls
                .observe(&seen, snapshot, &mut shared.judge, shared.sink);
        }
    }

    /// Reports to the judge a message that was returned, was dead-lettered or exceeds a limit.
    #[inline]
    fn report_message(
        &mut self,
        message: &Message<'_>,
        published: Option<Published>,
        from: Side,
        stamp: Stamp,
    ) {
        let at = || At::channel(from, message.channel, stamp);
        // A returned copy does not show that no queue took the message.
        if message.kind == Kind::Return && message.sharing != Sharing::Copies {
            self.judge.observe(Observation::Returned {
                message,
                published,
                at: at(),
            });
        }
        if let Some(death) = &message.death
            && message.kind != Kind::Publish
        {
            self.judge.observe(Observation::DeadLettered(death, at()));
        }
        if let Some(limit) = content::exceeded_limit(&message.body) {
            self.judge
                .observe(Observation::Fault(at(), Fault::Limit(limit)));
        }
    }
}

/// Returns the queue that a message was taken from. The message itself may name it, or its
/// subscription does, or the route of a delivery does if no exchange lies in between.
fn source_queue<'a>(message: &Message<'a>, facts: &'a MessageFacts) -> Option<&'a [u8]> {
    let named_queue = message.queue.or(facts.subscribed_queue());
    let is_delivery = facts.subscription.is_some();
    if named_queue.is_none() && is_delivery {
        message.route.queue()
    } else {
        named_queue
    }
}
