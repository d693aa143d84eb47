//! Gives the topology as `exchange`, `queue` and `binding` records. docs/json.md describes their
//! fields.

use super::Topology;
use super::resource::{Resource, ResourceId};
use super::vhost::Vhost;
use crate::model::{Entity, Put, Record, Sink, TallyType, Value, Visitor};
use crate::views::tally::Activity;

impl Topology {
    /// Emits each vhost's exchanges, then its queues, and then its bindings.
    pub fn emit_records(&self, sink: &mut dyn Sink) {
        let consumers_by_queue = self.consumers.by_queue();
        for (vhost_name, vhost) in &self.vhosts {
            for (name, exchange) in &vhost.exchanges {
                emit(sink, TallyType::Exchange, vhost_name, |visitor| {
                    visitor.put("exchange", &**name);
                    put_resource(visitor, exchange, &Activity::OF_EXCHANGES);
                });
            }
            for (name, queue) in &vhost.queues {
                let consumers = consumers_by_queue.get(&(vhost_name, name));
                emit(sink, TallyType::Queue, vhost_name, |visitor| {
                    visitor.put_some("queue", if_captured(name));
                    put_resource(visitor, queue, &Activity::OF_QUEUES);
                    visitor.put("consumers", consumers.map_or(0, Vec::len));
                });
            }
            for entity in [Entity::Exchange, Entity::Queue] {
                for (name, source) in vhost.resources(entity) {
                    emit_bindings(sink, vhost_name, vhost, ResourceId { entity, name }, source);
                }
            }
        }
    }
}

/// Emits a record for each binding that leads from `source`, and one for each route that
/// deliveries took without a captured binding.
fn emit_bindings(
    sink: &mut dyn Sink,
    vhost_name: &[u8],
    vhost: &Vhost,
    source_id: ResourceId<'_>,
    source: &Resource,
) {
    for (destination, edge) in source.edges() {
        let put_ends = |visitor: &mut dyn Visitor| {
            visitor.put("source", source_id.name);
            visitor.put("source_type", source_id.entity.name());
            visitor.put_some("destination", if_captured(destination.name));
            visitor.put("destination_type", destination.entity.name());
        };
        for (key, binding) in edge.each_binding() {
            emit(sink, TallyType::Binding, vhost_name, |visitor| {
                put_ends(visitor);
                visitor.put("declared", true);
                visitor.put("routing_key", key);
                visitor.put("arguments", Value::Map(&binding.arguments));
                if vhost.is_removed(binding, source, destination) {
                    visitor.put("deleted", true);
                }
                visitor.put("route_delivered", edge.delivered);
            });
        }
        if edge.observed > 0 {
            let keys = |list: &mut dyn Visitor| {
                for key in &edge.observed_keys.first {
                    list.put("", &**key);
                }
            };
            emit(sink, TallyType::Binding, vhost_name, |visitor| {
                put_ends(visitor);
                visitor.put("declared", false);
                visitor.put("example_keys", Value::List(&keys));
                visitor.put("route_delivered", edge.observed);
            });
        }
    }
}

/// Emits one record, whose fields after `vhost` come from `put_fields`.
fn emit(
    sink: &mut dyn Sink,
    record_type: TallyType,
    vhost_name: &[u8],
    put_fields: impl Fn(&mut dyn Visitor),
) {
    let fields = |visitor: &mut dyn Visitor| {
        visitor.put_some("vhost", if_captured(vhost_name));
        put_fields(visitor);
    };
    sink.record(&Record::Tally(record_type, &fields));
}

/// Gives the fields of an exchange or a queue. The counts of the `usual` activities are given even
/// where they are zero.
fn put_resource(visitor: &mut dyn Visitor, resource: &Resource, usual: &[Activity]) {
    visitor.put("declared", resource.settings.is_some());
    if let Some(settings) = &resource.settings {
        settings.fields().each(|field| match field.name {
            // Every record already has a field named `type`.
            b"type" => visitor.put("exchange_type", field.value),
            _ => visitor.field(field),
        });
    }
    visitor.put_some("ready", resource.ready);
    if resource.is_deleted {
        visitor.put("deleted", true);
    }
    resource.counts.put_fields(visitor, usual);
}

/// Returns `None` for an empty name, which stands for one that the capture lacks.
fn if_captured(name: &[u8]) -> Option<&[u8]> {
    (!name.is_empty()).then_some(name)
}
