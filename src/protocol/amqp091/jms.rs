//! The messages of RabbitMQ's JMS client: serialized whole into the body, or plain with JMS headers.

use super::header::{Header, Property};
use super::table::Container;
use crate::content::java::{self, Input};
use crate::content::jms::{Headers, Jms, MessageType};
use crate::limits::VALUES;
use crate::model::*;
use crate::util::cursor::{Flaw, Problem, Read};

const PACKAGE: &[u8] = b"com.rabbitmq.jms.client.";
/// Enough of a body to tell whether it names that package.
pub const SIGNATURE: usize = 11 + PACKAGE.len();
/// The client always sets the first four.
const HEADERS: [&str; 6] = [
    "JMSDeliveryMode",
    "JMSMessageID",
    "JMSTimestamp",
    "JMSPriority",
    "JMSCorrelationID",
    "JMSType",
];

pub struct JmsMessage<'a> {
    body: &'a Body<'a>,
    redelivered: bool,
    secrets: Secrets,
    form: Form<'a>,
}

enum Form<'a> {
    Serialized,
    /// For a destination marked `amqp=true`.
    Plain {
        table: Container<'a>,
        time_to_live: Option<&'a [u8]>,
    },
}

impl<'a> JmsMessage<'a> {
    /// A cheap test that nearly all other messages fail.
    pub fn may_be(header: &Header<'_>, body: &Body<'_>) -> bool {
        header.mentions_jms || body.bytes.starts_with(java::MAGIC)
    }

    pub fn of(
        header: &Header<'a>,
        body: &'a Body<'a>,
        redelivered: bool,
        secrets: Secrets,
    ) -> Option<Self> {
        let form = match () {
            _ if is_serialized(body.bytes) => Form::Serialized,
            // The serialized form has the same headers, so only the body tells them apart.
            _ if !body.is_whole() && body.bytes.len() < SIGNATURE => return None,
            _ => {
                let table = header.headers()?;
                HEADERS[..4]
                    .iter()
                    .try_for_each(|name| table.find(name).map(drop))?;
                Form::Plain {
                    table,
                    time_to_live: header.get(Property::Expiration),
                }
            }
        };
        Some(JmsMessage {
            body,
            redelivered,
            secrets,
            form,
        })
    }

    fn plain(&self, table: Container<'_>, time_to_live: Option<&[u8]>, visitor: &mut dyn Visitor) {
        let fields: &dyn Fields = &table;
        let number = |name| fields.get(name, |value| value.as_int()).flatten();
        let expiry = |millis| {
            number("JMSTimestamp")?.checked_add(str::from_utf8(millis).ok()?.parse().ok()?)
        };
        let headers = Headers {
            persistent: table
                .text("JMSDeliveryMode")
                .map(|mode| mode == b"PERSISTENT"),
            message_id: table.text("JMSMessageID"),
            timestamp: number("JMSTimestamp"),
            correlation_id: table.text("JMSCorrelationID"),
            redelivered: Some(self.redelivered),
            jms_type: table.text("JMSType"),
            expiration: time_to_live.map_or(Some(0), expiry),
            priority: number("JMSPriority"),
            ..Headers::default()
        };
        let properties = &|visitor: &mut dyn Visitor| {
            fields.each(|field| {
                // A JMS property is never a table, as the broker's own `x-death` is.
                let is_nested = matches!(field.value, Value::Map(_) | Value::List(_));
                if !is_nested && !HEADERS.iter().any(|name| name.as_bytes() == field.name) {
                    visitor.field(field);
                }
            });
        };
        let (message_type, body) = match headers.jms_type {
            Some(b"TextMessage") => (MessageType::Text, Value::Text(self.body.bytes)),
            _ => (MessageType::Bytes, Value::Bytes(self.body.bytes)),
        };
        Jms {
            message_type,
            headers,
            properties,
            secrets: self.secrets,
            body: Ok(self.body.is_whole().then_some(body)),
        }
        .walk(visitor);
    }

