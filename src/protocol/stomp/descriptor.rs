//! What the rest of the program knows about STOMP.

use super::advice::ADVICE;
use super::header_name::HeaderName;
use super::verb::Verb;
use super::{Stomp, message, search};
use crate::model::{
    ArgumentRole, Cadence, ConsumerIdentity, FieldDefinition, FrameType, GoodbyeRule,
    HeartbeatRule, Holds, Named, Protocol, Routing, Tags, Terms, definitions,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Structure, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "stomp",
        title: "STOMP",
        goodbye: GoodbyeRule::Expected,
        // RabbitMQ beats twice in each agreed interval, and most others once. So an inferred
        // timeout may be twice the real one, but is never too short.
        heartbeats: HeartbeatRule::Negotiated(Cadence::PerSide {
            beats: 2,
            fewest_broker_beats: 1,
        }),
        routing: Routing::Addresses,
        tags: Tags::NumberedByUs,
        consumer_identity: ConsumerIdentity::Tag,
        argument_role,
        short_names: &[("prefetch_count", "prefetch")],
        advice: ADVICE,
        terms: &Terms {
            queue: "destination",
            queue_column: "Destination",
            busiest_queues: "Busiest subscribed destinations",
            places: Some("Destinations"),
            consumer_tag: Some("subscription"),
            ..Terms::GENERAL
        },
    },
    ports: &[61613, 61614, 15674, 15673],
    alpn: None,
    wireshark_prefix: None,
    // A broker may let its clients leave out the `CONNECT`, so any frame can be the first.
    beginning: Beginning::Syn,
    greets: search::greets,
    finds: search::finds,
    plain_heartbeat: Some(b"\n"),
    earlier_bytes: EarlierBytes::Useless,
    decoder: |context| Box::new(Stomp::new(context)),
    // Any other header is masked if its name means a credential.
    credentials: &[
        Credential {
            method: Verb::Connect.name(),
            argument: "passcode",
        },
        Credential {
            method: Verb::Stomp.name(),
            argument: "passcode",
        },
    ],
    structure: Structure {
        properties: &["content_type", "content_encoding", "message_id", "reply_to"],
        message_arguments: &[
            "destination",
            "subscription",
            "message_id",
            "ack_id",
            "transaction",
            "receipt",
        ],
        quotes_data: |_, name| matches!(name, b"selector" | b"headers" | b"repeated_headers"),
        error_texts: |_, _| &[],
    },
    vocabulary,
    store: None,
};

/// The fields that hold the headers which have none of their own.
const OTHER_HEADERS: &[FieldDefinition] = definitions![headers: Table, repeated_headers: Table];

/// Says what a command's argument is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"destination" => ArgumentRole::Subject,
        b"prefetch_count" => ArgumentRole::Quantity,
        b"id" | b"message_id" | b"subscription" | b"session" => ArgumentRole::Identifier,
        b"message" | b"details" => ArgumentRole::Reason,
        b"receipt" | b"receipt_id" | b"transaction" => ArgumentRole::Counter,
        b"ack_id" | b"content_type" | b"server" => ArgumentRole::Bookkeeping,
        _ => ArgumentRole::Detail,
    }
}

/// Lists the names that a filter may use.
fn vocabulary() -> Vocabulary {
    let commands = Verb::ALL.iter().map(|&(verb, method)| {
        let mut arguments: Vec<_> = verb.arguments().iter().map(definition).collect();
        match verb {
            Verb::Message => arguments.extend(definitions![ack_id: Text]),
            Verb::Error => arguments.extend(definitions![details: Text]),
            _ => {}
        }
        if !verb.carries_message() {
            arguments.extend(OTHER_HEADERS);
        }
        CommandDefinition { method, arguments }
    });
    let properties = message::PROPERTIES.iter().map(definition);
    Vocabulary {
        frame_types: vec![FrameType::COMMAND, FrameType::HEARTBEAT],
        commands: commands.collect(),
        envelope: message::ENVELOPE.to_vec(),
        properties: properties.chain(OTHER_HEADERS.iter().copied()).collect(),
    }
}

fn definition(&name: &HeaderName) -> FieldDefinition {
    FieldDefinition {
        name: name.field(),
        holds: match name {
            HeaderName::PrefetchCount => Holds::Number,
            _ => Holds::Text,
        },
    }
}
