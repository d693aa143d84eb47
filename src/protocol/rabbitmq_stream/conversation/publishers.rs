//! The effects of the commands that declare a publisher, confirm its messages and delete it.

use super::endpoints::Endpoints;
use super::{Sent, describe_stream};
use crate::model::{Effect, Outcome, Scope, Settle};
use crate::protocol::Emitter;
use crate::protocol::rabbitmq_stream::methods::{Arg, Key};
use crate::protocol::rabbitmq_stream::response_code::ResponseCode;

/// Each publisher numbers its own messages, so each has a scope. The subscriptions share scope 0.
pub fn scope(publisher_id: u8) -> Scope {
    Scope(1 + u32::from(publisher_id))
}

pub fn interpret(publishers: &mut Endpoints<()>, sent: &Sent<'_>, out: &mut Emitter<'_>) {
    let id = sent.endpoint_id();
    match sent.key() {
        Key::DeclarePublisher => {
            publishers.open(sent, out);
            sent.emit(&[], out);
        }
        Key::DeletePublisher => {
            publishers.end(sent);
            // Once the broker has answered, it confirms nothing more.
            sent.emit(id.map(|_| Effect::ChannelClosed(None)).as_slice(), out);
        }
        Key::PublishConfirm => {
            let ids = sent.arguments.items(Arg::PublishingIds);
            let confirms = ids.map(|id| (id.number(), ResponseCode::OK));
            sent.emit(&settlements(confirms, b""), out);
        }
        Key::PublishError => {
            let errors = sent.arguments.items(Arg::Errors).filter_map(|error| {
                let id = error.lookup(Arg::PublishingId.name())?.number();
                Some((id, error.lookup(Arg::ResponseCode.name())?.code()))
            });
            let stream = id.and_then(|id| publishers.stream(id));
            let text = stream.map(describe_stream).unwrap_or_default();
            sent.emit(&settlements(errors, text.as_bytes()), out);
        }
        _ => {
            publishers.in_use(id.unwrap_or_default());
            sent.emit(&[], out);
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
