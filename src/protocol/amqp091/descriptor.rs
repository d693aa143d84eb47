//! What the rest of the program knows about AMQP 0-9-1.

use super::arg_reader::Type;
use super::frame::{self, FrameKind};
use super::header::PROPERTIES;
use super::methods::METHODS;
use super::structure::STRUCTURE;
use super::{Amqp091, message};
use crate::model::{
    ArgumentRole, Cadence, ConsumerIdentity, FieldDefinition, FrameType, GoodbyeRule,
    HeartbeatRule, Holds, Named, Protocol, Routing, Tags, Terms,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "amqp-0-9-1",
        title: "AMQP 0-9-1",
        goodbye: GoodbyeRule::Expected,
        heartbeats: HeartbeatRule::Negotiated(Cadence::Shared { broker_beats: 2 }),
        routing: Routing::Exchanges,
        tags: Tags::OnTheWire,
        consumer_identity: ConsumerIdentity::ChannelTagAndQueue,
        argument_role,
        short_names: &[
            ("delivery_tag", "tag"),
            ("routing_key", "key"),
            ("consumer_tag", "consumer"),
            ("prefetch_count", "prefetch"),
            ("message_count", "messages"),
            ("consumer_count", "consumers"),
        ],
        advice: &[],
        terms: &Terms::GENERAL,
    },
    ports: &[5672, 5671],
    alpn: Some("amqp"),
    wireshark_prefix: Some("amqp"),
    beginning: Beginning::Greeting,
    greets: frame::probe_opening,
    finds: frame::find_frame,
    plain_heartbeat: None,
    earlier_bytes: EarlierBytes::Useless,
    decoder: |context| Box::new(Amqp091::new(context)),
    credentials: &[
        Credential {
            method: "connection.start-ok",
            argument: "response",
        },
        Credential {
            method: "connection.secure",
            argument: "challenge",
        },
        Credential {
            method: "connection.secure-ok",
            argument: "response",
        },
        Credential {
            method: "connection.update-secret",
            argument: "new_secret",
        },
    ],
    structure: STRUCTURE,
    vocabulary,
    store: None,
};

/// Says what the argument of this name is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"type" | b"queue" | b"exchange" | b"destination" | b"source" | b"virtual_host" => {
            ArgumentRole::Subject
        }
        b"prefetch_count" | b"message_count" | b"heartbeat" => ArgumentRole::Quantity,
        b"consumer_tag" => ArgumentRole::Identifier,
        b"reply_code" | b"reply_text" | b"class_id" | b"method_id" => ArgumentRole::Reason,
        b"version_major" | b"version_minor" | b"locale" | b"locales" | b"client_properties"
        | b"server_properties" => ArgumentRole::Bookkeeping,
        b"prefetch_size" => ArgumentRole::Obsolete,
        _ => ArgumentRole::Detail,
    }
}

/// Lists every name that this decoder can put into a record.
fn vocabulary() -> Vocabulary {
    let commands = METHODS.iter().map(|method| CommandDefinition {
        method: method.name,
        arguments: field_definitions(method.args),
    });
    Vocabulary {
        frame_types: FrameKind::names().map(FrameType).collect(),
        commands: commands.collect(),
        envelope: message::ENVELOPE.to_vec(),
        properties: field_definitions(&PROPERTIES),
    }
}

/// Describes arguments or properties for the vocabulary. It leaves out the reserved arguments,
/// which have no name and are never shown.
fn field_definitions(fields: &[(&'static str, Type)]) -> Vec<FieldDefinition> {
    let named = fields.iter().filter(|(name, _)| !name.is_empty());
    named
        .map(|&(name, field_type)| FieldDefinition {
            name,
            holds: holds(field_type),
        })
        .collect()
}

fn holds(field_type: Type) -> Holds {
    match field_type {
        Type::Bit => Holds::Flag,
        Type::Octet | Type::Short | Type::Long | Type::LongLong => Holds::Number,
        Type::ShortStr | Type::LongStr => Holds::Text,
        Type::Table => Holds::Table,
    }
}
