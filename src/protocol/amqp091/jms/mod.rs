//! The JMS view of the messages that RabbitMQ's JMS client sends.
//!
//! The client either serializes the whole JMS message into the body, or sends a plain body with
//! the JMS headers among the AMQP headers.

mod credentials;
mod redaction;
mod serialized;

pub use credentials::Credentials;
pub use redaction::redact;
pub use serialized::{SIGNATURE_SIZE, is_serialized};

use self::serialized::SerializedMessage;
use super::header::{ContentHeader, Property};
use super::table::Container;
use crate::content::java;
use crate::content::jms::{Headers, Jms, MessageType};
use crate::model::{Body, Fields, Mask, Node, Secrets, Value, Visitor};

/// The JMS headers that the client always puts among the AMQP headers.
const REQUIRED_HEADERS: [&str; 4] = [
    "JMSDeliveryMode",
    "JMSMessageID",
    "JMSTimestamp",
    "JMSPriority",
];
/// The JMS headers that it puts there only if they are set.
const OPTIONAL_HEADERS: [&str; 2] = ["JMSCorrelationID", "JMSType"];
/// The value of Java's `DeliveryMode.PERSISTENT`.
const PERSISTENT: i64 = 2;

/// A message from the JMS client. It is decoded only while a visitor walks it.
pub struct JmsMessage<'a> {
    body: &'a Body<'a>,
    redelivered: bool,
    secrets: Secrets,
    form: Form<'a>,
}

/// The two ways in which the client sends a JMS message.
enum Form<'a> {
    /// The body holds the JMS headers, the properties and the JMS body.
    Serialized,
    /// The body is only the JMS body. The client does this for a destination marked `amqp=true`.
    Plain {
        amqp_headers: Container<'a>,
        /// The `expiration` property, which is a number of milliseconds as text.
        time_to_live: Option<&'a [u8]>,
    },
}

impl<'a> JmsMessage<'a> {
    /// Returns whether a message may be from the JMS client. This is cheap, and rules out nearly
    /// all other messages.
    pub fn may_be(header: &ContentHeader<'_>, body: &Body<'_>) -> bool {
        header.mentions_jms || body.bytes.starts_with(java::MAGIC)
    }

    /// Returns `None` if the message is not the client's, or too little of it was captured to say
    /// which form it has.
    pub fn of(
        header: &ContentHeader<'a>,
        body: &'a Body<'a>,
        redelivered: bool,
        secrets: Secrets,
    ) -> Option<Self> {
        let form = if is_serialized(body.bytes) {
            Form::Serialized
        } else {
            // Both forms have the same AMQP headers, so only the body distinguishes them.
            if !body.is_whole() && body.bytes.len() < SIGNATURE_SIZE {
                return None;
            }
            let amqp_headers = header.headers()?;
            let is_present = |name| amqp_headers.find(name).is_some();
            if !REQUIRED_HEADERS.into_iter().all(is_present) {
                return None;
            }
            Form::Plain {
                amqp_headers,
                time_to_live: header.get(Property::Expiration),
            }
        };
        Some(JmsMessage {
            body,
            redelivered,
            secrets,
            form,
        })
    }

