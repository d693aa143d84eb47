//! Reports a message that a client has published, or that a broker has dispatched.

use super::body::{ContentLoss, Payload};
use super::jms::{self, JmsView};
use super::layout::{get, index_of};
use super::object::Object;
use super::primitives::Primitives;
use super::table::MESSAGE;
use crate::content::java;
use crate::content::jms::{Headers, MessageType};
use crate::limits::INFLATED;
use crate::model::{
    Body, Death, Fault, FieldDefinition, Kind, Message, PUBLISHER_HEADERS, Put, Receipt, Route,
    Sharing, Transaction, Visitor, Wire, creation_time, definitions,
};
use crate::protocol::Emitter;
use crate::protocol::destination;
use crate::util::cursor::Flaw;

/// The fields that are shown as a message's envelope.
pub const ENVELOPE: &[FieldDefinition] = definitions![address: Text, redelivered: Flag];

/// The fields that are shown as a message's properties, each with its index in the layout. They go
/// by the names that AMQP 1.0 has for them, where it has one.
pub const PROPERTIES: &[(&str, usize)] = &[
    ("durable", index_of(MESSAGE, "persistent")),
    ("priority", index_of(MESSAGE, "priority")),
    ("delivery_count", index_of(MESSAGE, "redelivery_counter")),
    ("message_id", index_of(MESSAGE, "message_id")),
    ("user_id", index_of(MESSAGE, "user_id")),
    ("subject", index_of(MESSAGE, "type")),
    ("reply_to", index_of(MESSAGE, "reply_to")),
    ("correlation_id", index_of(MESSAGE, "correlation_id")),
    ("absolute_expiry_time", index_of(MESSAGE, "expiration")),
    ("creation_time", index_of(MESSAGE, "timestamp")),
    ("group_id", index_of(MESSAGE, "group_id")),
    ("group_sequence", index_of(MESSAGE, "group_sequence")),
    (
        "original_destination",
        index_of(MESSAGE, "original_destination"),
    ),
    ("data_structure", index_of(MESSAGE, "data_structure")),
    ("headers", index_of(MESSAGE, "properties")),
];

/// What is known of a message from the command around it and from the commands before that.
pub struct Envelope<'a> {
    /// Whether the message is published or delivered.
    pub kind: Kind,
    /// The id of the consumer that it is dispatched to.
    pub consumer: Option<&'a [u8]>,
    /// The destination that it is dispatched from.
    pub queue: Option<&'a [u8]>,
    /// The tag that we gave it, if its receiver is to settle it.
    pub receipt: Receipt,
    pub transaction: Option<Transaction>,
    /// Whether to search the message for the name of its publisher.
    pub seeks_publisher: bool,
}

/// The bytes that a command was read from.
#[derive(Clone, Copy)]
pub struct RawFrame<'a> {
    pub bytes: &'a [u8],
    /// The same bytes with their masks, as views may show them.
    pub wire: Wire<'a>,
    /// As much of the message's content as was kept, if reading got that far.
    pub content: Option<&'a [u8]>,
    /// What that content lacks.
    pub loss: ContentLoss,
}

impl RawFrame<'_> {
    /// Takes a flaw whose position counts from the start of `field`, which is a slice of the frame,
    /// and makes it count from the start of the frame.
    pub fn locate(&self, field: &[u8], flaw: Flaw) -> Flaw {
        let field_start = field
            .first()
            .and_then(|first| self.bytes.element_offset(first));
        Flaw {
            at: field_start.unwrap_or(0) + flaw.at,
            ..flaw
        }
    }
}

