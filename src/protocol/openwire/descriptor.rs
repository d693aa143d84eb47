//! What the rest of the program knows about OpenWire.

use super::layout::{self, Class, Kind, Layout};
use super::{OpenWire, message, search};
use crate::model::{
    ArgumentRole, ConsumerIdentity, FieldDefinition, FrameType, GoodbyeRule, HeartbeatRule, Holds,
    Protocol, Routing, Tags,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "openwire",
        title: "OpenWire",
        goodbye: GoodbyeRule::Expected,
        heartbeats: HeartbeatRule::Negotiated,
        routing: Routing::Addresses,
        tags: Tags::NumberedByUs,
        consumer_identity: ConsumerIdentity::Tag,
        argument_role,
        short_names: &[("message_count", "messages")],
    },
    ports: &[61616, 61617],
    alpn: None,
    wireshark_prefix: Some("openwire"),
    beginning: Beginning::Greeting,
    greets: search::greets,
    finds: search::finds,
    earlier_bytes: EarlierBytes::Useless,
    decoder: |context| Box::new(OpenWire::new(context)),
    // Passwords in nested objects and in URLs are masked by their kind: see `Kind::is_secret`.
    credentials: &[Credential {
        method: "ConnectionInfo",
        argument: "password",
    }],
    vocabulary,
    store: None,
};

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

fn vocabulary() -> Vocabulary {
    let commands = (0..=layout::LAST_COMMAND).filter_map(layout::of_command);
    let properties = message::PROPERTIES
        .iter()
        .map(|&(name, place)| FieldDefinition {
            name,
            holds: holds(layout::MESSAGE[place].kind),
        });
    Vocabulary {
        frame_types: vec![FrameType::COMMAND],
        commands: commands.map(define).collect(),
        envelope: message::ENVELOPE.to_vec(),
        properties: properties.collect(),
    }
}

fn define(layout: &Layout) -> CommandDefinition {
    let arguments = layout.fields.iter().map(|spec| FieldDefinition {
        name: spec.name,
        holds: holds(spec.kind),
    });
    CommandDefinition {
        method: layout.name,
        arguments: arguments.collect(),
    }
}

fn holds(kind: Kind) -> Holds {
    match kind {
        Kind::Flag => Holds::Flag,
        Kind::Byte | Kind::Int | Kind::Long | Kind::Instant => Holds::Number,
        Kind::Choice(_)
        | Kind::Text
        | Kind::Password
        | Kind::Settings
        | Kind::Magic
        | Kind::Bytes
        | Kind::Content
        | Kind::Derived => Holds::Text,
        Kind::Primitives | Kind::Throwable | Kind::Stack | Kind::Cause => Holds::Table,
        Kind::Nested(class) | Kind::Cached(class) | Kind::Array(class) => match class {
            Class::Destination
            | Class::ConnectionId
            | Class::SessionId
            | Class::ConsumerId
            | Class::ProducerId
            | Class::BrokerId => Holds::Text,
            _ => Holds::Table,
        },
    }
}
