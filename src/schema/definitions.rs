//! The name of every field that does not depend on the protocol, and what it holds.
//!
//! tests/suite/filter.rs checks that each key printed for the sample captures is defined.

use crate::model::{FieldDefinition, definitions};

pub type Definitions = &'static [FieldDefinition];

/// The fields that say which connection a record belongs to.
pub const IDENTITY: Definitions = definitions![
    conn: Number, conn_name: Text, client: Text, server: Text, protocol: Text,
];

pub const FINDING: Definitions = definitions![
    code: Text, severity: Text, summary: Text, cause: Text, advice: Text, packets: Number,
    evidence: Fields, count: Number, caused_by: Text, ongoing: Flag,
];

pub const CONNECTION: Definitions = definitions![
    started: Text, seconds: Number, proxy: Text, tls: Text, websocket: Text, vhost: Text, user: Text,
    heartbeat: Number, frame_max: Number, client_properties: Table, server_properties: Table,
    sources: Fields,
    mid_stream: Flag, seen_twice: Flag, end: Text, ended_by: Text, reply_code: Number,
    reply_text: Text, messages: Number, commands: Number, published: Number, delivered: Number,
    returned: Number, confirmed: Number, acked: Number,
    rejected: Number,
    body_bytes: Number, from_client: Fields,
    from_server: Fields,
];

// Each of the lists below holds only the fields that the ones before it lack.

const EVERY_RECORD: Definitions = definitions![
    type: Text, time: Text, ts: Number, packet: Number, from: Text, channel: Number,
];

const FRAME: Definitions = definitions![frame_type: Text, size: Number];

const COMMAND: Definitions = definitions![
    method: Text, args: Fields, request_packet: Number, latency_ms: Number,
];

const MESSAGE: Definitions = definitions![
    id: Number, kind: Text, queue: Text, subscription: Text, consumer_tag: Text,
    published_as: Number, matched_by: Text, envelope: Fields, properties: Fields, body: Fields,
    jms: Fields, header_types: Table,
];

const SETTLEMENT: Definitions = definitions![message: Number, outcome: Text, requeue: Flag];

const RPC: Definitions = definitions![
    request: Number, reply: Number, correlation_id: Text, reply_to: Text,
];

const HEARTBEAT_GAP: Definitions = definitions![
    timeout: Number, since_packet: Number, tcp_alive: Flag,
];

const CONSUMER: Definitions = definitions![
    ack_mode: Text,
    prefetch: Number, deliveries: Number, max_unacked: Number, stalled_seconds: Number,
];

const SUMMARY: Definitions = definitions![
    connections: Number, findings: Number, errors: Number, warnings: Number, dropped: Number,
    approximate: Flag,
    unjudged: Fields, range: Fields,
];

/// The fields of the statistics. Their `redelivered` is a count, but it is defined as a flag,
/// because in a filter that name means a message's flag.
const STAT: Definitions = definitions![
    name: Text, rank: Number, count_at_most: Number, per_second: Number, peak_per_second: Number,
    step_seconds: Number, series: Number, p50_ms: Number, p90_ms: Number, p99_ms: Number,
    max_ms: Number, p50_bytes: Number, p90_bytes: Number, p99_bytes: Number, max_bytes: Number,
    max_packet: Number, left_out: Number, waiting: Number, longest_waiting_ms: Number,
    exchange: Text, routing_key: Text, address: Text, redelivered: Flag,
    inferred: Number,
    stored: Number, refused: Number,
    field: Text, value: Table, other_values: Flag, latencies: Table,
];

const TOPOLOGY: Definitions = definitions![
    declared: Flag, deleted: Flag, exchange_type: Text, durable: Flag, exclusive: Flag,
    auto_delete: Flag, internal: Flag, arguments: Table, ready: Number, consumers: Number,
    source: Text, source_type: Text, destination: Text, destination_type: Text,
    example_keys: Text, route_delivered: Number,
];

/// The fields at the top level of any record.
pub const TOP_LEVEL: &[Definitions] = &[
    EVERY_RECORD,
    IDENTITY,
    FRAME,
    COMMAND,
    MESSAGE,
    SETTLEMENT,
    RPC,
    HEARTBEAT_GAP,
    CONSUMER,
    FINDING,
    CONNECTION,
    SUMMARY,
    STAT,
    TOPOLOGY,
];

const BODY: Definitions = definitions![
    size: Number, text: Text, base64: Text, missing: Number, truncated: Flag, format: Text,
    value: Table, decode_error: Text,
];

const JMS: Definitions = definitions![
    message_type: Text, headers: Fields, properties: Table, property_types: Table, body: Table,
    decode_error: Text,
];

const JMS_HEADERS: Definitions = definitions![
    JMSDestination: Text, JMSDeliveryMode: Text, JMSMessageID: Text, JMSTimestamp: Number,
    JMSCorrelationID: Text, JMSReplyTo: Text, JMSRedelivered: Flag, JMSType: Text,
    JMSExpiration: Number, JMSPriority: Number,
];

const EVIDENCE: Definitions = definitions![packet: Number, what: Text];

const LIVENESS: Definitions = definitions![
    heartbeats: Number,
    heartbeat_interval: Number, longest_silence: Number, retransmissions: Number, missing: Number,
];

const SOURCES: Definitions = definitions![
    conn_name: Text,
    vhost: Text,
    user: Text,
    heartbeat: Text,
    frame_max: Text,
    queue: Text,
    ack_mode: Text,
    prefetch: Text,
    message: Text,
];

const UNJUDGED: Definitions = definitions![what: Text, connections: Number, advice: Text];

const RANGE: Definitions = definitions![
    since: Text, until: Text, messages: Number, published: Number, delivered: Number,
    trouble_outside: Number,
];

/// The tables inside a record, each with the path to it. The protocols define three more:
/// `envelope`, `properties` and `args`.
pub const NESTED: &[(&[&str], Definitions)] = &[
    (&["body"], BODY),
    (&["jms"], JMS),
    (&["jms", "headers"], JMS_HEADERS),
    (&["evidence"], EVIDENCE),
    (&["from_client"], LIVENESS),
    (&["from_server"], LIVENESS),
    (&["sources"], SOURCES),
    (&["unjudged"], UNJUDGED),
    (&["range"], RANGE),
];
