//! Turns a message's `content` field into the body that the application gave it.
//!
//! The two differ in two ways. A text message has the length of its text in front, and the text in
//! modified UTF-8. And any content may be compressed with zlib, in which case a bytes message has
//! its inflated size in front of the zlib stream.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;

use crate::content::java;
use crate::content::jms::MessageType;
use crate::limits::INFLATED;
use crate::model::Body;

/// The number of bytes in the length of a text, or in the size of a compressed bytes message.
pub const LENGTH_PREFIX: usize = 4;

/// What a message's content lacks.
#[derive(Clone, Copy, Default)]
pub struct ContentLoss {
    /// The number of bytes that follow those that we have.
    pub cut: u64,
    /// How many of those bytes the capture lacks. The others were captured, but come after a hole
    /// or a limit.
    pub missing: u64,
    /// Whether it was one of our limits that cut them off.
    pub truncated: bool,
}

impl ContentLoss {
    pub const NONE: ContentLoss = ContentLoss {
        cut: 0,
        missing: 0,
        truncated: false,
    };
}

/// A message's content after decoding.
#[derive(Default)]
pub struct Payload<'a> {
    bytes: Cow<'a, [u8]>,
    /// The index in `bytes` at which the body starts.
    start: usize,
    loss: ContentLoss,
    /// Whether the message has no body, which is not the same as an empty one.
    pub is_null: bool,
    /// Whether the content inflates to more than [`INFLATED`], so that the body is cut short.
    pub exceeds_limit: bool,
    /// Why decoding failed. The body is then the content as far as it could be decoded.
    pub error: Option<&'static str>,
}

impl<'a> Payload<'a> {
    pub fn null() -> Self {
        Payload {
            is_null: true,
            ..Payload::default()
        }
    }

    /// Decodes as much of a content as we have. `compressed` is the message's flag, which comes
    /// behind the content, and is `None` if it was lost.
    ///
    /// Returns `None` if so much was lost that not even the size of the body is known.
    pub fn decode(
        content: &'a [u8],
        message_type: MessageType,
        compressed: Option<bool>,
        loss: ContentLoss,
    ) -> Option<Self> {
        if compressed.is_none() && !is_clearly_uncompressed(content, message_type) {
            return None;
        }
        let payload = if compressed == Some(true) {
            inflate(content, message_type, loss)?
        } else {
            Payload {
                bytes: content.into(),
                loss,
                ..Payload::default()
            }
        };
        if message_type == MessageType::Text && payload.error.is_none() {
            payload.into_text()
        } else {
            Some(payload)
        }
    }

    /// Takes the length off a text, and converts the text to UTF-8. Returns `None` if the length
    /// itself was lost.
    fn into_text(self) -> Option<Self> {
        let Some((&length, text)) = self.bytes.split_first_chunk() else {
            if self.loss.cut > 0 {
                return None;
            }
            return Some(self.with_error("the text has no length"));
        };
        // A negative length stands for null.
        let Ok(length) = u64::try_from(i32::from_be_bytes(length)) else {
            return Some(Payload::null());
        };
        if length != text.len() as u64 + self.loss.cut {
            return Some(self.with_error("the text is not as long as it says"));
        }
        Some(match java::utf8(text) {
            Cow::Borrowed(_) => Payload {
                start: LENGTH_PREFIX,
                ..self
            },
            Cow::Owned(converted) => Payload {
                bytes: converted.into(),
                ..self
            },
        })
    }

    fn with_error(self, error: &'static str) -> Self {
        Payload {
            error: Some(error),
            ..self
        }
    }

    pub fn body(&self) -> Body<'_> {
        let bytes = &self.bytes[self.start..];
        Body {
            size: bytes.len() as u64 + self.loss.cut,
            bytes,
            missing: self.loss.missing,
            truncated: self.loss.truncated,
            ..Body::default()
        }
    }
}

/// Returns where the zlib stream starts in the compressed content of a message of this type.
pub fn zlib_stream_start(message_type: MessageType) -> usize {
    match message_type {
        MessageType::Bytes => LENGTH_PREFIX,
        _ => 0,
    }
}

/// Returns whether the content has something other than a zlib header where one would be.
fn is_clearly_uncompressed(content: &[u8], message_type: MessageType) -> bool {
    match content.get(zlib_stream_start(message_type)..) {
        Some(&[method, flags, ..]) => !is_zlib_header(method, flags),
        _ => false,
    }
}

/// Applies the test of RFC 1950: the method is deflate, its window is at most 32 KiB, and the two
/// bytes together are a multiple of 31.
fn is_zlib_header(method: u8, flags: u8) -> bool {
    method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

/// Inflates as much of a content as we have, up to the limit. Returns `None` if a part is lost and
/// nothing states the size of the whole.
fn inflate(content: &[u8], message_type: MessageType, loss: ContentLoss) -> Option<Payload<'_>> {
    let (stated_size, stream) = match content.split_first_chunk() {
        Some((&size, stream)) if message_type == MessageType::Bytes => {
            (Some(u32::from_be_bytes(size).into()), stream)
        }
        _ => (None, content),
    };
    // A bytes message may inflate to more than it states, and the surplus is no part of its body.
    let most = stated_size.unwrap_or(u64::MAX).min(INFLATED.max as u64 + 1);
    let mut bytes = Vec::new();
    let result = ZlibDecoder::new(stream).take(most).read_to_end(&mut bytes);
    let inflated_size = bytes.len() as u64;
    let exceeds_limit = bytes.len() > INFLATED.max;

    if loss.cut == 0 && !exceeds_limit {
        let is_valid = result.is_ok() && stated_size.is_none_or(|size| size == inflated_size);
        return Some(if is_valid {
            Payload {
                bytes: bytes.into(),
                ..Payload::default()
            }
        } else {
            Payload {
                bytes: content.into(),
                error: Some("not valid zlib"),
                ..Payload::default()
            }
        });
    }

    // We have only the start. A text and a bytes message say how much there is in all.
    let known_size = if message_type == MessageType::Text {
        let text_length = bytes
            .first_chunk()
            .map(|&length| u32::from_be_bytes(length));
        text_length.map(|length| LENGTH_PREFIX as u64 + u64::from(length))
    } else {
        stated_size
    };
    let size = match known_size {
        Some(size) => size,
        None if exceeds_limit => inflated_size,
        None => return None,
    };
    let cut = size.saturating_sub(inflated_size);
    let truncated = exceeds_limit || loss.truncated;
    let missing = if truncated { 0 } else { cut };
    Some(Payload {
        bytes: bytes.into(),
        loss: ContentLoss {
            cut,
            missing,
            truncated,
        },
        exceeds_limit,
        ..Payload::default()
    })
}
