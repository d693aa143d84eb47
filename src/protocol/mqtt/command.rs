//! Reports a packet as a command, with its fields as the arguments.

use super::connect::{Connect, Will};
use super::header::PacketType;
use super::packet::{Content, Filter, Packet};
use super::properties::{self, Subject};
use super::reason;
use super::version::Version;
use crate::model::{
    Command, Disclosure, Effect, Field, FieldDefinition, Fields, Purpose, Put, Scope, Sensitive,
    Side, Turn, Value, Visitor, Wire, definitions,
};
use crate::protocol::Emitter;

const EVERY_SUBJECT: &[Subject] = &[Subject::Message, Subject::Envelope, Subject::Control];

/// A packet with the bytes that it was read from, which stop at the first hole.
#[derive(Clone, Copy)]
pub struct Received<'a> {
    pub packet: &'a Packet<'a>,
    pub bytes: &'a [u8],
}

impl Received<'_> {
    /// Reports any packet but a PUBLISH.
    pub fn emit(self, effects: &[Effect<'_>], out: &mut Emitter<'_>) {
        let disclosure = out.context.disclosure;
        let args = |visitor: &mut dyn Visitor| show(self.packet, disclosure, visitor);
        self.emit_with(&args, effects, out);
    }

    /// Reports the packet with these arguments.
    pub fn emit_with(self, args: &dyn Fields, effects: &[Effect<'_>], out: &mut Emitter<'_>) {
        let packet_type = self.packet.header.packet_type;
        out.command(Command {
            method: packet_type.name(),
            args,
            channel: None,
            scope: Scope::default(),
            purpose: purpose(packet_type, out.from),
            turn: turn(self.packet),
            effects,
            wire: Wire::new(&[self.bytes]),
        });
    }
}

fn purpose(packet_type: PacketType, from: Side) -> Purpose {
    use PacketType as Type;
    match packet_type {
        Type::Connect | Type::ConnAck | Type::Disconnect | Type::Auth => Purpose::Connection,
        Type::Publish if from == Side::Client => Purpose::Publish,
        Type::Publish => Purpose::Deliver,
        Type::PubAck | Type::PubRec | Type::PubRel | Type::PubComp => Purpose::Settle,
        Type::Subscribe | Type::SubAck | Type::Unsubscribe | Type::UnsubAck => Purpose::Control,
        Type::PingReq | Type::PingResp => Purpose::KeepAlive,
    }
}

/// Pairs an answer with the request of its type that has the same packet id. The ledger pairs a
/// PUBLISH with its acknowledgement.
fn turn(packet: &Packet<'_>) -> Turn {
    use PacketType as Type;
    let key = |request: Type| (request as u64) << 16 | u64::from(packet.packet_id.unwrap_or(0));
    match packet.header.packet_type {
        request @ (Type::Connect
        | Type::PubRel
        | Type::Subscribe
        | Type::Unsubscribe
        | Type::PingReq) => Turn::Asks(key(request)),
        Type::ConnAck => Turn::Answers(key(Type::Connect)),
        Type::PubComp => Turn::Answers(key(Type::PubRel)),
        Type::SubAck => Turn::Answers(key(Type::Subscribe)),
        Type::UnsubAck => Turn::Answers(key(Type::Unsubscribe)),
        Type::PingResp => Turn::Answers(key(Type::PingReq)),
        Type::Publish | Type::PubAck | Type::PubRec | Type::Disconnect | Type::Auth => Turn::OneWay,
    }
}

/// Lists the arguments that [`show`] can give a packet of this type.
pub fn arguments(packet_type: PacketType) -> Vec<FieldDefinition> {
    let own: &[FieldDefinition] = match packet_type {
        PacketType::Connect => definitions![
            client_id: Text, version: Text, clean_session: Flag, keep_alive: Number,
            user_name: Text, password: Text,
            will_topic: Text, will_qos: Number, will_retain: Flag, will_size: Number,
            will_payload: Text, will_properties: Table,
        ],
        PacketType::ConnAck => definitions![session_present: Flag, code: Number, reason: Text],
        PacketType::Subscribe => definitions![
            packet_id: Number, filters: Text, qos: Number,
            no_local: Flag, retain_as_published: Flag, retain_handling: Number,
        ],
        PacketType::Unsubscribe => definitions![packet_id: Number, filters: Text],
        PacketType::SubAck | PacketType::UnsubAck => definitions![packet_id: Number, codes: Number],
        _ => definitions![packet_id: Number, code: Number, reason: Text],
    };
    [own, &properties::fields_about(EVERY_SUBJECT)].concat()
}

fn show(packet: &Packet<'_>, disclosure: Disclosure, visitor: &mut dyn Visitor) {
    visitor.put_some("packet_id", packet.packet_id);
    let show_code = |code: u8, visitor: &mut dyn Visitor| {
        let (name, _) = reason::meaning(packet.header.packet_type, code);
        visitor.put("code", code);
        visitor.put_some("reason", name);
    };
    match packet.content {
        Content::Connect(ref connect) => show_connect(connect, disclosure, visitor),
        Content::ConnAck {
            session_present,
            code,
        } => {
            visitor.put("session_present", session_present);
            show_code(code, visitor);
        }
        Content::Filters(filters) => show_filters(|| filters.iter(), packet, visitor),
        Content::Codes(codes) => show_list("codes", || codes.iter().copied(), visitor),
        Content::Code(Some(code)) => show_code(code, visitor),
        Content::Code(None) | Content::Publish(_) => {}
    }
    let properties = packet.properties;
    properties.show(EVERY_SUBJECT, disclosure.secrets, visitor);
}

fn show_connect(connect: &Connect<'_>, disclosure: Disclosure, visitor: &mut dyn Visitor) {
    visitor.field(Field::new("client_id", connect.client_id).at(connect.client_id));
    visitor.put_some("version", connect.version_name());
    visitor.put("clean_session", connect.clean_session);
    visitor.put("keep_alive", connect.keep_alive);
    visitor.put_some(
        "user_name",
        connect.shown_user(disclosure.secrets).as_deref(),
    );
    if let Some(password) = connect.password {
        visitor.field(Field::new("password", password).at(password));
    }
    if let Some(will) = &connect.will {
        show_will(will, disclosure, visitor);
    }
}

fn show_will(will: &Will<'_>, disclosure: Disclosure, visitor: &mut dyn Visitor) {
    visitor.field(Field::new("will_topic", will.topic).at(will.topic));
    visitor.put("will_qos", will.qos);
    visitor.put("will_retain", will.retain);
    visitor.put("will_size", will.payload.len());
    if !disclosure.hides(Sensitive::Body) {
        visitor.field(Field::new("will_payload", will.payload).at(will.payload));
    }
    if will.properties.iter().next().is_some() {
        let properties = |visitor: &mut dyn Visitor| {
            will.properties
                .show(EVERY_SUBJECT, disclosure.secrets, visitor)
        };
        visitor.put("will_properties", Value::Map(&properties));
    }
}

/// Shows the filters as a list, and each of their options as another list in the same order.
fn show_filters<'a, I: Iterator<Item = Filter<'a>>>(
    filters: impl Fn() -> I,
    packet: &Packet<'_>,
    visitor: &mut dyn Visitor,
) {
    const NO_LOCAL: u8 = 0x04;
    const RETAIN_AS_PUBLISHED: u8 = 0x08;
    const RETAIN_HANDLING: u8 = 0x30;
    const RETAIN_HANDLING_SHIFT: u32 = RETAIN_HANDLING.trailing_zeros();

    show_list("filters", || filters().map(|filter| filter.text), visitor);
    if packet.header.packet_type == PacketType::Unsubscribe {
        return;
    }
    show_list("qos", || filters().filter_map(Filter::qos), visitor);
    let options = |bits| filters().filter_map(move |filter| Some(filter.options? & bits));
    let is_used = |bits| packet.version == Version::V5 && options(bits).any(|set| set != 0);
    for (name, flag) in [
        ("no_local", NO_LOCAL),
        ("retain_as_published", RETAIN_AS_PUBLISHED),
    ] {
        if is_used(flag) {
            show_list(name, || options(flag).map(|set| set != 0), visitor);
        }
    }
    if is_used(RETAIN_HANDLING) {
        let handling = || options(RETAIN_HANDLING).map(|set| set >> RETAIN_HANDLING_SHIFT);
        show_list("retain_handling", handling, visitor);
    }
}

fn show_list<'a, I: Iterator<Item: Into<Value<'a>>>>(
    name: &str,
    items: impl Fn() -> I,
    visitor: &mut dyn Visitor,
) {
    let list = |visitor: &mut dyn Visitor| {
        for item in items() {
            visitor.field(Field::new("", item));
        }
    };
    visitor.put(name, Value::List(&list));
}
