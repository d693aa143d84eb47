//! Reads a JMS message that RabbitMQ's JMS client has serialized into a body.
//!
//! The body is a Java object stream. It holds the name of the message's class, an internal id, the
//! JMS headers, the properties, and last the JMS body.

use crate::content::java::{self, Input};
use crate::content::jms::MessageType;
use crate::limits::VALUES;
use crate::model::pseudonym::Scalar;
use crate::model::{Entry, Node, Table, Value, WireType};
use crate::util::cursor::{Flaw, Problem, Read};

/// The package of the client's message classes.
const PACKAGE: &[u8] = b"com.rabbitmq.jms.client.";
/// How many bytes of a body [`is_serialized`] needs. Before the package come at most the stream's
/// header (4), the header of a long block (5) and the length of the class name (2).
pub const SIGNATURE_SIZE: usize = 4 + 5 + 2 + PACKAGE.len();

// The Java stream's codes for a block of data with a length of one byte, and of four.
const TC_BLOCKDATA: u8 = 0x77;
const TC_BLOCKDATALONG: u8 = 0x7a;

/// The byte that the client writes before each value, to give its type.
pub mod tag {
    pub const BOOLEAN: u8 = 1;
    pub const BYTE: u8 = 2;
    pub const SHORT: u8 = 3;
    pub const INT: u8 = 4;
    pub const LONG: u8 = 5;
    pub const FLOAT: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const STRING: u8 = 8;
    pub const CHAR: u8 = 9;
    pub const BYTES: u8 = 10;
    pub const OBJECT: u8 = 0x7f;
    pub const NULL: u8 = 0xff;
}

/// Returns whether the body starts with the name of one of the client's message classes.
#[inline]
pub fn is_serialized(body: &[u8]) -> bool {
    // The skipped bytes are the length of the block and the length of the name.
    match body.strip_prefix(java::MAGIC) {
        Some([TC_BLOCKDATA, _, _, _, class @ ..]) => class.starts_with(PACKAGE),
        Some([TC_BLOCKDATALONG, _, _, _, _, _, _, class @ ..]) => class.starts_with(PACKAGE),
        _ => false,
    }
}

/// The parts of a message that come before its JMS body. After a flaw, it holds what was read up
/// to that point.
#[derive(Default)]
pub struct SerializedMessage {
    pub message_type: Option<MessageType>,
    headers: Table,
    pub properties: Table,
}

impl SerializedMessage {
    /// Fills a default message from `bytes`, and returns the input at the start of the JMS body.
    pub fn read_up_to_body<'a>(&mut self, bytes: &'a [u8]) -> Read<Input<'a>> {
        let mut input = Input::open(bytes)?;
        let class = input.utf()?;
        self.message_type = Some(type_of_class(&class));
        let _internal_id = input.utf()?;
        read_map(&mut input, &mut self.headers)?;
        read_map(&mut input, &mut self.properties)?;
        Ok(input)
    }

    /// Reads the JMS body from the input that [`read_up_to_body`](Self::read_up_to_body) returned.
    pub fn read_body(&self, input: &mut Input<'_>) -> Read<Node> {
        Ok(match self.message_type.unwrap_or(MessageType::Plain) {
            MessageType::Plain => Node::Null,
            // These two start with a flag that says whether the body is null.
            MessageType::Text | MessageType::Object if read_bool(input)? => Node::Null,
            MessageType::Text => Node::text(read_byte_array(input)?),
            MessageType::Object => java::unfold(&read_byte_array(input)?)?,
            MessageType::Bytes => Node::Bytes(input.rest().into()),
            MessageType::Map => {
                let mut map = Table::default();
                read_map(input, &mut map)?;
                Node::Map(map)
            }
            MessageType::Stream => {
                // The values are in an object stream of their own.
                let bytes = read_byte_array(input)?;
                let mut stream = Input::open(&bytes)?;
                let mut values = Table::default();
                while !stream.is_empty() {
                    let [tag] = stream.array()?;
                    read_value(&mut stream, tag, b"", &mut values)?;
                }
                Node::List(values)
            }
        })
    }

    /// The JMS header that the client stores as `rmq.jms.message.` followed by `name`.
    pub fn header(&self, name: &str) -> Option<Value<'_>> {
        let has_name =
            |entry: &&Entry| entry.name.strip_prefix(b"rmq.jms.message.") == Some(name.as_bytes());
        let entry = self.headers.0.iter().find(has_name)?;
        Some(entry.node.value())
    }
}

