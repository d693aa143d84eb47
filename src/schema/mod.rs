//! The fields of each record. JSON prints them, and filters name them. docs/json.md is the reference.

mod connection;
pub mod definitions;
mod header_types;
mod message;
mod range;
mod time;

use self::connection::{connection, summary};

pub use self::connection::heartbeat_source;
pub use self::header_types::header_types;
pub use self::message::body;
use self::message::message;
pub use self::time::{moment, rfc3339};
use crate::model::{
    Acks, Bodies, Code, Connection, Consumer, Evidence, Fields, Finding, PairedBy, Prefetch, Put,
    Record, Side, SilenceEnd, Source, Stamp, Value, Visitor,
};

/// Shows a record as [`Fields`], with or without its body.
pub struct Described<'a>(pub Record<'a>, pub Bodies);

impl Fields for Described<'_> {
    fn walk(&self, mut visitor: &mut dyn Visitor) {
        self.show(&mut visitor);
    }
}

impl Described<'_> {
    /// Like [`walk`](Fields::walk), for a visitor whose type is known.
    pub fn show(&self, visitor: &mut impl Visitor) {
        let Described(record, bodies) = self;
        visitor.put("type", record.type_name());
        if let Some(stamp) = stamp_of(record) {
            moment(stamp, visitor);
        }
        if let Some(connection) = record.connection() {
            identity(connection, visitor);
        }
        details(record, *bodies, visitor);
    }
}

/// Returns the packet whose time and number the record shows.
pub fn stamp_of(record: &Record<'_>) -> Option<Stamp> {
    match record {
        Record::Finding(_, finding) => finding.stamp,
        Record::Connection(connection) => Some(connection.last),
        _ => record.origin().map(|origin| origin.stamp),
    }
}

/// Shows the fields that all records of one connection share.
pub fn identity(connection: &Connection, visitor: &mut impl Visitor) {
    visitor.put("conn", connection.number);
    visitor.put_some("conn_name", connection.name());
    for side in Side::BOTH {
        visitor.put(side.name(), &connection.peers[side].address_text);
    }
    visitor.put("protocol", connection.opening.protocol.name);
}

/// Shows the fields that follow [`moment`] and [`identity`].
pub fn details(record: &Record<'_>, bodies: Bodies, visitor: &mut impl Visitor) {
    if let Some(origin) = record.origin() {
        visitor.put("from", origin.from.name());
        visitor.put_some("channel", origin.channel);
    }
    match *record {
        Record::Frame(_, frame) => {
            visitor.put("frame_type", frame.frame_type.0);
            visitor.put("size", frame.size);
        }
        Record::Command(origin, command, notes) => {
            visitor.put("method", command.method);
            visitor.put("args", Value::Map(command.args));
            if let Some(request) = notes.request {
                visitor.put("request_packet", request.stamp.packet);
                visitor.put("latency_ms", origin.stamp.since(request.stamp).as_millis());
            }
        }
        Record::Message(origin, content, notes) => message(origin, content, notes, bodies, visitor),
        Record::Settlement(origin, settlement) => {
            visitor.put("message", settlement.message.0);
            visitor.put("outcome", settlement.outcome.name());
            visitor.put(
                "latency_ms",
                origin.stamp.since(settlement.sent).as_millis(),
            );
            visitor.put_some("requeue", settlement.requeue);
            visitor.put_some("queue", settlement.queue);
            visitor.put_some("consumer_tag", settlement.consumer);
            sources(&[("message", Some(settlement.pairing))], visitor);
        }
        Record::Rpc(_, rpc) => {
            let (request, requested) = rpc.request;
            visitor.put("request", request.0);
            visitor.put_some("reply", rpc.reply.map(|(id, _)| id.0));
            visitor.put_some("matched_by", rpc.paired_by.map(PairedBy::name));
            visitor.put_some("correlation_id", rpc.correlation_id);
            visitor.put("reply_to", rpc.reply_to);
            visitor.put_some(
                "latency_ms",
                rpc.reply
                    .map(|(_, stamp)| stamp.since(requested).as_millis()),
            );
        }
        Record::HeartbeatGap(_, gap) => {
            visitor.put("seconds", gap.length);
            visitor.put("timeout", gap.timeout);
            visitor.put("since_packet", gap.since.packet);
            visitor.put_some("tcp_alive", gap.tcp_alive);
            match gap.ended_by {
                SilenceEnd::Ongoing => visitor.put("ongoing", true),
                end => visitor.put("ended_by", end.name()),
            }
        }
        Record::Consumer(_, ended) => consumer(ended, visitor),
        Record::Finding(connection, found) => {
            // A connection's identity has already named its server.
            if let (None, Some(server)) = (connection, found.server) {
                visitor.put("server", &server.to_string());
            }
            finding(found, visitor);
        }
        Record::Connection(ended) => connection(ended, visitor),
        Record::Tally(_, fields) => fields.each(|field| visitor.field(field)),
        Record::Summary(totals) => summary(totals, visitor),
    }
}

