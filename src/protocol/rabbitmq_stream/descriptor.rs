//! What the rest of the program knows about RabbitMQ's stream protocol.

use super::advice::ADVICE;
use super::methods::{Key, Method};
use super::{
    RabbitMqStream, UNKNOWN_ARGUMENTS, UNKNOWN_METHOD, arguments, masks, messages, search,
};
use crate::model::{
    ArgumentRole, Cadence, ConsumerIdentity, FrameType, GoodbyeRule, HeartbeatRule, Protocol,
    Routing, Side, Tags, Terms,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Structure, Vocabulary,
    amqp10,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "rabbitmq-stream",
        title: "RabbitMQ Stream",
        goodbye: GoodbyeRule::Expected,
        heartbeats: HeartbeatRule::Negotiated(Cadence::Shared { broker_beats: 1 }),
        routing: Routing::Addresses,
        tags: Tags::OnTheWire,
        consumer_identity: ConsumerIdentity::TagAndQueue,
        argument_role,
        advice: ADVICE,
        terms: &Terms {
            queue: "stream",
            queue_column: "Stream",
            busiest_queues: "Most read streams",
            places: Some("Streams"),
            tag: "id",
            consumer_tag: Some("consumer"),
            auto_ack: None,
            prefetch: "credit",
            out_of_credit: "it had too little credit left, and it granted none",
            channel_closed: "publisher was deleted",
        },
        short_names: &[
            ("publisher_id", "publisher"),
            ("subscription_id", "subscription"),
            ("virtual_host", "vhost"),
        ],
    },
    ports: &[5552, 5551],
    alpn: None,
    wireshark_prefix: None,
    beginning: Beginning::Greeting,
    greets: search::probe_opening,
    finds: search::find_frame,
    plain_heartbeat: None,
    earlier_bytes: EarlierBytes::Useless,
    decoder: |_| Box::new(RabbitMqStream::default()),
    credentials: &[
        Credential {
            method: "sasl-authenticate",
            argument: "sasl_data",
        },
        Credential {
            method: "sasl-authenticate-response",
            argument: "challenge",
        },
    ],
    structure: Structure {
        properties: amqp10::DESCRIPTOR.structure.properties,
        message_arguments: &[
            "publisher_id",
            "subscription_id",
            "committed_chunk_id",
            "first_offset",
            "messages",
            "entries",
            "chunk_type",
            "timestamp",
            "epoch",
        ],
        quotes_data: |method, name| method == "subscribe" && masks::names_filter(name),
        error_texts: |method, from| match (method, from) {
            ("close", Side::Client) => &["reason"],
            _ => &[],
        },
    },
    vocabulary,
    store: None,
};

/// Says what the argument of this name is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"stream" | b"super_stream" | b"virtual_host" => ArgumentRole::Subject,
        b"credit" | b"offset" | b"first_offset" | b"sequence" | b"heartbeat" => {
            ArgumentRole::Quantity
        }
        b"publisher_id" | b"subscription_id" => ArgumentRole::Identifier,
        b"status" | b"reason" | b"errors" => ArgumentRole::Reason,
        b"correlation_id" => ArgumentRole::Counter,
        b"response_code" | b"commands" | b"epoch" | b"committed_chunk_id" => {
            ArgumentRole::Bookkeeping
        }
        _ => ArgumentRole::Detail,
    }
}

/// Lists every name that this decoder can put into a record.
fn vocabulary() -> Vocabulary {
    let methods = Method::all().filter(|method| method.key != Key::Heartbeat);
    let commands = methods.map(|method| CommandDefinition {
        method: method.name,
        arguments: arguments::definitions(method.layout),
    });
    let unknown = CommandDefinition {
        method: UNKNOWN_METHOD,
        arguments: UNKNOWN_ARGUMENTS.to_vec(),
    };
    let mut properties = (amqp10::DESCRIPTOR.vocabulary)().properties;
    properties.push(messages::FILTER_VALUE);
    Vocabulary {
        frame_types: vec![FrameType::COMMAND, FrameType::HEARTBEAT],
        commands: commands.chain([unknown]).collect(),
        envelope: messages::ENVELOPE.to_vec(),
        properties,
    }
}