    fn serialized(&self, visitor: &mut dyn Visitor) {
        let mut envelope = Envelope::default();
        let with_body =
            self.body.is_whole() && (visitor.wants("body") || visitor.wants("decode_error"));
        let read = envelope
            .read(self.body.bytes, with_body)
            .map_err(java::explain);
        let Some(message_type) = envelope.message_type else {
            return;
        };
        let header = |name: &str| {
            let is_named = |entry: &&Entry| {
                entry.name.strip_prefix(b"rmq.jms.message.") == Some(name.as_bytes())
            };
            envelope
                .headers
                .0
                .iter()
                .find(is_named)
                .map(|entry| entry.node.value())
        };
        let (text, number) = (
            |name| header(name)?.as_text(),
            |name| header(name)?.as_int(),
        );
        let [destination, reply_to] =
            ["destination", "reply.to"].map(|name| address(header(name)?));
        let headers = Headers {
            destination: destination.as_deref(),
            persistent: number("delivery.mode").map(|mode| mode == 2),
            message_id: text("id"),
            timestamp: number("timestamp"),
            correlation_id: text("correlation.id"),
            reply_to: reply_to.as_deref(),
            redelivered: Some(self.redelivered),
            jms_type: text("type"),
            expiration: number("expiration"),
            priority: number("priority"),
        };
        let body = match &read {
            Err(error) if self.body.is_whole() => Err(error.as_str()),
            Err(_) | Ok(Node::Null) => Ok(None),
            Ok(body) => Ok(Some(body.value())),
        };
        Jms {
            message_type,
            headers,
            properties: &envelope.properties,
            secrets: self.secrets,
            body,
        }
        .walk(visitor);
    }
}

impl Fields for JmsMessage<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        match self.form {
            Form::Serialized => self.serialized(visitor),
            Form::Plain {
                table,
                time_to_live,
            } => self.plain(table, time_to_live, visitor),
        }
    }
}

/// Returns whether the body starts with the name of one of the client's message classes.
pub fn is_serialized(body: &[u8]) -> bool {
    match body.strip_prefix(java::MAGIC) {
        Some([0x77, _, _, _, class @ ..] | [0x7a, _, _, _, _, _, _, class @ ..]) => {
            class.starts_with(PACKAGE)
        }
        _ => false,
    }
}

/// The credentials among the properties of a serialized message.
pub struct Credentials {
    pub masks: Vec<Mask>,
    /// The properties end within the bytes that were searched.
    pub are_all_found: bool,
}

impl Credentials {
    /// `start` is the body, or as much of it as has come.
    pub fn in_body(start: &[u8]) -> Credentials {
        /// Java writes data in blocks of this size at most.
        const BLOCK: usize = 1024;
        let mut masks = Vec::new();
        let are_all_found = find_credentials(start, &mut masks).is_ok();
        if !are_all_found {
            // Only a whole block can be read, so zeros complete the last one.
            masks.clear();
            find_credentials(&[start, &[0; BLOCK]].concat(), &mut masks).ok();
        }
        Credentials {
            masks,
            are_all_found,
        }
    }
}

fn find_credentials(body: &[u8], masks: &mut Vec<Mask>) -> Read<()> {
    let input = &mut Input::open(body)?;
    let (_class, _internal_id) = (input.utf()?, input.utf()?);
    let mut unwanted = Table::default();
    pairs(input, &mut unwanted)?;
    for _ in 0..input.array().map(u32::from_be_bytes)? {
        let name = input.utf()?;
        let [tag] = input.array()?;
        let size = match tag {
            _ if !names_credential(&name) => None,
            2 => Some(1),
            3 | 9 => Some(2),
            4 | 6 => Some(4),
            5 | 7 => Some(8),
            8 => Some(input.array().map(u16::from_be_bytes)?.into()),
            10 => Some(input.array().map(u32::from_be_bytes)? as usize),
            _ => None,
        };
        match size {
            Some(size) => input.pieces(size, |piece| {
                let start = piece
                    .first()
                    .and_then(|first| body.element_offset(first))
                    .unwrap_or(0);
                masks.push(Mask::new(Sensitive::Credential, start..start + piece.len()));
            })?,
            None => tagged_value(input, tag, &name, &mut unwanted)?,
        }
    }
    Ok(())
}

/// An `RMQDestination`, as in `queue://orders`.
fn address(destination: Value<'_>) -> Option<Vec<u8>> {
    let Value::Map(object) = destination else {
        return None;
    };
    let address = |fields: Value<'_>| {
        let Value::Map(fields) = fields else {
            return None;
        };
        let is = |name| fields.get(name, |value| matches!(value, Value::Bool(true)));
        let lifetime = if is("isTemporary")? { "temp-" } else { "" };
        let kind = if is("isQueue")? {
            "queue://"
        } else {
            "topic://"
        };
        fields.get("destinationName", |name| {
            Some([lifetime.as_bytes(), kind.as_bytes(), name.as_text()?].concat())
        })?
    };
    object.get("fields", address)?
}