/// Shows `sources`, which names each of these fields that is known, but not from the wire.
fn sources(fields: &[(&str, Option<Source>)], visitor: &mut dyn Visitor) {
    let not_from_wire = || {
        fields.iter().filter_map(|&(name, source)| {
            Some((name, source.filter(|&source| source != Source::Wire)?))
        })
    };
    let entries = |visitor: &mut dyn Visitor| {
        for (name, source) in not_from_wire() {
            visitor.put(name, source.name());
        }
    };
    if not_from_wire().next().is_some() {
        visitor.put("sources", Value::Map(&entries));
    }
}

fn consumer(consumer: &Consumer, visitor: &mut dyn Visitor) {
    let ack_mode = match consumer.acks {
        Acks::Automatic => Some("auto"),
        Acks::Manual => Some("manual"),
        Acks::Batched => Some("batched"),
        Acks::Unknown => None,
    };
    let prefetch = match consumer.prefetch {
        Prefetch::Limit(limit) => Some(limit),
        Prefetch::Unlimited | Prefetch::Unknown => None,
    };
    visitor.put("consumer_tag", &*consumer.tag);
    visitor.put_some("queue", consumer.queue.as_deref());
    visitor.put_some("ack_mode", ack_mode);
    visitor.put_some("prefetch", prefetch);
    sources(
        &[
            ("queue", consumer.sources.queue),
            ("ack_mode", ack_mode.and(consumer.sources.acks)),
            ("prefetch", prefetch.and(consumer.sources.prefetch)),
        ],
        visitor,
    );
    visitor.put("deliveries", consumer.deliveries);
    visitor.put("acked", consumer.acked);
    visitor.put("max_unacked", consumer.max_unacked);
    visitor.put("stalled_seconds", consumer.stalled);
}

fn finding(finding: &Finding, visitor: &mut dyn Visitor) {
    let packets = |visitor: &mut dyn Visitor| {
        let mut packets: Vec<_> = finding
            .evidence
            .iter()
            .map(|evidence| evidence.stamp.packet)
            .collect();
        packets.dedup();
        for packet in packets {
            visitor.put("", packet);
        }
    };
    let evidence = |visitor: &mut dyn Visitor| {
        for Evidence { stamp, what } in &finding.evidence {
            let entry = |visitor: &mut dyn Visitor| {
                visitor.put("packet", stamp.packet);
                visitor.put("what", what);
            };
            visitor.put("", Value::Map(&entry));
        }
    };
    visitor.put_some("from", finding.from.map(Side::name));
    visitor.put_some("channel", finding.channel);
    visitor.put("code", finding.code.name());
    visitor.put("severity", finding.code.severity().name());
    visitor.put("summary", &finding.summary);
    visitor.put_some("cause", finding.cause.as_ref());
    visitor.put("advice", &finding.advice);
    visitor.put("packets", Value::List(&packets));
    visitor.put("evidence", Value::List(&evidence));
    visitor.put("count", finding.count);
    visitor.put_some("caused_by", finding.caused_by.map(Code::name));
    visitor.put_some("ongoing", finding.ongoing.then_some(true));
}
