//! Reports the message in a `SEND` or a `MESSAGE`.

use std::borrow::Cow;

use super::broker::{Broker, TEMP_QUEUE, common_route, queue_address};
use super::frame::Frame;
use super::header_name::HeaderName;
use super::headers::Headers;
use crate::model::{
    Body, Death, FieldDefinition, Ids, Kind, Message, PUBLISHER_HEADERS, Put, Receipt, ReplyWanted,
    Route, Sharing, Transaction, Visitor, Wire, creation_time, definitions,
};
use crate::protocol::Emitter;
use crate::protocol::percent_encoding::percent_decode;

/// The fields that are shown as a message's envelope.
pub const ENVELOPE: &[FieldDefinition] = definitions![address: Text, redelivered: Flag];

/// The headers that are shown as properties of their own.
pub const PROPERTIES: &[HeaderName] = &[
    HeaderName::ContentType,
    HeaderName::ContentEncoding,
    HeaderName::MessageId,
    HeaderName::CorrelationId,
    HeaderName::ReplyTo,
];

/// What is known of a message from the frames before it.
pub struct Envelope<'a> {
    pub kind: Kind,
    pub broker: Broker,
    /// Its destination, in the one spelling that [`Broker::address`] gives it.
    pub address: &'a [u8],
    /// The id of the subscription that it is delivered to.
    pub consumer: Option<&'a [u8]>,
    pub sharing: Sharing,
    pub receipt: Receipt,
    pub transaction: Option<Transaction>,
    /// Whether to search the message for the name of its publisher.
    pub seeks_publisher: bool,
}

/// Reports the message in a frame whose command has been reported.
pub fn emit(frame: &Frame<'_>, envelope: Envelope<'_>, out: &mut Emitter<'_>) {
    let headers = &frame.headers;
    let is_delivery = envelope.kind == Kind::Deliver;
    let redelivered = is_delivery && headers.is(HeaderName::Redelivered, "true");
    let show_envelope = |visitor: &mut dyn Visitor| {
        visitor.put_some("address", headers.get(HeaderName::Destination).as_deref());
        if is_delivery {
            visitor.put("redelivered", redelivered);
        }
    };
    let secrets = out.secrets();
    // In a `SEND`, `message-id` is a header of the application's, which the broker replaces.
    let is_property =
        |name| PROPERTIES.contains(&name) && (is_delivery || name != HeaderName::MessageId);
    let is_shown_elsewhere = |name| {
        is_property(name)
            || frame.verb.arguments().contains(&name)
            || name == HeaderName::ContentLength
            || (is_delivery && name == HeaderName::Redelivered)
    };
    let show_properties = |visitor: &mut dyn Visitor| {
        for &name in PROPERTIES.iter().filter(|&&name| is_property(name)) {
            headers.show(name, visitor);
        }
        headers.show_others(is_shown_elsewhere, secrets, visitor);
    };

    let content_type = headers.get(HeaderName::ContentType);
    let body = Body {
        content_type: content_type.as_deref(),
        content_encoding: headers.raw(HeaderName::ContentEncoding),
        properties: Some(&show_properties),
        ..frame.body
    };
    // The broker makes up `message-id`, so that cannot lead from a delivery back to its publish.
    let message_id = headers.get(HeaderName::AmqpMessageId);
    let correlation_id = headers.get(HeaderName::CorrelationId);
    let reply_to = headers.get(HeaderName::ReplyTo);
    let reply_to = reply_to.map(|reply_to| envelope.broker.address(reply_to));
    let publisher = envelope.seeks_publisher.then(|| {
        let app_id = headers.get(HeaderName::AppId);
        app_id.or_else(|| headers.find(&PUBLISHER_HEADERS))
    });
    let dead_letter = DeadLetter::of(headers);
    // RabbitMQ escapes a slash in a routing key or in the name of a queue.
    let address = percent_decode(envelope.address);
    let masks = out.frame_masks();

    out.message(&Message {
        envelope: &show_envelope,
        properties: &show_properties,
        wire: Wire::new(&[frame.bytes]).with_masks(masks.as_deref()),
        route: Route {
            exchange: None,
            key: envelope.address,
        },
        translated_route: Some(common_route(&address)),
        ids: Ids::Lost,
        consumer: envelope.consumer,
        // RabbitMQ subscribes a caller to its temporary queue, with the queue's name as the id.
        queue: envelope.consumer.filter(|id| id.starts_with(TEMP_QUEUE)),
        sharing: envelope.sharing,
        message_id: message_id.as_deref(),
        correlation_id: correlation_id.as_deref(),
        reply_to: reply_to.as_deref(),
        // The reply to a JMS request quotes the `message-id`, by which we cannot pair it.
        reply_wanted: if is_delivery && correlation_id.is_none() {
            ReplyWanted::Perhaps
        } else {
            ReplyWanted::Yes
        },
        redelivered,
        receipt: envelope.receipt,
        transaction: envelope.transaction,
        death: dead_letter.as_ref().map(DeadLetter::death),
        created: headers
            .number(HeaderName::Timestamp)
            .and_then(creation_time),
        publisher: publisher.flatten().as_deref(),
        ..Message::new(envelope.kind, body)
    });
}

/// What the headers of a dead-lettered message say about where it was, and why it left.
struct DeadLetter<'a> {
    reason: Cow<'a, [u8]>,
    queue: Cow<'a, [u8]>,
    /// Where it was sent to. RabbitMQ does not say that over STOMP.
    destination: Option<Cow<'a, [u8]>>,
}

impl<'a> DeadLetter<'a> {
    fn of(headers: &Headers<'a>) -> Option<Self> {
        if let Some(queue) = headers.get(HeaderName::FirstDeathQueue) {
            return Some(DeadLetter {
                reason: headers.get(HeaderName::FirstDeathReason)?,
                queue: queue_address(&queue),
                destination: None,
            });
        }
        Some(DeadLetter {
            reason: headers.get(HeaderName::FailureCause)?,
            queue: headers.get(HeaderName::OriginalDestination)?,
            destination: headers.get(HeaderName::OriginalDestination),
        })
    }

    fn death(&self) -> Death<'_> {
        let destination = self.destination.as_deref();
        Death {
            reason: &self.reason,
            queue: &self.queue,
            route: destination.map(common_route),
            rejections: u32::from(destination.is_some() || *self.reason == *b"rejected"),
        }
    }
}