/// What comes before the body. After a flaw, it holds what came before that.
#[derive(Default)]
struct Envelope {
    message_type: Option<MessageType>,
    headers: Table,
    properties: Table,
}

impl Envelope {
    /// Returns the body.
    fn read(&mut self, bytes: &[u8], with_body: bool) -> Read<Node> {
        let input = &mut Input::open(bytes)?;
        let class = input.utf()?;
        let message_type =
            *self
                .message_type
                .insert(match class.rsplit(|&byte| byte == b'.').next() {
                    Some(b"RMQTextMessage") => MessageType::Text,
                    Some(b"RMQMapMessage") => MessageType::Map,
                    Some(b"RMQBytesMessage") => MessageType::Bytes,
                    Some(b"RMQStreamMessage") => MessageType::Stream,
                    Some(b"RMQObjectMessage") => MessageType::Object,
                    _ => MessageType::Plain,
                });
        let _internal_id = input.utf()?;
        pairs(input, &mut self.headers)?;
        pairs(input, &mut self.properties)?;
        let mut table = Table::default();
        Ok(match message_type {
            _ if !with_body => Node::Null,
            MessageType::Plain => Node::Null,
            MessageType::Text | MessageType::Object if input.array()? != [0] => Node::Null,
            MessageType::Text => Node::text(sized(input)?),
            MessageType::Object => java::unfold(&sized(input)?)?,
            MessageType::Bytes => Node::Bytes(input.rest().into()),
            MessageType::Map => pairs(input, &mut table).map(|()| Node::Map(table))?,
            MessageType::Stream => {
                let bytes = sized(input)?;
                let values = &mut Input::open(&bytes)?;
                while !values.is_empty() {
                    value(values, b"", &mut table)?;
                }
                Node::List(table)
            }
        })
    }
}

fn sized(input: &mut Input<'_>) -> Read<Vec<u8>> {
    let size = input.array().map(u32::from_be_bytes)?;
    input.bytes(size as usize)
}

fn pairs(input: &mut Input<'_>, table: &mut Table) -> Read<()> {
    (0..input.array().map(u32::from_be_bytes)?).try_for_each(|_| {
        let name = input.utf()?;
        value(input, &name, table)
    })
}

fn value(input: &mut Input<'_>, name: &[u8], table: &mut Table) -> Read<()> {
    let [tag] = input.array()?;
    tagged_value(input, tag, name, table)
}

fn tagged_value(input: &mut Input<'_>, tag: u8, name: &[u8], table: &mut Table) -> Read<()> {
    if table.0.len() == VALUES.max {
        return Err(Flaw {
            at: 0,
            problem: Problem::Beyond(&VALUES),
        });
    }
    let unknown = Flaw::expected("a known type of value", input.position() - 1);
    let (node, wire_type) = match [tag] {
        [0xff] => (Node::Null, WireType::Null),
        [1] => (Node::Bool(input.array()? != [0]), WireType::Boolean),
        [2] => (
            Node::Int(i8::from_be_bytes(input.array()?).into()),
            WireType::Byte,
        ),
        [3] => (
            Node::Int(i16::from_be_bytes(input.array()?).into()),
            WireType::Short,
        ),
        [4] => (
            Node::Int(i32::from_be_bytes(input.array()?).into()),
            WireType::Int,
        ),
        [5] => (
            Node::Int(i64::from_be_bytes(input.array()?)),
            WireType::Long,
        ),
        [6] => (
            Node::Float(f32::from_be_bytes(input.array()?)),
            WireType::Float,
        ),
        [7] => (
            Node::Double(f64::from_be_bytes(input.array()?)),
            WireType::Double,
        ),
        [8] => (Node::text(input.utf()?), WireType::String),
        [9] => (
            java::character(u16::from_be_bytes(input.array()?)),
            WireType::Char,
        ),
        [10] => (Node::Bytes(sized(input)?.into()), WireType::Binary),
        [0x7f] => return input.object(name).map(|entry| table.0.push(entry)),
        _ => return Err(unknown),
    };
    table.0.push(Entry {
        name: name.into(),
        node,
        wire_type: Some(wire_type),
    });
    Ok(())
}
