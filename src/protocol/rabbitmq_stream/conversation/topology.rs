//! The effects of the commands that create and delete streams and super streams.
//!
//! To the broker a stream is a kind of queue. A super stream is a direct exchange, to which the
//! streams that are its partitions are bound.

use super::Received;
use crate::model::{
    Binding, Change, Effect, Entity, Fields, Guarded, NO_FIELDS, Put, Value, Visitor,
};
use crate::protocol::Emitter;
use crate::protocol::rabbitmq_stream::methods::{Arg, Key};
use crate::protocol::rabbitmq_stream::response_code::ResponseCode;

const SUPER_STREAM_SETTINGS: &dyn Fields = &|visitor: &mut dyn Visitor| {
    visitor.put("type", "direct");
    visitor.put("super-stream", true);
};

/// Emits a request to create or delete, or its response. Only the response changes the topology.
pub fn interpret(received: &Received<'_>, out: &mut Emitter<'_>) {
    let Some((request, name)) = received
        .request
        .and_then(|request| Some((request, request.stream()?)))
    else {
        received.emit(&[], out);
        return;
    };
    let secrets = out.secrets();
    let settings = |visitor: &mut dyn Visitor| {
        visitor.put("type", "stream");
        if let Some(arguments) = request.get(Arg::Arguments) {
            visitor.put("arguments", Value::Map(&Guarded(&arguments, secrets)));
        }
    };
    let stream = |name| Change::Queue {
        name,
        settings: Some(&settings),
        ready: None,
    };

    let mut changes = Vec::new();
    match (received.key(), received.arguments.code()) {
        // The broker says that a stream exists only if it has the same arguments.
        (Key::Create, Some(ResponseCode::OK | ResponseCode::STREAM_EXISTS)) => {
            changes.push(stream(name));
        }
        (Key::CreateSuperStream, Some(ResponseCode::OK)) => {
            let settings = Some(SUPER_STREAM_SETTINGS);
            changes.push(Change::Exchange { name, settings });
            let texts = |list| {
                request
                    .items(list)
                    .map(|item| item.content().unwrap_or_default())
            };
            for (partition, routing_key) in texts(Arg::Partitions).zip(texts(Arg::BindingKeys)) {
                changes.push(stream(partition));
                changes.push(Change::Bound(Binding {
                    source: name,
                    destination: (Entity::Queue, partition),
                    routing_key,
                    arguments: NO_FIELDS,
                }));
            }
        }
        (Key::Delete, Some(ResponseCode::OK)) => changes.push(Change::Deleted(Entity::Queue, name)),
        (Key::DeleteSuperStream, Some(ResponseCode::OK)) => {
            changes.push(Change::Deleted(Entity::Exchange, name));
        }
        _ => {}
    }
    let effects: Vec<_> = changes.into_iter().map(Effect::Topology).collect();
    received.emit(&effects, out);
}
