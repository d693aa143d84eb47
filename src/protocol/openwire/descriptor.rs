//! What the rest of the program knows about OpenWire.

use super::layout::{Category, FieldKind, Layout};
use super::structure::STRUCTURE;
use super::{OpenWire, message, search, table};
use crate::model::{
    ArgumentRole, Cadence, ConsumerIdentity, FieldDefinition, FrameType, GoodbyeRule,
    HeartbeatRule, Holds, Protocol, Routing, Tags, Terms,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "openwire",
        title: "OpenWire",
        goodbye: GoodbyeRule::Expected,
        heartbeats: HeartbeatRule::Negotiated(Cadence::Shared { broker_beats: 3 }),
        routing: Routing::Addresses,
        tags: Tags::NumberedByUs,
        consumer_identity: ConsumerIdentity::Tag,
        argument_role,
        short_names: &[("message_count", "messages")],
        advice: &[],
        terms: &Terms::GENERAL,
    },
    ports: &[61616, 61617],
    alpn: None,
    wireshark_prefix: Some("openwire"),
    beginning: Beginning::Greeting,
    greets: search::greets,
    finds: search::finds,
    plain_heartbeat: None,
    earlier_bytes: EarlierBytes::Useless,
    decoder: |context| Box::new(OpenWire::new(context)),
    // Passwords in nested objects and in URLs are masked by the kind of their field, in
    // `FieldKind::is_secret`.
    credentials: &[Credential {
        method: "ConnectionInfo",
        argument: "password",
    }],
    structure: STRUCTURE,
    vocabulary,
    store: None,
};

/// Says what a command's argument is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"type" | b"destination" => ArgumentRole::Subject,
        b"message_count" => ArgumentRole::Quantity,
        b"exception" => ArgumentRole::Reason,
        b"command_id" | b"correlation_id" | b"transaction_id" => ArgumentRole::Counter,
        b"connection_id"
        | b"last_delivered_sequence_id"
        | b"response_required"
        | b"network_properties" => ArgumentRole::Bookkeeping,
        _ if name.ends_with(b"_id") => ArgumentRole::Identifier,
        _ => ArgumentRole::Detail,
    }
}

/// Lists the names that a filter may use.
fn vocabulary() -> Vocabulary {
    let commands = (0..=table::LAST_COMMAND).filter_map(table::command_layout);
    let properties = message::PROPERTIES
        .iter()
        .map(|&(name, index)| FieldDefinition {
            name,
            holds: holds(table::MESSAGE[index].kind),
        });
    Vocabulary {
        frame_types: vec![FrameType::COMMAND],
        commands: commands.map(command_definition).collect(),
        envelope: message::ENVELOPE.to_vec(),
        properties: properties.collect(),
    }
}

fn command_definition(layout: &Layout) -> CommandDefinition {
    let arguments = layout.fields.iter().map(|spec| FieldDefinition {
        name: spec.name,
        holds: holds(spec.kind),
    });
    CommandDefinition {
        method: layout.name,
        arguments: arguments.collect(),
    }
}

/// Returns the type of value that a field of this kind has in a record, for a filter to compare.
fn holds(kind: FieldKind) -> Holds {
    match kind {
        FieldKind::Flag => Holds::Flag,
        FieldKind::Byte | FieldKind::Int | FieldKind::Long | FieldKind::Instant => Holds::Number,
        FieldKind::Choice(_)
        | FieldKind::Text
        | FieldKind::Password
        | FieldKind::Settings
        | FieldKind::Magic
        | FieldKind::Bytes
        | FieldKind::Content
        | FieldKind::Derived => Holds::Text,
        FieldKind::Primitives | FieldKind::Throwable | FieldKind::StackTrace | FieldKind::Cause => {
            Holds::Table
        }
        FieldKind::Nested(category) | FieldKind::Cached(category) | FieldKind::Array(category) => {
            match category {
                Category::Destination
                | Category::ConnectionId
                | Category::SessionId
                | Category::ConsumerId
                | Category::ProducerId
                | Category::BrokerId => Holds::Text,
                _ => Holds::Table,
            }
        }
    }
}
