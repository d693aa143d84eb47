//! The fields of a connection, and of the summary that adds all connections up.

use super::{rfc3339, sources};
use crate::model::{Connection, Put, Side, Source, Summary, Totals, Unjudged, Value, Visitor};

pub fn connection(connection: &Connection, visitor: &mut dyn Visitor) {
    let Connection {
        opening,
        peers,
        ending,
        ..
    } = connection;
    visitor.put("started", &rfc3339(opening.started.captured()));
    visitor.put("seconds", connection.lasted());
    visitor.put_some(
        "proxy",
        opening.proxy.map(|proxy| proxy.to_string()).as_ref(),
    );
    visitor.put_some("tls", opening.tls);
    visitor.put_some("websocket", opening.websocket.as_deref());
    visitor.put_some("vhost", connection.vhost.get());
    visitor.put_some("user", connection.user.get());
    visitor.put_some("heartbeat", connection.heartbeat());
    visitor.put_some("frame_max", connection.frame_max.value());
    visitor.put_some(
        "client_properties",
        peers[Side::Client]
            .properties
            .as_ref()
            .map(|table| Value::Map(table)),
    );
    visitor.put_some(
        "server_properties",
        peers[Side::Server]
            .properties
            .as_ref()
            .map(|table| Value::Map(table)),
    );
    sources(
        &[
            ("conn_name", peers[Side::Client].name.source()),
            ("vhost", connection.vhost.source()),
            ("user", connection.user.source()),
            ("heartbeat", heartbeat_source(connection)),
            ("frame_max", connection.frame_max.source()),
        ],
        visitor,
    );
    visitor.put("mid_stream", opening.mid_stream);
    visitor.put_some("seen_twice", connection.is_repeat.then_some(true));
    visitor.put(
        "end",
        ending.as_ref().map_or("open", |ending| ending.end.name()),
    );
    if let Some(ending) = ending {
        visitor.put("ended_by", ending.by.name());
        visitor.put_some("reply_code", ending.reply_code);
        visitor.put_some("reply_text", ending.reply_text.as_ref());
    }
    visitor.put("messages", connection.totals.messages());
    totals(&connection.totals, visitor);
    for (name, side) in [("from_client", Side::Client), ("from_server", Side::Server)] {
        let peer = &peers[side];
        let liveness = |visitor: &mut dyn Visitor| {
            visitor.put("heartbeats", peer.heartbeats);
            visitor.put_some("heartbeat_interval", peer.regular_interval);
            visitor.put("longest_silence", peer.longest_silence);
            if opening.sees_tcp {
                visitor.put("retransmissions", peer.retransmissions);
            }
            visitor.put("missing", peer.missing);
        };
        visitor.put_some(name, peer.captured.then_some(Value::Map(&liveness)));
    }
}

/// Returns where the timeout that [`Connection::heartbeat`] gives came from.
pub fn heartbeat_source(connection: &Connection) -> Option<Source> {
    let timeouts = connection.peers.0.iter().map(|peer| peer.timeout);
    timeouts
        .filter(|timeout| timeout.value() == connection.heartbeat())
        .filter_map(|timeout| timeout.source())
        .max()
}

fn totals(totals: &Totals, visitor: &mut dyn Visitor) {
    visitor.put("commands", totals.commands);
    visitor.put("published", totals.published);
    visitor.put("delivered", totals.delivered);
    visitor.put("returned", totals.returned);
    visitor.put("confirmed", totals.confirmed);
    visitor.put("acked", totals.acked);
    visitor.put("rejected", totals.rejected);
    visitor.put("body_bytes", totals.body_bytes);
}

pub fn summary(summary: &Summary, visitor: &mut dyn Visitor) {
    visitor.put("packets", summary.capture.packets);
    visitor.put("connections", summary.connections);
    visitor.put("messages", summary.totals.messages());
    visitor.put(
        "findings",
        summary.errors + summary.warnings + summary.infos,
    );
    visitor.put("errors", summary.errors);
    visitor.put("warnings", summary.warnings);
    visitor.put_some(
        "started",
        summary
            .capture
            .period
            .map(|(first, _)| rfc3339(first.captured()))
            .as_ref(),
    );
    visitor.put("seconds", summary.capture.lasted());
    visitor.put_some("dropped", summary.capture.dropped);
    totals(&summary.totals, visitor);
    visitor.put_some("approximate", summary.approximate.then_some(true));
    if let Some(range) = &summary.range {
        super::range::range(range, visitor);
    }
    if !summary.unjudged.is_empty() {
        let entries = |list: &mut dyn Visitor| {
            for entry in &summary.unjudged {
                list.put(
                    "",
                    Value::Map(&|visitor: &mut dyn Visitor| unjudged(entry, visitor)),
                );
            }
        };
        visitor.put("unjudged", Value::List(&entries));
    }
}

/// Shows something that the analysis could not judge. Each suggested command follows the advice on
/// a line of its own.
fn unjudged(unjudged: &Unjudged, visitor: &mut dyn Visitor) {
    let lines = [std::slice::from_ref(&unjudged.advice), &unjudged.commands].concat();
    visitor.put("what", &unjudged.what);
    visitor.put("connections", unjudged.connections);
    visitor.put("advice", &lines.join("\n"));
}
