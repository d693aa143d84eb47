//! A message, published or dispatched, with its JMS view.

use super::body::{Loss, Payload};
use super::layout::{self, MESSAGE, get};
use super::object::{Item, Object};
use super::primitives::Primitives;
use crate::content::java;
use crate::content::jms::{Headers, Jms, MessageType};
use crate::limits::INFLATED;
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::cursor::Flaw;

/// What the command and the conversation say of a message.
pub struct Envelope<'a> {
    pub kind: Kind,
    pub consumer: Option<&'a [u8]>,
    pub queue: Option<&'a [u8]>,
    pub receipt: Receipt,
    pub transaction: Option<Transaction>,
}

/// The frame that carried a message.
#[derive(Clone, Copy)]
pub struct Carrier<'a> {
    pub frame: &'a [u8],
    pub wire: Wire<'a>,
    /// As much of the content as was kept, if it was reached.
    pub content: Option<&'a [u8]>,
    pub loss: Loss,
}

impl Carrier<'_> {
    /// Counts a flaw within a field's bytes from the start of the frame.
    pub fn placed(&self, field: Item<'_>, flaw: Flaw) -> Flaw {
        let start = field
            .bytes()
            .and_then(|bytes| self.frame.element_offset(bytes.first()?));
        Flaw {
            at: start.unwrap_or(0) + flaw.at,
            ..flaw
        }
    }
}

pub fn type_of(message: Object<'_>) -> MessageType {
    match message.code {
        24 => MessageType::Bytes,
        25 => MessageType::Map,
        26 => MessageType::Object,
        27 => MessageType::Stream,
        28 => MessageType::Text,
        _ => MessageType::Plain,
    }
}

pub fn announce(
    message: Object<'_>,
    envelope: Envelope<'_>,
    carrier: &Carrier<'_>,
    out: &mut Emitter<'_>,
) {
    let (message_type, secrets) = (type_of(message), out.secrets());
    let compressed = get!(message, MESSAGE.compressed).flag();
    let payload = match carrier.content {
        _ if get!(message, MESSAGE.content).is_null() => Some(Payload::null()),
        content => {
            content.and_then(|content| Payload::of(content, message_type, compressed, carrier.loss))
        }
    };
    let Some(payload) = payload else {
        return out.unread();
    };
    if payload.is_bomb {
        out.fault(Fault::Limit(&INFLATED));
    }
    let failure = check_properties(message, carrier, out).map(java::utf8);
    let original = get!(message, MESSAGE.original_destination).id();

    let (correlation_id, jms_type) = (
        get!(message, MESSAGE.correlation_id).text(),
        get!(message, MESSAGE.type).bytes(),
    );
    let headers = Headers {
        destination: get!(message, MESSAGE.destination).id(),
        persistent: get!(message, MESSAGE.persistent).flag(),
        message_id: get!(message, MESSAGE.message_id).id(),
        timestamp: get!(message, MESSAGE.timestamp).int(),
        correlation_id: correlation_id.as_deref(),
        reply_to: get!(message, MESSAGE.reply_to).id(),
        redelivered: get!(message, MESSAGE.redelivery_counter)
            .int()
            .map(|count| count > 0),
        jms_type: None,
        expiration: get!(message, MESSAGE.expiration).int(),
        priority: get!(message, MESSAGE.priority).int(),
    };
    let is_object = message_type == MessageType::Object && payload.error.is_none();
    out.message(&Message {
        envelope: &|visitor: &mut dyn Visitor| {
            visitor.put_some("address", headers.destination);
            visitor.put_some(
                "redelivered",
                headers
                    .redelivered
                    .filter(|_| envelope.kind == Kind::Deliver),
            );
        },
        properties: &|visitor: &mut dyn Visitor| properties(message, visitor),
        jms: Some(&|visitor: &mut dyn Visitor| {
            let jms_type = jms_type.map(java::utf8);
            let headers = Headers {
                jms_type: jms_type.as_deref(),
                ..headers
            };
            let properties = &|visitor: &mut dyn Visitor| jms_properties(message, visitor);
            jms(
                Jms {
                    message_type,
                    headers,
                    properties,
                    secrets,
                    body: Ok(None),
                },
                &payload,
                visitor,
            );
        }),
        wire: carrier.wire,
        route: Route {
            exchange: None,
            key: headers.destination.unwrap_or_default(),
        },
        consumer: envelope.consumer,
        queue: envelope.queue,
        sharing: envelope.queue.map_or(Sharing::Queue, sharing),
        message_id: headers.message_id,
        correlation_id: headers.correlation_id,
        reply_to: headers.reply_to,
        redelivered: headers.redelivered == Some(true),
        receipt: envelope.receipt,
        transaction: envelope.transaction,
        death: failure
            .as_deref()
            .zip(original)
            .map(|(reason, queue)| Death {
                reason,
                queue,
                route: Some(Route {
                    exchange: None,
                    key: queue,
                }),
                rejections: 1,
            }),
        ..Message::new(
            envelope.kind,
            Body {
                content_type: is_object.then_some(b"application/x-java-serialized-object"),
                ..payload.body()
            },
        )
    });
}

