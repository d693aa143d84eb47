//! The fields of each record. JSON prints them, and filters name them. docs/json.md is the reference.

use std::cell::Cell;
use std::io::Write;

use crate::content;
use crate::model::*;

const BILLION: u64 = 1_000_000_000;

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

/// The fields that all records of one packet share.
pub fn moment<V: Visitor + ?Sized>(stamp: Stamp, v: &mut V) {
    if v.wants("time") {
        let mut text = [0; 32];
        v.put("time", write_time(stamp.captured(), &mut text));
    }
    if v.wants("ts") {
        // A double would lose the nanoseconds.
        let (mut seconds, nanos) = (String::with_capacity(24), stamp.captured().0.unsigned_abs());
        seconds.push_str(if stamp.captured().0 < 0 { "-" } else { "" });
        seconds.push_str(itoa::Buffer::new().format(nanos / BILLION));
        seconds.push('.');
        seconds.push_str(
            &itoa::Buffer::new().format(BILLION + nanos % BILLION)[1..=fraction_digits(stamp.captured())],
        );
        v.put("ts", Value::Json(&seconds));
    }
    v.put("packet", stamp.packet);
}

fn fraction_digits(time: Time) -> usize {
    if time.0 % 1000 == 0 { 6 } else { 9 }
}

pub fn rfc3339(time: Time) -> String {
    lossy(write_time(time, &mut [0; 32]))
}

/// Nearly every packet is in the same second as the last, so only its fraction is worked out.
fn write_time(time: Time, text: &mut [u8; 32]) -> &[u8] {
    const WHOLE: usize = "2026-12-25T16:21:35".len();
    thread_local!(static LATEST: Cell<Option<(i64, [u8; 32])>> = const { Cell::new(None) });
    let (second, nanos) = (time.0.div_euclid(BILLION as i64), time.0.rem_euclid(BILLION as i64));
    match LATEST.get() {
        Some((latest, whole)) if latest == second => *text = whole,
        _ => {
            write!(&mut text[..], "{}", jiff::Timestamp::from_second(second).unwrap_or_default()).ok();
            LATEST.set(Some((second, *text)));
        }
    }
    let end = WHOLE + 1 + fraction_digits(time);
    text[WHOLE..][..10].copy_from_slice(&itoa::Buffer::new().format(BILLION + nanos as u64).as_bytes()[..10]);
    (text[WHOLE], text[end]) = (b'.', b'Z');
    &text[..=end]
}

/// The fields that all records of one connection share.
pub fn identity<V: Visitor + ?Sized>(connection: &Connection, v: &mut V) {
    v.put("conn", connection.number);
    v.put_some("conn_name", connection.name());
    for side in Side::BOTH {
        if v.wants(side.name()) {
            v.put(side.name(), &connection.address(side).to_string());
        }
    }
    v.put("protocol", connection.opening.protocol.name());
}

/// The fields after [`moment`] and [`identity`].
pub fn details<V: Visitor + ?Sized>(record: &Record<'_>, bodies: Bodies, v: &mut V) {
    details_with(record, bodies, v, |body, v| body_field(body, bodies, v));
}

pub fn body_field<V: Visitor + ?Sized>(it: &Body<'_>, bodies: Bodies, v: &mut V) {
    v.put("body", Value::Map(&|v: &mut dyn Visitor| body(it, bodies, v)));
}

