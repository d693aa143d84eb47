//! What a body holds: compression undone, then read by its content type.

mod binary;
mod compression;
pub mod java;
pub mod jms;
mod json;

use std::borrow::Cow;

pub use compression::decompress;
use encoding_rs::Encoding;

use crate::limits::Limit;
use crate::model::{Body, Node, Value, named};

named! {
    Format {
        Json = "json",
        MessagePack = "msgpack",
        Cbor = "cbor",
        Java = "java",
        Text = "text",
        /// Decompressed, and nothing more.
        Bytes = "bytes",
        /// An AMQP 1.0 value or sequence.
        Amqp = "amqp",
    }
}

pub struct Decoded<'a> {
    pub format: Format,
    content: Content<'a>,
}

enum Content<'a> {
    Borrowed(Value<'a>),
    Owned(Node),
}

impl Decoded<'_> {
    pub fn value(&self) -> Value<'_> {
        match &self.content {
            Content::Borrowed(value) => *value,
            Content::Owned(node) => node.value(),
        }
    }

    fn owned(format: Format, node: Node) -> Self {
        Decoded {
            format,
            content: Content::Owned(node),
        }
    }
}

/// Returns `None` where the bytes say it all, or some are missing. The error is a sentence for the user.
pub fn decode<'a>(body: &Body<'a>) -> Result<Option<Decoded<'a>>, String> {
    if let Some(value) = body.value {
        return Ok(Some(Decoded {
            format: Format::Amqp,
            content: Content::Borrowed(value),
        }));
    }
    if !body.is_whole() || body.bytes.is_empty() || crate::model::Mask::is_filler(body.bytes) {
        return Ok(None);
    }
    let bytes = decompress(body)?.map_or(Cow::Borrowed(body.bytes), Cow::Owned);
    let media_type = body
        .content_type
        .and_then(|it| it.split(|&byte| byte == b';').next())
        .unwrap_or_default()
        .trim_ascii();
    let is = |suffix: &str| ends_with_ignoring_case(media_type, suffix);
    match () {
        _ if is("/json") || is("+json") || is("/x-json") => {
            json::read(text(bytes, charset(body))?).map(Some)
        }
        _ if is("msgpack") || is("messagepack") => Ok(Some(Decoded::owned(
            Format::MessagePack,
            binary::message_pack(&bytes)?,
        ))),
        _ if is("/cbor") || is("+cbor") => {
            Ok(Some(Decoded::owned(Format::Cbor, binary::cbor(&bytes)?)))
        }
        _ if is("/x-java-serialized-object") => {
            Ok(Some(Decoded::owned(Format::Java, java::read(&bytes)?)))
        }
        _ if media_type.is_empty() => unlabelled(bytes, charset(body)),
        _ if is("xml") || media_type.starts_with(b"text/") => plain(bytes, charset(body)),
        _ => plain(bytes, declared_charset(body)),
    }
}

/// A cap that decoding would reach, where that can be seen at little cost.
pub fn limit_in_sight(body: &Body<'_>) -> Option<&'static Limit> {
    // A smaller body cannot inflate that far, and a look at each would slow down every capture.
    if body.bytes.len() < 4096 || !body.is_whole() {
        return None;
    }
    compression::limit_in_sight(body).or_else(|| json::limit_in_sight(body.bytes))
}

fn ends_with_ignoring_case(text: &[u8], suffix: &str) -> bool {
    text.len()
        .checked_sub(suffix.len())
        .is_some_and(|at| text[at..].eq_ignore_ascii_case(suffix.as_bytes()))
}

/// The words of `content_encoding`. Spring writes `gzip:UTF-8`.
fn encodings<'a>(body: &Body<'a>) -> impl Iterator<Item = &'a [u8]> {
    body.content_encoding
        .into_iter()
        .flat_map(|words| words.split(|byte| b":,".contains(byte)))
        .map(<[u8]>::trim_ascii)
}

fn declared_charset(body: &Body<'_>) -> Option<&'static Encoding> {
    body.content_type?
        .split(|&byte| byte == b';')
        .skip(1)
        .find_map(|parameter| {
            let (name, label) = str::from_utf8(parameter).ok()?.split_once('=')?;
            Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes())
                .filter(|_| name.trim().eq_ignore_ascii_case("charset"))
        })
}

fn charset(body: &Body<'_>) -> Option<&'static Encoding> {
    declared_charset(body).or_else(|| encodings(body).find_map(Encoding::for_label))
}

fn text<'a>(
    bytes: Cow<'a, [u8]>,
    charset: Option<&'static Encoding>,
) -> Result<Cow<'a, str>, String> {
    let charset = charset.unwrap_or(encoding_rs::UTF_8);
    let (text, _, malformed) = match bytes {
        Cow::Borrowed(bytes) => charset.decode(bytes),
        Cow::Owned(bytes) => {
            return text(Cow::Borrowed(&bytes), Some(charset))
                .map(|text| Cow::Owned(text.into_owned()));
        }
    };
    if malformed {
        Err(format!("not valid {}", charset.name()))
    } else {
        Ok(text)
    }
}

fn unlabelled<'a>(
    bytes: Cow<'a, [u8]>,
    charset: Option<&'static Encoding>,
) -> Result<Option<Decoded<'a>>, String> {
    let is_json = matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..]);
    match is_json.then(|| text(bytes.clone(), charset).and_then(json::read)) {
        Some(Ok(json)) => Ok(Some(json)),
        _ => plain(bytes, charset),
    }
}

/// There is something to add only if the bytes were compressed or are in a named character set.
fn plain<'a>(
    bytes: Cow<'a, [u8]>,
    charset: Option<&'static Encoding>,
) -> Result<Option<Decoded<'a>>, String> {
    Ok(match (bytes, charset) {
        (Cow::Borrowed(_), None) => None,
        (Cow::Owned(bytes), None) if str::from_utf8(&bytes).is_ok() => {
            Some(Decoded::owned(Format::Text, Node::text(bytes)))
        }
        (Cow::Owned(bytes), None) => Some(Decoded::owned(Format::Bytes, Node::Bytes(bytes.into()))),
        (bytes, charset) => Some(match text(bytes, charset)? {
            Cow::Borrowed(text) => Decoded {
                format: Format::Text,
                content: Content::Borrowed(text.into()),
            },
            Cow::Owned(text) => Decoded::owned(Format::Text, Node::text(text)),
        }),
    })
}
