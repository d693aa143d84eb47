//! The fields of each record. JSON prints them, and filters name them. docs/json.md is the reference.

mod connection;
pub mod definitions;
mod message;
mod time;

use self::connection::{connection, summary};

pub use self::message::body;
use self::message::message;
pub use self::time::{moment, rfc3339};
use crate::model::*;

/// A record as [`Fields`].
pub struct Described<'a>(pub Record<'a>, pub Bodies);

impl Fields for Described<'_> {
    fn walk(&self, v: &mut dyn Visitor) {
        let Described(record, bodies) = self;
        v.put("type", record.type_name());
        if let Some(stamp) = stamp_of(record) {
            moment(stamp, v);
        }
        if let Some(connection) = record.connection() {
            identity(connection, v);
        }
        details(record, *bodies, v);
    }
}

pub fn stamp_of(record: &Record<'_>) -> Option<Stamp> {
    match record {
        Record::Finding(_, finding) => finding.stamp,
        Record::Connection(connection) => Some(connection.last),
        _ => record.origin().map(|origin| origin.stamp),
    }
}

/// The fields that all records of one connection share.
pub fn identity(connection: &Connection, v: &mut dyn Visitor) {
    v.put("conn", connection.number);
    v.put_some("conn_name", connection.name());
    for side in Side::BOTH {
        v.put(side.name(), &connection.peers[side].address_text);
    }
    v.put("protocol", connection.opening.protocol.name);
}

/// The fields after [`moment`] and [`identity`].
pub fn details(record: &Record<'_>, bodies: Bodies, v: &mut dyn Visitor) {
    if let Some(origin) = record.origin() {
        v.put("from", origin.from.name());
        v.put_some("channel", origin.channel);
    }
    match *record {
        Record::Frame(_, frame) => {
            v.put("frame_type", frame.frame_type.0);
            v.put("size", frame.size);
        }
        Record::Command(origin, command, notes) => {
            v.put("method", command.method);
            v.put("args", Value::Map(command.args));
            if let Some(request) = notes.request {
                v.put("request_packet", request.stamp.packet);
                v.put("latency_ms", origin.stamp.since(request.stamp).as_millis());
            }
        }
        Record::Message(origin, it, notes) => message(origin, it, notes, bodies, v),
        Record::Settlement(origin, settlement) => {
            v.put("message", settlement.message.0);
            v.put("outcome", settlement.outcome.name());
            v.put(
                "latency_ms",
                origin.stamp.since(settlement.sent).as_millis(),
            );
            v.put_some("requeue", settlement.requeue);
            v.put_some("queue", settlement.queue);
            v.put_some("consumer_tag", settlement.consumer);
        }
        Record::Rpc(_, rpc) => {
            v.put("request", rpc.request.0.0);
            v.put_some("reply", rpc.reply.map(|(id, _)| id.0));
            v.put_some("matched_by", rpc.paired_by.map(PairedBy::name));
            v.put_some("correlation_id", rpc.correlation_id);
            v.put("reply_to", rpc.reply_to);
            v.put_some(
                "latency_ms",
                rpc.reply
                    .map(|(_, stamp)| stamp.since(rpc.request.1).as_millis()),
            );
        }
        Record::HeartbeatGap(_, gap) => {
            v.put("seconds", gap.length);
            v.put("timeout", gap.timeout);
            v.put("since_packet", gap.since.packet);
            v.put_some("tcp_alive", gap.tcp_alive);
            match gap.ended_by {
                SilenceEnd::Ongoing => v.put("ongoing", true),
                end => v.put("ended_by", end.name()),
            }
        }
        Record::Consumer(_, consumer) => {
            v.put("consumer_tag", &*consumer.tag);
            v.put_some("queue", consumer.queue.as_deref());
            if let Prefetch::Limit(limit) = consumer.prefetch {
                v.put("prefetch", limit);
            }
            v.put("deliveries", consumer.deliveries);
            v.put("acked", consumer.acked);
            v.put("max_unacked", consumer.max_unacked);
            v.put("stalled_seconds", consumer.stalled);
        }
        Record::Finding(_, it) => finding(it, v),
        Record::Connection(it) => connection(it, v),
        Record::Tally(_, fields) => fields.each(|field| v.field(field)),
        Record::Summary(it) => summary(it, v),
    }
}

fn finding(finding: &Finding, v: &mut dyn Visitor) {
    let packets = |v: &mut dyn Visitor| {
        let mut packets: Vec<_> = finding
            .evidence
            .iter()
            .map(|evidence| evidence.stamp.packet)
            .collect();
        packets.dedup();
        packets.into_iter().for_each(|packet| v.put("", packet));
    };
    let evidence = |v: &mut dyn Visitor| {
        for Evidence { stamp, what } in &finding.evidence {
            let entry = |v: &mut dyn Visitor| {
                v.put("packet", stamp.packet);
                v.put("what", what);
            };
            v.put("", Value::Map(&entry));
        }
    };
    v.put_some("from", finding.from.map(Side::name));
    v.put_some("channel", finding.channel);
    v.put("code", finding.code.name());
    v.put("severity", finding.code.severity().name());
    v.put("summary", &finding.summary);
    v.put_some("cause", finding.cause.as_ref());
    v.put("advice", &finding.advice);
    v.put("packets", Value::List(&packets));
    v.put("evidence", Value::List(&evidence));
    v.put("count", finding.count);
    v.put_some("caused_by", finding.caused_by.map(Code::name));
    v.put_some("ongoing", finding.ongoing.then_some(true));
}