/// Returns the reason for which the broker moved the message to a dead-letter queue, if it did.
fn check_properties<'a>(
    message: Object<'a>,
    carrier: &Carrier<'_>,
    out: &mut Emitter<'_>,
) -> Option<&'a [u8]> {
    let (bytes, mut failure) = (get!(message, MESSAGE.properties).bytes()?, None);
    let checked = Primitives::map(bytes).check(|entry| {
        if entry.name == b"dlqDeliveryFailureCause" {
            failure = entry.text();
        }
    });
    if let Err(flaw) = checked {
        out.flaw(carrier.placed(get!(message, MESSAGE.properties), flaw));
    }
    failure
}

pub const ENVELOPE: &[FieldDefinition] = definitions![address: Text, redelivered: Flag];

/// The fields of a message that are shown as its properties, each with its place in the layout.
/// They go by the names that AMQP 1.0 has for them, where it has one.
pub const PROPERTIES: &[(&str, usize)] = &[
    ("durable", layout::place(MESSAGE, "persistent")),
    ("priority", layout::place(MESSAGE, "priority")),
    (
        "delivery_count",
        layout::place(MESSAGE, "redelivery_counter"),
    ),
    ("message_id", layout::place(MESSAGE, "message_id")),
    ("user_id", layout::place(MESSAGE, "user_id")),
    ("subject", layout::place(MESSAGE, "type")),
    ("reply_to", layout::place(MESSAGE, "reply_to")),
    ("correlation_id", layout::place(MESSAGE, "correlation_id")),
    ("absolute_expiry_time", layout::place(MESSAGE, "expiration")),
    ("creation_time", layout::place(MESSAGE, "timestamp")),
    ("group_id", layout::place(MESSAGE, "group_id")),
    ("group_sequence", layout::place(MESSAGE, "group_sequence")),
    (
        "original_destination",
        layout::place(MESSAGE, "original_destination"),
    ),
    ("data_structure", layout::place(MESSAGE, "data_structure")),
    ("headers", layout::place(MESSAGE, "properties")),
];

/// Shows the properties that are set. For most numbers, zero means that it is not.
fn properties(message: Object<'_>, visitor: &mut dyn Visitor) {
    let group = get!(message, MESSAGE.group_id);
    for &(name, place) in PROPERTIES {
        let item = message.at(place);
        let is_set = match name {
            "priority" => true,
            "group_sequence" => !group.is_null(),
            "message_id" => item.id().is_some(),
            _ => item.int() != Some(0),
        };
        if is_set && visitor.wants(name) {
            item.show(name, MESSAGE[place].kind, visitor);
        }
    }
}

/// JMS counts some of the message's fields among its properties.
fn jms_properties(message: Object<'_>, visitor: &mut dyn Visitor) {
    let set: &dyn Fields = &Primitives::map(
        get!(message, MESSAGE.properties)
            .bytes()
            .unwrap_or_default(),
    );
    set.walk(visitor);
    let (group, user) = (
        get!(message, MESSAGE.group_id).text(),
        get!(message, MESSAGE.user_id).text(),
    );
    let sequence = get!(message, MESSAGE.group_sequence)
        .int()
        .filter(|_| group.is_some());
    for (name, value, wire_type) in [
        (
            "JMSXGroupID",
            group.as_deref().map(Value::Text),
            WireType::String,
        ),
        ("JMSXGroupSeq", sequence.map(Value::Int), WireType::Int),
        (
            "JMSXUserID",
            user.as_deref().map(Value::Text),
            WireType::String,
        ),
    ] {
        if let Some(value) = value.filter(|_| set.get(name, |_| ()).is_none()) {
            visitor.field(Field::new(name, value).typed(wire_type));
        }
    }
}

fn jms(bodiless: Jms<'_>, payload: &Payload<'_>, visitor: &mut dyn Visitor) {
    let body = payload.body();
    if payload.is_null
        || !body.is_whole()
        || !(visitor.wants("body") || visitor.wants("decode_error"))
    {
        return bodiless.walk(visitor);
    }
    let (map, stream) = (Primitives::map(body.bytes), Primitives::stream(body.bytes));
    let object;
    let explain = |Flaw { at, problem }| {
        format!(
            "not a valid {}: at byte {at}, {problem}",
            bodiless.message_type
        )
    };
    let value = match bodiless.message_type {
        _ if let Some(error) = payload.error => Err(error.into()),
        MessageType::Text => Ok(Value::Text(body.bytes)),
        MessageType::Bytes | MessageType::Plain => Ok(Value::Bytes(body.bytes)),
        _ if Mask::is_filler(body.bytes) => Ok(Value::Null),
        MessageType::Map => map.check(drop).map(|_| Value::Map(&map)).map_err(explain),
        MessageType::Stream => stream
            .check(drop)
            .map(|_| Value::List(&stream))
            .map_err(explain),
        MessageType::Object => {
            object = java::read(body.bytes);
            object.as_ref().map(Node::value).map_err(String::clone)
        }
    };
    let body = value
        .as_ref()
        .map(|&value| Some(value).filter(|value| !matches!(value, Value::Null)));
    Jms {
        body: body.map_err(String::as_str),
        ..bodiless
    }
    .walk(visitor);
}

pub fn sharing(destination: &[u8]) -> Sharing {
    let is_topic = destination.starts_with(b"topic:") || destination.starts_with(b"temp-topic:");
    if is_topic {
        Sharing::Copies
    } else {
        Sharing::Queue
    }
}