    fn walk_plain(
        &self,
        amqp_headers: Container<'_>,
        time_to_live: Option<&[u8]>,
        visitor: &mut dyn Visitor,
    ) {
        let fields: &dyn Fields = &amqp_headers;
        let number = |name| fields.get(name, |value| value.as_int()).flatten();
        let timestamp = number("JMSTimestamp");
        let expiration_after = |time_to_live| {
            let millis = str::from_utf8(time_to_live).ok()?.parse().ok()?;
            timestamp?.checked_add(millis)
        };
        let headers = Headers {
            persistent: amqp_headers
                .text("JMSDeliveryMode")
                .map(|mode| mode == b"PERSISTENT"),
            message_id: amqp_headers.text("JMSMessageID"),
            timestamp,
            correlation_id: amqp_headers.text("JMSCorrelationID"),
            redelivered: Some(self.redelivered),
            jms_type: amqp_headers.text("JMSType"),
            // In JMS, an expiration of 0 means never.
            expiration: time_to_live.map_or(Some(0), expiration_after),
            priority: number("JMSPriority"),
            ..Headers::default()
        };

        let properties = |visitor: &mut dyn Visitor| {
            fields.each(|field| {
                // A JMS property is never nested. This leaves out the broker's own `x-death`.
                let is_nested = matches!(field.value, Value::Map(_) | Value::List(_));
                if !is_nested && !is_jms_header(field.name) {
                    visitor.field(field);
                }
            });
        };
        let (message_type, body) = match headers.jms_type {
            Some(b"TextMessage") => (MessageType::Text, Value::Text(self.body.bytes)),
            _ => (MessageType::Bytes, Value::Bytes(self.body.bytes)),
        };
        let jms = Jms {
            message_type,
            headers,
            properties: &properties,
            secrets: self.secrets,
            body: Ok(self.body.is_whole().then_some(body)),
        };
        jms.walk(visitor);
    }

    fn walk_serialized(&self, visitor: &mut dyn Visitor) {
        let wants_body =
            self.body.is_whole() && (visitor.wants("body") || visitor.wants("decode_error"));
        let mut message = SerializedMessage::default();
        let decoded_body = message
            .read_up_to_body(self.body.bytes)
            .and_then(|mut input| {
                // A body that was masked when the capture was saved has no form to decode.
                if wants_body && !Mask::is_filler(&self.body.bytes[input.position()..]) {
                    message.read_body(&mut input)
                } else {
                    Ok(Node::Null)
                }
            })
            .map_err(java::explain);
        let Some(message_type) = message.message_type else {
            return;
        };

        let text = |name| message.header(name)?.as_text();
        let number = |name| message.header(name)?.as_int();
        let destination = message.header("destination").and_then(address_of);
        let reply_to = message.header("reply.to").and_then(address_of);
        let headers = Headers {
            destination: destination.as_deref(),
            persistent: number("delivery.mode").map(|mode| mode == PERSISTENT),
            message_id: text("id"),
            timestamp: number("timestamp"),
            correlation_id: text("correlation.id"),
            reply_to: reply_to.as_deref(),
            redelivered: Some(self.redelivered),
            jms_type: text("type"),
            expiration: number("expiration"),
            priority: number("priority"),
        };
        let body = match &decoded_body {
            // An error counts only in a body that was captured whole.
            Err(error) if self.body.is_whole() => Err(error.as_str()),
            Err(_) | Ok(Node::Null) => Ok(None),
            Ok(body) => Ok(Some(body.value())),
        };
        let jms = Jms {
            message_type,
            headers,
            properties: &message.properties,
            secrets: self.secrets,
            body,
        };
        jms.walk(visitor);
    }
}

impl Fields for JmsMessage<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        match self.form {
            Form::Serialized => self.walk_serialized(visitor),
            Form::Plain {
                amqp_headers,
                time_to_live,
            } => self.walk_plain(amqp_headers, time_to_live, visitor),
        }
    }
}

fn is_jms_header(name: &[u8]) -> bool {
    let mut jms_headers = REQUIRED_HEADERS.iter().chain(&OPTIONAL_HEADERS);
    jms_headers.any(|header| header.as_bytes() == name)
}

/// Spells a deserialized `RMQDestination` object as an address, such as `queue://orders`.
fn address_of(destination: Value<'_>) -> Option<Vec<u8>> {
    let Value::Map(object) = destination else {
        return None;
    };
    object.get("fields", |fields| {
        let Value::Map(fields) = fields else {
            return None;
        };
        let flag = |name| fields.get(name, |value| matches!(value, Value::Bool(true)));
        let scheme = match (flag("isTemporary")?, flag("isQueue")?) {
            (false, true) => "queue://",
            (false, false) => "topic://",
            (true, true) => "temp-queue://",
            (true, false) => "temp-topic://",
        };
        fields.get("destinationName", |name| {
            Some([scheme.as_bytes(), name.as_text()?].concat())
        })?
    })?
}
