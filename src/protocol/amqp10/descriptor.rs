//! What the rest of the program knows about AMQP 1.0.

use super::composites::CompositeId;
use super::frame::FrameKind;
use super::structure::STRUCTURE;
use super::{Amqp10, management, message, probe, sections};
use crate::model::{
    ArgumentRole, Cadence, ConsumerIdentity, FrameType, GoodbyeRule, HeartbeatRule, Named,
    Protocol, Routing, Tags, Terms,
};
use crate::protocol::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Vocabulary,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    protocol: &Protocol {
        name: "amqp-1.0",
        title: "AMQP 1.0",
        goodbye: GoodbyeRule::Expected,
        heartbeats: HeartbeatRule::Negotiated(Cadence::PerSide {
            beats: 2,
            fewest_broker_beats: 2,
        }),
        routing: Routing::Addresses,
        tags: Tags::OnTheWire,
        consumer_identity: ConsumerIdentity::TagAndQueue,
        argument_role,
        short_names: &[("delivery_tag", "tag")],
        advice: &[],
        terms: &Terms::GENERAL,
    },
    ports: &[5672, 5671],
    alpn: Some("amqp"),
    wireshark_prefix: Some("amqp"),
    beginning: Beginning::Greeting,
    greets: probe::probe_opening,
    finds: probe::find_frame,
    plain_heartbeat: None,
    earlier_bytes: EarlierBytes::Useless,
    decoder: |context| Box::new(Amqp10::new(context)),
    credentials: &[
        Credential {
            method: "sasl-init",
            argument: "initial_response",
        },
        Credential {
            method: "sasl-response",
            argument: "response",
        },
        Credential {
            method: "sasl-challenge",
            argument: "challenge",
        },
        Credential {
            method: "sasl-outcome",
            argument: "additional_data",
        },
    ],
    structure: STRUCTURE,
    vocabulary,
    store: None,
};

/// Says what the field of this name is for, which decides how the views show it.
fn argument_role(name: &[u8]) -> ArgumentRole {
    match name {
        b"source" | b"target" => ArgumentRole::Subject,
        b"link_credit" | b"idle_time_out" => ArgumentRole::Quantity,
        b"name" | b"container_id" | b"delivery_id" => ArgumentRole::Identifier,
        b"error" | b"code" => ArgumentRole::Reason,
        b"role"
        | b"handle"
        | b"handle_max"
        | b"remote_channel"
        | b"next_incoming_id"
        | b"next_outgoing_id"
        | b"incoming_window"
        | b"outgoing_window"
        | b"delivery_count"
        | b"snd_settle_mode"
        | b"rcv_settle_mode"
        | b"offered_capabilities"
        | b"desired_capabilities" => ArgumentRole::Bookkeeping,
        _ => ArgumentRole::Detail,
    }
}

/// Lists every name that this decoder can put into a record.
fn vocabulary() -> Vocabulary {
    let fields = |id: CompositeId| id.definition().fields;
    let commands = CompositeId::ALL
        .iter()
        .filter(|id| id.is_performative() || id.is_sasl());
    let commands = commands.map(|&id| CommandDefinition {
        method: id.definition().name,
        arguments: match id {
            CompositeId::Transfer => [fields(id), management::TRANSFER_ARGUMENTS].concat(),
            _ => fields(id).to_vec(),
        },
    });
    Vocabulary {
        frame_types: FrameKind::names().map(FrameType).collect(),
        commands: commands.collect(),
        envelope: message::ENVELOPE.to_vec(),
        properties: [
            fields(CompositeId::Header),
            fields(CompositeId::Properties),
            sections::MAP_SECTIONS,
        ]
        .concat(),
    }
}
