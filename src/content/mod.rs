//! Decodes a message's body for display: `encodings` undoes its compression, and `reading` chooses
//! the format in which the result is read.

mod binary;
mod charset;
mod cloud_events;
mod codec;
mod decoders;
mod encodings;
mod external;
pub mod java;
pub mod jms;
mod json;
mod keys;
mod labels;
mod limits;
mod pickle;
mod protobuf;
mod reading;
mod xml;

use std::borrow::Cow;

pub use self::codec::Codec;
pub use self::decoders::Decoders;
pub use self::encodings::unwrap;
pub use self::external::ExternalDecoder;
pub use self::labels::{copy_labels, starts_as_text};
pub use self::limits::{Failure, Room};
pub use self::protobuf::{Schema, SchemaError};
use crate::limits::{INFLATED, Limit};
use crate::model::{Body, Node, Value, named};

/// [`exceeded_limit`] passes over bodies below this size. They cannot inflate as far as the limit,
/// and a look at each of them would slow down every capture.
const SMALLEST_CHECKED_BODY: usize = 4096;

named! {
    /// The format in which a body was read.
    Format {
        Json = "json",
        MessagePack = "msgpack",
        Cbor = "cbor",
        Java = "java",
        Xml = "xml",
        Pickle = "pickle",
        Protobuf = "protobuf",
        /// The user's own decoder has read it.
        External = "external",
        Text = "text",
        /// The body was decompressed, and the result is in no format that we know.
        Bytes = "bytes",
        /// An AMQP 1.0 value or sequence.
        Amqp = "amqp",
    }
}

/// A body that has been decoded.
pub struct Decoded<'a> {
    pub format: Format,
    content: Content<'a>,
    /// The text of an XML document, which people read more easily than its value.
    xml: Option<Cow<'a, str>>,
}

enum Content<'a> {
    /// The value points into the message, so nothing was copied.
    Borrowed(Value<'a>),
    Owned(Node),
}

impl<'a> Decoded<'a> {
    pub fn value(&self) -> Value<'_> {
        match &self.content {
            Content::Borrowed(value) => *value,
            Content::Owned(node) => node.value(),
        }
    }

    /// Returns the document with each element on a line of its own, if the body is XML.
    pub fn indented_xml(&self) -> Option<Vec<u8>> {
        self.xml.as_deref().map(xml::indent)
    }

    fn borrowed(format: Format, value: Value<'a>) -> Self {
        Decoded {
            format,
            content: Content::Borrowed(value),
            xml: None,
        }
    }

    fn owned(format: Format, node: Node) -> Self {
        Decoded {
            format,
            content: Content::Owned(node),
            xml: None,
        }
    }
}

/// Decodes a body by its content encoding and its content type.
///
/// Returns `None` if decoding would add nothing to the raw bytes, or if some of them are missing or
/// were masked when the capture was saved. The error is a sentence for the user.
pub fn decode<'a>(body: &Body<'a>) -> Result<Option<Decoded<'a>>, String> {
    if let Some(value) = body.value {
        return Ok(Some(Decoded::borrowed(Format::Amqp, value)));
    }
    let decoded = reading::read(body, decoders::external(), &mut Room::new(&INFLATED))?;
    Ok(decoded.map(cloud_events::with_data))
}

/// Returns whether a body says that it is JSON and begins like it, so that no property of its
/// message can change how it is read.
pub fn is_declared_json(body: &Body<'_>) -> bool {
    body.content_type == Some(b"application/json") && matches!(body.bytes, [b'{' | b'[', ..])
}

/// Returns the format in which we can read a body ourselves, without the user's decoder.
pub fn format_of(body: &Body<'_>) -> Option<Format> {
    match body.value {
        Some(_) => Some(Format::Amqp),
        None => Some(
            reading::read(body, None, &mut Room::new(&INFLATED))
                .ok()??
                .format,
        ),
    }
}

/// Returns a limit that [`decode`] would reach, if that can be seen cheaply and without decoding.
pub fn exceeded_limit(body: &Body<'_>) -> Option<&'static Limit> {
    if body.bytes.len() < SMALLEST_CHECKED_BODY || !body.is_whole() {
        return None;
    }
    encodings::exceeded_limit(body).or_else(|| json::exceeded_limit(body.bytes))
}

/// Returns the value of something that may be repeated: a list, unless it is there just once.
fn one_or_list(nodes: Vec<Node>) -> Node {
    <[Node; 1]>::try_from(nodes).map_or_else(Node::list, |[only]| only)
}
