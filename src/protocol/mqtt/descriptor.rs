//! What the rest of the program knows about MQTT.

use super::advice::ADVICE;
use super::header::PacketType;
use super::properties::{Subject, fields_about};
use super::{Mqtt, command, publishing, search};
use crate::model::{
    ArgumentRole, Cadence, ConsumerIdentity, FieldDefinition, FrameType, GoodbyeRule,
    HeartbeatRule, Named, Protocol, Routing, Side, Tags, Terms, definitions,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Structure, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "mqtt",
        title: "MQTT",
        goodbye: GoodbyeRule::Expected,
        heartbeats: HeartbeatRule::Negotiated(Cadence::ClientOnly),
        routing: Routing::Addresses,
        tags: Tags::NumberedByUs,
        consumer_identity: ConsumerIdentity::TagAndQueue,
        argument_role,
        short_names: &[("packet_id", "id")],
        advice: ADVICE,
        terms: &Terms {
            queue: "subscription",
            queue_column: "Subscription",
            busiest_queues: "Busiest subscriptions",
            places: Some("Topics"),
            auto_ack: Some("QoS 0"),
            prefetch: "Receive Maximum",
            consumer_tag: None,
            ..Terms::GENERAL
        },
    },
    ports: &[1883, 8883, 15675, 15676],
    alpn: Some("mqtt"),
    wireshark_prefix: Some("mqtt"),
    beginning: Beginning::Greeting,
    greets: search::greets,
    finds: search::finds,
    plain_heartbeat: None,
    earlier_bytes: EarlierBytes::Useless,
    decoder: |context| Box::new(Mqtt::new(context)),
    // Authentication data is masked with the other properties, in whichever packet it comes.
    credentials: &[Credential {
        method: "connect",
        argument: "password",
    }],
    structure: Structure {
        properties: &[
            "content_type",
            "reply_to",
            "payload_format_indicator",
            "message_expiry_interval",
        ],
        message_arguments: &[
            "address",
            "qos",
            "retain",
            "dup",
            "packet_id",
            "topic_alias",
            "subscription_identifier",
            "inferred_version",
            "ambiguous_body",
        ],
        // Any packet can have user properties, and a will has the properties of a message.
        quotes_data: |_, name| matches!(name, b"headers" | b"correlation_id"),
        error_texts: |_, from| match from {
            Side::Client => &["reason_string"],
            Side::Server => &[],
        },
    },
    vocabulary,
    store: None,
};

/// Says what a command's argument is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"address" | b"filters" => ArgumentRole::Subject,
        b"qos" | b"keep_alive" | b"codes" => ArgumentRole::Quantity,
        b"client_id" | b"assigned_client_id" => ArgumentRole::Identifier,
        b"inferred_version" | b"topic_alias" => ArgumentRole::Bookkeeping,
        b"packet_id" => ArgumentRole::Counter,
        _ => ArgumentRole::Detail,
    }
}

/// Lists every name that this decoder can put into a record.
fn vocabulary() -> Vocabulary {
    let envelope = [publishing::ENVELOPE, &fields_about(&[Subject::Envelope])].concat();
    let only_in_the_command: &[FieldDefinition] = definitions![inferred_version: Number];
    let commands = PacketType::ALL
        .iter()
        .map(|&(packet_type, method)| CommandDefinition {
            method,
            arguments: match packet_type {
                PacketType::Publish => [&envelope, only_in_the_command].concat(),
                _ => command::arguments(packet_type),
            },
        });
    Vocabulary {
        frame_types: vec![FrameType::COMMAND],
        commands: commands.collect(),
        envelope,
        properties: fields_about(&[Subject::Message]),
    }
}
