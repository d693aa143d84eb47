//! Shows an OpenWire message as a JMS application sees it.

use super::body::Payload;
use super::layout::get;
use super::object::Object;
use super::primitives::Primitives;
use super::table::MESSAGE;
use crate::content::java;
use crate::content::jms::{Headers, Jms, MessageType};
use crate::model::pseudonym::is_pseudonym;
use crate::model::{Field, Fields, Mask, Node, Secrets, Value, Visitor, WireType};
use crate::util::cursor::Flaw;

// The codes of the types of message that have a body.
const BYTES_MESSAGE: u8 = 24;
const MAP_MESSAGE: u8 = 25;
const OBJECT_MESSAGE: u8 = 26;
const STREAM_MESSAGE: u8 = 27;
const TEXT_MESSAGE: u8 = 28;

pub fn message_type(message: Object<'_>) -> MessageType {
    match message.code {
        BYTES_MESSAGE => MessageType::Bytes,
        MAP_MESSAGE => MessageType::Map,
        OBJECT_MESSAGE => MessageType::Object,
        STREAM_MESSAGE => MessageType::Stream,
        TEXT_MESSAGE => MessageType::Text,
        _ => MessageType::Plain,
    }
}

/// Returns the message's headers, except for its correlation id and its JMS type. Those two may
/// have to be converted from modified UTF-8, so the caller must own them.
pub fn plain_headers(message: Object<'_>) -> Headers<'_> {
    let redeliveries = get!(message, MESSAGE.redelivery_counter).int();
    Headers {
        destination: get!(message, MESSAGE.destination).id(),
        persistent: get!(message, MESSAGE.persistent).flag(),
        message_id: get!(message, MESSAGE.message_id).id(),
        timestamp: get!(message, MESSAGE.timestamp).int(),
        correlation_id: None,
        reply_to: get!(message, MESSAGE.reply_to).id(),
        redelivered: redeliveries.map(|count| count > 0),
        jms_type: None,
        expiration: get!(message, MESSAGE.expiration).int(),
        priority: get!(message, MESSAGE.priority).int(),
    }
}

/// The JMS view of a message, which is worked out only when it is walked.
pub struct JmsView<'a> {
    pub message: Object<'a>,
    /// All the headers but the JMS type, which only this view needs.
    pub headers: &'a Headers<'a>,
    pub payload: &'a Payload<'a>,
    pub secrets: Secrets,
}

impl Fields for JmsView<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let jms_type = get!(self.message, MESSAGE.type).text();
        let without_body = Jms {
            message_type: message_type(self.message),
            headers: Headers {
                jms_type: jms_type.as_deref(),
                ..*self.headers
            },
            properties: &|visitor: &mut dyn Visitor| show_properties(self.message, visitor),
            secrets: self.secrets,
            body: Ok(None),
        };

        let has_whole_body = !self.payload.is_null && self.payload.body().is_whole();
        if has_whole_body && (visitor.wants("body") || visitor.wants("decode_error")) {
            with_decoded_body(self.payload, without_body.message_type, |body| {
                Jms {
                    body,
                    ..without_body
                }
                .walk(visitor);
            });
        } else {
            without_body.walk(visitor);
        }
    }
}

/// Decodes a body by the type of its message, and passes it to `show`. That is given `None` if
/// there is nothing to show, and a sentence for the user if the body is not valid.
fn with_decoded_body(
    payload: &Payload<'_>,
    message_type: MessageType,
    show: impl FnOnce(Result<Option<Value<'_>>, &str>),
) {
    if let Some(error) = payload.error {
        show(Err(error));
        return;
    }
    let bytes = payload.body().bytes;
    let explain =
        |Flaw { at, problem }| format!("not a valid {message_type}: at byte {at}, {problem}");
    match message_type {
        MessageType::Text => show(Ok(Some(Value::Text(bytes)))),
        MessageType::Bytes | MessageType::Plain => show(Ok(Some(Value::Bytes(bytes)))),
        // The body was masked when the capture was saved, so it cannot be decoded, and that is not
        // a fault.
        _ if Mask::is_filler(bytes) || is_pseudonym(bytes) => show(Ok(None)),
        MessageType::Map => {
            let map = Primitives::map(bytes);
            match map.check() {
                Ok(_) => show(Ok(Some(Value::Map(&map)))),
                Err(flaw) => show(Err(&explain(flaw))),
            }
        }
        MessageType::Stream => {
            let stream = Primitives::stream(bytes);
            match stream.check() {
                Ok(_) => show(Ok(Some(Value::List(&stream)))),
                Err(flaw) => show(Err(&explain(flaw))),
            }
        }
        MessageType::Object => match java::read(bytes) {
            Ok(Node::Null) => show(Ok(None)),
            Ok(object) => show(Ok(Some(object.value()))),
            Err(error) => show(Err(&error)),
        },
    }
}

/// Shows the properties that were set on the message, and then those of its fields that JMS counts
/// among the properties. A property that was set hides a field of the same name.
fn show_properties(message: Object<'_>, visitor: &mut dyn Visitor) {
    let encoded = get!(message, MESSAGE.properties)
        .bytes()
        .unwrap_or_default();
    let properties: &dyn Fields = &Primitives::map(encoded);
    properties.walk(visitor);

    let mut show_field = |name: &str, value: Value<'_>, wire_type| {
        let is_set_as_property = properties.get(name, |_| ()).is_some();
        if !is_set_as_property {
            visitor.field(Field::new(name, value).typed(wire_type));
        }
    };
    if let Some(group) = get!(message, MESSAGE.group_id).text() {
        show_field("JMSXGroupID", Value::Text(&group), WireType::String);
        if let Some(sequence) = get!(message, MESSAGE.group_sequence).int() {
            show_field("JMSXGroupSeq", Value::Int(sequence), WireType::Int);
        }
    }
    if let Some(user) = get!(message, MESSAGE.user_id).text() {
        show_field("JMSXUserID", Value::Text(&user), WireType::String);
    }
}
