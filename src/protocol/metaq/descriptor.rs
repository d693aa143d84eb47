//! What the rest of the program knows about MetaQ.

use super::line::{Arg, Verb};
use super::segment::Segment;
use super::{MetaQ, record, search};
use crate::model::{
    ArgumentRole, ConsumerIdentity, FieldDefinition, FrameType, GoodbyeRule, HeartbeatRule, Holds,
    Named, Protocol, Routing, Tags, Terms, definitions,
};
use crate::protocol::{
    Beginning, CommandDefinition, Descriptor, EarlierBytes, Store, Structure, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "metaq",
        title: "MetaQ",
        goodbye: GoodbyeRule::Optional,
        heartbeats: HeartbeatRule::Never,
        routing: Routing::Addresses,
        tags: Tags::NumberedByUs,
        consumer_identity: ConsumerIdentity::ChannelTagAndQueue,
        argument_role,
        short_names: &[],
        advice: &[],
        terms: &Terms::GENERAL,
    },
    ports: &[8123],
    alpn: None,
    wireshark_prefix: None,
    beginning: Beginning::Syn,
    greets: search::greets,
    finds: search::finds,
    plain_heartbeat: None,
    earlier_bytes: EarlierBytes::Salvaged,
    decoder: |context| Box::new(MetaQ::new(context)),
    // MetaQ has no login.
    credentials: &[],
    // A checksum is left out, because it would let a reader test guesses at a body.
    structure: Structure {
        properties: &["message_id", "flag", "checksum_ok"],
        message_arguments: &[
            "topic",
            "partition",
            "length",
            "flag",
            "message_id",
            "transaction_key",
            "opaque",
        ],
        quotes_data: |_, _| false,
        error_texts: |_, _| &[],
    },
    vocabulary,
    store: Some(Store {
        title: "MetaQ segment",
        // A broker that archives its old segments adds `.arc` to their names.
        suffixes: &[".meta", ".meta.arc"],
        open: |file, disclosure| {
            let segment = Segment::new(file.content, file.path, file.folder, disclosure)?;
            Ok(Box::new(segment))
        },
    }),
};

/// Says what a command's argument is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"type" | b"topic" => ArgumentRole::Subject,
        b"session_id" | b"message_id" => ArgumentRole::Identifier,
        b"code" | b"text" => ArgumentRole::Reason,
        b"length" => ArgumentRole::Bookkeeping,
        b"opaque" => ArgumentRole::Counter,
        _ => ArgumentRole::Detail,
    }
}

/// Lists the names that a filter may use. Which arguments a line has is known only once it has been
/// read, so each verb is listed with all of them.
fn vocabulary() -> Vocabulary {
    let line_arguments = Arg::ALL.iter().map(|&(arg, name)| FieldDefinition {
        name,
        holds: if arg.is_shown_as_text() {
            Holds::Text
        } else {
            Holds::Number
        },
    });
    let text_of_a_result = definitions![text: Text];
    let arguments: Vec<_> = line_arguments.chain(*text_of_a_result).collect();
    let commands = Verb::names().map(|method| CommandDefinition {
        method,
        arguments: arguments.clone(),
    });
    Vocabulary {
        frame_types: vec![FrameType::COMMAND],
        commands: commands.collect(),
        envelope: record::ENVELOPE.to_vec(),
        properties: record::PROPERTIES.to_vec(),
    }
}