/// The same, with `body` in place of [`body_field`].
#[inline]
pub fn details_with<V: Visitor + ?Sized>(
    record: &Record<'_>,
    bodies: Bodies,
    v: &mut V,
    body: impl FnOnce(&Body<'_>, &mut V),
) {
    if let Some(origin) = record.origin() {
        v.put("from", origin.from.name());
        v.put_some("channel", origin.channel);
    }
    match *record {
        Record::Frame(_, frame) => {
            v.put("frame_type", frame.frame_type.name());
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
        Record::Message(origin, it, notes) => message(origin, it, notes, bodies, v, body),
        Record::Settlement(origin, settlement) => {
            v.put("message", settlement.message.0);
            v.put("outcome", settlement.outcome.name());
            v.put("latency_ms", origin.stamp.since(settlement.sent).as_millis());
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
            v.put_some("latency_ms", rpc.reply.map(|(_, stamp)| stamp.since(rpc.request.1).as_millis()));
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

#[inline]
fn message<V: Visitor + ?Sized>(
    origin: Option<Origin<'_>>,
    message: &Message<'_>,
    notes: &MessageNotes<'_>,
    bodies: Bodies,
    v: &mut V,
    body: impl FnOnce(&Body<'_>, &mut V),
) {
    if origin.is_none() {
        v.put("protocol", notes.protocol.name());
    }
    v.put("id", notes.id.0);
    v.put("kind", message.kind.name());
    v.put_some("vhost", origin.and_then(|origin| origin.connection.vhost.as_ref()));
    v.put_some("queue", notes.queue);
    v.put_some("subscription", notes.subscription.filter(|_| notes.subscription != notes.queue));
    v.put_some("consumer_tag", message.consumer);
    if let Some(published) = notes.published {
        v.put("published_as", published.id.0);
        v.put("matched_by", published.matched_by.name());
    }
    v.put("envelope", Value::Map(message.envelope));
    v.put("properties", Value::Map(message.properties));
    body(&message.body, v);
    match (message.jms, bodies) {
        (None, _) => {}
        (Some(jms), Bodies::Shown) => v.put("jms", Value::Map(jms)),
        (Some(jms), Bodies::SizeOnly) => {
            v.put("jms", Value::Map(&|v: &mut dyn Visitor| jms.walk(&mut Bodiless(v))))
        }
    }
}

struct Bodiless<'a>(&'a mut dyn Visitor);

impl Visitor for Bodiless<'_> {
    fn field(&mut self, field: Field<'_>) {
        if field.name != b"body" {
            self.0.field(field);
        }
    }

    fn wants(&self, name: &str) -> bool {
        name != "body" && self.0.wants(name)
    }
}

pub fn body(body: &Body<'_>, bodies: Bodies, v: &mut dyn Visitor) {
    v.put("size", body.size);
    if bodies == Bodies::Shown && body.value.is_none() && (v.wants("text") || v.wants("base64")) {
        let field = match str::from_utf8(body.bytes) {
            Ok(text) => Field::new("text", text),
            Err(_) => Field::new("base64", Value::Base64(body.bytes)),
        };
        v.field(field.at(body.bytes));
    }
    v.put_some("missing", Some(body.missing).filter(|&missing| missing > 0));
    v.put_some("truncated", body.truncated.then_some(true));
    if bodies == Bodies::Shown && ["value", "format", "decode_error"].iter().any(|name| v.wants(name)) {
        match content::decode(body) {
            Ok(None) => {}
            Ok(Some(decoded)) => {
                v.put("format", decoded.format.name());
                v.field(Field::new("value", decoded.value()).at(body.bytes));
            }
            Err(error) => v.put("decode_error", &error),
        }
    }
}

fn finding<V: Visitor + ?Sized>(finding: &Finding, v: &mut V) {
    let packets = |v: &mut dyn Visitor| {
        let mut packets: Vec<_> = finding.evidence.iter().map(|evidence| evidence.stamp.packet).collect();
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

fn connection<V: Visitor + ?Sized>(connection: &Connection, v: &mut V) {
    let Connection { opening, peers, ending, .. } = connection;
    v.put("started", &rfc3339(opening.started.captured()));
    v.put("seconds", connection.lasted());
    v.put_some("proxy", opening.proxy.map(|proxy| proxy.to_string()).as_ref());
    v.put_some("tls", opening.tls);
    v.put_some("vhost", connection.vhost.as_ref());
    v.put_some("user", connection.user.as_ref());
    v.put_some("heartbeat", connection.heartbeat().filter(|_| !peers[Side::Client].timeout_assumed));
    v.put_some("frame_max", connection.frame_max);
    v.put_some("client_properties", peers[Side::Client].properties.as_deref().map(|table| Value::Map(table)));
    v.put_some("server_properties", peers[Side::Server].properties.as_deref().map(|table| Value::Map(table)));
    v.put("mid_stream", opening.mid_stream);
    v.put_some("seen_twice", connection.is_repeat.then_some(true));
    v.put("end", ending.as_ref().map_or("open", |ending| ending.end.name()));
    if let Some(ending) = ending {
        v.put("ended_by", ending.by.name());
        v.put_some("reply_code", ending.reply_code);
        v.put_some("reply_text", ending.reply_text.as_ref());
    }
    v.put("messages", connection.totals.messages());
    totals(&connection.totals, v);
    for (name, side) in [("from_client", Side::Client), ("from_server", Side::Server)] {
        let peer = &peers[side];
        let liveness = |v: &mut dyn Visitor| {
            v.put("heartbeats", peer.heartbeats);
            v.put("longest_silence", peer.longest_silence);
            v.put("retransmissions", peer.retransmissions);
            v.put("missing", peer.missing);
        };
        v.put_some(name, peer.captured.then_some(Value::Map(&liveness)));
    }
}

fn totals<V: Visitor + ?Sized>(totals: &Totals, v: &mut V) {
    v.put("commands", totals.commands);
    v.put("published", totals.published);
    v.put("delivered", totals.delivered);
    v.put("returned", totals.returned);
    v.put("confirmed", totals.confirmed);
    v.put("acked", totals.acked);
    v.put("body_bytes", totals.body_bytes);
}

fn summary<V: Visitor + ?Sized>(summary: &Summary, v: &mut V) {
    v.put("packets", summary.capture.packets);
    v.put("connections", summary.connections);
    v.put("messages", summary.totals.messages());
    v.put("findings", summary.errors + summary.warnings + summary.infos);
    v.put("errors", summary.errors);
    v.put("warnings", summary.warnings);
    v.put_some("started", summary.capture.period.map(|(first, _)| rfc3339(first.captured())).as_ref());
    v.put("seconds", summary.capture.lasted());
    v.put_some("dropped", summary.capture.dropped);
    totals(&summary.totals, v);
    v.put_some("approximate", summary.approximate.then_some(true));
}
