//! Decodes a message's body for display: undoes its compression, then reads it by its content type.

mod binary;
mod charset;
mod compression;
pub mod java;
pub mod jms;
mod json;

use std::borrow::Cow;

pub use compression::decompress;
use encoding_rs::Encoding;

use crate::limits::Limit;
use crate::model::{Body, Mask, Node, Value, named};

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

    fn borrowed(format: Format, value: Value<'a>) -> Self {
        Decoded {
            format,
            content: Content::Borrowed(value),
        }
    }

    fn owned(format: Format, node: Node) -> Self {
        Decoded {
            format,
            content: Content::Owned(node),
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
    if !body.is_whole() || body.bytes.is_empty() || Mask::is_filler(body.bytes) {
        return Ok(None);
    }

    let bytes = decompress(body)?.map_or(Cow::Borrowed(body.bytes), Cow::Owned);
    let media_type = media_type(body);
    let ends_with = |suffix: &str| ends_with_ignoring_case(media_type, suffix);
    let is_text = media_type
        .get(..5)
        .is_some_and(|start| start.eq_ignore_ascii_case(b"text/"));
    if ends_with("/json") || ends_with("+json") || ends_with("/x-json") {
        let text = charset::decode(bytes, charset::of(body))?;
        json::read(text).map(Some)
    } else if ends_with("msgpack") || ends_with("messagepack") {
        let node = binary::message_pack(&bytes)?;
        Ok(Some(Decoded::owned(Format::MessagePack, node)))
    } else if ends_with("/cbor") || ends_with("+cbor") {
        Ok(Some(Decoded::owned(Format::Cbor, binary::cbor(&bytes)?)))
    } else if ends_with("/x-java-serialized-object") {
        Ok(Some(Decoded::owned(Format::Java, java::read(&bytes)?)))
    } else if media_type.is_empty() {
        decode_untyped(bytes, charset::of(body))
    } else if ends_with("xml") || is_text {
        decode_plain(bytes, charset::of(body))
    } else {
        // The type may be binary, so a character set counts only if the type itself names it.
        decode_plain(bytes, charset::in_content_type(body))
    }
}

/// Returns a limit that [`decode`] would reach, if that can be seen cheaply and without decoding.
pub fn exceeded_limit(body: &Body<'_>) -> Option<&'static Limit> {
    if body.bytes.len() < SMALLEST_CHECKED_BODY || !body.is_whole() {
        return None;
    }
    compression::exceeded_limit(body).or_else(|| json::exceeded_limit(body.bytes))
}

/// Returns the content type without its parameters. It is empty if the body has no content type.
fn media_type<'a>(body: &Body<'a>) -> &'a [u8] {
    let content_type = body.content_type.unwrap_or_default();
    let mut parts = content_type.split(|&byte| byte == b';');
    parts.next().unwrap_or_default().trim_ascii()
}

fn ends_with_ignoring_case(text: &[u8], suffix: &str) -> bool {
    text.len()
        .checked_sub(suffix.len())
        .is_some_and(|at| text[at..].eq_ignore_ascii_case(suffix.as_bytes()))
}

/// Returns the words of `content_encoding`. There can be several: Spring writes `gzip:UTF-8`.
fn content_encodings<'a>(body: &Body<'a>) -> impl Iterator<Item = &'a [u8]> {
    body.content_encoding
        .into_iter()
        .flat_map(|words| words.split(|byte| b":,".contains(byte)))
        .map(<[u8]>::trim_ascii)
}

/// Decodes a body that has no content type. It is read as JSON if it is a valid object or array.
fn decode_untyped<'a>(
    bytes: Cow<'a, [u8]>,
    charset: Option<&'static Encoding>,
) -> Result<Option<Decoded<'a>>, String> {
    let looks_like_json = matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..]);
    if looks_like_json
        && let Ok(json) = charset::decode(bytes.clone(), charset).and_then(json::read)
    {
        return Ok(Some(json));
    }
    decode_plain(bytes, charset)
}

/// Decodes a body that has no structure. That adds something to the raw bytes only if they were
/// compressed, in which case `bytes` are owned, or if they are in a named character set.
fn decode_plain<'a>(
    bytes: Cow<'a, [u8]>,
    charset: Option<&'static Encoding>,
) -> Result<Option<Decoded<'a>>, String> {
    let decoded = match (bytes, charset) {
        (Cow::Borrowed(_), None) => return Ok(None),
        (Cow::Owned(bytes), None) if str::from_utf8(&bytes).is_ok() => {
            Decoded::owned(Format::Text, Node::text(bytes))
        }
        (Cow::Owned(bytes), None) => Decoded::owned(Format::Bytes, Node::Bytes(bytes.into())),
        (bytes, Some(_)) => match charset::decode(bytes, charset)? {
            Cow::Borrowed(text) => Decoded::borrowed(Format::Text, text.into()),
            Cow::Owned(text) => Decoded::owned(Format::Text, Node::text(text)),
        },
    };
    Ok(Some(decoded))
}
