//! The effects of the commands that declare a publisher, confirm its messages and delete it.

use super::endpoints::Endpoints;
use super::{Received, describe_stream};
use crate::model::{Effect, Outcome, Scope, Settle};
use crate::protocol::Emitter;
use crate::protocol::rabbitmq_stream::methods::{Arg, Key};
use crate::protocol::rabbitmq_stream::response_code::ResponseCode;

/// Returns the scope within which the analysis matches a publisher's messages with their confirms.
/// Each publisher has its own, because it numbers its own messages. The subscriptions share scope
/// 0.
pub fn scope(publisher_id: u8) -> Scope {
    Scope(1 + u32::from(publisher_id))
}

/// Applies a command that concerns a publisher, and emits it with its effects.
pub fn interpret(publishers: &mut Endpoints<()>, received: &Received<'_>, out: &mut Emitter<'_>) {
    let id = received.endpoint_id();
    match received.key() {
        Key::DeclarePublisher => {
            publishers.open(received, out);
            received.emit(&[], out);
        }
        Key::DeletePublisher => {
            publishers.end(received);
            // Once the broker has answered, it confirms nothing more.
            received.emit(id.map(|_| Effect::ChannelClosed(None)).as_slice(), out);
        }
        Key::PublishConfirm => {
            let ids = received.arguments.items(Arg::PublishingIds);
            let confirms = ids.map(|id| (id.number(), ResponseCode::OK));
            received.emit(&settlements(confirms, b""), out);
        }
        Key::PublishError => {
            let errors = received.arguments.items(Arg::Errors).filter_map(|error| {
                let id = error.lookup(Arg::PublishingId.name())?.number();
                Some((id, error.lookup(Arg::ResponseCode.name())?.code()))
            });
            let stream = id.and_then(|id| publishers.stream(id));
            let text = stream.map(describe_stream).unwrap_or_default();
            received.emit(&settlements(errors, text.as_bytes()), out);
        }
        _ => {
            publishers.get_or_add(id.unwrap_or_default());
            received.emit(&[], out);
        }
    }
}

/// Returns one effect for each run of consecutive publishing ids with the same code.
fn settlements(results: impl Iterator<Item = (u64, ResponseCode)>, text: &[u8]) -> Vec<Effect<'_>> {
    let mut effects = Vec::new();
    let mut results = results.peekable();
    while let Some((first, code)) = results.next() {
        let mut last = first;
        while let Some(next) = last.checked_add(1)
            && results.next_if_eq(&(next, code)).is_some()
        {
            last = next;
        }
        effects.push(Effect::Settled(match code {
            ResponseCode::OK => Settle::new(first..=last, Outcome::Confirm),
            _ => Settle {
                reason: Some(code.reason(text)),
                ..Settle::new(first..=last, Outcome::ConfirmNack)
            },
        }));
    }
    effects
}
