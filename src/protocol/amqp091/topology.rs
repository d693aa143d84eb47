//! The changes that accepted requests make to exchanges, queues and bindings.

use super::arguments::MethodCall;
use super::method_emitter::MethodEmitter;
use super::methods::{MethodId, args};
use crate::model::{Binding, Change, Effect, Entity, Field, Fields, Guarded, Secrets, Visitor};

/// The name of the queue that a channel has declared last, if that declaration was captured.
pub struct LastQueue(pub Option<Box<[u8]>>);

impl LastQueue {
    /// Returns the queue that a method means by `name`. An empty name stands for the queue that was
    /// declared last, so the result is `None` if that declaration was missed.
    pub fn resolve<'a>(&'a self, name: &'a [u8]) -> Option<&'a [u8]> {
        if name.is_empty() {
            self.0.as_deref()
        } else {
            Some(name)
        }
    }
}

/// Emits the current method, with the change that `request` makes to the topology, if it makes one.
/// `reply` is `None` if the request has `no_wait` set.
pub fn emit_change(
    request: &MethodCall<'_>,
    reply: Option<&MethodCall<'_>>,
    last_queue: &LastQueue,
    secrets: Secrets,
    out: &mut MethodEmitter<'_, '_>,
) {
    // The settings of a declaration are the arguments that describe what is declared.
    let settings = |visitor: &mut dyn Visitor| {
        request.as_fields(secrets).walk(&mut |field: Field<'_>| {
            if !matches!(field.name, b"exchange" | b"queue" | b"passive" | b"no_wait") {
                visitor.field(field);
            }
        });
    };
    // The only table of a request to bind or unbind holds the arguments of the binding.
    let binding_arguments = |visitor: &mut dyn Visitor| {
        request.each_table(|table| Guarded(&table, secrets).walk(visitor));
    };
    let change = change_of(request, reply, last_queue, &settings, &binding_arguments);
    out.emit(change.map(Effect::Topology).as_slice());
}

/// Returns `None` if the request changes nothing, or if the name of its queue is unknown.
fn change_of<'a>(
    request: &MethodCall<'a>,
    reply: Option<&MethodCall<'_>>,
    last_queue: &'a LastQueue,
    settings: &'a dyn Fields,
    binding_arguments: &'a dyn Fields,
) -> Option<Change<'a>> {
    Some(match request.method.id {
        MethodId::ExchangeDeclare => {
            let declare: args::ExchangeDeclare = request.args();
            Change::Exchange {
                name: declare.exchange.bytes,
                settings: (!declare.passive.is_set()).then_some(settings),
            }
        }
        MethodId::ExchangeDelete => {
            let delete: args::ExchangeDelete = request.args();
            Change::Deleted(Entity::Exchange, delete.exchange.bytes)
        }
        MethodId::ExchangeBind => Change::Bound(exchange_binding(request, binding_arguments)),
        MethodId::ExchangeUnbind => Change::Unbound(exchange_binding(request, binding_arguments)),
        MethodId::QueueDeclare => {
            let declare: args::QueueDeclare = request.args();
            let declare_ok = reply.map(MethodCall::args::<args::QueueDeclareOk>);
            let name = last_queue.resolve(declare.queue.bytes);
            Change::Queue {
                name: name.filter(|name| !name.is_empty())?,
                settings: (!declare.passive.is_set()).then_some(settings),
                ready: declare_ok.map(|reply| reply.message_count.number as u32),
            }
        }
        MethodId::QueueDelete => {
            let delete: args::QueueDelete = request.args();
            Change::Deleted(Entity::Queue, last_queue.resolve(delete.queue.bytes)?)
        }
        MethodId::QueueBind => {
            Change::Bound(queue_binding(request, last_queue, binding_arguments)?)
        }
        MethodId::QueueUnbind => {
            Change::Unbound(queue_binding(request, last_queue, binding_arguments)?)
        }
        _ => return None,
    })
}

/// The binding in an `exchange.bind`, or in an `exchange.unbind`, which has the same arguments.
fn exchange_binding<'a>(request: &MethodCall<'a>, arguments: &'a dyn Fields) -> Binding<'a> {
    let bind: args::ExchangeBind = request.args();
    Binding {
        source: bind.source.bytes,
        destination: (Entity::Exchange, bind.destination.bytes),
        routing_key: bind.routing_key.bytes,
        arguments,
    }
}

/// The binding in a `queue.bind`, or in a `queue.unbind`.
fn queue_binding<'a>(
    request: &MethodCall<'a>,
    last_queue: &'a LastQueue,
    arguments: &'a dyn Fields,
) -> Option<Binding<'a>> {
    let (queue, exchange, routing_key) = if request.method.id == MethodId::QueueBind {
        let bind: args::QueueBind = request.args();
        (bind.queue, bind.exchange, bind.routing_key)
    } else {
        let unbind: args::QueueUnbind = request.args();
        (unbind.queue, unbind.exchange, unbind.routing_key)
    };
    Some(Binding {
        source: exchange.bytes,
        destination: (Entity::Queue, last_queue.resolve(queue.bytes)?),
        routing_key: routing_key.bytes,
        arguments,
    })
}
