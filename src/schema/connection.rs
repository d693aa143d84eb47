//! The fields of a connection, and of the summary that adds all connections up.

use super::rfc3339;
use crate::model::{Connection, Put, Side, Summary, Totals, Value, Visitor};

pub fn connection(connection: &Connection, v: &mut dyn Visitor) {
    let Connection {
        opening,
        peers,
        ending,
        ..
    } = connection;
    v.put("started", &rfc3339(opening.started.captured()));
    v.put("seconds", connection.lasted());
    v.put_some(
        "proxy",
        opening.proxy.map(|proxy| proxy.to_string()).as_ref(),
    );
    v.put_some("tls", opening.tls);
    v.put_some("vhost", connection.vhost.get());
    v.put_some("user", connection.user.get());
    v.put_some(
        "heartbeat",
        connection
            .heartbeat()
            .filter(|_| !peers[Side::Client].has_timeout_from_flag()),
    );
    v.put_some("frame_max", connection.frame_max.value());
    v.put_some(
        "client_properties",
        peers[Side::Client]
            .properties
            .as_deref()
            .map(|table| Value::Map(table)),
    );
    v.put_some(
        "server_properties",
        peers[Side::Server]
            .properties
            .as_deref()
            .map(|table| Value::Map(table)),
    );
    v.put("mid_stream", opening.mid_stream);
    v.put_some("seen_twice", connection.is_repeat.then_some(true));
    v.put(
        "end",
        ending.as_ref().map_or("open", |ending| ending.end.name()),
    );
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
            if opening.sees_tcp {
                v.put("retransmissions", peer.retransmissions);
            }
            v.put("missing", peer.missing);
        };
        v.put_some(name, peer.captured.then_some(Value::Map(&liveness)));
    }
}

fn totals(totals: &Totals, v: &mut dyn Visitor) {
    v.put("commands", totals.commands);
    v.put("published", totals.published);
    v.put("delivered", totals.delivered);
    v.put("returned", totals.returned);
    v.put("confirmed", totals.confirmed);
    v.put("acked", totals.acked);
    v.put("body_bytes", totals.body_bytes);
}

pub fn summary(summary: &Summary, v: &mut dyn Visitor) {
    v.put("packets", summary.capture.packets);
    v.put("connections", summary.connections);
    v.put("messages", summary.totals.messages());
    v.put(
        "findings",
        summary.errors + summary.warnings + summary.infos,
    );
    v.put("errors", summary.errors);
    v.put("warnings", summary.warnings);
    v.put_some(
        "started",
        summary
            .capture
            .period
            .map(|(first, _)| rfc3339(first.captured()))
            .as_ref(),
    );
    v.put("seconds", summary.capture.lasted());
    v.put_some("dropped", summary.capture.dropped);
    totals(&summary.totals, v);
    v.put_some("approximate", summary.approximate.then_some(true));
}
