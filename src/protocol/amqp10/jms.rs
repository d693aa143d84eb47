//! The mapping from JMS that Qpid JMS follows.

use super::composites::Id;
use super::sections::Sections;
use super::show::{Contents, IdText, Vocabulary};
use super::types::Item;
use crate::content::java;
use crate::content::jms::{Headers, Jms, MessageType};
use crate::model::*;

/// By the number that an annotation gives them.
const DESTINATIONS: [&str; 4] = ["queue://", "topic://", "temp-queue://", "temp-topic://"];
const TYPES: [MessageType; 6] = [
    MessageType::Plain,
    MessageType::Object,
    MessageType::Map,
    MessageType::Bytes,
    MessageType::Stream,
    MessageType::Text,
];

/// The annotations that only a JMS client writes.
pub struct Marks<'a> {
    pub message_type: Item<'a>,
    pub destination_type: Item<'a>,
    pub reply_to_type: Item<'a>,
}

impl Marks<'_> {
    pub fn are_set(&self) -> bool {
        !(self.message_type.is_null()
            && self.destination_type.is_null()
            && self.reply_to_type.is_null())
    }
}

pub fn walk(
    marks: &Marks<'_>,
    sections: &Sections<'_>,
    body: &Body<'_>,
    link_address: Option<&[u8]>,
    secrets: Secrets,
    visitor: &mut dyn Visitor,
) {
    let [durable, priority, ttl, _, delivery_count] = sections.header.fields();
    let [
        message_id,
        user_id,
        to,
        subject,
        reply_to,
        correlation_id,
        _,
        _,
        expiry,
        created,
        group,
        sequence,
    ] = sections.properties.fields();
    let destination = to
        .bytes()
        .or(link_address)
        .map(|it| destination(it, marks.destination_type));
    let reply_to = reply_to
        .bytes()
        .map(|it| self::destination(it, marks.reply_to_type));
    let (message_id, correlation_id) =
        (id(message_id, "ID:AMQP_NO_PREFIX:"), id(correlation_id, ""));
    let headers = Headers {
        destination: destination.as_deref(),
        persistent: Some(durable.is_true()),
        message_id: message_id.as_deref(),
        timestamp: created.signed().or(Some(0)),
        correlation_id: correlation_id.as_deref(),
        reply_to: reply_to.as_deref(),
        redelivered: Some(delivery_count.uint() > Some(0)),
        jms_type: subject.bytes(),
        // With only a time to live, it depends on when the client receives the message.
        expiration: expiry
            .signed()
            .or(ttl.uint().is_none_or(|ttl| ttl == 0).then_some(0)),
        priority: Some(priority.signed().map_or(4, |priority| priority.min(9))),
    };
    let properties = |visitor: &mut dyn Visitor| {
        Contents(sections.application_properties, Vocabulary::Application).walk(visitor);
        for (name, text) in [("JMSXUserID", user_id), ("JMSXGroupID", group)] {
            if let Some(text) = text.bytes() {
                visitor.field(Field::new(name, text).typed(WireType::String).at(text));
            }
        }
        if let Some(number) = sequence.uint() {
            visitor.field(Field::new("JMSXGroupSeq", number as i32).typed(WireType::Int));
        }
    };

    let message_type =
        numbered(&TYPES, marks.message_type).unwrap_or_else(|| implied_type(sections, body));
    let is_data = sections
        .body
        .as_ref()
        .is_some_and(|body| body.id == Id::Data);
    let object;
    let body = match (message_type, body.value) {
        (_, Some(value)) => Ok(Some(value).filter(|value| !matches!(value, Value::Null))),
        _ if !is_data || !body.is_whole() || !visitor.wants("body") => Ok(None),
        (MessageType::Text, _) => Ok(Some(Value::Text(body.bytes))),
        (MessageType::Object, _) if body.bytes.is_empty() => Ok(None),
        (MessageType::Object, _) => {
            object = java::read(body.bytes);
            let value = object.as_ref().map_err(String::as_str);
            value.map(|node| (*node != Node::Null).then(|| node.value()))
        }
        _ => Ok(Some(Value::Bytes(body.bytes))),
    };
    Jms {
        message_type,
        headers,
        properties: &properties,
        secrets,
        body,
    }
    .walk(visitor);
}

fn numbered<T: Copy>(choices: &[T], number: Item<'_>) -> Option<T> {
    choices
        .get(usize::try_from(number.signed()?).ok()?)
        .copied()
}

/// Some brokers have clients put the prefix in the address itself.
fn destination(address: &[u8], kind: Item<'_>) -> Vec<u8> {
    let prefixed = DESTINATIONS
        .iter()
        .any(|prefix| address.starts_with(prefix.as_bytes()));
    [
        numbered(&DESTINATIONS, kind)
            .filter(|_| !prefixed)
            .unwrap_or_default()
            .as_bytes(),
        address,
    ]
    .concat()
}

/// JMS ids are strings, so the client spells out the type. `foreign` goes before a string without `ID:`.
fn id(id: Item<'_>, foreign: &str) -> Option<Vec<u8>> {
    const MARKS: [&str; 5] = ["UUID:", "ULONG:", "BINARY:", "STRING:", "NO_PREFIX:"];
    let mut text = IdText::default();
    let text = text.of(id)?;
    let is_marked = |rest: &[u8]| MARKS.iter().any(|mark| rest.starts_with(mark.as_bytes()));
    let prefix = match () {
        _ if id.is(WireType::Binary) => {
            let hex: String = text.iter().map(|byte| format!("{byte:02X}")).collect();
            return Some(format!("ID:AMQP_BINARY:{hex}").into());
        }
        _ if id.is(WireType::Uuid) => "ID:AMQP_UUID:",
        _ if id.unsigned().is_some() => "ID:AMQP_ULONG:",
        _ if text.strip_prefix(b"ID:AMQP_").is_some_and(is_marked) => "ID:AMQP_STRING:",
        _ if text.starts_with(b"ID:") => "",
        _ => foreign,
    };
    Some([prefix.as_bytes(), text].concat())
}

/// What the client makes of a message that does not state its type.
fn implied_type(sections: &Sections<'_>, body: &Body<'_>) -> MessageType {
    let content_type = lossy(body.content_type.unwrap_or_default()).to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let is_textual = |subtype: &str| {
        ["xml", "json", "javascript", "ecmascript"]
            .iter()
            .any(|it| subtype.ends_with(it))
    };
    match sections.body.as_ref().map(|body| (body.id, body.value)) {
        Some((Id::AmqpValue, value)) if value.is_null() || value.is(WireType::String) => {
            MessageType::Text
        }
        Some((Id::AmqpValue, value)) if value.is(WireType::Binary) => MessageType::Bytes,
        Some((Id::AmqpValue | Id::AmqpSequence, _)) => MessageType::Object,
        _ if media_type == "application/x-java-serialized-object" => MessageType::Object,
        _ if media_type.starts_with("text/") => MessageType::Text,
        _ if media_type
            .strip_prefix("application/")
            .is_some_and(is_textual) =>
        {
            MessageType::Text
        }
        None if !matches!(media_type, "" | "application/octet-stream") => MessageType::Plain,
        _ => MessageType::Bytes,
    }
}