fn type_of_class(class: &[u8]) -> MessageType {
    match class.rsplit(|&byte| byte == b'.').next() {
        Some(b"RMQTextMessage") => MessageType::Text,
        Some(b"RMQMapMessage") => MessageType::Map,
        Some(b"RMQBytesMessage") => MessageType::Bytes,
        Some(b"RMQStreamMessage") => MessageType::Stream,
        Some(b"RMQObjectMessage") => MessageType::Object,
        _ => MessageType::Plain,
    }
}

fn read_bool(input: &mut Input<'_>) -> Read<bool> {
    Ok(input.array()? != [0])
}

/// Reads a four-byte length and that many bytes.
fn read_byte_array(input: &mut Input<'_>) -> Read<Vec<u8>> {
    let size = u32::from_be_bytes(input.array()?);
    input.bytes(size as usize)
}

/// Reads a count and that many names with their values, and adds them to `table`.
pub fn read_map(input: &mut Input<'_>, table: &mut Table) -> Read<()> {
    let count = u32::from_be_bytes(input.array()?);
    for _ in 0..count {
        let name = input.utf()?;
        let [tag] = input.array()?;
        read_value(input, tag, &name, table)?;
    }
    Ok(())
}

/// Reads the value that follows `tag`, and adds it to `table` under `name`.
pub fn read_value(input: &mut Input<'_>, tag: u8, name: &[u8], table: &mut Table) -> Read<()> {
    if table.0.len() == VALUES.max {
        return Err(Flaw {
            at: 0,
            problem: Problem::Beyond(&VALUES),
        });
    }
    let entry = if tag == tag::OBJECT {
        input.object(name)?
    } else {
        let (node, wire_type) = read_primitive(input, tag)?;
        Entry {
            name: name.into(),
            node,
            wire_type: Some(wire_type),
        }
    };
    table.0.push(entry);
    Ok(())
}

/// Returns how the value that follows `tag` is encoded, and its size. It moves past any length.
pub fn read_scalar_head(input: &mut Input<'_>, tag: u8) -> Read<(Scalar, usize)> {
    Ok(match tag {
        tag::NULL => (Scalar::Text, 0),
        tag::BOOLEAN => (Scalar::Boolean, 1),
        tag::BYTE => (Scalar::Signed, 1),
        tag::SHORT => (Scalar::Signed, 2),
        tag::CHAR => (Scalar::Unsigned, 2),
        tag::INT => (Scalar::Signed, 4),
        tag::LONG => (Scalar::Signed, 8),
        tag::FLOAT => (Scalar::Float, 4),
        tag::DOUBLE => (Scalar::Float, 8),
        tag::STRING => (Scalar::Text, u16::from_be_bytes(input.array()?).into()),
        tag::BYTES => (Scalar::Text, u32::from_be_bytes(input.array()?) as usize),
        _ => return Err(input.flaw("a value that is no object")),
    })
}

fn read_primitive(input: &mut Input<'_>, tag: u8) -> Read<(Node, WireType)> {
    Ok(match tag {
        tag::NULL => (Node::Null, WireType::Null),
        tag::BOOLEAN => (Node::Bool(read_bool(input)?), WireType::Boolean),
        tag::BYTE => {
            let number = i8::from_be_bytes(input.array()?);
            (Node::Int(number.into()), WireType::Byte)
        }
        tag::SHORT => {
            let number = i16::from_be_bytes(input.array()?);
            (Node::Int(number.into()), WireType::Short)
        }
        tag::INT => {
            let number = i32::from_be_bytes(input.array()?);
            (Node::Int(number.into()), WireType::Int)
        }
        tag::LONG => {
            let number = i64::from_be_bytes(input.array()?);
            (Node::Int(number), WireType::Long)
        }
        tag::FLOAT => {
            let number = f32::from_be_bytes(input.array()?);
            (Node::Float(number), WireType::Float)
        }
        tag::DOUBLE => {
            let number = f64::from_be_bytes(input.array()?);
            (Node::Double(number), WireType::Double)
        }
        tag::STRING => (Node::text(input.utf()?), WireType::String),
        tag::CHAR => {
            let code_unit = u16::from_be_bytes(input.array()?);
            (java::character(code_unit), WireType::Char)
        }
        tag::BYTES => (
            Node::Bytes(read_byte_array(input)?.into()),
            WireType::Binary,
        ),
        _ => {
            let tag_position = input.position() - 1;
            return Err(Flaw::expected("a known type of value", tag_position));
        }
    })
}
