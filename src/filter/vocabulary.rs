//! The name of every field, so that a slip of the finger is an error and not an empty result.
//!
//! tests/suite/filter.rs checks that each key printed for the sample captures is here.

use super::path::{Path, Step};
use crate::model::lossy;

/// Names between spaces. One that ends in `*` can hold keys of any name.
#[derive(Clone, Copy)]
pub struct Names(pub &'static str);

pub const IDENTITY: Names = Names("conn conn_name client server protocol");
pub const FINDING: Names =
    Names("code severity summary cause advice packets evidence count caused_by ongoing");
pub const CONNECTION: Names = Names(
    "started seconds proxy tls vhost user heartbeat frame_max client_properties* server_properties* mid_stream seen_twice
     end ended_by reply_code reply_text messages commands published delivered returned confirmed acked
     body_bytes from_client from_server",
);

const RECORD: &[Names] = &[
    Names("type time ts packet from channel"),
    IDENTITY,
    Names("frame_type size"),
    Names("method args request_packet latency_ms"),
    Names("id kind vhost queue subscription consumer_tag published_as matched_by envelope properties body jms"),
    Names("message outcome requeue"),
    Names("request reply matched_by correlation_id reply_to"),
    Names("timeout since_packet tcp_alive"),
    Names("prefetch deliveries max_unacked stalled_seconds"),
    FINDING,
    CONNECTION,
    Names("connections findings errors warnings dropped approximate"),
    Names(
        "name rank count_at_most per_second peak_per_second step_seconds series p50_ms p90_ms p99_ms max_ms
         p50_bytes p90_bytes p99_bytes max_bytes max_packet left_out waiting longest_waiting_ms
         exchange routing_key address redelivered rejected stored",
    ),
    Names(
        "declared deleted exchange_type durable exclusive auto_delete internal arguments* ready consumers source
         source_type destination destination_type example_keys route_delivered",
    ),
];

const ENVELOPE: &[Names] = &[Names(
    "exchange routing_key delivery_tag redelivered address delivery_id settled message_format
     topic partition group offset",
)];

const PROPERTIES: &[Names] = &[
    // AMQP 0-9-1
    Names(
        "content_type content_encoding headers* delivery_mode priority correlation_id reply_to expiration
         message_id timestamp type user_id app_id cluster_id",
    ),
    // AMQP 1.0 and OpenWire
    Names(
        "durable ttl first_acquirer delivery_count to subject absolute_expiry_time creation_time group_id
         group_sequence reply_to_group_id annotations* delivery_annotations* footer* original_destination
         data_structure*",
    ),
    // MetaQ
    Names("flag attribute checksum checksum_ok"),
];

const ARGS: &[Names] = &[
    // AMQP 0-9-1
    Names(
        "active arguments* auto_delete available challenge channel_max class_id client_properties*
         consumer_count consumer_tag credit credit_drained delivery_tag destination details* drain durable
         exchange exclusive frame_max global heartbeat host if_empty if_unused immediate internal known_hosts
         locale locales mandatory mechanism mechanisms message_count method_id multiple new_secret no_ack
         no_local no_wait passive prefetch_count prefetch_size queue read realm reason redelivered reply_code
         reply_text requeue response* routing_key server_properties* source ticket type version_major
         version_minor virtual_host write",
    ),
    // AMQP 1.0
    Names(
        "aborted additional_data batchable closed code container_id delivery_count delivery_id
         desired_capabilities echo error* first handle handle_max hostname idle_time_out incoming_locales
         incoming_window incomplete_unsettled initial_delivery_count initial_response last link_credit
         max_frame_size max_message_size message_format more name next_incoming_id next_outgoing_id
         offered_capabilities outgoing_locales outgoing_window properties* rcv_settle_mode remote_channel
         request* resume role sasl_server_mechanisms settled snd_settle_mode source* state* target*
         unsettled*",
    ),
    // OpenWire
    Names(
        "ack_type additional_predicate* arrival broker_id broker_in_time broker_master_connector broker_name
         broker_out_time broker_path broker_upload_url broker_url browser client_id client_ip client_master
         close cluster command command_id compressed connected_brokers connection_id consumer_id content
         correlation_id data* data_structure* deleted_by_broker delivery_sequence_id destination
         dispatch_async droppable duplex_connection exception* exclusive exit expiration failover_reconnect
         fault_tolerant fault_tolerant_configuration first_message_id* flush group_id group_sequence
         jmsx_group_first_for_consumer last_delivered_sequence_id last_message_id* magic manageable
         master_broker maximum_pending_message_limit message* message_count message_id* mime_type
         network_connection network_consumer_path network_properties network_subscription no_local
         no_range_acks object_id* operation_type optimized_acknowledge options* original_destination
         original_transaction_id* password peer_broker_infos* persistent poison_cause* prefetch prefetch_size
         priority producer_id properties* rebalance_connection received_by_df_bridge reconnect_to
         redelivery_counter remote_blob_url reply_to response_required result resume retroactive selector
         session_id size slave_broker start stop subscription_infos* subscription_name suspend
         target_consumer_id timeout timestamp token transaction_id* type user_id user_name version
         window_size",
    ),
    // MetaQ
    Names(
        "checksum code flag group item length max_size message_id offset opaque partition session_id text
         timeout topic transaction_key type unique_qualifier",
    ),
];

const JMS_HEADERS: Names = Names(
    "JMSDestination JMSDeliveryMode JMSMessageID JMSTimestamp JMSCorrelationID JMSReplyTo JMSRedelivered
     JMSType JMSExpiration JMSPriority",
);
const LIVENESS: Names = Names("heartbeats longest_silence retransmissions missing");

/// Every table whose keys are fixed.
const TABLES: &[(&[&str], &[Names])] = &[
    (&[], RECORD),
    (&["envelope"], ENVELOPE),
    (&["properties"], PROPERTIES),
    (&["args"], ARGS),
    (
        &["body"],
        &[Names(
            "size text base64 missing truncated format value* decode_error",
        )],
    ),
    (
        &["jms"],
        &[Names(
            "message_type headers properties* property_types* body* decode_error",
        )],
    ),
    (&["jms", "headers"], &[JMS_HEADERS]),
    (&["evidence"], &[Names("packet what")]),
    (&["from_client"], &[LIVENESS]),
    (&["from_server"], &[LIVENESS]),
];

/// The tables whose fields may go without their prefix.
const IMPLIED: [&str; 3] = ["envelope", "properties", "args"];

impl Names {
    fn entries(self) -> impl Iterator<Item = &'static str> {
        self.0.split_ascii_whitespace()
    }

    fn each(self) -> impl Iterator<Item = &'static str> {
        self.entries().map(|entry| entry.trim_end_matches('*'))
    }

    pub fn has(self, name: &[u8]) -> bool {
        self.each().any(|known| known.as_bytes() == name)
    }

    fn is_open(self, name: &[u8]) -> bool {
        self.entries()
            .filter_map(|entry| entry.strip_suffix('*'))
            .any(|open| open.as_bytes() == name)
    }
}

