//! The JMS view of a message, by the mapping between JMS and AMQP 1.0 that Qpid JMS follows.

use super::composites::{CompositeId, fields};
use super::id_text::IdText;
use super::sections::Sections;
use super::show::Origin;
use super::types::RawValue;
use crate::content::java;
use crate::content::jms::{Headers, Jms, MessageType};
use crate::model::{Body, Field, Fields, Node, Secrets, Value, Visitor, WireType, lossy};

/// The prefix for each kind of destination, in the order in which the annotations number them.
const DESTINATION_PREFIXES: [&str; 4] = ["queue://", "topic://", "temp-queue://", "temp-topic://"];
/// The types of message, in the order in which `x-opt-jms-msg-type` numbers them.
const MESSAGE_TYPES: [MessageType; 6] = [
    MessageType::Plain,
    MessageType::Object,
    MessageType::Map,
    MessageType::Bytes,
    MessageType::Stream,
    MessageType::Text,
];
const DEFAULT_PRIORITY: i64 = 4;
const MAX_PRIORITY: i64 = 9;

/// The message annotations that only a JMS client writes. Those that are absent are null.
pub struct JmsAnnotations<'a> {
    pub message_type: RawValue<'a>,
    pub destination_type: RawValue<'a>,
    pub reply_to_type: RawValue<'a>,
}

impl JmsAnnotations<'_> {
    pub fn is_any_set(&self) -> bool {
        !self.message_type.is_null()
            || !self.destination_type.is_null()
            || !self.reply_to_type.is_null()
    }
}

/// A message as a JMS client sees it. It is worked out only while a visitor walks it.
pub struct JmsMessage<'a> {
    pub annotations: &'a JmsAnnotations<'a>,
    pub sections: &'a Sections<'a>,
    pub body: &'a Body<'a>,
    /// The address of the link, which is the destination of a message without `to`.
    pub link_address: Option<&'a [u8]>,
    pub secrets: Secrets,
}

impl Fields for JmsMessage<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let header: fields::Header = self.sections.header.fields();
        let properties: fields::Properties = self.sections.properties.fields();
        let destination = properties.to.bytes().or(self.link_address);
        let destination =
            destination.map(|address| with_prefix(address, self.annotations.destination_type));
        let reply_to = properties.reply_to.bytes();
        let reply_to = reply_to.map(|address| with_prefix(address, self.annotations.reply_to_type));
        let message_id = jms_id(properties.message_id, "ID:AMQP_NO_PREFIX:");
        let correlation_id = jms_id(properties.correlation_id, "");
        let priority = header.priority.signed().unwrap_or(DEFAULT_PRIORITY);
        let headers = Headers {
            destination: destination.as_deref(),
            persistent: Some(header.durable.is_true()),
            message_id: message_id.as_deref(),
            timestamp: Some(properties.creation_time.signed().unwrap_or(0)),
            correlation_id: correlation_id.as_deref(),
            reply_to: reply_to.as_deref(),
            redelivered: Some(header.delivery_count.uint().is_some_and(|count| count > 0)),
            jms_type: properties.subject.bytes(),
            expiration: expiration(&header, &properties),
            priority: Some(priority.min(MAX_PRIORITY)),
        };

        let message_type = by_number(&MESSAGE_TYPES, self.annotations.message_type)
            .unwrap_or_else(|| self.implied_type());
        let body_sections = self.sections.body.as_ref();
        let is_data = body_sections.is_some_and(|body| body.id == CompositeId::Data);
        let is_wanted = visitor.wants("body") || visitor.wants("decode_error");
        let bytes = self.body.bytes;
        let object;
        let body = match (message_type, self.body.value) {
            (_, Some(Value::Null)) => Ok(None),
            (_, Some(value)) => Ok(Some(value)),
            _ if !is_data || !self.body.is_whole() || !is_wanted => Ok(None),
            (MessageType::Text, None) => Ok(Some(Value::Text(bytes))),
            (MessageType::Object, None) if bytes.is_empty() => Ok(None),
            (MessageType::Object, None) => {
                object = java::read(bytes);
                match &object {
                    Ok(Node::Null) => Ok(None),
                    Ok(node) => Ok(Some(node.value())),
                    Err(error) => Err(error.as_str()),
                }
            }
            (_, None) => Ok(Some(Value::Bytes(bytes))),
        };

        let jms = Jms {
            message_type,
            headers,
            properties: &|visitor: &mut dyn Visitor| self.walk_properties(&properties, visitor),
            secrets: self.secrets,
            body,
        };
        jms.walk(visitor);
    }
}

