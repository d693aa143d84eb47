//! Books a connection's messages, and writes their records.

use std::rc::Rc;

use super::ledger::Context;
use super::{Shared, Tracker};
use crate::analysis::correlate::rpc::SeenMessage;
use crate::analysis::observation::{At, Observation};
use crate::content;
use crate::model::{Fault, Kind, Message, MessageNotes, Origin, Record, Sharing, Side, Stamp};

impl Tracker {
    pub fn message(
        &mut self,
        from: Side,
        stamp: Stamp,
        message: &Message<'_>,
        shared: &mut Shared<'_>,
    ) {
        if self.connection.is_repeat {
            return;
        }
        let id = shared.next_message();
        self.connection.totals.count(
            message.kind,
            message.body.size.saturating_sub(message.body.missing),
        );
        let facts = self
            .ledger
            .message(message, id, context!(self, shared, from, stamp));
        if message.body.missing > 0 {
            // A hole at its end shows only when its sender goes on, perhaps after it was settled.
            self.epoch.loss();
        }
        let subscription = facts
            .subscription
            .as_ref()
            .and_then(|subscription| subscription.queue.as_deref());
        let queue = message.queue.or(subscription).or_else(|| {
            message
                .route
                .queue()
                .filter(|_| facts.subscription.is_some())
        });
        let notes = MessageNotes {
            id,
            protocol: self.connection.opening.protocol,
            queue,
            subscription,
            published: facts
                .history
                .filter(|_| message.kind != Kind::Publish)
                .and_then(|history| shared.journeys.published(&history)),
            acks: facts.acks,
            window: facts.window,
        };
        let at = At {
            channel: message.channel,
            ..At::side(from, stamp)
        };
        if message.kind == Kind::Return && message.sharing != Sharing::Copies {
            self.judge.observe(Observation::Returned {
                message,
                published: notes.published,
                at,
            });
        }
        if let Some(death) = message
            .death
            .as_ref()
            .filter(|_| message.kind != Kind::Publish)
        {
            self.judge.observe(Observation::DeadLettered(death, at));
        }
        if let Some(limit) = content::limit_in_sight(&message.body) {
            self.judge
                .observe(Observation::Fault(at, Fault::Limit(limit)));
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
        if shared.calls.is_concerned(message) {
            let snapshot = || {
                self.snapshot
                    .get_or_insert_with(|| Rc::new(origin.connection.clone()))
                    .clone()
            };
            shared.calls.see(
                &SeenMessage {
                    origin,
                    message,
                    notes: &notes,
                    vhost: self.ledger.vhost,
                },
                snapshot,
                &mut shared.judge,
                shared.sink,
            );
        }
    }
}