pub struct Unknown {
    /// The first step of the path that leads nowhere.
    pub step: usize,
    pub problem: String,
}

/// The whole paths that a path in a filter can mean.
pub fn resolve(path: &[Step]) -> Result<Vec<Path>, Unknown> {
    // Each of these is a field of the record and also, with another meaning, of a table in it.
    let is_the_records = ["type", "properties"]
        .iter()
        .any(|name| name.as_bytes() == &*path[0].name);
    let prefixed = IMPLIED
        .iter()
        .map(|prefix| [&[Step::new(prefix)], path].concat());
    let (mut paths, mut step) = (Vec::new(), 0);
    for whole in [path.to_vec()]
        .into_iter()
        .chain(prefixed.filter(|_| !is_the_records))
    {
        match first_unknown(&whole) {
            None => paths.push(whole),
            Some(unknown) => step = step.max(unknown + path.len() - whole.len()),
        }
    }
    // The statistics list a delivery under the queue that its consumer subscribed to.
    if matches!(path, [only] if *only.name == *b"queue") {
        paths.push(vec![Step::new("subscription")]);
    }
    if paths.is_empty() {
        Err(Unknown {
            step,
            problem: describe(&path[..=step]),
        })
    } else {
        Ok(paths)
    }
}

/// What a search of `body` looks at.
pub fn body_content() -> Vec<Path> {
    ["text", "base64", "value"]
        .map(|part| vec![Step::new("body"), Step::new(part)])
        .into()
}

/// The names in a known path, without its indexes. Returns `None` if it leads into a table that can hold anything.
pub fn fixed_names(path: &[Step]) -> Option<Vec<&str>> {
    let mut known = Vec::new();
    for Step { name, .. } in path
        .iter()
        .filter(|step| !step.name.iter().all(u8::is_ascii_digit))
    {
        let (_, table) = TABLES.iter().find(|(prefix, _)| *prefix == known)?;
        if table.iter().any(|names| names.is_open(name)) {
            return None;
        }
        known.push(str::from_utf8(name).ok()?);
    }
    Some(known)
}

fn first_unknown(path: &[Step]) -> Option<usize> {
    let mut known: Vec<&[u8]> = Vec::new();
    for (at, Step { name, .. }) in path.iter().enumerate() {
        let table = TABLES.iter().find(|(prefix, _)| {
            prefix
                .iter()
                .map(|it| it.as_bytes())
                .eq(known.iter().copied())
        });
        let table = table.map_or(&[][..], |(_, names)| names);
        if table.iter().any(|names| names.is_open(name)) {
            return None;
        } else if table.iter().any(|names| names.has(name))
            || table.is_empty() && **name == *b"base64"
        {
            known.push(name);
        } else if !name.iter().all(u8::is_ascii_digit) {
            return Some(at);
        }
    }
    None
}

/// Names the nearest field, whether the last name was misspelt or belongs in another table.
fn describe(path: &[Step]) -> String {
    let steps: Vec<_> = path.iter().map(|step| lossy(&step.name)).collect();
    let (whole, last) = (steps.join("."), &steps[steps.len() - 1]);
    if ["amqp", "openwire", "tcp", "ip", "ipv6", "frame"].contains(&&*steps[0]) {
        return format!(
            "unknown field \"{whole}\"; fields are not Wireshark's but the keys of --json, such as routing_key, client or packet"
        );
    }
    let distance = |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase());
    let candidates = TABLES.iter().flat_map(|(prefix, table)| {
        let is_implied = steps.len() == 1 && prefix.iter().all(|name| IMPLIED.contains(name));
        let prefix = if is_implied { &[] } else { *prefix };
        table
            .iter()
            .flat_map(|names| names.each())
            .map(move |name| (name, [prefix, &[name]].concat().join(".")))
    });
    let nearest = candidates
        .min_by_key(|(name, full)| distance(full, &whole).min(distance(name, last) * 2 + 1));
    format!(
        "unknown field \"{whole}\"; the nearest is \"{}\"",
        nearest.unwrap_or_default().1
    )
}