impl JmsMessage<'_> {
    /// Shows the application properties, and the AMQP properties that JMS counts among them.
    fn walk_properties(&self, properties: &fields::Properties<'_>, visitor: &mut dyn Visitor) {
        let application_properties = self.sections.application_properties;
        application_properties
            .contents(Origin::Application)
            .walk(visitor);
        for (name, value) in [
            ("JMSXUserID", properties.user_id),
            ("JMSXGroupID", properties.group_id),
        ] {
            if let Some(text) = value.bytes() {
                visitor.field(Field::new(name, text).typed(WireType::String).at(text));
            }
        }
        if let Some(number) = properties.group_sequence.uint() {
            visitor.field(Field::new("JMSXGroupSeq", number as i32).typed(WireType::Int));
        }
    }

    /// The type that the client gives to a message which does not state one.
    fn implied_type(&self) -> MessageType {
        let content_type = lossy(self.body.content_type.unwrap_or_default()).to_ascii_lowercase();
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        let body = self.sections.body.as_ref();
        match body.map(|body| (body.id, body.first_value)) {
            Some((CompositeId::AmqpValue, value))
                if value.is_null() || value.is(WireType::String) =>
            {
                MessageType::Text
            }
            Some((CompositeId::AmqpValue, value)) if value.is(WireType::Binary) => {
                MessageType::Bytes
            }
            Some((CompositeId::AmqpValue | CompositeId::AmqpSequence, _)) => MessageType::Object,
            // For data sections, and for no body at all, the content type decides.
            _ if media_type == "application/x-java-serialized-object" => MessageType::Object,
            _ if is_textual(media_type) => MessageType::Text,
            None if !matches!(media_type, "" | "application/octet-stream") => MessageType::Plain,
            _ => MessageType::Bytes,
        }
    }
}

fn is_textual(media_type: &str) -> bool {
    const TEXT_ENDINGS: [&str; 4] = ["xml", "json", "javascript", "ecmascript"];
    match media_type.strip_prefix("application/") {
        Some(subtype) => TEXT_ENDINGS.iter().any(|ending| subtype.ends_with(ending)),
        None => media_type.starts_with("text/"),
    }
}

/// The `JMSExpiration`, in which 0 means never. Returns `None` if there is only a time to live,
/// because the result then depends on when the client receives the message.
fn expiration(header: &fields::Header<'_>, properties: &fields::Properties<'_>) -> Option<i64> {
    match (properties.absolute_expiry_time.signed(), header.ttl.uint()) {
        (Some(time), _) => Some(time),
        (None, None | Some(0)) => Some(0),
        (None, Some(_)) => None,
    }
}

/// The choice that an annotation picks by its number.
fn by_number<T: Copy>(choices: &[T], annotation: RawValue<'_>) -> Option<T> {
    let index = usize::try_from(annotation.signed()?).ok()?;
    choices.get(index).copied()
}

/// Puts the prefix for the kind of destination before an address, as in `queue://orders`.
fn with_prefix(address: &[u8], destination_type: RawValue<'_>) -> Vec<u8> {
    // Some brokers have their clients put the prefix in the address itself.
    let starts_address = |prefix: &&str| address.starts_with(prefix.as_bytes());
    if DESTINATION_PREFIXES.iter().any(starts_address) {
        return address.to_vec();
    }
    let prefix = by_number(&DESTINATION_PREFIXES, destination_type).unwrap_or_default();
    [prefix.as_bytes(), address].concat()
}

/// Spells a message id or a correlation id as the client does. JMS ids are strings, so a prefix
/// gives the AMQP type. `plain_prefix` goes before a string that does not start with `ID:`.
fn jms_id(id: RawValue<'_>, plain_prefix: &str) -> Option<Vec<u8>> {
    let mut buffer = IdText::default();
    let text = buffer.format(id)?;
    if id.is(WireType::Binary) {
        let hex: String = text.iter().map(|byte| format!("{byte:02X}")).collect();
        return Some(format!("ID:AMQP_BINARY:{hex}").into());
    }
    let prefix = if id.is(WireType::Uuid) {
        "ID:AMQP_UUID:"
    } else if id.unsigned().is_some() {
        "ID:AMQP_ULONG:"
    } else if has_type_prefix(text) {
        // A string that looks like an id of another type has to be marked as a string.
        "ID:AMQP_STRING:"
    } else if text.starts_with(b"ID:") {
        ""
    } else {
        plain_prefix
    };
    Some([prefix.as_bytes(), text].concat())
}

fn has_type_prefix(id: &[u8]) -> bool {
    const TYPES: [&str; 5] = ["UUID:", "ULONG:", "BINARY:", "STRING:", "NO_PREFIX:"];
    id.strip_prefix(b"ID:AMQP_")
        .is_some_and(|rest| TYPES.iter().any(|name| rest.starts_with(name.as_bytes())))
}