/// Reports a message, or reports it as unread if too little of it was captured.
pub fn emit(
    message: Object<'_>,
    envelope: Envelope<'_>,
    frame: &RawFrame<'_>,
    out: &mut Emitter<'_>,
) {
    let message_type = jms::message_type(message);
    let Some(payload) = decode_payload(message, message_type, frame) else {
        out.unread();
        return;
    };
    if payload.exceeds_limit {
        out.fault(Fault::Limit(&INFLATED));
    }
    let is_java_object = message_type == MessageType::Object && payload.error.is_none();
    let body = Body {
        content_type: is_java_object.then_some(b"application/x-java-serialized-object"),
        ..payload.body()
    };

    let failure_cause = check_properties(message, frame, out).map(java::utf8);
    let death = failure_cause
        .as_deref()
        .and_then(|cause| death(message, cause));

    let correlation_id = get!(message, MESSAGE.correlation_id).text();
    let headers = Headers {
        correlation_id: correlation_id.as_deref(),
        ..jms::plain_headers(message)
    };
    let show_envelope = |visitor: &mut dyn Visitor| {
        visitor.put_some("address", headers.destination);
        if envelope.kind == Kind::Deliver {
            visitor.put_some("redelivered", headers.redelivered);
        }
    };
    let jms_view = JmsView {
        message,
        headers: &headers,
        payload: &payload,
        secrets: out.secrets(),
    };

    out.message(&Message {
        envelope: &show_envelope,
        properties: &|visitor: &mut dyn Visitor| show_properties(message, visitor),
        jms: Some(&jms_view),
        wire: frame.wire,
        route: Route {
            exchange: None,
            key: headers.destination.unwrap_or_default(),
        },
        translated_route: headers.destination.and_then(destination::common_route),
        consumer: envelope.consumer,
        queue: envelope.queue,
        sharing: envelope.queue.map_or(Sharing::Queue, sharing),
        message_id: headers.message_id,
        correlation_id: headers.correlation_id,
        reply_to: headers.reply_to,
        redelivered: headers.redelivered == Some(true),
        receipt: envelope.receipt,
        transaction: envelope.transaction,
        death,
        created: headers.timestamp.and_then(creation_time),
        publisher: envelope
            .seeks_publisher
            .then(|| publisher(message))
            .flatten(),
        ..Message::new(envelope.kind, body)
    });
}

/// Returns the name that a message's publisher gives itself in a property. Failing that, it returns
/// the id of its connection, which has the name of its host in it.
fn publisher(message: Object<'_>) -> Option<&[u8]> {
    let properties = get!(message, MESSAGE.properties)
        .bytes()
        .unwrap_or_default();
    let mut name = None;
    // Any flaw is reported by `check_properties`.
    let _ = Primitives::map(properties).for_each(|entry| {
        if PUBLISHER_HEADERS
            .iter()
            .any(|header| header.as_bytes() == entry.name)
        {
            name = name.or(entry.text().filter(|text| !text.is_empty()));
        }
    });
    // A producer's id is its connection's, followed by the numbers of its session and of itself.
    let producer = get!(message, MESSAGE.producer_id).id();
    name.or_else(|| producer?.rsplitn(3, |&byte| byte == b':').nth(2))
}

/// Decodes the message's content. Returns `None` if not even the size of its body is known.
fn decode_payload<'a>(
    message: Object<'_>,
    message_type: MessageType,
    frame: &RawFrame<'a>,
) -> Option<Payload<'a>> {
    if get!(message, MESSAGE.content).is_null() {
        return Some(Payload::null());
    }
    let compressed = get!(message, MESSAGE.compressed).flag();
    Payload::decode(frame.content?, message_type, compressed, frame.loss)
}

/// Checks the properties that the application and the broker have set, and reports any flaw.
/// Returns the reason for which the broker moved the message to a dead-letter queue, if it did.
fn check_properties<'a>(
    message: Object<'a>,
    frame: &RawFrame<'_>,
    out: &mut Emitter<'_>,
) -> Option<&'a [u8]> {
    let properties = get!(message, MESSAGE.properties).bytes()?;
    let mut failure_cause = None;
    let result = Primitives::map(properties).for_each(|entry| {
        if entry.name == b"dlqDeliveryFailureCause" {
            failure_cause = entry.text();
        }
    });
    if let Err(flaw) = result {
        out.flaw(frame.locate(properties, flaw));
    }
    failure_cause
}

/// Describes how a message came to be in a dead-letter queue, if it says where it was before.
fn death<'a>(message: Object<'a>, reason: &'a [u8]) -> Option<Death<'a>> {
    let queue = get!(message, MESSAGE.original_destination).id()?;
    Some(Death {
        reason,
        queue,
        route: destination::common_route(queue),
        rejections: 1,
    })
}

/// Shows those of [`PROPERTIES`] that are set. For most numbers, zero means that it is not set.
fn show_properties(message: Object<'_>, visitor: &mut dyn Visitor) {
    for &(name, index) in PROPERTIES {
        let value = message.field(index);
        let is_set = match name {
            "priority" => true,
            "group_sequence" => !get!(message, MESSAGE.group_id).is_null(),
            "message_id" => value.id().is_some(),
            _ => value.int() != Some(0),
        };
        if is_set && visitor.wants(name) {
            value.show(name, MESSAGE[index].kind, visitor);
        }
    }
}

/// Returns how a destination hands its messages to its consumers: a topic gives each of them a
/// copy, and a queue gives each message to one.
pub fn sharing(destination: &[u8]) -> Sharing {
    let is_topic = destination.starts_with(b"topic:") || destination.starts_with(b"temp-topic:");
    if is_topic {
        Sharing::Copies
    } else {
        Sharing::Queue
    }
}
