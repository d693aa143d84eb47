//! The effects of the commands that start, feed and end a subscription.

use std::sync::LazyLock;

use super::Received;
use super::credit::Credit;
use super::endpoints::Endpoints;
use crate::model::{Acks, Effect, Outstanding, Prefetch, Sharing};
use crate::protocol::Emitter;
use crate::protocol::rabbitmq_stream::methods::{Arg, Key};
use crate::protocol::stream_offset::start_effect;

/// Returns what the analysis and the views call the consumer with this subscription id.
pub fn name(id: u8) -> &'static [u8] {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        (0..=u8::MAX)
            .map(|id| format!("subscription {id}"))
            .collect()
    });
    NAMES[usize::from(id)].as_bytes()
}

/// Returns the effect of a subscription's end.
pub fn end(id: u8) -> Effect<'static> {
    Effect::Unsubscribed {
        consumer: name(id),
        outstanding: Outstanding::Kept,
    }
}

/// The subscriptions of one connection, each with its credit.
#[derive(Default)]
pub struct Subscriptions {
    pub endpoints: Endpoints<Credit>,
}

impl Subscriptions {
    /// Applies a command that concerns a subscription, and emits it with its effects.
    pub fn interpret(&mut self, received: &Received<'_>, out: &mut Emitter<'_>) {
        let arguments = received.arguments;
        let id = received.endpoint_id().unwrap_or_default();
        let consumer = name(id);
        let effects = match (received.key(), received.is_response(), &arguments.chunk) {
            (Key::Subscribe, ..) => return self.subscribe(received, out),
            (Key::Unsubscribe, is_response, _) => {
                self.endpoints.end(received);
                Vec::from_iter((!is_response).then(|| end(id)))
            }
            (Key::Credit, false, _) => {
                let chunks = arguments.number(Arg::Credit).unwrap_or_default() as u32;
                self.endpoints.get_or_add(id).state.grant(consumer, chunks)
            }
            (Key::Deliver, _, Some(chunk)) => {
                let committed = arguments.number(Arg::CommittedChunkId);
                let credit = &mut self.endpoints.get_or_add(id).state;
                credit.spend(consumer, chunk, committed)
            }
            (Key::ConsumerUpdate, false, _) if arguments.number(Arg::Active) == Some(0) => {
                vec![self.endpoints.get_or_add(id).state.deactivate(consumer)]
            }
            // A single active consumer chooses its offset anew when its turn comes.
            (Key::ConsumerUpdate, false, _) => vec![Effect::StartsAnywhere { consumer }],
            _ => Vec::new(),
        };
        received.emit(&effects, out);
    }

    /// Handles a `subscribe` or its response. The analysis learns of a consumer from the response,
    /// because the broker may refuse it.
    fn subscribe(&mut self, received: &Received<'_>, out: &mut Emitter<'_>) {
        let request = received.request.unwrap_or(received.arguments);
        if let Some(subscription) = self.endpoints.open(received, out) {
            let chunks = request.number(Arg::Credit).unwrap_or_default();
            subscription.state = Credit::initial(chunks as u32);
        }
        let accepted = received.endpoint_id().filter(|_| received.is_accepted());
        let effect = accepted.map(|id| Effect::Subscribed {
            consumer: name(id),
            queue: request.stream(),
            sharing: Sharing::Stream,
            acks: Acks::Automatic,
            prefetch: Prefetch::Unknown,
        });
        let start =
            accepted.and_then(|id| start_effect(name(id), request.offset_type()?.as_bytes()));
        received.emit(&Vec::from_iter(effect.into_iter().chain(start)), out);
    }

    /// Makes every subscription's credit unknown, because grants or chunks may have been lost.
    pub fn forget_credit(&mut self) {
        for credit in self.endpoints.states() {
            *credit = Credit::default();
        }
    }
}
